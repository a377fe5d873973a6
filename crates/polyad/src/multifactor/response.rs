//! Multilinear projection on a core tensor (Vasilescu and Terzopoulos 2007).
//!
//! A sample is d = T ×₁ p ×₂ v ×₃ l …, so the pseudo-inverse of T takes it to the response tensor p ∘ v ∘ l …, whose
//! N-mode SVD gives the coefficient vectors. The plain pseudo-inverse amplifies whatever the model lacks, so it has a
//! ridge: the share of the probe that its coefficient vectors leave unexplained.

use ndarray::{Array1, Array2, ArrayD, ArrayView2, ArrayViewD, Axis};
use polyad_linalg::{Real, Spectrum, cast, eigh, gram, multiply, orthonormalize};

use super::Multifactor;
use super::source::outer_products;
use crate::error::ensure_room;
use crate::label::best;
use crate::recognize::in_cleaned_batches;
use crate::solve::Observer;
use crate::tensor::{column_signs, multi_mode_product, norm, reshaped, unfolded};
use crate::vision::stacked;
use crate::{Observed, Result};

/// The ridge starts at this share of a sample's energy. Tuned on PIE and Yale B.
pub const FIRST_RIDGE: f64 = 0.1;
/// It is lowered while that at least halves it, down to the rounding of a core in single precision.
const FALLING: f64 = 0.5;
const LEAST_RIDGE: f64 = 1e-10;
/// A squared singular value under this share of the largest is that rounding.
const ROUNDING: f64 = 1e-13;
/// The power method stops when its unit vector moves by less than this, or after so many steps.
const POWER_TOLERANCE: f64 = 1e-8;
const POWER_STEPS: usize = 30;

/// Probes in the terms of a multilinear model.
#[derive(Clone, Debug, PartialEq)]
pub struct Coefficients {
    /// The response tensors: the probes, and then one mode for each factor's components.
    pub response: ArrayD<f64>,
    /// For each factor, probes × components: the factors of each response's rank-one part.
    ///
    /// The core times these vectors is the model of the probe. Those of the later factors have the sign and the length
    /// of the nearest row of their mode matrix, and the first factor's carries the probe's size. So a sample that the
    /// model explains gets the rows of its own levels.
    pub vectors: Vec<Array2<f64>>,
}

/// The singular value decomposition T = Wᵀ·diag(s)·U of a flat core, from which any ridge inverts it.
#[derive(Clone, Debug)]
pub struct ProjectionTensor {
    /// For each mode matrix V = QR with orthonormal Q, its R. All else is in the terms of the Q, so that the ridge acts
    /// the same in any basis.
    turns: Vec<Array2<f64>>,
    ranks: Vec<usize>,
    /// U, as directions × values.
    basis: Array2<f64>,
    /// diag(s)·W, as directions × combinations of components; and s².
    core: Array2<f64>,
    squares: Array1<f64>,
    /// The mean squared length of the gallery's samples.
    energy: f64,
    /// The ridge, if it is given.
    ridge: Option<f64>,
}

/// The projections of some probes.
struct Projected {
    /// Probes × combinations of components.
    responses: Array2<f64>,
    /// For each factor, probes × components.
    vectors: Vec<Array2<f64>>,
    /// The multiple of those vectors' sample that is nearest to each probe, and the share of the probe that it leaves.
    sizes: Array1<f64>,
    unexplained: Array1<f64>,
}

/// The leading left singular vector of an unfolding, by the power method from its longest column.
fn leading_vector(tensor: ArrayViewD<f64>, mode: usize) -> Array1<f64> {
    let unfolding = unfolded(tensor, mode);
    let unit = |vector: Array1<f64>| &vector / vector.dot(&vector).sqrt().max(f64::MIN_POSITIVE);
    let mut vector = unit(unfolding.column(best(unfolding.pow2().sum_axis(Axis(0)).view())).to_owned());
    for _ in 0..POWER_STEPS {
        let mut combined = Array1::zeros(unfolding.ncols());
        unfolding.outer_iter().zip(&vector).for_each(|(row, &weight)| combined.scaled_add(weight, &row));
        let next = unit(unfolding.dot(&combined));
        let moved = (&next - &vector).pow2().sum().sqrt();
        vector = next;
        if moved < POWER_TOLERANCE {
            break;
        }
    }
    vector
}

fn row_lengths(matrix: &Array2<f64>) -> Array1<f64> {
    matrix.pow2().sum_axis(Axis(1)).sqrt().mapv(|length| length.max(f64::MIN_POSITIVE))
}

/// Vectors × the rows of a mode matrix: their cosines.
fn cosines(vectors: &Array2<f64>, matrix: &Array2<f64>) -> Array2<f64> {
    multiply(vectors, &matrix.t()) / row_lengths(matrix) / row_lengths(vectors).insert_axis(Axis(1))
}

