//! Fitting a classifier to every factor, and using it.

use ndarray::{Array1, Array2, Array4, ArrayView2, Axis, concatenate};
use polyad_linalg::Real;
use serde::{Deserialize, Serialize};

use super::choose::Choice;
use super::filters::Design;
use super::options::{NONZEROS, TRADEOFF};
use super::{
    ClassifierMethod, ClassifierOptions, Head, Hyperparameters, Parts, correlation, label_consistent, representation,
};
use crate::error::{ensure, ensure_room};
use crate::label::{Factor, Prediction, ensure_labelled};
use crate::multifactor::best_front_ends;
use crate::recognize::{Input, Recognize, in_cleaned_batches, predict};
use crate::solve::{Observer, Staged};
use crate::vision::{FrontEnd, single};
use crate::{Observed, Result};

/// A fit holds about 20 bytes for each pair of atoms, so 5 GB at this size.
const MOST_ATOMS: usize = 16_000;
/// Vectors from this length on are mostly of one kind, such as embeddings, and shorter ones of mixed units. Empirical.
const LONG_VECTOR: usize = 100;
/// A stored model whose samples would have more values is refused, before anything of that size is allocated.
const MOST_VALUES: usize = 1 << 28;

/// SCFA or one of its rivals, fitted to each factor on its own. Samples may have no holes.
///
/// ```
/// use polyad::classify::{Classifier, ClassifierMethod, FilterOptions};
/// use polyad::{Observed, Silent, label::Factor, ndarray::array};
///
/// let gallery = array![[1.0, 0.1, 0.0], [0.9, 0.0, 0.1], [0.0, 1.0, 0.1], [0.1, 0.8, 0.0]];
/// let classes = Factor::new("class", ["a", "a", "b", "b"]);
/// let scfa = ClassifierMethod::Scfa(FilterOptions::default());
/// let model = Classifier::fit(&Observed::new(gallery.view())?, &[classes], &scfa.into(), &mut Silent)?;
/// assert_eq!(model.predict(&Observed::new(array![[0.0, 2.0, 0.0]].view())?, &mut Silent)?[0].levels, [1]);
/// # Ok::<(), polyad::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Classifier {
    pub(crate) described: Described,
    pub(crate) heads: Vec<Head>,
}

/// The part of a model that is not arrays.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Described {
    pub options: ClassifierOptions,
    pub factors: Vec<Factor>,
    pub sample_shape: Vec<usize>,
    pub unit: f64,
    #[serde(rename = "recipes")]
    pub hyperparameters: Vec<Hyperparameters>,
}

/// Refuses a fit whose dictionary, or kernel, would be too large.
fn ensure_size(method: &ClassifierMethod, factors: &[Factor]) -> Result<()> {
    use ClassifierMethod::{Cfa, Dksvd, Kcfa, Ksvd, Lcksvd, Lcksvd1, Mace, Otsdf, Scfa, Src};
    let each = match method {
        Cfa(options) if options.kernel != Some(true) => return Ok(()),
        Mace(_) | Otsdf(_) => return Ok(()),
        Scfa(options) if options.published => None,
        Scfa(options) | Kcfa(options) | Cfa(options) => options.atoms,
        Ksvd(options) | Dksvd(options) | Lcksvd1(options) | Lcksvd(options) => {
            options.atoms.or(Some(label_consistent::ATOMS))
        }
        Src(_) => None,
    };
    for factor in factors {
        let atoms: usize = factor.members().iter().map(|members| members.len().min(each.unwrap_or(usize::MAX))).sum();
        ensure!(
            atoms <= MOST_ATOMS,
            "{} takes at most {MOST_ATOMS} atoms, and would have {atoms}; use scfa with fewer atoms for each class, or cfa or lda",
            method.name()
        );
    }
    Ok(())
}

