//! A streaming reader of JUnit XML, whose memory does not grow with the report.
//!
//! Only `<testcase>` elements count, at any depth: the totals of suites are often wrong. A case is given out once it is
//! closed, so a report that was cut short yields what was whole, and says that it was cut.

mod excerpt;
mod markup;
#[cfg(test)]
mod tests;

use std::io::BufRead;
use std::path::Path;

use common::{Error, Result, units};
use quick_xml::events::attributes::Attributes;

use crate::{Outcome, durations, spelling};
use excerpt::Excerpt;
use markup::{LONGEST_TAG, Markup, Token, lossy, unescape};

const DEEPEST: usize = 100;
const LONGEST_ELEMENT_NAME: usize = 1000;
/// Bytes of a failure's message that are kept.
const LONGEST_MESSAGE: usize = 1000;
/// The name of the case that stands for an `<error>` or `<failure>` of a suite itself.
pub const OUTSIDE_ANY_TEST: &str = "(outside any test)";

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Case {
    pub classname: String,
    pub name: String,
    pub file: Option<String>,
    pub outcome: Outcome,
    pub seconds: Option<f64>,
    /// Why it failed or was skipped, shortened.
    pub message: String,
    /// The start and end of a failure's text, or else of its captured output.
    pub detail: String,
    /// It has an `<error>`, so its time says nothing about the test.
    pub crashed: bool,
    /// It passed on one of the runner's own retries.
    pub flaky: bool,
}

impl Case {
    /// pytest's node id where the report names the file, otherwise `classname::name`, or the name if that says it all.
    pub fn id(&self) -> String {
        let Self { classname, name, .. } = self;
        if classname.is_empty() || classname == name {
            return name.clone();
        }
        if name.is_empty() {
            return classname.clone();
        }
        self.node_id().unwrap_or_else(|| [classname, "::", name].concat())
    }

