//! Non-negative profiles, by AO-ADMM (Roald, Schenker, Calhoun, Adalı, Bro, Cohen and Acar 2022).
//!
//! Each Bₖ has two copies with their multipliers: Zₖ ≥ 0, and PₖH. With Mₖ = C · diag(aₖ) and ρₖ = ‖Mₖ‖²/rank:
//!
//! ```text
//! Bₖ ← (XₖMₖ + ρₖ/2 · (Zₖ − Uₖ + PₖH − Vₖ)) · (MₖᵀMₖ + ρₖI)⁻¹
//! Zₖ ← max(Bₖ + Uₖ, 0)        Pₖ ← polar((Bₖ + Vₖ)Hᵀ)        H ← Σ ρₖPₖᵀ(Bₖ + Vₖ) / Σ ρₖ
//! Uₖ ← Uₖ + Bₖ − Zₖ           Vₖ ← Vₖ + Bₖ − PₖH
//! ```
//!
//! A and C are then fitted to the Zₖ, which are the profiles that are returned. All are held transposed, as rank × rows.

use ndarray::{Array1, Array2, ArrayView1, Axis, Zip};
use polyad_linalg::{Cholesky, gram, multiply, threads};

use super::als::{CANCELLING, CAP, COLUMNS, Candidate, EXACT, Problem, ROWS, SLICES, least_squares, missed};
use super::polar::polar;
use super::slices::Slice;
use crate::Result;
use crate::decompose::nnls::nnls;
use crate::solve::{Observer, Report, Step, Stopping, check};
use crate::tensor::{Cp, inner};

/// The default tolerance. The copies must also agree to its square root, as a share of their size.
const TOLERANCE: f64 = 1e-6;
/// Steps of the ADMM for each pass over the data.
const STEPS: usize = 3;

/// The copies of one slice's profiles.
struct Copies {
    nonnegative: Array2<f64>,
    its_multipliers: Array2<f64>,
    projection: Array2<f64>,
    /// Bₖ + Vₖ, from which the multipliers follow once H is known.
    coupled: Array2<f64>,
    /// XₖMₖ, (MₖᵀMₖ + ρₖI)⁻¹ and ρₖ.
    right: Array2<f64>,
    inverse: Array2<f64>,
    penalty: f64,
}

impl Copies {
    fn new(projection: Array2<f64>, root: &Array2<f64>) -> Self {
        let coupled = multiply(&root.t(), &projection);
        Self {
            nonnegative: coupled.mapv(|value| value.max(0.0)),
            its_multipliers: Array2::zeros(coupled.dim()),
            right: Array2::default((0, 0)),
            inverse: Array2::default((0, 0)),
            penalty: 0.0,
            projection,
            coupled,
        }
    }

    /// Sets the equations for the slice's present scores and loadings, Mₖᵀ.
    fn prepare(&mut self, slice: &Slice, loadings: &Array2<f64>) -> Result<()> {
        let normal = gram(loadings);
        self.penalty = (normal.diag().sum() / normal.nrows() as f64).max(f64::EPSILON * slice.squares).max(EXACT);
        self.inverse = gram(&Cholesky::ridged(&normal, self.penalty)?.inverse_factor().t());
        self.right = multiply(loadings, &slice.values.t());
        Ok(())
    }

    /// One step. Returns ρₖPₖᵀ(Bₖ + Vₖ), its share of the next H.
    fn step(&mut self, root: &Array2<f64>) -> Array2<f64> {
        let mut aim = multiply(&root.t(), &self.projection);
        self.coupled -= &aim;
        let half = 0.5 * self.penalty;
        Zip::from(&mut aim)
            .and(&self.coupled)
            .and(&self.nonnegative)
            .and(&self.its_multipliers)
            .and(&self.right)
            .for_each(|aim, v, z, u, right| *aim = right + half * (*aim - v + z - u));
        let profiles = multiply(&self.inverse, &aim);
        Zip::from(&mut self.nonnegative).and(&mut self.its_multipliers).and(&profiles).for_each(|z, u, b| {
            *z = (b + *u).max(0.0);
            *u += b - *z;
        });
        self.coupled += &profiles;
        self.projection = polar(&multiply(root, &self.coupled));
        multiply(&self.projection, &self.coupled.t()) * self.penalty
    }
}

/// One slice beside its non-negative profiles.
struct Regressed {
    scores: Array1<f64>,
    /// Its share of the normal equations of C.
    normal: Array2<f64>,
    right: Array2<f64>,
    loss: f64,
    /// ρₖ‖Zₖ − PₖH‖².
    gap: f64,
}

