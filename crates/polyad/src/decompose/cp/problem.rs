//! What a CP fit is asked to do, as the caller says it and once it has been checked.

use polyad_linalg::Real;
use serde::{Deserialize, Serialize};

use crate::decompose::constraint::{Constraint, Constraints};
use crate::decompose::rank::Rank;
use crate::decompose::start::{Fixed, Given, Start};
use crate::error::ensure;
use crate::solve::{Loss, Observer, Stopping};
use crate::tensor::{Domain, norm};
use crate::{Error, Result, Tensor};

/// A fixed column meets a constraint if it is within this share of one that does, which allows for single precision.
const FEASIBLE: f64 = 1e-5;

/// How [`cp`](crate::decompose::cp()) looks for its minimum.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CpVariant {
    /// Several starts, on a compressed tensor where that pays, and sweeps with momentum.
    #[default]
    Accelerated,
    /// Plain alternating least squares from one random start (Luu 2013, Algorithm 1).
    Als,
}

/// Options of [`cp`](crate::decompose::cp()).
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct CpOptions {
    /// The number of components: [`Rank::All`] or [`Rank::Auto`]. It may exceed the size of a mode. With `init`, it is
    /// by default that of its widest factor.
    pub rank: Rank,
    /// What is minimised. The weights of the entries, which come with the data, multiply it.
    pub loss: Loss,
    /// Whether to give outliers next to no weight, and to flag them.
    pub robust: bool,
    /// Short for [`Constraint::NonNegative`] on every mode.
    pub nonnegative: bool,
    /// Modes, each with a constraint. A mode may have several.
    pub constraints: Vec<(usize, Constraint)>,
    /// Factors to start from. They are not stored with the model.
    #[serde(skip)]
    pub init: Option<Start>,
    /// Columns of `init` that are returned as they were given, in their places.
    pub fixed: Vec<Fixed>,
    /// How the minimum is looked for.
    pub variant: CpVariant,
    /// The number of random starts. Unset, up to 8 are tried, until two agree; or none, if `init` is a whole model.
    pub restarts: Option<usize>,
    /// The ceiling of the search for a rank that is left out; 64 if unset.
    pub max_rank: Option<usize>,
    /// By default, a tolerance of 1e-6 of the error (1e-8 of a likelihood) and at most 1,000 sweeps.
    pub stopping: Stopping,
    /// Seeds the starts and the choice of held-out entries.
    pub seed: u64,
}

/// The objective and what is held fixed. The strengths of the penalties are in the data's units.
#[derive(Clone)]
pub struct Problem {
    pub loss: Loss,
    pub robust: bool,
    pub constraints: Constraints,
    pub given: Given,
    /// A normal prior on the entries of all factors, as a multiple of the ridge noise² / (a typical entry)².
    pub prior: f64,
}

impl Problem {
    pub fn least_squares(order: usize) -> Self {
        let constraints = Constraints::none(order);
        Self { loss: Loss::Squares, robust: false, constraints, given: Given::nothing(order), prior: 0.0 }
    }

    /// Checks the options against each other and against the data.
    pub fn new<T: Real>(options: &CpOptions, data: &Tensor<T>, observer: &mut dyn Observer) -> Result<Self> {
        options.stopping.validate()?;
        ensure!(options.restarts != Some(0), "at least one start is needed");
        let shape = data.shape();
        let traits = options.loss.traits();
        let name = format!("{:?}", options.loss).to_lowercase();
        let everywhere = (0..shape.len()).filter(|_| options.nonnegative || traits.needs_positive_model);
        let listed = everywhere.map(|mode| (mode, Constraint::NonNegative)).chain(options.constraints.iter().copied());
        let constraints = Constraints::new(listed, shape)?;
        let given = Given::new(options.init.as_ref(), &options.fixed, shape)?;
        ensure_feasible(&given, &constraints)?;
        ensure!(
            !data.has_absent_zeros() || traits.domain.holds(0.0),
            "the {name} loss takes {}, but the absent cells of this sparse tensor are zero",
            traits.domain.description()
        );
        if traits.at_zero.is_none() {
            data.ensure_no_absent_zeros(
                &format!("the {name} loss"),
                "the poisson loss, which is as good for rare events",
            )?;
        }
        if traits.domain != Domain::Real
            && let Some(outside) = data.outside(traits.domain, observer)?
        {
            return Err(Error::Invalid(format!(
                "the {name} loss takes {}, but the value at index {:?} is {}",
                traits.domain.description(),
                outside.index,
                outside.value
            )));
        }
        Ok(Self { loss: options.loss, robust: options.robust, constraints, given, prior: 0.0 })
    }

    /// Whether outliers are expected, so that starts and comparisons must bear them.
    pub fn resists_outliers(&self) -> bool {
        self.robust || self.loss == Loss::Huber
    }

    pub fn has_nonnegative_mode(&self) -> bool {
        self.constraints.iter().any(|(_, own)| own.is_nonnegative())
    }
}

fn ensure_feasible(given: &Given, constraints: &Constraints) -> Result<()> {
    for (mode, factor) in given.factors.iter().enumerate().filter_map(|(mode, own)| Some((mode, own.as_ref()?))) {
        let hard: Vec<_> = constraints.of(mode).filter(|own| !own.is_penalty()).collect();
        for &component in &given.fixed[mode] {
            let column = factor.column(component);
            let is_near = norm(&(constraints.projected(mode, column) - column)) <= FEASIBLE * norm(&column);
            let has_its_sum = !hard.contains(&Constraint::Simplex) || (column.sum() - 1.0).abs() <= FEASIBLE;
            ensure!(
                is_near && has_its_sum,
                "component {component} of mode {mode} is fixed, but contradicts that mode's constraints: {}",
                hard.iter().map(|own| own.name()).collect::<Vec<_>>().join(", ")
            );
        }
    }
    Ok(())
}
