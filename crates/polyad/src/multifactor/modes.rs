//! Mode matrices: for each factor, one row of coefficients for each level.

use ndarray::{Array1, Array2, ArrayView2, Axis, concatenate, s};
use polyad_linalg::{Spectrum, cast, dual_basis, eigh, multiply, orthonormalize, threads};

use super::submanifold::{Group, Submanifold, covariance, groups, means};
use super::{Alignment, Basis, MultifactorOptions};
use crate::align::{Motion, ProcrustesMethod, ProcrustesOptions, Shape, reference};
use crate::decompose::tucker::Keep;
use crate::decompose::{L1Options, Rank, svd_l1};
use crate::label::Factor;
use crate::linear::principal::{FEW_VALUES, leading, signal_rank};
use crate::linear::unmix::independent_basis;
use crate::solve::random::{Stream, seeded, subset};
use crate::solve::{Observer, Staged, Stopping};
use crate::tensor::column_signs;
use crate::{Error, Observed, Result};

/// Above this many levels, only leading singular vectors are found, by default [`LEADING`] of them, and none is aligned.
const MANY_LEVELS: usize = 1024;
const LEADING: usize = 256;
/// Unless a rank is given: the most dimensions of a shape, and the most components that ICA turns.
const DIMENSIONS: usize = 32;
/// The most values that the L1 fit of an unfolding sees, and the most fibres that ICA does.
const VALUES: usize = 1 << 22;
const FIBRES: usize = 100_000;
/// The levels that an L1 fit, or ICA, needs for each component. With fewer, the L1 fit passes through some levels and
/// takes the rest for outliers. Empirical.
const LEVELS_PER_COMPONENT: usize = 3;
/// A shape needs two more points than dimensions to constrain an affine map, and is aligned from this many on.
const FEWEST_LEVELS: usize = 4;
/// An eigenvalue under this share of the trace is the rounding of inner products in single precision.
const ROUNDING: f64 = 1e-6;
/// When the alignment and the L1 fit stop. Empirical.
const ALIGNMENT_STOPPING: Stopping = Stopping { tolerance: Some(3e-3), max_iterations: Some(30) };
const L1_STOPPING: Stopping = Stopping { tolerance: Some(1e-5), max_iterations: Some(100) };

/// What the mode matrices are learned from.
pub struct Modes<'a> {
    /// The cleaned gallery, compressed.
    pub samples: ArrayView2<'a, f32>,
    /// The gallery with its holes and outliers.
    pub damaged: ArrayView2<'a, f32>,
    pub factors: &'a [Factor],
    pub options: &'a MultifactorOptions,
}

