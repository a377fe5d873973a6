//! The fitted multifactor model.

use std::sync::OnceLock;

use ndarray::Array2;
use serde::{Deserialize, Serialize};

use super::encoder::Encoder;
use super::matcher::Matcher;
use super::response::ProjectionTensor;
use super::{Cleaner, MultifactorOptions, MultifactorReport};
use crate::Result;
use crate::error::{ensure, ensure_shape};
use crate::label::Factor;

/// The model holds a few samples × samples matrices, of 3.2 GB each at this size.
const MOST_SAMPLES: usize = 20_000;

/// A multilinear model of samples that vary by labelled factors: TensorFaces, MICA, SPMA or, by default, CSMA.
///
/// Combinations of labels may be absent or repeated, and samples may have holes and outliers. Samples of
/// shape height × width or height × width × channels are treated as pictures.
///
/// ```
/// use polyad::label::Factor;
/// use polyad::multifactor::{Multifactor, MultifactorOptions};
/// use polyad::ndarray::{Axis, stack};
/// use polyad::{Observed, Silent, synthetic::Head};
///
/// let heads: Vec<Head> = (0..3).map(Head::random).collect();
/// let cells: Vec<(i64, i64)> = (0..3).flat_map(|person| [-40, 0, 40].map(|light| (person, light))).collect();
/// let pictures: Vec<_> = cells.iter().map(|&(person, light)| heads[person as usize].render(32, 0.0, [light as f64, 10.0])).collect();
/// let gallery = stack(Axis(0), &pictures.iter().map(|picture| picture.view()).collect::<Vec<_>>()).unwrap();
/// let factors = [Factor::new("person", cells.iter().map(|cell| cell.0)), Factor::new("light", cells.iter().map(|cell| cell.1))];
/// let model = Multifactor::fit(&Observed::new(gallery.view())?, &factors, &MultifactorOptions::default(), &mut Silent)?;
///
/// let probe = heads[2].render(32, 0.0, [20.0, 0.0]).insert_axis(Axis(0));
/// assert_eq!(model.predict(&Observed::new(probe.view())?, &mut Silent)?[0].levels, [2]);
/// # Ok::<(), polyad::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Multifactor {
    pub(crate) learned: Learned,
    pub(crate) arrays: Arrays,
    /// Made on the first prediction.
    pub(super) prepared: OnceLock<Vec<Prepared>>,
    /// Made on the first multilinear projection.
    pub(super) projection: OnceLock<ProjectionTensor>,
}

/// The arrays of a model.
#[derive(Clone, Debug)]
pub(crate) struct Arrays {
    /// The cleaned samples, one to a row, in the model's unit.
    pub gallery: Array2<f32>,
    pub cleaner: Cleaner,
    pub modes: Vec<Array2<f64>>,
    pub published: Option<Published>,
}

/// What a published method adds.
#[derive(Clone, Debug)]
pub(crate) struct Published {
    /// Values × components.
    pub pixel_basis: Array2<f32>,
    /// The core with its pixel mode multiplied out: one row for each combination of components, in C order.
    pub core: Array2<f32>,
}

/// One front end, the gallery as it sees it, and the matchers of the factors that use it.
#[derive(Clone, Debug)]
pub(super) struct Prepared {
    pub encoder: Encoder,
    pub gallery: Array2<f32>,
    pub matchers: Vec<(Vec<usize>, Matcher)>,
}

/// The part of a model that is not arrays.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Learned {
    pub options: MultifactorOptions,
    pub factors: Vec<Factor>,
    pub sample_shape: Vec<usize>,
    pub unit: f64,
    pub report: MultifactorReport,
}

pub(super) fn ensure_size(samples: usize) -> Result<()> {
    ensure!(
        samples <= MOST_SAMPLES,
        "a multifactor model takes at most {MOST_SAMPLES} samples, not {samples}; enrol fewer of each combination"
    );
    Ok(())
}

impl Multifactor {
    /// Checks that the parts, which may come from a file, fit together.
    pub(crate) fn assemble(learned: Learned, arrays: Arrays) -> Result<Self> {
        let Arrays { gallery, cleaner, modes, published } = &arrays;
        let Learned { factors, options, report, sample_shape, .. } = &learned;
        let values = sample_shape.iter().fold(1usize, |product, &size| product.saturating_mul(size));
        ensure_size(gallery.nrows())?;
        ensure_shape("the gallery", gallery.shape(), &[gallery.nrows().max(1), values.max(1)])?;
        ensure_shape("the basis", cleaner.basis.shape(), &[values, cleaner.basis.ncols().clamp(1, gallery.nrows())])?;
        ensure_shape("the array of deviations", cleaner.deviations.shape(), &[values])?;
        ensure!(
            !factors.is_empty() && report.chosen.len() == factors.len() && modes.len() == factors.len(),
            "each factor needs its hyperparameters and its mode matrix"
        );
        options.validate(factors)?;
        for (factor, matrix) in factors.iter().zip(modes) {
            factor.validate(gallery.nrows())?;
            ensure_shape(
                "a mode matrix",
                matrix.shape(),
                &[factor.levels.len(), matrix.ncols().clamp(1, factor.levels.len())],
            )?;
        }
        let scarce = report.scarce.as_ref().map_or(&[][..], |scarce| &scarce.levels);
        ensure!(scarce.iter().all(|&level| level < factors[0].levels.len()), "a scarce level does not exist");
        ensure!(published.is_some() == options.published, "a published model, and no other, has a core");
        if let Some(Published { pixel_basis, core }) = published {
            let components = modes.iter().fold(1usize, |product, matrix| product.saturating_mul(matrix.ncols()));
            ensure_shape("the core", core.shape(), &[components, values])?;
            ensure_shape("the pixel basis", pixel_basis.shape(), &[values, pixel_basis.ncols()])?;
        }
        Ok(Self { learned, arrays, prepared: OnceLock::new(), projection: OnceLock::new() })
    }

    /// The factors, with their levels.
    pub fn factors(&self) -> &[Factor] {
        &self.learned.factors
    }

    /// For each factor, levels × components, with the strongest first. The columns are of unit length, and orthogonal
    /// unless ICA turned them.
    pub fn mode_matrices(&self) -> &[Array2<f64>] {
        &self.arrays.modes
    }

    /// For a published method, its pixel basis U as values × components, with columns like those of a mode matrix.
    /// Unless [`MultifactorOptions::components`] cuts that mode, these are only its leading columns.
    pub fn pixel_basis(&self) -> Option<&Array2<f32>> {
        self.arrays.published.as_ref().map(|published| &published.pixel_basis)
    }

    /// The shape of one sample.
    pub fn sample_shape(&self) -> &[usize] {
        &self.learned.sample_shape
    }

    /// The options that it was fitted with.
    pub fn options(&self) -> &MultifactorOptions {
        &self.learned.options
    }

    /// What the fit found and chose.
    pub fn report(&self) -> &MultifactorReport {
        &self.learned.report
    }
}
