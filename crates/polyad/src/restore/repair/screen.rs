//! Telling errors from inliers, before anything is fitted to fill the holes.
//!
//! A low-rank model is fitted in rounds, each without the values that the last one found far out. A value is then an
//! error if it lies beyond the tail of the noise and stands alone. If its neighbours share its surprise, it is an event.

use polyad_linalg::threads;
use serde::{Deserialize, Serialize};

use super::frame::Frame;
use super::low_rank::{LowRank, Setting, highest_rank};
use super::noise::{LEAST_LIMIT, NoiseLaw, SliceTies};
use super::view::View;
use crate::Result;
use crate::solve::random::Random;
use crate::solve::{Observer, RankChoice, RankTrial, Report, Stopping, Warning};

/// A value is kept from the first fit beyond this many standard deviations of its slice.
const FAR_OUT: f32 = 6.0;
/// A value is kept from later fits beyond this many scales of the noise.
const SUSPECT: f32 = 4.5;
/// The squared scale that the robust fit starts from, in standard units.
const FIRST_SCALE: f64 = 4.0;
/// Another round follows while the values newly kept out hold this share of the squared residuals.
const UNSETTLED: f64 = 0.3;
const MOST_ROUNDS: usize = 4;
/// The rank starts at one, so that the worst errors are out before a component is free to learn them, and is tripled up to this.
const LOW_RANK: usize = 8;
/// The rank is doubled while that lowers the leave-one-out error by this share. Past [`HIGH_RANK`] it must have fallen
/// by [`LARGE_GAIN`], since each doubling costs four times as much.
const GAIN: f64 = 0.02;
const HIGH_RANK: usize = 32;
const LARGE_GAIN: f64 = 0.25;
/// In a field any rank gains a little, by doing what kriging does better. Only a sharp fall shows true components.
const HIGH_RANK_OF_FIELD: usize = 16;
const LARGE_GAIN_OF_FIELD: f64 = 0.6;
/// Errors below this, in standard units, are those of an exact fit.
const EXACT: f64 = 1e-4;
/// With fewer observed values, no law of the noise can be trusted, and nothing is replaced.
const FEWEST_VALUES: usize = 64;
/// Neighbours along an ordered mode are those within so many steps, and along another mode at most so many.
const WINDOW: isize = 3;
const MOST_PEERS: usize = 1000;
/// A neighbour shares a surprise if its own has the same sign and is at least this share of it.
const SHARED: f32 = 1.0 / 3.0;
/// The probabilities below which such neighbours are no coincidence, along an ordered mode and along another.
const NO_COINCIDENCE: [f64; 2] = [5e-3, 1e-5];
/// Up to this share of the values that are far out may have such neighbours by accident.
const ACCIDENTS: f64 = 0.05;
/// Two readings are the same if they differ by this share of their residual.
const SAME_READING: f64 = 1e-5;

/// A value that is far from its prediction.
#[derive(Clone, Copy, Debug)]
pub struct Surprise {
    pub position: usize,
    pub predicted: f32,
    pub score: f32,
}

#[derive(Default)]
pub struct Verdict {
    pub errors: Vec<Surprise>,
    /// Far out, but shared by their neighbours.
    pub events: Vec<Surprise>,
    /// Alone and well out in the tail, but not far enough to be sure.
    pub doubts: Vec<Surprise>,
    /// Those, and all others that are alone and further out than normal noise goes.
    pub suspects: Vec<usize>,
}

/// What values are judged by.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Screen {
    /// `None` for a single series without a cycle, which has only its level.
    pub model: Option<LowRank>,
    ties: Vec<SliceTies>,
    noise: NoiseLaw,
    /// The noise about the model plus the residuals of the two nearest neighbours, if some mode is ordered.
    local_noise: Option<NoiseLaw>,
    trusted: bool,
}

/// Values, what the others predict for each, and how many scales apart the two are.
pub struct Scored<'a> {
    frame: &'a Frame,
    values: &'a [f32],
    pub predicted: Vec<f32>,
    scores: Vec<f32>,
}

fn without_far_out(values: &[f32]) -> Vec<f32> {
    values.iter().map(|&value| if value.abs() > FAR_OUT { f32::NAN } else { value }).collect()
}

