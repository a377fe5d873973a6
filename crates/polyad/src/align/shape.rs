//! One shape, and the transform that brings a reference nearest to it.

use ndarray::{Array1, Array2, ArrayView2, Axis};
use polyad_linalg::{Cholesky, Spectrum, gram, left_singular, multiply, orthonormalize};
use serde::{Deserialize, Serialize};

use crate::Result;

/// A shape is flat in a direction in which it extends by under this share of its length.
const FLAT: f64 = 1e-9;
/// A ridge near the rounding of the trace, which lets a flat reference be solved.
const RIDGE: f64 = 1e-14;

/// What may differ between shapes that count as the same.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Motion {
    /// Position and rotation.
    Rigid,
    /// Those, and size.
    #[default]
    Similarity,
    /// Any linear map, and position.
    Affine,
}

/// The points of a shape that are visible.
#[derive(Clone, Debug)]
pub struct Shape {
    /// Which points they are.
    pub visible: Vec<usize>,
    /// One row for each.
    pub points: Array2<f64>,
}

/// The map p ↦ p · `matrix` + `offset`.
#[derive(Clone, Debug)]
pub struct Transform {
    pub matrix: Array2<f64>,
    pub offset: Array1<f64>,
}

impl Transform {
    pub fn apply(&self, points: ArrayView2<f64>) -> Array2<f64> {
        multiply(&points, &self.matrix) + &self.offset
    }

    /// The points that it maps nearest to these.
    pub fn undo(&self, points: ArrayView2<f64>) -> Result<Array2<f64>> {
        let mut undone = multiply(&(&points - &self.offset), &self.matrix.t());
        Cholesky::ridged(&gram(&self.matrix), 0.0)?.solve_rows(undone.view_mut());
        Ok(undone)
    }
}

/// The points less their mean, and the mean.
pub fn centred(points: ArrayView2<f64>) -> (Array2<f64>, Array1<f64>) {
    let mean = points.sum_axis(Axis(0)) / points.nrows().max(1) as f64;
    (&points - &mean, mean)
}

/// Orthonormal columns that span the coordinates of the points and the constant.
pub fn affine_span(points: ArrayView2<f64>) -> Result<Array2<f64>> {
    let Spectrum { values, vectors } = left_singular(&centred(points).0, usize::MAX)?;
    let rank = values.iter().filter(|&&value| value > FLAT * values[0]).count().min(points.nrows() - 1);
    let constant = Array2::from_elem((points.nrows(), 1), (points.nrows() as f64).sqrt().recip());
    Ok(ndarray::concatenate![Axis(1), constant, vectors.slice(ndarray::s![.., ..rank])])
}

/// The orthogonal matrix nearest to a square one; without `reflect`, the nearest rotation.
pub fn nearest_orthogonal(matrix: ArrayView2<f64>, reflect: bool) -> Result<Array2<f64>> {
    let left = left_singular(&matrix, usize::MAX)?.vectors;
    let scaled = multiply(&matrix.t(), &left);
    let mut right = orthonormalize(&scaled)?;
    right *= &(&right * &scaled).sum_axis(Axis(0)).mapv(|size| if size < 0.0 { -1.0 } else { 1.0 });
    if !reflect && is_mirrored(multiply(&left, &right.t())) {
        right.column_mut(matrix.ncols() - 1).mapv_inplace(|value| -value);
    }
    Ok(multiply(&left, &right.t()))
}

/// Whether the determinant is negative.
pub fn is_mirrored(mut matrix: Array2<f64>) -> bool {
    let size = matrix.nrows();
    let mut mirrored = false;
    for step in 0..size {
        let pivot =
            (step..size).fold(step, |a, b| if matrix[[b, step]].abs() > matrix[[a, step]].abs() { b } else { a });
        (0..size).for_each(|column| matrix.swap([step, column], [pivot, column]));
        let row = matrix.row(step).to_owned();
        mirrored ^= (pivot != step) ^ (row[step] < 0.0);
        for below in step + 1..size {
            let share = matrix[[below, step]] / row[step];
            matrix.row_mut(below).scaled_add(-share, &row);
        }
    }
    mirrored
}

impl Shape {
    /// The rows of `all` that belong to the visible points.
    pub fn among(&self, all: &Array2<f64>) -> Array2<f64> {
        Array2::from_shape_fn((self.visible.len(), all.ncols()), |(point, axis)| all[[self.visible[point], axis]])
    }

    /// Adds one row for each visible point to the rows of `all`.
    pub fn add_to(&self, all: &mut Array2<f64>, rows: &Array2<f64>) {
        self.visible.iter().zip(rows.rows()).for_each(|(&point, row)| all.row_mut(point).scaled_add(1.0, &row));
    }

    /// Whether it has more points than an affine map fits exactly.
    pub fn is_informative(&self) -> bool {
        self.points.nrows() > self.points.ncols() + 1
    }

    /// The transform that takes `reference` nearest to this shape (Umeyama 1991, unless it is affine).
    pub fn fit(&self, reference: &Array2<f64>, motion: Motion, reflect: bool) -> Result<Transform> {
        let (from, start) = centred(self.among(reference).view());
        let (to, end) = centred(self.points.view());
        let mut matrix = multiply(&from.t(), &to);
        if motion == Motion::Affine {
            let scatter = gram(&from.t());
            Cholesky::ridged(&scatter, RIDGE * scatter.diag().sum())?.solve_rows(matrix.view_mut().reversed_axes());
        } else {
            let turn = nearest_orthogonal(matrix.view(), reflect)?;
            let size = (&turn * &matrix).sum() / from.pow2().sum();
            matrix = turn * if motion == Motion::Similarity && size.is_normal() { size.abs() } else { 1.0 };
        }
        Ok(Transform { offset: end - start.dot(&matrix), matrix })
    }

    /// What the transformed reference leaves of this shape.
    pub fn residual(&self, reference: &Array2<f64>, transform: &Transform) -> Array2<f64> {
        &self.points - transform.apply(self.among(reference).view())
    }
}

/// Each shape's transform, and the sum of the squared residuals.
pub fn fit_all(
    shapes: &[Shape],
    reference: &Array2<f64>,
    motion: Motion,
    reflect: bool,
) -> Result<(Vec<Transform>, f64)> {
    let transforms = shapes.iter().map(|shape| shape.fit(reference, motion, reflect)).collect::<Result<Vec<_>>>()?;
    let cost = shapes.iter().zip(&transforms).map(|(shape, own)| shape.residual(reference, own).pow2().sum()).sum();
    Ok((transforms, cost))
}

#[cfg(test)]
mod tests {
    use ndarray::array;

    use super::*;

    #[test]
    fn the_nearest_rotation_gives_up_the_weakest_direction() {
        let mirrored = array![[3.0, 0.0], [0.0, -0.5]];
        let nearest = |reflect| nearest_orthogonal(mirrored.view(), reflect).unwrap();
        assert!((nearest(true) - array![[1.0, 0.0], [0.0, -1.0]]).abs().sum() < 1e-12);
        assert!((nearest(false) - Array2::<f64>::eye(2)).abs().sum() < 1e-12);
    }
}
