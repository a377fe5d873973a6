//! Subspace iteration on one factor at a time. No pass gives anything larger than a factor or the core, so it serves
//! the long mode of a tensor that is not in memory, and every mode of a sparse one.

use ndarray::{Array2, ArrayD};
use polyad_linalg::{Real, cast, left_singular, multiply, orthonormalize};
use serde::{Deserialize, Serialize};

use crate::Result;
use crate::decompose::passes::{matrix, project};
use crate::decompose::rank::{Ranks, clamped};
use crate::error::ensure_room;
use crate::solve::Observer;
use crate::solve::random::{Stream, normal, seeded};
use crate::tensor::entries::Entries;
use crate::tensor::pass::{Block, Cut, Pass, Patch, State};
use crate::tensor::runner::Runner;
use crate::tensor::sketch::Project;
use crate::tensor::{Tucker, fold, norm, unfolded};

/// The start has so many components to spare in each mode (Halko, Martinsson and Tropp 2011).
const OVERSAMPLING: usize = 4;
/// Sweeps end when one adds less than this share to the sum of squares that is explained or left, or at the cap.
const TOLERANCE: f64 = 1e-3;
const CAP: usize = 30;

/// The data, contracted with the factors in all modes but one, against the core in all those modes.
#[derive(Serialize, Deserialize)]
pub struct PowerStep<T> {
    others: Project<T>,
    core: ArrayD<T>,
    mode: usize,
}

impl<T: Real> Pass<T> for PowerStep<T> {
    type Summary = Patch<T>;

    fn cut(&self) -> Cut {
        self.others.cut()
    }

    fn map(&self, block: &Block<T>, _: &mut State<T>) -> Patch<T> {
        let whole = |mode: usize| mode != self.mode && self.others.factors[mode].is_none();
        let core = self.core.slice_each_axis(|own| {
            if whole(own.axis.index()) { block.ranges[own.axis.index()].clone().into() } else { (..).into() }
        });
        let rows = multiply(&unfolded(self.others.of(block).view(), self.mode), &unfolded(core, self.mode).t());
        Patch::new(block, rows.into_dyn(), |axis| (axis == 0).then_some(self.mode))
    }

    fn map_sparse(&self, entries: &Entries, _: &mut State<T>) -> Patch<T> {
        let mut model = Tucker { core: self.core.clone(), factors: self.others.factors.clone() };
        // The gradient by a factor does not depend on that factor.
        model.factors[self.mode] = Some(Array2::zeros((entries.shape[self.mode], self.core.shape()[self.mode])));
        let mut gradient = entries.tucker_gradient(&entries.values(), &model, |mode| mode == self.mode);
        Patch::whole(gradient.factors.swap_remove(self.mode).expect("it was wanted").into_dyn())
    }
}

/// Updates the factor of `mode`, and cuts it to `rank`. The core is then out of date.
pub fn step<T: Real>(
    runner: &mut Runner<T>,
    model: &mut Tucker<f64>,
    mode: usize,
    rank: Option<usize>,
    observer: &mut dyn Observer,
) -> Result<()> {
    let rank = rank.expect("the mode is truncated");
    let mut shape = model.core.shape().to_vec();
    let directions = left_singular(&unfolded(model.core.view(), mode).t(), shape[mode])?.vectors;
    shape[mode] = directions.ncols();
    let core = cast(&fold(directions.t(), mode, &shape)?);
    let mut others = model.cast().factors;
    others[mode] = None;
    let rows = matrix(runner.run(&PowerStep { others: Project { factors: others }, core, mode }, observer)?);
    model.factors[mode] = Some(left_singular(&rows, rank)?.vectors);
    Ok(())
}

/// A good projection of a sparse tensor at the given ranks.
///
/// Random directions see almost nothing of scattered entries. So each factor starts with a constant column, which
/// lets the first steps see the data's marginal sums.
pub fn compress<T: Real>(
    runner: &mut Runner<T>,
    ranks: &Ranks,
    seed: u64,
    observer: &mut dyn Observer,
) -> Result<Tucker<f64>> {
    let shape = runner.shape();
    let wide: Ranks = ranks.iter().map(|rank| Some(rank.as_ref()?.saturating_add(OVERSAMPLING))).collect();
    let wide = clamped(&wide, runner.data, &mut Vec::new())?;
    ensure_room::<[f64; 4]>(
        "the core",
        &wide.iter().zip(shape).map(|(rank, &size)| rank.unwrap_or(size)).collect::<Vec<_>>(),
    )?;
    let mut random = seeded(seed, Stream::Start);
    let start = |(width, &size): (&Option<usize>, &usize)| {
        let mut columns = normal((size, (*width)?), &mut random);
        columns.column_mut(0).fill(1.0);
        Some(orthonormalize(&columns))
    };
    let factors = wide.iter().zip(shape).map(start).map(Option::transpose).collect::<std::result::Result<_, _>>()?;
    let mut model = Tucker { core: ArrayD::zeros(vec![]), factors };
    let update_core = |model: &mut Tucker<f64>, runner: &mut Runner<T>, observer: &mut dyn Observer| -> Result<f64> {
        model.core = cast(&project(runner, |mode| model.factors[mode].as_ref(), observer)?);
        Ok(norm(&model.core).powi(2))
    };
    let mut explained = update_core(&mut model, runner, observer)?;
    for _ in 0..CAP {
        let before = explained;
        for mode in model.factored_modes() {
            step(runner, &mut model, mode, wide[mode], observer)?;
            explained = update_core(&mut model, runner, observer)?;
        }
        let left = (runner.norm().powi(2) - explained).max(T::EPSILON * explained);
        if explained - before <= TOLERANCE * explained.min(left) {
            break;
        }
    }
    for (mode, rank) in ranks.iter().enumerate() {
        rank.map(|rank| model.align(mode, rank)).transpose()?;
    }
    Ok(model)
}