impl<'a> Scored<'a> {
    fn new(frame: &'a Frame, values: &'a [f32], predicted: Vec<f32>, noise: &NoiseLaw) -> Self {
        const CHUNK: usize = 1 << 14;
        let mut scores = values.to_vec();
        threads::for_each(scores.chunks_mut(CHUNK).enumerate(), |(number, scores)| {
            for (at, score) in (number * CHUNK..).zip(scores).filter(|(_, score)| !score.is_nan()) {
                *score = noise.score(frame, at, values[at], predicted[at]);
            }
        });
        Self { frame, values, predicted, scores }
    }

    /// Keeps the suspects out of `training` and lets the others in. Returns whether that changes the fit much.
    fn update(&self, training: &mut [f32]) -> bool {
        let mut changed = 0.0;
        let mut all = 0.0;
        for (at, training) in training.iter_mut().enumerate().filter(|(at, _)| !self.values[*at].is_nan()) {
            let square = f64::from(self.values[at] - self.predicted[at]).powi(2);
            let suspect = self.scores[at].abs() > SUSPECT;
            changed += if suspect == training.is_nan() { 0.0 } else { square };
            all += if suspect && training.is_nan() { 0.0 } else { square };
            *training = if suspect { f32::NAN } else { self.values[at] };
        }
        changed > UNSETTLED * all
    }

    /// The mean size of the residuals, each capped at one standard deviation of the data.
    fn error(&self) -> f64 {
        let sizes = self.values.iter().zip(&self.predicted).map(|(value, predicted)| (value - predicted).abs());
        let (sum, count) = sizes.zip(&self.scores).filter(|(size, _)| !size.is_nan()).fold(
            (0.0, 0.0),
            |(sum, count), (size, score)| {
                (sum + f64::from((size * (SUSPECT / score.abs()).min(1.0)).min(1.0)), count + 1.0)
            },
        );
        sum / f64::max(count, 1.0)
    }

    /// The residuals of the two nearest observed neighbours along the smoothest mode, before and after an entry.
    fn beside(&self, at: usize) -> [[f32; 2]; 2] {
        let mode = self.frame.layout.ordered[0].mode;
        [-1, 1].map(|sign| {
            let neighbours = (1..=WINDOW).filter_map(|steps| self.frame.grid.moved(at, mode, sign * steps));
            let mut residuals =
                neighbours.map(|own| self.values[own] - self.predicted[own]).filter(|own| !own.is_nan());
            [(); 2].map(|()| residuals.next().unwrap_or(f32::NAN))
        })
    }

    fn interpolated(&self, at: usize) -> f32 {
        let [[before, _], [after, _]] = self.beside(at);
        self.predicted[at] + (before + after) / 2.0
    }

    /// Whether an entry juts out from both of its neighbours, by much more than they vary themselves.
    fn is_spike(&self, at: usize) -> bool {
        let [before, after] = self.beside(at);
        let own = self.values[at] - self.predicted[at];
        let variation = [before[0] - before[1], after[0] - after[1], before[0] - after[0]]
            .map(f32::abs)
            .into_iter()
            .fold(0.0, f32::max);
        (own - (before[0] + after[0]) / 2.0).abs() > 3.0 * variation && own.abs() > before[0].abs().max(after[0].abs())
    }

    /// How likely chance would give as many neighbours that share an entry's surprise, over [`NO_COINCIDENCE`].
    /// `sizes` are all large scores, sorted.
    ///
    /// A neighbour with the very same value shares a fault, unless it is a zero in another series.
    fn coincidence(&self, at: usize, sizes: &[f32], observed: usize) -> f64 {
        let Frame { grid, layout, .. } = self.frame;
        let least = (SHARED * self.scores[at].abs()).max(SUSPECT / 2.0);
        let rate = (sizes.len() - sizes.partition_point(|&size| size < least)) as f64 / observed as f64;
        let reading = |at: usize| self.frame.units.restored(self.frame.unit_of(at), self.values[at]);
        let repeats = |own: usize| {
            (reading(own) - reading(at)).abs()
                <= SAME_READING
                    * (reading(at) - self.frame.units.restored(self.frame.unit_of(at), self.predicted[at])).abs()
        };
        let along = |mode: usize, reach: usize| {
            let index = grid.index(at, mode);
            let fibre = grid.fibre_through(at, mode);
            let near = fibre
                .take(index + reach + 1)
                .skip(index.saturating_sub(reach))
                .filter(|&own| own != at && !self.scores[own].is_nan());
            let closure = self.is_zero(at)
                && layout.ordered.first().is_some_and(|time| time.mode != mode)
                && !layout.is_smooth(mode);
            let shares =
                |&own: &usize| self.scores[own] * self.scores[at].signum() >= least && (closure || !repeats(own));
            binomial_tail(near.clone().count(), near.filter(shares).count(), rate)
        };
        let nearby = layout.ordered.iter().map(|own| along(own.mode, WINDOW as usize) / NO_COINCIDENCE[0]);
        let across = layout.related_modes(grid).into_iter().filter(|&mode| !layout.is_smooth(mode));
        nearby.chain(across.map(|mode| along(mode, MOST_PEERS / 2) / NO_COINCIDENCE[1])).fold(f64::MAX, f64::min)
    }

