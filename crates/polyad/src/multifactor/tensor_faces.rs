//! TensorFaces: fitting it, and using it.

use std::sync::OnceLock;

use ndarray::{Array2, ArrayD, ArrayView2, Axis, Zip, concatenate};
use polyad_linalg::{Real, cast, fused, gram, multiply, threads};
use serde::{Deserialize, Serialize};

use super::rule::{Matcher, best};
use super::synthesis::completed;
use super::validation::{Validation, winner};
use super::{Cleaner, Factor, Reader, Rule, Trial};
use crate::decompose::typical_size;
use crate::error::{ensure, ensure_shape};
use crate::solve::{Observer, Progress, Warning, check};
use crate::tensor::reshaped;
use crate::vision::{Features, Frame, FrontEnd};
use crate::{Observed, Result};

/// The fit holds a few samples × samples matrices, of 3.2 GB each at this size.
const MOST_SAMPLES: usize = 20_000;
/// Probes that one thread names at a time.
const BATCH: usize = 128;

/// Options of [`TensorFaces::fit`]. What is left unset is chosen, for each factor, by validation inside the gallery.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct TensorFacesOptions {
    /// How samples are matched.
    pub rule: Option<Rule>,
    /// What is done to a sample first.
    pub front_end: Option<FrontEnd>,
    /// The ridge of the rule, as a share of the gallery's variance.
    pub ridge: Option<f64>,
    /// Whether gross errors are replaced before matching. Unset, they are unless validation shows that to hurt.
    pub robust: Option<bool>,
    /// Records that the pictures were stretched to their size, so that a reader of files stretches probes too.
    pub resize: bool,
    /// Seeds the low-rank fit and the folds.
    pub seed: u64,
}

impl TensorFacesOptions {
    /// The readers with this front end that the options leave open.
    fn readers(&self, front_end: FrontEnd) -> Vec<Reader> {
        let rules = Rule::ALL.into_iter().filter(|&rule| self.rule.is_none_or(|given| given == rule));
        let ridges = |rule: Rule| self.ridge.map_or_else(|| rule.ridges().to_vec(), |ridge| vec![ridge]);
        rules.flat_map(|rule| ridges(rule).into_iter().map(move |ridge| Reader { front_end, rule, ridge })).collect()
    }
}

/// What a fit found and chose.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TensorFacesReport {
    /// For each factor, the reader that names it, and how that did in validation.
    pub chosen: Vec<Trial>,
    /// For each factor, every reader that was tried.
    pub trials: Vec<Vec<Trial>>,
    /// Whether gross errors are replaced before matching.
    pub robust: bool,
    /// The share of the gallery's values that was missing.
    pub missing: f64,
    /// The share of them that was replaced as gross errors.
    pub outliers: f64,
    /// What the caller should know.
    pub warnings: Vec<Warning>,
}

/// One factor of some probes, as named by a model.
#[derive(Clone, Debug, PartialEq)]
pub struct Naming {
    /// For each probe, its position among the factor's levels.
    pub levels: Vec<usize>,
    /// Probes × levels. Higher is better; [`Rule`] says what a score is.
    pub scores: Array2<f64>,
}

/// Samples with their holes filled and their gross errors replaced.
#[derive(Clone, Debug, PartialEq)]
pub struct Restored<T> {
    /// The samples. Sound values are exactly as they were.
    pub samples: ArrayD<T>,
    /// True at each value that was replaced.
    pub outliers: ArrayD<bool>,
}

/// A multilinear model of samples that vary by labelled factors (Vasilescu and Terzopoulos 2002, 2007).
///
/// Combinations of labels may be absent or repeated, and samples may have holes and gross errors. Samples of
/// shape height × width or height × width × channels are treated as pictures.
///
/// ```
/// use polyad::multifactor::{Factor, TensorFaces, TensorFacesOptions};
/// use polyad::ndarray::{Axis, stack};
/// use polyad::{Observed, Silent, synthetic::Head};
///
/// let heads: Vec<Head> = (0..3).map(Head::random).collect();
/// let cells: Vec<(i64, i64)> = (0..3).flat_map(|person| [-40, 0, 40].map(|light| (person, light))).collect();
/// let pictures: Vec<_> = cells.iter().map(|&(person, light)| heads[person as usize].render(32, 0.0, [light as f64, 10.0])).collect();
/// let gallery = stack(Axis(0), &pictures.iter().map(|picture| picture.view()).collect::<Vec<_>>()).unwrap();
/// let factors = [Factor::new("person", cells.iter().map(|cell| cell.0)), Factor::new("light", cells.iter().map(|cell| cell.1))];
/// let model = TensorFaces::fit(&Observed::new(gallery.view())?, &factors, &TensorFacesOptions::default(), &mut Silent)?;
///
/// let probe = heads[2].render(32, 0.0, [20.0, 0.0]).insert_axis(Axis(0));
/// assert_eq!(model.predict(&Observed::new(probe.view())?, &mut Silent)?[0].levels, [2]);
/// # Ok::<(), polyad::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct TensorFaces {
    pub(crate) learned: Learned,
    /// The cleaned samples, one to a row, in `learned.unit`s.
    pub(crate) gallery: Array2<f32>,
    pub(crate) cleaner: Cleaner,
    /// Made on the first prediction.
    prepared: OnceLock<Vec<Prepared>>,
}

