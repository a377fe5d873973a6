//! Time coordinates, by section 4.4 of the CF conventions: so many units since an epoch, in some calendar.
//!
//! The library knows the calendars. It takes no time zone and no unit below a second, so the clock is worked out here.

use netcdf_reader::NcVariable;
use netcdf_reader::cf::{CfCalendar, CfDateTime, decode_time_exact, parse_time_units};
use polyad::label::Label;

use super::text_of;
use crate::coordinates::are_distinct;

/// Times are counted in microseconds.
const SECOND: i64 = 1_000_000;
const MINUTE: i64 = 60 * SECOND;
const HOUR: i64 = 60 * MINUTE;
const DAY: i64 = 24 * HOUR;

fn micros_in(unit: &str) -> Option<f64> {
    Some(match unit.to_lowercase().as_str() {
        "days" | "day" | "d" => DAY as f64,
        "hours" | "hour" | "hrs" | "hr" | "h" => HOUR as f64,
        "minutes" | "minute" | "mins" | "min" => MINUTE as f64,
        "seconds" | "second" | "secs" | "sec" | "s" => SECOND as f64,
        "milliseconds" | "millisecond" | "msec" | "ms" => 1e3,
        "microseconds" | "microsecond" | "us" => 1.0,
        "nanoseconds" | "nanosecond" | "ns" => 1e-3,
        _ => return None,
    })
}

/// Hours, minutes and seconds, as far as they are given: `6`, `06:30` or `6:30:0.5`.
fn clock(text: &str) -> Option<f64> {
    let parts = text.split(':').filter(|part| !part.is_empty()).zip([HOUR, MINUTE, SECOND]);
    parts.map(|(part, unit)| Some(part.trim().parse::<f64>().ok()? * unit as f64)).sum()
}

/// The time in UTC from the midnight of the epoch's date, given what follows that date.
fn since_midnight(text: &str) -> Option<f64> {
    let text = text.trim_end_matches(['Z', ' ']).trim_end_matches("UTC").trim_end_matches("GMT").trim();
    let (time, zone) = text.split_at(text.find(['+', '-', ' ']).unwrap_or(text.len()));
    let sign = if zone.contains('-') { -1.0 } else { 1.0 };
    let zone = zone.trim_start_matches(['+', '-', ' ']);
    let offset = match zone.split_at_checked(2) {
        Some((hours, minutes)) if zone.len() == 4 && !zone.contains(':') => clock(&format!("{hours}:{minutes}")),
        _ => clock(zone),
    };
    Some(clock(time)? - sign * offset?)
}

/// The values as dates or timestamps in UTC. `None` unless the units are those of a time, and the labels distinct.
pub fn labels(variable: &NcVariable, values: &[f64]) -> Option<Vec<Label>> {
    let units = text_of(variable, "units")?;
    let (unit, epoch) = units.split_once(" since ")?;
    let (date, time) = epoch.trim().split_once([' ', 'T']).unwrap_or((epoch.trim(), ""));
    let calendar = text_of(variable, "calendar").map_or(CfCalendar::Standard, |name| CfCalendar::parse(&name));
    let days = parse_time_units(&format!("days since {}", date.trim_end_matches('Z')), calendar).ok()?;
    let unit = micros_in(unit.trim())?;
    let start = since_midnight(time)?;
    let moment = |value: &f64| {
        let micros = Some(value * unit + start).filter(|micros| micros.abs() < i64::MAX as f64)?.round() as i64;
        Some((decode_time_exact(micros.div_euclid(DAY) as f64, &days).ok()?, micros.rem_euclid(DAY)))
    };
    let moments: Vec<(CfDateTime, i64)> = values.iter().map(moment).collect::<Option<_>>()?;
    let any_between = |step: i64| moments.iter().any(|(_, time)| time % step != 0);
    let has_time = any_between(DAY);
    let has_fraction = any_between(SECOND);
    let label = |&(CfDateTime { year, month, day, .. }, time): &(CfDateTime, i64)| {
        let mut label = format!("{year:04}-{month:02}-{day:02}");
        if has_time {
            label += &format!(" {:02}:{:02}:{:02}", time / HOUR, time % HOUR / MINUTE, time % MINUTE / SECOND);
        }
        if has_fraction {
            label += &format!(".{:06}", time % SECOND);
        }
        Label::Text(label)
    };
    Some(moments.iter().map(label).collect::<Vec<_>>()).filter(|labels| are_distinct(labels))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_epoch_may_have_a_time_and_a_zone() {
        for (text, hours) in [
            ("", 0.0),
            ("00:00:0.0", 0.0),
            ("6", 6.0),
            ("12:30:00Z", 12.5),
            ("12:00 UTC", 12.0),
            ("15:15:00 -6:00", 21.25),
            ("00:00:00+0530", -5.5),
            ("00:00:00 0:00", 0.0),
        ] {
            assert_eq!(since_midnight(text), Some(hours * HOUR as f64), "{text}");
        }
        assert_eq!(since_midnight("12:00 CET"), None);
    }
}
