//! TIFF files as arrays: pages × height × width × channels, less the first and the last of these if they are one.

mod hyperstack;
mod pages;
mod picture;
mod write;

use std::path::Path;
use std::sync::Arc;

pub use picture::read_picture;
use polyad::Result;
use tiff_reader::source::{FileSource, SharedSource};
use tiff_reader::{OpenOptions, ParseBudgets, TiffError, TiffFile};
pub use write::write;

use self::hyperstack::Hyperstack;
use self::pages::Pages;
use super::{AnyArray, Outcome, undecoded};
use crate::{refused, unreadable};

/// The most pages in a file. The library's own limit, of 10,000, is less than a long recording has.
const MOST_PAGES: usize = 1 << 24;

fn open(source: SharedSource) -> Outcome<TiffFile> {
    let options = OpenOptions {
        // Each strip or tile is read once.
        block_cache_bytes: 0,
        parse_budgets: ParseBudgets { max_ifds: MOST_PAGES, ..ParseBudgets::default() },
        decode_output_bytes: 1 << 31,
        ..OpenOptions::default()
    };
    TiffFile::from_source_with_options(source, options).map_err(|error| match error {
        TiffError::InvalidMagic => "is not a TIFF file".into(),
        other => undecoded(other),
    })
}

pub fn read(path: &Path) -> Result<AnyArray> {
    let source = FileSource::open(path).map_err(|error| match error {
        TiffError::Io(source, _) => refused(path)(source),
        other => unreadable(path, other),
    })?;
    open(Arc::new(source)).and_then(|file| array(&file)).map_err(|cause| unreadable(path, cause))
}

fn array(file: &TiffFile) -> Outcome<AnyArray> {
    let pages = Pages::of(file)?;
    let Hyperstack { shape, order } = Hyperstack::of(&pages)?;
    if pages.kind().is_single() {
        pages.read(&order, shape).map(AnyArray::F32)
    } else {
        pages.read(&order, shape).map(AnyArray::F64)
    }
}
