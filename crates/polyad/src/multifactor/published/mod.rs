//! The four methods as their papers give them. Each function below is one algorithm box.
//!
//! An option that replaces a part moves the fit to the box that has that part.

mod core;
mod factors;
mod pixels;
mod recovered;

use ndarray::{Array2, ArrayView2, CowArray, Ix2};
use rand::seq::SliceRandom;

use self::core::least_squares_core;
use self::pixels::PixelBasis;
use self::recovered::Recovered;
use super::fit::{Problem, log_cleaning};
use super::modes::Mode;
use super::response::{FIRST_RIDGE, ProjectionTensor};
use super::steps::{Action, Log};
use super::strangers::stranger_folds;
use super::synthesis::grid_size;
use super::{Alignment, Arrays, Basis, Hyperparameters, MultifactorReport, Published, Rule, Strangers, Trial};
use crate::Result;
use crate::error::ensure;
use crate::label::Factor;
use crate::sensing::{Sketch, SketchKind};
use crate::solve::random::{Stream, seeded};
use crate::solve::{Observer, Staged};
use crate::vision::{Frame, FrontEnd};

/// The papers need every combination of labels. Up to so many for each sample can be estimated.
const COMBINATIONS_PER_SAMPLE: usize = 4;

/// What a box returns: X ≈ Z ×₁ V₁ ×₂ V₂ …, where Z has the pixel basis U multiplied out.
struct Decomposed<'a> {
    x: Recovered,
    u: PixelBasis,
    v: Vec<Mode<'a>>,
    z: Array2<f32>,
}

/// Compressed submanifold multifactor analysis (Luu 2013, Algorithm 3).
fn csma<'a>(steps: &mut Steps<'a>) -> Result<Decomposed<'a>> {
    steps.compress()?;
    let (u, mut x) = steps.pixel_svd_l1()?;
    let mut v = steps.mode_svd_l1(&u, &mut x)?;
    let mut z = steps.core(&x, &u, &v)?;
    if steps.align(&mut v)? {
        z = steps.core(&x, &u, &v)?;
    }
    Ok(Decomposed { x, u, v, z })
}

/// Submanifold preserving multifactor analysis (Park and Savvides 2010).
fn spma<'a>(steps: &mut Steps<'a>) -> Result<Decomposed<'a>> {
    let x = steps.complete()?;
    let u = steps.pixel_svd(&x)?;
    let mut v = steps.mode_svd(&x)?;
    steps.align(&mut v)?;
    let z = steps.core(&x, &u, &v)?;
    Ok(Decomposed { x, u, v, z })
}

/// N-mode ICA (Vasilescu and Terzopoulos 2005).
fn mica<'a>(steps: &mut Steps<'a>) -> Result<Decomposed<'a>> {
    let x = steps.complete()?;
    let mut u = steps.pixel_svd(&x)?;
    let mut v = steps.mode_svd(&x)?;
    steps.align(&mut v)?;
    steps.pixel_ica(&mut u)?;
    steps.mode_ica(&mut v)?;
    let z = steps.core(&x, &u, &v)?;
    Ok(Decomposed { x, u, v, z })
}

/// The N-mode SVD, with iterative reduction (Vasilescu and Terzopoulos 2002, 2003).
fn tensor_faces<'a>(steps: &mut Steps<'a>) -> Result<Decomposed<'a>> {
    let x = steps.complete()?;
    let mut u = steps.pixel_svd(&x)?;
    let mut v = steps.mode_svd(&x)?;
    steps.reduce_iteratively(&x, &mut u, &mut v)?;
    let z = steps.core(&x, &u, &v)?;
    Ok(Decomposed { x, u, v, z })
}

/// The steps of the boxes, on one gallery.
struct Steps<'a> {
    problem: &'a Problem<'a>,
    /// Once the gallery is compressed, the sketch that does it.
    sketch: Option<Sketch>,
    log: &'a mut Log,
    observer: &'a mut dyn Observer,
}

