//! From the tokens of a report to its cases.

use std::io::BufRead;
use std::path::Path;

use common::{Error, IoContext, Result, units};

use super::case::{Case, OUTSIDE_ANY_TEST, Reading};
use super::excerpt::Excerpt;
use super::foreign;
use super::status::Status;
use super::tag::{Step, case_of, message_of, property_of, shortened, suite_of};
use super::tokenizer::{LONGEST_TAG, Token, Tokenizer, lossy, name_of};
use super::totals::Totals;
use crate::Outcome;
use crate::fingerprint::MACHINE;
use crate::fingerprint::{Fingerprint, Printed};

const MOST_PROPERTIES: usize = 1000;
const DEEPEST: usize = 100;
const LONGEST_ELEMENT_NAME: usize = 1000;

/// Gives `each` every closed case of the UTF-8 stream `input`, which messages call `file`.
pub fn read(input: impl BufRead, file: &str, each: impl FnMut(Case)) -> Result<Reading> {
    let mut tokenizer = Tokenizer::new(input);
    let mut report = Report::new(each);
    let mut has_begun = false;
    loop {
        let token = tokenizer.next(|piece, is_literal| report.text(piece, is_literal));
        let step = match token.map_err(|why| Error::io("read", Path::new(file), why))? {
            Token::Open { tag, is_empty } => {
                let tag = tokenizer.bytes(tag);
                let step = report.open(tag, is_empty);
                if let Some(format) = step.as_ref().err().and_then(|_| foreign::format_of(&lossy(name_of(tag))))
                    && (foreign::tells_of_failure(tag)
                        || foreign::has_failure(&mut tokenizer).on("read", Path::new(file))?)
                {
                    let message = format!("this report of {format}'s has a failure; write JUnit to see its cases");
                    report.give(Case { outcome: Outcome::Failed, message, crashed: true, ..outside_any_test(format) });
                    return Ok(Reading { complete: true, ..report.reading });
                }
                step
            }
            Token::Close { name } => report.close(tokenizer.bytes(name).trim_ascii_end()),
            Token::Declaration { is_whole: true } => {
                (has_begun, report.awaits_root) = (true, true);
                Ok(())
            }
            Token::Declaration { is_whole: false } => return Ok(report.reading),
            Token::TooLong => {
                Err(format!("a tag is longer than the limit of {}", units::show_size(LONGEST_TAG as u64)))
            }
            Token::End { inside } => {
                let cut = inside.map(|range| tokenizer.bytes(range));
                let is_root = |cut: &[u8]| !cut.is_empty() && cut.iter().zip(b"<testsuite").all(|(a, b)| a == b);
                if has_begun || report.has_root || cut.is_some_and(is_root) {
                    let complete = cut.is_none() && report.open.is_empty() && !report.awaits_root;
                    return Ok(Reading { complete, ..report.reading });
                }
                return Err(Error::at(file, 1, "this is not a JUnit report: it has no <testsuite>"));
            }
        };
        step.map_err(|why| Error::at(file, tokenizer.line(), why))?;
        if let Some(why) = report.bad_time.take() {
            report.reading.bad_times += 1;
            report.reading.first_bad_time.get_or_insert_with(|| (tokenizer.line(), why));
        }
    }
}

/// The root element of the XML that begins with `start`, if that is plainly something else, such as a coverage report.
pub fn foreign_root(start: &[u8]) -> Option<String> {
    let mut tokenizer = Tokenizer::new(start);
    loop {
        match tokenizer.next(|_, _| {}).ok()? {
            Token::Declaration { .. } => {}
            Token::Open { tag, .. } => {
                let name = name_of(tokenizer.bytes(tag));
                return (!is_suite(local(name))).then(|| lossy(name).into_owned());
            }
            _ => return None,
        }
    }
}

/// Without a namespace's prefix.
fn local(name: &[u8]) -> &[u8] {
    &name[name.iter().position(|&byte| byte == b':').map_or(0, |at| at + 1)..]
}

fn is_suite(name: &[u8]) -> bool {
    matches!(name, b"testsuites" | b"testsuite")
}

/// What an open element is to us.
#[derive(Clone, Copy, PartialEq)]
enum Role {
    Suite,
    Case,
    /// A failure of a case.
    Failure,
    /// A failure of a suite, which makes a case of its own.
    Stray,
    Output,
    SuiteOutput,
    Other,
}

