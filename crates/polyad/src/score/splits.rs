//! Dividing labelled samples into a gallery and probes.

use rand::seq::SliceRandom;
use serde::{Deserialize, Serialize};

use crate::Result;
use crate::error::ensure;
use crate::label::{Factor, Label};
use crate::solve::random::{Stream, seeded};

const MOST_REPEATS: usize = 1000;
/// The parts that [`Pick::Third`] divides into, and so the default number of repeats.
const FOLDS: usize = 3;

/// Which levels of a factor, or which samples of each class, a [`Division`] picks.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Pick {
    /// A third, at random. Three repeats pick each once.
    #[default]
    Third,
    /// So many, at random. Repeats pick others for as long as there are any.
    Count(usize),
    /// These levels.
    Levels(Vec<Label>),
}

/// One way to tell the gallery from the probes.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Division {
    /// The factor whose levels are divided. Unset, the samples of each level of the first factor are.
    pub factor: Option<String>,
    /// Which are picked.
    pub pick: Pick,
    /// Whether those picked are enrolled, rather than held out.
    pub enrolled: bool,
}

/// How methods are tested.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Protocol {
    /// A sample is enrolled if all of these enrol it, and a probe if all hold it out. With none, a third of each class
    /// is held out.
    pub divisions: Vec<Division>,
    /// The number of splits. Unset, 3; or 1 if nothing is random.
    pub repeats: Option<usize>,
    /// Seeds the picks.
    pub seed: u64,
}

/// The positions of the samples on each side.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Split {
    /// Those that are enrolled.
    pub gallery: Vec<usize>,
    /// Those that are held out.
    pub probes: Vec<usize>,
}

impl Protocol {
    /// The splits of the samples that have these labels.
    ///
    /// # Errors
    /// If a factor or a level does not exist, or a side would be empty.
    pub fn splits(&self, factors: &[Factor]) -> Result<Vec<Split>> {
        ensure!(!factors.is_empty(), "at least one factor is needed");
        let count = factors[0].samples.len();
        factors.iter().try_for_each(|factor| factor.validate(count))?;
        let divisions = if self.divisions.is_empty() { &[Division::default()][..] } else { &self.divisions };
        let fixed = divisions.iter().all(|division| matches!(division.pick, Pick::Levels(_)));
        let repeats = self.repeats.unwrap_or(if fixed { 1 } else { FOLDS });
        ensure!((1..=MOST_REPEATS).contains(&repeats), "the repeats must be from 1 to {MOST_REPEATS}, not {repeats}");
        let split = |repeat: usize| {
            let mut votes = vec![0; count];
            for (number, division) in divisions.iter().enumerate() {
                let picked = division.picked(factors, repeat, self.seed.wrapping_add(number as u64))?;
                votes
                    .iter_mut()
                    .zip(picked)
                    .for_each(|(votes, picked)| *votes += usize::from(picked == division.enrolled));
            }
            let with = |wanted: usize| -> Vec<usize> { (0..count).filter(|&sample| votes[sample] == wanted).collect() };
            let split = Split { gallery: with(divisions.len()), probes: with(0) };
            ensure!(!split.gallery.is_empty(), "this protocol leaves no sample to enrol");
            ensure!(!split.probes.is_empty(), "this protocol leaves no sample to predict");
            Ok(split)
        };
        (0..repeats).map(split).collect()
    }
}

impl Division {
    /// For each sample, whether it is picked.
    fn picked(&self, factors: &[Factor], repeat: usize, seed: u64) -> Result<Vec<bool>> {
        let Some(name) = &self.factor else {
            ensure!(!matches!(self.pick, Pick::Levels(_)), "levels can only be picked of a named factor");
            let mut picked = vec![false; factors[0].samples.len()];
            for (level, members) in factors[0].members().into_iter().enumerate() {
                // A class always keeps a sample in the gallery.
                let most = members.len().saturating_sub(usize::from(!self.enrolled));
                let own = self.drawn(members, repeat, seed ^ ((level as u64) << 20));
                own.into_iter().take(most).for_each(|sample| picked[sample] = true);
            }
            return Ok(picked);
        };
        let factor = &factors[Factor::position(factors, name)?];
        let mut picked = vec![false; factor.levels.len()];
        match &self.pick {
            Pick::Levels(labels) => {
                labels.iter().try_for_each(|label| factor.level(label).map(|level| picked[level] = true))?
            }
            _ => self.drawn(factor.levels_in_use(), repeat, seed).into_iter().for_each(|level| picked[level] = true),
        }
        Ok(factor.samples.iter().map(|&level| picked[level]).collect())
    }

    /// The items are shuffled and dealt out to the repeats, and shuffled anew when they run out.
    fn drawn(&self, mut items: Vec<usize>, repeat: usize, seed: u64) -> Vec<usize> {
        let total = items.len();
        let (deal, hand) = match self.pick {
            Pick::Count(count) => {
                let hands = (total / count.max(1)).max(1);
                (repeat / hands, repeat % hands * count..(repeat % hands + 1) * count.min(total))
            }
            _ => {
                let hands = total.clamp(1, FOLDS);
                (repeat / hands, repeat % hands * total / hands..(repeat % hands + 1) * total / hands)
            }
        };
        items.shuffle(&mut seeded(seed ^ ((deal as u64) << 48), Stream::HeldOut));
        items[hand].to_vec()
    }
}
