//! Follows what a GoogleTest program prints. Its report serves only if it prints nothing of its cases: a crash leaves
//! none, and it has no case's output.

use std::collections::HashMap;
use std::path::PathBuf;
use std::time::Instant;

use common::Exit;
use memchr::memmem;
use results::journal::{Finished, JournalEntry};
use results::{Outcome, ledger};

use super::naming;
use super::report::{self, State};
use exec::follower::Follower;
use exec::patterns::Patterns;
use exec::test_output::TestOutput;

const KNOWN_VERSIONS: &str = "1.10 to 1.18";
const RUN: &str = "[ RUN      ] ";
const OK: &str = "[       OK ] ";
const FAILED: &str = "[  FAILED  ] ";
const SKIPPED: &str = "[  SKIPPED ] ";
const SUITE: &str = "[----------] ";
const WHOLE_RUN: &str = "[==========] ";

pub struct Transcript {
    program: String,
    patterns: Patterns,
    worker: u32,
    report: PathBuf,
    cases: Vec<Case>,
    places: HashMap<String, usize>,
    running: Option<Running>,
    /// When the last case started or ended.
    since: Instant,
    /// All that was printed while no case ran.
    outside: TestOutput,
    /// The first line of it that reports a failure.
    failure_outside: Option<String>,
    /// A suite that has been announced, and has started no case.
    suite_in_set_up: Option<String>,
    /// The number of cases that the program has said that it will run.
    announced: Option<usize>,
    has_summary: bool,
    /// By the program's own account.
    has_failed_case: bool,
    entries: Vec<JournalEntry>,
}

struct Case {
    id: String,
    name: String,
    outcome: Option<Outcome>,
    /// The report tells of it in a form that we do not know.
    is_unreadable: bool,
}

struct Running {
    name: String,
    started: f64,
    output: TestOutput,
}

/// What follows `marker`. A case's last line may lack its line break, so the marker may be anywhere.
fn after<'l>(line: &'l [u8], marker: &str) -> Option<std::borrow::Cow<'l, str>> {
    let at = memmem::find(line, marker.as_bytes())?;
    Some(String::from_utf8_lossy(line[at + marker.len()..].trim_ascii_end()))
}

