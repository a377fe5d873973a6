//! Finding the files of a folder, and the labels of its pictures.

use std::path::{Path, PathBuf};

use polyad::Result;
use polyad::label::Factor;
use walkdir::WalkDir;

use crate::{Pattern, is_picture, refused, unreadable};

/// The pictures of a folder, in natural order.
#[derive(Clone, Debug)]
pub struct Listing {
    folder: PathBuf,
    /// Each picture's path, starting with the folder's.
    pub paths: Vec<PathBuf>,
    /// Files that are hidden or are not pictures.
    pub strays: usize,
    /// Pictures that got no labels, or no landmarks.
    pub unlabelled: usize,
}

/// The files in `folder` and below it that are `wanted`, in natural order, and the number of the others.
pub(crate) fn list_files(folder: &Path, wanted: fn(&Path) -> bool) -> Result<(Vec<PathBuf>, usize)> {
    if !folder.metadata().map_err(refused(folder))?.is_dir() {
        return Err(unreadable(folder, "is not a folder"));
    }
    let hidden =
        |entry: &walkdir::DirEntry| entry.depth() > 0 && entry.file_name().as_encoded_bytes().starts_with(b".");
    let mut paths = Vec::new();
    let mut strays = 0;
    let walk = WalkDir::new(folder).follow_links(true).sort_by(|a, b| {
        let (a, b) = (a.file_name().to_string_lossy(), b.file_name().to_string_lossy());
        natord::compare(&a, &b).then_with(|| a.cmp(&b))
    });
    for entry in walk.into_iter().filter_entry(|entry| !(hidden(entry) && entry.file_type().is_dir())) {
        match entry {
            Ok(entry) if entry.file_type().is_dir() => {}
            Ok(entry) if entry.file_type().is_file() && !hidden(&entry) && wanted(entry.path()) => {
                paths.push(entry.into_path())
            }
            Ok(_) => strays += 1,
            Err(error) => match error.path().unwrap_or(folder) {
                link if link.is_symlink() && !wanted(link) => strays += 1,
                path => {
                    return Err(unreadable(
                        path,
                        error.io_error().map_or("cannot be read".into(), ToString::to_string),
                    ));
                }
            },
        }
    }
    Ok((paths, strays))
}

/// One line on the files of a folder that were skipped, given how many were for each reason.
pub(crate) fn skipped_in(folder: &Path, counts: &[(usize, &str)]) -> Option<String> {
    let reasons: Vec<String> =
        counts.iter().filter(|(count, _)| *count > 0).map(|(count, reason)| format!("{count} {reason}")).collect();
    let total: usize = counts.iter().map(|(count, _)| count).sum();
    let plural = if total == 1 { "" } else { "s" };
    (total > 0).then(|| format!("skipped {total} file{plural} in {}: {}", folder.display(), reasons.join(", ")))
}

/// Lists the pictures in `folder` and below it. Hidden folders are not entered.
///
/// # Errors
/// If a folder cannot be read, or there is no picture.
pub fn list_pictures(folder: &Path) -> Result<Listing> {
    let (paths, strays) = list_files(folder, is_picture)?;
    if paths.is_empty() {
        return Err(unreadable(folder, "holds no picture (PNG, JPEG, TIFF, BMP, GIF, WebP, PGM or PPM)"));
    }
    Ok(Listing { folder: folder.to_owned(), paths, strays, unlabelled: 0 })
}

impl Listing {
    /// A picture's path below the folder.
    pub fn inside<'a>(&self, path: &'a Path) -> &'a Path {
        path.strip_prefix(&self.folder).unwrap_or(path)
    }

    /// Reads each picture's labels from its path, and drops the pictures that have none.
    ///
    /// Without a pattern there is one factor, `class`: the sub-folder that a picture is in.
    ///
    /// # Errors
    /// If no picture gets labels.
    pub fn label(&mut self, pattern: Option<&Pattern>) -> Result<Vec<Factor>> {
        let inside = |path: &Path| self.inside(path).to_owned();
        let labels_of = |path: PathBuf| match pattern {
            Some(pattern) => pattern.labels(&path),
            None => path.parent()?.iter().next().map(|class| vec![class.to_string_lossy().into_owned()]),
        };
        let (paths, labels): (Vec<_>, Vec<_>) =
            self.paths.iter().filter_map(|path| Some((path.clone(), labels_of(inside(path))?))).unzip();
        if paths.is_empty() {
            let example = self.paths.first().map(|path| inside(path)).unwrap_or_default();
            let cause = if pattern.is_some() {
                "no picture matches the pattern"
            } else {
                "no picture is in a sub-folder, so a pattern must give the labels"
            };
            return Err(unreadable(&self.folder, format!("{cause}; the first is {}", example.display())));
        }
        (self.unlabelled, self.paths) = (self.paths.len() - paths.len(), paths);
        let names = pattern.map_or_else(|| vec!["class".to_owned()], |pattern| pattern.names().to_vec());
        Ok(names
            .iter()
            .enumerate()
            .map(|(factor, name)| Factor::new(name, labels.iter().map(|labels| labels[factor].as_str())))
            .collect())
    }

    /// One line on what was skipped, if anything was.
    pub fn skipped(&self) -> Option<String> {
        let counts =
            [(self.strays, "hidden or not pictures"), (self.unlabelled, "pictures that got no labels or landmarks")];
        skipped_in(&self.folder, &counts)
    }
}
