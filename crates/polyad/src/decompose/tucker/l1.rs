//! The thesis's decompositions under the L1 norm.

use ndarray::{Array2, ArrayD, Axis, Ix2};
use polyad_linalg::{Real, multiply};
use serde::{Deserialize, Serialize};

use super::admm::Admm;
use super::finish::Solved;
use super::penalty::L1Variant;
use super::search::{Search, settle};
use crate::decompose::fit::Fit;
use crate::decompose::rank::{Rank, Ranks, unknowns};
use crate::decompose::start::Given;
use crate::error::ensure;
use crate::solve::{Observer, Report, Stopping};
use crate::tensor::product::times_each;
use crate::tensor::{Svd, Tucker};
use crate::{Result, Tensor};

/// Options of [`svd_l1`] and [`hosvd_l1`].
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct L1Options {
    /// The rank, or the ranks.
    pub rank: Rank,
    /// How the ADMM is steered.
    pub variant: L1Variant,
    /// The ceiling of the search for a rank that is left out; 64 if unset.
    pub max_rank: Option<usize>,
    /// By default, a tolerance of 1e-7 of the model and at most 1,000 iterations.
    pub stopping: Stopping,
    /// Seeds the start and the choice of held-out entries.
    pub seed: u64,
}

impl L1Options {
    fn ranks<T: Real>(&self, data: &Tensor<T>, notes: &mut Report, observer: &mut dyn Observer) -> Result<Ranks> {
        self.stopping.validate()?;
        settle(&self.rank, data, &Search { robust: true, ceiling: self.max_rank, seed: self.seed }, notes, observer)
    }

    fn solve<T: Real>(&self, data: &Tensor<T>, ranks: &Ranks, observer: &mut dyn Observer) -> Result<(Solved, Report)> {
        let admm = Admm { variant: self.variant, stopping: self.stopping, of_noise: None, seed: self.seed };
        admm.solve(data, ranks, &Given::nothing(ranks.len()), observer)
    }
}

/// Low-rank fit of a matrix that ignores outliers: minimises ‖W ⊙ (X − U·diag(s)·Vᵀ)‖₁.
///
/// Luu (2013), §4.2.2. The weights W and the holes come with the data. One iteration costs
/// O(observed entries · rank).
///
/// ```
/// use polyad::decompose::{L1Options, Rank, svd_l1};
/// use polyad::{Observed, Silent, ndarray::Array2};
///
/// let mut table = Array2::from_shape_fn((12, 12), |(i, j)| ((i + 1) * (j + 1)) as f64);
/// table[[3, 4]] = 2000.0;
/// let options = L1Options { rank: Rank::All(1), ..L1Options::default() };
/// let fit = svd_l1(&Observed::new(table.view())?, &options, &mut Silent)?;
/// let svd = fit.model;
/// assert!((svd.u[[3, 0]] * svd.s[0] * svd.vt[[0, 4]] - 20.0).abs() < 1e-3);
/// assert!(fit.outliers.is_some_and(|outliers| outliers[[3, 4]]));
/// # Ok::<(), polyad::Error>(())
/// ```
///
/// # Errors
/// If the data is not a matrix, or the rank or the stopping rule cannot be used.
pub fn svd_l1<'a, T: Real>(
    data: &impl AsRef<Tensor<'a, T>>,
    options: &L1Options,
    observer: &mut dyn Observer,
) -> Result<Fit<Svd<T>>> {
    let data = data.as_ref();
    let shape = data.shape();
    ensure!(
        shape.len() == 2,
        "svd_l1 takes a matrix, not an array of shape {shape:?}; use hosvd_l1 or a robust tucker"
    );
    let mut notes = Report::default();
    let ranks = options.ranks(data, &mut notes, observer)?;
    ensure!(!ranks.contains(&None), "svd_l1 cannot leave a mode whole");
    let (solved, report) = options.solve(data, &ranks, observer)?;
    let mut solved = solved.aligned(&ranks, data)?;
    solved.model.diagonalize()?;
    let fit = solved.finish(data, report.after(notes), observer)?;
    Ok(fit.map(|Tucker { core, factors }| {
        let [Some(u), Some(v)] = <[_; 2]>::try_from(factors).unwrap_or_default() else {
            unreachable!("both modes have a rank")
        };
        let diagonal = core.into_dimensionality::<Ix2>().expect("a matrix").into_diag();
        let signs = diagonal.mapv(|value| if value < T::zero() { -T::one() } else { T::one() });
        Svd { u, s: diagonal * &signs, vt: v.reversed_axes() * signs.insert_axis(Axis(1)) }
    }))
}

/// The thesis's robust HOSVD: each factor comes from [`svd_l1`] on one unfolding.
///
/// Luu (2013), §4.2.3, except that the core is taken from the mean of the recovered tensors and not from the
/// raw data, which would put the damage back. A mode whose unfolding has under two values for each unknown takes its
/// factor from that mean; if all have, they are fitted jointly. A robust [`tucker`](crate::decompose::tucker()) fits the modes jointly; it is
/// faster and survives more damage.
///
/// # Errors
/// If the ranks or the stopping rule cannot be used.
pub fn hosvd_l1<'a, T: Real>(
    data: &impl AsRef<Tensor<'a, T>>,
    options: &L1Options,
    observer: &mut dyn Observer,
) -> Result<Fit<Tucker<T>>> {
    let data = data.as_ref();
    let mut notes = Report::default();
    let ranks = options.ranks(data, &mut notes, observer)?;
    let shape = data.shape();
    let order = ranks.len();
    // An unfolding with few values for each unknown fits its outliers too, and grows large in the holes.
    let alone = |mode: usize| (0..order).map(|other| ranks[other].filter(|_| other == mode)).collect();
    let problems: Vec<Ranks> =
        (0..order).map(alone).filter(|own: &Ranks| 2 * unknowns(own, shape) <= data.count()).collect();
    let problems = if problems.is_empty() { vec![ranks.clone()] } else { problems };

    let mut recovered = Vec::new();
    let mut report = Report::default();
    for problem in &problems {
        let (solved, own) = options.solve(data, problem, observer)?;
        recovered.push(solved);
        report.append(own);
    }
    let factor = |mode: usize| recovered.iter().find_map(|solved| solved.model.factors[mode].clone());
    let factors: Vec<Option<Array2<f64>>> = (0..order).map(factor).collect();
    let projected = |solved: &Solved| -> ArrayD<f64> {
        let onto = |mode: usize| {
            factors[mode]
                .as_ref()
                .map(|basis| solved.model.factor(mode).map_or(basis.t().to_owned(), |own| multiply(&basis.t(), &own)))
        };
        let matrices: Vec<_> = (0..order).map(onto).collect();
        times_each(solved.model.core.view(), |mode| matrices[mode].as_ref().map(|matrix| matrix.view())).into_owned()
    };
    let core = recovered[1..].iter().map(projected).fold(projected(&recovered[0]), |sum, core| sum + core)
        / recovered.len() as f64;
    let solved = Solved { robust: true, ..Solved::new(Tucker { core, factors }, recovered[0].scale) };
    solved.aligned(&ranks, data)?.finish(data, report.after(notes), observer)
}
