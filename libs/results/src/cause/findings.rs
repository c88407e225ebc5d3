//! The different errors in output of any length, each with the lines that belong to it, in bounded memory.

use super::forms::{Kind, kind_of, plain};
use super::mask::masked;

/// Characters of a line.
const LONGEST: usize = 500;

#[derive(Debug)]
pub struct Finding {
    pub kind: Kind,
    /// The error line, and those around it that give its place or its text.
    pub lines: Vec<String>,
    /// For each of `lines`, its number in the output, from 1.
    pub numbers: Vec<usize>,
    /// Which of `lines` is the error line.
    pub(super) main: usize,
    /// What tells it from another error, once masked.
    pub(super) identity: String,
}

#[derive(Default)]
pub struct Findings {
    most: usize,
    number: usize,
    /// Each with its masked identity.
    found: Vec<(Finding, String)>,
    left_out: Vec<(Kind, usize)>,
    is_full: bool,
    /// The last finding, and how many more lines may belong to it.
    open: Option<(Finding, usize)>,
    /// The latest frame of a Python traceback, and its source line.
    frame: Vec<(usize, String)>,
    /// The last line that was not indented.
    unindented: usize,
}

impl Findings {
    /// Keeps the `most` first errors, and as many warnings and summaries.
    pub fn new(most: usize) -> Self {
        Self { most, ..Self::default() }
    }

    pub fn line(&mut self, raw: &str) {
        self.number += 1;
        let raw = raw.char_indices().nth(LONGEST).filter(|_| raw.len() > LONGEST).map_or(raw, |(end, _)| &raw[..end]);
        if raw.starts_with(">   ") {
            // pytest points at the line that failed, so the indented lines before it were a test's source.
            self.close();
            self.found.retain(|(it, _)| it.numbers[it.main] <= self.unindented);
            return;
        }
        if !raw.is_empty() && !raw.starts_with("    ") {
            self.unindented = self.number;
        }
        let (kind, text) = (kind_of(raw), plain(raw));
        if self.continues(&text, kind) {
            return;
        }
        self.close();
        if text.starts_with("File \"") {
            self.frame = vec![(self.number, text.into_owned())];
        } else if let Some(kind) = kind {
            self.begin(kind, text.into_owned());
        } else if matches!(self.frame[..], [(number, _)] if number + 1 == self.number) {
            self.frame.push((self.number, text.into_owned()));
        }
    }

    fn begin(&mut self, kind: Kind, text: String) {
        let mut frame = std::mem::take(&mut self.frame);
        frame.retain(|(number, _)| self.number - number <= 3);
        let mut identity = text.clone();
        if let Some((_, place)) = frame.first().filter(|_| text.starts_with("AssertionError")) {
            identity = format!("{text} | {}", place.split(", in ").next().unwrap_or(place));
        }
        let (main, awaited) = (frame.len(), lines_awaited(&text));
        let (numbers, lines) = frame.into_iter().chain([(self.number, text)]).unzip();
        self.open = Some((Finding { kind, lines, numbers, main, identity }, awaited));
    }

    /// Adds `text` to the open finding, if it belongs there.
    fn continues(&mut self, text: &str, kind: Option<Kind>) -> bool {
        let Some((finding, awaited)) = &mut self.open else { return false };
        let is_place = text.starts_with("Time: ") || text.starts_with("Offending '");
        if text.is_empty() || !(is_place || (*awaited > 0 && kind.is_none())) || finding.lines.len() > 6 {
            return false;
        }
        // Questa gives an assertion's file and line only here.
        let telling = match text.starts_with("Time: ") {
            true => text.find("File: ").map(|at| &text[at..]),
            false => (finding.lines.len() == finding.main + 1).then_some(text),
        };
        if let Some(telling) = telling {
            finding.identity = format!("{} | {telling}", finding.identity);
        }
        *awaited = awaited.saturating_sub(1);
        finding.lines.push(text.to_owned());
        finding.numbers.push(self.number);
        true
    }

    fn close(&mut self) {
        let Some((finding, _)) = self.open.take() else { return };
        let (rank, key) = (finding.kind.rank(), masked("", &finding.identity));
        let known = self.found.iter().find(|(_, known)| *known == key);
        let has_room = self.found.iter().filter(|(it, _)| it.kind.rank() == rank).count() < self.most;
        match known {
            Some((known, _)) if known.lines == finding.lines => {}
            None if has_room => self.found.push((finding, key)),
            _ => {
                self.is_full |= known.is_none() && rank.is_error();
                match self.left_out.iter_mut().find(|(kind, _)| *kind == rank) {
                    Some((_, count)) => *count += 1,
                    None => self.left_out.push((rank, 1)),
                }
            }
        }
    }

    /// Whether an error was left out that is like none that was kept.
    pub(super) fn is_full(&mut self) -> bool {
        self.close();
        self.is_full
    }

    /// The errors and crashes; failing those, the warnings; failing those, the summaries. And how many more there were.
    pub fn finish(mut self) -> (Vec<Finding>, usize) {
        self.close();
        let best = self.found.iter().map(|(it, _)| it.kind.rank()).min();
        let more = self.left_out.iter().find(|(rank, _)| Some(*rank) == best).map_or(0, |&(_, count)| count);
        (self.found.into_iter().map(|(it, _)| it).filter(|it| Some(it.kind.rank()) == best).collect(), more)
    }
}

/// GoogleTest, VCS, Rust and CMake say where on one line, and what on the next.
fn lines_awaited(text: &str) -> usize {
    if text.ends_with(": Failure") {
        return 5;
    }
    let is_vcs = text.starts_with("Error-[") || (text.contains(": \"") && text.contains(": at time "));
    let is_open = text.ends_with(':') && (text.contains("panicked at ") || text.contains("CMake Error"));
    usize::from(is_vcs || is_open)
}
