//! The steps of a PARAFAC2 fit, and of describing new slices by it.

use ndarray::{Array1, Array2, ArrayView2, Axis};
use polyad_linalg::{Real, dual_basis, fused, multiply};
use serde::{Deserialize, Serialize};

use super::als::{self, COLUMNS, Candidate, Problem, ROWS, SLICES, project_all};
use super::finish::{core_consistency, fix_signs, normalized, profiles, with_empty_slices};
use super::form::Parafac2;
use super::search::choose_rank;
use super::signs::{MOST_MENDINGS, mend_signs};
use super::slices::{Slice, Slices};
use super::starts::{best_start, fill_holes};
use crate::decompose::cp::degeneracy;
use crate::decompose::rank::ceiling;
use crate::decompose::{Fit, Rank};
use crate::error::ensure;
use crate::solve::random::{Stream, seeded};
use crate::solve::{Observer, Report, Stopping, Warning};
use crate::tensor::{Cp, ensure_mode, norm};
use crate::{Error, Result};

/// Each slice has its own rank × rank problems, and the core consistency takes the fourth power of the rank.
const HIGHEST_RANK: usize = 100;
/// A slice changes its signs only if that lowers its loss by so many variances of the noise: five standard deviations.
const SIGNIFICANT: f64 = 25.0;
/// How far the fit with free profiles is taken, if it is only the start for non-negative ones.
const AS_A_START: Stopping = Stopping { tolerance: Some(1e-5), max_iterations: Some(100) };
/// The scores of new slices are cheap to find closely.
const CLOSELY: Stopping = Stopping { tolerance: Some(1e-10), max_iterations: Some(500) };

/// Options of [`parafac2`].
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Parafac2Options {
    /// The number of components: [`Rank::All`] or [`Rank::Auto`]. No slice may have fewer observed rows.
    pub rank: Rank,
    /// The modes that are not negative: 0 is the scores, 1 the profiles, and 2 the loadings.
    pub nonnegative: Vec<usize>,
    /// The number of random starts. Unset, up to 8 are tried, until two agree or one leaves only noise.
    pub restarts: Option<usize>,
    /// The ceiling of the search for a rank that is left out; 64 if unset.
    pub max_rank: Option<usize>,
    /// By default, a tolerance of 1e-7 of the error (1e-6 with non-negative profiles) and at most 2,000 iterations.
    pub stopping: Stopping,
    /// Seeds the starts and the choice of held-out entries.
    pub seed: u64,
}

impl Parafac2Options {
    fn problem(&self) -> Result<Problem> {
        self.nonnegative.iter().try_for_each(|&mode| ensure_mode(mode, 3))?;
        Ok(Problem {
            nonnegative: [SLICES, ROWS, COLUMNS].map(|mode| self.nonnegative.contains(&mode)),
            ..Problem::default()
        })
    }
}

/// The PARAFAC2 model of matrices that have the same columns. NaN is missing.
///
/// Minimises Σₖ ‖Xₖ − Bₖ · diag(aₖ) · Cᵀ‖² over the observed entries, with BₖᵀBₖ the same for all slices. So a
/// component's profile may shift, stretch and change its length from one slice to the next.
///
/// ```
/// use polyad::decompose::{Parafac2Options, Rank, parafac2};
/// use polyad::{Silent, ndarray::Array2};
///
/// let peak = |rows: usize| Array2::from_shape_fn((rows, 4), |(row, column)| (column + 1) as f64 / (1 + row.abs_diff(rows / 2)) as f64);
/// let slices = [peak(20), peak(31), peak(26)];
/// let options = Parafac2Options { rank: Rank::All(1), ..Parafac2Options::default() };
/// let fit = parafac2(&slices.each_ref().map(|slice| slice.view()), &options, &mut Silent)?;
/// assert!(fit.report.relative_error < 1e-9);
/// # Ok::<(), polyad::Error>(())
/// ```
///
/// # Errors
/// If the slices differ in their columns, one has fewer observed rows than the rank, a value is infinite, or nothing is observed.
pub fn parafac2<T: Real>(
    slices: &[ArrayView2<T>],
    options: &Parafac2Options,
    observer: &mut dyn Observer,
) -> Result<Fit<Parafac2>> {
    fit(Slices::new(slices)?, options, observer)
}

