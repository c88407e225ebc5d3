//! The different errors in output of any length, each with the lines that belong to it, in bounded memory.

use std::collections::VecDeque;
use std::sync::Arc;

use super::context::{self, Awaited, Sequel};
use super::forms::{Kind, kind_of, plain};
use super::repeats::Repeats;
use super::simulation::{self, Scene};

/// Characters of a line.
const LONGEST: usize = 500;
/// Of one finding.
const MOST_LINES: usize = 7;
/// Of Verilator's, while it is open whether they are fatal.
const MOST_WARNINGS: usize = 1000;

#[derive(Clone, Debug)]
pub struct Finding {
    pub kind: Kind,
    /// The error line, and those around it that give its place or its text.
    pub lines: Vec<String>,
    /// For each of `lines`, its number in the output, from 1.
    pub numbers: Vec<usize>,
    /// Which of `lines` is the error line.
    pub main: usize,
    /// What tells it from another error, once masked.
    pub(super) identity: String,
    pub(super) scene: Scene,
}

impl Finding {
    /// For a report: its scene in one line, and then the lines which that leaves unsaid.
    pub(super) fn lead(&self) -> (Option<String>, Vec<&str>) {
        let (heading, error) = (self.scene.heading(&self.lines[self.main]), &self.lines[self.main]);
        let is_said = |at: usize| {
            // A bare assertion needs its source line.
            let is_source = at + 1 == self.main && error == "AssertionError";
            let is_traceback = at < self.main && self.scene.has_traceback() && !is_source;
            is_traceback || (at != self.main && self.scene.lines().any(|(number, _)| *number == self.numbers[at]))
        };
        (heading, (0..self.lines.len()).filter(|&at| !is_said(at)).map(|at| &*self.lines[at]).collect())
    }

    /// Adds a line, in its order.
    fn add(&mut self, (number, text): &simulation::Line) {
        if let Err(at) = self.numbers.binary_search(number) {
            self.numbers.insert(at, *number);
            self.lines.insert(at, text.clone());
            self.main += usize::from(at <= self.main);
        }
    }
}

#[derive(Clone, Default)]
pub struct Findings {
    most: usize,
    number: usize,
    /// Each with its masked identity.
    found: Vec<(Finding, Arc<str>)>,
    left_out: Vec<(Kind, usize)>,
    is_full: bool,
    repeats: Repeats,
    /// The last finding, and what may yet belong to it.
    open: Option<(Finding, Awaited)>,
    /// Verilator's latest, which are errors only if it then says so.
    warnings: VecDeque<(usize, String)>,
    /// The last two lines with words, in order. The number 0 stands for none.
    last_words: [(usize, String); 2],
    /// The latest frame of a Python traceback, and its source line.
    frame: Vec<(usize, String)>,
    /// The last line that was not indented.
    unindented: usize,
    pub(super) scene: Scene,
    /// The number of the latest error line, if it is VUnit's, whose place only a later trace gives.
    unplaced: Option<usize>,
}

impl Findings {
    /// Keeps the `most` first errors, and as many warnings and summaries.
    pub fn new(most: usize) -> Self {
        Self { most, ..Self::default() }
    }

    pub fn line(&mut self, raw: &str) {
        self.number += 1;
        let raw = match raw.len() > LONGEST {
            true => raw.char_indices().nth(LONGEST).map_or(raw, |(end, _)| &raw[..end]),
            false => raw,
        };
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
        let kind = kind.or_else(|| self.scene.is_exception(&text).then_some(Kind::Error));
        self.scene.note(self.number, &text);
        if !self.continues(&text, kind) {
            self.close();
            self.look_at(&text, kind);
        }
        self.remember(&text);
    }

    /// Takes a line that belongs to no earlier finding.
    fn look_at(&mut self, text: &str, kind: Option<Kind>) {
        if text.starts_with("File \"") {
            self.frame = vec![(self.number, text.to_owned())];
        } else if text.starts_with("%Warning") {
            self.warnings.drain(..self.warnings.len().saturating_sub(MOST_WARNINGS - 1));
            self.warnings.push_back((self.number, text.to_owned()));
        } else if let Some(count) = context::fatal_warnings(text).filter(|_| !self.warnings.is_empty()) {
            self.take_warnings_as_errors(count, text);
        } else if let Some(kind) = kind {
            self.begin(kind, text);
        } else if let Some((error, place)) = self.unplaced.zip(simulation::vhdl_place(text)) {
            self.unplaced = None;
            if let Some((finding, _)) = self.found.iter_mut().find(|(it, _)| it.numbers[it.main] == error) {
                finding.identity.extend([" | ", place]);
                finding.scene.place = Some((self.number, text.to_owned()));
            }
        } else if matches!(self.frame[..], [(number, _)] if number + 1 == self.number) {
            self.frame.push((self.number, text.to_owned()));
        }
    }