impl Transcript {
    /// `cases` are each one's id in the plan, and its name in `program`.
    pub fn new<'c>(
        program: &str,
        cases: impl Iterator<Item = (&'c str, &'c str)>,
        patterns: Patterns,
        worker: usize,
        report: PathBuf,
    ) -> Self {
        let cases: Vec<Case> = cases
            .map(|(id, name)| Case { id: id.into(), name: name.into(), outcome: None, is_unreadable: false })
            .collect();
        Self {
            program: program.to_owned(),
            worker: worker as u32,
            report,
            places: cases.iter().map(|case| case.name.clone()).zip(0..).collect(),
            cases,
            running: None,
            since: Instant::now(),
            outside: TestOutput::new(&patterns),
            patterns,
            failure_outside: None,
            suite_in_set_up: None,
            announced: None,
            has_summary: false,
            has_failed_case: false,
            entries: Vec::new(),
        }
    }

    fn line_outside_any_case(&mut self, line: &[u8]) {
        if let Some(name) = after(line, RUN) {
            self.entries.extend(self.unfailed(&name).map(|at| JournalEntry::Start(self.cases[at].id.clone())));
            let (started, output) = (sys::clock::wall().as_secs_f64(), TestOutput::new(&self.patterns));
            self.running = Some(Running { name: name.into_owned(), started, output });
            (self.since, self.suite_in_set_up) = (Instant::now(), None);
        } else if let Some(rest) = after(line, SUITE) {
            let suite = rest.split_once(" from ").filter(|_| !rest.ends_with(" ms total)")).map(|(_, suite)| suite);
            self.suite_in_set_up = suite.and_then(|suite| suite.split(", where ").next()).map(|it| format!("{it}."));
        } else if let Some(rest) = after(line, WHOLE_RUN) {
            let count = rest.strip_prefix("Running ").and_then(|rest| rest.split(' ').next()?.parse().ok());
            (self.announced, self.has_summary) = (count.or(self.announced), count.is_none());
        } else {
            let is_summary = self.has_summary && line.starts_with(b"[  ");
            if line.trim_ascii_end().ends_with(b": Failure") {
                self.failure_outside.get_or_insert_with(|| String::from_utf8_lossy(line.trim_ascii()).into_owned());
            }
            if !is_summary {
                self.outside.line(line);
            }
        }
    }

    /// The place of a case of ours. Under `--gtest_repeat`, no later pass clears its failure.
    fn unfailed(&self, name: &str) -> Option<usize> {
        self.places.get(name).copied().filter(|&at| self.cases[at].outcome != Some(Outcome::Failed))
    }

    fn record(&mut self, at: usize, finished: Finished) {
        self.cases[at].outcome = Some(finished.outcome);
        self.entries.push(JournalEntry::Result(Finished { worker: Some(self.worker), ..finished }));
    }

    fn end_case(&mut self, mut case: Running, is_skipped: bool, failure: Option<String>) {
        let seconds = std::mem::replace(&mut self.since, Instant::now()).elapsed().as_secs_f64();
        let Some(at) = self.unfailed(&case.name) else { return };
        let finished = case.output.result(&self.cases[at].id, failure, seconds);
        let outcome = if is_skipped { Outcome::Skipped } else { finished.outcome };
        self.record(at, Finished { outcome, started: Some(case.started), ..finished });
    }

    /// Takes the results from the report. What the program printed is then no one case's, unless it ran only one.
    fn read_report(&mut self, reported: Vec<report::Case>) {
        self.announced = Some(reported.iter().filter(|it| it.name.is_some() && it.state != State::Disabled).count());
        (self.has_summary, self.failure_outside) = (true, None);
        for report::Case { name, state, seconds, failures } in reported {
            let Some(name) = name else {
                self.failure_outside = self.failure_outside.take().or(failures.into_iter().next());
                continue;
            };
            self.has_failed_case |= state == State::Ended(Outcome::Failed);
            let Some(at) = self.unfailed(&name) else { continue };
            let mut output = TestOutput::new(&self.patterns);
            if self.cases.len() == 1 {
                std::mem::swap(&mut output, &mut self.outside);
            }
            failures.iter().for_each(|text| output.line(format!("{text}\n").as_bytes()));
            let id = &self.cases[at].id;
            let finished = match state {
                State::Ended(Outcome::Passed) => {
                    let failure = output.captured().matcher.failure();
                    output.result(id, failure, seconds)
                }
                State::Ended(Outcome::Failed) => {
                    let failure = output.explained("it failed");
                    Finished { fingerprint: None, ..output.result(id, Some(failure), seconds) }
                }
                State::Ended(outcome) => Finished::new(id, outcome, Some(seconds)),
                State::Disabled | State::NeverStarted => continue,
                State::Unknown(words) => {
                    log::error!(
                        "{id} has no result: its GoogleTest, which tells no version, reports {words}; we know the \
                         reports of {KNOWN_VERSIONS}"
                    );
                    self.cases[at].is_unreadable = true;
                    continue;
                }
            };
            self.record(at, finished);
        }
    }

    /// What has gone wrong while no case ran, if anything has.
    fn problem(&mut self, exit: Exit, expiry: Option<&str>, has_ended_in_case: bool) -> Option<String> {
        let usual = if self.has_failed_case { 1 } else { 0 };
        if let Some(line) =
            self.failure_outside.clone().or_else(|| self.outside.captured().matcher.failing_line().map(str::to_owned))
        {
            Some(format!("failed outside any case: {line}"))
        } else if has_ended_in_case || (self.has_summary && expiry.is_none() && exit.code() == usual) {
            None
        } else {
            Some(format!("{} outside any case", expiry.map_or_else(|| ledger::describe(exit), str::to_owned)))
        }
    }
}

