//! The leading singular vectors of one unfolding, without making the unfolding.

use ndarray::{Array1, Array2, Axis, CowArray, Ix2, concatenate, s};
use polyad_linalg::{
    NoConvergence, Real, Spectrum, cast, eigh, gram, left_singular, multiply, orthonormalize, triangle,
};
use serde::{Deserialize, Serialize};

use crate::Result;
use crate::decompose::passes::matrix;
use crate::solve::Observer;
use crate::tensor::pass::{Block, Cut, Merge, Pass, Patch, State};
use crate::tensor::runner::Runner;
use crate::tensor::{inverse_order, memory_order, unfolded};

/// How much of a mode to keep.
#[derive(Clone, Copy)]
pub enum Keep {
    Rank(usize),
    /// As few vectors as leave out at most this sum of squares.
    AllBut(f64),
}

/// An unfolding, or its transpose if that has fewer rows.
#[derive(Clone, Copy, Serialize, Deserialize)]
struct ShortSide {
    mode: usize,
    order: usize,
    transposed: bool,
}

impl ShortSide {
    fn cut(self) -> Cut {
        Cut::Whole((0..self.order).filter(|&mode| (mode == self.mode) != self.transposed).collect())
    }

    fn with_block<T: Real, R>(self, block: &Block<T>, work: impl FnOnce(CowArray<T, Ix2>) -> R) -> R {
        let values = block.values();
        if self.transposed {
            return work(unfolded(values.view(), self.mode).reversed_axes());
        }
        // The order of the columns does not matter here, so they are taken as they lie.
        let order = memory_order(&values.view());
        work(unfolded(values.view().permuted_axes(&order[..]), inverse_order(&order)[self.mode]))
    }
}

/// The Gram matrix of the short side.
#[derive(Serialize, Deserialize)]
struct Gram {
    side: ShortSide,
    in_double: bool,
}

impl<T: Real> Pass<T> for Gram {
    type Summary = Patch<f64>;

    fn cut(&self) -> Cut {
        self.side.cut()
    }

    fn map(&self, block: &Block<T>, _: &mut State<T>) -> Patch<f64> {
        let products =
            self.side.with_block(block, |rows| if self.in_double { gram(&cast(&rows)) } else { cast(&gram(&rows)) });
        Patch::new(block, products.into_dyn(), |_| None)
    }
}

/// A triangle R whose RᵀR is that Gram matrix, found without squaring.
#[derive(Serialize, Deserialize)]
struct Triangle(ShortSide);

#[derive(Serialize, Deserialize)]
struct Stacked(std::result::Result<Array2<f64>, NoConvergence>);

impl Merge for Stacked {
    fn merge(&mut self, other: Self) {
        self.0 = match (&self.0, other.0) {
            (Ok(upper), Ok(lower)) => triangle(&concatenate![Axis(0), *upper, lower]),
            _ => Err(NoConvergence),
        };
    }
}

impl<T: Real> Pass<T> for Triangle {
    type Summary = Stacked;

    fn cut(&self) -> Cut {
        self.0.cut()
    }

    fn map(&self, block: &Block<T>, _: &mut State<T>) -> Stacked {
        Stacked(self.0.with_block(block, |rows| triangle(&cast(&rows.t()))))
    }
}

/// A tall unfolding times its right singular vectors.
#[derive(Serialize, Deserialize)]
struct Apply<T> {
    side: ShortSide,
    vectors: Array2<T>,
}

impl<T: Real> Pass<T> for Apply<T> {
    type Summary = Patch<T>;

    fn cut(&self) -> Cut {
        self.side.cut()
    }

    fn map(&self, block: &Block<T>, _: &mut State<T>) -> Patch<T> {
        let rows = self.side.with_block(block, |columns| multiply(&columns.t(), &self.vectors));
        Patch::new(block, rows.into_dyn(), |axis| (axis == 0).then_some(self.side.mode))
    }
}

impl Keep {
    /// How many of the squared singular values to keep, and the sum of the others.
    pub fn split(self, squares: &Array1<f64>) -> (usize, f64) {
        let mut tails = vec![0.0; squares.len() + 1];
        for (k, square) in squares.iter().enumerate().rev() {
            tails[k] = tails[k + 1] + square.max(0.0);
        }
        let rank = match self {
            Self::Rank(rank) => rank.min(squares.len()),
            Self::AllBut(budget) => tails.partition_point(|&tail| tail > budget).max(1),
        };
        (rank, tails[rank])
    }

    /// Whether a Gram matrix of precision `epsilon` resolves all that this choice depends on.
    fn is_resolved(self, squares: &Array1<f64>, epsilon: f64) -> bool {
        let smallest = match self {
            Self::Rank(_) => squares[self.split(squares).0 - 1],
            Self::AllBut(budget) => budget,
        };
        smallest >= epsilon.sqrt() * squares[0]
    }
}

/// The leading left singular vectors of the unfolding along `mode`, and the sum of the squared singular values left out.
///
/// Takes the cheapest route that keeps enough digits: a Gram matrix in the data's precision, then one in
/// double precision, then QR.
pub fn mode_basis<T: Real>(
    runner: &mut Runner<T>,
    mode: usize,
    keep: Keep,
    observer: &mut dyn Observer,
) -> Result<(Array2<f64>, f64)> {
    let shape = runner.shape();
    let side =
        ShortSide { mode, order: shape.len(), transposed: shape[mode] > shape.iter().product::<usize>() / shape[mode] };
    let mut squares = eigh(&matrix(runner.run(&Gram { side, in_double: false }, observer)?))?;
    if !keep.is_resolved(&squares.values, T::EPSILON) {
        if T::EPSILON > f64::EPSILON {
            squares = eigh(&matrix(runner.run(&Gram { side, in_double: true }, observer)?))?;
        }
        if !keep.is_resolved(&squares.values, f64::EPSILON) {
            let triangle = runner.run(&Triangle(side), observer)?.0?;
            let Spectrum { values, vectors } = left_singular(&triangle.t(), usize::MAX)?;
            squares = Spectrum { values: values.powi(2), vectors };
        }
    }
    let (rank, discarded) = keep.split(&squares.values);
    let vectors = squares.vectors.slice(s![.., ..rank]);
    if !side.transposed {
        return Ok((vectors.to_owned(), discarded));
    }
    let scaled = matrix(runner.run(&Apply { side, vectors: cast(&vectors) }, observer)?);
    Ok((orthonormalize(&scaled)?, discarded))
}

/// The same for data whose many holes read as zero.
///
/// Two entries are both observed far more seldom than one is, which leaves the diagonal much too large. Scaled
/// back, it no longer draws the vectors towards single slices (Lounici 2014).
pub fn sparse_mode_basis<T: Real>(
    runner: &mut Runner<T>,
    mode: usize,
    rank: usize,
    observer: &mut dyn Observer,
) -> Result<Array2<f64>> {
    let side = ShortSide { mode, order: runner.shape().len(), transposed: false };
    let mut products = matrix(runner.run(&Gram { side, in_double: false }, observer)?);
    products.diag_mut().mapv_inplace(|square| square * runner.data.fraction());
    Ok(eigh(&products)?.leading(rank).vectors)
}