impl<'a> Steps<'a> {
    fn damaged(&self) -> ArrayView2<'a, f32> {
        self.problem.enrolled.damaged.view()
    }

    fn factors(&self) -> &'a [Factor] {
        &self.problem.enrolled.factors
    }

    /// Draws the random projection that the L1 fits see the gallery through.
    fn compress(&mut self) -> Result<()> {
        self.sketch = self.log.sketch(self.problem.options, self.problem.enrolled.damaged.dim());
        ensure!(
            self.sketch.is_none_or(|sketch| sketch.kind == SketchKind::Sampling) || !self.damaged().is_any_nan(),
            "a sketch that mixes values cannot be applied across the gallery's holes; use the sampling sketch"
        );
        Ok(())
    }

    fn compressed<'b>(&self, samples: ArrayView2<'b, f32>) -> CowArray<'b, f32, Ix2> {
        self.sketch.map_or(samples.into(), |sketch| sketch.apply(samples).into())
    }

    /// Least squares cannot take holes, so the default chain fills them. Outliers stay, and nothing is compressed,
    /// unless an option says otherwise.
    fn complete(&mut self) -> Result<Recovered> {
        let Problem { enrolled, cleaner, sample_shape, options } = self.problem;
        let robust = options.robust == Some(true);
        let (samples, outliers) = enrolled.cleaned(cleaner, Frame::of(sample_shape), robust, self.observer)?;
        if robust || enrolled.damaged.is_any_nan() {
            log_cleaning(self.log, &enrolled.damaged, robust.then_some(outliers));
        }
        self.sketch = self.log.sketch(options, samples.dim());
        Ok(Recovered { samples, outliers })
    }

    /// The cosines of the levels that a model fitted without them gives to strangers.
    fn strangers(&mut self, Decomposed { x, u, v, .. }: &Decomposed) -> Result<Strangers> {
        let options = self.problem.options;
        let first = &self.factors()[0];
        let mut shuffled: Vec<usize> = (0..first.samples.len()).collect();
        shuffled.shuffle(&mut seeded(options.seed, Stream::HeldOut));
        let folds = stranger_folds(first, &[], &shuffled);
        let codes = pixels::shortened(u.within(x.samples.view())?.view())?;
        let mut modes: Vec<Array2<f64>> = v.iter().map(Mode::matrix).collect();
        let mut scores = Vec::new();
        for fold in &folds {
            let [gallery, probes] = [&fold.gallery, &fold.probes].map(|own| codes.select(ndarray::Axis(0), own));
            let factors: Vec<Factor> = self.factors().iter().map(|factor| factor.select(&fold.gallery)).collect();
            let mut mode = Mode::svd(gallery.view(), &factors, 0, options, self.observer)?;
            mode.drop_null_columns();
            modes[0] = mode.matrix();
            let core = least_squares_core(gallery.view(), &factors, &modes, self.observer)?.0;
            let projection = ProjectionTensor::new(core.view(), &modes, gallery.view(), options.ridge)?;
            scores.push(projection.cosines(probes.view(), &modes).remove(0));
        }
        self.log.ran(Action::Calibrate, Some(&first.name), "on levels that were left out");
        Ok(Strangers::of(first, &folds, &scores))
    }
}

/// Refuses a gallery that is far from a tensor.
pub fn ensure_tensor(factors: &[Factor]) -> Result<()> {
    let samples = factors[0].samples.len();
    let combinations = grid_size(factors);
    ensure!(
        combinations <= COMBINATIONS_PER_SAMPLE * samples,
        "a published method needs most combinations of the labels, but there are {samples} samples for {combinations}; leave out a factor, or published"
    );
    Ok(())
}

pub fn fit(problem: Problem, log: &mut Log, observer: &mut dyn Observer) -> Result<(Arrays, MultifactorReport)> {
    let options = problem.options;
    let observer = &mut Staged::new(observer, "decomposing the gallery");
    let mut steps = Steps { problem: &problem, sketch: None, log, observer };
    let decomposed = match (options.basis(), options.alignment()) {
        (Basis::L1, _) => csma(&mut steps)?,
        (Basis::Ica | Basis::IcaFibres, _) => mica(&mut steps)?,
        (Basis::Svd, Alignment::None) => tensor_faces(&mut steps)?,
        (Basis::Svd, _) => spma(&mut steps)?,
    };
    let strangers = steps.strangers(&decomposed)?;

    let Decomposed { x, u, v, z } = decomposed;
    let ridge = options.ridge.unwrap_or(FIRST_RIDGE);
    let hyperparameters = Hyperparameters { front_end: FrontEnd::Plain, rule: Rule::Projection, ridge, width: None };
    let report = MultifactorReport {
        chosen: vec![Trial { hyperparameters, probes: 0, accuracy: 0.0, margin: 0.0 }; v.len()],
        trials: vec![Vec::new(); v.len()],
        alignments: v.iter().map(|mode| mode.misfit).collect(),
        strangers,
        robust: options.robust.unwrap_or(options.basis() == Basis::L1),
        outliers: x.outliers as f64 / x.samples.len() as f64,
        ..MultifactorReport::default()
    };
    let modes = v.iter().map(Mode::matrix).collect();
    let published = Some(Published { pixel_basis: u.matrix(), core: z });
    Ok((Arrays { gallery: x.samples, cleaner: problem.cleaner, modes, published }, report))
}
