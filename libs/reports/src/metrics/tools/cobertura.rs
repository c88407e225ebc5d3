//! Coverage as Cobertura's XML, which is whole when its root is closed.
//!
//! `coverage` is the root's `lines-covered` of its `lines-valid`. Without those it is its `line-rate`, which is
//! rounded.

use quick_xml::Reader;
use quick_xml::events::{BytesStart, Event};

use super::values::{CUT_SHORT, Values, value};

/// With whether it closes itself.
fn root(text: &str) -> Option<(BytesStart<'_>, bool)> {
    let mut reader = Reader::from_str(Some(text.trim_start()).filter(|it| it.starts_with('<'))?);
    loop {
        match reader.read_event().ok()? {
            Event::Start(tag) => return Some((tag, false)),
            Event::Empty(tag) => return Some((tag, true)),
            Event::Eof => return None,
            _ => {}
        }
    }
}

/// Clover's root has the same name, but no rate.
pub fn knows(start: &str) -> bool {
    root(start).is_some_and(|(tag, _)| {
        tag.name().as_ref() == "coverage" && matches!(tag.try_get_attribute("line-rate"), Ok(Some(_)))
    })
}

pub fn read(text: &str) -> Result<Values, String> {
    let (tag, _) = root(text).filter(|(_, closed)| *closed || text.contains("</coverage>")).ok_or(CUT_SHORT)?;
    let said = |name: &str| {
        let attribute = tag.try_get_attribute(name).map_err(|_| "has a root that cannot be read")?;
        attribute.map(|it| value(name, &it.value)).transpose()
    };
    let (covered, all) = match (said("lines-covered")?, said("lines-valid")?) {
        (_, Some(0.0)) => return Ok(Vec::new()),
        (Some(covered), Some(all)) if covered.fract() == 0.0 && all.fract() == 0.0 => (covered, all),
        _ => (said("line-rate")?.ok_or("has no line-rate")?, 1.0),
    };
    match (0.0..=all).contains(&covered) {
        true => Ok(vec![("coverage", 100.0 * covered / all)]),
        false => Err("has a coverage that is not from 0 to 100%".to_owned()),
    }
}

#[cfg(test)]
mod tests {
    use super::super::checks::*;

    fn report(attributes: &str) -> String {
        let start = "<?xml version=\"1.0\"?>\n<!DOCTYPE coverage SYSTEM 'coverage-04.dtd'>\n";
        format!("{start}<coverage {attributes}>\n<packages><package line-rate=\"1\"/></packages>\n</coverage>\n")
    }

    #[test]
    fn the_counts_come_before_the_rate() {
        gives(&report(r#"line-rate="0.63" lines-covered="5" lines-valid="8""#), &[("coverage", 62.5)]);
        gives(&report("line-rate='0.75'"), &[("coverage", 75.0)]);
        gives(&report(r#"line-rate="1" lines-covered="0" lines-valid="0""#), &[]);
    }

    #[test]
    fn what_is_in_doubt_is_refused() {
        is_cut_short_before(&report("line-rate='0.75'"), "</coverage");
        refuses(&report("line-rate='0,75'"), "0,75");
        refuses(&report("line-rate='NaN'"), "NaN");
        refuses(&report("line-rate='75'"), "not from 0 to 100");
    }
}
