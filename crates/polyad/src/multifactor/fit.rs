//! Fitting a multifactor model: what the default chain and the published methods have in common.

use ndarray::{Array2, Axis};
use polyad_linalg::{Real, fused};

use super::model::ensure_size;
use super::steps::{Action, Log};
use super::{Arrays, Cleaner, Learned, Multifactor, MultifactorOptions, MultifactorReport, chain, published};
use crate::decompose::typical_size;
use crate::label::{Factor, ensure_labelled};
use crate::solve::{Observer, Warning};
use crate::vision::{Frame, single};
use crate::{Observed, Result};

/// The samples in which something is observed, as rows in `unit`s with NaN in the holes, and their labels.
pub(super) struct Enrolled {
    pub damaged: Array2<f32>,
    pub factors: Vec<Factor>,
    pub warnings: Vec<Warning>,
}

impl Enrolled {
    pub fn new<T: Real>(data: &Observed<T>, factors: &[Factor], unit: f64) -> Self {
        let count = data.shape()[0];
        let empty = data.empty_slices(0);
        let damaged = single(data, 0..count, unit);
        if empty.is_empty() {
            return Self { damaged, factors: factors.to_vec(), warnings: Vec::new() };
        }
        let kept: Vec<usize> = (0..count).filter(|sample| empty.binary_search(sample).is_err()).collect();
        let factors = factors.iter().map(|factor| factor.select(&kept)).collect();
        Self {
            damaged: damaged.select(Axis(0), &kept),
            factors,
            warnings: vec![Warning::EmptySamples { indices: empty }],
        }
    }

    /// The samples without holes and, if `robust`, without outliers; and how many outliers there were.
    pub fn cleaned(
        &self,
        cleaner: &Cleaner,
        frame: Option<Frame>,
        robust: bool,
        observer: &mut dyn Observer,
    ) -> Result<(Array2<f32>, usize)> {
        let mut gallery = self.damaged.clone();
        let outliers = cleaner.clean(gallery.view_mut(), frame, robust, observer)?;
        Ok((gallery.mapv_into(fused::or_zero), outliers.iter().filter(|&&outlier| outlier).count()))
    }
}

/// A gallery that is ready to be fitted.
pub(super) struct Problem<'a> {
    pub enrolled: Enrolled,
    pub cleaner: Cleaner,
    pub sample_shape: &'a [usize],
    pub options: &'a MultifactorOptions,
}

/// Enters the cleaning of a gallery in which so many values were outliers.
pub(super) fn log_cleaning(log: &mut Log, damaged: &Array2<f32>, outliers: Option<usize>) {
    let holes = damaged.iter().filter(|value| value.is_nan()).count();
    let outliers = outliers.map_or("outliers left in".into(), |count| format!("{count} outliers replaced"));
    log.ran(Action::Clean, None, format!("{holes} holes filled, {outliers}"));
}

impl Multifactor {
    /// Learns the factors of `data`, whose first mode is the samples. The first factor is the one to identify.
    ///
    /// # Errors
    /// If the labels do not match the samples, the first factor has one level, there are over 20,000 samples, or an
    /// option cannot be used. A published method also refuses a gallery that lacks most combinations.
    pub fn fit<T: Real>(
        data: &Observed<T>,
        factors: &[Factor],
        options: &MultifactorOptions,
        observer: &mut dyn Observer,
    ) -> Result<Self> {
        ensure_size(data.shape()[0])?;
        ensure_labelled(data, factors)?;
        options.validate(factors)?;
        let unit = Some(typical_size(data, observer)?).filter(|unit| unit.is_normal()).unwrap_or(1.0);
        let sample_shape = &data.shape()[1..];
        let Enrolled { damaged, factors: kept, .. } = Enrolled::new(data, factors, unit);
        kept[0].ensure_classes()?;
        if options.published {
            published::ensure_tensor(&kept)?;
        }
        let compressed = options.sketch_for(damaged.dim()).map(|sketch| sketch.size);
        // The L1 fit is the peak of memory, so it consumes the rows, and they are read again afterwards.
        let frame = Frame::of(sample_shape);
        let cleaner = Cleaner::fit(damaged, frame, compressed.unwrap_or(usize::MAX), options.seed, observer)?;
        let mut enrolled = Enrolled::new(data, factors, unit);
        let mut warnings = std::mem::take(&mut enrolled.warnings);

        let problem = Problem { enrolled, cleaner, sample_shape, options };
        let mut log = Log::default();
        let (arrays, report): (Arrays, MultifactorReport) = if options.published {
            published::fit(problem, &mut log, observer)?
        } else {
            chain::fit(problem, &mut log, observer)?
        };
        warnings.extend(log.unused(options));
        let Log { steps, skipped } = log;
        let report =
            MultifactorReport { steps, skipped, compressed, missing: 1.0 - data.fraction(), warnings, ..report };
        let learned =
            Learned { options: options.clone(), factors: kept, sample_shape: sample_shape.to_vec(), unit, report };
        Self::assemble(learned, arrays)
    }
}
