//! Labels that are dates or timestamps, and the regular grid that they lie on.

mod grid;
mod rows;
mod spelling;

use grid::Places;
use jiff::civil::DateTime;
use ndarray::{ArrayD, Axis};
use polyad::{Error, Real, Result};
pub use rows::row_order;
use serde::Serialize;
use spelling::{DATES, Moment, Spelling, written};

/// Labels from which the format of new ones is chosen.
const EXAMPLES: usize = 50;
/// Labels among which one that is no time is looked for, to name it in a message.
const MOST_EXAMINED: usize = 10_000;
/// Where day and month could be either way round, one reading must be this many times as regular as the other.
const CLEARLY: f64 = 2.0;
/// And it must hold at least this share of an even grid.
const REGULAR: f64 = 0.3;

/// The labels of a mode, in order of time and with those that were missing.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct TimeGrid {
    /// For each label that was given, its place on the grid.
    pub places: Vec<usize>,
    /// The label of each place. Given ones are as they were typed, and new ones are written like them.
    pub labels: Vec<String>,
    /// Whether steps are counted on the wall clock, as days are, rather than in elapsed time.
    pub by_wall_clock: bool,
}

/// The moments of some labels, for each way of writing dates that they all have.
fn readings(labels: &[String]) -> impl Iterator<Item = (Spelling, Vec<Moment>)> {
    let is_like_a_date =
        labels.first().is_some_and(|label| label.len() > 6 && label.starts_with(|c: char| c.is_ascii_digit()));
    DATES.into_iter().filter(move |_| is_like_a_date).map(Spelling::new).filter_map(|mut spelling| {
        let moments = labels.iter().map(|label| spelling.parse(label)).collect::<Option<Vec<Moment>>>()?;
        Some((spelling, moments))
    })
}

/// Whether all the labels are dates or timestamps.
pub(crate) fn are_times(labels: &[String]) -> bool {
    readings(labels).next().is_some()
}

/// Whether a label is a date or a timestamp.
pub(crate) fn is_time(label: &str) -> bool {
    are_times(&[label.to_owned()])
}

/// What the clock showed at each label.
pub(crate) fn wall_clocks(labels: &[String]) -> std::result::Result<Vec<DateTime>, String> {
    let mut all: Vec<Vec<DateTime>> =
        readings(labels).map(|(_, own)| own.iter().map(|moment| moment.wall).collect()).collect();
    all.dedup();
    match all.pop() {
        Some(only) if all.is_empty() => Ok(only),
        Some(_) => Err(either_way_round(&labels[0])),
        None if labels.is_empty() => Ok(Vec::new()),
        None => Err(match labels.iter().take(MOST_EXAMINED).find(|label| !is_time(label)) {
            Some(label) => format!("{label} is not a date or a timestamp"),
            None => "the cells are not all dates or timestamps, written in the same way".into(),
        }),
    }
}

fn either_way_round(label: &str) -> String {
    format!("in dates such as {label}, the day and the month could be either way round; write them as year-month-day")
}

/// The labels as seconds since 1970 in UTC, if all are dates or timestamps that can be read in only one way.
pub(crate) fn seconds_since_1970(labels: &[String]) -> Option<Vec<f64>> {
    let [(_, moments)] = &readings(labels).collect::<Vec<_>>()[..] else { return None };
    let seconds = |moment: &Moment| {
        let instant = moment.offset.unwrap_or(jiff::tz::Offset::UTC).to_timestamp(moment.wall).ok()?;
        Some(instant.as_duration().as_secs_f64())
    };
    moments.iter().map(seconds).collect()
}

/// Whether a label is a time that a clock shows twice when it is put back.
pub fn may_repeat(label: &str) -> bool {
    let has_time = label.contains(':');
    readings(&[label.to_owned()])
        .any(|(_, own)| has_time && own[0].offset.is_none() && grid::may_change_clocks(own[0].wall))
}