fn fit(mut slices: Slices, options: &Parafac2Options, observer: &mut dyn Observer) -> Result<Fit<Parafac2>> {
    let Parafac2Options { restarts, stopping, seed, .. } = *options;
    stopping.validate()?;
    ensure!(restarts != Some(0), "at least one start is needed");
    let problem = options.problem()?;
    let ceiling = ceiling(options.max_rank)?.min(HIGHEST_RANK);
    let (rank, mut notes) = match options.rank {
        Rank::All(rank) => (rank, Report::default()),
        Rank::Auto => {
            let notes = choose_rank(&slices, ceiling, problem, seed, observer)?;
            (notes.rank_choice.as_ref().map_or(1, |choice| choice.rank[0]), notes)
        }
        _ => return Err(Error::Invalid("the rank of a PARAFAC2 model is one number".into())),
    };
    ensure!(
        (1..=HIGHEST_RANK).contains(&rank),
        "the rank of a PARAFAC2 model must be from 1 to {HIGHEST_RANK}, not {rank}"
    );
    slices.ensure_rows_for(rank)?;
    if problem.nonnegative == [true; 3] {
        let count = slices.observed.iter().map(|slice| slice.values.iter().filter(|&&value| value < 0.0).count()).sum();
        notes.warnings.extend((count > 0).then_some(Warning::NegativeData { count }));
    }

    let first = if problem.nonnegative[ROWS] { AS_A_START } else { stopping };
    let (mut candidate, mut report) = solve(&mut slices.observed, rank, restarts, problem, &first, seed, observer)?;
    let mut projected = project_all(&mut slices.observed, &candidate.factors, observer)?;
    fix_signs(&mut candidate.factors, &mut projected, problem)?;
    let core_consistency = core_consistency(&projected, &candidate.factors)?;
    let (profiles, constrained) =
        profiles(&mut slices.observed, &mut candidate, projected, problem, &stopping, observer)?;
    report = Report { core_consistency, ..constrained.unwrap_or(report) }.after(notes);
    let squares: f64 = slices.observed.iter().map(|slice| slice.squares).sum();
    report.relative_error = if squares > 0.0 { (candidate.loss / squares).sqrt() } else { 0.0 };

    let mut model = normalized(candidate.factors, profiles);
    report.warnings.extend(degeneracy(&Cp {
        weights: model.weights.clone(),
        factors: [&model.scores, &model.root, &model.loadings].map(Array2::clone).into(),
    }));
    model.weights *= if squares > 0.0 { slices.unit } else { 0.0 };
    let absent: Vec<usize> = slices.empty_columns();
    absent.iter().for_each(|&column| model.loadings.row_mut(column).fill(f64::NAN));
    let model = with_empty_slices(model, &slices);
    let unobserved = (0..slices.lengths.len()).filter(|&slice| model.scores[[slice, 0]].is_nan()).collect();
    let empty = [(SLICES, unobserved), (COLUMNS, absent)].into_iter().filter(|(_, indices)| !indices.is_empty());
    report.warnings.extend(empty.map(|(mode, indices)| Warning::EmptySlices { mode, indices }));
    Ok(Fit { model, report, outliers: None, limit: None })
}

/// The best fit whose profiles are free.
pub fn solve(
    slices: &mut [Slice],
    rank: usize,
    restarts: Option<usize>,
    problem: Problem,
    stopping: &Stopping,
    seed: u64,
    observer: &mut dyn Observer,
) -> Result<(Candidate, Report)> {
    fill_holes(slices, rank, seed, observer)?;
    let mut candidate =
        best_start(slices, rank, restarts, !problem.nonnegative[SLICES], &mut seeded(seed, Stream::Start), observer)?;
    let signs = candidate.factors[COLUMNS].mapv(|value| value * value.abs()).sum_axis(Axis(0)).signum();
    [ROWS, COLUMNS].into_iter().for_each(|mode| candidate.factors[mode] *= &signs);
    let report = refine(slices, &mut candidate, problem, stopping, observer)?;
    Ok((candidate, report))
}

