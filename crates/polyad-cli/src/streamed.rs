//! Decomposing a .npy file without holding it in memory.

use std::path::{Path, PathBuf};

use polyad::model::{Compiled, Decomposition, Request};
use polyad::tensor::{Journal, Source, Stream};
use polyad::{Error, Result, Tensor};
use polyad_io::{ArrayFile, Checkpoint, Element, ReadOptions, available_memory, streaming_memory, write_blocks};

use crate::arrays::in_file;
use crate::console::Console;

#[derive(clap::Args)]
#[command(next_help_heading = "Large data")]
pub struct Large {
    /// Memory to stay within, such as 512M or 4G; a larger .npy file streams from the disk [default: what is free]
    #[arg(long, value_name = "SIZE", value_parser = polyad_io::bytes_in)]
    memory: Option<u64>,
    /// Stream, and record the fit here, so that the same command goes on where it was stopped [default: beside the first output, if it streams]
    #[arg(long, value_name = "FILE")]
    pub checkpoint: Option<PathBuf>,
    /// Folder for a streamed robust fit's temporary file, of four bytes an entry [default: that of the first output]
    #[arg(long, value_name = "FOLDER")]
    scratch: Option<PathBuf>,
}

pub struct Streamed {
    path: PathBuf,
    file: ArrayFile,
    memory: usize,
    checkpoint: Option<Checkpoint>,
}

pub fn is_npy(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("npy"))
}

impl Large {
    /// The input as a stream, if it should be one. `check` says whether the other arguments allow that.
    pub fn open(
        &self,
        input: &Path,
        options: &ReadOptions,
        output: Option<&PathBuf>,
        check: impl Fn() -> Result<()>,
        console: &mut Console,
    ) -> Result<Option<Streamed>> {
        if !is_npy(input) {
            let wanted = self.checkpoint.is_some()
                || self.memory.zip(input.metadata().ok()).is_some_and(|(memory, file)| file.len() > memory);
            return if wanted {
                Err(in_file(input, "cannot be streamed, which --memory or --checkpoint asks for; only a .npy file can"))
            } else {
                Ok(None)
            };
        }
        let mut file = ArrayFile::open(input)?;
        let forced =
            || self.checkpoint.as_ref().map(|_| self.memory.unwrap_or_else(|| available_memory() / 2) as usize);
        let Some(memory) = streaming_memory(file.bytes(), self.memory).or_else(forced) else { return Ok(None) };
        check()?;
        let folder = output.and_then(|path| std::path::absolute(path).ok()?.parent().map(Path::to_owned));
        (file.missing, file.scratch) =
            (options.missing.clone(), self.scratch.clone().or(folder).unwrap_or(file.scratch));
        let beside = output
            .map(|path| [path.as_os_str(), ".checkpoint".as_ref()].into_iter().collect::<std::ffi::OsString>().into());
        let checkpoint = self.checkpoint.clone().or(beside).map(|path| Checkpoint::open(&path)).transpose()?;
        console.note([format!("streaming {} within {} MB", input.display(), memory >> 20)]);
        Ok(Some(Streamed { path: input.to_owned(), file, memory, checkpoint }))
    }
}

impl Streamed {
    /// Fits, and writes the model's tensor and the outliers where they are wanted.
    pub fn fit(
        &self,
        request: &Request,
        outputs: [Option<&PathBuf>; 2],
        console: &mut Console,
    ) -> Result<Decomposition> {
        if self.file.is_single() {
            self.fit_as::<f32>(request, outputs, console)
        } else {
            self.fit_as::<f64>(request, outputs, console)
        }
    }

    fn fit_as<T: Compiled + Element>(
        &self,
        request: &Request,
        [restored, outliers]: [Option<&PathBuf>; 2],
        console: &mut Console,
    ) -> Result<Decomposition> {
        let (stream, journal): (&dyn Stream<T>, _) =
            (&self.file, self.checkpoint.as_ref().map(|own| own as &dyn Journal));
        let data =
            Tensor::open(Source::Stream(stream, self.memory), journal, console).map_err(|error| match error {
                Error::File { .. } | Error::Io { .. } => error,
                other => in_file(&self.path, other),
            })?;
        console.note(self.checkpoint.as_ref().filter(|own| own.resumes()).map(|_| "resuming from the checkpoint"));
        let (model, shape, fortran) = (request.fit(&data, Vec::new(), console)?, data.shape(), stream.is_fortran());
        if let Some(path) = restored {
            write_blocks(path, shape, fortran, |ranges| Ok(model.block(ranges)?.mapv(T::of)), console)?;
        }
        if let Some(path) = outliers {
            write_blocks(
                path,
                shape,
                fortran,
                |ranges| model.outliers_in(ranges, stream.read(ranges)?.view()),
                console,
            )?;
        }
        Ok(model)
    }

    /// Deletes the checkpoint, unless the run was ended by something that a second one may be spared.
    pub fn finish(self, outcome: Result<()>) -> Result<()> {
        let passing = matches!(outcome, Err(Error::Io { .. } | Error::Cancelled));
        let deleted = self.checkpoint.filter(|_| !passing).map_or(Ok(()), Checkpoint::finish);
        outcome.and(deleted)
    }
}