fn fit_head(
    gallery: ArrayView2<f32>,
    shape: &[usize],
    classes: &Factor,
    front_ends: &[FrontEnd],
    options: &ClassifierOptions,
    observer: &mut dyn Observer,
) -> Result<Head> {
    use ClassifierMethod::{Cfa, Dksvd, Kcfa, Ksvd, Lcksvd, Lcksvd1, Mace, Otsdf, Scfa, Src};
    let method = &options.method;
    let seed = options.seed;
    ensure_room::<[f64; 2]>("the filters", &[classes.levels.len(), gallery.nrows().max(gallery.ncols())])?;
    let hyperparameters = match method {
        Scfa(options) | Kcfa(options) | Cfa(options) => Choice { gallery, sample_shape: shape, classes, options, seed }
            .best(method, front_ends, FrontEnd::suits_pictures(shape), observer)?,
        _ => front_ends[0].into(),
    };
    let mut head = Head::new(hyperparameters, gallery, shape)?;
    let rows = head.features(gallery);
    match method {
        Scfa(options) | Kcfa(options) | Cfa(options) => {
            let mut design = Design::new(head, rows, classes, &mut None, options, seed, observer)?;
            design.solve(classes, options, observer)?;
            return Ok(design.head);
        }
        Mace(options) | Otsdf(options) => {
            let tradeoff = options.tradeoff.unwrap_or(if matches!(method, Mace(_)) { 1.0 } else { TRADEOFF });
            head.parts.filters = Some(
                correlation::design(rows.view(), classes, &head.plane_transform(rows.ncols()), tradeoff)?
                    .reversed_axes(),
            );
        }
        Src(options) => {
            head.hyperparameters.alpha = Some(options.alpha.unwrap_or_else(|| representation::penalty(&rows)));
            head.parts.atoms = Some(rows);
        }
        Ksvd(options) | Dksvd(options) | Lcksvd1(options) | Lcksvd(options) => {
            let nonzeros = *head
                .hyperparameters
                .nonzeros
                .insert(options.nonzeros.unwrap_or((rows.ncols() / 2).clamp(1, NONZEROS)));
            [head.parts.atoms, head.parts.sums] =
                label_consistent::fit(rows.view(), classes, (method, options), nonzeros, seed, observer)?.map(Some);
        }
    }
    Ok(head)
}

impl Classifier {
    /// Learns each factor of `data`, whose first mode is the samples.
    ///
    /// # Errors
    /// If a value is missing, the labels do not match the samples, the first factor has one level, an option cannot be
    /// used, or there would be over 16,000 atoms.
    pub fn fit<T: Real>(
        data: &Observed<T>,
        factors: &[Factor],
        options: &ClassifierOptions,
        observer: &mut dyn Observer,
    ) -> Result<Self> {
        ensure_labelled(data, factors)?;
        data.ensure_complete("this classifier", "csma")?;
        factors[0].ensure_classes()?;
        options.method.validate()?;
        ensure_size(&options.method, factors)?;
        let sample_shape = data.shape()[1..].to_vec();
        let unit = data.unit();
        let observer = &mut Staged::new(observer, "fitting");
        let gallery = single(data, 0..data.shape()[0], unit);
        let filters =
            matches!(options.method, ClassifierMethod::Scfa(_) | ClassifierMethod::Kcfa(_) | ClassifierMethod::Cfa(_));
        let long = gallery.ncols() >= LONG_VECTOR;
        let front_ends = match options.front_end {
            Some(given) => vec![vec![given]; factors.len()],
            None if Self::correlates(&options.method) => vec![vec![FrontEnd::Plain]; factors.len()],
            None if !FrontEnd::suits_pictures(&sample_shape) && (filters || long) => {
                let plain_first = vec![FrontEnd::Plain, FrontEnd::Standardized];
                let standardized_first = vec![FrontEnd::Standardized, FrontEnd::Plain];
                vec![if long { plain_first } else { standardized_first }; factors.len()]
            }
            None => best_front_ends(gallery.view(), factors, &sample_shape, options.seed, observer)?
                .into_iter()
                .map(|best| vec![best])
                .collect(),
        };
        let head = |(classes, front_ends): (&Factor, &Vec<FrontEnd>)| {
            fit_head(gallery.view(), &sample_shape, classes, front_ends, options, observer)
        };
        let mut heads = factors.iter().zip(&front_ends).map(head).collect::<Result<Vec<Head>>>()?;
        if filters {
            heads
                .iter_mut()
                .filter(|head| head.hyperparameters.alpha.is_none())
                .for_each(|head| head.parts.sums = None);
        }
        let hyperparameters = heads.iter().map(|head| head.hyperparameters).collect();
        let described =
            Described { options: options.clone(), factors: factors.to_vec(), sample_shape, unit, hyperparameters };
        Self::assemble(described, heads.into_iter().map(|head| head.parts).collect())
    }

    /// Checks that the parts, which may come from a file, fit together.
    pub(crate) fn assemble(described: Described, parts: Vec<Parts>) -> Result<Self> {
        let Described { factors, sample_shape, hyperparameters, .. } = &described;
        let values = sample_shape.iter().fold(1usize, |product, &size| product.saturating_mul(size));
        ensure!((1..MOST_VALUES).contains(&values), "a sample cannot have shape {sample_shape:?}");
        ensure!(
            !factors.is_empty() && hyperparameters.len() == factors.len() && parts.len() == factors.len(),
            "each factor needs its hyperparameters"
        );
        let head = |((factor, own), parts): ((&Factor, &Hyperparameters), Parts)| {
            factor.validate(factors[0].samples.len().max(1))?;
            let head = Head::with(*own, parts, sample_shape)?;
            head.validate(values, factor.levels.len()).map(|()| head)
        };
        Ok(Self { heads: factors.iter().zip(hyperparameters).zip(parts).map(head).collect::<Result<_>>()?, described })
    }

