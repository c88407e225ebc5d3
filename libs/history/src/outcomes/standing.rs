//! Whether a test is passing, failing or flaky.

use results::Outcome;
use serde::Serialize;

use super::build::{Build, Mark};
use super::timeline::TestHistory;

/// A flake counts for this many builds.
pub const FLAKY_FOR_BUILDS: usize = 50;
/// A test that fails in this many builds in a row is failing, and its earlier flakes count no more.
pub const FAILING_AFTER_BUILDS: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum State {
    Passing,
    Failing,
    Flaky,
}

#[derive(Clone, Debug)]
pub struct Standing<'a> {
    pub state: State,
    /// The builds in which it passed or failed, and those in which any try failed.
    pub runs: usize,
    pub failures: usize,
    /// If its newest run failed: the first build of the present failure, and the one before it that passed.
    pub since: Option<&'a Build>,
    pub last_passed: Option<&'a Build>,
    /// Its newest run, if that failed and it has not been skipped since.
    pub failure: Option<Mark>,
    /// Empty unless it is flaky.
    pub flakes: Vec<Mark>,
    /// The runs after the last in which any try failed.
    pub runs_since_failure: usize,
}

impl<'a> TestHistory<'a> {
    pub fn standing(self) -> Standing<'a> {
        let (mut runs, mut failures, mut runs_since_failure, mut since, mut last_passed) = (0, 0, 0, None, None);
        for (places, mark) in self.spans().filter(|(_, mark)| mark.outcome != Outcome::Skipped) {
            runs += places.len();
            failures += if mark.has_failed() { places.len() } else { 0 };
            runs_since_failure = if mark.has_failed() { 0 } else { runs_since_failure + places.len() };
            match mark.outcome {
                Outcome::Failed => since = since.or(Some(&self.builds[places.start])),
                _ => (since, last_passed) = (None, Some(&self.builds[places.end - 1])),
            }
        }
        let flakes = if runs_since_failure < runs.min(FLAKY_FOR_BUILDS) { self.recent_flakes() } else { Vec::new() };
        let state = match since {
            _ if !flakes.is_empty() => State::Flaky,
            Some(_) => State::Failing,
            None => State::Passing,
        };
        let failure = self.spans().next_back().map(|(_, mark)| mark).filter(|mark| mark.outcome == Outcome::Failed);
        let last_passed = last_passed.filter(|_| since.is_some());
        Standing { state, runs, failures, since, last_passed, failure, flakes, runs_since_failure }
    }

    /// The places at which it failed although it also passed on that commit with that seed, however long ago, with the
    /// seconds that each failure took.
    pub fn flakes(self) -> Vec<(usize, f64)> {
        let runs: Vec<_> = self.runs().collect();
        let near = |at: usize| &runs[at.saturating_sub(FLAKY_FOR_BUILDS)..runs.len().min(at + FLAKY_FOR_BUILDS)];
        let places = (0..runs.len()).filter(|&at| self.is_flake(runs[at], near(at))).map(|at| runs[at].0);
        places.map(|place| (place, self.lost_seconds_at(place).or(self.seconds_at(place)).unwrap_or(0.0))).collect()
    }

    /// The flakes that still count.
    fn recent_flakes(self) -> Vec<Mark> {
        let first = self.builds.len().saturating_sub(FLAKY_FOR_BUILDS);
        let newest_first: Vec<_> = self.runs().rev().take_while(|(place, _)| *place >= first).collect();
        let (mut failed_builds, mut counted, mut after_streak) = (Vec::new(), newest_first.len(), 0);
        for (at, &(place, mark)) in newest_first.iter().enumerate() {
            if mark.outcome != Outcome::Failed {
                (failed_builds, after_streak) = (Vec::new(), at + 1);
            } else if !failed_builds.contains(&&self.builds[place].id) {
                failed_builds.push(&self.builds[place].id);
            }
            if failed_builds.len() >= FAILING_AFTER_BUILDS {
                counted = after_streak;
                break;
            }
        }
        let counted = &newest_first[..counted];
        counted.iter().filter(|&&run| self.is_flake(run, counted)).map(|(_, mark)| *mark).collect()
    }

    fn is_flake(self, (place, mark): (usize, Mark), others: &[(usize, Mark)]) -> bool {
        let own = &self.builds[place];
        let is_alike = |other: &Build| {
            let has_same_seed = mark.seed.is_none() || (own.seeds.is_some() && other.seeds == own.seeds);
            own.commit.is_some() && other.commit == own.commit && has_same_seed
        };
        let passed_alike = || others.iter().any(|&(at, other)| other.has_passed() && is_alike(&self.builds[at]));
        mark.flaked || (mark.has_failed() && passed_alike())
    }
}
