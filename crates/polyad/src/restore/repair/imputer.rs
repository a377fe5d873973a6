//! A repair that is fitted once and applied to new samples.

use ndarray::{Array2, ArrayViewD};
use polyad_linalg::Real;
use serde::{Deserialize, Serialize};

use super::RepairOptions;
use super::ensemble::{Ensemble, Hole};
use super::fit::{Learned, fit, judge};
use super::frame::Frame;
use super::report::{RepairReport, Repaired};
use super::runs::Runs;
use super::screen::Screen;
use super::situation::Situations;
use super::units::Units;
use super::work::{Model, Work};
use crate::error::{ensure, ensure_shape};
use crate::label::{Alignment, Mode};
use crate::solve::Observer;
use crate::tensor::grid::Grid;
use crate::{Observed, Result};

/// Options of [`Imputer`].
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ImputerOptions {
    /// The mode along which new data will come: the samples, or the days.
    pub mode: usize,
    /// The options of the repair.
    pub repair: RepairOptions,
}

/// What [`repair`](super::repair) learns, kept to fill the holes and replace the errors of new samples.
///
/// ```
/// use polyad::ndarray::s;
/// use polyad::restore::{Imputer, ImputerOptions};
/// use polyad::{Observed, Silent, synthetic::Planted, tensor::norm};
///
/// let problem = Planted { missing: 0.2, ..Planted::default() }.cp(&[60, 10, 12], 2, true)?;
/// let (old, new) = (problem.data.slice(s![..50, .., ..]), problem.data.slice(s![50.., .., ..]));
/// let (imputer, _) = Imputer::fit(&Observed::new(old)?, &ImputerOptions::default(), &mut Silent)?;
/// let filled = imputer.apply(new.into_dyn(), None, &mut Silent)?.tensor;
/// let truth = problem.truth.slice(s![50.., .., ..]);
/// assert!(norm(&(filled - truth)) < 1e-3 * norm(&truth));
/// # Ok::<(), polyad::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Imputer {
    options: ImputerOptions,
    report: RepairReport,
    modes: Vec<Mode>,
    frame: Frame,
    screen_units: Units,
    screen: Screen,
    ensemble: Ensemble,
    nonnegative: bool,
    /// If the samples have a cycle, the mean standardised value at each place in it, for each series.
    #[serde(skip)]
    profile: Array2<f32>,
}

/// The sums and the numbers of the values at each place in the cycle, for each fibre along the samples.
fn cycle_sums(frame: &Frame, values: &[f32]) -> Option<[Array2<f32>; 2]> {
    let cycle = frame.layout.cycle.filter(|cycle| Some(cycle.mode) == frame.layout.samples)?;
    let fibres = frame.grid.fibres(cycle.mode);
    let [mut sums, mut counts] = [(); 2].map(|()| Array2::zeros((cycle.period, fibres.len())));
    for (series, fibre) in fibres.enumerate() {
        for (index, value) in fibre.map(|at| values[at]).enumerate().filter(|(_, value)| !value.is_nan()) {
            sums[[index % cycle.period, series]] += value.clamp(-4.0, 4.0);
            counts[[index % cycle.period, series]] += 1.0;
        }
    }
    Some([sums, counts])
}

impl Imputer {
    /// Learns from `data`, and repairs it.
    ///
    /// # Errors
    /// As [`repair`](super::repair).
    pub fn fit<T: Real>(
        data: &Observed<T>,
        options: &ImputerOptions,
        observer: &mut dyn Observer,
    ) -> Result<(Self, Repaired<T>)> {
        let work = Work::new(data, None, options.repair.replace)?;
        let (Learned { frame, screen_units, screen, ensemble, nonnegative }, repaired) =
            fit(work, &options.repair, Some(options.mode), observer)?;
        let standard = frame.units.standardise(&frame.grid, repaired.tensor.as_slice().expect("in C order"));
        let profile = cycle_sums(&frame, &standard)
            .map_or_else(|| Array2::zeros((1, 1)), |[sums, counts]| sums / counts.mapv(|own| own.max(1.0)));
        let options = options.clone();
        let report = repaired.report.clone();
        Ok((
            Self { options, report, modes: Vec::new(), frame, screen_units, screen, ensemble, nonnegative, profile },
            repaired,
        ))
    }

