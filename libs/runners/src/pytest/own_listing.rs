//! The output of `pytest --collect-only -q`. Read as bare ids, its summary would become a test and a broken collection
//! would look like a small suite, so it is recognised and held to its own count.

use std::borrow::Cow;

use common::{Error, Result, escape};
use plan::inventory::{NumberedLine, numbered_lines};

const BETTER: &str = "let shard-plan collect, with --runner pytest; or use exactly `pytest --collect-only -q`";

/// The ids with their line numbers, or `None` if pytest did not write `text`.
pub fn ids<'a>(text: &'a str, file: &str) -> Result<Option<Vec<NumberedLine<'a>>>> {
    let mut summary = None;
    for (number, line) in numbered_lines(text) {
        let line = &*plain(line);
        if is_other_layout(line) {
            return Err(Error::at(file, number, "this is a pytest listing in a layout that has no ids").hint(BETTER));
        }
        let ending = Summary::read(line);
        if reports_error(line) || ending.as_ref().is_some_and(|summary| summary.errors) {
            return Err(Error::at(file, number, "pytest reports errors, so this listing is not the whole suite")
                .hint("mend the collection errors, and list the tests again"));
        }
        if let Some(ending) = ending {
            let (_, earlier): (usize, usize) = summary.unwrap_or_default();
            summary = Some((number, earlier.saturating_add(ending.count)));
        }
    }
    let Some((summary_line, count)) = summary else { return Ok(None) };
    // A wrapper's banner has no `::`, and the warnings section, which repeats ids, starts with a rule.
    let mut in_section = false;
    let listed = numbered_lines(text).filter(|(_, line)| {
        let line = &*plain(line);
        in_section = (in_section || is_rule(line, "warnings summary")) && Summary::read(line).is_none();
        !in_section && line.contains("::")
    });
    let listed: Vec<_> = listed.collect();
    if listed.len() != count {
        let message = format!("pytest counts {count} tests, but {} lines look like ids", listed.len());
        return Err(Error::at(file, summary_line, message).hint(BETTER));
    }
    Ok(Some(listed))
}

/// CI jobs often force colour, which pytest gives to everything but the ids.
fn plain(line: &str) -> Cow<'_, str> {
    if line.starts_with('\x1b') { escape::printable(line).into() } else { line.into() }
}

fn is_rule(line: &str, title: &str) -> bool {
    line.starts_with("==") && line.trim_matches(['=', ' ']).starts_with(title)
}

/// The tree that pytest prints without `-q`, and the counts that it prints with `-qq`.
fn is_other_layout(line: &str) -> bool {
    let is_node = line.starts_with('<')
        && ["<Module ", "<Function ", "<Dir ", "<Package "].iter().any(|tag| line.starts_with(tag));
    let file = line.trim_end_matches(|c: char| c.is_ascii_digit());
    is_node || (file.len() < line.len() && file.ends_with(".py: "))
}

fn reports_error(line: &str) -> bool {
    is_rule(line, "ERRORS")
        || ["ERROR: ", "INTERNALERROR>", "ImportError while loading conftest"]
            .iter()
            .any(|start| line.starts_with(start))
        || (line.starts_with('!') && line.contains("during collection"))
}

/// `12 tests collected in 0.01s`, `3/12 tests collected (9 deselected) in 0.01s`, `no tests collected, 1 error in 1s`.
struct Summary {
    count: usize,
    errors: bool,
}

impl Summary {
    fn read(line: &str) -> Option<Self> {
        if !line.starts_with(|c: char| c.is_ascii_digit() || c == 'n' || c == '=') {
            return None;
        }
        let (count, rest) = line.trim_matches(['=', ' ']).split_once(' ')?;
        let starts = ["tests collected", "test collected", "tests ran in", "error in", "errors in"];
        starts.iter().find(|start| rest.starts_with(**start))?;
        // Without its time, it may be the name of a test.
        rest.rsplit_once(" in ")?.1.split(['s', ' ']).next()?.parse::<f64>().ok()?;
        let count = if count == "no" { 0 } else { count.split('/').next()?.parse().ok()? };
        Some(Self { count, errors: rest.contains("error") })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn banners_warnings_and_the_summary_are_not_tests() {
        let text = "=== Welcome ===\nt.py::a\nt.py::b[1 tests collected]\n\n=== warnings summary ===\nt.py::a\n  x\n\
                    -- Docs: y\n2/5 tests collected (3 deselected) in 0.01s\n";
        assert_eq!(ids(text, "f").unwrap().unwrap(), [(2, "t.py::a"), (3, "t.py::b[1 tests collected]")]);
        assert_eq!(ids("\nno tests collected in 0.00s\n", "f").unwrap().unwrap(), []);
        assert_eq!(ids("t.py::a\n", "f").unwrap(), None);
    }

    #[test]
    fn a_listing_that_is_not_the_whole_suite_is_refused() {
        for text in [
            "t.py::a\n\n1 test collected, 1 error in 0.1s\n",
            "t.py::a\n\n2 tests collected in 0.1s\n",
            "<Module t.py>\n  <Function a>\n",
            "t.py: 12\n",
            "ERROR: file or directory not found: x\n",
        ] {
            assert!(ids(text, "f").is_err(), "{text}");
        }
    }
}
