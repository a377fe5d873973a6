//! Dates and times as people write them.

use jiff::civil::DateTime;
use jiff::fmt::strtime::{self, BrokenDownTime};
use jiff::tz::Offset;

/// The ways to write a date. All labels of a mode have the same one.
pub const DATES: [&str; 7] = ["%Y-%m-%d", "%Y/%m/%d", "%d.%m.%Y", "%d/%m/%Y", "%m/%d/%Y", "%d-%m-%Y", "%Y-%m"];
const CLOCKS: [&str; 6] = ["%H:%M:%S", "%H:%M", "%H:%M:%S%.3f", "%H:%M:%S%.6f", "%I:%M:%S %p", "%I:%M %p"];
const ZONES: [&str; 7] = ["", "Z", "%:z", "%z", "%:::z", " %z", " UTC"];
/// Years outside this range are numbers of another kind, as in the code 12-3-4.
const YEARS: std::ops::RangeInclusive<i16> = 1000..=2999;

/// What the clock on the wall showed, and its offset from UTC if the label gives one.
#[derive(Clone, Copy, Debug)]
pub struct Moment {
    pub wall: DateTime,
    pub offset: Option<Offset>,
}

/// The formats in which a time may follow one way to write the date. The one that last fitted comes first.
pub struct Spelling(Vec<String>);

impl Spelling {
    pub fn new(date: &str) -> Self {
        let times = [" ", "T"].into_iter().flat_map(|between| CLOCKS.map(|clock| format!("{date}{between}{clock}")));
        Self(times.flat_map(|time| ZONES.map(|zone| format!("{time}{zone}"))).chain([date.to_owned()]).collect())
    }

    pub fn parse(&mut self, label: &str) -> Option<Moment> {
        let (position, moment) =
            self.0.iter().enumerate().find_map(|(own, format)| Some((own, parse(format, label)?)))?;
        self.0[..=position].rotate_right(1);
        Some(moment)
    }

    /// The format that writes the most of these labels as they were typed, with or without leading zeros.
    pub fn format_of<'a>(&self, labels: impl Iterator<Item = (&'a String, &'a Moment)> + Clone) -> String {
        let unpadded = |format: &String, fields: &str| {
            fields
                .chars()
                .fold(format.clone(), |format, field| format.replace(&format!("%{field}"), &format!("%-{field}")))
        };
        let fitting = self.0.iter().filter(|format| labels.clone().any(|(label, _)| parse(format, label).is_some()));
        let formats = fitting.flat_map(|format| ["", "dm", "dmHI", "HI"].map(|fields| unpadded(format, fields)));
        // A spreadsheet may drop the time at midnight, so a format with a time is better than one without.
        let merit = |format: &String| {
            let alike = labels.clone().filter(|(label, moment)| written(format, moment) == **label).count();
            std::cmp::Reverse((format.contains("%M"), alike))
        };
        formats.min_by_key(merit).expect("the labels were parsed")
    }
}

fn parse(format: &str, label: &str) -> Option<Moment> {
    let mut parts = strtime::parse(format, label).ok()?;
    if parts.day().is_none() {
        parts.set_day(Some(1)).ok()?;
    }
    let moment = Moment { wall: parts.to_datetime().ok()?, offset: parts.offset() };
    let utc = (format.ends_with('Z') || format.ends_with("UTC")).then_some(Offset::UTC);
    YEARS.contains(&moment.wall.year()).then_some(Moment { offset: moment.offset.or(utc), ..moment })
}

pub fn written(format: &str, moment: &Moment) -> String {
    let mut parts = BrokenDownTime::from(moment.wall);
    parts.set_offset(Some(moment.offset.unwrap_or(Offset::UTC)));
    parts.to_string(format).expect("it has every field of the format")
}
