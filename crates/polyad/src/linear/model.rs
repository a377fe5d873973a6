//! A fitted linear model, whatever its method.

use ndarray::{Array1, Array2, ArrayD, ArrayView1, ArrayView2, Axis};
use polyad_linalg::{Real, cast, multiply, threads};
use serde::{Deserialize, Serialize};

use super::ica::{self, Architecture, IcaOptions};
use super::incomplete;
use super::lda::{self, LdaOptions};
use super::lpp::{self, LppOptions};
use super::nmf::{self, NmfOptions, Products};
use super::parts::{Discriminants, Parts};
use super::pca::{self, PcaOptions};
use super::sparse::SparseRows;
use crate::error::{ensure, ensure_room, ensure_shape};
use crate::label::{Factor, Prediction};
use crate::solve::{Observer, Report, check};
use crate::tensor::{Sparse, column_signs, reshaped};
use crate::{Error, Observed, Result, Tensor};

/// Samples are projected in batches of about so many values, which fit the cache, but of at least so many samples.
const BATCH_VALUES: usize = 1 << 16;
const LEAST_BATCH: usize = 96;

/// A linear method with its options.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "name", content = "options", rename_all = "snake_case")]
pub enum LinearMethod {
    /// Principal component analysis.
    Pca(PcaOptions),
    /// Linear discriminant analysis. It needs classes.
    Lda(LdaOptions),
    /// Locality preserving projections. It uses classes if it is given them.
    Lpp(LppOptions),
    /// Independent component analysis.
    Ica(IcaOptions),
    /// Non-negative matrix factorisation.
    Nmf(NmfOptions),
}

/// Codes of samples: (x − mean) · componentsᵀ or, for NMF, the non-negative mix of the components nearest to x.
///
/// ```
/// use polyad::linear::{LinearMethod, PcaOptions};
/// use polyad::{Observed, Silent, ndarray::array};
///
/// let samples = array![[0.0, 0.0], [3.0, 4.0], [6.0, 8.0]];
/// let pca = LinearMethod::Pca(PcaOptions { components: Some(1), ..PcaOptions::default() });
/// let model = pca.fit(&Observed::new(samples.view())?, None, &mut Silent)?;
/// let codes = model.transform(&Observed::<f64>::new(samples.view())?, &mut Silent)?;
/// assert!((codes[[2, 0]] - 5.0).abs() < 1e-12);
/// # Ok::<(), polyad::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
pub struct Linear {
    pub(crate) learned: Learned,
    pub(crate) parts: Parts,
}

/// The part of a model that is not arrays.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Learned {
    pub method: LinearMethod,
    pub sample_shape: Vec<usize>,
    /// The arrays are for samples in this unit.
    pub unit: f64,
    /// The size in the data's units of one unit of a code: `unit`, or one for codes that have none.
    pub code_unit: f64,
    pub classes: Option<Factor>,
    pub report: Report,
}

impl LinearMethod {
    /// Its name in lower case.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Pca(_) => "pca",
            Self::Lda(_) => "lda",
            Self::Lpp(_) => "lpp",
            Self::Ica(_) => "ica",
            Self::Nmf(_) => "nmf",
        }
    }

    fn ensure_complete<T: Real>(&self, data: &Observed<T>) -> Result<()> {
        match self {
            Self::Pca(_) | Self::Nmf(_) => Ok(()),
            _ => data.ensure_complete(self.name(), "PCA or CSMA, or repair the data first"),
        }
    }

    /// Fits the samples of `data`, which are the slices of its first mode.
    ///
    /// # Errors
    /// If a value is missing for any method but PCA and NMF, there is only one sample, an option cannot be used, or LDA has under two classes.
    pub fn fit<T: Real>(
        &self,
        data: &Observed<T>,
        classes: Option<&Factor>,
        observer: &mut dyn Observer,
    ) -> Result<Linear> {
        let count = data.samples()?.0;
        self.ensure_complete(data)?;
        ensure!(count > 1, "{} needs more than 1 sample", self.name());
        classes.iter().try_for_each(|classes| classes.validate(count))?;
        let found = match self {
            Self::Pca(options) if !data.is_complete() => incomplete::pca(data, options, observer)?,
            Self::Nmf(options) if !data.is_complete() => incomplete::nmf(data, options, observer)?,
            Self::Pca(options) => pca::fit(data, options, observer)?,
            Self::Lda(options) => {
                lda::fit(data, classes.ok_or_else(|| Error::Invalid("lda needs classes".into()))?, options, observer)?
            }
            Self::Lpp(options) => lpp::fit(data, classes, options, observer)?,
            Self::Ica(options) => ica::fit(data, options, observer)?,
            Self::Nmf(options) => {
                let scale = data.unit().recip();
                nmf::fit(data, &data.rows(0..count, |value| T::of(value * scale)), options, observer)?
            }
        };
        self.finish(found, data, classes)
    }

    /// Fits the rows of a sparse matrix. PCA and NMF cost in proportion to its entries, unless it has holes.
    ///
    /// # Errors
    /// As [`Self::fit`]; and if the method needs the dense array, and that does not fit in memory.
    pub fn fit_sparse(&self, samples: &Sparse, observer: &mut dyn Observer) -> Result<Linear> {
        let data = Tensor::sparse(samples)?;
        let rows = || SparseRows::new(samples, &data);
        let stays_sparse = stays_sparse(samples, &data) && samples.shape()[0] > 1;
        let found = match self {
            Self::Pca(options) if stays_sparse => pca::fit_sparse(rows(), options, observer)?,
            Self::Nmf(options) if stays_sparse => nmf::fit(&data, &rows(), options, observer)?,
            _ => return self.fit(&Observed::new(samples.to_dense::<f64>()?.view())?, None, observer),
        };
        self.finish(found, &data, None)
    }

    /// Fixes the signs, and notes the units.
    fn finish<T: Real>(&self, found: (Parts, Report), data: &Tensor<T>, classes: Option<&Factor>) -> Result<Linear> {
        let (mut parts, report) = found;
        let signs = column_signs(parts.patterns.as_ref().unwrap_or(&parts.components).t()).insert_axis(Axis(1));
        parts.components *= &signs;
        parts.patterns.iter_mut().for_each(|patterns| *patterns *= &signs);
        let unitless = match self {
            Self::Pca(options) => options.whiten,
            Self::Ica(options) => options.architecture == Architecture::Factorial,
            Self::Lda(_) | Self::Lpp(_) => true,
            Self::Nmf(_) => false,
        };
        let learned = Learned {
            method: self.clone(),
            sample_shape: data.shape()[1..].to_vec(),
            unit: data.unit(),
            code_unit: if unitless { 1.0 } else { data.unit() },
            classes: classes.filter(|_| parts.discriminants.is_some()).map(|classes| classes.select(&[])),
            report,
        };
        Linear::assemble(learned, parts)
    }
}

