//! Writing a file so that it is either whole or as it was.

use std::fs::{self, File, Metadata};
use std::io::{self, BufWriter, ErrorKind, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

use polyad::Result;
use tempfile::TempPath;

use crate::{refused, unreadable};

/// The most symbolic links that are followed in a row, as on Linux.
const MOST_LINKS: usize = 40;

/// The temporary files that are being written.
static UNFINISHED: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());

fn unfinished() -> MutexGuard<'static, Vec<PathBuf>> {
    UNFINISHED.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Deletes every unfinished output and ends the process. For a handler of Ctrl-C or SIGTERM.
pub fn abandon_outputs(status: i32) -> ! {
    let unfinished = unfinished();
    for path in unfinished.iter() {
        let _ = fs::remove_file(path);
    }
    std::process::exit(status)
}

fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// The file that `path` stands for, after any symbolic links. It need not exist.
fn destination(path: &Path) -> Result<PathBuf> {
    let follow = |path: &PathBuf| Some(folder_of(path).join(path.read_link().ok()?));
    let last = std::iter::successors(Some(path.to_owned()), follow).take(MOST_LINKS).last();
    last.filter(|last| !last.is_symlink()).ok_or_else(|| unreadable(path, "is a loop of symbolic links"))
}

/// Checks, before any work is done, that `output` can be a file and is none of `inputs`.
///
/// # Errors
/// If it is an input, is read-only, is a folder or a device, or lies in a folder that does not exist.
pub fn check_output<'a>(output: &Path, inputs: impl IntoIterator<Item = &'a Path>) -> Result<()> {
    let Ok(earlier) = output.metadata() else {
        let has_folder = folder_of(&destination(output)?).is_dir();
        return if has_folder { Ok(()) } else { Err(unreadable(output, "its folder does not exist")) };
    };
    if !earlier.is_file() {
        return Err(unreadable(output, "is not a regular file, so it cannot be an output"));
    }
    let existing = output.canonicalize().map_err(refused(output))?;
    if inputs.into_iter().any(|input| input.canonicalize().is_ok_and(|input| input == existing)) {
        return Err(unreadable(output, "is an input and would be overwritten; choose another output"));
    }
    // Renaming needs no right to the file that it replaces, so that right is checked here.
    File::options().write(true).open(output).map_err(refused(output))?;
    if earlier.permissions().readonly() {
        return Err(refused(output)(io::Error::new(ErrorKind::PermissionDenied, "is read-only")));
    }
    Ok(())
}

/// The name of a temporary file. The file goes when this is dropped, or in [`abandon_outputs`].
struct Unfinished(TempPath);

impl Unfinished {
    fn make_in<F>(folder: &Path, make: impl FnMut(&Path) -> io::Result<F>) -> io::Result<(F, Self)> {
        let mut unfinished = unfinished();
        let (file, name) = tempfile::Builder::new().prefix(".polyad-").make_in(folder, make)?.into_parts();
        unfinished.push(name.to_path_buf());
        Ok((file, Self(name)))
    }
}

impl Drop for Unfinished {
    fn drop(&mut self) {
        unfinished().retain(|other| *other != *self.0);
    }
}

/// Files that have no name until they are whole, and so leave nothing behind however the process ends.
#[cfg(target_os = "linux")]
mod unnamed {
    use std::fs::File;
    use std::io;
    use std::os::fd::AsRawFd;
    use std::path::{Path, PathBuf};

    use rustix::fs::{AtFlags, CWD, Mode, OFlags};

    fn handle(file: &File) -> PathBuf {
        format!("/proc/self/fd/{}", file.as_raw_fd()).into()
    }

    /// `None` on a file system that has no such files, such as NFS.
    pub fn create_in(folder: &Path) -> Option<File> {
        let flags = OFlags::TMPFILE | OFlags::RDWR | OFlags::CLOEXEC;
        let file = File::from(rustix::fs::open(folder, flags, Mode::from_raw_mode(0o666)).ok()?);
        handle(&file).exists().then_some(file)
    }

