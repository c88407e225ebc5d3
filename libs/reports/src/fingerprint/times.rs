//! The lengths of the numbers, durations and dates with which a text begins.

use std::ops::RangeInclusive;

const UNITS: [&str; 16] = [
    "fs", "ps", "ns", "us", "µs", "ms", "s", "sec", "secs", "second", "seconds", "min", "mins", "minute", "minutes",
    "hours",
];
const WEEKDAYS: [&str; 7] = ["Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"];
const MONTHS: [&str; 12] = [
    "January",
    "February",
    "March",
    "April",
    "May",
    "June",
    "July",
    "August",
    "September",
    "October",
    "November",
    "December",
];
/// `y` is a year, `M` a month's name, `d` one or two digits, `c` a time of day, and `z` a zone's name.
const DATES: [&str; 14] = [
    "y-d-dTc",
    "y-d-d_d-d-d",
    "y-d-d",
    "y/d/d",
    "d/d/y",
    "d.d.y",
    "d-M-y",
    "d M y",
    "M d c z y",
    "M d c y",
    "M d c",
    "M d, y",
    "M d y",
    "c",
];

pub fn ends_word(rest: &[u8]) -> bool {
    !rest.first().is_some_and(|&byte| byte.is_ascii_alphanumeric() || byte == b'_')
}

/// What follows so many digits.
pub fn digits(text: &[u8], count: RangeInclusive<usize>) -> Option<&[u8]> {
    let length = text.iter().take_while(|byte| byte.is_ascii_digit()).count();
    count.contains(&length).then(|| &text[length..])
}

/// What follows `mark` and some digits, or else all of `text`.
fn past<'t>(text: &'t [u8], mark: &[u8]) -> &'t [u8] {
    text.strip_prefix(mark).and_then(|rest| digits(rest, 1..=usize::MAX)).unwrap_or(text)
}

/// `12`, `0.5` or `1.5e-05`.
pub fn number(text: &[u8]) -> Option<usize> {
    let rest = past(digits(text, 1..=usize::MAX)?, b".");
    Some(text.len() - past(past(rest, b"e-"), b"e+").len())
}

/// `20 ns`, `0.5s` or `1h02m03s`.
pub fn duration(text: &[u8]) -> Option<usize> {
    let mut rest = text;
    for unit in [b"h", b"m"] {
        rest = digits(rest, 1..=3).and_then(|after| after.strip_prefix(unit)).unwrap_or(rest);
    }
    let rest = &rest[number(rest)?..];
    let rest = rest.strip_prefix(b" ").unwrap_or(rest);
    // `3 s=1` sets a signal.
    let is_next = |unit: &&&str| {
        rest.split_at_checked(unit.len()).is_some_and(|(start, after)| {
            start.eq_ignore_ascii_case(unit.as_bytes()) && ends_word(after) && !after.starts_with(b"=")
        })
    };
    UNITS.iter().find(is_next).map(|unit| text.len() - rest.len() + unit.len())
}

/// A date, or a time of day.
pub fn date(before: &[u8], text: &[u8]) -> Option<usize> {
    // `a.vhd:12:34:56` is a place.
    let may_begin = match digits(text, 1..=4) {
        Some(rest) => rest.first().is_some_and(|byte| b"-/.: ".contains(byte)) && !before.ends_with(b":"),
        None => text[0].is_ascii_uppercase() && text.get(1).is_some_and(u8::is_ascii_lowercase),
    };
    if !may_begin {
        return None;
    }
    let start = name(text, &WEEKDAYS).map_or(text, |rest| rest.strip_prefix(b",").unwrap_or(rest).trim_ascii_start());
    let rest = DATES.iter().find_map(|form| form.bytes().try_fold(start, field).filter(|rest| ends_word(rest)))?;
    Some(text.len() - rest.len())
}

/// What follows one field of a form in [`DATES`].
fn field(text: &[u8], field: u8) -> Option<&[u8]> {
    match field {
        b'y' => digits(text, 4..=4).filter(|_| text.starts_with(b"20") || text.starts_with(b"19")),
        b'M' => name(text, &MONTHS),
        b'd' => digits(text, 1..=2),
        b'c' => time_of_day(text),
        b'z' => Some(&text[text.iter().take(5).take_while(|byte| byte.is_ascii_uppercase()).count()..]),
        b' ' => text.strip_prefix(b" ").map(<[u8]>::trim_ascii_start),
        other => text.strip_prefix(&[other]),
    }
}

/// What follows one of `names`, or its first three letters.
fn name<'t>(text: &'t [u8], names: &[&str]) -> Option<&'t [u8]> {
    let name = names.iter().map(|name| name.as_bytes()).find(|name| text.starts_with(&name[..3]))?;
    Some(text.strip_prefix(name).unwrap_or(&text[3..]))
}

fn time_of_day(text: &[u8]) -> Option<&[u8]> {
    let minutes = digits(text, 1..=2)?.strip_prefix(b":")?;
    let rest = digits(digits(minutes, 2..=2)?.strip_prefix(b":")?, 2..=2)?;
    // More such pairs are a dump of bytes.
    if past(rest, b":") != rest {
        return None;
    }
    let rest = past(past(rest, b"."), b",");
    let offset = [b"+", b"-"].into_iter().map(|sign| past(rest, sign)).find(|after| *after != rest);
    let suffix = || ["Z", " AM", " PM"].iter().find_map(|suffix| rest.strip_prefix(suffix.as_bytes()));
    Some(offset.map(|after| past(after, b":")).or_else(suffix).unwrap_or(rest))
}
