//! Generalised Procrustes analysis.

use ndarray::{Array2, Array3, Axis, Ix3};
use polyad_linalg::{Real, cast, multiply};
use serde::{Deserialize, Serialize};

use super::shape::{Motion, Shape, Transform, centred, fit_all, nearest_orthogonal};
use super::{alternating, stratified};
use crate::error::ensure;
use crate::solve::{Observer, Report, Step, Stopping, Warning};
use crate::{Observed, Result};

/// The closed form takes the eigenvectors of a points × points matrix; with more points it is passed over.
const CLOSED_FORM_POINTS: usize = 1024;
const MOST_DIMENSIONS: usize = 256;
/// The defaults of [`ProcrustesOptions::stopping`].
const TOLERANCE: f64 = 1e-10;
const ITERATIONS: usize = 1000;
/// A change in the cost under this share of the shapes' energy is rounding: about (500 ε)².
const ROUNDING: f64 = 1e-26;

/// How [`procrustes`] looks for the reference.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ProcrustesMethod {
    /// From the closed-form affine solution, where the shapes determine it. Affine fits are refined by Gauss–Newton.
    #[default]
    Stratified,
    /// From the fullest shape, by fitting the transforms and the reference in turn.
    Alternating,
}

/// Options of [`procrustes`].
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ProcrustesOptions {
    /// What may differ between the shapes.
    pub motion: Motion,
    /// Whether a rigid or similarity transform may mirror. An affine one always may.
    pub reflect: bool,
    /// How the reference is looked for.
    pub method: ProcrustesMethod,
    /// By default, a tolerance of 1e-10 of the cost and at most 1,000 iterations.
    pub stopping: Stopping,
}

/// Shapes in one frame: shape i ≈ `reference` · `matrices[i]` + `offsets[i]`.
#[derive(Clone, Debug, PartialEq)]
pub struct Aligned {
    /// Points × dimensions: centred, and of the shapes' mean size and direction. NaN for a point that no shape has.
    pub reference: Array2<f64>,
    /// Each shape with its transform undone. Missing points stay NaN.
    pub shapes: Array3<f64>,
    /// Shapes × dimensions × dimensions. NaN for a shape with too few points to fix its transform.
    pub matrices: Array3<f64>,
    /// Shapes × dimensions.
    pub offsets: Array2<f64>,
    /// How the fit went. The error is relative to the centred shapes.
    pub report: Report,
}

/// The reference S and the transforms that minimise Σᵢ ‖Xᵢ − S·Aᵢ − bᵢ‖² over the visible points.
///
/// `data` is shapes × points × dimensions. A point with a missing coordinate is missing.
///
/// ```
/// use polyad::align::{ProcrustesOptions, procrustes};
/// use polyad::{Observed, Silent, ndarray::array};
///
/// let shapes = array![[[0.0, 0.0], [2.0, 0.0], [0.0, 1.0]], [[5.0, 5.0], [5.0, 9.0], [3.0, 5.0]]];
/// let aligned = procrustes(&Observed::new(shapes.view())?, &ProcrustesOptions::default(), &mut Silent)?;
/// assert!(aligned.report.relative_error < 1e-12);
/// # Ok::<(), polyad::Error>(())
/// ```
///
/// # Errors
/// If the data is not of order 3 or has over 256 dimensions, or the shapes share too few points to be put together.
pub fn procrustes<T: Real>(
    data: &Observed<T>,
    options: &ProcrustesOptions,
    observer: &mut dyn Observer,
) -> Result<Aligned> {
    let shape = data.shape();
    ensure!(
        shape.len() == 3,
        "shapes must be given as shapes × points × dimensions, not in an array of shape {shape:?}"
    );
    ensure!(shape[2] <= MOST_DIMENSIONS, "a point may have at most {MOST_DIMENSIONS} dimensions, not {}", shape[2]);
    options.stopping.validate()?;
    let all: Array3<f64> = cast(&data.with_nan(0..shape[0]).into_dimensionality::<Ix3>().expect("just checked"));
    aligned(all / data.unit(), data.unit(), options, observer)
}

