//! The regular grid that some moments lie on.

use std::collections::HashSet;

use jiff::civil::{DateTime, Weekday, date};
use jiff::{SignedDuration, Span};

use super::spelling::Moment;

/// Times are counted in microseconds.
const SECOND: i64 = 1_000_000;
const HOUR: i64 = 3600 * SECOND;
const DAY: i64 = 24 * HOUR;
const EPOCH: DateTime = date(1970, 1, 1).at(0, 0, 0, 0);
/// Steps in seconds to which a clock that is a little early or late is rounded, and how much of a step it may be off.
const ROUND_STEPS: [i64; 15] = [86400, 43200, 21600, 10800, 7200, 3600, 1800, 900, 600, 300, 120, 60, 30, 10, 1];
const JITTER: f64 = 0.1;
/// A grid may have so many places for each moment. Beyond that, the moments are irregular, or one has a wrong year.
const SPARSEST: usize = 10;
/// A time of day, or a day of the week, is off the grid if so many days or weeks go by without it.
const HABIT: i64 = 3;

/// Where each moment lies on the grid, and the moment at each place.
pub struct Places {
    pub of_moments: Vec<usize>,
    pub moments: Vec<Moment>,
    /// Whether steps are counted on the wall clock, as days are, rather than in elapsed time.
    pub by_wall_clock: bool,
}

fn micros(wall: DateTime) -> i64 {
    wall.duration_since(EPOCH).as_micros() as i64
}

fn wall_at(micros: i64) -> DateTime {
    EPOCH.saturating_add(SignedDuration::from_micros(micros))
}

fn offset_of(moment: &Moment) -> i64 {
    moment.offset.map_or(0, |offset| i64::from(offset.seconds()) * SECOND)
}

/// Whether clocks are put forward or back at such a time: early on a Sunday, in spring or in autumn.
pub fn may_change_clocks(wall: DateTime) -> bool {
    wall.weekday() == Weekday::Sunday && matches!(wall.month(), 3 | 4 | 9 | 10 | 11) && wall.hour() <= 3
}

/// The origin and the step of a grid that holds each of the sorted, distinct `times` at a place of its own.
fn step_of(times: &[i64]) -> Option<(i64, i64)> {
    let differences = || times.windows(2).map(|pair| pair[1] - pair[0]);
    let is_full_enough = |step: i64| ((times[times.len() - 1] - times[0]) / step) < (SPARSEST * times.len()) as i64;
    let least = differences().min()?;
    let usual = differences().filter(|&own| own == least).count();
    if differences().all(|own| own % least == 0) && is_full_enough(least) && SPARSEST * usual >= times.len() {
        return Some((times[0], least));
    }
    let holds = |&(origin, step): &(i64, i64)| {
        let is_near =
            |time: &i64| ((time - origin + step / 2).rem_euclid(step) - step / 2).abs() as f64 <= JITTER * step as f64;
        2 * least > step
            && is_full_enough(step)
            && times.iter().all(is_near)
            && differences().any(|own| 2 * own < 3 * step)
    };
    let grids = ROUND_STEPS
        .map(|seconds| seconds * SECOND)
        .map(|step| [((times[0] + step / 2).div_euclid(step) * step, step), (times[0], step)]);
    grids.into_iter().flatten().find(holds)
}

/// Months, quarters or years: the moments share their time, and their day of the month or its last day.
fn by_months(moments: &[Moment]) -> Option<Vec<(i64, Moment)>> {
    let first = *moments.iter().min_by_key(|own| own.wall)?;
    let at_end = moments.iter().all(|own| own.wall == own.wall.last_of_month());
    let alike = |own: &Moment| own.wall.time() == first.wall.time() && (at_end || own.wall.day() == first.wall.day());
    let mut months: Vec<i64> = moments.iter().map(|own| month_of(own.wall)).collect();
    months.sort_unstable();
    let step = months.windows(2).map(|pair| pair[1] - pair[0]).min().filter(|&step| step > 0)?;
    let span = months[months.len() - 1] - months[0];
    let regular =
        months.iter().all(|own| (own - months[0]) % step == 0) && span / step < (SPARSEST * months.len()) as i64;
    let place = |after: i64| {
        let wall = first.wall.saturating_add(Span::new().months(after));
        (months[0] + after, Moment { wall: if at_end { wall.last_of_month() } else { wall }, ..first })
    };
    (regular && moments.iter().all(alike)).then(|| (0..=span).step_by(step as usize).map(place).collect())
}

fn month_of(wall: DateTime) -> i64 {
    12 * i64::from(wall.year()) + i64::from(wall.month())
}