    pub fn link(file: &File, name: &Path) -> io::Result<()> {
        Ok(rustix::fs::linkat(CWD, handle(file), CWD, name, AtFlags::SYMLINK_FOLLOW)?)
    }
}

#[cfg(not(target_os = "linux"))]
mod unnamed {
    use std::fs::File;
    use std::io;
    use std::path::Path;

    pub fn create_in(_: &Path) -> Option<File> {
        None
    }

    pub fn link(_: &File, _: &Path) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }
}

/// Gives `file` the owner, the group and the mode of the one that it is to replace. False if the owner cannot be given.
fn inherit(file: &File, earlier: &Metadata) -> io::Result<bool> {
    #[cfg(unix)]
    let is_owned_alike = {
        use std::os::unix::fs::{MetadataExt, fchown};
        let own = file.metadata()?;
        (own.uid(), own.gid()) == (earlier.uid(), earlier.gid())
            || fchown(file, Some(earlier.uid()), Some(earlier.gid())).is_ok()
    };
    #[cfg(not(unix))]
    let is_owned_alike = true;
    file.set_permissions(earlier.permissions()).map(|()| is_owned_alike)
}

/// Copies `source` into the file at `target`. It grows first, so that a full disk leaves it as it was.
fn overwrite(target: &Path, mut source: &File) -> io::Result<()> {
    let mut file = File::options().write(true).open(target)?;
    let (earlier_length, length) = (file.seek(SeekFrom::End(0))?, source.metadata()?.len());
    source.seek(SeekFrom::Start(earlier_length))?;
    if let Err(failure) = io::copy(&mut source, &mut file) {
        return file.set_len(earlier_length).and(Err(failure));
    }
    source.rewind().and_then(|()| file.rewind())?;
    io::copy(&mut source.take(earlier_length), &mut file)?;
    file.set_len(length)
}

fn replace(target: &Path, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> io::Result<()> {
    let folder = folder_of(target);
    let (file, name) = match unnamed::create_in(folder) {
        Some(file) => (file, None),
        None => Unfinished::make_in(folder, |name| File::create_new(name)).map(|(file, name)| (file, Some(name)))?,
    };
    let earlier = fs::metadata(target).ok();
    let can_rename = earlier.as_ref().map_or(Ok(true), |earlier| inherit(&file, earlier))?;
    let mut writer = BufWriter::new(&file);
    write(&mut writer)?;
    writer.into_inner()?;
    if !can_rename {
        // The lock keeps a signal's handler from ending the process in mid-copy.
        let _unfinished = unfinished();
        return overwrite(target, &file);
    }
    if earlier.is_some() {
        // The earlier file must not be replaced by one that is not yet on the disk.
        file.sync_data()?;
    }
    let mut name = match name {
        Some(name) => name,
        None => Unfinished::make_in(folder, |name| unnamed::link(&file, name))?.1,
    };
    fs::rename(&name.0, target)?;
    name.0.disable_cleanup(true);
    Ok(())
}

/// Lets `write` fill a temporary file, then moves that to `path`. A file that was there passes on its owner and its mode.
///
/// # Errors
/// Those of [`check_output`], and if any step fails. What was at `path` is then intact.
pub fn write_file(path: &Path, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
    check_output(path, [])?;
    replace(&destination(path)?, write).map_err(refused(path))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn overwriting_leaves_exactly_the_new_content() {
        let folder = tempfile::tempdir().unwrap();
        let (target, source) = (folder.path().join("target"), folder.path().join("source"));
        for content in ["new", "new, and longer than before"] {
            fs::write(&target, "earlier").unwrap();
            fs::write(&source, content).unwrap();
            overwrite(&target, &File::open(&source).unwrap()).unwrap();
            assert_eq!(fs::read_to_string(&target).unwrap(), content);
        }
    }
}
