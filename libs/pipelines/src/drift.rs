//! How a file's generated blocks differ from what the configuration gives.

use common::{Error, Result};
use plan::config::Config;

use crate::pipeline::Edition;
use crate::{blocks, diff};

#[derive(Default)]
pub struct Drift {
    /// The whole file with its blocks brought up to date, and its own line ends.
    pub fixed: String,
    /// The lines of a unified diff; none if nothing has drifted.
    pub changes: Vec<String>,
    pub errors: Vec<Error>,
    pub warnings: Vec<String>,
    pub notes: Vec<String>,
}

/// Without a `config`, only the markers are checked. A block in an earlier edition's words is drift only if `fix` is set.
pub fn compare(text: &str, file: &str, config: Option<&Config>, fix: bool) -> Drift {
    let raw: Vec<&str> = text.split_inclusive('\n').collect();
    let lines: Vec<&str> = raw.iter().map(|line| line.trim_end_matches(['\r', '\n'])).collect();
    let (blocks, errors) = blocks::find(&lines, file);

    let mut drift = Drift { errors, ..Drift::default() };
    let mut copied = 0;
    for (block, config) in blocks.iter().filter_map(|block| Some((block, config?))) {
        let (place, found) = (format!("{file}:{}", block.begin + 1), &lines[block.begin + 1..block.end]);
        let [current, first] = [Edition::Current, Edition::First].map(|it| block.wanted(&lines, file, config, it));
        let is_there = |wanted: &Result<(Vec<String>, _)>| wanted.as_ref().is_ok_and(|(lines, _)| lines == found);
        let is_earlier = !fix && !is_there(&current) && is_there(&first);
        let (wanted, warnings) = match if is_earlier { first } else { current } {
            Ok(wanted) => wanted,
            Err(error) => {
                drift.errors.push(error);
                continue;
            }
        };
        drift.warnings.extend(warnings.iter().map(|warning| format!("{place}: {warning}")));
        if is_earlier {
            drift.notes.push(format!("{place}: an earlier release wrote this block; --fix brings it up to date"));
        }
        let wanted: Vec<&str> = wanted.iter().map(String::as_str).collect();
        drift.changes.extend(diff::hunks(found, &wanted, block.begin + 2));
        let ending = &raw[block.begin][lines[block.begin].len()..];
        drift.fixed.extend(raw[copied..=block.begin].iter().copied());
        drift.fixed.extend(wanted.iter().flat_map(|line| [line, ending]));
        copied = block.end;
    }
    drift.fixed.extend(raw[copied..].iter().copied());
    drift
}
