//! Ordinary generalised Procrustes (Gower 1975): transforms and reference, each in turn.

use ndarray::{Array2, Array3, Axis};
use polyad_linalg::{Cholesky, gram, multiply};

use super::shape::{Motion, Shape, Transform, centred};
use crate::Result;
use crate::error::ensure;

/// The fullest shape, with the points that it lacks brought in from the shapes that overlap it most.
pub fn start(shapes: &[Shape], points: usize, motion: Motion, reflect: bool) -> Result<Array2<f64>> {
    let dimensions = shapes[0].points.ncols();
    let mut reference = Array2::zeros((points, dimensions));
    let mut known = vec![false; points];
    let mut first = true;
    while let Some(unknown) = known.iter().position(|known| !known) {
        let shared =
            |shape: &Shape| -> Vec<usize> { (0..shape.visible.len()).filter(|&k| known[shape.visible[k]]).collect() };
        let next = shapes
            .iter()
            .filter(|shape| shape.visible.iter().any(|&point| !known[point]))
            .max_by_key(|shape| (shared(shape).len(), shape.visible.len()))
            .expect("every point is in some shape");
        let shared = shared(next);
        let needed = dimensions + usize::from(motion == Motion::Affine);
        ensure!(
            first || shared.len() >= needed,
            "point {unknown} cannot be placed: no shape that has it shares {needed} points with the others"
        );
        let placed = if std::mem::take(&mut first) {
            centred(next.points.view()).0
        } else {
            let visible = shared.iter().map(|&k| next.visible[k]).collect();
            let overlap = Shape { visible, points: next.points.select(Axis(0), &shared) };
            overlap.fit(&reference, motion, reflect)?.undo(next.points.view())?
        };
        for (&point, row) in next.visible.iter().zip(placed.rows()) {
            if !std::mem::replace(&mut known[point], true) {
                reference.row_mut(point).assign(&row);
            }
        }
    }
    Ok(reference)
}

/// The reference that these transforms take nearest to their shapes.
pub fn best_reference(shapes: &[Shape], transforms: &[Transform], points: usize) -> Result<Array2<f64>> {
    let dimensions = shapes[0].points.ncols();
    let mut reference = Array2::zeros((points, dimensions));
    let mut normals = Array3::zeros((points, dimensions, dimensions));
    for (shape, Transform { matrix, offset }) in shapes.iter().zip(transforms) {
        shape.add_to(&mut reference, &multiply(&(&shape.points - offset), &matrix.t()));
        let normal = gram(matrix);
        shape.visible.iter().for_each(|&point| normals.index_axis_mut(Axis(0), point).scaled_add(1.0, &normal));
    }
    for (point, normal) in reference.axis_chunks_iter_mut(Axis(0), 1).zip(normals.outer_iter()) {
        Cholesky::ridged(&normal, 0.0)?.solve_rows(point);
    }
    Ok(reference)
}
