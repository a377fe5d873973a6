//! How a fit went.

use std::fmt;

use serde::{Deserialize, Serialize};

/// A message lists at most so many indices.
const MOST_LISTED: usize = 10;

/// Why a solver stopped.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Stop {
    /// It met its tolerance, or is not iterative.
    #[default]
    Converged,
    /// It ran out of iterations first.
    IterationLimit,
}

/// The record that comes with every fitted model.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Report {
    /// Iterations run; zero for a direct method.
    pub iterations: usize,
    /// Why the solver stopped.
    pub stop: Stop,
    /// ‖data − model‖ / ‖data‖ over the observed entries, outliers included.
    pub relative_error: f64,
    /// After each iteration, the relative error; for a robust fit, the relative size of a typical residual.
    pub history: Vec<f64>,
    /// For `hosvd`, the bound on the relative error that the discarded singular values give.
    pub error_bound: Option<f64>,
    /// If the data was centred or scaled, the relative error of the fit to what that left.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub preprocessed_error: Option<f64>,
    /// For CP and PARAFAC2, the core consistency of Bro and Kiers (2003), where it is defined and the data is in memory.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub core_consistency: Option<f64>,
    /// How the rank was chosen, if it was left out.
    pub rank_choice: Option<RankChoice>,
    /// The strength of each penalty that was given none, as validation chose it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub strengths: Vec<Strength>,
    /// What the caller should know before trusting the model.
    pub warnings: Vec<Warning>,
}

impl Report {
    /// Whether the solver met its tolerance.
    pub fn converged(&self) -> bool {
        self.stop == Stop::Converged
    }

    /// Adds the iterations of a solver that ran next.
    pub(crate) fn append(&mut self, later: Self) {
        self.iterations += later.iterations;
        self.history.extend(later.history);
        if self.converged() {
            self.stop = later.stop;
            self.warnings.extend(later.warnings);
        }
    }

    /// This report with what was noted before the solver ran: the choices that validation made, and warnings.
    pub(crate) fn after(mut self, mut notes: Self) -> Self {
        notes.warnings.append(&mut self.warnings);
        Self { rank_choice: notes.rank_choice, strengths: notes.strengths, warnings: notes.warnings, ..self }
    }
}

/// The strength that validation chose for one penalty on one mode.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Strength {
    /// The name of the penalty.
    pub penalty: String,
    /// The mode whose factor it acts on.
    pub mode: usize,
    /// The number that multiplies it.
    pub strength: f64,
}

/// The search for a rank that was left out.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct RankChoice {
    /// The rank chosen: one number, or one for each mode.
    pub rank: Vec<usize>,
    /// The ranks that were compared.
    pub trials: Vec<RankTrial>,
}

/// One rank that a search tried.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct RankTrial {
    /// One number, or one for each mode.
    pub rank: Vec<usize>,
    /// The relative error on entries that the fit did not see; in a robust fit, on the inliers among them.
    pub held_out_error: f64,
    /// For CP, the core consistency of Bro and Kiers (2003): near 1 if the components need no interactions.
    pub core_consistency: Option<f64>,
    /// For CP, how well the components of two fits from different starts match, from 0 to 1.
    pub agreement: Option<f64>,
    /// For the ranks that were put to that test, how well the weakest component comes back in halves of the samples or
    /// from other starts, from 0 to 1. A rank needs 0.9.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub replication: Option<f64>,
}

/// Something that did not stop a fit, but bears on its result.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message below explains its fields")]
pub enum Warning {
    /// The solver stopped at its cap.
    IterationLimit { iterations: usize },
    /// A rank was higher than the shape allows.
    RankClamped { mode: usize, asked: usize, used: usize },
    /// The search for a rank ended at its ceiling.
    RankCeiling { ceiling: usize },
    /// Slices have no observed entry.
    EmptySlices { mode: usize, indices: Vec<usize> },
    /// Two components of a CP model have grown large and nearly cancel.
    Degenerate { components: [usize; 2], congruence: f64 },
    /// A non-negative model was fitted to data with negative values.
    NegativeData { count: usize },
    /// Samples with no observed value were left out.
    EmptySamples { indices: Vec<usize> },
    /// The model is far larger in the holes than the data is anywhere else.
    WildInHoles { ratio: f64 },
    /// The model has more unknowns than the data has values.
    Underdetermined { unknowns: usize, observed: usize },
    /// Held-out entries were predicted no better than by the means.
    NoStructure,
    /// The observed entries say little about some of the holes.
    NotTiedDown,
    /// The data has a lower rank than the number of components wanted.
    FewerComponents { wanted: usize, found: usize },
    /// The atoms cannot explain some signals within the bound on the residual.
    Unexplained { count: usize },
    /// An option was given that changed nothing.
    UnusedOption { option: String, reason: String },
    /// Shapes have too few points to fix their transforms.
    TooFewPoints { shapes: Vec<usize>, needed: usize },
    /// A higher rank predicts far better, but its components do not come back.
    NotReplicated { chosen: usize, predictive: usize },
    /// The slices of a mode are of such different sizes that the fit ignores the small ones.
    Swamped { mode: usize, largest: usize, ratio: f64 },
    /// The search for the rank of a PARAFAC2 model ended at the length of the shortest slice.
    ShortSlice { slice: usize, rows: usize },
    /// New samples have values where no normal one has.
    Unjudged { count: usize },
}

