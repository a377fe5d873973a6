//! Arrays that are read and written block by block, so that they need not fit in memory.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use ndarray::{ArrayD, Dimension, IxDyn, ShapeBuilder};
use ndarray_npy::npy::header::{Header, Layout as Order};
use polyad::solve::Progress;
use polyad::tensor::{Scratch, Stream, runs};
use polyad::{Error, Observer, Real, Result, threads};

use crate::array::npy;
use crate::array::raw::{Kind, damaged};
use crate::data::blank;
use crate::{Element, available_memory, refused, unreadable, write_file};

/// The bytes that a fit may take, if it should stream: those given if the data is over a quarter of them, or else half of what is
/// free if the data is over a quarter of that. A fit in memory takes up to about four times its data.
pub fn streaming_memory(data_bytes: u64, given: Option<u64>) -> Option<usize> {
    let free = if given.is_none() && data_bytes < 1 << 26 { return None } else { available_memory() };
    (data_bytes > given.unwrap_or(free).min(free) / 4)
        .then(|| given.unwrap_or(free / 2).min(free).try_into().unwrap_or(usize::MAX))
}

/// A temporary file in `folder`, which goes when it is closed, however the process ends.
///
/// # Errors
/// If it cannot be made.
pub fn scratch_in(folder: &Path) -> Result<Box<dyn Scratch>> {
    Ok(Box::new(tempfile::tempfile_in(folder).map_err(refused(folder))?))
}

/// The values of a .npy file, or of a bare array in a file. The file is read, never mapped.
#[derive(Debug)]
pub struct ArrayFile {
    path: PathBuf,
    /// One for each thread that is not reading just now.
    idle: Mutex<Vec<File>>,
    start: u64,
    kind: Kind,
    shape: Vec<usize>,
    fortran: bool,
    /// The values that stand for a hole.
    pub missing: Vec<String>,
    /// The folder for a robust fit's temporary file; at first the system's.
    pub scratch: PathBuf,
}

impl ArrayFile {
    /// Opens a .npy file.
    ///
    /// # Errors
    /// If it is of another kind, or cut short.
    pub fn open(path: &Path) -> Result<Self> {
        let (mut reader, layout, _) = npy::open(path)?;
        Self::of(path, reader.stream_position().map_err(refused(path))?, layout)
    }

    /// Opens the array that starts at a byte of a file, and has a NumPy type such as `<f4`.
    ///
    /// # Errors
    /// If the type is not one of real numbers, or the file is too short.
    pub fn bare(path: &Path, start: u64, dtype: &str, shape: &[usize], fortran: bool) -> Result<Self> {
        Self::of(path, start, npy::Layout { dtype: dtype.into(), shape: shape.to_vec(), fortran })
    }

    fn of(path: &Path, start: u64, layout: npy::Layout) -> Result<Self> {
        let length = path.metadata().map_err(refused(path))?.len().saturating_sub(start);
        let kind = layout.numbers(length).map_err(|cause| unreadable(path, cause))?;
        // They are opened now, so that a file that later takes this one's name is never read.
        let idle = (0..threads::count()).map(|_| File::open(path)).collect::<io::Result<_>>().map_err(refused(path))?;
        let (path, npy::Layout { shape, fortran, .. }) = (path.to_owned(), layout);
        Ok(Self {
            path,
            idle: Mutex::new(idle),
            start,
            kind,
            shape,
            fortran,
            missing: Vec::new(),
            scratch: std::env::temp_dir(),
        })
    }

    /// Whether it is computed in single precision.
    pub fn is_single(&self) -> bool {
        self.kind.is_single()
    }

    /// The bytes that it would take in memory.
    pub fn bytes(&self) -> u64 {
        self.shape.iter().fold(if self.is_single() { 4 } else { 8 }, |product, &size| product * size as u64)
    }

