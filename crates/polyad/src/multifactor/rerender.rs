//! Changing some factors of a probe, while it keeps what the model does not explain of it.
//!
//! A condition is a combination of the factors after the first. The probe's own condition is estimated here, as a mix of
//! levels in each factor, and [`Transfer`] takes it to the new one.

use ndarray::{Array1, Array2, ArrayD, ArrayView1, ArrayView2, Axis, Zip, concatenate, s};
use polyad_linalg::{Cholesky, Real, cast, gram, multiply, threads};

use super::options::ensure_ranks;
use super::render::even_mix;
use super::source::Source;
use super::submanifold::{Group, groups, means};
use super::synthesis::one_hot;
use super::transfer::Transfer;
use super::{Multifactor, Setting};
use crate::label::{Factor, best};
use crate::recognize::in_cleaned_batches;
use crate::solve::{Observer, check};
use crate::tensor::norm;
use crate::vision::{Frame, single, stacked};
use crate::{Observed, Result};

// These values were tuned on splits of PIE.
/// In the search for a probe's condition, the ridge as a share of the variance between the levels.
const SEARCH_RIDGE: f64 = 0.3;
/// Sweeps over all factors first have next to no ridge, for as long as each cuts the misfit to this share, but at most so
/// many. They find a probe that the model explains. So many more have the ridges.
const FALLING: f64 = 0.6;
const MOST_FREE_SWEEPS: usize = 20;
const RIDGED_SWEEPS: usize = 3;
/// The ridges on the first factor's mix and on the others', in squared residuals. They vanish for a probe that the
/// model explains, down to this share of the probe's energy.
const RIDGES: [f64; 2] = [1.5, 100.0];
const LEAST_RIDGE: f64 = 1e-6;
/// A mix is normalised by its largest weight, not by its sum, if the sum has cancelled to under this share of that.
const CANCELLED: f64 = 0.3;
/// The condition that is asked for counts as the probe's own if its misfit is within so many times the least, and no mix
/// of conditions cuts it to this share.
const PLAUSIBLE: f64 = 1.25;
const CLEARLY_BETTER: f64 = 0.4;
/// A condition's weight in the prior is its misfit to this power.
const LIKELIHOOD: i32 = -20;

/// For each factor, one row of weights of its levels, if it is set.
type Mixes = [Option<Array2<f64>>];

/// A probe as the model explains it.
struct Explained {
    /// For each factor, one row. Each but the first adds up to one, so the first carries the probe's size.
    mixes: Vec<Array2<f64>>,
    /// The squared length of what they leave.
    misfit: f64,
}

/// The squared distance of each probe from the mixes of one condition's levels, under a ridge towards their mean.
fn misfits(probes: ArrayView2<f32>, group: &Group, gallery: ArrayView2<f32>) -> Result<Array1<f64>> {
    let levels = means(group, gallery);
    let mean = levels.sum_axis(Axis(0)) / levels.nrows() as f32;
    let differences = levels - &mean;
    let centred = &probes - &mean;
    let normal: Array2<f64> = cast(&gram(&differences));
    let products: Array2<f64> = cast(&multiply(&centred, &differences.t()));
    let mut weights = products.clone();
    let ridge = SEARCH_RIDGE * normal.diag().sum() / normal.nrows() as f64;
    Cholesky::ridged(&normal, ridge.max(f64::EPSILON))?.solve_rows(weights.view_mut());
    Ok(centred.map_axis(Axis(1), |probe| norm(&probe).powi(2)) - (weights * products).sum_axis(Axis(1)))
}

/// The mixes of one sample for each level of `factor`, under these mixes of the others.
fn along(mixes: &[Array2<f64>], factor: usize) -> Vec<Array2<f64>> {
    let levels = mixes[factor].ncols();
    let each = |(other, mix): (usize, &Array2<f64>)| {
        if other == factor { Array2::eye(levels) } else { Array2::zeros((levels, 1)) + mix }
    };
    mixes.iter().enumerate().map(each).collect()
}

/// One call's change of its probes.
struct Change<'a> {
    model: &'a Multifactor,
    source: Source<'a>,
    /// A sample of each condition.
    conditions: Vec<usize>,
    /// What is known of the probes, and what is asked for.
    known: &'a Mixes,
    asked: &'a Mixes,
    ranks: &'a [Option<usize>],
}

