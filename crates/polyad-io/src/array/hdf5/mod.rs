//! HDF5 files, and the datasets that MATLAB's of version 7.3 are made of.

mod lzf;
mod storage;

use std::collections::HashSet;
use std::path::Path;
use std::sync::Arc;

use hdf5_reader::error::Error;
use hdf5_reader::group::Group;
use hdf5_reader::messages::HdfMessage;
use hdf5_reader::messages::layout::{ChunkIndexing, DataLayout};
use hdf5_reader::{ByteOrder, Dataset, Datatype, FilterRegistry, Hdf5File, OpenOptions, VarLenKind};
use hdf5_reader::{ExternalLinkResolver, FilesystemExternalFileResolver, FilesystemExternalLinkResolver};
use ndarray::ArrayD;
use polyad::{Real, Result};
pub use storage::storage;

use super::raw::{Kind, ensure_room, filled};
use super::{AnyArray, Archive, Outcome, Variable, not_real, undecoded, unsupported};
use crate::{Data, refused, unreadable};

/// The class of layout of a dataset that is a view of others.
const VIRTUAL: u8 = 3;

/// Follows links to files in one folder or below it. A link that leads anywhere else names nothing.
struct Links(FilesystemExternalLinkResolver);

impl ExternalLinkResolver for Links {
    fn resolve_external_link(&self, name: &str) -> hdf5_reader::error::Result<Option<Hdf5File>> {
        Ok(self.0.resolve_external_link(name).ok().flatten())
    }
}

pub fn open(path: &Path) -> Result<Hdf5File> {
    let mut filters = FilterRegistry::new();
    let damaged = || Error::DecompressionError("an LZF stream does not decode".into());
    filters.register(lzf::FILTER, Box::new(move |_, stream, _| lzf::decompress(stream).ok_or_else(damaged)));
    let absolute = std::path::absolute(path).map_err(refused(path))?;
    let folder = absolute.parent().unwrap_or(&absolute);
    let options = OpenOptions {
        // Each chunk is read once.
        chunk_cache_bytes: 0,
        max_chunk_bytes: u32::MAX as usize,
        filter_registry: Some(filters),
        external_file_resolver: Some(Arc::new(FilesystemExternalFileResolver::new(folder))),
        external_link_resolver: Some(Arc::new(Links(FilesystemExternalLinkResolver::new(folder)))),
        ..OpenOptions::default()
    };
    Hdf5File::from_storage_with_options(storage(path)?, options).map_err(|error| unreadable(path, cause(error)))
}

fn innermost(error: Error) -> Error {
    if let Error::Context { source, .. } = error { innermost(*source) } else { error }
}

/// The library's error, as the cause of a refusal.
pub fn cause(error: Error) -> String {
    match innermost(error) {
        Error::UnsupportedLayoutClass(VIRTUAL) => unsupported("a virtual dataset"),
        Error::InvalidMagic => "is not an HDF5 file".into(),
        Error::DecompressionError(words) if words.starts_with("LZ4") => {
            "is damaged, or has LZ4 blocks that were stored as they are, which is not supported".into()
        }
        other => undecoded(other),
    }
}

pub fn shape_of(dataset: &Dataset) -> Vec<usize> {
    dataset.shape().iter().map(|&size| size as usize).collect()
}

/// How a dataset's numbers are stored, or what it holds instead.
pub fn kind_of(dataset: &Dataset) -> Outcome<Kind> {
    let kind =
        |letter, width: u8, order| Kind { letter, width: width.into(), big_endian: order == ByteOrder::BigEndian };
    let integers = |signed: bool, width, order| kind(if signed { b'i' } else { b'u' }, width, order);
    let kind = match *dataset.dtype() {
        Datatype::FloatingPoint { size: size @ (2 | 4 | 8), byte_order } => kind(b'f', size, byte_order),
        Datatype::FixedPoint { size: size @ (1 | 2 | 4 | 8), signed, byte_order } => integers(signed, size, byte_order),
        // PyTables stores booleans as bit fields, and h5py as an enumeration.
        Datatype::Bitfield { size: 1, byte_order } => return Ok(integers(false, 1, byte_order)),
        Datatype::Enum { ref base, .. } => match **base {
            Datatype::FixedPoint { size: size @ (1 | 2 | 4 | 8), signed, byte_order } => {
                return Ok(integers(signed, size, byte_order));
            }
            _ => return Err("an enumeration of unusual width".into()),
        },
        Datatype::FloatingPoint { size, .. } | Datatype::FixedPoint { size, .. } => {
            return Err(format!("numbers of {size} bytes"));
        }
        Datatype::String { .. } | Datatype::VarLen { kind: VarLenKind::String, .. } => return Err("text".into()),
        Datatype::Compound { .. } => return Err("complex numbers or records".into()),
        Datatype::Array { .. } | Datatype::VarLen { .. } => return Err("an array of arrays".into()),
        Datatype::Reference { .. } => return Err("references".into()),
        Datatype::Opaque { .. } | Datatype::Bitfield { .. } => return Err("bytes of no numeric type".into()),
    };
    let is_usual = dataset.raw_datatype().is_ok_and(|message| has_usual_bits(kind, &message));
    if is_usual { Ok(kind) } else { Err("numbers with an unusual layout of bits".into()) }
}

