//! Follows what `ctest --verbose` prints, which has each test's lines behind its number.
//!
//! ctest's JUnit file would not do: it comes only at the end, and has only the start of a test's output.

use std::collections::{BTreeMap, HashMap};
use std::time::Instant;

use results::Outcome;
use results::journal::{Doubt, Finished, JournalEntry};

use exec::captured::LONGEST_LINE;
use exec::limits;
use exec::patterns::Patterns;
use exec::test_output::TestOutput;

pub struct Transcript {
    patterns: Patterns,
    /// By name, which tests of different directories may share.
    given: HashMap<String, Given>,
    /// All names, since ctest may add tests by itself: the setup and the cleanup of a fixture.
    others: Vec<String>,
    running: HashMap<usize, Running>,
    /// The test that ctest's own remarks are about, until it prints a line of some test's.
    starting: Option<usize>,
    /// The test whose last line was too long to come in one piece.
    continued: Option<usize>,
    /// The first line about a test whose form we do not know.
    unknown_line: Option<String>,
    entries: Vec<JournalEntry>,
}

struct Given {
    count: usize,
    /// By ctest's number. Under `--repeat`, a test's next run replaces its own result, and no namesake's.
    results: BTreeMap<usize, Finished>,
}

struct Running {
    name: String,
    started: f64,
    began: Instant,
    /// ctest first prints the command and its environment.
    is_past_heading: bool,
    timeout_seconds: Option<f64>,
    output: TestOutput,
}

impl Transcript {
    /// `given` has each name as often as ctest does.
    pub fn new(given: &[String], mut others: Vec<String>, patterns: Patterns) -> Self {
        let mut counts = HashMap::<String, Given>::new();
        for name in given {
            counts.entry(name.to_owned()).or_insert(Given { count: 0, results: BTreeMap::new() }).count += 1;
        }
        others.sort_unstable();
        let (running, entries) = (HashMap::new(), Vec::new());
        Self { patterns, given: counts, others, running, starting: None, continued: None, unknown_line: None, entries }
    }

    pub fn take_entries(&mut self) -> Vec<JournalEntry> {
        std::mem::take(&mut self.entries)
    }

    /// How many of the given tests lack a result.
    pub fn unanswered(&self) -> usize {
        self.given.values().filter(|given| given.results.len() < given.count).count()
    }

    pub fn unknown_line(&self) -> Option<&str> {
        self.unknown_line.as_deref()
    }

    pub fn line(&mut self, line: &[u8]) {
        let is_cut = line.len() > LONGEST_LINE;
        if let Some((number, rest)) = self.continued.take().map(|number| (number, line)).or_else(|| numbered(line)) {
            self.continued = is_cut.then_some(number);
            let Some(test) = self.running.get_mut(&number) else { return };
            if test.is_past_heading {
                self.starting = None;
                test.output.line(rest);
            } else if rest.starts_with(b"Test timeout ") {
                test.is_past_heading = true;
                let limit = String::from_utf8_lossy(rest).rsplit(' ').next().and_then(|it| it.trim().parse().ok());
                // ctest prints whole seconds.
                test.timeout_seconds = limit;
            }
            return;
        }
        let text = String::from_utf8_lossy(line);
        let text = text.trim_end_matches(['\n', '\r']);
        if self.start(text).or_else(|| self.finish(text)).is_none() {
            let is_reason = ["Unable to find ", "Failed ", "Test not available", "Insufficient resources"];
            let test = self.starting.and_then(|number| self.running.get_mut(&number));
            if let Some(test) = test.filter(|_| is_reason.iter().any(|start| text.starts_with(start))) {
                test.output.line(line);
            }
        }
    }

    /// `    Start  3: NAME`, and perhaps a remark, such as ` (run 1/2)`
    fn start(&mut self, text: &str) -> Option<()> {
        let (number, name) = text.trim_start().strip_prefix("Start ")?.trim_start().split_once(": ")?;
        let number = number.parse().ok()?;
        let is_known = |name: &&str| self.others.binary_search_by(|other| other.as_str().cmp(name)).is_ok();
        let Some(name) = [name].into_iter().chain(name.rsplit_once(" (").map(|(name, _)| name)).find(is_known) else {
            self.unknown_line.get_or_insert_with(|| text.to_owned());
            return None;
        };
        if let Some(given) = self.given.get_mut(name) {
            given.results.remove(&number);
            self.entries.push(JournalEntry::Start(name.to_owned()));
        }
        let (started, output) = (sys::clock::wall().as_secs_f64(), TestOutput::new(&self.patterns));
        let test = Running {
            name: name.to_owned(),
            started,
            began: Instant::now(),
            is_past_heading: false,
            timeout_seconds: None,
            output,
        };
        self.running.insert(number, test);
        self.starting = Some(number);
        Some(())
    }

