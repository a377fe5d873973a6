//! Putting the first factor's scores on one scale: scarce levels beside the others, and strangers beside both.

use ndarray::{Array1, Array2, ArrayView2, Axis, array};
use polyad_linalg::{Cholesky, multiply};

use super::matcher::{Gallery, Matcher};
use super::strangers::{MANY_LEVELS, stranger_folds};
use super::validation::{Fold, Validation, at_once};
use super::{Hyperparameters, Scarce, Strangers};
use crate::Result;
use crate::label::best;
use crate::solve::Observer;
use crate::validation::on_folds;

// These values were tuned on splits of PIE, Yale B and cmu-faces.
/// Each fold makes one in so many of the other levels scarce, to see how scarce levels fare.
const THINNED: usize = 4;
/// A probe of a level with many samples weighs so many of a scarce one, so that enrolment costs the former little.
const PRIORITY: f64 = 4.0;
/// The slope is at least this, for scores of equal deviation, so that the scarce levels keep their order.
const LEAST_SLOPE: f64 = 0.05;
/// Logistic regression takes so many Newton steps, under this ridge.
const NEWTON_STEPS: usize = 20;
const RIDGE: f64 = 1.0;

/// One held-out probe that the best of the scarce levels, or the best of the others, names correctly.
struct Contest {
    /// The best score among the others, and the best likeness among the scarce.
    score: f64,
    likeness: f64,
    /// Whether its own level is scarce, and whether the rule alone names it.
    is_scarce: bool,
    is_named: bool,
}

/// The first factor of one gallery, under its hyperparameters.
pub struct Calibration<'a> {
    pub validation: &'a Validation,
    pub hyperparameters: Hyperparameters,
    pub products: ArrayView2<'a, f32>,
    pub modes: &'a [Array2<f64>],
    pub ranks: &'a [Option<usize>],
}

impl Calibration<'_> {
    /// The matcher of the `enrolled` samples, and the inner products of the `probes` with them.
    fn matcher(&self, enrolled: &[usize], probes: &[usize], scarce: Option<&Scarce>) -> Result<(Matcher, Array2<f32>)> {
        let divided = self.validation.divided(enrolled, probes, self.products);
        let gallery = Gallery { ranks: self.ranks, scarce, ..divided.gallery(self.modes) };
        Ok((Matcher::new(&self.hyperparameters, &gallery, &[0])?, divided.crossed))
    }

    /// The best scores of samples whose level is not enrolled.
    pub fn strangers(&self, scarce: Option<&Scarce>, observer: &mut dyn Observer) -> Result<Strangers> {
        let factor = &self.validation.factors[0];
        let folds = stranger_folds(factor, scarce.map_or(&[], |scarce| &scarce.levels), &self.validation.shuffled);
        let scores = on_folds(&folds, at_once(&[self.hyperparameters]), observer, |fold| {
            let (matcher, crossed) = self.matcher(&fold.gallery, &fold.probes, scarce)?;
            Ok(matcher.scores(crossed.view()).remove(0))
        })?;
        let strangers = Strangers::of(factor, &folds, &scores);
        let levels = factor.levels_in_use().len();
        // Scarce levels score lower than the others, so that bound would reject them.
        if scarce.is_some() || levels > MANY_LEVELS {
            return Ok(strangers);
        }
        Ok(strangers.with_look_alikes(levels, self.enrolled(observer)?))
    }

    /// The folds that test the first factor.
    fn folds(&self) -> Vec<&Fold> {
        self.validation.folds.iter().filter(|fold| fold.tested.contains(&0)).collect()
    }

    /// The mean best score of the held-out samples, if there are any.
    fn enrolled(&self, observer: &mut dyn Observer) -> Result<Option<f64>> {
        let highest = on_folds(&self.folds(), at_once(&[self.hyperparameters]), observer, |fold| {
            let (matcher, crossed) = self.matcher(&fold.enrolled, &fold.probes, None)?;
            Ok(matcher.scores(crossed.view())[0].map_axis(Axis(1), |scores| scores[best(scores)]))
        })?;
        Ok(highest.into_iter().flatten().collect::<Array1<f64>>().mean())
    }

    /// How to score these scarce `levels`, which are in order. `None` if the rule alone does better in the folds.
    pub fn scarce(&self, levels: Vec<usize>, observer: &mut dyn Observer) -> Result<Option<Scarce>> {
        if levels.is_empty() {
            return Ok(None);
        }
        let folds: Vec<(usize, &Fold)> = self.folds().into_iter().enumerate().collect();
        let contests = on_folds(&folds, at_once(&[self.hyperparameters]), observer, |&(turn, fold)| {
            self.contests(fold, turn, &levels)
        })?;
        let contests: Vec<Contest> = contests.into_iter().flatten().collect();
        Ok(boundary(&contests)?.map(|[slope, offset]| Scarce { levels, slope, offset }))
    }

    /// The contests of one fold. All samples of the `scarce` levels stay enrolled, and some other levels, which `turn`
    /// picks, keep only as many samples as those have.
    fn contests(&self, fold: &Fold, turn: usize, scarce: &[usize]) -> Result<Vec<Contest>> {
        let factor = &self.validation.factors[0];
        let is_scarce = |level: usize| scarce.binary_search(&level).is_ok();
        let counts: Vec<usize> = factor.members().iter().map(Vec::len).collect();
        let others: Vec<usize> = factor.levels_in_use().into_iter().filter(|&level| !is_scarce(level)).collect();
        let step = THINNED.min(others.len()).max(1);
        let thinned: Vec<usize> = others.iter().copied().skip(turn % step).step_by(step).collect();
        let mut room = vec![usize::MAX; counts.len()];
        thinned
            .iter()
            .zip(scarce.iter().cycle().skip(turn))
            .for_each(|(&level, &like)| room[level] = counts[like].max(1));

        let mut enrolled = Vec::new();
        for &sample in &self.validation.shuffled {
            let level = factor.samples[sample];
            if is_scarce(level) || room[level] > 0 && fold.enrolled.binary_search(&sample).is_ok() {
                room[level] -= 1;
                enrolled.push(sample);
            }
        }
        let probes: Vec<usize> =
            fold.probes.iter().copied().filter(|&probe| !is_scarce(factor.samples[probe])).collect();
        let (few, many): (Vec<usize>, Vec<usize>) = factor
            .select(&enrolled)
            .levels_in_use()
            .into_iter()
            .partition(|&level| is_scarce(level) || thinned.contains(&level));
        if probes.is_empty() || few.is_empty() || many.is_empty() {
            return Ok(Vec::new());
        }

        let unscaled = Scarce { levels: few, slope: 1.0, offset: 0.0 };
        let (matcher, crossed) = self.matcher(&enrolled, &probes, Some(&unscaled))?;
        let plain = matcher.rule_scores(crossed.view()).remove(0);
        let fair = matcher.scores(crossed.view()).remove(0);
        let contest = |(row, &probe): (usize, &usize)| {
            let truth = factor.samples[probe];
            let best_of = |levels: &[usize]| levels[best(fair.row(row).select(Axis(0), levels).view())];
            let [other, scarce] = [best_of(&many), best_of(&unscaled.levels)];
            (truth == other || truth == scarce).then(|| Contest {
                score: fair[[row, other]],
                likeness: fair[[row, scarce]],
                is_scarce: truth == scarce,
                is_named: best(plain.row(row)) == truth,
            })
        };
        Ok(probes.iter().enumerate().filter_map(contest).collect())
    }
}