    /// Whether the four values around an entry are level, and it lies far from them all. This needs no model.
    fn breaks_a_plateau(&self, at: usize) -> bool {
        let Some(time) = self.frame.layout.ordered.first() else { return false };
        let around = [-2, -1, 1, 2]
            .map(|steps| self.frame.grid.moved(at, time.mode, steps).map_or(f32::NAN, |own| self.values[own]));
        let (least, most) =
            around.iter().fold((f32::MAX, f32::MIN), |(least, most), &own| (least.min(own), most.max(own)));
        around.iter().all(|own| (own - self.values[at]).abs() > LEAST_LIMIT * (most - least)) && most > least
    }

    fn is_zero(&self, at: usize) -> bool {
        self.values[at] == self.frame.units.standard(self.frame.unit_of(at), 0.0)
    }
}

/// The union bound C(trials, successes) · rateˢᵘᶜᶜᵉˢˢᵉˢ on the probability of that many successes or more.
fn binomial_tail(trials: usize, successes: usize, rate: f64) -> f64 {
    (0..successes).map(|own| (rate * (trials - own) as f64 / (own + 1) as f64).ln()).sum::<f64>().exp()
}

impl Screen {
    /// Fits the model, at the rank that predicts left-out entries best, and the laws of its noise.
    pub fn fit<'a>(
        frame: &'a Frame,
        values: &'a [f32],
        ceiling: usize,
        random: &mut Random,
        observer: &mut dyn Observer,
    ) -> Result<(Self, Scored<'a>, Report)> {
        const ROUGHLY: Stopping = Stopping { tolerance: Some(1e-2), max_iterations: None };
        let ties = SliceTies::of_slices(frame, values);
        let mut training = without_far_out(values);
        let score = |predicted: Vec<f32>| {
            let noise = NoiseLaw::fit(frame, values, |at| predicted[at], &ties);
            (Scored::new(frame, values, predicted, &noise), noise)
        };
        let mut best = None;
        let mut report = Report::default();
        if let Some(view) = View::tensor(frame) {
            let asked = ceiling;
            let ceiling = ceiling.min(highest_rank(&view.shape(frame)));
            let setting = Setting::uncentred(frame, view, &vec![1.0; ties.len()], 1, 1.0);
            let mut model = LowRank::start(frame, setting, &training, random);
            let mut choice = RankChoice::default();
            model.posterior.robust_scale = Some(FIRST_SCALE);
            let mut round = 0;
            loop {
                round += 1;
                let (predicted, own) = model.fit(frame, &training, &ROUGHLY, observer)?;
                // A round is followed by others, so reaching its cap on sweeps is no failure.
                report.append(Report { iterations: own.iterations, history: own.history, ..Report::default() });
                let (scored, _) = score(predicted);
                if scored.update(&mut training) && round < MOST_ROUNDS {
                    continue;
                }
                let error = scored.error();
                let rank = model.setting.rank;
                let gain =
                    1.0 - error / choice.trials.iter().map(|trial| trial.held_out_error).fold(f64::MAX, f64::min);
                choice.trials.push(RankTrial { rank: vec![rank], held_out_error: error, ..RankTrial::default() });
                if gain >= GAIN {
                    choice.rank = vec![rank];
                    best = Some(model.clone());
                }
                let least_gain = match rank {
                    HIGH_RANK_OF_FIELD.. if frame.layout.is_field() => LARGE_GAIN_OF_FIELD,
                    HIGH_RANK.. => LARGE_GAIN,
                    _ => GAIN,
                };
                if rank == asked && gain >= LARGE_GAIN && error >= EXACT && choice.trials.len() > 1 {
                    report.warnings.push(Warning::RankCeiling { ceiling });
                }
                if rank == ceiling || error < EXACT || rank >= LOW_RANK && gain < least_gain {
                    break;
                }
                round = 0;
                model.setting.rank = ceiling.min(if rank < LOW_RANK { LOW_RANK.min(3 * rank) } else { 2 * rank });
                model.posterior.widen(model.setting.rank, random);
            }
            report.rank_choice = Some(choice);
        }
        let mut model = best;
        let predicted = match &mut model {
            Some(model) => model.fit(frame, &training, &ROUGHLY, observer)?.0,
            None => vec![0.0; values.len()],
        };
        drop(training);
        let (scored, noise) = score(predicted);
        let local_noise = (!frame.layout.ordered.is_empty())
            .then(|| NoiseLaw::fit(frame, values, |at| scored.interpolated(at), &ties));
        let trusted = values.iter().filter(|value| !value.is_nan()).count() >= FEWEST_VALUES;
        Ok((Self { model, ties, noise, local_noise, trusted }, scored, report))
    }

    /// Scores new samples, in rounds as the fit did.
    pub fn apply<'a>(&self, frame: &'a Frame, values: &'a [f32], observer: &mut dyn Observer) -> Result<Scored<'a>> {
        const ROUNDS: usize = 3;
        let mut training = without_far_out(values);
        let mut round = || -> Result<Scored<'a>> {
            let predicted = self.model.as_ref().map(|model| model.apply(frame, &training, observer)).transpose()?;
            let scored = Scored::new(frame, values, predicted.unwrap_or_else(|| vec![0.0; values.len()]), &self.noise);
            scored.update(&mut training);
            Ok(scored)
        };
        (1..ROUNDS).try_for_each(|_| round().map(drop))?;
        round()
    }

    /// A value's surprise, if the model were to predict `predicted`.
    pub fn surprise(&self, frame: &Frame, position: usize, value: f32, predicted: f32) -> Surprise {
        Surprise { position, predicted, score: self.noise.score(frame, position, value, predicted) }
    }

    pub fn judge(&self, scored: &Scored) -> Verdict {
        let Scored { frame, values, predicted, scores } = scored;
        let mut sizes: Vec<f32> =
            scores.iter().map(|score| score.abs()).filter(|&size| size >= SUSPECT / 2.0).collect();
        sizes.sort_unstable_by(f32::total_cmp);
        let observed = scores.iter().filter(|score| !score.is_nan()).count();
        let mut verdict = Verdict::default();
        let mut far_out = Vec::new();
        for (at, &score) in scores.iter().enumerate().filter(|(_, score)| self.trusted && score.abs() >= 0.5) {
            if self.ties[frame.unit_of(at)].is_usual(values[at]) {
                continue;
            }
            // Noise seldom lands on exactly zero, so a rare zero needs no heavy tail to rule out.
            let rare_zero = scored.is_zero(at) && self.ties[frame.unit_of(at)].zero_is_rare;
            let lost = rare_zero && (score.abs() > LEAST_LIMIT || scored.breaks_a_plateau(at));
            let far = lost || score.abs() > self.noise.limit(score);
            let spike = self.local_noise.as_ref().is_some_and(|noise| {
                let local =
                    if scored.is_spike(at) { noise.score(frame, at, values[at], scored.interpolated(at)) } else { 0.0 };
                local.abs() > if rare_zero { LEAST_LIMIT } else { noise.limit(local) }
            });
            let surprise = Surprise { position: at, predicted: predicted[at], score };
            if far || spike {
                far_out.push((surprise, scored.coincidence(at, &sizes, observed)));
            } else if score.abs() > LEAST_LIMIT {
                if scored.coincidence(at, &sizes, observed) < 1.0 {
                    verdict.events.push(surprise);
                } else {
                    verdict.suspects.push(at);
                    verdict.doubts.extend((score.abs() > self.noise.limit(score) / 2.0).then_some(surprise));
                }
            }
        }
        // Where nearly all that is far out stands alone, the rest is likely to have company by accident.
        let accompanied = far_out.iter().filter(|(_, coincidence)| *coincidence < 1.0).count();
        let least = if (accompanied as f64) < ACCIDENTS * far_out.len() as f64 { ACCIDENTS.powi(3) } else { 1.0 };
        for (surprise, coincidence) in far_out {
            if coincidence < least { &mut verdict.events } else { &mut verdict.errors }.push(surprise);
        }
        verdict
    }

    /// Whether a stored screen has the sizes that `frame` calls for.
    pub fn fits(&self, frame: &Frame) -> bool {
        self.model.iter().all(|model| model.fits(frame))
            && self.ties.len() == frame.units.scales.len()
            && self.local_noise.iter().chain([&self.noise]).all(|noise| noise.fits(frame))
            && self.local_noise.is_some() != frame.layout.ordered.is_empty()
    }
}