    fn node_id(&self) -> Option<String> {
        let file = self.file.as_deref().filter(|file| file.ends_with(".py"))?;
        let classes = self.classname.strip_prefix(spelling::canonical(file, &mut String::new()))?;
        (classes.is_empty() || classes.starts_with('.'))
            .then(|| [file, &classes.replace('.', "::"), "::", &self.name].concat())
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Reading {
    /// False if the report was cut short. Such a one must never pass.
    pub complete: bool,
    pub cases: usize,
}

/// Gives `each` every closed case of the UTF-8 stream `input`, which messages call `file`.
pub fn read(input: impl BufRead, file: &str, each: impl FnMut(Case)) -> Result<Reading> {
    let mut markup = Markup::new(input);
    let mut report = Report::new(each);
    let mut has_begun = false;
    loop {
        let token = markup.next(|piece, is_literal| report.text(piece, is_literal));
        let step = match token.map_err(|why| Error::io("read", Path::new(file), why))? {
            Token::Open { tag, is_empty } => report.open(markup.bytes(tag), is_empty),
            Token::Close { name } => report.close(markup.bytes(name).trim_ascii_end()),
            Token::Declaration { is_whole: true } => {
                (has_begun, report.awaits_root) = (true, true);
                Ok(())
            }
            Token::Declaration { is_whole: false } => return Ok(Reading { complete: false, cases: report.cases }),
            Token::TooLong => {
                Err(format!("a tag is longer than the limit of {}", units::show_size(LONGEST_TAG as u64)))
            }
            Token::End { inside } => {
                let cut = inside.map(|range| markup.bytes(range));
                let is_root = |cut: &[u8]| !cut.is_empty() && cut.iter().zip(b"<testsuite").all(|(a, b)| a == b);
                if has_begun || report.has_root || cut.is_some_and(is_root) {
                    let complete = cut.is_none() && report.open.is_empty() && !report.awaits_root;
                    return Ok(Reading { complete, cases: report.cases });
                }
                return Err(Error::at(file, 1, "this is not a JUnit report: it has no <testsuite>"));
            }
        };
        step.map_err(|why| Error::at(file, markup.line(), why))?;
    }
}

/// The root element of the XML that begins with `start`, if that is plainly something else, such as a coverage report.
pub fn foreign_root(start: &[u8]) -> Option<String> {
    let mut markup = Markup::new(start);
    loop {
        match markup.next(|_, _| {}).ok()? {
            Token::Declaration { .. } => {}
            Token::Open { tag, .. } => {
                let name = name_of(markup.bytes(tag));
                return (!is_suite(local(name))).then(|| lossy(name).into_owned());
            }
            _ => return None,
        }
    }
}

fn name_of(tag: &[u8]) -> &[u8] {
    &tag[..tag.iter().position(u8::is_ascii_whitespace).unwrap_or(tag.len())]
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
    Other,
}

type Step = std::result::Result<(), String>;

struct Report<F> {
    each: F,
    /// Each open element's role, and where its name begins in `names`.
    open: Vec<(Role, usize)>,
    names: Vec<u8>,
    has_root: bool,
    awaits_root: bool,
    suite: String,
    case: Option<Case>,
    failure: Excerpt,
    output: Excerpt,
    cases: usize,
}

impl<F: FnMut(Case)> Report<F> {
    fn new(each: F) -> Self {
        Self {
            each,
            open: Vec::new(),
            names: Vec::new(),
            has_root: false,
            awaits_root: false,
            suite: String::new(),
            case: None,
            failure: Excerpt::default(),
            output: Excerpt::default(),
            cases: 0,
        }
    }

    fn text(&mut self, piece: &[u8], is_literal: bool) {
        match self.open.last() {
            Some((Role::Failure | Role::Stray, _)) => self.failure.push(piece, is_literal),
            Some((Role::Output, _)) => self.output.push(piece, is_literal),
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
                self.suite = attribute(tag, "name")?.unwrap_or_default();
                (self.has_root, self.awaits_root) = (true, false);
                Role::Suite
            }
            (_, None, _) => return Err(format!("this is not a JUnit report: its root is <{}>", lossy(name))),
            (b"testcase", _, Some(_)) => return Err("a <testcase> is inside another".to_owned()),
            (b"testcase", _, None) => {
                self.case = Some(case_of(tag)?);
                Role::Case
            }
            (name @ (b"failure" | b"error"), Some(Role::Case), Some(case)) => {
                fail(case, tag, name == b"error")?;
                Role::Failure
            }
            (b"failure" | b"error", Some(Role::Suite), slot @ None) => {
                let case = Case { classname: self.suite.clone(), name: OUTSIDE_ANY_TEST.to_owned(), ..Case::default() };
                fail(slot.insert(case), tag, true)?;
                Role::Stray
            }
            (b"skipped", Some(Role::Case), Some(case)) if case.outcome == Outcome::Passed => {
                (case.outcome, case.message) = (Outcome::Skipped, message_of(tag)?);
                Role::Other
            }
            (b"flakyFailure" | b"flakyError", Some(Role::Case), Some(case)) => {
                case.flaky = true;
                Role::Other
            }
            (b"system-out" | b"system-err", Some(Role::Case), _) => Role::Output,
            _ => Role::Other,
        };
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

    fn leave(&mut self, role: Role) {
        match role {
            Role::Failure => self.failure.push(b"\n", false),
            Role::Output => self.output.push(b"\n", false),
            _ => {}
        }
        let Some(mut case) = self.case.take_if(|_| matches!(role, Role::Case | Role::Stray)) else { return };
        if case.outcome == Outcome::Failed {
            case.detail = self.failure.text();
            if case.message.is_empty() {
                case.message = shortened(case.detail.lines().next().unwrap_or_default()).to_owned();
            }
            if case.detail.is_empty() {
                case.detail = self.output.text();
            }
        }
        case.flaky &= case.outcome == Outcome::Passed;
        self.failure.clear();
        self.output.clear();
        self.cases += 1;
        (self.each)(case);
    }
}

/// Gives `each` the name and the raw value of every attribute.
fn attributes(tag: &[u8], mut each: impl FnMut(&str, &str) -> Step) -> Step {
    let text = lossy(&tag[name_of(tag).len()..]);
    for attribute in Attributes::new(&text, 0).with_checks(false) {
        let attribute = attribute.map_err(|_| "this is not well-formed XML: an attribute must read name=\"value\"")?;
        each(attribute.key.as_ref(), &attribute.value)?;
    }
    Ok(())
}

fn attribute(tag: &[u8], wanted: &str) -> std::result::Result<Option<String>, String> {
    let mut found = None;
    attributes(tag, |name, value| {
        if name == wanted {
            found = Some(unescape(shortened(value)));
        }
        Ok(())
    })?;
    Ok(found)
}

fn shortened(text: &str) -> &str {
    &text[..text.floor_char_boundary(LONGEST_MESSAGE)]
}

fn message_of(tag: &[u8]) -> std::result::Result<String, String> {
    Ok(attribute(tag, "message")?.unwrap_or_default().trim().replace("\r\n", "\n"))
}

fn fail(case: &mut Case, tag: &[u8], crashed: bool) -> Step {
    if case.outcome != Outcome::Failed {
        (case.outcome, case.message) = (Outcome::Failed, message_of(tag)?);
    }
    case.crashed |= crashed;
    Ok(())
}

fn case_of(tag: &[u8]) -> std::result::Result<Case, String> {
    let mut case = Case::default();
    attributes(tag, |name, value| {
        match name {
            "classname" => case.classname = unescape(value),
            "name" => case.name = unescape(value),
            "file" if !value.is_empty() => case.file = Some(unescape(value)),
            "time" => case.seconds = seconds_of(value)?,
            _ => {}
        }
        Ok(())
    })?;
    Ok(case)
}

fn seconds_of(text: &str) -> std::result::Result<Option<f64>, String> {
    let number = text.trim();
    if number.is_empty() {
        return Ok(None);
    }
    let seconds = number.parse().ok().or_else(|| without_commas(number).parse().ok());
    let seconds =
        seconds.ok_or_else(|| format!("time={:?} is not a number of seconds like 1234.5", shortened(text)))?;
    durations::check(seconds).map(Some)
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
