//! The classic way to recognise with a linear model: the gallery's sample whose code has the highest cosine.

use ndarray::{Array2, Axis, concatenate};
use polyad_linalg::{Real, multiply};
use serde::{Deserialize, Serialize};

use crate::error::{ensure, ensure_shape};
use crate::label::{Factor, Prediction, ensure_labelled};
use crate::linear::{Linear, LinearMethod, NmfOptions, PcaOptions};
use crate::recognize::{Input, Recognize, predict};
use crate::solve::{Observer, Silent, Warning};
use crate::tensor::norm;
use crate::vision::{Features, FrontEnd, single, to_unit_rows};
use crate::{Observed, Result};

/// The components of PCA and NMF, unless a number is given.
const COMPONENTS: usize = 100;
/// A cosine ignores the length of a code, which is one of its k degrees of freedom; for k = 1 only a sign is left.
/// Codes of up to so many components get a constant appended, so that their length counts too.
const FEW_COMPONENTS: usize = 3;

/// Options of [`Nearest::fit`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct NearestOptions {
    /// The model that gives the codes. Unless told otherwise, PCA and NMF keep 100 components.
    pub method: LinearMethod,
    /// What is done to a sample first. Unset, it is only scaled to unit length.
    pub front_end: Option<FrontEnd>,
    /// Records that the pictures were stretched to their size, so that probes read from files are stretched too.
    #[serde(default)]
    pub resize: bool,
    /// The name of each feature, if they have any. A table of probes is matched to them.
    #[serde(default)]
    pub columns: Vec<String>,
}

impl From<LinearMethod> for NearestOptions {
    fn from(method: LinearMethod) -> Self {
        Self { method, front_end: None, resize: false, columns: Vec::new() }
    }
}

/// A linear model, and the gallery's codes in it, as [`unit_codes`] gives them.
#[derive(Clone, Debug)]
pub(crate) struct Space {
    pub model: Linear,
    pub codes: Array2<f32>,
}

/// The part of a model that is not arrays.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Learned {
    pub options: NearestOptions,
    pub factors: Vec<Factor>,
    pub sample_shape: Vec<usize>,
    pub unit: f64,
    /// For each factor, the space that it is predicted in.
    pub spaces: Vec<usize>,
    /// For each space, the constant that is appended to its codes, if any.
    #[serde(default)]
    pub constants: Vec<Option<f32>>,
}

impl Learned {
    fn constant(&self, space: usize) -> Option<f32> {
        self.constants.get(space).copied().flatten()
    }
}

/// Eigenfaces, Fisherfaces and their like. LDA and LPP make one space for each factor, and the others one for all.
#[derive(Clone, Debug)]
pub struct Nearest {
    pub(crate) learned: Learned,
    pub(crate) spaces: Vec<Space>,
    features: Features,
}

fn features(options: &NearestOptions, sample_shape: &[usize]) -> Result<Features> {
    let front_end = options.front_end.unwrap_or(FrontEnd::Plain);
    ensure!(
        front_end != FrontEnd::Standardized,
        "the standardized front end is for multifactor models; scale the features first"
    );
    Features::new(front_end, Array2::zeros((0, 0)).view(), sample_shape)
}

/// The codes with the constant appended, if there is one, and at unit length.
fn unit_codes(codes: Array2<f32>, constant: Option<f32>) -> Array2<f32> {
    to_unit_rows(match constant {
        Some(constant) => concatenate![Axis(1), codes, Array2::from_elem((codes.nrows(), 1), constant)],
        None => codes,
    })
}

impl Nearest {
    /// Fits the linear model to `data`, whose first mode is the samples, and enrols them.
    ///
    /// # Errors
    /// If a value is missing, the labels do not match the samples, or the first factor has one level; and those of the method.
    pub fn fit<T: Real>(
        data: &Observed<T>,
        factors: &[Factor],
        options: &NearestOptions,
        observer: &mut dyn Observer,
    ) -> Result<Self> {
        ensure_labelled(data, factors)?;
        data.ensure_complete(options.method.name(), "csma")?;
        factors[0].ensure_classes()?;
        let sample_shape = data.shape()[1..].to_vec();
        let unit = data.unit();
        let rows = features(options, &sample_shape)?.of(single(data, 0..data.shape()[0], unit).view());
        let rows = Observed::new(rows.view())?;
        let mut method = options.method.clone();
        if let LinearMethod::Pca(PcaOptions { components, variance: None, .. })
        | LinearMethod::Nmf(NmfOptions { components, .. }) = &mut method
        {
            components.get_or_insert(COMPONENTS.min(rows.shape()[0] - 1).min(rows.shape()[1]));
        }
        let supervised = matches!(method, LinearMethod::Lda(_) | LinearMethod::Lpp(_));
        let mut spaces = Vec::new();
        let mut chosen = Vec::new();
        let mut constants = Vec::new();
        for factor in factors {
            let own = spaces.is_empty() || supervised && factor.levels_in_use().len() > 1;
            chosen.push(if own { spaces.len() } else { 0 });
            if own {
                let mut model = method.fit(&rows, supervised.then_some(factor), observer)?;
                model.parts.discriminants = None;
                model.learned.classes = None;
                let codes = model.transform(&rows, observer)?;
                let typical_length = norm(&codes) / (codes.nrows() as f64).sqrt();
                let constant = (codes.ncols() <= FEW_COMPONENTS).then_some(typical_length as f32);
                constants.push(constant);
                spaces.push(Space { model, codes: unit_codes(codes, constant) });
            }
        }
        Self::assemble(
            Learned {
                options: options.clone(),
                factors: factors.to_vec(),
                sample_shape,
                unit,
                spaces: chosen,
                constants,
            },
            spaces,
        )
    }

