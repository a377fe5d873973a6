//! The bytes of a file as the HDF5 library is given them.
//!
//! HDF5 1.6, and so MATLAB when version 7.3 was new, wrote layout messages of version 2. The library takes those to have
//! three reserved bytes where they have five, and so finds the wrong values or none. Version 1 has the same fields and is
//! read rightly, so such a message is handed over as one of version 1.

use std::path::Path;
use std::sync::Arc;

use hdf5_reader::storage::DynStorage;
use hdf5_reader::{FileStorage, Storage, StorageBuffer};
use polyad::Result;

use crate::{refused, unreadable};

/// The bytes before the messages of an object header of version 1, and before the fields of each.
const HEADER_PREFIX: usize = 16;
const MESSAGE_PREFIX: usize = 8;
/// The type of a layout message.
const LAYOUT: u16 = 8;

struct Mended(FileStorage);

/// The file at `path`, to be read and never mapped.
pub fn storage(path: &Path) -> Result<DynStorage> {
    let file = std::fs::File::open(path).map_err(refused(path))?;
    Ok(Arc::new(Mended(FileStorage::from_file(file).map_err(|error| unreadable(path, error))?)))
}

/// Where a layout message has the version 2, if the bytes are exactly an object header of version 1.
fn old_layout(bytes: &[u8]) -> Option<usize> {
    let [1, 0, _, _, _, _, _, _, a, b, c, d, ..] = *bytes else { return None };
    if bytes.len().checked_sub(HEADER_PREFIX)? != u32::from_le_bytes([a, b, c, d]) as usize {
        return None;
    }
    let mut found = None;
    let mut start = HEADER_PREFIX;
    while start != bytes.len() {
        let [low, high, size_low, size_high, _, 0, 0, 0, ref fields @ ..] = *bytes.get(start..)? else { return None };
        start += MESSAGE_PREFIX;
        if u16::from_le_bytes([low, high]) == LAYOUT && fields.first() == Some(&2) {
            found = Some(start);
        }
        start += usize::from(u16::from_le_bytes([size_low, size_high]));
    }
    found
}

impl Storage for Mended {
    fn len(&self) -> u64 {
        self.0.len()
    }

    fn read_range(&self, offset: u64, length: usize) -> hdf5_reader::error::Result<StorageBuffer> {
        let buffer = self.0.read_range(offset, length)?;
        let Some(version) = old_layout(buffer.as_ref()) else { return Ok(buffer) };
        let mut bytes = buffer.as_ref().to_vec();
        bytes[version] = 1;
        Ok(StorageBuffer::from_vec(bytes))
    }
}
