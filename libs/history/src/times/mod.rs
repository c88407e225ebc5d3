//! The timing history: the last few times and peaks of memory of each test, in a section for each platform.

mod file;
mod of_a_run;
mod peaks;
mod samples;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, HashSet};

use crate::micros::micros;
use reports::keys::{KeyMap, Keys};
use reports::spelling::{canonical, names_a_file, without_group};
use results::Outcome;
pub(crate) use samples::Samples;
use serde::{Deserialize, Serialize};

/// The section of tests that have no platform. Every other falls back on it.
pub const DEFAULT_SECTION: &str = "default";
/// A test goes once this many broad updates have lacked it; see [`Merger::is_broad`].
const MOST_MISSED: u8 = 50;
/// A test also goes after this many days.
const MOST_IDLE: u8 = 90;
/// One pause between updates counts as at most this many days, so a holiday or a wrong clock empties nothing.
const LONGEST_PAUSE: u32 = 7;
/// How many reports a section recognises, besides those of the latest update.
const REMEMBERED: usize = 5000;

#[derive(Clone, Debug, Default)]
pub struct History {
    sections: BTreeMap<String, Section>,
}

#[derive(Clone, Debug, Default)]
struct Section {
    times: Times,
    /// Of the last update, counted from 1970.
    day: u32,
    /// What has been learned, the oldest first.
    reports: Vec<String>,
}

/// Tests with their samples: one report's, or a section's.
#[derive(Clone, Debug, Default)]
pub struct Times {
    pub(crate) tests: KeyMap<Samples>,
    files: Keys,
}

/// What one report or run teaches.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct MeasuredRun {
    pub section: String,
    /// The same source counts once: a report's digest, or a run's id.
    pub source: String,
    #[serde(with = "of_a_run")]
    pub times: Times,
}

/// What an update did.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Learned {
    /// Measured runs taken, and those that had been taken before.
    pub reports: usize,
    pub repeated: usize,
    /// Times offered by the measured runs taken.
    pub times: usize,
    /// Tests that are new to the history, and those that aged out.
    pub added: usize,
    pub dropped: usize,
}

impl Times {
    /// Notes a run of the test `id`. Only a pass teaches for good, and a failure until a pass is known. Give no
    /// `seconds` for a crash or a cached result: that says only that the test still exists.
    pub fn add(&mut self, id: &str, outcome: Outcome, seconds: Option<f64>) {
        let samples = self.tests.entry(id);
        if let Some(seconds) =
            seconds.filter(|&seconds| outcome != Outcome::Skipped && results::check_seconds(seconds).is_ok())
        {
            samples.add(micros(seconds), outcome == Outcome::Failed);
        }
    }

    /// Notes the most memory that a run of the test `id` has used. Of several in one measured run, the highest counts.
    pub fn add_peak(&mut self, id: &str, bytes: u64) {
        self.tests.entry(id).peaks.raise(bytes);
    }

    /// Each test that has a peak, with the bytes that it is expected to use.
    pub fn peaks(&self) -> impl Iterator<Item = (&str, u64)> {
        self.tests.iter().filter_map(|(id, samples)| Some((id, samples.peaks.estimate()?)))
    }

    /// A cache spared the test `id` work in this run, so that its time and peak may raise an estimate but not lower it.
    pub fn mark_as_lower_bound(&mut self, id: &str) {
        self.tests.entry(id).is_lower_bound = true;
    }

    /// As [`Times::add`], for a case of a report that no plan explains.
    pub fn add_reported(&mut self, id: &str, file: Option<&str>, outcome: Outcome, seconds: Option<f64>) {
        let id = without_group(id);
        if id.is_empty() {
            return;
        }
        self.add(id, outcome, seconds);
        if let Some(file) = file.filter(|file| !id.starts_with(file)) {
            self.tests.entry(id).file = self.files.add(file) as u32 + 1;
        }
    }

    /// Each test that has a time, with its estimate in microseconds.
    pub fn estimates(&self) -> impl Iterator<Item = (&str, u64)> {
        self.tests.iter().filter_map(|(id, samples)| Some((id, samples.estimate()?)))
    }

    pub(crate) fn file_of(&self, samples: &Samples) -> Option<&str> {
        samples.file.checked_sub(1).map(|number| self.files.get(number as usize))
    }

    fn set(&mut self, id: &str, mut samples: Samples, file: Option<&str>) {
        samples.file = file.map_or(0, |file| self.files.add(file) as u32 + 1);
        *self.tests.entry(id) = samples;
    }
}

impl History {
    /// A history that knows only these times, for every platform.
    pub fn of(times: Times) -> Self {
        Self { sections: [(DEFAULT_SECTION.to_owned(), Section { times, ..Section::default() })].into() }
    }

    pub fn is_empty(&self) -> bool {
        self.sections().all(|(_, times)| times.estimates().next().is_none())
    }

    pub fn sections(&self) -> impl Iterator<Item = (&str, &Times)> {
        self.sections.iter().map(|(name, section)| (name.as_str(), &section.times))
    }

    pub fn into_sections(self) -> impl Iterator<Item = (String, Times)> {
        self.sections.into_iter().map(|(name, section)| (name, section.times))
    }

    /// Where to look for the times of `section`, in order: `fpga/repeat`, then `fpga`, then `default`.
    pub fn fallbacks(&self, section: &str) -> Vec<(&str, &Times)> {
        let mut names = vec![section, section.split('/').next().unwrap_or(section), DEFAULT_SECTION];
        names.dedup();
        names.into_iter().filter_map(|wanted| self.sections().find(|&(name, _)| name == wanted)).collect()
    }

