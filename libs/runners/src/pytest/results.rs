//! The plug-in as a crew: what its tasks get, and what its answers mean.

use std::fs::{self, File};
use std::path::Path;

use common::escape;
use exec::captured::{Captured, read_blocks};
use exec::crew::{Answer, CrewHandler};
use exec::patterns::Matcher;
use plan::{Planned, Stage};
use reports::cause::Findings;
use results::Outcome;
use results::journal::{Finished, JournalEntry};
use serde::Deserialize;

/// Those of cocotb 1 and of cocotb 2.
pub const COCOTB_SEEDS: [&str; 2] = ["RANDOM_SEED", "COCOTB_RANDOM_SEED"];
const MOST_ERROR_LINES: usize = 10;
const LAST_LINES: usize = 20;
const LONGEST_END: usize = 2500;

pub struct Plugin<'p> {
    pub stage: &'p Stage,
    pub dir: &'p Path,
    /// Otherwise a group's tests may lie apart, in the inventory's order.
    pub keeps_groups_together: bool,
}

/// What the plug-in adds to a result.
#[derive(Default, Deserialize)]
#[serde(default)]
struct More {
    /// Such as `test_it.py:3: assert 1 == 2`.
    crash: String,
    traceback: String,
    /// The name of the file with all that a failure has said.
    whole: Option<String>,
}

impl CrewHandler for Plugin<'_> {
    fn units<'a>(&self, tests: &[&'a Planned]) -> Vec<Vec<&'a Planned>> {
        plan::units_of(tests.iter().copied(), |test| test.group.as_deref().filter(|_| self.keeps_groups_together))
    }

    fn variables(&self, first: &Planned) -> Vec<(&'static str, String)> {
        // Ours, as a `reproduce` line sets them, must get through a wrapper too.
        let seed = |name| first.seed.map(|seed| seed.to_string()).or_else(|| std::env::var(name).ok());
        COCOTB_SEEDS.into_iter().filter_map(|name| Some((name, seed(name)?))).collect()
    }

    fn results(&self, _: &[&Planned], answer: Answer) -> Vec<Finished> {
        let Answer { mut result, output, has_overrun, more, .. } = answer;
        let more: More = serde_json::from_value(more.into()).unwrap_or_default();
        if result.outcome != Outcome::Failed {
            return vec![result];
        }
        let whole = more.whole.and_then(|name| Some(self.dir.join(Path::new(&name).file_name()?)));
        result.fingerprint = match (&whole, &output) {
            (Some(file), _) => Captured::of_file(file, Matcher::default()).ok().map(|it| it.fingerprint("failed")),
            (None, Some((output, _))) if more.traceback.is_empty() && result.doubt.is_none() && !has_overrun => {
                output.matcher.failure().map(|_| output.fingerprint("failed by its patterns"))
            }
            _ => None,
        };
        let _ = whole.map(fs::remove_file);
        let (findings, end) = output.map(|(output, file)| (findings_in(file), end_of(&output))).unwrap_or_default();
        let text = |lines: Vec<String>| String::from_iter(lines.iter().map(|line| escape::printable(line) + "\n"));
        result.detail = match (end.is_empty(), has_overrun || more.traceback.is_empty()) {
            (true, _) => more.traceback,
            // After a limit, the traceback shows only where the test waited.
            (false, true) => text(findings.scene_lines()) + &end,
            (false, false) => {
                format!("{}\n\n{}\n\n{end}", [text(findings.kept_lines()), more.crash].concat().trim(), more.traceback)
            }
        };
        vec![result]
    }

    fn entries(&self, event: &[u8]) -> Option<JournalEntry> {
        super::census::unplanned_tests(event, self.stage)
    }
}

fn findings_in(output: &Path) -> Findings {
    let mut findings = Findings::new(MOST_ERROR_LINES);
    let _ = File::open(output).and_then(|file| {
        read_blocks(file, |block| String::from_utf8_lossy(block.lines).lines().for_each(|line| findings.line(line)))
    });
    findings
}

fn end_of(output: &Captured) -> String {
    let text = output.text();
    let text = text.trim_end();
    let lines: Vec<&str> = text[text.ceil_char_boundary(text.len().saturating_sub(LONGEST_END))..].lines().collect();
    let last = &lines[lines.len().saturating_sub(LAST_LINES)..];
    if last.is_empty() { String::new() } else { format!("The end of its output:\n{}", last.join("\n")) }
}