/// Descends, and goes on for as long as the scores of some slice fit better with other signs.
fn refine(
    slices: &mut [Slice],
    candidate: &mut Candidate,
    problem: Problem,
    stopping: &Stopping,
    observer: &mut dyn Observer,
) -> Result<Report> {
    let mut report = als::descend(slices, candidate, problem, stopping, observer)?;
    for _ in 0..MOST_MENDINGS {
        let left = stopping.max_iterations.unwrap_or(als::CAP) - report.iterations;
        let variance = candidate.loss / slices.iter().map(Slice::count).sum::<usize>() as f64;
        if problem.nonnegative[SLICES] || left == 0 || !mend_signs(slices, candidate, SIGNIFICANT * variance)? {
            break;
        }
        report.append(als::descend(
            slices,
            candidate,
            problem,
            &Stopping { max_iterations: Some(left), ..*stopping },
            observer,
        )?);
    }
    Ok(report)
}

impl Parafac2 {
    /// The model of new slices: their own scores and profiles, with the weights, the loadings and the root of this one.
    ///
    /// `options` are those that it was fitted with.
    ///
    /// # Errors
    /// As [`parafac2`]; and if the slices do not have the model's columns.
    pub fn transform<T: Real>(
        &self,
        slices: &[ArrayView2<T>],
        options: &Parafac2Options,
        observer: &mut dyn Observer,
    ) -> Result<Self> {
        crate::tensor::Factored::<f64>::validate(self)?;
        let columns = self.loadings.nrows();
        let misfit = slices.iter().position(|slice| slice.ncols() != columns);
        ensure!(misfit.is_none(), "slice {} does not have the model's {columns} columns", misfit.unwrap_or(0));
        // What lies in a column that the model never saw says nothing of the scores.
        let unknown = self.loadings.column(0).mapv(|value| if value.is_nan() { T::nan() } else { T::zero() });
        let known: Vec<Array2<T>> = slices.iter().map(|slice| slice + &unknown).collect();
        self.describe(Slices::new(&known.iter().map(|own| own.view()).collect::<Vec<_>>())?, options, observer)
    }

    fn describe(&self, mut slices: Slices, options: &Parafac2Options, observer: &mut dyn Observer) -> Result<Self> {
        slices.ensure_rows_for(self.weights.len())?;
        let problem = Problem { scores_only: true, ..options.problem()? };
        let loadings = self.loadings.mapv(fused::or_zero);
        // Profiles have unit length, so the lengths of the columns of Xₖ(Cᵀ)⁺ are the sizes of the scores.
        let dual = dual_basis(&loadings)?;
        let sizes = |slice: &Slice| multiply(&slice.values, &dual).map_axis(Axis(0), |column| norm(&column));
        let scores: Array1<f64> = slices.observed.iter().flat_map(sizes).collect();
        let scores = crate::tensor::reshaped(scores, (slices.observed.len(), self.weights.len()));
        let mut candidate = Candidate::new(vec![scores, self.root.clone(), loadings]);
        als::descend(
            &mut slices.observed,
            &mut candidate,
            Problem { reflects: true, ..problem },
            &AS_A_START,
            observer,
        )?;
        refine(&mut slices.observed, &mut candidate, problem, &CLOSELY, observer)?;
        let mut projected = project_all(&mut slices.observed, &candidate.factors, observer)?;
        fix_signs(&mut candidate.factors, &mut projected, problem)?;
        let profiles =
            profiles(&mut slices.observed, &mut candidate, projected, problem, &options.stopping, observer)?.0;
        let ratios = self.weights.mapv(|weight| if weight > 0.0 { slices.unit / weight } else { 0.0 });
        let scores = candidate.factors.swap_remove(SLICES) * ratios;
        let profiles = profiles.into_iter().map(|own| own.t().as_standard_layout().into_owned()).collect();
        Ok(with_empty_slices(Self { scores, profiles, ..self.clone() }, &slices))
    }
}