impl ProjectionTensor {
    /// `core` has one row for each combination of the components of `modes`.
    pub fn new(
        core: ArrayView2<f32>,
        modes: &[Array2<f64>],
        gallery: ArrayView2<f32>,
        ridge: Option<f64>,
    ) -> Result<Self> {
        let ranks: Vec<usize> = modes.iter().map(Array2::ncols).collect();
        let turn = |matrix: &Array2<f64>| Ok(multiply(&orthonormalize(matrix)?.t(), matrix));
        let turns = modes.iter().map(turn).collect::<Result<Vec<_>>>()?;
        let tensor = reshaped(cast::<f32, f64, _>(&core), [&ranks[..], &[core.ncols()]].concat());
        let matrices: Vec<_> = turns.iter().map(|turn| Some(turn.view())).chain([None]).collect();
        let core: Array2<f64> = reshaped(multi_mode_product(tensor.view(), &matrices)?, core.dim());
        let is_wide = core.nrows() < core.ncols();
        let spectrum = eigh(&if is_wide { gram(&core) } else { gram(&core.t()) })?;
        let solid = spectrum.values.iter().filter(|&&square| square > ROUNDING * spectrum.values[0]).count();
        let Spectrum { values, vectors } = spectrum.leading(solid.max(1));
        let squares = values.mapv(|square| square.max(f64::MIN_POSITIVE));
        let (basis, core) = if is_wide {
            (multiply(&(&vectors / &squares.sqrt()).t(), &core), (vectors * squares.sqrt()).reversed_axes())
        } else {
            let rotated = multiply(&vectors.t(), &core.t());
            (vectors.reversed_axes(), rotated)
        };
        let energy = (norm(&gallery).powi(2) / gallery.nrows() as f64).max(f64::MIN_POSITIVE);
        Ok(Self { turns, ranks, basis, core, squares, energy, ridge })
    }

    /// One projection of the probes that have these codes in the basis and these squared lengths.
    fn with_ridges(&self, codes: &Array2<f64>, energies: &Array1<f64>, ridges: &Array1<f64>) -> Projected {
        let ridges = ridges.mapv(|ridge| ridge.max(LEAST_RIDGE) * self.energy).insert_axis(Axis(1));
        let responses = multiply(&(codes / (ridges + &self.squares)), &self.core).as_standard_layout().into_owned();
        let of_factor = |(mode, &rank): (usize, &usize)| {
            let mut vectors = Array2::zeros((codes.nrows(), rank));
            for (mut vector, response) in vectors.outer_iter_mut().zip(responses.outer_iter()) {
                let response = response.into_shape_with_order(&self.ranks[..]).expect("one value for each combination");
                vector.assign(&leading_vector(response, mode));
            }
            vectors
        };
        let vectors: Vec<Array2<f64>> = self.ranks.iter().enumerate().map(of_factor).collect();
        let modelled = multiply(&outer_products(&vectors), &self.core.t());
        let products = (&modelled * codes).sum_axis(Axis(1));
        let sizes = &products / modelled.pow2().sum_axis(Axis(1)).mapv(|square| square.max(f64::MIN_POSITIVE));
        let unexplained = 1.0 - products * &sizes / energies.mapv(|energy| energy.max(f64::MIN_POSITIVE));
        Projected { responses, vectors, sizes, unexplained }
    }

    fn project(&self, probes: ArrayView2<f32>) -> Projected {
        let probes: Array2<f64> = cast(&probes);
        let codes = multiply(&probes, &self.basis.t());
        let energies = probes.pow2().sum_axis(Axis(1));
        let mut ridges = Array1::from_elem(probes.nrows(), self.ridge.unwrap_or(FIRST_RIDGE));
        let mut all = self.with_ridges(&codes, &energies, &ridges);
        loop {
            let can_fall =
                |&probe: &usize| ridges[probe] > LEAST_RIDGE && all.unexplained[probe] < FALLING * ridges[probe];
            let active: Vec<usize> = (0..probes.nrows()).filter(can_fall).collect();
            if active.is_empty() || self.ridge.is_some() {
                all.vectors.iter_mut().zip(&self.turns).for_each(|(vectors, turn)| *vectors = multiply(vectors, turn));
                return all;
            }
            let lower = all.unexplained.select(Axis(0), &active);
            let again = self.with_ridges(&codes.select(Axis(0), &active), &energies.select(Axis(0), &active), &lower);
            for (row, &probe) in active.iter().enumerate() {
                ridges[probe] = lower[row];
                all.sizes[probe] = again.sizes[row];
                all.unexplained[probe] = again.unexplained[row];
                all.responses.row_mut(probe).assign(&again.responses.row(row));
                for (all, again) in all.vectors.iter_mut().zip(&again.vectors) {
                    all.row_mut(probe).assign(&again.row(row));
                }
            }
        }
    }

