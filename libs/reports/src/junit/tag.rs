//! The attributes of the elements that matter.

use quick_xml::events::attributes::Attributes;

use super::case::Case;
use super::status::Status;
use super::tokenizer::{lossy, name_of, unescape};
use super::totals::Totals;

pub type Step = Result<(), String>;

/// Bytes of a failure's message that are kept.
pub const LONGEST_MESSAGE: usize = 1000;

/// Gives `each` the name and the raw value of every attribute.
pub fn attributes(tag: &[u8], mut each: impl FnMut(&str, &str)) -> Step {
    let text = lossy(&tag[name_of(tag).len()..]);
    for attribute in Attributes::new(&text, 0).with_checks(false) {
        let attribute = attribute.map_err(|_| "this is not well-formed XML: an attribute must read name=\"value\"")?;
        each(attribute.key.as_ref(), &attribute.value);
    }
    Ok(())
}

pub fn shortened(text: &str) -> &str {
    &text[..text.floor_char_boundary(LONGEST_MESSAGE)]
}

pub fn message_of(tag: &[u8]) -> Result<String, String> {
    let mut message = String::new();
    attributes(tag, |name, value| {
        if name == "message" {
            message = unescape(shortened(value)).trim().replace("\r\n", "\n");
        }
    })?;
    Ok(message)
}

pub fn property_of(tag: &[u8]) -> (String, String) {
    let mut property = (String::new(), String::new());
    // One that is not well-formed says nothing of the case's outcome.
    let _ = attributes(tag, |name, value| match name {
        "name" => property.0 = unescape(shortened(value)),
        "value" => property.1 = unescape(shortened(value)),
        _ => {}
    });
    property
}

/// A suite's name and totals. A total that is no number counts nothing.
pub fn suite_of(tag: &[u8]) -> Result<(String, Totals), String> {
    let (mut suite, mut totals) = (String::new(), Totals::default());
    attributes(tag, |name, value| match name {
        "name" => suite = unescape(shortened(value)),
        "failures" => totals.failures = value.trim().parse().unwrap_or(0),
        "errors" => totals.errors = value.trim().parse().unwrap_or(0),
        _ => {}
    })?;
    Ok((suite, totals))
}

/// A case, its status, and why its time was dropped if it was.
pub fn case_of(tag: &[u8]) -> Result<(Case, Status, Option<String>), String> {
    let (mut case, mut status, mut bad_time) = (Case::default(), Status::default(), None);
    attributes(tag, |name, value| match name {
        "classname" => case.classname = unescape(value),
        "name" => case.name = unescape(value),
        "file" if !value.is_empty() => case.file = Some(unescape(value)),
        "status" => status.status = shortened(value).to_owned(),
        "result" => status.result = shortened(value).to_owned(),
        "time" => match seconds_of(value) {
            Ok(seconds) => case.seconds = seconds,
            Err(why) => bad_time = Some(why),
        },
        _ => {}
    })?;
    Ok((case, status, bad_time))
}

fn seconds_of(text: &str) -> Result<Option<f64>, String> {
    let number = text.trim();
    if number.is_empty() {
        return Ok(None);
    }
    let seconds = number.parse().ok().or_else(|| without_commas(number).parse().ok());
    let seconds =
        seconds.ok_or_else(|| format!("time={:?} is not a number of seconds like 1234.5", shortened(text)))?;
    crate::check_seconds(seconds).map(Some)
}

/// A comma separates thousands, as in `1,234.5`, unless it cannot: in `0,25` and `1.234,5` it is the decimal point.
fn without_commas(number: &str) -> String {
    let mut groups = number.split('.').next().unwrap_or_default().split(',');
    let leads = groups.next().is_some_and(|first| (1..=3).contains(&first.len()) && !first.starts_with('0'));
    let is_last = number.rsplit_once(',').is_some_and(|(_, rest)| !rest.contains('.'));
    match leads && groups.all(|group| group.len() == 3) && !(is_last && number.contains('.')) {
        true => number.replace(',', ""),
        false if is_last => number.replace('.', "").replace(',', "."),
        false => number.to_owned(),
    }
}