impl Change<'_> {
    /// The conditions that have the heaviest level of each of these mixes.
    fn agreeing(&self, mixes: &Mixes) -> Vec<usize> {
        let agrees = |&condition: &usize| {
            let sample = self.conditions[condition];
            let mut factors = self.model.factors().iter().zip(mixes).skip(1);
            factors.all(|(factor, mix)| mix.iter().all(|mix| best(mix.row(0)) == factor.samples[sample]))
        };
        (0..self.conditions.len()).filter(agrees).collect()
    }

    /// The mixes to expect: the `fixed` ones, and elsewhere those of the conditions that agree with them and fit well.
    fn priors(&self, misfits: ArrayView1<f64>, fixed: &Mixes) -> Vec<Array2<f64>> {
        let agreeing = Some(self.agreeing(fixed)).filter(|found| !found.is_empty());
        let conditions = agreeing.unwrap_or_else(|| (0..misfits.len()).collect());
        let misfits = misfits.select(Axis(0), &conditions).mapv(|misfit| misfit.max(f64::EPSILON));
        let least = misfits.fold(f64::INFINITY, |least, &misfit| least.min(misfit));
        let weights = (misfits / least).powi(LIKELIHOOD).insert_axis(Axis(0));
        let of_factor = |factor: &Factor| {
            let levels = conditions.iter().map(|&condition| factor.samples[self.conditions[condition]]);
            multiply(&weights, &one_hot(levels, factor.levels.len())) / weights.sum()
        };
        let factors = self.model.factors();
        let expected = [even_mix(&factors[0])].into_iter().chain(factors[1..].iter().map(of_factor));
        expected.zip(fixed).map(|(expected, fixed)| fixed.clone().unwrap_or(expected)).collect()
    }

    /// Fits one factor's mix to the probe, under a ridge towards `prior`.
    fn regress(
        &self,
        probe: ArrayView1<f32>,
        fit: &mut Explained,
        factor: usize,
        prior: &Array2<f64>,
        ridge: f64,
    ) -> Result<()> {
        let samples =
            concatenate![Axis(0), self.source.samples(&along(&fit.mixes, factor)), probe.insert_axis(Axis(0))];
        let products: Array2<f64> = cast(&gram(&samples));
        let normal = products.slice(s![..-1, ..-1]);
        let right = products.slice(s![-1.., ..-1]);
        let energy = products[[normal.nrows(), normal.nrows()]];
        let ridge = ridge.max(LEAST_RIDGE * energy).max(f64::EPSILON);
        let mut mix = prior * ridge + right;
        Cholesky::ridged(&normal, ridge)?.solve_rows(mix.view_mut());
        fit.misfit = energy + ((mix.dot(&normal) - 2.0 * &right) * &mix).sum();
        let largest = mix[[0, best(mix.abs().row(0))]];
        let size = if mix.sum().abs() > CANCELLED * largest.abs() { mix.sum() } else { largest };
        fit.mixes[factor] = mix;
        if factor > 0 && size.is_normal() {
            fit.mixes[factor] /= size;
            fit.mixes[0] *= size;
        }
        Ok(())
    }

    /// Alternating ridge regression of the probe, towards the priors. The `fixed` mixes stay.
    fn explain(&self, probe: ArrayView1<f32>, misfits: ArrayView1<f64>, fixed: &Mixes) -> Result<Explained> {
        let priors = self.priors(misfits, fixed);
        let free: Vec<usize> = (0..priors.len()).filter(|&factor| fixed[factor].is_none()).collect();
        let mut fit = Explained { mixes: priors.clone(), misfit: f64::INFINITY };
        for _ in 0..MOST_FREE_SWEEPS {
            let before = fit.misfit;
            free.iter().try_for_each(|&factor| self.regress(probe, &mut fit, factor, &priors[factor], 0.0))?;
            if !(0.0..FALLING * before).contains(&fit.misfit) {
                break;
            }
        }
        for &factor in (0..RIDGED_SWEEPS).flat_map(|_| &free).chain(free.first()) {
            let ridge = RIDGES[factor.min(1)] * fit.misfit;
            self.regress(probe, &mut fit, factor, &priors[factor], ridge)?;
        }
        Ok(fit)
    }

    /// The probe's own condition. Neighbouring ones look alike, so one that is asked for and fits is taken as its own.
    fn locate(&self, probe: ArrayView1<f32>, misfits: ArrayView1<f64>) -> Result<Explained> {
        let free = self.explain(probe, misfits, self.known)?;
        let is_one_level = |mix: &&Array2<f64>| mix.sum() == 1.0 && mix[[0, best(mix.row(0))]] == 1.0;
        let mut supposed = self.known.to_vec();
        for (supposed, asked) in supposed.iter_mut().zip(self.asked).skip(1) {
            *supposed = supposed.take().or(asked.as_ref().filter(is_one_level).cloned());
        }
        let whole: Vec<_> =
            supposed.iter().zip(&free.mixes).map(|(own, free)| own.clone().or(Some(free.clone()))).collect();
        let least = |mixes: &Mixes| self.agreeing(mixes).into_iter().map(|own| misfits[own]).reduce(f64::min);
        let fits = least(&whole)
            .zip(least(self.known))
            .is_some_and(|(own, likeliest)| own <= PLAUSIBLE * likeliest && CLEARLY_BETTER * own <= free.misfit);
        if fits && supposed != self.known { self.explain(probe, misfits, &supposed) } else { Ok(free) }
    }

    /// One row: the probe under the settings that are asked for. `whole` is the probe with its outliers left in.
    fn apply(&self, cleaned: ArrayView1<f32>, whole: ArrayView1<f32>, misfits: ArrayView1<f64>) -> Result<Array2<f32>> {
        let Explained { mixes: own, misfit } = self.locate(cleaned, misfits)?;
        let new: Vec<_> =
            own.iter().zip(self.asked).map(|(own, asked)| asked.as_ref().unwrap_or(own).clone()).collect();
        // What the model does not explain belongs to the probe's own level of the first factor.
        if self.asked[0].is_some() {
            return Ok(self.source.samples(&self.model.truncated(new, self.ranks)?));
        }
        let first = &self.model.factors()[0];
        let used = first.levels_in_use();
        let levels = |mixes: &[Array2<f64>], ranks: &[Option<usize>]| -> Result<Array2<f32>> {
            Ok(self.source.samples(&self.model.truncated(along(mixes, 0), ranks)?).select(Axis(0), &used))
        };
        let frame = Frame::of(self.model.sample_shape());
        let transfer = Transfer { before: levels(&own, &[])?, after: levels(&new, self.ranks)?, frame };
        let centre = self.known[0].clone().unwrap_or_else(|| even_mix(first));
        transfer.apply(whole, &cast(&centre.select(Axis(1), &used)), misfit)
    }
}

