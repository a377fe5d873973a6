//! Frames, one at a time: from a folder of pictures, an array or a video file.

use std::io::{BufRead, BufReader, ErrorKind, Seek};
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdout, Command, Stdio};

use image::DynamicImage;
use image::codecs::pnm::PnmDecoder;
use ndarray::{Array3, ArrayD, Axis};
use polyad::{Result, Silent, threads};

use crate::array::npy;
use crate::array::raw::Kind;
use crate::{Conform, Picture, has_extension, is_array, list_pictures, read_array, read_pictures, refused, unreadable};

/// The frames of a clip, each height × width × channels. Those of pictures and video run from 0 to 1.
pub struct Frames {
    path: PathBuf,
    source: Source,
    /// The frames that are read and not yet handed out, the next one last.
    ready: Vec<Array3<f32>>,
    taken: usize,
    shape: Option<(usize, usize, usize)>,
    /// The frames in all, where that is known beforehand.
    pub total: Option<usize>,
    /// For a folder, the files of the frames, and a line on any others.
    pub files: Vec<PathBuf>,
    /// See `files`.
    pub skipped: Option<String>,
}

enum Source {
    Folder,
    Array(ArrayD<f32>),
    /// A .npy file in C order, and the shape of a frame.
    Stream(BufReader<std::fs::File>, Kind, Vec<usize>),
    Video(Decoder),
}

/// ffmpeg repeats and drops frames to keep a steady rate, so each frame is given a second of its own, at a rate of one. The
/// option that turns that off has different names in different versions. Of the formats, it takes the one that loses least.
const FILTERS: &str = "settb=1,setpts=N,format=gray|rgb24|gray16be|rgb48be";

/// The `ffmpeg` program, which writes each frame to a pipe as a PAM picture.
struct Decoder {
    child: Child,
    pipe: BufReader<ChildStdout>,
    complaints: std::fs::File,
}

impl Drop for Decoder {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}

impl Decoder {
    fn start(path: &Path) -> Result<Self> {
        let (complaints, mut input) = (tempfile::tempfile().map_err(refused(path))?, std::ffi::OsString::from("file:"));
        input.push(path);
        let mut command = Command::new("ffmpeg");
        command.args(["-nostdin", "-hide_banner", "-nostats", "-v", "level+info", "-xerror"]);
        command.args(["-protocol_whitelist", "file", "-i"]).arg(input);
        command.args(["-map", "0:v:0", "-vf", FILTERS, "-r", "1", "-c:v", "pam", "-f", "image2pipe", "-"]);
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(complaints.try_clone().map_err(refused(path))?);
        let mut child = command.spawn().map_err(|cause| match cause.kind() {
            ErrorKind::NotFound => unreadable(path, "a video file needs the program ffmpeg, which is not on the PATH; install it, or give a folder of frames"),
            _ => refused(Path::new("ffmpeg"))(cause),
        })?;
        let pipe = BufReader::with_capacity(1 << 16, child.stdout.take().expect("it is piped"));
        Ok(Self { child, pipe, complaints })
    }

    fn next(&mut self) -> std::result::Result<Option<Array3<f32>>, Box<dyn std::error::Error>> {
        if !self.pipe.fill_buf()?.is_empty() {
            let Picture { values, white } = Picture::of(&DynamicImage::from_decoder(PnmDecoder::new(&mut self.pipe)?)?);
            return Ok(Some(values / white));
        }
        let succeeded = self.child.wait()?.success();
        self.complaints.rewind()?;
        let log = BufReader::new(&self.complaints).split(b'\n').map_while(std::result::Result::ok);
        match first_error(log.map(|line| String::from_utf8_lossy(&line).into_owned())) {
            None if succeeded => Ok(None),
            first => Err(format!("ffmpeg: {}", first.as_deref().unwrap_or("it failed")).into()),
        }
    }
}

/// The first error in ffmpeg's log, since it ends well after some, such as the early end of a file.
///
/// Before it names the container, ffmpeg tries the decoder on the first packets. In a recording that starts between key
/// frames those cannot be decoded, which is no damage, so of the errors until then only the container's count.
fn first_error(mut log: impl Iterator<Item = String>) -> Option<String> {
    let error = |line: String| {
        let (source, message) = line.split_once("[error] ").or_else(|| line.split_once("[fatal] "))?;
        Some(format!("{source}{}", message.trim_end()))
    };
    let mut early = Vec::new();
    while let Some(line) = log.next() {
        if let Some((container, _)) = line.strip_prefix("[info] Input #0, ").and_then(|rest| rest.split_once(", from "))
        {
            let of_container = early.into_iter().find(|own: &String| own.starts_with(&format!("[{container} @")));
            return of_container.or_else(|| log.find_map(error));
        }
        early.extend(error(line));
    }
    early.into_iter().next()
}

