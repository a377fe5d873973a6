//! What the commands on arrays share.

use std::path::PathBuf;

use ndarray::ArrayD;
use polyad::{Error, Observed, Real, Result};
use polyad_io::{AnyArray, check_output, read_array};

/// An array and which of its values are observed.
#[derive(clap::Args)]
pub struct Input {
    /// Array as .npy or .npz. NaN is missing
    input: PathBuf,
    /// Which array of an .npz file
    #[arg(long, value_name = "NAME")]
    key: Option<String>,
    /// Array that is non-zero where the input is observed
    #[arg(long, value_name = "FILE")]
    mask: Option<PathBuf>,
}

impl Input {
    /// Reads the values, once it is clear that every output can be written and is neither an input nor another output.
    pub fn read(&self, other_input: Option<&PathBuf>, outputs: &[Option<&PathBuf>]) -> Result<AnyArray> {
        let outputs: Vec<&PathBuf> = outputs.iter().copied().flatten().collect();
        for (position, output) in outputs.iter().enumerate() {
            check_output(
                output,
                [Some(&self.input), self.mask.as_ref(), other_input].into_iter().flatten().map(PathBuf::as_path),
            )?;
            if outputs[..position]
                .iter()
                .any(|other| std::path::absolute(other).ok() == std::path::absolute(output).ok())
            {
                return Err(Error::File { path: output.to_path_buf(), cause: "is named for two outputs".into() });
            }
        }
        read_array(&self.input, self.key.as_deref())
    }

    /// Checks the values with their mask and weights, and runs `work` on them.
    pub fn observe<T: Real, R>(
        &self,
        values: ArrayD<T>,
        weights: Option<&PathBuf>,
        work: impl FnOnce(&Observed<T>) -> Result<R>,
    ) -> Result<R> {
        let mask = self
            .mask
            .as_ref()
            .map(|path| read_array(path, None))
            .transpose()?
            .map(|mask| mask.cast::<f64>().mapv(|value| value.abs() > 0.0));
        let weights = weights.map(|path| read_array(path, None)).transpose()?.map(|weights| weights.cast::<T>());
        let data = Observed::with(
            values.view(),
            mask.as_ref().map(|mask| mask.view()),
            weights.as_ref().map(|weights| weights.view()),
        );
        work(&data.map_err(|cause| Error::File { path: self.input.clone(), cause: cause.to_string() })?)
    }
}

pub fn npy_path(text: &str) -> std::result::Result<PathBuf, &'static str> {
    if text.to_lowercase().ends_with(".npy") { Ok(text.into()) } else { Err("the name must end in .npy") }
}