/// A suite that is open.
struct Suite {
    name: String,
    counted: Totals,
    shown: Totals,
    output: Excerpt,
}

struct Report<F> {
    each: F,
    /// Each open element's role, and where its name begins in `names`.
    open: Vec<(Role, usize)>,
    names: Vec<u8>,
    has_root: bool,
    awaits_root: bool,
    suites: Vec<Suite>,
    case: Option<Case>,
    status: Status,
    /// Why the time of the case that has just been opened was dropped.
    bad_time: Option<String>,
    failure: Excerpt,
    output: Excerpt,
    /// The open case's failures and output, as they are written.
    printed: Printed,
    reading: Reading,
}

impl<F: FnMut(Case)> Report<F> {
    fn new(each: F) -> Self {
        Self {
            each,
            open: Vec::new(),
            names: Vec::new(),
            has_root: false,
            awaits_root: false,
            suites: Vec::new(),
            case: None,
            status: Status::default(),
            bad_time: None,
            failure: Excerpt::default(),
            output: Excerpt::default(),
            printed: Printed::default(),
            reading: Reading::default(),
        }
    }

    fn text(&mut self, piece: &[u8], is_literal: bool) {
        let has_failed = self.case.as_ref().is_some_and(|case| case.outcome == Outcome::Failed);
        match self.open.last() {
            Some((Role::Output, _)) if !has_failed => self.printed.push_of_likely_pass(piece, &MACHINE),
            Some((Role::Failure | Role::Stray | Role::Output, _)) => self.printed.push(piece, &MACHINE),
            _ => {}
        }
        match self.open.last() {
            Some((Role::Failure | Role::Stray, _)) => self.failure.push(piece, is_literal),
            Some((Role::Output, _)) => self.output.push(piece, is_literal),
            Some((Role::SuiteOutput, _)) => {
                self.suites.last_mut().into_iter().for_each(|suite| suite.output.push(piece, is_literal));
            }
            _ => {}
        }
    }

    fn open(&mut self, tag: &[u8], is_empty: bool) -> Step {
        let name = name_of(tag);
        if name.is_empty() || name.len() > LONGEST_ELEMENT_NAME || name.contains(&b'<') {
            return Err("this is not well-formed XML: a `<` in text must be written `&lt;`".to_owned());
        }
        if self.open.len() == DEEPEST {
            return Err(format!("elements are nested deeper than the limit of {DEEPEST}"));
        }
        let role = match (local(name), self.open.last().map(|&(role, _)| role), &mut self.case) {
            (name, _, None) if is_suite(name) => {
                let (name, counted) = suite_of(tag)?;
                self.suites.push(Suite { name, counted, shown: Totals::default(), output: Excerpt::default() });
                (self.has_root, self.awaits_root) = (true, false);
                Role::Suite
            }
            (_, None, _) => return Err(format!("this is not a JUnit report: its root is <{}>", lossy(name))),
            (b"testcase", _, Some(_)) => return Err("a <testcase> is inside another".to_owned()),
            (b"testcase", _, None) => {
                let (case, status, bad_time) = case_of(tag)?;
                (self.case, self.status, self.bad_time) = (Some(case), status, bad_time);
                Role::Case
            }
            (name @ (b"failure" | b"error"), Some(Role::Case), Some(case)) => {
                fail(case, tag, name == b"error")?;
                self.show(Totals::of_one(name == b"error"));
                Role::Failure
            }
            (name @ (b"failure" | b"error"), Some(Role::Suite), slot @ None) => {
                let suite = self.suites.last().map_or("", |suite| &suite.name);
                fail(slot.insert(outside_any_test(suite)), tag, true)?;
                self.show(Totals::of_one(name == b"error"));
                Role::Stray
            }
            (b"skipped", Some(Role::Case), Some(case)) if case.outcome == Outcome::Passed => {
                (case.outcome, case.message) = (Outcome::Skipped, message_of(tag)?);
                Role::Other
            }
            (name @ (b"flakyFailure" | b"flakyError"), Some(Role::Case), Some(case)) => {
                case.flaky = true;
                self.show(Totals::of_one(name == b"flakyError"));
                Role::Other
            }
            (b"property", _, Some(case)) if case.properties.len() < MOST_PROPERTIES => {
                case.properties.push(property_of(tag));
                Role::Other
            }
            (b"system-out" | b"system-err", Some(Role::Case), _) => Role::Output,
            (b"system-out" | b"system-err", Some(Role::Suite), _) => Role::SuiteOutput,
            _ => Role::Other,
        };
        if matches!(role, Role::Failure | Role::Stray) {
            [tag, b"\n"].iter().for_each(|piece| self.printed.push(piece, &MACHINE));
        }
        if is_empty {
            self.leave(role);
        } else {
            self.open.push((role, self.names.len()));
            self.names.extend_from_slice(name);
        }
        Ok(())
    }