impl Follower for Transcript {
    fn line(&mut self, line: &[u8]) {
        let Some(case) = &mut self.running else { return self.line_outside_any_case(line) };
        let is_about_case = |rest: &str| {
            let rest = rest.strip_prefix(&*case.name);
            rest.is_some_and(|rest| rest.is_empty() || rest.starts_with(" (") || rest.starts_with(", where "))
        };
        let mut markers = [OK, FAILED, SKIPPED].into_iter().filter(|_| memchr::memchr(b'[', line).is_some());
        let Some(marker) = markers.find(|marker| after(line, marker).is_some_and(|rest| is_about_case(&rest))) else {
            return case.output.line(line);
        };
        let before = &line[..memmem::find(line, marker.as_bytes()).unwrap_or(0)];
        if !before.is_empty() {
            case.output.line(&[before, b"\n"].concat());
        }
        let failure = match marker {
            OK => case.output.captured().matcher.failure(),
            FAILED => Some(case.output.explained("it failed")),
            _ => None,
        };
        self.has_failed_case |= marker == FAILED;
        if let Some(case) = self.running.take() {
            self.end_case(case, marker == SKIPPED, failure);
        }
    }

    fn since(&self) -> Instant {
        self.since
    }

    fn take_entries(&mut self) -> Vec<JournalEntry> {
        std::mem::take(&mut self.entries)
    }

    fn end(&mut self, exit: Exit, expiry: Option<&str>) -> Vec<usize> {
        let is_quiet =
            self.announced.is_none() && self.running.is_none() && self.cases.iter().all(|case| case.outcome.is_none());
        match is_quiet.then(|| report::take(&self.report)).flatten() {
            Some(reported) => self.read_report(reported),
            None => drop(std::fs::remove_file(&self.report)),
        }
        let problem = self.problem(exit, expiry, self.running.is_some());
        if let Some(mut case) = self.running.take() {
            let crash = || case.output.explained(&format!("the program {}", ledger::describe(exit)));
            let failure = expiry.map_or_else(crash, str::to_owned);
            self.end_case(case, false, Some(failure));
        }
        let detail = self.outside.captured().text();
        if let Some(problem) = &problem {
            self.entries.push(JournalEntry::Problem(format!("{} {problem}\n{detail}", self.program).trim_end().into()));
        }
        let is_in_set_up = |case: &Case| self.suite_in_set_up.as_ref().is_some_and(|it| case.name.starts_with(it));
        // Another process must have less to do than this one had.
        let goes_on = !self.has_summary && self.cases.iter().any(|case| case.outcome.is_some() || is_in_set_up(case));
        let enabled = self.cases.iter().filter(|case| !naming::is_disabled(&case.name)).count();
        // So says a global environment that calls GTEST_SKIP.
        let is_all_skipped = problem.is_none()
            && self.has_summary
            && self.announced == Some(enabled)
            && self.cases.iter().all(|case| case.outcome.is_none());
        let (mut unstarted, mut results) = (Vec::new(), Vec::new());
        for (at, case) in
            self.cases.iter().enumerate().filter(|(_, case)| case.outcome.is_none() && !case.is_unreadable)
        {
            if goes_on && !is_in_set_up(case) {
                unstarted.push(at);
            } else if is_all_skipped || naming::is_disabled(&case.name) {
                results.push((at, Finished::new(&case.id, Outcome::Skipped, None)));
            } else {
                let why = problem.as_deref().unwrap_or("has no such case");
                let failed = Finished::failed(&case.id, format!("it did not run: {} {why}", self.program));
                results.push((at, Finished { detail: detail.clone(), ..failed }));
            }
        }
        results.into_iter().for_each(|(at, finished)| self.record(at, finished));
        unstarted
    }
}
