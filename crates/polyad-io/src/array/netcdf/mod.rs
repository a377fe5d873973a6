//! netCDF files, classic and netCDF-4, read by the CF conventions as xarray reads them.

mod packing;
mod times;
mod write;

use std::path::Path;
use std::sync::Arc;

use ndarray::ArrayD;
use netcdf_reader::{Error, NcAttrValue, NcAttribute, NcDimension, NcFile, NcFormat, NcGroup};
use netcdf_reader::{NcOpenOptions, NcReadable, NcType, NcVariable};
use polyad::Result;
use polyad::label::{Label, Mode};
pub use write::write;

use self::packing::Packing;
use super::raw::ensure_room;
use super::{AnyArray, Archive, Outcome, Variable, hdf5, not_real, undecoded};
use crate::coordinates::{Coordinates, indices, number_labels};
use crate::{Data, unreadable};

/// The attributes that name the variables which describe another.
const REFERENCES: [&str; 4] = ["coordinates", "bounds", "climatology", "grid_mapping"];

/// What a file says of a variable, beside its values: all that is needed to write another like it.
#[derive(Debug)]
pub struct Metadata {
    /// Whether the file may use what the classic format lacks.
    is_netcdf4: bool,
    global: Vec<NcAttribute>,
    variable: NcVariable,
    /// Its coordinates, their bounds and its grid mapping, each with its values as they are stored.
    companions: Vec<(NcVariable, NcAttrValue)>,
}

pub fn open(path: &Path) -> Result<NcFile> {
    // Each chunk is read once.
    let options =
        NcOpenOptions { chunk_cache_bytes: 0, max_chunk_bytes: u32::MAX as usize, ..NcOpenOptions::default() };
    NcFile::from_storage_with_options(hdf5::storage(path)?, options).map_err(|error| unreadable(path, cause(error)))
}

fn cause(error: Error) -> String {
    match error {
        Error::Hdf5(error) => hdf5::cause(error),
        Error::InvalidMagic => "is not a netCDF file".into(),
        other => undecoded(other),
    }
}

fn text_of(variable: &NcVariable, attribute: &str) -> Option<String> {
    variable.attribute(attribute)?.value.as_string()
}

/// The names of the variables that describe this one.
fn referred_by(variable: &NcVariable) -> Vec<String> {
    let lists = REFERENCES.iter().filter_map(|attribute| text_of(variable, attribute));
    // The long form of a grid mapping has a colon after its name.
    lists
        .flat_map(|list| list.split_whitespace().map(|name| name.trim_end_matches(':').into()).collect::<Vec<_>>())
        .collect()
}

/// The shape, or what it holds instead of real numbers.
fn shape_of(variable: &NcVariable) -> Outcome<Vec<usize>> {
    match variable.dtype {
        NcType::Char | NcType::String => Err("text".into()),
        ref dtype if dtype.is_primitive() => Ok(variable.shape().into_iter().map(|size| size as usize).collect()),
        _ => Err("values of a user-defined type".into()),
    }
}

/// The dimensions of a variable's values. The last one of an array of characters runs along each string.
fn dimensions_of(variable: &NcVariable) -> &[NcDimension] {
    let along_text = usize::from(variable.dtype == NcType::Char);
    &variable.dimensions[..variable.ndim().saturating_sub(along_text)]
}

/// Whether it holds the labels of the dimension of its name.
fn is_coordinate(variable: &NcVariable) -> bool {
    matches!(dimensions_of(variable), [only] if only.name == variable.name)
}

/// Lists the data variables of a group and of those within it.
fn gather(group: &NcGroup, prefix: &str, all: &mut Vec<Variable>) {
    let referred: Vec<String> = group.variables.iter().flat_map(referred_by).collect();
    let data = group.variables.iter().filter(|own| !is_coordinate(own) && !referred.contains(&own.name));
    all.extend(data.map(|own| Variable { name: format!("{prefix}{}", own.name), shape: shape_of(own) }));
    group.groups.iter().for_each(|inner| gather(inner, &format!("{prefix}{}/", inner.name), all));
}

fn ensure_room_for(variable: &NcVariable) -> Outcome<()> {
    let shape: Vec<usize> = variable.shape().into_iter().map(|size| size as usize).collect();
    // The stored values and the decoded ones are held at once.
    ensure_room(&shape, 2 * variable.dtype.size().unwrap_or_default().max(size_of::<f32>()))
}

/// The values of a variable as they are stored, in the library's type for a list of any primitive.
fn stored(file: &NcFile, path: &str, variable: &NcVariable) -> Outcome<Option<NcAttrValue>> {
    fn list<T: NcReadable>(file: &NcFile, path: &str) -> netcdf_reader::Result<Vec<T>> {
        Ok(file.read_variable::<T>(path)?.into_iter().collect())
    }
    ensure_room_for(variable)?;
    let values = match variable.dtype {
        NcType::Byte => list(file, path).map(NcAttrValue::Bytes),
        NcType::Short => list(file, path).map(NcAttrValue::Shorts),
        NcType::Int => list(file, path).map(NcAttrValue::Ints),
        NcType::Int64 => list(file, path).map(NcAttrValue::Int64s),
        NcType::UByte => list(file, path).map(NcAttrValue::UBytes),
        NcType::UShort => list(file, path).map(NcAttrValue::UShorts),
        NcType::UInt => list(file, path).map(NcAttrValue::UInts),
        NcType::UInt64 => list(file, path).map(NcAttrValue::UInt64s),
        NcType::Float => list(file, path).map(NcAttrValue::Floats),
        NcType::Double => list(file, path).map(NcAttrValue::Doubles),
        NcType::Char | NcType::String => file.read_variable_as_strings(path).map(NcAttrValue::Strings),
        _ => return Ok(None),
    };
    values.map(Some).map_err(cause)
}

