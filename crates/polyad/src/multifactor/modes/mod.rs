//! Mode matrices: for each factor, one row of coefficients for each level.
//!
//! A [`Mode`] starts from the singular vectors of the factor's unfolding. Each further step takes up what the one before
//! it left: the L1 fit, the alignment of that fit's coordinates, and ICA.

mod alignment;
mod ica;
mod l1;

use ndarray::{Array1, Array2, ArrayView2, Axis, s};
use polyad_linalg::{Spectrum, dual_basis, eigh, multiply};

pub use self::ica::independent;
pub use self::l1::L1_STOPPING;
use super::MultifactorOptions;
use super::steps::{Action, Log};
use super::submanifold::{Group, Submanifold, covariance, groups};
use crate::Result;
use crate::decompose::tucker::Keep;
use crate::label::Factor;
use crate::linear::principal::leading;
use crate::solve::Observer;
use crate::tensor::column_signs;

/// Above this many levels, only leading singular vectors are found, by default [`LEADING`] of them, and none is aligned.
const MANY_LEVELS: usize = 1024;
const LEADING: usize = 256;
/// Unless a rank is given: the most dimensions of a shape in the default chain, and the most components that ICA turns.
pub const DIMENSIONS: usize = 32;
/// The levels that an L1 fit, or ICA, needs for each component. With fewer, the L1 fit passes through some levels and
/// takes the rest for outliers. Empirical.
pub const LEVELS_PER_COMPONENT: usize = 3;
/// An eigenvalue under this share of the trace is the rounding of inner products in single precision.
const ROUNDING: f64 = 1e-6;

/// One factor's mode matrix while it is being found. Only the levels that have samples count.
pub struct Mode<'a> {
    factor: &'a Factor,
    used: Vec<usize>,
    groups: Vec<Group>,
    submanifolds: Vec<Submanifold>,
    covariance: Array2<f64>,
    /// The eigenvalues of the covariance.
    squares: Array1<f64>,
    seed: u64,
    /// The rank that was given, up to the number of levels.
    pub rank: Option<usize>,
    /// Used levels × components, with the strongest first.
    pub columns: Array2<f64>,
    /// The relative error of the alignment, if there was one.
    pub misfit: Option<f64>,
}

impl<'a> Mode<'a> {
    /// The left singular vectors of one factor's unfolding of `samples`, which have no holes.
    pub fn svd(
        samples: ArrayView2<f32>,
        factors: &'a [Factor],
        position: usize,
        options: &MultifactorOptions,
        observer: &mut dyn Observer,
    ) -> Result<Self> {
        let factor = &factors[position];
        let used = factor.levels_in_use();
        let renumbered = |group: Group| {
            group.into_iter().map(|(level, own)| (used.partition_point(|&other| other < level), own)).collect()
        };
        let groups: Vec<Group> = groups(factors, position).into_iter().map(renumbered).collect();
        let submanifolds = Submanifold::of_samples(&groups, samples);
        let covariance = covariance(&submanifolds, used.len());
        let rank = options.rank_of(position).map(|rank| rank.min(used.len()));
        let seed = options.seed;
        let Spectrum { values: squares, vectors } = if used.len() > MANY_LEVELS {
            leading(covariance.view(), Keep::Rank(rank.unwrap_or(LEADING)), seed, observer)?
        } else {
            eigh(&covariance)?
        };
        let columns = vectors.slice(s![.., ..rank.unwrap_or(squares.len())]).to_owned();
        Ok(Self { factor, used, groups, submanifolds, covariance, squares, seed, rank, columns, misfit: None })
    }

    pub fn name(&self) -> Option<&'a str> {
        Some(&self.factor.name)
    }

    /// The levels that have samples.
    pub fn levels(&self) -> usize {
        self.used.len()
    }

    /// The rank, if it leaves anything out.
    pub fn cut(&self) -> Option<usize> {
        self.rank.filter(|&rank| rank < self.levels())
    }

    /// Enters the step that gave the present columns.
    pub fn log(&self, action: Action, log: &mut Log) {
        log.ran(action, self.name(), format!("rank {} of {} levels", self.columns.ncols(), self.levels()));
    }

    /// Unless a rank was given, drops the singular vectors along which the samples do not vary.
    pub fn drop_null_columns(&mut self) {
        let floor = ROUNDING * self.covariance.diag().sum();
        let is_kept = |&column: &usize| column == 0 || self.rank.is_some() || self.squares[column].abs() > floor;
        self.columns = self.columns.select(Axis(1), &(0..self.columns.ncols()).filter(is_kept).collect::<Vec<_>>());
    }

    /// The mode matrix, with fixed signs and a row of zeros for each level that has no sample.
    pub fn matrix(&self) -> Array2<f64> {
        let columns = &self.columns * &column_signs(self.columns.view());
        let mut all = Array2::zeros((self.factor.levels.len(), columns.ncols()));
        self.used.iter().zip(columns.rows()).for_each(|(&level, row)| all.row_mut(level).assign(&row));
        all
    }
}

/// The projector onto the first `rank` columns of a mode matrix, along the others.
pub fn truncation(matrix: &Array2<f64>, rank: usize) -> Result<Array2<f64>> {
    let kept = s![.., ..rank.min(matrix.ncols())];
    Ok(multiply(&matrix.slice(kept), &dual_basis(matrix)?.slice(kept).t()))
}