/// Each moment's time on one axis. Where a clock without an offset goes back, all that follows is an hour later.
fn timeline(moments: &[Moment], by_wall_clock: bool) -> (Vec<i64>, Vec<i64>) {
    let mut seen = HashSet::new();
    let repeated: Vec<bool> = moments
        .iter()
        .map(|own| own.offset.is_none() && may_change_clocks(own.wall) && !seen.insert(own.wall))
        .collect();
    let mut changes: Vec<i64> = moments
        .iter()
        .zip(&repeated)
        .filter(|(_, again)| **again)
        .map(|(own, _)| micros(own.wall).div_euclid(HOUR))
        .collect();
    changes.sort_unstable();
    changes.dedup();
    let time = |(moment, &again): (&Moment, &bool)| {
        let earlier = changes.partition_point(|&hour| hour < micros(moment.wall).div_euclid(HOUR) + i64::from(again));
        micros(moment.wall) + HOUR * earlier as i64 - if by_wall_clock { 0 } else { offset_of(moment) }
    };
    (moments.iter().zip(&repeated).map(time).collect(), changes)
}

/// The places of a grid in elapsed time or on the wall clock, each with its time.
fn by_steps(moments: &[Moment], times: &[i64], changes: &[i64], by_wall_clock: bool) -> Option<Vec<(i64, Moment)>> {
    let mut order: Vec<usize> = (0..times.len()).collect();
    order.sort_by_key(|&own| times[own]);
    let sorted: Vec<i64> = order.iter().map(|&own| times[own]).collect();
    let (origin, step) = step_of(&sorted)?;
    let slot = |time: i64| (time - origin + step / 2).div_euclid(step);
    let new = |slot: i64, before: &Moment| {
        let time = origin + slot * step;
        let earlier = changes.iter().zip(1..).filter(|&(hour, number)| time >= (hour + number) * HOUR).count() as i64;
        Moment { wall: wall_at(time - HOUR * earlier + if by_wall_clock { 0 } else { offset_of(before) }), ..*before }
    };
    // A shop that never reports at night, or a market at weekends, has no holes there.
    let time_of_day = |moment: &Moment| (micros(moment.wall) - origin + step / 2).rem_euclid(DAY) / step;
    let clocks: HashSet<i64> = moments.iter().map(time_of_day).collect();
    let weekdays: HashSet<Weekday> = moments.iter().map(|own| own.wall.weekday()).collect();
    let days = moments.iter().map(|own| own.wall.date()).collect::<HashSet<_>>().len() as i64;
    let is_usual = |moment: &Moment| {
        (days < HABIT || DAY % step != 0 || clocks.contains(&time_of_day(moment)))
            && (days < HABIT * weekdays.len() as i64 || weekdays.contains(&moment.wall.weekday()))
    };
    let mut places = vec![(sorted[0], moments[order[0]])];
    for (pair, &after) in order.windows(2).zip(&sorted[1..]) {
        let (before, slots) = (&moments[pair[0]], slot(times[pair[0]]) + 1..slot(after));
        let missing = slots.clone().map(|slot| (origin + slot * step, new(slot, before)));
        let is_skipped_hour = before.offset.is_none()
            && (slots.end - slots.start) * step == HOUR
            && missing
                .clone()
                .take(1)
                .all(|(_, own)| own.wall.minute() == 0 && own.wall.hour() > 0 && may_change_clocks(own.wall));
        places.extend(missing.filter(|(_, moment)| !is_skipped_hour && is_usual(moment)));
        places.push((after, moments[pair[1]]));
    }
    Some(places)
}

impl Places {
    /// The grid of some moments or, if they lie on none, the moments in order. `None` if two are the same.
    pub fn of(moments: &[Moment]) -> Option<Self> {
        let mut clocks = moments.iter().map(|own| own.wall.time());
        let by_wall_clock = clocks.next().is_some_and(|first| clocks.all(|own| own == first));
        let (mut times, changes) = timeline(moments, by_wall_clock);
        if times.iter().collect::<HashSet<_>>().len() < times.len() {
            return None;
        }
        let monthly = by_months(moments);
        if monthly.is_some() {
            times = moments.iter().map(|own| month_of(own.wall)).collect();
        }
        let mut places = monthly
            .or_else(|| by_steps(moments, &times, &changes, by_wall_clock))
            .unwrap_or_else(|| times.iter().copied().zip(moments.iter().copied()).collect());
        places.sort_by_key(|&(time, _)| time);
        let of_moments = times.iter().map(|time| places.partition_point(|(own, _)| own < time)).collect();
        Some(Self { of_moments, moments: places.into_iter().map(|(_, moment)| moment).collect(), by_wall_clock })
    }

    /// The share of the places from the first moment to the last that would be held if they were evenly spread.
    pub fn regularity(&self) -> f64 {
        let times: Vec<i64> = self.moments.iter().map(|own| micros(own.wall)).collect();
        let least = times.windows(2).map(|pair| pair[1] - pair[0]).filter(|&own| own > 0).min().unwrap_or(1);
        (self.of_moments.len() as f64 * least as f64 / (times[times.len() - 1] - times[0] + least) as f64).min(1.0)
    }
}