impl Multifactor {
    /// Each probe with some factors changed: under another light, say, or in another pose.
    ///
    /// Unless the first factor is set, what the model does not explain is carried over as far as the gallery shows it
    /// to last, so a stranger keeps their own face. Asked for the levels that it has, a probe comes back as it is, with
    /// its holes filled.
    ///
    /// # Errors
    /// As [`Self::render`] and [`Self::predict`].
    pub fn rerender<T: Real>(
        &self,
        probes: &Observed<T>,
        settings: &[Setting],
        ranks: &[Option<usize>],
        observer: &mut dyn Observer,
    ) -> Result<ArrayD<f64>> {
        self.rerender_from(probes, &[], settings, ranks, observer)
    }

    /// [`Self::rerender`] for probes that are `known` to have some levels, which then need not be estimated.
    ///
    /// # Errors
    /// The same.
    pub fn rerender_from<T: Real>(
        &self,
        probes: &Observed<T>,
        known: &[Setting],
        settings: &[Setting],
        ranks: &[Option<usize>],
        observer: &mut dyn Observer,
    ) -> Result<ArrayD<f64>> {
        ensure_ranks(ranks, self.factors())?;
        let known = &self.mixes_of(known)?;
        let asked = &self.mixes_of(settings)?;
        let cleaned = stacked(in_cleaned_batches(self, probes, observer, Ok)?.iter());
        let mut whole = single(probes, 0..cleaned.nrows(), self.learned.unit);
        Zip::from(&mut whole).and(&cleaned).for_each(|own, &filled| *own = if own.is_nan() { filled } else { *own });

        let gallery = self.arrays.gallery.view();
        let groups = groups(self.factors(), 0);
        let of_group = |group: &Group| Ok(misfits(cleaned.view(), group, gallery)?.insert_axis(Axis(0)));
        let misfits = threads::map(groups.iter(), of_group, &mut || check(observer))?;
        let misfits = stacked(misfits.into_iter().collect::<Result<Vec<_>>>()?.iter());
        let conditions = groups.iter().filter_map(|group| Some(group.values().next()?[0])).collect();
        let change = Change { model: self, source: self.source()?, conditions, known, asked, ranks };

        let apply = |probe: usize| change.apply(cleaned.row(probe), whole.row(probe), misfits.column(probe));
        let made = threads::map(0..cleaned.nrows(), apply, &mut || check(observer))?;
        let mut made = stacked(made.into_iter().collect::<Result<Vec<_>>>()?.iter());
        if gallery.iter().chain(&whole).all(|&value| value >= 0.0) {
            made.mapv_inplace(|value| value.max(0.0));
        }
        Ok(self.shaped(&made))
    }
}