    fn correlates(method: &ClassifierMethod) -> bool {
        matches!(method, ClassifierMethod::Mace(_) | ClassifierMethod::Otsdf(_))
    }

    /// The factors, with their levels.
    pub fn factors(&self) -> &[Factor] {
        &self.described.factors
    }

    /// The shape of one sample.
    pub fn sample_shape(&self) -> &[usize] {
        &self.described.sample_shape
    }

    /// The options that it was fitted with.
    pub fn options(&self) -> &ClassifierOptions {
        &self.described.options
    }

    /// For each factor, the hyperparameters that the options and validation settled on.
    pub fn hyperparameters(&self) -> &[Hyperparameters] {
        &self.described.hyperparameters
    }

    /// Hands the probes to `work` in batches.
    fn batches<T: Real, R: Send>(
        &self,
        probes: &Observed<T>,
        observer: &mut dyn Observer,
        work: impl Fn(ArrayView2<f32>) -> Result<R> + Sync,
    ) -> Result<Vec<R>> {
        self.prepare()?;
        in_cleaned_batches(self, probes, observer, |samples| work(samples.view()))
    }

    /// Predicts every factor of each probe.
    ///
    /// A score is a filter's response; for MACE and OTSDF, its peak-to-sidelobe ratio; for SRC, the share of the probe that
    /// the class explains.
    ///
    /// # Errors
    /// If a value is missing, or the probes do not have the shape of the gallery's samples.
    pub fn predict<T: Real>(&self, probes: &Observed<T>, observer: &mut dyn Observer) -> Result<Vec<Prediction>> {
        predict(self, probes, observer)
    }

    /// For SRC, each probe's sparsity concentration index in the first factor: 1 if its code is all in one class, and
    /// near 0 for a stranger.
    ///
    /// # Errors
    /// For any other method; and as [`Self::predict`].
    pub fn concentration<T: Real>(&self, probes: &Observed<T>, observer: &mut dyn Observer) -> Result<Array1<f64>> {
        let ClassifierMethod::Src(options) = &self.options().method else {
            return Err(crate::Error::Invalid("only src has a concentration index".into()));
        };
        let batches = self.batches(probes, observer, |samples| {
            Ok(self.heads[0].represent(samples, &self.factors()[0].members(), options.occlusion)?.1)
        })?;
        Ok(batches.into_iter().flatten().collect())
    }

    /// For MACE and OTSDF, probes × levels of the first factor × height × width: the whole correlation planes, with no
    /// shift at (height / 2, width / 2). A sample of the gallery gives 1 there with its own filter.
    ///
    /// # Errors
    /// For any other method; if they do not fit in memory; and as [`Self::predict`].
    pub fn correlate<T: Real>(&self, probes: &Observed<T>, observer: &mut dyn Observer) -> Result<Array4<f32>> {
        ensure!(Self::correlates(&self.options().method), "only mace and otsdf have correlation planes");
        ensure_room::<[f32; 2]>("the planes", &[probes.shape(), &[self.factors()[0].levels.len()]].concat())?;
        let batches = self.batches(probes, observer, |samples| Ok(self.heads[0].planes(samples)))?;
        Ok(concatenate(Axis(0), &batches.iter().map(|planes| planes.view()).collect::<Vec<_>>())
            .expect("planes of one shape"))
    }
}

impl Recognize for Classifier {
    fn factors(&self) -> &[Factor] {
        &self.described.factors
    }

    fn input(&self) -> Input<'_> {
        let Described { options, sample_shape, unit, .. } = &self.described;
        let refuses_holes = Some("this classifier");
        Input { sample_shape, unit: *unit, resize: options.resize, columns: &options.columns, refuses_holes }
    }

    fn prepare(&self) -> Result<()> {
        self.heads.iter().for_each(Head::prepare);
        Ok(())
    }

    fn scores(&self, cleaned: Array2<f32>) -> Result<Vec<Array2<f64>>> {
        let samples = cleaned.view();
        let scores = |(head, factor): (&Head, &Factor)| match &self.options().method {
            ClassifierMethod::Src(options) => Ok(head.represent(samples, &factor.members(), options.occlusion)?.0),
            method if Self::correlates(method) => Ok(head.peaks(samples, factor.levels.len())),
            _ => head.scores(samples, factor.levels.len()),
        };
        self.heads.iter().zip(self.factors()).map(scores).collect()
    }
}
