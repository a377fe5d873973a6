//! One call from damaged data to usable data.
//!
//! | Step | Modules |
//! |---|---|
//! | Find the ordered modes, the period and each slice's units | `frame`: `layout`, `cycle`, `units` |
//! | Take out what is surely an error, and list what is only unusual | `runs`, `screen`, `noise`, `holidays` |
//! | Hide entries in gaps like the real ones | `validation`, `situation`, `untied` |
//! | Fit low-rank models and kriging to the rest | `plan`, `low_rank`, `view`, `kriging`, `neighbours` |
//! | Learn from the hidden entries how to blend them, and what error is left | `ensemble`, `calibrated`, `blend`, `uncertainty` |
//! | Refit to all inliers, and fill | `ensemble`, `work` |
//!
//! `fit` runs these steps. All but the first and the last work on standardised values in single precision.

mod blend;
mod calibrated;
mod cycle;
mod ensemble;
mod fit;
mod frame;
mod holidays;
mod imputer;
mod kriging;
mod layout;
mod low_rank;
mod neighbours;
mod noise;
mod plan;
mod report;
mod runs;
mod screen;
mod situation;
mod uncertainty;
mod units;
mod untied;
mod validation;
mod view;
mod work;

pub use imputer::{Imputer, ImputerOptions};
use ndarray::ArrayViewD;
use polyad_linalg::Real;
pub use report::{Intervals, RepairReport, Repaired};
use serde::{Deserialize, Serialize};

use crate::solve::Observer;
use crate::{Observed, Result};

/// Options of [`repair`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct RepairOptions {
    /// The modes along which neighbouring slices are alike, such as time and space. Unset, they are found.
    pub ordered: Option<Vec<usize>>,
    /// The modes whose labels are times. They are ordered whatever the data shows, unless `ordered` is set.
    pub times: Vec<usize>,
    /// Whether errors are replaced. If not, they are still kept out of the model, and are listed as anomalies.
    pub replace: bool,
    /// The ceiling of the search for a rank; 64 if unset.
    pub max_rank: Option<usize>,
    /// Seeds the starts and the choice of held-out entries.
    pub seed: u64,
}

impl Default for RepairOptions {
    fn default() -> Self {
        Self { ordered: None, times: Vec::new(), replace: true, max_rank: None, seed: 0 }
    }
}

/// Fills the holes, replaces what is surely an error, and lists what is only unusual.
///
/// The estimates blend Bayesian low-rank models with kriging along the ordered modes. The blend, the stated error and
/// the intervals all come from entries that are held out in gaps like the real ones. If no inlier is negative, no
/// estimate is.
///
/// ```
/// use polyad::restore::{RepairOptions, repair};
/// use polyad::{Observed, Silent, synthetic::Planted, tensor::norm};
///
/// let problem = Planted { missing: 0.3, outliers: 0.03, ..Planted::default() }.cp(&[20, 20, 20], 2, true)?;
/// let repaired = repair(&Observed::new(problem.data.view())?, &RepairOptions::default(), &mut Silent)?;
/// assert!(norm(&(repaired.tensor - &problem.truth)) < 1e-3 * norm(&problem.truth));
/// # Ok::<(), polyad::Error>(())
/// ```
///
/// # Errors
/// If an option names no mode, or there are too few values to hold some out.
pub fn repair<T: Real>(
    data: &Observed<T>,
    options: &RepairOptions,
    observer: &mut dyn Observer,
) -> Result<Repaired<T>> {
    repair_where(data, None, options, observer)
}

/// [`repair`], which fills and replaces only where `region` is true: the sea, say, and not the land.
///
/// # Errors
/// As [`repair`]; and if the region has another shape than the data.
pub fn repair_where<T: Real>(
    data: &Observed<T>,
    region: Option<ArrayViewD<bool>>,
    options: &RepairOptions,
    observer: &mut dyn Observer,
) -> Result<Repaired<T>> {
    Ok(fit::fit(work::Work::new(data, region, options.replace)?, options, None, observer)?.1)
}