/// Whether `samples` is a matrix without holes that is better left sparse.
fn stays_sparse(samples: &Sparse, data: &Tensor<f64>) -> bool {
    samples.shape().len() == 2 && data.has_absent_zeros() && data.is_complete() && !samples.is_small()
}

impl Linear {
    /// Checks that the parts, which may come from a file, fit together.
    pub(crate) fn assemble(learned: Learned, parts: Parts) -> Result<Self> {
        let length = learned.sample_shape.iter().fold(1usize, |product, &size| product.saturating_mul(size));
        let shape = [parts.components.nrows(), length];
        ensure_shape("the array of components", parts.components.shape(), &shape)?;
        ensure_shape("the mean", parts.mean.shape(), &shape[1..])?;
        parts
            .patterns
            .iter()
            .try_for_each(|patterns| ensure_shape("the array of patterns", patterns.shape(), &shape))?;
        for each in [&parts.strengths, &parts.shares] {
            ensure_shape("the array of strengths", each.shape(), &shape[..1])?;
        }
        if let Some(Discriminants { weights, offsets }) = &parts.discriminants {
            let classes = learned.classes.as_ref().map_or(0, |classes| classes.levels.len());
            ensure_shape("the array of class weights", weights.shape(), &[classes, length])?;
            ensure_shape("the array of class offsets", offsets.shape(), &[classes])?;
        }
        Ok(Self { learned, parts })
    }

    /// The method and its options.
    pub fn method(&self) -> &LinearMethod {
        &self.learned.method
    }

    /// The shape of one sample.
    pub fn sample_shape(&self) -> &[usize] {
        &self.learned.sample_shape
    }

    /// How the fit went. The error is that of rebuilding the samples, less their mean, from their codes; zero for LDA and LPP.
    pub fn report(&self) -> &Report {
        &self.learned.report
    }

    /// For LDA, the classes that [`Self::classify`] predicts.
    pub fn classes(&self) -> Option<&Factor> {
        self.learned.classes.as_ref()
    }

    /// The mean sample; zero for NMF.
    pub fn mean(&self) -> Array1<f64> {
        &self.parts.mean * self.learned.unit
    }

    /// Components × values, the strongest first. The entry of largest size in each pattern, or else component, is positive.
    pub fn components(&self) -> Array2<f64> {
        &self.parts.components * (self.learned.code_unit / self.learned.unit)
    }

    /// Components × values: what one unit of each code adds to a sample. `None` for LDA and LPP, which rebuild nothing.
    pub fn patterns(&self) -> Option<Array2<f64>> {
        Some(&self.own_patterns()? * (self.learned.unit / self.learned.code_unit))
    }

