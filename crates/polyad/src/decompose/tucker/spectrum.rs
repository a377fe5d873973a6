//! The leading singular vectors of one unfolding, without making the unfolding.

use ndarray::{Array1, Array2, ArrayRef2, Axis, CowArray, Ix2, concatenate};
use polyad_linalg::{
    NoConvergence, Real, Spectrum, cast, eigh, gram, left_singular, multiply, orthonormalize, triangle,
};
use serde::{Deserialize, Serialize};

use super::lanczos::Lanczos;
use crate::Result;
use crate::decompose::passes::matrix;
use crate::solve::Observer;
use crate::tensor::pass::{Block, Cut, Merge, Pass, Patch, State};
use crate::tensor::runner::Runner;
use crate::tensor::{inverse_order, memory_order, unfolded};

// Which route is quicker was measured on square, tall and wide matrices.
/// A Gram matrix is cheap if the long side is at most the first number, or if the short side is at most the second and
/// the long side is the third times that.
const CHEAP_GRAM: [usize; 3] = [500, 1000, 10];
/// Lanczos is tried if the short side exceeds the first number plus the second for each vector wanted: to rounding, and
/// to [`LANCZOS_TOLERANCE`].
const EXACT_LANCZOS: [usize; 2] = [256, 12];
const ROUGH_LANCZOS: [usize; 2] = [124, 5];
const LANCZOS_TOLERANCE: f64 = 1e-4;
/// To rounding, it gives up at a basis this many times smaller than the short side.
const SIDE_PER_BASIS: usize = 4;
/// A rough eigenvalue is trusted above so many rounding errors of the largest.
const ROUNDING_ERRORS: f64 = 100.0;

/// How much of a mode to keep.
#[derive(Clone, Copy)]
pub enum Keep {
    Rank(usize),
    /// As few vectors as leave out at most this sum of squares.
    AllBut(f64),
}

/// How well singular vectors are wanted.
#[derive(Clone, Copy)]
pub enum Accuracy {
    Rounding,
    /// To 1e-5 of the sum of squares that they hold, where that is quicker.
    Enough {
        seed: u64,
    },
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

/// Some rows times that Gram matrix.
#[derive(Serialize, Deserialize)]
struct Power {
    side: ShortSide,
    in_double: bool,
    rows: Array2<f64>,
}

impl Power {
    fn of<U: Real>(&self, block: &ArrayRef2<U>) -> Array2<f64> {
        cast(&multiply(&multiply(&cast(&self.rows), block), &block.t()))
    }
}

impl<T: Real> Pass<T> for Power {
    type Summary = Patch<f64>;

    fn cut(&self) -> Cut {
        self.side.cut()
    }

    fn map(&self, block: &Block<T>, _: &mut State<T>) -> Patch<f64> {
        let product =
            self.side.with_block(block, |own| if self.in_double { self.of::<f64>(&cast(&own)) } else { self.of(&own) });
        Patch::new(block, product.into_dyn(), |_| None)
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
    pub fn is_resolved(self, squares: &Array1<f64>, epsilon: f64) -> bool {
        let smallest = match self {
            Self::Rank(_) => squares[self.split(squares).0 - 1],
            Self::AllBut(budget) => budget,
        };
        smallest >= epsilon.sqrt() * squares[0]
    }
}

/// Whether to work in double precision, and the rounding: first in the data's own, and then finer if there is any.
fn precisions<T: Real>() -> impl Iterator<Item = (bool, f64)> {
    [(false, T::EPSILON), (true, f64::EPSILON)].into_iter().take(8 / size_of::<T>())
}

/// The first `count` squared singular values and their vectors on the short side, if they are few of many and settle soon.
fn few_squares<T: Real>(
    runner: &mut Runner<T>,
    side: ShortSide,
    count: usize,
    accuracy: Accuracy,
    observer: &mut dyn Observer,
) -> Result<Option<Spectrum>> {
    let own = runner.shape()[side.mode];
    let total = runner.norm().powi(2);
    let size = own.min(runner.data.entries() / own);
    let long = own.max(runner.data.entries() / own);
    let cheap = long <= CHEAP_GRAM[0] || size <= CHEAP_GRAM[1] && long >= CHEAP_GRAM[2] * size;
    let pays = |[fixed, each]: [usize; 2]| size.saturating_sub(fixed) / each > count;
    let (most, tolerance, seed) = match accuracy {
        Accuracy::Rounding if pays(EXACT_LANCZOS) => (size / SIDE_PER_BASIS, 0.0, 0),
        Accuracy::Enough { seed } if !cheap && pays(ROUGH_LANCZOS) => (size, LANCZOS_TOLERANCE, seed),
        _ => return Ok(None),
    };
    for (in_double, epsilon) in precisions::<T>() {
        let times = |rows: &Array2<f64>, observer: &mut dyn Observer| {
            Ok(matrix(runner.run(&Power { side, in_double, rows: rows.clone() }, observer)?))
        };
        let Some(squares) = Lanczos { size, total, count, most, tolerance, epsilon, seed }.run(times, observer)? else {
            break;
        };
        let least = if tolerance > 0.0 { ROUNDING_ERRORS * epsilon } else { epsilon.sqrt() };
        if squares.values[count - 1] > least * squares.values[0] {
            return Ok(Some(squares));
        }
    }
    Ok(None)
}

/// All squared singular values, by the cheapest route that keeps enough digits: a Gram matrix in the data's
/// precision, then one in double precision, then QR.
fn all_squares<T: Real>(
    runner: &mut Runner<T>,
    side: ShortSide,
    keep: Keep,
    observer: &mut dyn Observer,
) -> Result<Spectrum> {
    for (in_double, epsilon) in precisions::<T>() {
        let squares = eigh(&matrix(runner.run(&Gram { side, in_double }, observer)?))?;
        if keep.is_resolved(&squares.values, epsilon) {
            return Ok(squares);
        }
    }
    let Spectrum { values, vectors } = left_singular(&runner.run(&Triangle(side), observer)?.0?.t(), usize::MAX)?;
    Ok(Spectrum { values: values.pow2(), vectors })
}

/// The leading singular values and left vectors of the unfolding along `mode`, and the sum of the squares left out.
pub fn mode_spectrum<T: Real>(
    runner: &mut Runner<T>,
    mode: usize,
    keep: Keep,
    accuracy: Accuracy,
    observer: &mut dyn Observer,
) -> Result<(Spectrum, f64)> {
    let shape = runner.shape();
    let side = ShortSide { mode, order: shape.len(), transposed: shape[mode] > runner.data.entries() / shape[mode] };
    let few = if let Keep::Rank(count) = keep { few_squares(runner, side, count, accuracy, observer)? } else { None };
    let (Spectrum { values, mut vectors }, discarded) = match few {
        Some(squares) => {
            let discarded = (runner.norm().powi(2) - squares.values.sum()).max(0.0);
            (squares, discarded)
        }
        None => {
            let squares = all_squares(runner, side, keep, observer)?;
            let (rank, discarded) = keep.split(&squares.values);
            (squares.leading(rank), discarded)
        }
    };
    if side.transposed {
        vectors = orthonormalize(&matrix(runner.run(&Apply { side, vectors: cast(&vectors) }, observer)?))?;
    }
    Ok((Spectrum { values: values.mapv(|square| square.max(0.0).sqrt()), vectors }, discarded))
}

/// Those vectors for data whose many holes read as zero.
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