    /// The place in the cycle at which new values start: the one at which they are nearest to the profile.
    fn phase(&self, frame: &Frame, values: &[f32]) -> usize {
        let Some([sums, counts]) = cycle_sums(frame, values) else { return 0 };
        let period = sums.nrows();
        let misfit = |phase: usize| -> f64 {
            let term = |((place, series), &count): ((usize, usize), &f32)| {
                let usual = self.profile[[(place + phase) % period, series]];
                f64::from(usual * (count * usual - 2.0 * sums[[place, series]]))
            };
            counts.indexed_iter().map(term).sum()
        };
        (0..period).map(|phase| (phase, misfit(phase))).min_by(|a, b| a.1.total_cmp(&b.1)).map_or(0, |(phase, _)| phase)
    }

    /// Repairs new samples, in which NaN is missing. Only entries where `region` is true are filled or replaced.
    ///
    /// # Errors
    /// If a value is infinite, or the shape differs from the fitted one in a mode other than that of the samples.
    pub fn apply<T: Real>(
        &self,
        values: ArrayViewD<T>,
        region: Option<ArrayViewD<bool>>,
        observer: &mut dyn Observer,
    ) -> Result<Repaired<T>> {
        let mode = self.options.mode;
        let mut shape = self.shape().to_vec();
        shape[mode] = values.shape().get(mode).copied().unwrap_or(shape[mode]);
        ensure_shape("the new data", values.shape(), &shape)?;
        let mut work = Work::of_new_samples(values, region, self.options.repair.replace)?;
        let mut frame = Frame { grid: Grid::new(&shape), ..self.frame.clone() };
        let runs = Runs::find(&frame.grid, work.values(), &frame.layout);
        work.take_out(runs.faults.iter().copied());
        let phase = self.phase(&frame, &frame.units.standardise(&frame.grid, work.values()));
        frame.layout.cycle.iter_mut().for_each(|cycle| cycle.phase = phase);
        let screened = Frame { units: self.screen_units.clone(), ..frame.clone() };
        let values = screened.units.standardise(&frame.grid, work.values());
        let scored = self.screen.apply(&screened, &values, observer)?;
        let mut inliers = judge(&mut work, &screened, &self.screen, scored, &runs, &values);
        for (slice, value) in frame.units.slices(&frame.grid).zip(&mut inliers) {
            *value = frame.units.standard(slice, screened.units.restored(slice, *value));
        }

        let situations = Situations::new(&frame, &inliers);
        let mut wanted = work.wanted();
        for warning in &self.report.fit.warnings {
            if let crate::solve::Warning::EmptySlices { mode, indices } = warning {
                indices.iter().flat_map(|&index| frame.grid.slice(*mode, index)).for_each(|at| wanted[at] = false);
            }
        }
        let positions: Vec<usize> = (0..wanted.len()).filter(|&at| wanted[at]).collect();
        let hole = |at: usize| Hole { situation: situations.at(at), untied: false };
        let estimates = self.ensemble.apply(&frame, &inliers, &positions, &hole, observer)?;
        let model = Model {
            frame: &frame,
            screened: &screened,
            screen: &self.screen,
            ensemble: &self.ensemble,
            nonnegative: self.nonnegative,
        };
        Ok(work.finish(model, &positions, estimates, &hole, self.report.clone()))
    }

    /// The options that it was fitted with.
    pub fn options(&self) -> &ImputerOptions {
        &self.options
    }

    /// The report of the fit.
    pub fn report(&self) -> &RepairReport {
        &self.report
    }

    /// The shape of the data that it was fitted to.
    pub fn shape(&self) -> &[usize] {
        self.frame.grid.shape()
    }

    /// The name and the labels of each mode; none unless they were given.
    pub fn modes(&self) -> &[Mode] {
        &self.modes
    }

    /// The same model with a name and labels for each mode, or with none.
    ///
    /// # Errors
    /// If they do not fit its shape.
    pub fn labelled(self, modes: Vec<Mode>) -> Result<Self> {
        if !modes.is_empty() {
            ensure_shape("the labels", &modes.iter().map(|mode| mode.levels.len()).collect::<Vec<_>>(), self.shape())?;
        }
        Ok(Self { modes, ..self })
    }

