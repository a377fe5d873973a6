//! The low-rank models: Bayesian CP of a view of the array, with its slices weighted in some way.

use ndarray::Array2;
use serde::{Deserialize, Serialize};

use super::frame::Frame;
use super::view::View;
use crate::Result;
use crate::decompose::cp::variational::Posterior;
use crate::score::median;
use crate::solve::random::Random;
use crate::solve::{Observer, Report, Stopping};

/// Levels of up to so many standard deviations are left in the data. Counts and intensities are products of their
/// factors as they stand, and centring would raise their rank. Larger levels are offsets, which hide the variation.
const NATURAL_LEVEL: f64 = 6.0;
/// Entries that the second moments of a small array may take, however few it has itself.
const ROOM: usize = 1 << 21;

/// How one model is set up.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Setting {
    pub view: View,
    /// For each slice of the units, what is added to its standardised values, and what they are then multiplied by.
    offsets: Vec<f32>,
    gains: Vec<f32>,
    /// Whether the model is of the square roots of those, which evens out the noise of counts.
    roots: bool,
    pub rank: usize,
    pub tempering: f64,
}

impl Setting {
    /// A model of the standardised values, times `gains`.
    pub fn centred(frame: &Frame, view: View, gains: &[f32], rank: usize, tempering: f64) -> Self {
        let rank = rank.min(highest_rank(&view.shape(frame)));
        Self { view, offsets: vec![0.0; gains.len()], gains: gains.to_vec(), roots: false, rank, tempering }
    }

    /// The same with the slices' levels put back, if those look natural.
    pub fn uncentred(frame: &Frame, view: View, gains: &[f32], rank: usize, tempering: f64) -> Self {
        let mut setting = Self::centred(frame, view, gains, rank, tempering);
        let levels: Vec<f64> =
            frame.units.levels.iter().zip(&frame.units.scales).map(|(level, scale)| level / scale).collect();
        if median(levels.iter().map(|level| level.abs()).collect()) < NATURAL_LEVEL {
            let natural = |&level: &f64| if level.abs() < 4.0 * NATURAL_LEVEL { level as f32 } else { 0.0 };
            setting.offsets = levels.iter().map(natural).collect();
        }
        setting
    }

    /// The same for the square roots of the values, which must not be negative. `None` if a level is not natural.
    pub fn of_roots(self, frame: &Frame) -> Option<Self> {
        let is_natural = |(&offset, &level): (&f32, &f64)| offset > 0.0 || level == 0.0;
        self.offsets.iter().zip(&frame.units.levels).all(is_natural).then_some(Self { roots: true, ..self })
    }

    /// The values that the model is fitted to.
    fn transformed(&self, frame: &Frame, values: &[f32]) -> impl Iterator<Item = f32> {
        let weighted = |(slice, value): (usize, &f32)| (value + self.offsets[slice]) * self.gains[slice];
        let root = |value: f32| if self.roots { value.abs().sqrt() } else { value };
        frame.units.slices(&frame.grid).zip(values).map(weighted).map(root)
    }

    fn arrange(&self, frame: &Frame, view: &View, values: &[f32]) -> Array2<f32> {
        view.arrange(frame, self.transformed(frame, values))
    }

    fn standardised(&self, frame: &Frame, view: &View, predicted: &Array2<f32>) -> Vec<f32> {
        let entries = predicted.as_slice().expect("in standard layout");
        let mut slices = frame.units.slices(&frame.grid);
        let mut values = Vec::with_capacity(frame.grid.len());
        view.positions(frame).for_each(|position| {
            let slice = slices.next().expect("one for each entry");
            let weighted = if self.roots { entries[position].max(0.0).powi(2) } else { entries[position] };
            values.push(weighted / self.gains[slice] - self.offsets[slice]);
        });
        values
    }
}

/// The highest rank that a tensor of this shape can use, and whose second moments take no more room than its entries.
pub fn highest_rank(shape: &[usize]) -> usize {
    let others: usize = shape[1..].iter().product();
    let pairs = shape[0].max(ROOM / others);
    (others - 1).min((2 * pairs).isqrt()).max(1)
}

/// A fitted model.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LowRank {
    pub setting: Setting,
    pub posterior: Posterior,
}

impl LowRank {
    pub fn start(frame: &Frame, setting: Setting, values: &[f32], random: &mut Random) -> Self {
        let observed = setting.transformed(frame, values).filter(|value| !value.is_nan());
        let (squares, count) =
            observed.fold((0.0, 0.0), |(squares, count), value| (squares + f64::from(value).powi(2), count + 1.0));
        let energy = if squares > 0.0 { squares / count } else { 1.0 };
        let posterior = Posterior::random(&setting.view.shape(frame), energy, setting.rank, setting.tempering, random);
        Self { setting, posterior }
    }

    /// Goes on fitting to `values`, and returns what the other entries predict at every entry.
    pub fn fit(
        &mut self,
        frame: &Frame,
        values: &[f32],
        stopping: &Stopping,
        observer: &mut dyn Observer,
    ) -> Result<(Vec<f32>, Report)> {
        let Self { setting, posterior } = self;
        let mut data = setting.arrange(frame, &setting.view, values);
        let report = posterior.fit(data.view(), stopping, observer)?;
        data = posterior.predict(data.view(), observer)?;
        Ok((setting.standardised(frame, &setting.view, &data), report))
    }

    /// The same predictions for new samples, to which only their own factor is fitted.
    pub fn apply(&self, frame: &Frame, values: &[f32], observer: &mut dyn Observer) -> Result<Vec<f32>> {
        let mode = self.setting.view.sample_mode(frame).unwrap_or(0);
        let view = self.setting.view.led_by(mode);
        let data = self.setting.arrange(frame, &view, values);
        let predicted = self.posterior.for_new_rows(mode, data.nrows()).predict(data.view(), observer)?;
        Ok(self.setting.standardised(frame, &view, &predicted))
    }

    /// Whether a stored model has the sizes that `frame` calls for.
    pub fn fits(&self, frame: &Frame) -> bool {
        let Setting { view, offsets, gains, .. } = &self.setting;
        view.covers(frame)
            && [offsets.len(), gains.len()] == [frame.units.scales.len(); 2]
            && self.posterior.fits(&view.shape(frame))
    }
}
