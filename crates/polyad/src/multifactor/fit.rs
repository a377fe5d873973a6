//! Fitting a multifactor model: clean, compress, find the mode matrices, choose the hyperparameters.

use ndarray::{Array2, ArrayView2, Axis};
use polyad_linalg::{Real, fused};

use super::model::ensure_size;
use super::modes::Modes;
use super::search::{Search, winner};
use super::validation::Candidate;
use super::{Basis, Cleaner, Learned, Multifactor, MultifactorOptions, MultifactorReport, joint};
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

/// Each factor's mode matrix, and the error of its alignment.
type Found = (Vec<Array2<f64>>, Vec<Option<f64>>);

fn mode_matrices(
    gallery: ArrayView2<f32>,
    damaged: ArrayView2<f32>,
    factors: &[Factor],
    options: &MultifactorOptions,
    observer: &mut dyn Observer,
) -> Result<Found> {
    let compressed = options.sketch_for(gallery.dim()).map(|sketch| sketch.apply(gallery));
    let samples = compressed.as_ref().map_or(gallery.view(), |compressed| compressed.view());
    let modes = Modes { samples, damaged: damaged.view(), factors, options };
    (0..factors.len()).map(|factor| modes.learn(factor, observer)).collect()
}

impl Multifactor {
    /// Learns the factors of `data`, whose first mode is the samples. The first factor is the one to identify.
    ///
    /// # Errors
    /// If the labels do not match the samples, the first factor has one level, there are over 20,000 samples, or an
    /// option cannot be used.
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
        let sample_shape = data.shape()[1..].to_vec();
        let missing = 1.0 - data.fraction();
        let Enrolled { damaged, factors: kept, .. } = Enrolled::new(data, factors, unit);
        kept[0].ensure_classes()?;
        let frame = Frame::of(&sample_shape);
        let compressed = options.sketch_for(damaged.dim()).map(|sketch| sketch.size);
        // The L1 fit is the peak of memory, so it consumes the rows, and they are read again afterwards.
        let cleaner = Cleaner::fit(damaged, frame, compressed.unwrap_or(usize::MAX), options.seed, observer)?;
        let enrolled = Enrolled::new(data, factors, unit);
        let mut robust = options.robust.unwrap_or(true);
        let (mut gallery, mut outliers) = enrolled.cleaned(&cleaner, frame, robust, observer)?;
        if frame.is_none() && options.basis() == Basis::L1 && robust {
            outliers = joint::recover(&mut gallery, enrolled.damaged.view(), &enrolled.factors, options, observer)?
                .unwrap_or(outliers);
        }
        let mut search = Search::new(gallery.view(), &enrolled.factors, &sample_shape, options)?;
        if options.robust.is_none() && outliers > 0 {
            // Rare large values may be what tells the classes apart, above all in samples that are not pictures.
            let untouched = enrolled.cleaned(&cleaner, frame, false, observer)?.0;
            if search.prefers(untouched.view(), frame.is_some(), observer)? {
                robust = false;
                gallery = untouched;
                outliers = 0;
            }
        }
        let Enrolled { damaged, factors, warnings } = enrolled;
        let (modes, alignments) = mode_matrices(gallery.view(), damaged.view(), &factors, options, observer)?;
        drop(damaged);

        let candidates = search.run(gallery.view(), &modes, observer)?;
        let trials = candidates.iter().map(|own| own.iter().map(Candidate::trial).collect()).collect();
        let chosen: Vec<_> = candidates.iter().map(|own| winner(own).trial()).collect();
        let strangers = search.strangers(chosen[0].hyperparameters, gallery.view(), &modes, observer)?;
        let outliers = outliers as f64 / gallery.len() as f64;
        let report = MultifactorReport {
            chosen,
            trials,
            alignments,
            compressed,
            strangers,
            robust,
            missing,
            outliers,
            warnings,
        };
        Self::assemble(
            Learned { options: options.clone(), factors, sample_shape, unit, report },
            gallery,
            cleaner,
            modes,
        )
    }

    /// Completes a model whose file holds neither mode matrices nor the scores of strangers.
    pub(crate) fn from_gallery(learned: Learned, gallery: Array2<f32>, cleaner: Cleaner) -> Result<Self> {
        let blank = learned.factors.iter().map(|factor| Array2::zeros((factor.levels.len(), 1))).collect();
        let Self { mut learned, gallery, cleaner, .. } = Self::assemble(learned, gallery, cleaner, blank)?;
        let Learned { factors, sample_shape, options, report, .. } = &mut learned;
        let observer = &mut crate::Silent;
        let modes;
        (modes, report.alignments) = mode_matrices(gallery.view(), gallery.view(), factors, options, observer)?;
        let mut search = Search::new(gallery.view(), factors, sample_shape, options)?;
        report.strangers = search.strangers(report.chosen[0].hyperparameters, gallery.view(), &modes, observer)?;
        Self::assemble(learned, gallery, cleaner, modes)
    }
}