    /// Reads the runs of a block, with the modes from the slowest to the fastest.
    fn read_runs<T: Real>(
        &self,
        file: &mut File,
        shape: &[usize],
        ranges: &[Range<usize>],
        out: &mut [T],
    ) -> io::Result<()> {
        let cut = (0..shape.len()).rfind(|&mode| ranges[mode].len() < shape[mode]).unwrap_or(0);
        let (outer, rest) = (
            IxDyn(&ranges[..cut].iter().map(Range::len).collect::<Vec<_>>()),
            shape[cut + 1..].iter().product::<usize>(),
        );
        for (index, run) in ndarray::indices(outer).into_iter().zip(out.chunks_mut(ranges[cut].len() * rest)) {
            let place = |mode: usize| ranges[mode].start + index.slice().get(mode).unwrap_or(&0);
            let entry = (0..=cut).fold(0, |entry, mode| entry * shape[mode] + place(mode)) * rest;
            file.seek(SeekFrom::Start(self.start + (entry * self.kind.width) as u64))?;
            self.kind.read_into(file as &mut dyn Read, run)?;
        }
        Ok(())
    }
}

impl<T: Real> Stream<T> for ArrayFile {
    fn shape(&self) -> Vec<usize> {
        self.shape.clone()
    }

    fn is_fortran(&self) -> bool {
        self.fortran
    }

    fn read(&self, ranges: &[Range<usize>]) -> Result<ArrayD<T>> {
        let idle = || self.idle.lock().unwrap_or_else(PoisonError::into_inner);
        let mut block = ArrayD::zeros(ranges.iter().map(Range::len).collect::<Vec<_>>().set_f(self.fortran));
        let (mut shape, mut ranges) = (self.shape.clone(), ranges.to_vec());
        if self.fortran {
            shape.reverse();
            ranges.reverse();
        }
        let spare = idle().pop();
        let mut file = spare.map_or_else(|| File::open(&self.path).map_err(refused(&self.path)), Ok)?;
        let read = self.read_runs(&mut file, &shape, &ranges, block.as_slice_memory_order_mut().expect("just made"));
        idle().push(file);
        read.map_err(|cause| unreadable(&self.path, damaged(cause)))?;
        blank(&mut block, &self.missing);
        Ok(block)
    }

    fn scratch(&self) -> Result<Box<dyn Scratch>> {
        scratch_in(&self.scratch)
    }
}

/// Writes a .npy file whose blocks `block` gives, on all threads.
///
/// # Errors
/// Those of `block`; and if the file cannot be written. What was at `path` is then intact.
pub fn write_blocks<T: Element + Send>(
    path: &Path,
    shape: &[usize],
    fortran: bool,
    block: impl Fn(&[Range<usize>]) -> Result<ArrayD<T>> + Sync,
    observer: &mut dyn Observer,
) -> Result<()> {
    let (blocks, mut failure) = (runs(shape, fortran, &[], 1 << 19), None);
    let bytes = |ranges: &Vec<Range<usize>>| -> Result<Vec<u8>> {
        let (values, mut bytes) = (block(ranges)?, Vec::new());
        let values = if fortran { values.reversed_axes() } else { values };
        T::write_slice(values.as_standard_layout().as_slice().expect("in standard layout"), &mut bytes)
            .expect("into memory");
        Ok(bytes)
    };
    let written = write_file(path, |mut writer| {
        let layout = if fortran { Order::Fortran } else { Order::Standard };
        Header { type_descriptor: T::type_descriptor(), layout, shape: shape.to_vec() }
            .write(&mut writer)
            .map_err(io::Error::other)?;
        for (number, batch) in blocks.chunks(2 * threads::count()).enumerate() {
            observer.progress(Progress {
                stage: "writing",
                done: number * 2 * threads::count(),
                total: Some(blocks.len()),
            });
            let made =
                if observer.cancelled() { vec![Err(Error::Cancelled)] } else { threads::collect(batch.iter(), bytes) };
            for bytes in made {
                writer.write_all(&bytes.map_err(|error| io::Error::other(failure.insert(error).to_string()))?)?;
            }
        }
        Ok(())
    });
    failure.map_or(written, Err)
}
