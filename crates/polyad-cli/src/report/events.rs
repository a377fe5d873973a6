//! Single entries gathered into events: an outage of one sensor, a black-out of all, a stuck stretch.

use std::collections::BTreeMap;

/// Entries of one kind that follow each other in time, in one series or at the same times in several.
pub struct Event {
    pub kind: &'static str,
    /// The indices of each series, with 0 for the time.
    pub series: Vec<Vec<usize>>,
    pub first: usize,
    pub last: usize,
    pub entries: usize,
}

/// Gathers `entries` into runs along the mode `time` that skip at most `slack` steps, longest first.
///
/// `kind` names a run from its entries. Runs of one kind with the same ends are one event.
pub fn gather<E>(
    entries: impl Iterator<Item = (Vec<usize>, E)>,
    time: usize,
    slack: usize,
    kind: impl Fn(&[(usize, E)]) -> &'static str,
) -> Vec<Event> {
    let mut by_series: BTreeMap<Vec<usize>, Vec<(usize, E)>> = BTreeMap::new();
    for (mut index, entry) in entries {
        let step = std::mem::take(&mut index[time]);
        by_series.entry(index).or_default().push((step, entry));
    }
    let mut events = BTreeMap::new();
    for (series, entries) in &by_series {
        for run in entries.chunk_by(|a, b| b.0 <= a.0 + 1 + slack) {
            let kind = kind(run);
            let first = run[0].0;
            let last = run[run.len() - 1].0;
            let event = events.entry((first, last, kind)).or_insert(Event {
                kind,
                series: Vec::new(),
                first,
                last,
                entries: 0,
            });
            event.series.push(series.clone());
            event.entries += run.len();
        }
    }
    let mut events: Vec<Event> = events.into_values().collect();
    events.sort_by_key(|event| std::cmp::Reverse(event.entries));
    events
}

/// Joins events whose times overlap, whatever their series.
pub fn overlapping(mut events: Vec<Event>) -> Vec<Event> {
    events.sort_by_key(|event| event.first);
    let mut joined: Vec<Event> = Vec::new();
    for event in events {
        match joined.last_mut().filter(|last| event.first <= last.last) {
            Some(last) => {
                last.last = last.last.max(event.last);
                last.entries += event.entries;
                last.series.extend(event.series);
            }
            None => joined.push(event),
        }
    }
    for event in &mut joined {
        event.series.sort();
        event.series.dedup();
    }
    joined.sort_by_key(|event| std::cmp::Reverse(event.entries));
    joined
}
