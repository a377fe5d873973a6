//! The classifier of one factor: the steps from a sample to its scores, of which each method has some.

use std::sync::OnceLock;

use ndarray::{Array1, Array2, Array4, ArrayView2, Axis, stack};
use polyad_linalg::{cast, multiply};

use super::correlation::{peak_to_sidelobe, planes};
use super::label_consistent::codes;
use super::whitening::{amplified, whitened_by};
use super::{Hyperparameters, representation};
use crate::error::{ensure, ensure_shape};
use crate::kernel::{inner_products, lifted};
use crate::solve::Silent;
use crate::sparse::{Dictionary, LassoOptions, lasso};
use crate::vision::{Features, Fourier, Frame, FrontEnd, to_unit_rows};
use crate::{Observed, Result};

/// The arrays of a head.
#[derive(Clone, Debug, Default)]
pub struct Parts {
    /// The means and the gains of the standardized front end.
    pub standard: Option<Array2<f32>>,
    /// Whitening by the covariance, by power, and of the codes by power.
    pub whitener: Option<Array2<f32>>,
    pub gains: Option<Array2<f32>>,
    pub code_gains: Option<Array2<f32>>,
    pub atoms: Option<Array2<f32>>,
    /// The kernel's centres, if they are not the atoms.
    pub centres: Option<Array2<f32>>,
    /// What the filters see × classes, and atoms × classes for the weights of the code.
    pub filters: Option<Array2<f32>>,
    pub sums: Option<Array2<f32>>,
}

impl Parts {
    /// Each array with its name in a model file.
    pub fn named(&mut self) -> [(&'static str, &mut Option<Array2<f32>>); 8] {
        let Self { standard, whitener, gains, code_gains, atoms, centres, filters, sums } = self;
        [
            ("standard", standard),
            ("damper", whitener),
            ("gains", gains),
            ("code_gains", code_gains),
            ("atoms", atoms),
            ("centres", centres),
            ("filters", filters),
            ("sums", sums),
        ]
    }
}

#[derive(Clone, Debug)]
pub struct Head {
    pub hyperparameters: Hyperparameters,
    pub parts: Parts,
    features: Features,
    /// For features that are a grey picture.
    pub(super) fourier: Option<Fourier>,
    dictionary: OnceLock<Dictionary>,
}

impl Head {
    /// A head with nothing but its front end, which learns from the gallery.
    pub fn new(hyperparameters: Hyperparameters, gallery: ArrayView2<f32>, sample_shape: &[usize]) -> Result<Self> {
        let standard = match Features::new(hyperparameters.front_end, gallery, sample_shape)? {
            Features::Standardized { means, gains } => Some(stack![Axis(0), means, gains]),
            _ => None,
        };
        Self::with(hyperparameters, Parts { standard, ..Parts::default() }, sample_shape)
    }

    pub fn with(hyperparameters: Hyperparameters, parts: Parts, sample_shape: &[usize]) -> Result<Self> {
        let values: usize = sample_shape.iter().product();
        let features = match (&parts.standard, hyperparameters.front_end) {
            (Some(standard), FrontEnd::Standardized) => {
                ensure_shape("the array of means and gains", standard.shape(), &[2, values])?;
                Features::Standardized { means: standard.row(0).to_owned(), gains: standard.row(1).to_owned() }
            }
            _ => Features::new(hyperparameters.front_end, Array2::zeros((1, values)).view(), sample_shape)?,
        };
        let grey = Frame::of(sample_shape).filter(|frame| {
            hyperparameters.front_end != FrontEnd::Gradients && features.length(values) == frame.height * frame.width
        });
        Ok(Self {
            hyperparameters,
            parts,
            features,
            fourier: grey.map(|frame| Fourier::new([frame.height, frame.width])),
            dictionary: OnceLock::new(),
        })
    }

    /// Checks that the parts, which may come from a file, fit together, samples of so many values, and so many classes.
    pub fn validate(&self, values: usize, classes: usize) -> Result<()> {
        let Parts { whitener, gains, code_gains, atoms, centres, filters, sums, .. } = &self.parts;
        let Hyperparameters { nonzeros, alpha, sharpness, .. } = self.hyperparameters;
        let length = self.features.length(values);
        let count = atoms.as_ref().map_or(0, Array2::nrows);
        let input = if nonzeros.is_some() { count } else { length };
        let seen = if sharpness.is_some() { centres.as_ref().map_or(count, Array2::nrows) } else { input };
        let shapes = [
            (whitener, None, length),
            (gains, Some(1), length),
            (code_gains, Some(1), count),
            (atoms, None, length),
            (centres, None, input),
            (filters, Some(seen), classes),
            (sums, Some(count), classes),
        ];
        for (array, rows, columns) in shapes {
            array.iter().try_for_each(|array| {
                ensure_shape("an array of the classifier", array.shape(), &[rows.unwrap_or(array.nrows()), columns])
            })?;
        }
        let codes = nonzeros.is_some() || alpha.is_some();
        let centred = sharpness.is_none() || centres.is_some() || nonzeros.is_none() && count > 0;
        ensure!(centred && (count > 0 || !codes) && (codes || sums.is_none()), "the classifier lacks an array");
        Ok(())
    }

    /// The front end's unit vectors.
    pub fn features(&self, samples: ArrayView2<f32>) -> Array2<f32> {
        self.features.of(samples)
    }

    pub(super) fn whitened(&self, rows: Array2<f32>) -> Array2<f32> {
        match &self.parts {
            Parts { whitener: Some(whitener), .. } => to_unit_rows(whitened_by(rows, whitener)),
            Parts { gains: Some(gains), .. } => to_unit_rows(amplified(rows, self.fourier.as_ref(), gains)),
            _ => rows,
        }
    }

