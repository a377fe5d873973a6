//! The columns of labels in a long table, and spellings of one label.

use foldhash::{HashMap, HashSet};
use polyad::label::{Factor, Label};
use serde::Deserialize;
use unicode_normalization::UnicodeNormalization;

use super::crossing::{Coded, combination};
use super::numbers::number_in;

/// What to do with labels that differ only in case.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Case {
    /// They are different labels.
    Keep,
    /// They are one label, spelled as most rows have it.
    Ignore,
}

/// A label in Unicode's composed normal form, so that those which look the same are the same.
pub fn composed(label: &str) -> String {
    if label.is_ascii() { label.to_owned() } else { label.nfc().collect() }
}

/// The distinct labels of a column, as they come, and which each row has.
#[derive(Default)]
pub struct Unsorted {
    known: HashMap<String, u32>,
    rows: Vec<u32>,
}

/// A column of labels.
pub struct Column {
    /// Its place in the table, and its name.
    pub position: usize,
    pub name: String,
    /// The distinct labels in order, which is by value if all are numbers.
    pub levels: Vec<Label>,
    /// Each row's place among them.
    pub rows: Vec<u32>,
}

impl Unsorted {
    pub fn push(&mut self, label: &str) {
        let next = self.known.len() as u32;
        self.rows.push(match self.known.get(label) {
            Some(&known) => known,
            None => *self.known.entry(label.to_owned()).or_insert(next),
        });
    }

    pub fn sorted(self, position: usize, name: String) -> Column {
        let normal = |(label, code): (String, u32)| (if label.is_ascii() { label } else { composed(&label) }, code);
        let (labels, codes): (Vec<String>, Vec<u32>) = self.known.into_iter().map(normal).unzip();
        let Factor { levels, samples, .. } = Factor::new("", labels);
        let mut order: Vec<usize> = (0..levels.len()).collect();
        if let Some(numbers) = levels.iter().map(|level| number_in(&level.to_string())).collect::<Option<Vec<f64>>>() {
            order.sort_by(|&a, &b| numbers[a].total_cmp(&numbers[b]));
        }
        let (mut ranks, mut places) = (vec![0; order.len()], vec![0; codes.len()]);
        order.iter().enumerate().for_each(|(rank, &level)| ranks[level] = rank as u32);
        codes.iter().zip(samples).for_each(|(&code, level)| places[code as usize] = ranks[level]);
        let levels = order.iter().map(|&level| levels[level].clone()).collect();
        Column { position, name, levels, rows: self.rows.iter().map(|&code| places[code as usize]).collect() }
    }
}

impl Column {
    pub fn coded(&self) -> Coded<'_> {
        Coded { name: &self.name, levels: self.levels.len(), rows: &self.rows }
    }

    pub fn texts(&self) -> Vec<String> {
        self.levels.iter().map(Label::to_string).collect()
    }

    /// For each label, the first that differs from it at most in case. `None` if each is its own.
    fn case_groups(&self) -> Option<Vec<u32>> {
        let mut firsts = HashMap::default();
        let first = |(own, label): (u32, &Label)| match label {
            Label::Text(text) if text.contains(char::is_alphabetic) => {
                *firsts.entry(text.to_lowercase()).or_insert(own)
            }
            _ => own,
        };
        let groups: Vec<u32> = (0..).zip(&self.levels).map(first).collect();
        (0..).zip(&groups).any(|(own, &first)| own != first).then_some(groups)
    }

    /// Makes one label of those that differ only in case.
    pub fn ignore_case(&mut self) {
        let Some(groups) = self.case_groups() else { return };
        let mut counts = vec![0usize; groups.len()];
        self.rows.iter().for_each(|&level| counts[level as usize] += 1);
        let mut commonest: Vec<usize> = (0..groups.len()).collect();
        for (level, &group) in groups.iter().enumerate() {
            if counts[level] > counts[commonest[group as usize]] {
                commonest[group as usize] = level;
            }
        }
        let spellings: Vec<String> =
            groups.iter().map(|&group| self.levels[commonest[group as usize]].to_string()).collect();
        let mut merged = Unsorted::default();
        self.rows.iter().for_each(|&level| merged.push(&spellings[level as usize]));
        *self = merged.sorted(self.position, std::mem::take(&mut self.name));
    }

    /// Two labels that differ only in case and never have the same labels in the `others`, as a slip of typing would.
    pub fn slip_of_case(&self, others: &[&Coded]) -> Option<[&Label; 2]> {
        let groups = self.case_groups()?;
        let mut variants: Vec<(usize, u32)> =
            groups.iter().copied().enumerate().filter(|&(level, group)| level != group as usize).collect();
        let varied: HashSet<u32> = variants.iter().map(|&(_, group)| group).collect();
        let (mut first_levels, mut sharing) = (HashMap::default(), HashSet::default());
        for (row, &level) in
            self.rows.iter().enumerate().filter(|&(_, &level)| varied.contains(&groups[level as usize]))
        {
            let first = *first_levels.entry((groups[level as usize], combination(others, row))).or_insert(level);
            if first != level {
                sharing.extend([first as usize, level as usize]);
            }
        }
        variants.retain(|&(level, group)| !sharing.contains(&level) || !sharing.contains(&(group as usize)));
        variants.first().map(|&(level, group)| [&self.levels[group as usize], &self.levels[level]])
    }
}