/// Whether a datatype message lays out the bits as the processor does. The library reads past these fields, and would take
/// bfloat16 for float16, or miss the sign of a 12-bit integer.
fn has_usual_bits(kind: Kind, message: &[u8]) -> bool {
    const VAX_ORDER: u8 = 1 << 6;
    let [_, flags, _, _, _, _, _, _, 0, 0, precision, 0, ref float @ ..] = *message else { return false };
    let is_full = usize::from(precision) == 8 * kind.width;
    match (kind.letter, kind.width, float) {
        (b'u', ..) => true,
        (b'i', ..) => is_full,
        // The place and the size of the exponent, and then of the mantissa.
        (_, 2, [10, 5, 0, 10, ..]) | (_, 4, [23, 8, 0, 23, ..]) | (_, 8, [52, 11, 0, 52, ..]) => flags & VAX_ORDER == 0,
        _ => false,
    }
}

/// Whether the library would put the chunks in the wrong places.
///
/// HDF5 1.10's indices for a dataset of bounded size number the chunks within the largest shape that it may have. The library
/// takes them to be numbered within its present shape.
fn misplaces_chunks(file: &Hdf5File, dataset: &Dataset) -> bool {
    let (Some(chunk), Some(largest)) = (dataset.chunks(), dataset.max_dims()) else { return false };
    let mut modes = dataset.shape().iter().zip(largest).zip(chunk.into_iter().map(|size| u64::from(size.max(1))));
    modes.next();
    if largest.contains(&u64::MAX)
        || modes.all(|((size, largest), chunk)| size.div_ceil(chunk) == largest.div_ceil(chunk))
    {
        return false;
    }
    let is_other_index = |message: &HdfMessage| {
        let HdfMessage::DataLayout(own) = message else { return false };
        matches!(own.layout, DataLayout::Chunked { chunk_indexing: None | Some(ChunkIndexing::BTreeV2), .. })
    };
    !file.get_or_parse_header(dataset.address()).is_ok_and(|header| header.messages.iter().any(is_other_index))
}

/// The numbers of a dataset of `file`, with its modes reversed if `fortran`.
pub fn read(file: &Hdf5File, dataset: &Dataset, fortran: bool) -> Outcome<AnyArray> {
    fn read<T: Real>(dataset: &Dataset, kind: Kind, fortran: bool) -> Outcome<ArrayD<T>> {
        let shape = shape_of(dataset);
        // The library holds the stored bytes too.
        ensure_room(&shape, size_of::<T>() + kind.width)?;
        let array = filled(&shape, false, |values: &mut [T]| {
            if kind.is_native::<T>() {
                return dataset.read_raw_bytes_into(bytemuck::cast_slice_mut(values)).map_err(cause);
            }
            dataset.read_raw_bytes().map(|bytes| kind.decode(&bytes, values)).map_err(cause)
        })?;
        Ok(if fortran { array.reversed_axes() } else { array })
    }
    let kind = kind_of(dataset).map_err(|kind| not_real(&kind))?;
    if dataset.shape().is_empty() && dataset.num_elements().is_ok_and(|count| count == 0) {
        return Err(not_real("a dataset with no values"));
    }
    if misplaces_chunks(file, dataset) {
        return Err(unsupported("a chunk index of HDF5 1.10 with a finite maxshape beyond its shape"));
    }
    if kind.is_single() {
        read(dataset, kind, fortran).map(AnyArray::F32)
    } else {
        read(dataset, kind, fortran).map(AnyArray::F64)
    }
}

impl Archive for Hdf5File {
    fn list(&mut self) -> Outcome<Vec<Variable>> {
        let mut all = Vec::new();
        let mut groups = std::collections::VecDeque::from([(String::new(), self.root_group().map_err(cause)?)]);
        // Links can form loops, within a file or between files.
        let mut seen = HashSet::new();
        let identity = |group: &Group| (std::ptr::from_ref(group.storage()).addr(), group.address());
        while let Some((prefix, group)) = groups.pop_front() {
            if seen.insert(identity(&group)) {
                let (inner, datasets) = group.members().map_err(cause)?;
                all.extend(datasets.iter().map(|dataset| Variable {
                    name: format!("{prefix}{}", dataset.name()),
                    shape: kind_of(dataset).map(|_| shape_of(dataset)),
                }));
                groups.extend(inner.into_iter().map(|group| (format!("{prefix}{}/", group.name()), group)));
            }
        }
        Ok(all)
    }

    fn read(&mut self, key: &str) -> Outcome<Option<Data>> {
        match self.dataset(key).map_err(innermost) {
            Ok(dataset) => Ok(Some(read(self, &dataset, false)?.into())),
            Err(Error::DatasetNotFound(_) | Error::GroupNotFound(_)) => Ok(None),
            Err(error) => Err(cause(error)),
        }
    }
}