/// The variables that describe the one at `key`. A name is looked for in its group, and then in each around that.
fn companions(file: &NcFile, key: &str, variable: &NcVariable) -> Outcome<Vec<(NcVariable, NcAttrValue)>> {
    let root = file.root_group().map_err(cause)?;
    let prefixes = || key.rmatch_indices('/').map(|(slash, _)| &key[..=slash]).chain([""]);
    let mut names: Vec<String> = variable.dimensions.iter().map(|own| own.name.clone()).collect();
    names.extend(referred_by(variable));
    let mut found: Vec<(NcVariable, NcAttrValue)> = Vec::new();
    let mut next = 0;
    while let Some(name) = names.get(next) {
        next += 1;
        let mut paths = prefixes().map(|prefix| format!("{prefix}{name}"));
        let Some((own, path)) = paths.find_map(|path| Some((root.variable(&path)?, path))) else { continue };
        if own.name != variable.name && found.iter().all(|(other, _)| other.name != own.name) {
            names.extend(referred_by(own));
            found.extend(stored(file, &path, own)?.map(|values| (own.clone(), values)));
        }
    }
    Ok(found)
}

/// The labels that a coordinate variable gives, unless some are missing.
fn labels(variable: &NcVariable, values: &NcAttrValue) -> Option<Vec<Label>> {
    if let NcAttrValue::Strings(strings) = values {
        return Some(strings.iter().cloned().map(Label::Text).collect());
    }
    let packing = Packing::of(variable);
    let mut numbers = values.as_f64_vec()?;
    packing.decode(&mut numbers);
    times::labels(variable, &numbers).or_else(|| match values {
        // These may have more digits than an `f64`.
        NcAttrValue::Int64s(integers) if !packing.scales() => {
            Some(integers.iter().copied().map(Label::Integer).collect())
        }
        _ => number_labels(numbers.iter().copied()),
    })
}

fn values(file: &NcFile, key: &str, variable: &NcVariable) -> Outcome<AnyArray> {
    fn decoded<T: polyad::Real>(mut array: ArrayD<T>, packing: &Packing) -> ArrayD<T> {
        packing.decode(array.as_slice_memory_order_mut().expect("just read"));
        array
    }
    fn widened<S: NcReadable + Copy + Into<f32>>(file: &NcFile, key: &str) -> netcdf_reader::Result<ArrayD<f32>> {
        Ok(file.read_variable::<S>(key)?.mapv(Into::into))
    }
    ensure_room_for(variable)?;
    let packing = Packing::of(variable);
    let single = match variable.dtype {
        NcType::Float => file.read_variable(key),
        NcType::Byte if packing.single => widened::<i8>(file, key),
        NcType::UByte if packing.single => widened::<u8>(file, key),
        NcType::Short if packing.single => widened::<i16>(file, key),
        NcType::UShort if packing.single => widened::<u16>(file, key),
        _ => return Ok(AnyArray::F64(decoded(file.read_variable_as_f64(key).map_err(cause)?, &packing))),
    };
    Ok(AnyArray::F32(decoded(single.map_err(cause)?, &packing)))
}

impl Archive for NcFile {
    fn list(&mut self) -> Outcome<Vec<Variable>> {
        let mut all = Vec::new();
        gather(self.root_group().map_err(cause)?, "", &mut all);
        Ok(all)
    }

    fn read(&mut self, key: &str) -> Outcome<Option<Data>> {
        let root = self.root_group().map_err(cause)?;
        let Some(variable) = root.variable(key) else { return Ok(None) };
        let shape = shape_of(variable).map_err(|kind| not_real(&kind))?;
        let values = values(self, key, variable)?;
        if values.shape() != shape {
            return Err(undecoded("its shape is not that of its dimensions"));
        }
        // Each slice has a label, even in an array with no entries.
        shape.iter().try_for_each(|&size| ensure_room(&[size], size_of::<Label>()))?;
        let companions = companions(self, key, variable)?;
        let mode = |(dimension, size): (&NcDimension, usize)| {
            let coordinate = companions.iter().find(|(own, _)| own.name == dimension.name && is_coordinate(own));
            let levels = coordinate.and_then(|(own, values)| labels(own, values)).filter(|own| own.len() == size);
            Mode { name: dimension.name.clone(), levels: levels.unwrap_or_else(|| indices(size)) }
        };
        let mut coordinates = Coordinates::new(variable.dimensions.iter().zip(shape).map(mode).collect());
        coordinates.netcdf = Some(Arc::new(Metadata {
            is_netcdf4: self.format() == NcFormat::Nc4,
            global: root.attributes.clone(),
            variable: variable.clone(),
            companions,
        }));
        Ok(Some(Data::labelled(values, coordinates)))
    }
}
