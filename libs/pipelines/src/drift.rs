//! How a file's generated blocks differ from what the configuration gives.

use common::Error;
use plan::config::Config;

use crate::{blocks, diff};

#[derive(Default)]
pub struct Drift {
    /// The whole file with its blocks brought up to date, and its own line ends.
    pub fixed: String,
    /// The lines of a unified diff; none if nothing has drifted.
    pub changes: Vec<String>,
    pub errors: Vec<Error>,
    pub warnings: Vec<String>,
}

/// Without a `config`, only the markers are checked.
pub fn compare(text: &str, file: &str, config: Option<&Config>) -> Drift {
    let raw: Vec<&str> = text.split_inclusive('\n').collect();
    let lines: Vec<&str> = raw.iter().map(|line| line.trim_end_matches(['\r', '\n'])).collect();
    let (blocks, errors) = blocks::find(&lines, file);

    let mut drift = Drift { errors, ..Drift::default() };
    let mut copied = 0;
    for (block, config) in blocks.iter().filter_map(|block| Some((block, config?))) {
        let (place, found) = (format!("{file}:{}", block.begin + 1), &lines[block.begin + 1..block.end]);
        let (wanted, warnings) = match block.wanted(&lines, file, config) {
            Ok(wanted) => wanted,
            Err(error) => {
                drift.errors.push(error);
                continue;
            }
        };
        drift.warnings.extend(warnings.iter().map(|warning| format!("{place}: {warning}")));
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