impl TimeGrid {
    /// The grid of some labels. `None` unless all are dates or timestamps, and no two are the same moment.
    ///
    /// A label that [`may_repeat`] can come twice, and is an hour later the second time. Times that lie on no regular grid
    /// are only put in order.
    ///
    /// # Errors
    /// If the day and the month could be either way round, and it matters.
    pub fn of(labels: &[String]) -> Result<Option<Self>> {
        let read = |(spelling, moments): (Spelling, Vec<Moment>)| {
            let places = Places::of(&moments)?;
            let format = spelling.format_of(
                labels
                    .iter()
                    .zip(&moments)
                    .step_by(labels.len() / EXAMPLES + 1)
                    .chain(labels.iter().zip(&moments).take(2)),
            );
            let mut all: Vec<String> = places.moments.iter().map(|moment| written(&format, moment)).collect();
            places.of_moments.iter().zip(labels).for_each(|(&place, label)| all[place].clone_from(label));
            Some((
                places.regularity(),
                Self { places: places.of_moments, labels: all, by_wall_clock: places.by_wall_clock },
            ))
        };
        let mut grids: Vec<(f64, Self)> = readings(labels).filter_map(read).collect();
        grids.sort_by(|a, b| b.0.total_cmp(&a.0));
        match &grids[..] {
            [best, other, ..] if best.1 != other.1 && best.0 < REGULAR.max(CLEARLY * other.0) => {
                Err(Error::Invalid(either_way_round(&labels[0])))
            }
            _ => Ok(grids.into_iter().next().map(|(_, grid)| grid)),
        }
    }

    /// An array whose `mode` has the labels that were given, on the grid. The times that were missing are NaN.
    pub(crate) fn spread<T: Real>(&self, values: &ArrayD<T>, mode: usize) -> Result<ArrayD<T>> {
        let mut shape = values.shape().to_vec();
        shape[mode] = self.labels.len();
        if !crate::memory::fits(&shape, size_of::<f64>()) {
            return Err(Error::Invalid(format!("with its missing times it has shape {shape:?}, which is too large")));
        }
        let mut whole = ArrayD::from_elem(shape, T::nan());
        for (slice, &place) in values.axis_iter(Axis(mode)).zip(&self.places) {
            whole.index_axis_mut(Axis(mode), place).assign(&slice);
        }
        Ok(whole)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn grid(labels: &str) -> Result<String> {
        let labels: Vec<String> = labels.split('|').map(str::to_owned).collect();
        Ok(TimeGrid::of(&labels)?.map_or_else(String::new, |grid| grid.labels.join("|")))
    }

    #[test]
    fn missing_times_are_written_like_the_others() {
        for (given, whole) in [
            ("2024-03-01|2024-02-27|2024-02-28", "2024-02-27|2024-02-28|2024-02-29|2024-03-01"),
            ("2023-12-31|2024-01-31|2024-03-31", "2023-12-31|2024-01-31|2024-02-29|2024-03-31"),
            ("2024-01|2024-02|2024-04", "2024-01|2024-02|2024-03|2024-04"),
            ("30.01.2024|31.01.2024|02.02.2024", "30.01.2024|31.01.2024|01.02.2024|02.02.2024"),
            (
                "1/13/2024 7:00|1/13/2024 8:00|1/13/2024 10:00",
                "1/13/2024 7:00|1/13/2024 8:00|1/13/2024 9:00|1/13/2024 10:00",
            ),
            (
                "2024-05-01T10:00:02Z|2024-05-01T10:59:57Z|2024-05-01T13:00:01Z",
                "2024-05-01T10:00:02Z|2024-05-01T10:59:57Z|2024-05-01T12:00:00Z|2024-05-01T13:00:01Z",
            ),
        ] {
            assert_eq!(grid(given).unwrap(), whole);
        }
    }

    #[test]
    fn a_change_of_the_clocks_is_no_gap() {
        for whole in [
            "2024-03-31 00:00+01:00|2024-03-31 01:00+01:00|2024-03-31 03:00+02:00|2024-03-31 04:00+02:00",
            "2024-10-27 01:00+02:00|2024-10-27 02:00+02:00|2024-10-27 02:00+01:00|2024-10-27 03:00+01:00",
            "2024-03-31 00:00|2024-03-31 01:00|2024-03-31 03:00|2024-03-31 04:00",
            "2024-10-27 01:30|2024-10-27 02:00|2024-10-27 02:30|2024-10-27 02:00|2024-10-27 02:30|2024-10-27 03:00",
            "2024-03-30 00:00+01:00|2024-03-31 00:00+01:00|2024-04-01 00:00+02:00",
        ] {
            assert_eq!(grid(whole).unwrap(), whole);
        }
    }

    #[test]
    fn codes_are_no_dates_and_unclear_dates_are_refused() {
        assert_eq!(grid("12-3-4000|12-3-4001").unwrap(), "");
        assert!(grid("01/02/2024|02/01/2024|03/05/2024").unwrap_err().to_string().contains("either way round"));
    }
}
