//! Writing a file so that it is either whole or as it was.

use std::fs;
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

use polyad::Result;

use crate::{refused, unreadable};

/// The temporary files that are being written.
static UNFINISHED: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());

fn unfinished() -> MutexGuard<'static, Vec<PathBuf>> {
    UNFINISHED.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Deletes every unfinished output and ends the process. For a handler of Ctrl-C.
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

/// Checks, before any work is done, that `output` can be a file and is none of `inputs`.
///
/// # Errors
/// If it is an input, is a folder or a device, or lies in a folder that does not exist.
pub fn check_output<'a>(output: &Path, inputs: impl IntoIterator<Item = &'a Path>) -> Result<()> {
    let Ok(existing) = output.canonicalize() else {
        return if folder_of(output).is_dir() { Ok(()) } else { Err(unreadable(output, "its folder does not exist")) };
    };
    if !existing.is_file() {
        return Err(unreadable(output, "is not a regular file, so it cannot be an output"));
    }
    if inputs.into_iter().any(|input| input.canonicalize().is_ok_and(|input| input == existing)) {
        return Err(unreadable(output, "is an input and would be overwritten; choose another output"));
    }
    Ok(())
}

/// Lets `write` fill a temporary file, then moves that to `path`.
///
/// # Errors
/// If any step fails. What was at `path` is then intact.
pub fn write_file(path: &Path, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
    check_output(path, [])?;
    let target = path.canonicalize().unwrap_or_else(|_| path.to_owned());
    let temporary = {
        let mut unfinished = unfinished();
        let temporary =
            tempfile::Builder::new().prefix(".polyad-").make_in(folder_of(&target), |path| fs::File::create_new(path));
        temporary.inspect(|temporary| unfinished.push(temporary.path().to_owned())).map_err(refused(path))?
    };
    let name = temporary.path().to_owned();
    let finish = || {
        let mut writer = BufWriter::new(temporary.as_file());
        write(&mut writer)?;
        writer.into_inner()?;
        if let Ok(earlier) = fs::metadata(&target) {
            temporary.as_file().set_permissions(earlier.permissions())?;
            // The earlier file must not be replaced by one that is not yet on the disk.
            temporary.as_file().sync_data()?;
        }
        temporary.persist(&target).map(drop).map_err(|failure| failure.error)
    };
    let result = finish();
    unfinished().retain(|other| *other != name);
    result.map_err(refused(path))
}
