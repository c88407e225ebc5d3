//! The error lines of the tool logs that a failed shard kept.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, BufRead, Read};
use std::path::Path;
use std::rc::Rc;

use common::{escape, text};
use plan::Planned;
use reports::cause::{Findings, Kind};
use serde::Serialize;

/// The first errors of a log are the ones that explain the rest.
const MOST_LINES: usize = 10;
const MOST_LOGS: usize = 200;
const MOST_PER_FAILURE: usize = 5;
const LONGEST_LINE: u64 = 500;

#[derive(Debug, Default, PartialEq, Serialize)]
pub struct LogErrors {
    pub path: String,
    /// The words of its path among the logs of its run.
    #[serde(skip)]
    words: Vec<String>,
    /// What `errors` are.
    #[serde(skip)]
    pub kind: Option<Kind>,
    pub errors: Vec<ErrorLine>,
    /// Error lines beyond those.
    pub more: usize,
    /// Its last lines, unless `errors` has an error or a crash.
    pub end: Vec<String>,
}

#[derive(Debug, PartialEq, Serialize)]
pub struct ErrorLine {
    pub line: usize,
    pub text: String,
}

/// The logs that may explain one failure.
#[derive(Default)]
pub struct Concerning {
    pub logs: Vec<Rc<LogErrors>>,
    /// False if they may as well be of another failure of its run.
    pub are_own: bool,
}

impl LogErrors {
    pub fn has_error(&self) -> bool {
        self.kind.is_some_and(Kind::is_error)
    }
}

/// The logs below `dir`, those that explain most first. One that cannot be read is left out: it must not hide the verdict.
pub fn scan(dir: &Path) -> Vec<Rc<LogErrors>> {
    let files = reports::junit::files::files_below(dir, "").inspect_err(|why| log::warn!("{why}")).unwrap_or_default();
    let errors_of = |path: &Path| {
        let read = File::open(path).and_then(text::utf8).and_then(errors_in);
        let log = read.inspect_err(|why| log::warn!("cannot read {path:?}: {why}")).ok()?;
        let words = words(&path.strip_prefix(dir).unwrap_or(path).to_string_lossy());
        (log.kind.is_some() || !log.end.is_empty())
            .then(|| Rc::new(LogErrors { path: path.display().to_string(), words, ..log }))
    };
    let mut logs: Vec<_> = files.iter().filter_map(|path| errors_of(path)).collect();
    logs.sort_by_key(|log| (log.kind.is_none(), log.kind));
    logs.truncate(MOST_LOGS);
    logs
}

fn errors_in(mut log: impl BufRead) -> io::Result<LogErrors> {
    let (mut findings, mut last) = (Findings::new(MOST_LINES), VecDeque::new());
    let mut bytes = Vec::new();
    while log.by_ref().take(LONGEST_LINE).read_until(b'\n', &mut bytes)? > 0 {
        if !bytes.ends_with(b"\n") {
            log.skip_until(b'\n')?;
        }
        let line = bytes.trim_ascii_end();
        // The strict reading is several times quicker.
        findings.line(&str::from_utf8(line).map_or_else(|_| String::from_utf8_lossy(line), Into::into));
        if !bytes.trim_ascii().is_empty() {
            let unused = if last.len() == MOST_LINES { last.pop_front() } else { None };
            last.push_back(std::mem::replace(&mut bytes, unused.unwrap_or_default()));
        }
        bytes.clear();
    }
    let (found, more) = findings.finish();
    let kind = found.iter().map(|it| it.kind).min();
    let lines = found.into_iter().flat_map(|it| it.numbers.into_iter().zip(it.lines));
    let errors = lines.map(|(line, text)| ErrorLine { line, text }).collect();
    let end = last.iter().filter(|_| !kind.is_some_and(Kind::is_error));
    let end = end.map(|line| escape::printable(&String::from_utf8_lossy(line.trim_ascii_end()))).collect();
    Ok(LogErrors { kind, errors, more, end, ..LogErrors::default() })
}

pub fn words(text: &str) -> Vec<String> {
    text.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).map(str::to_owned).collect()
}

/// The logs whose paths name `test` or its seed; failing that, those of its whole run, in which it may be the only failure.
pub fn concerning(logs: &[Rc<LogErrors>], test: Option<&Planned>, is_only_failure: bool) -> Concerning {
    let naming = |name: &str| -> Vec<&Rc<LogErrors>> {
        let name = words(name.rsplit("::").next().unwrap_or(name));
        logs.iter().filter(|log| !name.is_empty() && log.words.windows(name.len()).any(|run| run == name)).collect()
    };
    let names = test.into_iter().flat_map(|test| {
        let seed = test.seed.map(|seed| (seed.to_string(), true));
        seed.into_iter().chain([(test.id.to_string(), true), (test.test_id().to_owned(), false)])
    });
    let named = names.map(|(name, is_own)| (naming(&name), is_own)).find(|(logs, _)| !logs.is_empty());
    let (mut found, is_own) = named.unwrap_or_else(|| (logs.iter().collect(), false));
    if found.iter().any(|log| log.has_error()) {
        found.retain(|log| log.has_error());
    }
    Concerning { logs: found.into_iter().take(MOST_PER_FAILURE).cloned().collect(), are_own: is_own || is_only_failure }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_log_gives_its_first_distinct_errors_with_their_lines() {
        let many: String = ('g'..='u').map(|name| format!("ERROR: {name} bad\n")).collect();
        let warnings: String = ('g'..='u').map(|name| format!("CRITICAL WARNING: {name}\n")).collect();
        let log = format!("{}\n\x1b[31mERROR:\x1b[0m a\r\nERROR: a\n{warnings}{many}", "x".repeat(5000));
        let LogErrors { errors, more, .. } = errors_in(log.as_bytes()).unwrap();
        assert_eq!((errors[0].line, &*errors[0].text, errors[1].line, errors.len(), more), (2, "ERROR: a", 19, 10, 6));
    }
}