/// The part of a model that is not arrays.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Learned {
    pub options: TensorFacesOptions,
    pub factors: Vec<Factor>,
    pub sample_shape: Vec<usize>,
    pub unit: f64,
    pub report: TensorFacesReport,
}

/// One front end, the gallery as it sees it, and the matchers of the factors that use it.
#[derive(Clone, Debug)]
struct Prepared {
    features: Features,
    gallery: Array2<f32>,
    matchers: Vec<(Vec<usize>, Matcher)>,
}

/// Samples `range` as rows in single precision and in `unit`s, with NaN in the holes.
fn rows<T: Real>(data: &Observed<T>, range: std::ops::Range<usize>, unit: f64) -> Array2<f32> {
    let shape = (range.len(), data.shape()[1..].iter().product::<usize>());
    reshaped(data.with_nan(range).mapv(|value| (value.wide() / unit).clamp(-1e15, 1e15) as f32), shape)
}

fn products(front_end: FrontEnd, gallery: ArrayView2<f32>, sample_shape: &[usize]) -> Result<Array2<f64>> {
    Ok(cast(&gram(&Features::new(front_end, gallery, sample_shape)?.of(gallery))))
}

impl TensorFaces {
    /// Learns the factors of `data`, whose first mode is the samples. The first factor is the one to identify.
    ///
    /// # Errors
    /// If the labels do not match the samples, the first factor has one level, or there are over 20,000 samples.
    pub fn fit<T: Real>(
        data: &Observed<T>,
        factors: &[Factor],
        options: &TensorFacesOptions,
        observer: &mut dyn Observer,
    ) -> Result<Self> {
        let (count, sample_shape) = (data.shape()[0], &data.shape()[1..]);
        ensure!(
            !sample_shape.is_empty(),
            "the data must be samples × features or samples × height × width, not of shape {:?}",
            data.shape()
        );
        ensure!(
            count <= MOST_SAMPLES,
            "TensorFaces takes at most {MOST_SAMPLES} samples, not {count}; enrol fewer of each combination"
        );
        ensure!(!factors.is_empty(), "at least one factor is needed");
        ensure!(
            options.ridge.is_none_or(|ridge| (0.0..1e12).contains(&ridge)),
            "the ridge must be finite and not negative"
        );
        for (position, factor) in factors.iter().enumerate() {
            ensure!(
                factors[..position].iter().all(|other| other.name != factor.name),
                "two factors are called {}",
                factor.name
            );
            factor.validate(count)?;
        }

        let empty = data.empty_slices(0);
        let kept: Vec<usize> = (0..count).filter(|sample| empty.binary_search(sample).is_err()).collect();
        let factors: Vec<Factor> = factors.iter().map(|factor| factor.select(&kept)).collect();
        ensure!(
            factors[0].levels_in_use().len() > 1,
            "the factor {} has only one class; at least two are needed to tell them apart",
            factors[0].name
        );
        let warnings = if empty.is_empty() { Vec::new() } else { vec![Warning::EmptySamples { indices: empty }] };

        let (unit, frame) = (
            Some(typical_size(data, observer)?).filter(|unit| unit.is_normal()).unwrap_or(1.0),
            Frame::of(sample_shape),
        );
        let damaged = rows(data, 0..count, unit).select(Axis(0), &kept);
        let cleaner = Cleaner::fit(damaged.view(), frame, options.seed, observer)?;
        let mut cleaned = |robust: bool| -> Result<_> {
            let mut gallery = damaged.clone();
            let outliers =
                cleaner.clean(gallery.view_mut(), frame, robust, observer)?.iter().filter(|&&outlier| outlier).count();
            gallery.mapv_inplace(fused::or_zero);
            Ok((products(FrontEnd::Plain, gallery.view(), sample_shape)?, gallery, outliers))
        };
        let mut robust = options.robust.unwrap_or(true);
        let (mut plain, mut gallery, mut outliers) = cleaned(robust)?;
        let validation = Validation::new(&factors, plain.view(), options.seed);
        if options.robust.is_none() && outliers > 0 {
            // Rare large values may be the very thing that tells the classes apart, above all outside pictures.
            let doubt = if frame.is_some() { 2.0 } else { 0.0 };
            let untouched = cleaned(false)?;
            let quick = [Rule::Subspace, Rule::Response].map(|rule| Reader {
                front_end: FrontEnd::Plain,
                rule,
                ridge: rule.ridges()[0],
            });
            let mut trial = |products: &Array2<f64>| validation.run(&quick, products.view(), observer);
            let (with, without) = (trial(&plain)?, trial(&untouched.0)?);
            if with.iter().zip(&without).any(|(with, without)| winner(without).beats(&winner(with), doubt)) {
                (robust, (plain, gallery, outliers)) = (false, untouched);
            }
        }

        let front_ends = options.front_end.map_or_else(|| FrontEnd::suiting(sample_shape), |front_end| vec![front_end]);
        let mut trials = vec![Vec::new(); factors.len()];
        for (done, &front_end) in front_ends.iter().enumerate() {
            observer.progress(Progress { stage: "choosing the rules", done, total: Some(front_ends.len()) });
            let products = if front_end == FrontEnd::Plain {
                std::mem::take(&mut plain)
            } else {
                products(front_end, gallery.view(), sample_shape)?
            };
            trials
                .iter_mut()
                .zip(validation.run(&options.readers(front_end), products.view(), observer)?)
                .for_each(|(all, own)| all.extend(own));
        }

        let (chosen, outliers) =
            (trials.iter().map(|trials| winner(trials)).collect(), outliers as f64 / gallery.len() as f64);
        let report = TensorFacesReport { chosen, trials, robust, missing: 1.0 - data.fraction(), outliers, warnings };
        Self::assemble(
            Learned { options: options.clone(), factors, sample_shape: sample_shape.to_vec(), unit, report },
            gallery,
            cleaner,
        )
    }