    /// `2/7 Test  #3: NAME .......***Failed    0.01 sec`
    fn finish(&mut self, line: &str) -> Option<()> {
        let text = line.trim_start_matches(|it: char| it.is_ascii_digit() || it == '/' || it == ' ');
        let (number, rest) = text.strip_prefix("Test ")?.trim_start().strip_prefix('#')?.split_once(": ")?;
        let number = number.parse().ok()?;
        let status = rest.strip_prefix(&*self.running.get(&number)?.name)?.strip_prefix(' ')?;
        let Some(finished) = self.running.remove(&number)?.result(status.trim_start_matches(['.', ' ', '*'])) else {
            self.unknown_line.get_or_insert_with(|| line.to_owned());
            return Some(());
        };
        let Some(given) = self.given.get_mut(&finished.id) else {
            if finished.outcome == Outcome::Failed {
                let Finished { id, message, detail, .. } = finished;
                self.entries.push(JournalEntry::Problem(format!("{id}, of a fixture, failed: {message}\n{detail}")));
            }
            return Some(());
        };
        given.results.insert(number, finished);
        self.entries.extend(given.result().map(JournalEntry::Result));
        Some(())
    }
}

impl Given {
    /// The worst of its results, once all are there.
    fn result(&self) -> Option<Finished> {
        let results = || self.results.values();
        let worst = results().max_by_key(|it| (it.outcome == Outcome::Failed, it.outcome == Outcome::Passed));
        let worst = worst.filter(|_| self.results.len() >= self.count)?.clone();
        Some(match results().filter(|it| it.outcome == Outcome::Failed).count() {
            0 | 1 => worst,
            _ => Finished { doubt: Some(Doubt::OtherCauses), fingerprint: None, ..worst },
        })
    }
}

/// `3: TEXT`
fn numbered(line: &[u8]) -> Option<(usize, &[u8])> {
    let digits = line.iter().take_while(|byte| byte.is_ascii_digit()).count();
    Some((std::str::from_utf8(&line[..digits]).ok()?.parse().ok()?, line[digits..].strip_prefix(b": ")?))
}

impl Running {
    /// `None` for a status that we do not know.
    fn result(mut self, status: &str) -> Option<Finished> {
        // A reason that quotes an expression puts the time on a later line.
        let timed = status.strip_suffix(" sec").and_then(|it| it.rsplit_once(' '));
        let (status, seconds) = (timed.and_then(|(status, time)| Some((status.trim_end(), time.parse().ok()?))))
            .unwrap_or((status, self.began.elapsed().as_secs_f64()));
        let failure = match status {
            "Not Run (Disabled)" => return Some(Finished::new(&self.name, Outcome::Skipped, None)),
            _ if status.starts_with("Skipped") => {
                return Some(Finished::new(&self.name, Outcome::Skipped, Some(seconds)));
            }
            _ if status.starts_with("Passed") => self.output.captured().matcher.failure(),
            _ if status.starts_with("Timeout") => {
                Some(limits::timed_out(self.timeout_seconds.filter(|&limit| limit > 0.0).unwrap_or(seconds)))
            }
            _ if ["Failed", "Exception", "Not Run"].iter().any(|it| status.starts_with(it)) => {
                Some(self.output.explained(&format!("ctest says {status}")))
            }
            // A signal that ctest has no word of its own for, as after a failed `assert`, is named first.
            _ => Some(self.output.explained(&format!("ctest says {}", status.split_once("***Exception")?.0))),
        };
        let finished = self.output.result(&self.name, failure, seconds);
        let seconds = finished.seconds.filter(|_| self.is_past_heading);
        Some(Finished { started: Some(self.started), seconds, ..finished })
    }
}