impl Modes<'_> {
    /// One factor's mode matrix, with the strongest column first, and the error of its alignment if it has one.
    pub fn learn(&self, factor: usize, observer: &mut dyn Observer) -> Result<(Array2<f64>, Option<f64>)> {
        let observer = &mut Staged::new(observer, "finding the mode matrices");
        let used = self.factors[factor].levels_in_use();
        let basis = self.options.basis();
        let renumbered = |group: Group| {
            group.into_iter().map(|(level, own)| (used.partition_point(|&other| other < level), own)).collect()
        };
        let groups: Vec<Group> = groups(self.factors, factor).into_iter().map(renumbered).collect();
        let submanifolds = Submanifold::of_samples(&groups, self.samples);
        let covariance = covariance(&submanifolds, used.len());
        let given = self.options.rank_of(factor).map(|rank| rank.min(used.len()));

        let Spectrum { values, vectors } = if used.len() > MANY_LEVELS {
            leading(covariance.view(), Keep::Rank(given.unwrap_or(LEADING)), self.options.seed, observer)?
        } else {
            eigh(&covariance)?
        };
        let (mut matrix, error) = match (self.aligned(&submanifolds, &covariance, given, observer)?, given) {
            (Some((matrix, error)), _) => (matrix, Some(error)),
            (None, Some(rank)) if basis == Basis::L1 && LEVELS_PER_COMPONENT * rank <= used.len() => {
                (self.under_l1(&groups, used.len(), rank, observer)?, None)
            }
            (None, _) => (vectors.slice(s![.., ..given.unwrap_or(values.len())]).to_owned(), None),
        };
        if matches!(basis, Basis::Ica | Basis::IcaFibres) {
            let most = if basis == Basis::Ica { DIMENSIONS.min(used.len() / LEVELS_PER_COMPONENT) } else { DIMENSIONS };
            let sizes: Vec<f64> = values.iter().map(|value| value.max(0.0).sqrt()).collect();
            let usual = if used.len() < FEW_VALUES { used.len() } else { signal_rank(&sizes) };
            let count = given.unwrap_or(usual.min(most)).min(matrix.ncols());
            let mut turned = matrix.slice_mut(s![.., ..count]);
            if turned.ncols() > 1 {
                let independent = self.independent(turned.view(), &groups, observer)?;
                turned.assign(&by_strength(&independent, &covariance)?);
            }
        }
        matrix *= &column_signs(matrix.view());
        let mut all = Array2::zeros((self.factors[factor].levels.len(), matrix.ncols()));
        used.iter().zip(matrix.rows()).for_each(|(&level, row)| all.row_mut(level).assign(&row));
        Ok((all, error))
    }

    /// A constant column and the shapes' Procrustes reference, with its error. `None` if they are too few or too small.
    fn aligned(
        &self,
        submanifolds: &[Submanifold],
        covariance: &Array2<f64>,
        rank: Option<usize>,
        observer: &mut dyn Observer,
    ) -> Result<Option<(Array2<f64>, f64)>> {
        let (motion, method) = match self.options.alignment() {
            Alignment::None => return Ok(None),
            Alignment::Procrustes => (Motion::Similarity, ProcrustesMethod::Alternating),
            Alignment::Stratified => (Motion::Affine, ProcrustesMethod::Stratified),
        };
        let levels = covariance.nrows();
        if !(FEWEST_LEVELS..=MANY_LEVELS).contains(&levels) || submanifolds.len() < 2 {
            return Ok(None);
        }
        let coordinates = |Submanifold { levels, products }: &Submanifold| -> Result<Shape> {
            let means = products.sum_axis(Axis(0)) / levels.len() as f64;
            let centred = products - &means - means.view().insert_axis(Axis(1)) + means.sum() / levels.len() as f64;
            let Spectrum { values, vectors } = eigh(&centred)?;
            // With more dimensions, an affine map would fit any reference.
            let rank = values
                .iter()
                .filter(|&&value| value > ROUNDING * products.diag().sum())
                .count()
                .min(levels.len().saturating_sub(2));
            Ok(Shape {
                visible: levels.clone(),
                points: &vectors.slice(s![.., ..rank]) * &values.slice(s![..rank]).sqrt(),
            })
        };
        let mut shapes = threads::collect(submanifolds.iter(), coordinates).into_iter().collect::<Result<Vec<_>>>()?;
        let mut ranks: Vec<usize> = shapes.iter().map(|shape| shape.points.ncols()).collect();
        ranks.sort_unstable();
        let dimensions = rank.map_or(ranks[ranks.len() / 2].min(DIMENSIONS), |rank| rank - 1);
        shapes.retain(|shape| shape.points.ncols() >= dimensions);
        let mut seen = vec![false; levels];
        for shape in &mut shapes {
            shape.points.slice_collapse(s![.., ..dimensions]);
            shape.visible.iter().for_each(|&level| seen[level] = true);
        }
        if dimensions == 0 || shapes.len() < 2 || seen.contains(&false) {
            return Ok(None);
        }
        let (reference, report) = match reference(
            &shapes,
            levels,
            &ProcrustesOptions { motion, method, stopping: ALIGNMENT_STOPPING, reflect: true },
            observer,
        ) {
            Err(Error::Invalid(_)) => return Ok(None),
            found => found?,
        };
        let all = orthonormalize(&concatenate![Axis(1), Array2::ones((levels, 1)), reference])?;
        let rest = all.slice(s![.., 1..]);
        let turn = eigh(&multiply(&multiply(&rest.t(), covariance), &rest))?.vectors;
        Ok(Some((concatenate![Axis(1), all.slice(s![.., ..1]), multiply(&rest, &turn)], report.relative_error)))
    }

    /// The left vectors of the L1 fit of the unfolding, on a sample of the values, which does not smear outliers.
    fn under_l1(
        &self,
        groups: &[Group],
        levels: usize,
        rank: usize,
        observer: &mut dyn Observer,
    ) -> Result<Array2<f64>> {
        let room = (VALUES.min(self.damaged.len()) / (levels * groups.len())).clamp(1, self.samples.ncols());
        let kept = subset(self.damaged.ncols(), room, &mut seeded(self.options.seed, Stream::Sketch));
        let mut unfolding = Array2::from_elem((levels, groups.len() * room), f32::NAN);
        for (mut columns, group) in unfolding.axis_chunks_iter_mut(Axis(1), room).zip(groups) {
            for (&level, repeats) in group {
                let repeated = kept.iter().zip(repeats.iter().cycle());
                columns
                    .row_mut(level)
                    .assign(&repeated.map(|(&value, &sample)| self.damaged[[sample, value]]).collect::<Array1<f32>>());
            }
        }
        let options =
            L1Options { rank: Rank::All(rank), stopping: L1_STOPPING, seed: self.options.seed, ..L1Options::default() };
        let left = svd_l1(&Observed::new(unfolding.view())?, &options, observer)?.model.u;
        Ok(orthonormalize(&left.mapv(|value| f64::from(polyad_linalg::fused::or_zero(value))))?)
    }

    /// The mixes of these columns that ICA finds, each of unit length.
    fn independent(
        &self,
        columns: ArrayView2<f64>,
        groups: &[Group],
        observer: &mut dyn Observer,
    ) -> Result<Array2<f64>> {
        let stopping = Stopping::default();
        let seed = self.options.seed;
        if self.options.basis() == Basis::Ica {
            return Ok(multiply(&columns, &independent_basis(columns, &stopping, seed, observer)?.0));
        }
        // A sketch that mixes values would make the fibres normal, so they are sampled, from the gallery as it came.
        let full: Vec<&Group> = groups.iter().filter(|group| group.len() >= columns.ncols()).collect();
        let kept = subset(self.damaged.ncols(), (FIBRES / full.len().max(1)).max(1), &mut seeded(seed, Stream::Sketch));
        let values = self.damaged.select(Axis(1), &kept);
        let mut signals = Array2::<f64>::zeros((0, columns.ncols()));
        for group in full {
            let dual = dual_basis(&columns.select(Axis(0), &group.keys().copied().collect::<Vec<_>>()))?;
            let coefficients = multiply(&cast(&means(group, values.view()).t()), &dual);
            for whole in coefficients.rows().into_iter().filter(|row| row.sum().is_finite()) {
                signals.push_row(whole).expect("rows of one length");
            }
        }
        if signals.nrows() <= signals.ncols() {
            return Ok(columns.to_owned());
        }
        let mixed = multiply(&columns, &dual_basis(&independent_basis(signals.view(), &stopping, seed, observer)?.0)?);
        Ok(&mixed / mixed.pow2().sum_axis(Axis(0)).sqrt())
    }
}

/// The columns in the order of the energy that the core has along them.
fn by_strength(matrix: &Array2<f64>, covariance: &Array2<f64>) -> Result<Array2<f64>> {
    let dual = dual_basis(matrix)?;
    let energies = (multiply(covariance, &dual) * dual).sum_axis(Axis(0));
    let mut order: Vec<usize> = (0..energies.len()).collect();
    order.sort_by(|&a, &b| energies[b].total_cmp(&energies[a]));
    Ok(matrix.select(Axis(1), &order))
}

/// The projector onto the first `rank` columns of a mode matrix, along the others.
pub fn truncation(matrix: &Array2<f64>, rank: usize) -> Result<Array2<f64>> {
    let kept = s![.., ..rank.min(matrix.ncols())];
    Ok(multiply(&matrix.slice(kept), &dual_basis(matrix)?.slice(kept).t()))
}
