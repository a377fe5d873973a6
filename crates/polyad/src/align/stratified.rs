//! Stratified generalised Procrustes (Bartoli, Pizarro and Loog 2013; Luu 2013, §4.4): affine first, in closed form.

use ndarray::{Array2, ArrayView2, s};
use polyad_linalg::{Cholesky, Spectrum, eigh, gram, multiply, orthonormalize};

use super::shape::{Motion, Shape, Transform, affine_span, centred, fit_all, is_mirrored};
use crate::Result;

/// The shapes determine the reference if the next eigenvalue is above this, which is well above rounding.
const EIGENVALUE_GAP: f64 = 1e-9;
// These values are empirical. They set the speed of Gauss–Newton, not its answer.
/// The steps that the backtracking line search tries, and the ratio of each to the last.
const LINE_SEARCH_STEPS: usize = 12;
const BACKTRACK: f64 = 0.3;
/// Conjugate gradients stop after so many steps, or when the squared residual has fallen to this share.
const INNER_ITERATIONS: usize = 20;
const INNER_TOLERANCE: f64 = 1e-2;

/// The reference that minimises the error in its own frame (equation 4.22), if the shapes determine one.
///
/// It is the lowest eigenvectors of Σ(Mᵢ − Pᵢ), where Mᵢ marks the visible points of shape i and Pᵢ projects onto the
/// span of their homogeneous coordinates.
pub fn closed_form(shapes: &[Shape], points: usize) -> Result<Option<Array2<f64>>> {
    let dimensions = shapes[0].points.ncols();
    // The constant vector is always in the null space; this lifts it out.
    let mut misfit = Array2::from_elem((points, points), shapes.len() as f64 / points as f64);
    let mut solid = false;
    let mut seen = vec![false; points];
    for shape in shapes.iter().filter(|shape| shape.is_informative()) {
        let span = affine_span(shape.points.view())?;
        solid |= span.ncols() > dimensions;
        shape.visible.iter().for_each(|&point| seen[point] = true);
        for ((a, b), projected) in gram(&span).indexed_iter() {
            misfit[[shape.visible[a], shape.visible[b]]] += f64::from(a == b) - projected;
        }
    }
    if !solid || seen.contains(&false) {
        return Ok(None);
    }
    let Spectrum { values, vectors } = eigh(&misfit)?;
    let first = points - dimensions;
    Ok((values[first - 1] > EIGENVALUE_GAP).then(|| vectors.slice(s![.., first..]).to_owned()))
}

/// The affine image of `reference` whose transforms are nearest to rotations, by the Cholesky factor of their mean AAᵀ.
pub fn upgraded(shapes: &[Shape], reference: &Array2<f64>) -> Result<Array2<f64>> {
    let transforms = fit_all(shapes, reference, Motion::Affine, true)?.0;
    let sum = summed_squares(&transforms) / shapes.len() as f64;
    // With Σ = LLᵀ, the factor L is ΣL⁻ᵀ.
    let mut upgraded = multiply(reference, &multiply(&sum, &Cholesky::ridged(&sum, 0.0)?.inverse_factor().t()));
    if 2 * transforms.into_iter().filter(|own| is_mirrored(own.matrix.clone())).count() > shapes.len() {
        upgraded.column_mut(0).mapv_inplace(|value| -value);
    }
    Ok(upgraded)
}

fn summed_squares(transforms: &[Transform]) -> Array2<f64> {
    transforms[1..].iter().fold(gram(&transforms[0].matrix), |sum, own| sum + gram(&own.matrix))
}

/// A reference with a lower affine cost (equation 4.20), by one Gauss–Newton step with the transforms projected out.
pub fn gauss_newton(
    shapes: &[Shape],
    reference: &Array2<f64>,
    transforms: &[Transform],
    cost: f64,
) -> Result<Array2<f64>> {
    let mut descent = Array2::zeros(reference.dim());
    let mut parts = Vec::new();
    for (shape, transform) in shapes.iter().zip(transforms).filter(|(shape, _)| shape.is_informative()) {
        shape.add_to(&mut descent, &multiply(&shape.residual(reference, transform), &transform.matrix.t()));
        parts.push((shape, affine_span(shape.among(reference).view())?, gram(&transform.matrix)));
    }
    let curvature = |step: &Array2<f64>| {
        let mut bent = Array2::zeros(step.dim());
        for (shape, span, squares) in &parts {
            let own = multiply(&shape.among(step), squares);
            shape.add_to(&mut bent, &(&own - multiply(span, &multiply(&span.t(), &own))));
        }
        bent
    };
    let mut step = conjugate_gradients(curvature, &Cholesky::ridged(&summed_squares(transforms), 0.0)?, descent.view());
    for _ in 0..LINE_SEARCH_STEPS {
        let retracted = orthonormalize(&centred((reference + &step).view()).0)?;
        if fit_all(shapes, &retracted, Motion::Affine, true)?.1 < cost {
            return Ok(retracted);
        }
        step *= BACKTRACK;
    }
    Ok(reference.clone())
}

/// Roughly solves `curvature`(x) = `right`. Stopping early also keeps the step out of flat directions.
fn conjugate_gradients(
    curvature: impl Fn(&Array2<f64>) -> Array2<f64>,
    preconditioner: &Cholesky,
    right: ArrayView2<f64>,
) -> Array2<f64> {
    let mut solution = Array2::zeros(right.dim());
    let mut direction = Array2::zeros(right.dim());
    let mut left = right.to_owned();
    let mut first = None;
    let mut before = f64::INFINITY;
    for _ in 0..INNER_ITERATIONS {
        let mut preconditioned = left.clone();
        preconditioner.solve_rows(preconditioned.view_mut());
        let size = (&preconditioned * &left).sum();
        if size <= INNER_TOLERANCE * *first.get_or_insert(size) {
            break;
        }
        direction = preconditioned + direction * (size / before);
        let bent = curvature(&direction);
        let length = size / (&bent * &direction).sum();
        if !(length.is_finite() && length > 0.0) {
            break;
        }
        solution.scaled_add(length, &direction);
        left.scaled_add(-length, &bent);
        before = size;
    }
    solution
}