    fn own_patterns(&self) -> Option<ArrayView2<'_, f64>> {
        let rebuilds = !matches!(self.method(), LinearMethod::Lda(_) | LinearMethod::Lpp(_));
        rebuilds.then(|| self.parts.patterns.as_ref().unwrap_or(&self.parts.components).view())
    }

    /// For each component, the variance that it explains (for NMF, the mean square); for LDA, the variance between the
    /// classes over that within; for LPP, the weighted correlation of neighbours.
    pub fn strengths(&self) -> Array1<f64> {
        &self.parts.strengths * if self.own_patterns().is_some() { self.learned.unit.powi(2) } else { 1.0 }
    }

    /// The strengths as shares of that of all possible components.
    pub fn shares(&self) -> ArrayView1<'_, f64> {
        self.parts.shares.view()
    }

    /// Samples × components. PCA and NMF take missing values, and give NaN for a sample that has no others.
    ///
    /// # Errors
    /// If a value is missing for another method, or a sample has another number of values.
    pub fn transform<T: Real>(&self, data: &Observed<T>, observer: &mut dyn Observer) -> Result<Array2<T>> {
        data.ensure_samples_like(self.sample_shape())?;
        let Self { parts, learned: Learned { unit, .. } } = self;
        let has_holes = !data.is_complete() || parts.mean.iter().any(|value| value.is_nan());
        let codes = match self.method() {
            LinearMethod::Pca(_) if has_holes => incomplete::pca_codes(data, parts, *unit, observer)?,
            LinearMethod::Nmf(options) if has_holes => incomplete::nmf_codes(data, parts, options, *unit, observer)?,
            LinearMethod::Nmf(options) => {
                let products = self.projected(data, &parts.components, observer)?;
                nmf::codes(&parts.components, products, options.penalty(*unit), observer)?
            }
            _ => self.projected(data, &parts.components, observer)?,
        };
        Ok(codes.mapv(|code| T::of(code * self.learned.code_unit)))
    }

    /// [`Self::transform`] for the rows of a sparse matrix.
    ///
    /// # Errors
    /// As that; and if it has holes, and its dense array does not fit in memory.
    pub fn transform_sparse(&self, samples: &Sparse, observer: &mut dyn Observer) -> Result<Array2<f64>> {
        let Self { parts, learned: Learned { unit, code_unit, .. } } = self;
        if !stays_sparse(samples, &Tensor::sparse(samples)?) || parts.mean.iter().any(|value| value.is_nan()) {
            return self.transform(&Observed::new(samples.to_dense()?.view())?, observer);
        }
        ensure_shape("each sample", &samples.shape()[1..], parts.mean.shape())?;
        let products = SparseRows::about(samples, *unit, parts.mean.view()).projected(&parts.components);
        let products = products.t().as_standard_layout().into_owned();
        Ok(match self.method() {
            LinearMethod::Nmf(options) => nmf::codes(&parts.components, products, options.penalty(*unit), observer)?,
            _ => products,
        } * *code_unit)
    }

    /// The samples that have these codes.
    ///
    /// # Errors
    /// For LDA and LPP; if there is not one code for each component.
    pub fn inverse_transform<T: Real>(&self, codes: ArrayView2<T>) -> Result<ArrayD<T>> {
        let patterns = self
            .patterns()
            .ok_or_else(|| Error::Invalid(format!("{} cannot rebuild samples", self.method().name())))?;
        ensure_shape("the array of codes", codes.shape(), &[codes.nrows(), patterns.nrows()])?;
        ensure_room::<T>("the samples", &[codes.nrows(), patterns.ncols()])?;
        let samples = multiply(&codes, &cast(&patterns)) + cast::<f64, T, _>(&self.mean());
        Ok(reshaped(samples, [&[codes.nrows()], self.sample_shape()].concat()))
    }

    /// For LDA, each sample's likeliest class. The scores are log-probabilities, up to a constant for each sample.
    ///
    /// # Errors
    /// For any other method; and as [`Self::transform`].
    pub fn classify<T: Real>(&self, data: &Observed<T>, observer: &mut dyn Observer) -> Result<Prediction> {
        let Some(Discriminants { weights, offsets }) = &self.parts.discriminants else {
            return Err(Error::Invalid(format!("{} names no classes", self.method().name())));
        };
        Ok((self.projected(data, weights, observer)? + offsets).into())
    }

    /// (x − mean) · `directions`ᵀ, in the model's units.
    fn projected<T: Real>(
        &self,
        data: &Observed<T>,
        directions: &Array2<f64>,
        observer: &mut dyn Observer,
    ) -> Result<Array2<f64>> {
        let (count, length) = data.samples()?;
        data.ensure_samples_like(self.sample_shape())?;
        self.method().ensure_complete(data)?;
        let directions: Array2<T> = cast(&directions.t().as_standard_layout());
        let scale = self.learned.unit.recip();
        let batch = BATCH_VALUES.div_ceil(length).max(LEAST_BATCH);
        let mut out = Array2::zeros((count, directions.ncols()));
        let project = |(mut out, start): (ndarray::ArrayViewMut2<f64>, usize)| {
            let rows = data.rows_less(start..start + out.nrows(), scale, &self.parts.mean);
            out.zip_mut_with(&multiply(&rows, &directions), |out, code| *out = code.wide());
        };
        threads::map(out.axis_chunks_iter_mut(Axis(0), batch).zip((0..count).step_by(batch)), project, &mut || {
            check(observer)
        })?;
        if out.iter().all(|code| code.is_finite()) { Ok(out) } else { Err(Error::Overflow) }
    }
}