    /// For each factor, probes × levels: the cosines between the probe's coefficient vector and the rows of the mode
    /// matrix. A vector's sign is free, so the largest cosine is made positive.
    pub fn cosines(&self, probes: ArrayView2<f32>, modes: &[Array2<f64>]) -> Vec<Array2<f64>> {
        let signed = |(vectors, matrix): (&Array2<f64>, &Array2<f64>)| {
            let cosines = cosines(vectors, matrix);
            &cosines * column_signs(cosines.t()).insert_axis(Axis(1))
        };
        self.project(probes).vectors.iter().zip(modes).map(signed).collect()
    }

    /// The flat responses, and the vectors as [`Coefficients`] scales them.
    fn coefficients(&self, probes: ArrayView2<f32>, modes: &[Array2<f64>]) -> Result<(Array2<f64>, Vec<Array2<f64>>)> {
        let Projected { responses, mut vectors, mut sizes, .. } = self.project(probes);
        for (vectors, matrix) in vectors.iter_mut().zip(modes).skip(1) {
            let lengths = row_lengths(matrix);
            let scales = cosines(vectors, matrix).map_axis(Axis(1), |cosines| {
                let nearest = best(cosines.abs().view());
                lengths[nearest].copysign(cosines[nearest])
            });
            let scales = scales / row_lengths(vectors);
            sizes /= &scales;
            *vectors *= &scales.insert_axis(Axis(1));
        }
        vectors[0] *= &sizes.insert_axis(Axis(1));
        let shape = responses.dim();
        let responses = reshaped(responses, [&[shape.0], &self.ranks[..]].concat());
        let back: Vec<_> = [None].into_iter().chain(self.turns.iter().map(|turn| Some(turn.t()))).collect();
        Ok((reshaped(multi_mode_product(responses.view(), &back)?, shape), vectors))
    }
}

impl Multifactor {
    pub(super) fn projection(&self, observer: &mut dyn Observer) -> Result<&ProjectionTensor> {
        if let Some(projection) = self.projection.get() {
            return Ok(projection);
        }
        let modes = self.mode_matrices();
        let core = self.source()?.core(modes, observer)?;
        let ridge = self.options().ridge.filter(|_| self.options().published);
        let projection = ProjectionTensor::new(core.view(), modes, self.arrays.gallery.view(), ridge)?;
        Ok(self.projection.get_or_init(|| projection))
    }

    /// Multilinear projection of each cleaned probe on the [core](Self::core): its response tensor, and its coefficient
    /// vector in each factor. A published model predicts by the cosines of these vectors with its mode matrices' rows.
    ///
    /// ```
    /// use polyad::multifactor::{Multifactor, MultifactorOptions, Variant};
    /// use polyad::{Observed, Silent, label::Factor, ndarray::Array2, ndarray::s};
    ///
    /// let gallery = Array2::from_shape_fn((6, 20), |(sample, value)| ((sample + 1) as f64 * value as f64).sin());
    /// let factors = [Factor::new("person", [0i64, 0, 1, 1, 2, 2]), Factor::new("light", [0i64, 1, 0, 1, 0, 1])];
    /// let options = MultifactorOptions { published: true, ..MultifactorOptions::of(Variant::TensorFaces) };
    /// let model = Multifactor::fit(&Observed::new(gallery.view())?, &factors, &options, &mut Silent)?;
    /// let found = model.coefficients(&Observed::new(gallery.slice(s![4..5, ..]))?, &mut Silent)?;
    /// assert!((&found.vectors[0].row(0) - &model.mode_matrices()[0].row(2)).abs().sum() < 1e-4);
    /// # Ok::<(), polyad::Error>(())
    /// ```
    ///
    /// # Errors
    /// As [`Self::predict`]; and if the core or the responses do not fit in memory.
    pub fn coefficients<T: Real>(&self, probes: &Observed<T>, observer: &mut dyn Observer) -> Result<Coefficients> {
        let modes = self.mode_matrices();
        let shape: Vec<usize> = [probes.shape()[0]].into_iter().chain(modes.iter().map(Array2::ncols)).collect();
        ensure_room::<[f64; 2]>("the responses", &shape)?;
        let projection = self.projection(observer)?;
        let batches = in_cleaned_batches(self, probes, observer, |batch| projection.coefficients(batch.view(), modes))?;
        Ok(Coefficients {
            response: reshaped(stacked(batches.iter().map(|batch| &batch.0)), shape),
            vectors: (0..modes.len()).map(|factor| stacked(batches.iter().map(|batch| &batch.1[factor]))).collect(),
        })
    }
}
