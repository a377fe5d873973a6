//! The file from which a fit is resumed.
//!
//! After a mark come the records: a key, a length, an XXH3 digest and that many bytes.
//! A record that was torn by a crash fails its digest, and the fit goes on from the one before.

use std::fs::{File, TryLockError};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, PoisonError};

use polyad::Result;
use polyad::tensor::Journal;
use twox_hash::XxHash3_64;

use crate::{refused, unreadable};

const MARK: &[u8; 18] = b"polyad checkpoint\n";

/// A [`Journal`] in a file.
#[derive(Debug)]
pub struct Checkpoint {
    path: PathBuf,
    file: Mutex<File>,
    resumes: AtomicBool,
}

impl Checkpoint {
    /// Opens a checkpoint, or makes an empty one. What it holds of other data or another fit is dropped in use.
    ///
    /// # Errors
    /// If it cannot be written, another fit is using it, or a file is there that is no checkpoint.
    pub fn open(path: &Path) -> Result<Self> {
        let mut file =
            File::options().read(true).write(true).create(true).truncate(false).open(path).map_err(refused(path))?;
        if let Err(TryLockError::WouldBlock) = file.try_lock() {
            return Err(unreadable(path, "is the checkpoint of a fit that is still running"));
        }
        let mut found = Vec::new();
        (&file).take(MARK.len() as u64).read_to_end(&mut found).map_err(refused(path))?;
        let Some(rest) = MARK.strip_prefix(&found[..]) else {
            return Err(unreadable(path, "is not a checkpoint, and would be overwritten; choose another name"));
        };
        file.write_all(rest).map_err(refused(path))?;
        Ok(Self { path: path.to_owned(), file: Mutex::new(file), resumes: AtomicBool::new(false) })
    }

    /// Whether it has given back a record. Once the tensor is open, that says whether it is of the same data.
    pub fn resumes(&self) -> bool {
        self.resumes.load(Ordering::Relaxed)
    }

    /// Deletes it, once the fit is done.
    ///
    /// # Errors
    /// If it cannot be deleted.
    pub fn finish(self) -> Result<()> {
        drop(self.file);
        std::fs::remove_file(&self.path).map_err(refused(&self.path))
    }

    fn with<R>(&self, work: impl FnOnce(&mut File, u64) -> io::Result<R>) -> Result<R> {
        let mut file = self.file.lock().unwrap_or_else(PoisonError::into_inner);
        file.stream_position().and_then(|position| work(&mut file, position)).map_err(refused(&self.path))
    }
}

impl Journal for Checkpoint {
    fn recall(&self, key: u64) -> Result<Option<Vec<u8>>> {
        self.with(|file, position| {
            let (mut head, mut summary) = ([[0; 8]; 3], Vec::new());
            let [own, length, sum] =
                file.read_exact(head.as_flattened_mut()).map_or([!key; 3], |()| head.map(u64::from_le_bytes));
            if own == key
                && file.take(length).read_to_end(&mut summary)? as u64 == length
                && XxHash3_64::oneshot(&summary) == sum
            {
                self.resumes.store(true, Ordering::Relaxed);
                return Ok(Some(summary));
            }
            file.seek(SeekFrom::Start(position)).map(|_| None)
        })
    }

    fn record(&self, key: u64, summary: &[u8]) -> Result<()> {
        let head = [key, summary.len() as u64, XxHash3_64::oneshot(summary)].map(u64::to_le_bytes);
        self.with(|file, position| {
            file.set_len(position)
                .and_then(|()| file.write_all(head.as_flattened()))
                .and_then(|()| file.write_all(summary))
        })
    }
}
