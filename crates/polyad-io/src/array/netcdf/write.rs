//! Writing an array as a netCDF variable with its coordinates.

use std::collections::HashMap;
use std::io::{self, Write};

use ndarray::{ArrayViewD, Axis, CowArray};
use netcdf_reader::{NcAttrValue, NcAttribute, NcDimension};
use netcdf_writer::{DimensionId, NcFileBuilder, NcWriteFormat, NcWriteOptions, NcWriteType, Result, VariableId};
use polyad::label::{Label, Mode};

use super::{Metadata, REFERENCES, dimensions_of, packing};
use crate::time::seconds_since_1970;
use crate::{Coordinates, Element};

/// The name of a variable that has none of its own.
const VALUES: &str = "value";

/// A file that is being put together, and its dimensions by name.
#[derive(Default)]
struct Draft {
    file: NcFileBuilder,
    is_netcdf4: bool,
    dimensions: HashMap<String, DimensionId>,
}

fn text(name: &str, value: &str) -> NcAttribute {
    NcAttribute { name: name.into(), value: NcAttrValue::Chars(value.into()) }
}

/// Whether an attribute can be written without the types of the file that it came from.
fn is_plain(attribute: &&NcAttribute) -> bool {
    !matches!(attribute.value, NcAttrValue::UserDefined { .. })
}

fn dimension(name: String, size: usize) -> NcDimension {
    NcDimension { name, size: size as u64, is_unlimited: false }
}

impl Draft {
    fn dimensions(&mut self, dimensions: &[NcDimension]) -> Result<Vec<DimensionId>> {
        let id = |NcDimension { name, size, .. }: &NcDimension| {
            if !self.dimensions.contains_key(name) {
                self.dimensions.insert(name.clone(), self.file.add_dimension(name, *size)?);
            }
            Ok(self.dimensions[name])
        };
        dimensions.iter().map(id).collect()
    }

    fn numbers<T: NcWriteType>(&mut self, name: &str, dimensions: &[DimensionId], values: &[T]) -> Result<VariableId> {
        let variable = self.file.add_variable::<T>(name, dimensions)?;
        self.file.write_variable(variable, values).map(|()| variable)
    }

    /// The classic format has no strings, but arrays of characters.
    fn strings(&mut self, name: &str, dimensions: &[DimensionId], values: &[String]) -> Result<VariableId> {
        if self.is_netcdf4 {
            let variable = self.file.add_string_variable(name, dimensions)?;
            return self.file.write_string_variable(variable, values).map(|()| variable);
        }
        let longest = values.iter().map(String::len).fold(1, usize::max);
        let along = self.dimensions(&[dimension(format!("string{longest}"), longest)])?;
        let variable = self.file.add_char_variable(name, &[dimensions, &along].concat())?;
        self.file.write_char_variable_strings(variable, values).map(|()| variable)
    }