impl Warning {
    /// The warning, if the chosen rank leaves much of the data unexplained that the most predictive one explains.
    pub(crate) fn not_replicated(chosen: &RankTrial, predictive: &RankTrial) -> Option<Self> {
        /// The share of the sum of squares that counts as much.
        const MUCH: f64 = 0.05;
        let lost = chosen.held_out_error.powi(2) - predictive.held_out_error.powi(2);
        (lost > MUCH).then(|| Self::NotReplicated { chosen: chosen.rank[0], predictive: predictive.rank[0] })
    }
}

impl fmt::Display for Warning {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::IterationLimit { iterations } => {
                write!(f, "did not converge within the cap of {iterations} iterations; raise max_iter")
            }
            Self::RankClamped { mode, asked, used } => {
                write!(f, "rank {asked} of mode {mode} is more than the shape allows; clamped to {used}")
            }
            Self::RankCeiling { ceiling } => {
                write!(f, "the held-out error was still falling at rank {ceiling}, the ceiling; raise max_rank")
            }
            Self::EmptySlices { mode, indices } => {
                write!(f, "nothing is observed in slice {} of mode {mode}; the model is NaN there", listed(indices))
            }
            Self::Degenerate { components: [a, b], congruence } => write!(
                f,
                "components {a} and {b} are degenerate: they diverge and cancel (congruence {congruence:.2}), so do not interpret them; lower the rank or fit a non-negative model"
            ),
            Self::NegativeData { count } => {
                write!(f, "{count} observed values are negative, which a non-negative model cannot fit")
            }
            Self::EmptySamples { indices } => {
                write!(f, "nothing is observed in sample {}; it was left out", listed(indices))
            }
            Self::WildInHoles { ratio } => write!(
                f,
                "the model is {ratio:.0} times as large as the observed values, so they do not pin it down in the holes; lower the rank, or use repair"
            ),
            Self::Underdetermined { unknowns, observed } => write!(
                f,
                "the model has {unknowns} unknowns for {observed} observed values, so what it puts in the holes is arbitrary; lower the rank"
            ),
            Self::NoStructure => write!(
                f,
                "the data looks like pure noise: nothing predicts held-out values better than their mean does"
            ),
            Self::NotTiedDown => write!(
                f,
                "the pattern of the holes does not tie the model down: some lie where no observed values reach, so their estimates are rough and their intervals wide"
            ),
            Self::FewerComponents { wanted, found } => {
                write!(f, "the rank of the data allows {found} components, not {wanted}; only those are returned")
            }
            Self::Unexplained { count } => write!(
                f,
                "the atoms cannot explain {count} of the signals within the bound, so those have the least residual instead; raise max_residual"
            ),
            Self::UnusedOption { option, reason } => write!(f, "the option {option} had no effect: {reason}"),
            Self::TooFewPoints { shapes, needed } => {
                write!(f, "shape {} has fewer than the {needed} points that fix a transform", listed(shapes))
            }
            Self::NotReplicated { chosen, predictive } => write!(
                f,
                "rank {predictive} predicts far better than rank {chosen}, but its components do not come back in halves of the samples or from other starts; to predict rather than interpret, give rank {predictive}"
            ),
            Self::Swamped { mode, largest, ratio } => write!(
                f,
                "slice {largest} of mode {mode} is {ratio:.0} times as large as the smallest, so the fit ignores the small ones; if they are in different units, scale within mode {mode}"
            ),
            Self::Unjudged { count } => {
                write!(f, "{count} values were not judged, because no normal sample has a value there")
            }
            Self::ShortSlice { slice, rows } => write!(
                f,
                "the search ended at rank {rows}, because slice {slice} has only so many observed rows; leave that slice out"
            ),
        }
    }
}

/// The first few indices, and how many more there are.
fn listed(indices: &[usize]) -> String {
    let (shown, more) = indices.split_at(indices.len().min(MOST_LISTED));
    let shown = shown.iter().map(usize::to_string).collect::<Vec<_>>().join(", ");
    if more.is_empty() { shown } else { format!("{shown} and {} more", more.len()) }
}