fn regress(
    slice: &mut Slice,
    copies: &Copies,
    scores: ArrayView1<f64>,
    factors: &[Array2<f64>],
    problem: Problem,
) -> Result<Regressed> {
    let profiles = &copies.nonnegative;
    let loadings = factors[COLUMNS].t();
    let model = &loadings * &scores.insert_axis(Axis(1));
    let squares = slice.impute(profiles, &model);
    let products = multiply(profiles, &slice.values);
    let cross_products = gram(profiles);
    let normal = &cross_products * &gram(&loadings);
    let right = (&products * &loadings).sum_axis(Axis(1));
    let loss = squares + scores.dot(&(normal.dot(&scores) - &right * 2.0));
    let loss = if loss > CANCELLING * squares { loss } else { missed(slice, profiles, &model) };
    let mut scores = scores.to_owned();
    if problem.nonnegative[SLICES] {
        nnls(normal.view(), right.view(), scores.view_mut())?;
    } else {
        scores = right;
        Cholesky::ridged(&normal, 0.0)?.solve_rows(scores.view_mut().insert_axis(Axis(0)));
    }
    let down = scores.view().insert_axis(Axis(1));
    let gap = multiply(&factors[ROWS].t(), &copies.projection) - profiles;
    let gap = copies.penalty * inner(&gap, &gap)?;
    Ok(Regressed { normal: cross_products * &scores * down, right: products * down, scores, loss, gap })
}

/// The same model with the size of each component in H, so that one ρₖ suits all components.
fn sizes_in_the_root(factors: Vec<Array2<f64>>) -> Vec<Array2<f64>> {
    let Cp { weights, mut factors } = Cp::normalized(factors);
    factors[ROWS] *= &weights;
    factors
}

/// Goes on from a fit whose profiles are free, and has these projections. Returns the non-negative profiles.
pub fn descend(
    slices: &mut [Slice],
    candidate: &mut Candidate,
    projections: Vec<Array2<f64>>,
    problem: Problem,
    stopping: &Stopping,
    observer: &mut dyn Observer,
) -> Result<(Vec<Array2<f64>>, Report)> {
    let total = slices.iter().map(|slice| slice.squares).sum::<f64>().max(f64::MIN_POSITIVE);
    let tolerance = stopping.tolerance.unwrap_or(TOLERANCE);
    let factors = &mut candidate.factors;
    if !problem.scores_only {
        *factors = sizes_in_the_root(std::mem::take(factors));
    }
    let mut copies: Vec<Copies> = projections.into_iter().map(|own| Copies::new(own, &factors[ROWS])).collect();
    let report = stopping.iterate(CAP, observer, |observer| {
        let prepare = |((copies, slice), scores): ((&mut Copies, &Slice), ArrayView1<f64>)| {
            copies.prepare(slice, &(&factors[COLUMNS] * &scores).t().as_standard_layout().into_owned())
        };
        let each = copies.iter_mut().zip(&*slices).zip(factors[SLICES].outer_iter());
        threads::map(each, prepare, &mut || check(observer))?.into_iter().collect::<Result<()>>()?;
        let penalties: f64 = copies.iter().map(|own| own.penalty).sum();
        for _ in 0..STEPS {
            let shares = threads::collect(copies.iter_mut(), |own| own.step(&factors[ROWS]));
            if !problem.scores_only {
                factors[ROWS] =
                    shares.into_iter().reduce(|sum, share| sum + share).expect("there is a slice") / penalties;
            }
        }

        let each = slices.iter_mut().zip(&copies).zip(factors[SLICES].outer_iter());
        let regressed =
            threads::collect(each, |((slice, copies), scores)| regress(slice, copies, scores, factors, problem));
        let regressed: Vec<Regressed> = regressed.into_iter().collect::<Result<_>>()?;
        factors[SLICES].outer_iter_mut().zip(&regressed).for_each(|(mut scores, own)| scores.assign(&own.scores));
        if !problem.scores_only {
            let sum = |part: fn(&Regressed) -> &Array2<f64>| {
                regressed.iter().fold(Array2::zeros(part(&regressed[0]).dim()), |sum, own| sum + part(own))
            };
            let right = sum(|own| &own.right).t().as_standard_layout().into_owned();
            factors[COLUMNS] =
                least_squares(&factors[COLUMNS], &sum(|own| &own.normal), right, problem.nonnegative[COLUMNS])?;
        }

        let loss: f64 = regressed.iter().map(|own| own.loss).sum();
        let gap: f64 = regressed.iter().map(|own| own.gap).sum();
        let gain = (std::mem::replace(&mut candidate.loss, loss) - loss).abs();
        let is_settled = gain <= 2.0 * tolerance * loss || loss <= tolerance * tolerance * total;
        Ok(Step { error: (loss / total).sqrt(), converged: is_settled && gap <= tolerance * total })
    })?;
    Ok((copies.into_iter().map(|own| own.nonnegative).collect(), report))
}