    /// One update, on the day `today` counted from 1970. A test that the measured runs lack keeps its times until it ages out.
    pub fn learn(&mut self, measured_runs: &[MeasuredRun], today: u32) -> Learned {
        let mut by_section: BTreeMap<&str, Vec<&MeasuredRun>> = BTreeMap::new();
        measured_runs
            .iter()
            .for_each(|measured_run| by_section.entry(&measured_run.section).or_default().push(measured_run));
        let mut learned = Learned::default();
        for (name, measured_runs) in by_section {
            self.sections.entry(name.to_owned()).or_default().learn(&measured_runs, today, &mut learned);
        }
        learned
    }
}

impl Section {
    fn learn(&mut self, measured_runs: &[&MeasuredRun], today: u32, learned: &mut Learned) {
        let mut known: HashSet<String> = self.reports.iter().cloned().collect();
        let mut merger = Merger::new(std::mem::take(&mut self.times));
        let (before, mut taken) = (merger.seen.len(), 0);
        for measured_run in measured_runs {
            let digest = common::digest::of(measured_run.source.as_bytes())[..16].to_owned();
            if known.insert(digest.clone()) {
                self.reports.push(digest);
                taken += 1;
                merger.merge(&measured_run.times, taken);
                learned.times += measured_run.times.estimates().count();
            }
        }
        learned.reports += taken as usize;
        learned.repeated += measured_runs.len() - taken as usize;
        if taken == 0 {
            self.times = merger.times;
            return;
        }
        self.reports.drain(..self.reports.len().saturating_sub(REMEMBERED + taken as usize));
        let days = today.saturating_sub(self.day).min(LONGEST_PAUSE) as u8;
        self.day = self.day.max(today);
        learned.added += merger.seen.len() - before;
        learned.dropped += merger.seen.len();
        self.times = merger.aged(days, before);
        learned.dropped -= self.times.tests.values.len();
    }
}

/// A section during an update.
struct Merger {
    times: Times,
    /// For each test, the last measured run that had it, from 1.
    seen: Vec<u32>,
    /// The first test with each canonical spelling. It is filled only when an id is not found as it is written.
    spellings: KeyMap<Option<u32>>,
    spelled: usize,
    /// Tests that were learned from JUnit's class and name, and whose node id is now known.
    renamed: BTreeMap<usize, String>,
}

impl Merger {
    fn new(times: Times) -> Self {
        let seen = vec![0; times.tests.values.len()];
        Self { times, seen, spellings: KeyMap::default(), spelled: 0, renamed: BTreeMap::new() }
    }

    /// Two ids of one measured run are two tests, however alike they read. So exact matches are settled first.
    fn merge(&mut self, measured_run: &Times, stamp: u32) {
        let mut others = Vec::new();
        for (id, samples) in measured_run.tests.iter() {
            match self.times.tests.keys.find(id) {
                Some(number) => self.extend(number, samples, measured_run, stamp),
                None => others.push((id, samples)),
            }
        }
        let mut buffer = String::new();
        if !others.is_empty() {
            for number in std::mem::replace(&mut self.spelled, self.seen.len())..self.seen.len() {
                let spelling = canonical(self.times.tests.keys.get(number), &mut buffer);
                self.spellings.entry(spelling).get_or_insert(number as u32);
            }
        }
        for (id, samples) in others {
            let twin = self.spellings.get(canonical(id, &mut buffer)).copied().flatten();
            let number = match twin.map(|twin| twin as usize).filter(|&twin| self.seen[twin] != stamp) {
                Some(twin) if names_a_file(id) && !names_a_file(self.times.tests.keys.get(twin)) => {
                    self.renamed.insert(twin, id.to_owned());
                    twin
                }
                Some(twin) => twin,
                None if samples.is_empty() => continue,
                None => self.times.tests.add(id),
            };
            self.seen.resize(self.times.tests.values.len(), 0);
            self.extend(number, samples, measured_run, stamp);
        }
    }

    fn extend(&mut self, number: usize, samples: &Samples, measured_run: &Times, stamp: u32) {
        self.seen[number] = stamp;
        let own = &mut self.times.tests.values[number];
        own.extend(samples);
        if let Some(file) = measured_run.file_of(samples) {
            own.file = self.times.files.add(file) as u32 + 1;
        }
    }

    /// Whether the update has half of the section's tests, of which the first `known` were there before it.
    ///
    /// Where ids keep changing, those that wait to go soon outnumber the others. So an update that brings new ids is
    /// also held against the current ones alone. Its new ids do not count there, or one shard's report of many would.
    fn is_broad(&self, known: usize) -> bool {
        let has_half = |stamps: &[u32]| 2 * stamps.iter().filter(|&&stamp| stamp > 0).count() >= stamps.len();
        let is_current = |samples: &Samples| samples.missed == 0 && u32::from(samples.idle) <= LONGEST_PAUSE;
        let earlier = self.seen[..known].iter().zip(&self.times.tests.values);
        let current: Vec<u32> = earlier.filter(|(_, samples)| is_current(samples)).map(|(&stamp, _)| stamp).collect();
        has_half(&self.seen) || (self.seen.len() > known && has_half(&current))
    }

    fn aged(self, days: u8, known: usize) -> Times {
        let is_broad = self.is_broad(known);
        let mut kept = Times::default();
        for (number, (id, samples)) in self.times.tests.iter().enumerate() {
            let mut samples = *samples;
            if self.seen[number] == 0 {
                samples.missed = samples.missed.saturating_add(is_broad.into());
                samples.idle = samples.idle.saturating_add(days);
            }
            if samples.missed < MOST_MISSED && samples.idle < MOST_IDLE {
                kept.set(self.renamed.get(&number).map_or(id, String::as_str), samples, self.times.file_of(&samples));
            }
        }
        kept
    }
}