/// The slope and the offset that make a likeness win where logistic regression finds a scarce level the more likely.
/// `None` if the contests do not settle them, or the rule alone names more.
fn boundary(contests: &[Contest]) -> Result<Option<[f64; 2]>> {
    let scarce = contests.iter().filter(|contest| contest.is_scarce).count() as f64;
    let others = contests.len() as f64 - scarce;
    if scarce == 0.0 || others == 0.0 {
        return Ok(None);
    }
    let weight = |contest: &Contest| if contest.is_scarce { others / scarce } else { PRIORITY };
    let inputs = Array2::from(contests.iter().map(|contest| [contest.score, contest.likeness]).collect::<Vec<_>>());
    let means = inputs.sum_axis(Axis(0)) / contests.len() as f64;
    let deviations = inputs.std_axis(Axis(0), 0.0).mapv(|deviation| deviation.max(f64::EPSILON));
    let targets = contests.iter().map(|contest| f64::from(contest.is_scarce)).collect();
    let fitted = logistic((inputs - &means) / &deviations, &targets, &contests.iter().map(weight).collect())?;
    if fitted[0] >= 0.0 {
        return Ok(None);
    }
    let slope = (-fitted[1] / fitted[0]).max(LEAST_SLOPE) * deviations[0] / deviations[1];
    let offset = means[0] - fitted[2] / fitted[0] * deviations[0] - slope * means[1];
    let gain = |contest: &Contest| {
        let is_named = (slope * contest.likeness + offset > contest.score) == contest.is_scarce;
        weight(contest) * (f64::from(is_named) - f64::from(contest.is_named))
    };
    Ok((contests.iter().map(gain).sum::<f64>() >= 0.0).then_some([slope, offset]))
}

/// Weighted logistic regression with a ridge, by Newton's method. The intercept comes last.
fn logistic(mut inputs: Array2<f64>, targets: &Array1<f64>, weights: &Array1<f64>) -> Result<Array1<f64>> {
    inputs.push_column(Array1::ones(inputs.nrows()).view()).expect("one for each row");
    let mut coefficients = array![0.0, 0.0, 0.0];
    for _ in 0..NEWTON_STEPS {
        let chances = inputs.dot(&coefficients).mapv(|logit: f64| (1.0 + (-logit).exp()).recip());
        let mut step = inputs.t().dot(&(weights * (targets - &chances))) - RIDGE * &coefficients;
        let curvature = multiply(&(&inputs.t() * &(weights * &chances * (1.0 - &chances))), &inputs);
        Cholesky::ridged(&curvature, RIDGE)?.solve_rows(step.view_mut().insert_axis(Axis(0)));
        coefficients += &step;
    }
    Ok(coefficients)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::solve::random::{Stream, normal, seeded};

    #[test]
    fn the_boundary_is_the_planted_one() {
        let contest = |pair: ndarray::ArrayView1<f64>| {
            let is_scarce = 0.5 * pair[1] + 0.3 > pair[0];
            Contest { score: pair[0], likeness: pair[1], is_scarce, is_named: !is_scarce }
        };
        let contests: Vec<Contest> =
            normal((2000, 2), &mut seeded(0, Stream::Synthetic)).outer_iter().map(contest).collect();
        let [slope, offset] = boundary(&contests).unwrap().unwrap();
        assert!((slope - 0.5).abs() < 0.03, "the slope is {slope}");
        // The priority of the other levels moves the boundary a little in their favour.
        assert!((0.1..0.3).contains(&offset), "the offset is {offset}");
    }
}