    fn variable<'a>(
        &mut self,
        name: &str,
        dimensions: &[NcDimension],
        values: &NcAttrValue,
        attributes: impl IntoIterator<Item = &'a NcAttribute>,
    ) -> Result<()> {
        let dimensions = &self.dimensions(dimensions)?;
        let variable = match values {
            NcAttrValue::Bytes(values) => self.numbers(name, dimensions, values),
            NcAttrValue::Shorts(values) => self.numbers(name, dimensions, values),
            NcAttrValue::Ints(values) => self.numbers(name, dimensions, values),
            NcAttrValue::Int64s(values) => self.numbers(name, dimensions, values),
            NcAttrValue::UBytes(values) => self.numbers(name, dimensions, values),
            NcAttrValue::UShorts(values) => self.numbers(name, dimensions, values),
            NcAttrValue::UInts(values) => self.numbers(name, dimensions, values),
            NcAttrValue::UInt64s(values) => self.numbers(name, dimensions, values),
            NcAttrValue::Floats(values) => self.numbers(name, dimensions, values),
            NcAttrValue::Doubles(values) => self.numbers(name, dimensions, values),
            NcAttrValue::Strings(values) => self.strings(name, dimensions, values),
            NcAttrValue::Chars(_) | NcAttrValue::UserDefined { .. } => unreachable!("only attributes hold these"),
        }?;
        let mut attributes = attributes.into_iter().filter(is_plain);
        attributes.try_for_each(|own| self.file.add_variable_attribute(variable, &own.name, own.value.clone()))
    }

    /// The array as floats with NaN for holes, or as bytes that xarray takes for booleans.
    fn array<'a, T: Element>(
        &mut self,
        name: &str,
        dimensions: &[NcDimension],
        array: ArrayViewD<T>,
        attributes: impl Iterator<Item = &'a NcAttribute>,
    ) -> Result<()> {
        let array = array.as_standard_layout();
        let values = array.as_slice().expect("in standard layout").iter().map(|&value| Into::<f64>::into(value));
        let fill = |value| NcAttribute { name: "_FillValue".into(), value };
        let (values, own) = match size_of::<T>() {
            1 => (NcAttrValue::Bytes(values.map(|value| value as i8).collect()), text("dtype", "bool")),
            4 => {
                (NcAttrValue::Floats(values.map(|own| own as f32).collect()), fill(NcAttrValue::Floats(vec![f32::NAN])))
            }
            _ => (NcAttrValue::Doubles(values.collect()), fill(NcAttrValue::Doubles(vec![f64::NAN]))),
        };
        let attributes: Vec<NcAttribute> = attributes.cloned().chain([own]).collect();
        self.variable(name, dimensions, &values, &attributes)
    }

    /// The array in the place of the variable that was read, with all that described that one.
    fn like<T: Element>(&mut self, array: ArrayViewD<T>, metadata: &Metadata) -> Result<()> {
        let Metadata { global, variable, companions, .. } = metadata;
        self.is_netcdf4 = metadata.is_netcdf4;
        // The global list of coordinates is of those that no variable has.
        for attribute in global.iter().filter(is_plain).filter(|own| own.name != "coordinates") {
            self.file.add_attribute(&attribute.name, attribute.value.clone())?;
        }
        for (own, values) in companions {
            // The reserved attributes of an array of characters are untrue of strings.
            let is_string = self.is_netcdf4 && matches!(values, NcAttrValue::Strings(_));
            let attributes = own.attributes.iter().filter(|own| !(is_string && own.name.starts_with('_')));
            self.variable(&own.name, dimensions_of(own), values, attributes)?;
        }
        let is_mask = size_of::<T>() == 1;
        let still_holds = |name: &str| {
            if is_mask { REFERENCES.contains(&name) } else { !packing::ATTRIBUTES.contains(&name) && name != "dtype" }
        };
        let attributes = variable.attributes.iter().filter(|own| still_holds(&own.name));
        self.array(&variable.name, &variable.dimensions, array, attributes)
    }

    /// The array with a coordinate variable for each of the modes, which may be none.
    fn labelled<T: Element>(&mut self, array: ArrayViewD<T>, modes: &[Mode]) -> Result<()> {
        let mut dimensions: Vec<NcDimension> = Vec::new();
        for (number, &size) in array.shape().iter().enumerate() {
            // A slash would name a group.
            let name = modes.get(number).map(|mode| mode.name.trim().replace('/', "_"));
            let is_free = |name: &String| name != VALUES && dimensions.iter().all(|other| other.name != *name);
            let name = name.filter(|name| name.starts_with(char::is_alphanumeric)).filter(is_free);
            dimensions.push(dimension(name.unwrap_or_else(|| format!("mode_{number}")), size));
        }
        for (mode, dimension) in modes.iter().zip(&dimensions) {
            let (values, attributes) = encoded(&mode.levels);
            self.variable(&dimension.name, std::slice::from_ref(dimension), &values, &attributes)?;
        }
        self.array(VALUES, &dimensions, array, [].iter())
    }
}

/// The values and the attributes of the coordinate variable that has these labels.
fn encoded(labels: &[Label]) -> (NcAttrValue, Vec<NcAttribute>) {
    let integer = |label: &Label| if let Label::Integer(value) = *label { Some(value) } else { None };
    let number =
        |label: &Label| if let Label::Number(value) = *label { Some(value) } else { Some(integer(label)? as f64) };
    if let Some(wide) = labels.iter().map(integer).collect::<Option<Vec<i64>>>() {
        // Not every reader of classic files knows 64-bit integers.
        let narrow = wide.iter().map(|&value| i32::try_from(value).ok()).collect::<Option<_>>();
        return (narrow.map_or(NcAttrValue::Int64s(wide), NcAttrValue::Ints), Vec::new());
    }
    if let Some(numbers) = labels.iter().map(number).collect() {
        return (NcAttrValue::Doubles(numbers), Vec::new());
    }
    let strings: Vec<String> = labels.iter().map(Label::to_string).collect();
    match seconds_since_1970(&strings) {
        Some(seconds) => {
            let attributes = vec![text("units", "seconds since 1970-01-01"), text("calendar", "proleptic_gregorian")];
            (NcAttrValue::Doubles(seconds), attributes)
        }
        None => (NcAttrValue::Strings(strings), vec![text("_Encoding", "utf-8")]),
    }
}

/// Writes an array that fits its coordinates, or whose coordinates have no modes.
///
/// An array from a netCDF file is written with that file's coordinates, so it has only the times that the file had.
pub fn write<T: Element>(writer: &mut dyn Write, array: ArrayViewD<T>, coordinates: &Coordinates) -> io::Result<()> {
    let mut draft = Draft::default();
    let drafted = match &coordinates.netcdf {
        Some(metadata) => {
            let mut array = CowArray::from(array);
            for (&mode, places) in &coordinates.places {
                array = array.select(Axis(mode), places).into();
            }
            draft.like(array.view(), metadata)
        }
        None => draft.labelled(array, &coordinates.modes),
    };
    let format = if draft.is_netcdf4 { NcWriteFormat::Nc4 } else { NcWriteFormat::AutoClassic };
    match drafted.and_then(|()| draft.file.write(writer, NcWriteOptions { format })) {
        Ok(_) => Ok(()),
        Err(netcdf_writer::Error::Io(error)) => Err(error),
        Err(error) => Err(io::Error::other(format!("it cannot be written as netCDF ({error})"))),
    }
}
