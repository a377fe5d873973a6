//! Reading samples for the commands that interpret them: ragged, without scatter, or without some.

use ndarray::Axis;
use polyad::decompose::{Scatter, Wavelengths};
use polyad::label::{Label, Mode};
use polyad::{Error, Result};
use polyad_io::{AnyArray, Coordinates, Data, Labelling, read_slices};

use crate::arrays::{Input, in_file, with_values};
use crate::console::Console;
use crate::describe::by;
use crate::report::arrays::Names;

#[derive(clap::Args)]
#[command(next_help_heading = "Reading")]
pub struct Selection {
    /// For fluorescence labelled by wavelengths: hide the scatter, with these nanometres to either side of the Rayleigh band, its second order and the Raman band [default: 15,15,5]
    #[arg(long, value_name = "WIDTHS", value_parser = scatter, num_args = 0..=1, require_equals = true, default_missing_value = "")]
    hide_scatter: Option<Scatter>,
    /// Samples of the first mode to leave out, by their labels or, if they have none, their numbers
    #[arg(long, value_name = "SAMPLES", value_delimiter = ',')]
    exclude: Vec<String>,
}

fn scatter(text: &str) -> std::result::Result<Scatter, &'static str> {
    match text.split(',').map(|width| width.trim().parse()).collect::<std::result::Result<Vec<f64>, _>>().as_deref() {
        Ok(&[rayleigh, second_order, raman]) => Ok(Scatter { rayleigh, second_order, raman, ..Scatter::default() }),
        _ if text.is_empty() => Ok(Scatter::default()),
        _ => Err("write it as 15,15,5"),
    }
}

impl Selection {
    pub fn is_set(&self) -> bool {
        self.hide_scatter.is_some() || !self.exclude.is_empty()
    }

    /// The input, as selected. If it `may_be_ragged`, its samples may differ in their rows.
    pub fn read(&self, input: &Input, may_be_ragged: bool, console: &mut Console) -> Result<Data> {
        let mut data = if may_be_ragged && input.mask.is_none() {
            let data = read_slices(&input.input, &input.layout.options())?;
            let names: Vec<String> =
                (0..data.values.shape().len()).map(|mode| Names(data.modes()).mode(mode)).collect();
            console.note(&data.skipped);
            console.note([format!("read {} as {}", names.join(" × "), by(data.values.shape()))]);
            data
        } else {
            input.read(console)?
        };
        if let Some(scatter) = &self.hide_scatter {
            let wavelengths = Wavelengths::of(data.modes()).map_err(|cause| in_file(&input.input, cause))?;
            with_values!(&mut data.values, |values| scatter.hide(values.view_mut(), &wavelengths))?;
        }
        if self.exclude.is_empty() {
            return Ok(data);
        }
        let names = Names(data.modes());
        let count = data.values.shape().first().copied().unwrap_or(0);
        let position = |label: &String| {
            let found = (0..count).find(|&sample| names.level(0, sample) == label.trim());
            found.ok_or_else(|| Error::Invalid(format!("--exclude: {} has no sample {label}", names.mode(0))))
        };
        Ok(without(&data, &self.exclude.iter().map(position).collect::<Result<Vec<_>>>()?))
    }
}

/// The data without these samples of its first mode. The others keep their labels, or their numbers as labels.
pub fn without(data: &Data, samples: &[usize]) -> Data {
    let shape = data.values.shape();
    let kept: Vec<usize> = (0..shape[0]).filter(|sample| !samples.contains(sample)).collect();
    let numbered =
        |mode: usize| Mode { name: format!("mode {mode}"), levels: (0..shape[mode] as i64).map(Label::from).collect() };
    let mut modes: Vec<Mode> =
        (0..shape.len()).map(|mode| data.modes().get(mode).cloned().unwrap_or_else(|| numbered(mode))).collect();
    modes[0].levels = kept.iter().map(|&sample| modes[0].levels[sample].clone()).collect();
    let values = match &data.values {
        AnyArray::F32(values) => AnyArray::F32(values.select(Axis(0), &kept)),
        AnyArray::F64(values) => AnyArray::F64(values.select(Axis(0), &kept)),
    };
    Data { labelling: Some(Labelling::Coordinates(Coordinates::new(modes))), ..values.into() }
}