    /// Checks that the parts, which may come from a file, fit together.
    pub(crate) fn assemble(learned: Learned, gallery: Array2<f32>, cleaner: Cleaner) -> Result<Self> {
        let values = learned.sample_shape.iter().fold(1usize, |product, &size| product.saturating_mul(size));
        ensure_shape("the gallery", gallery.shape(), &[gallery.nrows().clamp(1, MOST_SAMPLES), values.max(1)])?;
        ensure_shape("the basis", cleaner.basis.shape(), &[values, cleaner.basis.ncols().clamp(1, gallery.nrows())])?;
        ensure_shape("the array of deviations", cleaner.deviations.shape(), &[values])?;
        ensure!(
            !learned.factors.is_empty() && learned.report.chosen.len() == learned.factors.len(),
            "each factor needs one reader"
        );
        learned.factors.iter().try_for_each(|factor| factor.validate(gallery.nrows()))?;
        Ok(Self { learned, gallery, cleaner, prepared: OnceLock::new() })
    }

    /// The factors, with their levels.
    pub fn factors(&self) -> &[Factor] {
        &self.learned.factors
    }

    /// The shape of one sample.
    pub fn sample_shape(&self) -> &[usize] {
        &self.learned.sample_shape
    }

    /// The options that it was fitted with.
    pub fn options(&self) -> &TensorFacesOptions {
        &self.learned.options
    }

    /// What the fit found and chose.
    pub fn report(&self) -> &TensorFacesReport {
        &self.learned.report
    }

    /// Names every factor of each probe. Probes may have holes and gross errors of their own.
    ///
    /// # Errors
    /// If the probes do not have the shape of the gallery's samples, or one has nothing observed.
    pub fn predict<T: Real>(&self, probes: &Observed<T>, observer: &mut dyn Observer) -> Result<Vec<Naming>> {
        if let Some(probe) = probes.empty_slices(0).first() {
            return Err(crate::Error::Invalid(format!("nothing is observed in sample {probe}, so it cannot be named")));
        }
        let prepared = match self.prepared.get() {
            Some(prepared) => prepared,
            None => self.prepare().map(|prepared| self.prepared.get_or_init(|| prepared))?,
        };
        let batches = self.in_batches(probes, self.report().robust, "naming", observer, |cleaned, _| {
            let (cleaned, mut scores) =
                (cleaned.mapv_into(fused::or_zero), vec![Array2::zeros((0, 0)); self.factors().len()]);
            for Prepared { features, gallery, matchers } in prepared {
                let products = cast(&multiply(&features.of(cleaned.view()), &gallery.t()));
                for (named, matcher) in matchers {
                    named.iter().zip(matcher.scores(products.view())).for_each(|(&factor, own)| scores[factor] = own);
                }
            }
            scores
        })?;
        let naming = |factor: usize| {
            let scores = stacked(batches.iter().map(|scores| &scores[factor]));
            Naming { levels: scores.rows().into_iter().map(best).collect(), scores }
        };
        Ok((0..self.factors().len()).map(naming).collect())
    }