    pub(super) fn whitened_codes(&self, codes: Array2<f32>) -> Array2<f32> {
        to_unit_rows(self.parts.code_gains.iter().fold(codes, |codes, gains| codes * gains))
    }

    fn atoms(&self) -> Result<(&Array2<f32>, &Dictionary)> {
        let atoms =
            self.parts.atoms.as_ref().ok_or_else(|| crate::Error::Invalid("the classifier has no atoms".into()))?;
        Ok((atoms, self.dictionary.get_or_init(|| Dictionary::of(atoms.view()).reused())))
    }

    /// Makes the table of the atoms' inner products now, on all threads, rather than within the first batch.
    pub fn prepare(&self) {
        if let Ok((_, dictionary)) = self.atoms() {
            self.hyperparameters.alpha.iter().for_each(|_| dictionary.prepare::<f64>());
            self.hyperparameters.nonzeros.iter().for_each(|_| dictionary.prepare::<f32>());
        }
    }

    /// For whitened rows, the filters' responses.
    pub(super) fn responses(&self, rows: &Array2<f32>) -> Result<Option<Array2<f64>>> {
        let Some(filters) = &self.parts.filters else { return Ok(None) };
        let coded = |nonzeros: usize| -> Result<_> {
            Ok(self.whitened_codes(codes(rows.view(), self.atoms()?.1, nonzeros, &mut Silent)?))
        };
        let coded = self.hyperparameters.nonzeros.map(coded).transpose()?;
        let inputs = coded.as_ref().unwrap_or(rows);
        let seen = match self
            .parts
            .centres
            .as_ref()
            .or(self.parts.atoms.as_ref())
            .filter(|_| self.hyperparameters.sharpness.is_some())
        {
            Some(centres) => lifted(inner_products(inputs, centres).view(), self.hyperparameters.sharpness),
            None => cast(inputs),
        };
        Ok(Some(multiply(&seen, &cast(filters))))
    }

    /// For whitened rows, the weighted sums of their codes: the non-negative Lasso's, or else OMP's.
    pub(super) fn sums(&self, rows: &Array2<f32>) -> Result<Option<Array2<f64>>> {
        let Some(sums) = &self.parts.sums else { return Ok(None) };
        let codes = match self.hyperparameters {
            Hyperparameters { alpha: None, nonzeros: Some(nonzeros), .. } => {
                codes(rows.view(), self.atoms()?.1, nonzeros, &mut Silent)?
            }
            Hyperparameters { alpha, .. } => {
                let options = LassoOptions { alpha, nonnegative: true, ..LassoOptions::default() };
                lasso(&Observed::new(rows.view())?, self.atoms()?.1, &options, &mut Silent)?.codes
            }
        };
        Ok(Some(multiply(&cast(&codes), &cast(sums))))
    }

    /// Samples × classes, for the methods that filter or sum.
    pub fn scores(&self, samples: ArrayView2<f32>, classes: usize) -> Result<Array2<f64>> {
        let rows = self.whitened(self.features(samples));
        Ok(self
            .responses(&rows)?
            .into_iter()
            .chain(self.sums(&rows)?)
            .fold(Array2::zeros((rows.nrows(), classes)), |all, own| all + own))
    }

    /// For SRC, whose atoms are the samples of `members`: the scores, and the concentration of each code.
    pub fn represent(
        &self,
        samples: ArrayView2<f32>,
        members: &[Vec<usize>],
        occlusion: bool,
    ) -> Result<(Array2<f64>, Array1<f64>)> {
        let (atoms, dictionary) = self.atoms()?;
        ensure_shape("the array of atoms", &[atoms.nrows()], &[members.iter().map(Vec::len).sum()])?;
        let [codes, rows] = representation::explain(
            self.features(samples),
            atoms,
            dictionary,
            self.hyperparameters.alpha.unwrap_or_default(),
            occlusion,
        )?;
        Ok((
            representation::scores(rows.view(), codes.view(), atoms, members),
            representation::concentration(codes.view(), members),
        ))
    }

    /// The transform for correlation filters, which take anything but a grey picture as one row.
    pub(super) fn plane_transform(&self, length: usize) -> Fourier {
        self.fourier.clone().unwrap_or_else(|| Fourier::new([1, length]))
    }

    /// For correlation filters, what `read` makes of each sample's planes, which are classes × height × width.
    fn correlated<R>(&self, samples: ArrayView2<f32>, read: impl Fn(ndarray::Array3<f32>) -> R) -> Vec<R> {
        let rows = self.features(samples);
        let fourier = self.plane_transform(rows.ncols());
        let filters = self
            .parts
            .filters
            .iter()
            .filter(|filters| filters.nrows() == rows.ncols())
            .flat_map(|filters| filters.columns());
        let spectra: Vec<_> = filters.map(|filter| fourier.forward(filter.iter().copied())).collect();
        rows.outer_iter().map(|row| read(planes(row, &spectra, &fourier))).collect()
    }

    pub fn planes(&self, samples: ArrayView2<f32>) -> Array4<f32> {
        let each = self.correlated(samples, |planes| planes);
        stack(Axis(0), &each.iter().map(|planes| planes.view()).collect::<Vec<_>>()).expect("planes of one shape")
    }

    pub fn peaks(&self, samples: ArrayView2<f32>, classes: usize) -> Array2<f64> {
        let each = self.correlated(samples, |planes| planes.outer_iter().map(peak_to_sidelobe).collect::<Vec<f64>>());
        Array2::from_shape_fn((each.len(), classes), |(sample, class)| {
            each[sample].get(class).copied().unwrap_or_default()
        })
    }
}
