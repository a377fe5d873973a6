//! Where outputs go, and at what depth.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use ndarray::ArrayViewD;
use polyad::{Error, Result};
use polyad_io::write_picture;

pub fn ensure_distinct<'a>(outputs: impl IntoIterator<Item = &'a PathBuf>) -> Result<()> {
    let mut taken = HashSet::new();
    match outputs.into_iter().find(|output| !taken.insert(std::path::absolute(output).ok())) {
        Some(twice) => Err(Error::File { path: twice.clone(), cause: "is named for two outputs".into() }),
        None => Ok(()),
    }
}

/// The value of white in pictures that did not come from files, and so may be of 8-bit or of larger values.
pub fn white_of(largest: f64) -> f64 {
    if largest <= 2.0 { 1.0 } else { largest.max(255.0) }
}

/// For each input, a path in `folder` for each ending. None of them may be an input, or the same as another.
pub fn mirrored<const N: usize>(
    folder: &Path,
    inputs: &[PathBuf],
    names: &[PathBuf],
    ends: [&str; N],
) -> Result<Vec<[PathBuf; N]>> {
    let outputs: Vec<[PathBuf; N]> =
        names.iter().map(|name| ends.map(|end| folder.join(name).with_extension(end))).collect();
    let identity = |path: &Path| path.canonicalize().unwrap_or_else(|_| path.to_owned());
    let mut taken: HashMap<PathBuf, &Path> = inputs.iter().map(|path| (identity(path), path.as_path())).collect();
    for (input, output) in
        inputs.iter().zip(&outputs).flat_map(|(input, outputs)| outputs.iter().map(move |output| (input, output)))
    {
        if let Some(other) = taken.insert(identity(output), input) {
            let cause = format!("would overwrite the input {} or its result; choose another folder", other.display());
            return Err(Error::File { path: output.clone(), cause });
        }
    }
    Ok(outputs)
}

/// Writes a picture, at the depth of the one that it was made from, into a folder that need not exist yet.
pub fn write_like(path: &Path, picture: ArrayViewD<f32>, source: ArrayViewD<f32>) -> Result<()> {
    let folder = path.parent().unwrap_or(path);
    std::fs::create_dir_all(folder).map_err(|source| Error::Io { path: folder.to_owned(), source })?;
    write_picture(path, picture, source.iter().any(|value| (value * 255.0 - (value * 255.0).round()).abs() > 1e-3))
}