    /// Fills the holes of each sample, and replaces and flags its gross errors.
    ///
    /// A hole stays NaN if its whole sample is missing, or if no sample of the gallery has a value there.
    ///
    /// # Errors
    /// If the samples do not have the shape of the gallery's.
    pub fn restore<T: Real>(&self, data: &Observed<T>, observer: &mut dyn Observer) -> Result<Restored<T>> {
        let robust = self.options().robust.unwrap_or(true);
        let batches = self.in_batches(data, robust, "restoring", observer, |cleaned, outliers| (cleaned, outliers))?;
        let cleaned = reshaped(stacked(batches.iter().map(|batch| &batch.0)), data.shape());
        let outliers = reshaped(stacked(batches.iter().map(|batch| &batch.1)), data.shape());
        let mut samples = data.with_nan(0..data.shape()[0]);
        Zip::from(&mut samples).and(&cleaned).and(&outliers).for_each(|value, &cleaned, &outlier| {
            if outlier || value.is_nan() {
                *value = T::of(f64::from(cleaned) * self.learned.unit);
            }
        });
        Ok(Restored { samples, outliers })
    }

    /// The cleaned gallery with one mode for each factor, and a last one for the values of a sample.
    ///
    /// Repeated combinations are averaged, and absent ones are estimated from the others. Its
    /// [`hosvd`](crate::decompose::hosvd), with the last mode left whole, is the N-mode SVD of the model: the factors
    /// are the mode matrices, and the core holds the TensorFaces.
    ///
    /// # Errors
    /// If the tensor of all combinations does not fit in memory.
    pub fn to_tensor(&self) -> Result<ArrayD<f64>> {
        Ok(completed(self.gallery.view(), self.factors())? * self.learned.unit)
    }

    /// Cleans the samples batch by batch, on all threads, and hands each batch and its outliers to `work`.
    fn in_batches<T: Real, R: Send>(
        &self,
        data: &Observed<T>,
        robust: bool,
        stage: &str,
        observer: &mut dyn Observer,
        work: impl Fn(Array2<f32>, Array2<bool>) -> R + Sync,
    ) -> Result<Vec<R>> {
        ensure_shape("each sample", &data.shape()[1..], self.sample_shape())?;
        let (count, size) = (data.shape()[0], BATCH.min((1usize << 22).div_ceil(self.gallery.ncols())));
        let finished = std::sync::atomic::AtomicUsize::new(0);
        let batch = |start: usize| {
            let mut samples = rows(data, start..count.min(start + size), self.learned.unit);
            let outliers =
                self.cleaner.clean(samples.view_mut(), Frame::of(self.sample_shape()), robust, &mut crate::Silent)?;
            finished.fetch_add(samples.nrows(), std::sync::atomic::Ordering::Relaxed);
            Ok(work(samples, outliers))
        };
        let mut proceed = || {
            observer.progress(Progress {
                stage,
                done: finished.load(std::sync::atomic::Ordering::Relaxed),
                total: Some(count),
            });
            check(observer)
        };
        threads::map((0..count).step_by(size), batch, &mut proceed)?.into_iter().collect()
    }

    fn prepare(&self) -> Result<Vec<Prepared>> {
        let readers: Vec<Reader> = self.report().chosen.iter().map(|trial| trial.reader).collect();
        let firsts = |same: &dyn Fn(&Reader, &Reader) -> bool| -> Vec<Reader> {
            readers
                .iter()
                .enumerate()
                .filter(|&(k, reader)| !readers[..k].iter().any(|earlier| same(earlier, reader)))
                .map(|(_, &reader)| reader)
                .collect()
        };
        let prepare = |Reader { front_end, .. }: Reader| {
            let features = Features::new(front_end, self.gallery.view(), self.sample_shape())?;
            let gallery = features.of(self.gallery.view());
            let products = cast(&gram(&gallery));
            let matcher = |reader: Reader| {
                let named: Vec<usize> = (0..readers.len()).filter(|&factor| readers[factor] == reader).collect();
                Matcher::new(&reader, products.view(), self.factors(), &named).map(|matcher| (named, matcher))
            };
            let matchers = firsts(&|a, b| a == b)
                .into_iter()
                .filter(|reader| reader.front_end == front_end)
                .map(matcher)
                .collect::<Result<_>>()?;
            Ok(Prepared { features, gallery, matchers })
        };
        firsts(&|a, b| a.front_end == b.front_end).into_iter().map(prepare).collect()
    }
}

fn stacked<'a, A: Clone + 'a>(batches: impl Iterator<Item = &'a Array2<A>>) -> Array2<A> {
    concatenate(Axis(0), &batches.map(|batch| batch.view()).collect::<Vec<_>>()).expect("batches have equal widths")
}