    /// Checks that the parts, which may come from a file, fit together.
    pub(crate) fn assemble(learned: Learned, spaces: Vec<Space>) -> Result<Self> {
        let Learned { factors, options, sample_shape, .. } = &learned;
        let paired = !factors.is_empty() && learned.spaces.len() == factors.len();
        ensure!(paired && learned.spaces.iter().all(|&space| space < spaces.len()), "each factor needs one space");
        let values = sample_shape.iter().fold(1usize, |product, &size| product.saturating_mul(size));
        ensure!((1..1 << 32).contains(&values), "a sample cannot have shape {sample_shape:?}");
        let count = factors[0].samples.len();
        let features = features(options, sample_shape)?;
        factors.iter().try_for_each(|factor| factor.validate(count))?;
        for (space, Space { model, codes }) in spaces.iter().enumerate() {
            let width = model.parts.components.nrows() + usize::from(learned.constant(space).is_some());
            ensure_shape("the array of codes", codes.shape(), &[count, width])?;
            ensure_shape("a component", model.sample_shape(), &[features.length(values)])?;
        }
        Ok(Self { learned, spaces, features })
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
    pub fn options(&self) -> &NearestOptions {
        &self.learned.options
    }

    /// The linear model in which a factor is predicted, if there is such a factor. Its samples are the front end's unit
    /// vectors.
    pub fn space(&self, factor: usize) -> Option<&Linear> {
        self.learned.spaces.get(factor).map(|&space| &self.spaces[space].model)
    }

    /// What the caller should know of the fits.
    pub fn warnings(&self) -> Vec<Warning> {
        self.spaces.iter().flat_map(|space| space.model.report().warnings.clone()).collect()
    }

    /// Predicts every factor of each probe. A level's score is the highest cosine with one of its samples.
    ///
    /// Codes of up to three components first get a constant appended: the root mean square length of the gallery's.
    ///
    /// # Errors
    /// If a value is missing, or the probes do not have the shape of the gallery's samples.
    pub fn predict<T: Real>(&self, probes: &Observed<T>, observer: &mut dyn Observer) -> Result<Vec<Prediction>> {
        predict(self, probes, observer)
    }
}

impl Recognize for Nearest {
    fn factors(&self) -> &[Factor] {
        &self.learned.factors
    }

    fn input(&self) -> Input<'_> {
        let Learned { options, sample_shape, unit, .. } = &self.learned;
        let refuses_holes = Some(options.method.name());
        Input { sample_shape, unit: *unit, resize: options.resize, columns: &options.columns, refuses_holes }
    }

    fn warnings(&self) -> Vec<Warning> {
        Self::warnings(self)
    }

    fn scores(&self, cleaned: Array2<f32>) -> Result<Vec<Array2<f64>>> {
        let rows = self.features.of(cleaned.view());
        let cosines = |(space, Space { model, codes }): (usize, &Space)| {
            let probes = model.transform(&Observed::new(rows.view())?, &mut Silent)?;
            Ok(multiply(&unit_codes(probes, self.learned.constant(space)), &codes.t()))
        };
        let cosines = self.spaces.iter().enumerate().map(cosines).collect::<Result<Vec<_>>>()?;
        let scores = |(factor, &space): (&Factor, &usize)| {
            let mut scores = Array2::from_elem((rows.nrows(), factor.levels.len()), -1.0f64);
            for (mut scores, cosines) in scores.outer_iter_mut().zip(cosines[space].outer_iter()) {
                for (&level, &cosine) in factor.samples.iter().zip(cosines) {
                    scores[level] = scores[level].max(cosine.into());
                }
            }
            scores
        };
        Ok(self.factors().iter().zip(&self.learned.spaces).map(scores).collect())
    }
}