impl Frames {
    /// Opens a folder of pictures, an array of frames × height × width (× channels), or a video file.
    ///
    /// # Errors
    /// If it cannot be read, or is a video and there is no `ffmpeg`.
    pub fn open(path: &Path, key: Option<&str>) -> Result<Self> {
        let (mut total, mut files, mut skipped) = (None, Vec::new(), None);
        let source = if path.metadata().map_err(refused(path))?.is_dir() {
            let listing = list_pictures(path)?;
            (total, skipped, files) = (Some(listing.paths.len()), listing.skipped(), listing.paths);
            if let Some(other) = files.iter().find(|file| file.parent() != files[0].parent()) {
                let (first, other) = (files[0].display(), other.display());
                return Err(unreadable(
                    path,
                    format!("{first} and {other} are in different folders; give the one of the frames"),
                ));
            }
            Source::Folder
        } else if is_array(path) {
            let (source, shape) = match has_extension(path, &["npy"]).then(|| npy::open(path)).transpose()? {
                Some((reader, layout, length)) if !layout.fortran => {
                    let kind = layout.numbers(length).map_err(|cause| unreadable(path, cause))?;
                    (Source::Stream(reader, kind, layout.shape.iter().skip(1).copied().collect()), layout.shape)
                }
                _ => read_array(path, key).map(|array| (Source::Array(array.cast()), array.shape().to_vec()))?,
            };
            if !(3..=4).contains(&shape.len()) || shape.contains(&0) {
                return Err(unreadable(path, format!("has shape {shape:?}, not frames × height × width (× channels)")));
            }
            total = Some(shape[0]);
            source
        } else {
            Source::Video(Decoder::start(path)?)
        };
        Ok(Self { path: path.to_owned(), source, ready: Vec::new(), taken: 0, shape: None, total, files, skipped })
    }

    fn refill(&mut self) -> Result<()> {
        let framed = |frame: ndarray::ArrayViewD<f32>| {
            let frame = if frame.ndim() == 2 { frame.insert_axis(Axis(2)) } else { frame };
            frame.as_standard_layout().into_owned().into_dimensionality().expect("it has three modes")
        };
        match &mut self.source {
            _ if self.total == Some(self.taken) => {}
            Source::Array(array) => self.ready.push(framed(array.index_axis(Axis(0), self.taken))),
            Source::Stream(reader, kind, shape) => {
                self.ready.push(framed(
                    kind.read(reader, shape, false, true).map_err(|cause| unreadable(&self.path, cause))?.cast().view(),
                ));
            }
            Source::Video(decoder) => {
                self.ready.extend(
                    decoder
                        .next()
                        .map_err(|cause| unreadable(&self.path, format!("cannot be read as a video ({cause})")))?,
                );
            }
            Source::Folder => {
                // A clip is in colour if one of its first frames is.
                let files = &self.files[self.taken..self.files.len().min(self.taken + 8 * threads::count())];
                let read = |file: &PathBuf| {
                    let conform =
                        Conform { colour: self.shape.map(|(.., channels)| channels == 3), ..Conform::default() };
                    read_pictures(std::slice::from_ref(file), conform, &mut Silent)
                        .map(|one| framed(one.index_axis(Axis(0), 0)))
                };
                self.ready = threads::collect(files.iter().rev(), read).into_iter().collect::<Result<_>>()?;
                if self.shape.is_none() {
                    let ((height, width, _), channels) =
                        (self.ready[files.len() - 1].dim(), self.ready.iter().map(|frame| frame.dim().2).max());
                    self.shape = Some((height, width, channels.unwrap_or(1)));
                    return self.refill();
                }
            }
        }
        Ok(())
    }
}

impl Iterator for Frames {
    type Item = Result<Array3<f32>>;

    fn next(&mut self) -> Option<Self::Item> {
        if let Some(Err(error)) = self.ready.is_empty().then(|| self.refill()) {
            return Some(Err(error));
        }
        let frame = self.ready.pop()?;
        let (own, first) = (frame.dim(), *self.shape.get_or_insert(frame.dim()));
        self.taken += 1;
        if own == first {
            return Some(Ok(frame));
        }
        let cause = format!("is {}x{} pixels, but the first frame is {}x{}", own.1, own.0, first.1, first.0);
        Some(Err(unreadable(self.files.get(self.taken - 1).unwrap_or(&self.path), cause)))
    }
}