    fn close(&mut self, name: &[u8]) -> Step {
        let shown = || lossy(&name[..name.len().min(LONGEST_ELEMENT_NAME)]);
        let (role, start) = self.open.pop().ok_or_else(|| format!("</{}> closes nothing", shown()))?;
        if self.names[start..] != *name {
            return Err(format!("expected </{}>, but found </{}>", lossy(&self.names[start..]), shown()));
        }
        self.names.truncate(start);
        self.leave(role);
        Ok(())
    }

    /// Notes failures that the innermost suite has shown.
    fn show(&mut self, failures: Totals) {
        if let Some(suite) = self.suites.last_mut() {
            suite.shown += failures;
        }
    }

    fn leave(&mut self, role: Role) {
        if matches!(role, Role::Failure | Role::Output) {
            self.printed.push(b"\n", &MACHINE);
        }
        match role {
            Role::Failure => self.failure.push(b"\n", false),
            Role::Output => self.output.push(b"\n", false),
            Role::Case | Role::Stray => self.leave_case(),
            Role::Suite => self.leave_suite(),
            Role::SuiteOutput | Role::Other => {}
        }
    }

    fn leave_case(&mut self) {
        let Some(mut case) = self.case.take() else { return };
        let had_failed = case.outcome == Outcome::Failed;
        std::mem::take(&mut self.status).apply(&mut case);
        let printed = std::mem::take(&mut self.printed);
        if case.outcome == Outcome::Failed {
            // A failure's own message is in its tag, whole.
            let status = if had_failed { "" } else { &case.message };
            case.fingerprint = Some(Fingerprint::of(&format!("{}\n{status}", case.id()), [printed], &MACHINE));
            if !had_failed {
                // Its suite may count it as either.
                self.show(Totals { failures: 1, errors: 1 });
            }
            case.detail = std::mem::take(&mut self.failure).into_text();
            if case.message.is_empty() {
                case.message = shortened(case.detail.lines().next().unwrap_or_default()).to_owned();
            }
            let output = std::mem::take(&mut self.output).into_text();
            if case.detail.is_empty() {
                case.detail = output;
            } else if output.lines().any(crate::cause::is_error_line) && !case.detail.contains(&output) {
                case.detail = format!("{}\n{output}", case.detail);
            }
        }
        case.flaky &= case.outcome == Outcome::Passed;
        self.failure.clear();
        self.output.clear();
        if case.outcome == Outcome::Passed && case.name.is_empty() && case.classname.is_empty() {
            self.reading.interrupted = true;
        } else {
            self.give(case);
        }
    }

    fn leave_suite(&mut self) {
        let Some(Suite { name, counted, shown, output }) = self.suites.pop() else { return };
        self.show(shown);
        if let Some(message) = counted.unexplained_by(shown) {
            self.show(Totals::of_one(true));
            let (outcome, detail) = (Outcome::Failed, output.into_text());
            self.give(Case { outcome, message, detail, crashed: true, ..outside_any_test(&name) });
        }
    }

    fn give(&mut self, case: Case) {
        self.reading.cases += 1;
        (self.each)(case);
    }
}

fn outside_any_test(suite: &str) -> Case {
    Case { classname: suite.to_owned(), name: OUTSIDE_ANY_TEST.to_owned(), ..Case::default() }
}

fn fail(case: &mut Case, tag: &[u8], crashed: bool) -> Step {
    if case.outcome != Outcome::Failed {
        (case.outcome, case.message) = (Outcome::Failed, message_of(tag)?);
    }
    case.crashed |= crashed;
    Ok(())
}