fn aligned(all: Array3<f64>, unit: f64, options: &ProcrustesOptions, observer: &mut dyn Observer) -> Result<Aligned> {
    let (count, points, dimensions) = all.dim();
    let &ProcrustesOptions { motion, reflect, .. } = options;
    let visible = all.map_axis(Axis(2), |point| !point.sum().is_nan());
    let needed = (dimensions + usize::from(motion == Motion::Affine)).min(points);
    let (usable, unusable): (Vec<usize>, Vec<usize>) =
        (0..count).partition(|&shape| visible.row(shape).iter().filter(|&&visible| visible).count() >= needed);
    ensure!(!usable.is_empty(), "no shape has the {needed} whole points that fix a transform");
    let (seen, unseen): (Vec<usize>, Vec<usize>) =
        (0..points).partition(|&point| usable.iter().any(|&shape| visible[[shape, point]]));
    let shape = |&shape: &usize| {
        let own: Vec<usize> = (0..seen.len()).filter(|&k| visible[[shape, seen[k]]]).collect();
        Shape {
            points: Array2::from_shape_fn((own.len(), dimensions), |(k, axis)| all[[shape, seen[own[k]], axis]]),
            visible: own,
        }
    };
    let shapes: Vec<Shape> = usable.iter().map(shape).collect();
    let (reference, mut report) = reference(&shapes, seen.len(), options, observer)?;
    let reference = in_the_mean_frame(&shapes, &reference, options)?;
    report.warnings.extend((!unusable.is_empty()).then_some(Warning::TooFewPoints { shapes: unusable, needed }));
    report.warnings.extend((!unseen.is_empty()).then_some(Warning::EmptySlices { mode: 1, indices: unseen }));

    let mut result = Aligned {
        reference: Array2::from_elem((points, dimensions), f64::NAN),
        shapes: Array3::from_elem(all.dim(), f64::NAN),
        matrices: Array3::from_elem((count, dimensions, dimensions), f64::NAN),
        offsets: Array2::from_elem((count, dimensions), f64::NAN),
        report,
    };
    seen.iter().zip(reference.rows()).for_each(|(&point, row)| result.reference.row_mut(point).assign(&(&row * unit)));
    for (position, shape) in usable.into_iter().zip(&shapes) {
        let transform = shape.fit(&reference, motion, reflect)?;
        for (&point, row) in shape.visible.iter().zip(transform.undo(shape.points.view())?.rows()) {
            result.shapes.slice_mut(ndarray::s![position, seen[point], ..]).assign(&(&row * unit));
        }
        result.matrices.index_axis_mut(Axis(0), position).assign(&transform.matrix);
        result.offsets.row_mut(position).assign(&(transform.offset * unit));
    }
    Ok(result)
}

/// The reference of shapes that together have all of so many points.
pub(crate) fn reference(
    shapes: &[Shape],
    points: usize,
    options: &ProcrustesOptions,
    observer: &mut dyn Observer,
) -> Result<(Array2<f64>, Report)> {
    let &ProcrustesOptions { motion, reflect, method, stopping } = options;
    let stratified = method == ProcrustesMethod::Stratified;
    let closed = (stratified && points <= CLOSED_FORM_POINTS).then(|| stratified::closed_form(shapes, points));
    let closed = closed.transpose()?.flatten();
    let newton = closed.is_some() && motion == Motion::Affine;
    let mut reference = match closed {
        Some(affine) if newton => affine,
        Some(affine) => stratified::upgraded(shapes, &affine)?,
        None => alternating::start(shapes, points, motion, reflect)?,
    };
    let total =
        shapes.iter().map(|shape| centred(shape.points.view()).0.pow2().sum()).sum::<f64>().max(f64::MIN_POSITIVE);
    let (mut transforms, mut cost) = fit_all(shapes, &reference, motion, reflect)?;
    let mut report = stopping.iterate(ITERATIONS, observer, |_| {
        let before = cost;
        reference = if newton {
            stratified::gauss_newton(shapes, &reference, &transforms, cost)?
        } else {
            alternating::best_reference(shapes, &transforms, points)?
        };
        (transforms, cost) = fit_all(shapes, &reference, motion, reflect)?;
        let converged = before - cost <= stopping.tolerance.unwrap_or(TOLERANCE) * cost + ROUNDING * total;
        Ok(Step { error: (cost / total).sqrt(), converged })
    })?;
    report.relative_error = (cost / total).sqrt();
    Ok((reference, report))
}

/// The reference, centred, and sized and turned so that the mean transform is nearest to none.
fn in_the_mean_frame(shapes: &[Shape], reference: &Array2<f64>, options: &ProcrustesOptions) -> Result<Array2<f64>> {
    let &ProcrustesOptions { motion, reflect, .. } = options;
    let mut reference = centred(reference.view()).0;
    if motion == Motion::Affine {
        reference = stratified::upgraded(shapes, &reference)?;
    }
    let transforms = fit_all(shapes, &reference, motion, reflect)?.0;
    let mut turns = Array2::zeros(transforms[0].matrix.dim());
    let mut sizes = 0.0;
    for Transform { matrix, .. } in &transforms {
        let size = (matrix.pow2().sum() / matrix.nrows() as f64).sqrt();
        turns.scaled_add(size.max(f64::MIN_POSITIVE).recip(), matrix);
        sizes += size;
    }
    Ok(multiply(&reference, &nearest_orthogonal(turns.view(), reflect)?) * (sizes / shapes.len() as f64))
}
