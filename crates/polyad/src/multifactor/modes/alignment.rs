//! Local coordinate alignment (Park and Savvides 2010; Luu 2013, §4.4): the reference of a factor's submanifolds.

use ndarray::{Array2, Axis, concatenate, s};
use polyad_linalg::{Spectrum, eigh, multiply, orthonormalize, threads};

use super::{MANY_LEVELS, Mode, ROUNDING};
use crate::align::{Motion, ProcrustesMethod, ProcrustesOptions, Shape, reference};
use crate::error::ensure;
use crate::multifactor::Alignment;
use crate::multifactor::steps::{Action, Log, name_of};
use crate::multifactor::submanifold::Submanifold;
use crate::solve::{Observer, Stopping};
use crate::{Error, Result};

/// A shape needs two more points than dimensions to constrain an affine map, and is aligned from this many on.
const FEWEST_LEVELS: usize = 4;
/// When the alignment stops. Empirical.
const STOPPING: Stopping = Stopping { tolerance: Some(3e-3), max_iterations: Some(30) };
/// The shapes fix a reference well if they give so many equations for each of its unknowns. Empirical.
const EQUATIONS_PER_UNKNOWN: usize = 2;

/// A submanifold's own coordinates ΣVᵀ, about its mean.
fn coordinates(Submanifold { levels, products }: &Submanifold) -> Result<Shape> {
    let means = products.sum_axis(Axis(0)) / levels.len() as f64;
    let centred = products - &means - means.view().insert_axis(Axis(1)) + means.sum() / levels.len() as f64;
    let Spectrum { values, vectors } = eigh(&centred)?;
    let solid = values.iter().filter(|&&value| value > ROUNDING * products.diag().sum()).count();
    // With more dimensions, an affine map would fit any reference.
    let rank = solid.min(levels.len().saturating_sub(2));
    Ok(Shape { visible: levels.clone(), points: &vectors.slice(s![.., ..rank]) * &values.slice(s![..rank]).sqrt() })
}

impl Mode<'_> {
    /// The most dimensions of a reference that the submanifolds fix well, with the points that they lack.
    pub fn supported_dimensions(&self) -> usize {
        let is_fixed = |&dimensions: &usize| {
            let equations: usize = self.groups.iter().map(|group| group.len().saturating_sub(dimensions + 1)).sum();
            equations >= EQUATIONS_PER_UNKNOWN * (self.levels() - dimensions - 1)
        };
        (1..self.levels().saturating_sub(1)).rev().find(is_fixed).unwrap_or(1)
    }

    /// Replaces the columns by a constant one and the Procrustes reference of the submanifolds, if they give one.
    /// Unless there is a rank, it has at most `most` dimensions.
    pub fn align(
        &mut self,
        alignment: Alignment,
        most: usize,
        log: &mut Log,
        observer: &mut dyn Observer,
    ) -> Result<()> {
        let (motion, method) = match alignment {
            Alignment::None => return Ok(()),
            Alignment::Procrustes => (Motion::Similarity, ProcrustesMethod::Alternating),
            Alignment::Stratified => (Motion::Affine, ProcrustesMethod::Stratified),
        };
        let options = ProcrustesOptions { motion, method, stopping: STOPPING, reflect: true };
        let found = self.shapes(most).and_then(|shapes| reference(&shapes, self.levels(), &options, observer));
        let (reference, report) = match found {
            Err(Error::Invalid(reason)) => {
                log.skip(Action::Align, self.name(), reason);
                return Ok(());
            }
            found => found?,
        };
        let all = orthonormalize(&concatenate![Axis(1), Array2::ones((self.levels(), 1)), reference])?;
        let (constant, rest) = all.view().split_at(Axis(1), 1);
        let by_strength = eigh(&multiply(&multiply(&rest.t(), &self.covariance), &rest))?.vectors;
        self.columns = concatenate![Axis(1), constant, multiply(&rest, &by_strength)];
        self.misfit = Some(report.relative_error);
        let note = format!("{}, rank {}, relative error {:.3}", name_of(alignment), all.ncols(), report.relative_error);
        log.ran(Action::Align, self.name(), note);
        Ok(())
    }

    /// The shapes to align, all of the same dimensions. The error says why there are none.
    fn shapes(&self, most: usize) -> Result<Vec<Shape>> {
        let levels = self.levels();
        ensure!(
            (FEWEST_LEVELS..=MANY_LEVELS).contains(&levels),
            "it takes from {FEWEST_LEVELS} to {MANY_LEVELS} levels, not {levels}"
        );
        ensure!(self.submanifolds.len() > 1, "no other factor varies, so there is one shape only");
        let mut shapes =
            threads::collect(self.submanifolds.iter(), coordinates).into_iter().collect::<Result<Vec<_>>>()?;
        let mut ranks: Vec<usize> = shapes.iter().map(|shape| shape.points.ncols()).collect();
        ranks.sort_unstable();
        let dimensions = self.rank.map_or(ranks[ranks.len() * 3 / 4].min(most), |rank| rank - 1);
        ensure!(dimensions > 0, "the shapes would have no dimensions");
        shapes.retain(|shape| shape.points.ncols() >= dimensions);
        let mut seen = vec![false; levels];
        for shape in &mut shapes {
            shape.points.slice_collapse(s![.., ..dimensions]);
            shape.visible.iter().for_each(|&level| seen[level] = true);
        }
        ensure!(
            shapes.len() > 1 && !seen.contains(&false),
            "too few shapes have {dimensions} dimensions and the {} points that those need; lower the rank",
            dimensions + 2
        );
        Ok(shapes)
    }
}
