//! A stage's timeouts, patterns and seeds, as pytest gets them.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader};
use std::path::Path;

use plan::rules::TestRules;
use plan::{Planned, Stage};
use reports::fingerprint::Fingerprint;
use results::Outcome;
use results::journal::{Finished, JournalEntry};
use serde::Deserialize;
use serde_json::{Value, json};

use exec::captured::Captured;
use exec::limits;
use exec::patterns::{Matcher, Patterns};
use reuse::listed::{self, Inputs, Paths};

/// Ours, that of cocotb 1, and that of cocotb 2.
const SEED_VARIABLES: [&str; 3] = ["SHARDYARD_SEED", "RANDOM_SEED", "COCOTB_RANDOM_SEED"];

pub fn has_patterns(rules: &TestRules) -> bool {
    !rules.fail_patterns.is_empty() || !rules.pass_patterns.is_empty()
}

/// Adds to the plug-in's `job` what `rules` ask of `tests`.
pub fn add_to_job(job: &mut Value, rules: &TestRules, tests: &[&Planned]) {
    let timeout = |test: &Planned| rules.timeout_of(test).map(|seconds| (seconds, limits::timed_out(seconds)));
    let variables = |seed: u32| BTreeMap::from(SEED_VARIABLES.map(|name| (name, seed.to_string())));
    let seeded = tests.iter().filter_map(|test| Some((&*test.id, (test.test_id(), variables(test.seed?)))));
    job["seeded"] = json!(seeded.collect::<BTreeMap<_, _>>());
    job["timeouts"] = json!(tests.iter().filter_map(|it| Some((&*it.id, timeout(it)?))).collect::<BTreeMap<_, _>>());
    job["silence"] = json!(rules.silence_seconds.map(|seconds| (seconds, limits::was_silent(seconds))));
    job["has_patterns"] = json!(has_patterns(rules));
}

/// Shell text that runs `command` with `seed`.
pub fn with_seed(seed: u32, command: &str) -> String {
    let variables = SEED_VARIABLES.map(|name| format!("{name}={seed}")).join(" ");
    // Variables before a list of commands would reach only the first.
    if command.contains([';', '&', '|', '\n', '(', '$']) {
        format!("(export {variables}; {command})")
    } else {
        format!("{variables} {command}")
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Event {
    Result(Told),
    /// pytest's result, which we have yet to complete. For the patterns: the name of the file with the output, and its
    /// end.
    Unmatched {
        result: Told,
        output: Option<String>,
        #[serde(default)]
        end: String,
        inputs: Option<ToldInputs>,
    },
}

#[derive(Deserialize)]
struct Told {
    #[serde(flatten)]
    result: Finished,
    /// The name of the file with all that a failure has said.
    whole: Option<String>,
}

impl Told {
    fn with_fingerprint(self, dir: &Path) -> Finished {
        let file = self.whole.and_then(|name| Some(dir.join(Path::new(&name).file_name()?)));
        let fingerprint = file.as_deref().and_then(|file| fingerprint_of(file, "failed"));
        let _ = file.map(fs::remove_file);
        Finished { fingerprint, ..self.result }
    }
}

fn fingerprint_of(output: &Path, ending: &str) -> Option<Fingerprint> {
    Captured::of_file(output, Matcher::default()).ok().map(|it| it.fingerprint(ending))
}

/// The first two are the contents of files in the form of `$SHARDYARD_DEPS`, with a character for each byte.
#[derive(Deserialize)]
struct ToldInputs {
    listed: Vec<String>,
    /// By living fixtures that the test did not request. They count, but make no test reusable.
    listed_nearby: Vec<String>,
    read: Vec<String>,
}

impl ToldInputs {
    fn parsed(self) -> Inputs {
        let parse_all = |contents: &[String]| -> Paths {
            let parse = |content: &String| listed::parse(&content.chars().map(|it| it as u8).collect::<Vec<_>>()[..]);
            Ok(contents.iter().map(parse).collect::<Result<Vec<_>, _>>()?.concat())
        };
        Inputs::new(parse_all(&self.listed), parse_all(&self.listed_nearby).map(|nearby| [nearby, self.read].concat()))
    }
}

fn failure_in(output: &Path, patterns: &Patterns) -> io::Result<Option<String>> {
    let mut matcher = patterns.matcher();
    for line in BufReader::new(File::open(output)?).split(b'\n') {
        matcher.line(&line?);
    }
    Ok(matcher.failure())
}

/// The journal's entries for the plug-in's `lines`. The files that they name are in `dir`.
pub fn judged_entries(lines: &[u8], stage: &Stage, patterns: &Patterns, dir: &Path) -> Vec<JournalEntry> {
    let entries = lines.split(|&byte| byte == b'\n').filter_map(|line| judged_entry(line, patterns, dir));
    entries.chain(super::census::unplanned_tests(lines, stage)).collect()
}

fn judged_entry(line: &[u8], patterns: &Patterns, dir: &Path) -> Option<JournalEntry> {
    let (mut result, output, end, inputs) = match serde_json::from_slice(line) {
        Ok(Event::Unmatched { result, output, end, inputs }) => (result.with_fingerprint(dir), output, end, inputs),
        Ok(Event::Result(result)) => return Some(JournalEntry::Result(result.with_fingerprint(dir))),
        Err(_) => return serde_json::from_slice(line).ok(),
    };
    if let Some(inputs) = inputs {
        inputs.parsed().add_to(&mut result);
    }
    let Some(output) = output else { return Some(JournalEntry::Result(result)) };
    let output = dir.join(Path::new(&output).file_name()?);
    if result.outcome == Outcome::Passed {
        let unreadable = |why| Some(format!("its output cannot be read, to match the patterns: {why}"));
        if let Some(message) = failure_in(&output, patterns).unwrap_or_else(unreadable) {
            log::warn!("{} fails, though pytest passed it: {message}", result.id);
            let fingerprint = fingerprint_of(&output, "failed by its patterns");
            result = Finished { outcome: Outcome::Failed, message, detail: end, fingerprint, ..result };
        }
    }
    let _ = fs::remove_file(output);
    Some(JournalEntry::Result(result))
}