    /// As [`Self::apply`], for samples that have these modes. They are aligned with the model's by name and label, if
    /// both have any, and the result lies as they do.
    ///
    /// # Errors
    /// Those of [`Self::apply`] and of [`Alignment::with_model`].
    pub fn apply_labelled<T: Real>(
        &self,
        values: ArrayViewD<T>,
        modes: &[Mode],
        region: Option<ArrayViewD<bool>>,
        observer: &mut dyn Observer,
    ) -> Result<Repaired<T>> {
        if self.modes.is_empty() || modes.is_empty() {
            return self.apply(values, region, observer);
        }
        let sizes: Vec<usize> = modes.iter().map(|mode| mode.levels.len()).collect();
        ensure_shape("the labels", &sizes, values.shape())?;
        region.iter().try_for_each(|region| ensure_shape("the region", region.shape(), values.shape()))?;
        let alignment = Alignment::with_model(&self.modes, modes, self.options.mode)?;
        let region = region.map(|region| alignment.apply(region));
        let mut repaired =
            self.apply(alignment.apply(values).view(), region.as_ref().map(|region| region.view()), observer)?;
        for entries in [&mut repaired.flagged, &mut repaired.anomalies] {
            entries.iter_mut().for_each(|entry| entry.index = alignment.original_index(&entry.index));
            entries.sort_by(|a, b| a.index.cmp(&b.index));
        }
        Ok(Repaired {
            tensor: alignment.undo(repaired.tensor),
            outliers: alignment.undo(repaired.outliers),
            standard_errors: alignment.undo(repaired.standard_errors),
            ..repaired
        })
    }

    /// The arrays that a model file holds beside the description, by name.
    pub(crate) fn arrays(&mut self) -> Vec<(String, &mut Array2<f32>)> {
        let models = self.screen.model.iter_mut().chain(&mut self.ensemble.models).enumerate();
        let factors = models.flat_map(|(number, model)| {
            let factors = model.posterior.factors.iter_mut().enumerate();
            factors.map(move |(mode, factor)| (format!("model.{number}.factor.{mode}"), &mut factor.rows))
        });
        factors.chain([("profile".to_owned(), &mut self.profile)]).collect()
    }

    /// Checks that the parts of a stored model belong together.
    pub(crate) fn checked(mut self) -> Result<Self> {
        let Frame { grid, layout, units } = &self.frame;
        let size = |mode: usize| grid.shape().get(mode).copied();
        let entries = grid.shape().iter().try_fold(1usize, |product, &size| product.checked_mul(size));
        let slices = units.mode.map_or(Some(1), |mode| size(mode).filter(|_| mode != self.options.mode));
        let has_slice = |warning: &crate::solve::Warning| match warning {
            crate::solve::Warning::EmptySlices { mode, indices } => {
                *mode != self.options.mode && indices.iter().all(|&index| Some(index) < size(*mode))
            }
            _ => true,
        };
        let cycle_fits = |cycle: &super::cycle::Cycle| {
            let lengths = [Some(cycle.period), cycle.longer].into_iter().flatten();
            lengths.into_iter().all(|own| own > 0 && Some(own) <= size(cycle.mode))
                && cycle.phase == 0
                && (cycle.mode != self.options.mode
                    || self.profile.dim() == (cycle.period, grid.fibres(cycle.mode).len()))
        };
        let whole = entries.is_some_and(|entries| entries > 0)
            && size(self.options.mode).is_some()
            && layout.samples == Some(self.options.mode)
            && layout.ordered.iter().all(|own| size(own.mode).is_some())
            && layout.cycle.iter().all(cycle_fits)
            && [units, &self.screen_units]
                .iter()
                .all(|own| own.mode == units.mode && [Some(own.levels.len()), Some(own.scales.len())] == [slices; 2])
            && self.report.fit.warnings.iter().all(has_slice)
            && self.screen.fits(&self.frame)
            && self.ensemble.fits(&self.frame);
        ensure!(whole, "the parts of the imputer do not fit together");
        let modes = std::mem::take(&mut self.modes);
        self.labelled(modes)
    }
}
