//! The rules that name a sample's factors. All work on inner products with the gallery, never on pixels.

use ndarray::{Array2, ArrayView2, Axis};
use polyad_linalg::{Cholesky, multiply, threads};
use serde::{Deserialize, Serialize};

use super::projection::Projector;
use super::{Factor, Reader};
use crate::Result;

/// How a sample is matched to the levels of a factor.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Rule {
    /// Person-specific TensorFaces: the score is the share of the sample that the level's own samples can explain.
    Subspace,
    /// Multilinear projection (Vasilescu and Terzopoulos 2007), with a ridge: the sample is fitted by one
    /// coefficient vector for each factor at once. The score is a vector's cosine with the level.
    Projection,
    /// The projection's response tensor summed over the other factors, without forcing it to rank one.
    Response,
}

impl Rule {
    /// The plainest first.
    pub(crate) const ALL: [Self; 3] = [Self::Subspace, Self::Projection, Self::Response];

    /// The ridges that are worth trying, the usual one first.
    pub(crate) fn ridges(self) -> &'static [f64] {
        match self {
            Self::Subspace => &[0.01, 0.3, 1e-4],
            Self::Projection => &[0.01],
            Self::Response => &[0.1],
        }
    }
}

/// A rule made ready for one gallery.
#[derive(Clone, Debug)]
pub enum Matcher {
    /// For each factor and level, its samples and the inverse Cholesky factor of their Gram matrix.
    Subspace(Vec<Vec<(Vec<usize>, Array2<f64>)>>),
    Projection(Box<Projector>),
    /// For each factor, the weights that give the sums straight from the inner products.
    Response(Vec<Array2<f64>>),
}

impl Matcher {
    /// Prepares a reader's rule to name the factors `wanted`, from the inner products of the gallery's unit vectors.
    pub fn new(reader: &Reader, products: ArrayView2<f64>, factors: &[Factor], wanted: &[usize]) -> Result<Self> {
        let variance = products.diag().sum() / products.nrows() as f64 - products.sum() / products.len() as f64;
        // The products come from single precision; a smaller ridge would amplify their rounding.
        let ridge = (reader.ridge * variance).max(1e-6);
        Ok(match reader.rule {
            Rule::Subspace => {
                let level = |members: Vec<usize>| {
                    let own = submatrix(products, members.iter().copied(), &members);
                    Ok((members, Cholesky::ridged(&own, ridge)?.inverse_factor()))
                };
                let levels = |&factor: &usize| {
                    threads::collect(factors[factor].members().into_iter(), level).into_iter().collect()
                };
                Self::Subspace(wanted.iter().map(levels).collect::<Result<_>>()?)
            }
            Rule::Projection => Self::Projection(Box::new(Projector::new(products, factors, wanted, ridge)?)),
            Rule::Response => {
                let inverse = Cholesky::ridged(&products, ridge)?;
                let weights = |&factor: &usize| {
                    let Factor { levels, samples, .. } = &factors[factor];
                    let mut weights = Array2::from_shape_fn((levels.len(), samples.len()), |(level, sample)| {
                        f64::from(samples[sample] == level)
                    });
                    inverse.solve_rows(weights.view_mut());
                    weights
                };
                Self::Response(wanted.iter().map(weights).collect())
            }
        })
    }

    /// For each wanted factor, probes × levels, from the probes' inner products with the gallery. Higher is better.
    pub fn scores(&self, products: ArrayView2<f64>) -> Vec<Array2<f64>> {
        match self {
            Self::Subspace(factors) => {
                let scores = |levels: &Vec<(Vec<usize>, Array2<f64>)>| {
                    let mut scores = Array2::zeros((products.nrows(), levels.len()));
                    for ((members, inverse), mut scores) in levels.iter().zip(scores.columns_mut()) {
                        let own = submatrix(products, 0..products.nrows(), members);
                        scores.assign(&multiply(&own, &inverse.t()).mapv_into(|value| value * value).sum_axis(Axis(1)));
                    }
                    scores
                };
                factors.iter().map(scores).collect()
            }
            Self::Projection(projector) => projector.cosines(products),
            Self::Response(factors) => factors.iter().map(|weights| multiply(&products, &weights.t())).collect(),
        }
    }
}

/// The position of the first highest score.
pub fn best(scores: ndarray::ArrayView1<f64>) -> usize {
    (0..scores.len()).fold(0, |best, level| if scores[level] > scores[best] { level } else { best })
}

/// The entries of `matrix` in these rows and columns.
pub fn submatrix(
    matrix: ArrayView2<f64>,
    rows: impl ExactSizeIterator<Item = usize>,
    columns: &[usize],
) -> Array2<f64> {
    let (shape, matrix) = ((rows.len(), columns.len()), matrix.as_standard_layout());
    let (all, mut entries) = (matrix.as_slice().expect("in standard layout"), Vec::with_capacity(shape.0 * shape.1));
    for row in rows.map(|row| &all[row * matrix.ncols()..]) {
        entries.extend(columns.iter().map(|&column| row[column]));
    }
    Array2::from_shape_vec(shape, entries).expect("one entry for each row and column")
}