    fn remember(&mut self, text: &str) {
        if context::precedes_test_bench(text) {
            self.last_words.iter_mut().for_each(|(number, _)| *number = 0);
        } else if text.contains(char::is_alphabetic) {
            self.last_words.swap(0, 1);
            self.last_words[1].0 = self.number;
            text.clone_into(&mut self.last_words[1].1);
        }
    }

    fn take_warnings_as_errors(&mut self, count: usize, verdict: &str) {
        let (warnings, known) = (std::mem::take(&mut self.warnings), self.found.len());
        let harmless = warnings.len().saturating_sub(count);
        for (number, text) in warnings.into_iter().skip(harmless) {
            let (kind, identity, scene) = (Kind::Error, text.clone(), Scene::default());
            self.keep(Finding { kind, lines: vec![text], numbers: vec![number], main: 0, identity, scene });
        }
        // With the verdict, the kept lines still show that the warnings were fatal.
        if let Some((last, _)) = self.found[known..].last_mut() {
            last.lines.push(verdict.to_owned());
            last.numbers.push(self.number);
        }
    }

    fn begin(&mut self, mut kind: Kind, text: &str) {
        if kind == Kind::Error && context::is_last_resort(text) && self.found.iter().any(|(it, _)| it.kind.is_error()) {
            kind = Kind::Summary;
        }
        let mut before = std::mem::take(&mut self.frame);
        before.retain(|(number, _)| self.number - number <= 3);
        let mut identity = text.to_owned();
        if kind == Kind::Error && context::is_failed_test_bench(text) {
            before = self.last_words.iter().filter(|(number, _)| *number > 0).cloned().collect();
            before.iter().for_each(|(_, said)| identity.extend([" | ", said]));
        } else if let Some((_, place)) = before.first().filter(|_| text.starts_with("AssertionError")) {
            identity.extend([" | ", place.split(", in ").next().unwrap_or(place)]);
        }
        let main = before.len();
        let (numbers, lines) = before.into_iter().chain([(self.number, text.to_owned())]).unzip();
        if kind.is_error() {
            self.unplaced = simulation::vunit_time(text).map(|_| self.number);
        }
        let scene = self.scene.of_error();
        self.open = Some((Finding { kind, lines, numbers, main, identity, scene }, Awaited::after(text)));
    }

    /// Adds `text` to the open finding if it belongs there. True if that stays open.
    fn continues(&mut self, text: &str, kind: Option<Kind>) -> bool {
        let Some((finding, awaited)) = self.open.as_mut().filter(|(it, _)| it.lines.len() < MOST_LINES) else {
            return false;
        };
        let is_marked = kind.is_some() || text.starts_with("%Warning");
        match awaited.take(text, is_marked, finding.lines.len() == finding.main + 1) {
            Sequel::Unrelated => return false,
            Sequel::Between => {}
            Sequel::Belongs(telling) => {
                finding.identity.extend(telling.into_iter().flat_map(|telling| [" | ", telling]));
                finding.lines.push(text.to_owned());
                finding.numbers.push(self.number);
            }
        }
        true
    }

    fn close(&mut self) {
        if let Some((finding, _)) = self.open.take() {
            self.keep(finding);
        }
    }

    /// Keeps `finding` if it is new and there is room. Else it is counted, unless it is a kept one to the letter.
    fn keep(&mut self, finding: Finding) {
        if self.found.iter().any(|(known, _)| known.lines == finding.lines) {
            return;
        }
        let rank = finding.kind.rank();
        let has_room = self.found.iter().filter(|(it, _)| it.kind.rank() == rank).count() < self.most;
        // Masking is the costly part, so it ends once nothing depends on it.
        if has_room || (rank.is_error() && !self.is_full) {
            let key = self.repeats.masked(&finding.identity);
            let is_new = self.found.iter().all(|(_, known)| *known != key);
            if is_new && has_room {
                return self.found.push((finding, key));
            }
            self.is_full |= is_new;
        }
        match self.left_out.iter_mut().find(|(kind, _)| *kind == rank) {
            Some((_, count)) => *count += 1,
            None => self.left_out.push((rank, 1)),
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
        let mut found =
            Vec::from_iter(self.found.into_iter().map(|(it, _)| it).filter(|it| Some(it.kind.rank()) == best));
        let mut told = Vec::new();
        for finding in &mut found {
            for line in finding.scene.clone().lines() {
                if !told.contains(&line.0) {
                    told.push(line.0);
                    finding.add(line);
                }
            }
        }
        (found, more)
    }

    /// Those that give the latest seed, and the test that was running.
    pub fn scene_lines(&self) -> Vec<String> {
        self.scene.lines().map(|(_, text)| text.clone()).collect()
    }

    /// The lines of what [`Findings::finish`] gives, or else the [`Findings::scene_lines`].
    pub fn kept_lines(self) -> Vec<String> {
        let (of_scene, (found, _)) = (self.scene_lines(), self.finish());
        if found.is_empty() { of_scene } else { found.into_iter().flat_map(|it| it.lines).collect() }
    }
}
