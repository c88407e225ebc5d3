//! The record as its readers see it: one branch and section, test by test.

use std::ops::Range;

use common::settings::{BuildId, compare_numbered};
use reports::fingerprint::Fingerprint;
use results::Outcome;

use super::branch::Branch;
use super::build::{Build, Mark};
use super::record::{Outcomes, Series};

/// The builds of one section on one branch. Making one takes a pass over them, so keep it for many questions.
pub struct Timeline<'a> {
    pub branch: &'a Branch,
    pub section: &'a str,
    /// Oldest first. A "place" is an index into these.
    pub builds: &'a [Build],
    record: &'a Outcomes,
    /// By the test's number: the places at which its mark changed, and those at which its time did.
    marks: Vec<Vec<(usize, Option<Mark>)>>,
    times: std::cell::OnceCell<Vec<Vec<(usize, f64)>>>,
}

impl Outcomes {
    /// Every branch and section that has a build, and whether its last update took it for the trunk.
    pub fn branches(&self) -> impl Iterator<Item = (&Branch, &str, bool)> {
        self.series.iter().map(|it| (&it.branch, &*it.section, it.was_trunk))
    }

    pub fn timeline(&self, branch: &Branch, section: &str) -> Option<Timeline<'_>> {
        let series = self.series.iter().find(|it| it.branch == *branch && it.section == section)?;
        Some(Timeline::new(self, series, series.builds.len()))
    }

    /// `trunk` is the configuration's key.
    pub fn trunk(&self, trunk: Option<&str>, section: &str) -> Option<Timeline<'_>> {
        self.trunk_series(trunk, section).map(|series| Timeline::new(self, series, series.builds.len()))
    }

    /// The trunk as it may judge `build`, which is on `branch`: without that build and the trunk's later ones. To a
    /// build of another branch, none of the trunk's is later.
    pub fn trunk_before(
        &self,
        trunk: Option<&str>,
        section: &str,
        branch: &Branch,
        build: Option<&BuildId>,
    ) -> Option<Timeline<'_>> {
        let series = self.trunk_series(trunk, section)?;
        let end = build.map_or(series.builds.len(), |id| {
            let is_later = |other: &&Build| {
                let order = compare_numbered(&other.id.build, &id.build);
                series.branch == *branch && other.id.job == id.job && order.is_some_and(|it| it.is_gt())
            };
            let own = series.builds.iter().position(|it| it.id == *id);
            own.unwrap_or_else(|| series.builds.iter().rposition(|it| !is_later(&it)).map_or(0, |last| last + 1))
        });
        Some(Timeline::new(self, series, end))
    }

    /// Of `main` and `master`, the one that was updated last.
    pub(super) fn trunk_series(&self, trunk: Option<&str>, section: &str) -> Option<&Series> {
        self.series.iter().filter(|it| it.section == section && it.branch.is_trunk(trunk)).max_by_key(|it| it.updated)
    }
}

impl<'a> Timeline<'a> {
    fn new(record: &'a Outcomes, series: &'a Series, end: usize) -> Self {
        let (builds, mut marks) = (&series.builds[..end], vec![Vec::new(); record.tests.0.len()]);
        for (place, build) in builds.iter().enumerate() {
            for change in &build.changes {
                marks[change.tests.clone()].iter_mut().for_each(|of_test| of_test.push((place, change.mark)));
            }
        }
        Self { branch: &series.branch, section: &series.section, builds, record, marks, times: Default::default() }
    }

    /// `None` if it has no result in these builds. A seeded test is `T#3`.
    pub fn test(&self, id: &str) -> Option<TestHistory<'_>> {
        self.numbered(self.record.tests.0.find(id)?)
    }

    /// Each that has a result in these builds.
    pub fn tests(&self) -> impl Iterator<Item = TestHistory<'_>> {
        (0..self.marks.len()).filter_map(|number| self.numbered(number))
    }

    /// Those that have failed in any try in these builds. The others are steadily passing, or skipped.
    pub fn unsteady_tests(&self) -> impl Iterator<Item = TestHistory<'_>> {
        self.tests().filter(|test| test.spans().any(|(_, mark)| mark.has_failed()))
    }

    fn numbered(&self, number: usize) -> Option<TestHistory<'_>> {
        let id = self.record.tests.0.get(number);
        (!self.marks[number].is_empty()).then_some(TestHistory { id, builds: self.builds, number, timeline: self })
    }

    fn times(&self) -> &[Vec<(usize, f64)>] {
        self.times.get_or_init(|| {
            let mut times = vec![Vec::new(); self.marks.len()];
            for (place, build) in self.builds.iter().enumerate() {
                build.times.iter().for_each(|&(test, millis)| times[test as usize].push((place, seconds(millis))));
            }
            times
        })
    }
}

fn seconds(millis: u32) -> f64 {
    f64::from(millis) / 1e3
}

/// One test over a [`Timeline`].
#[derive(Clone, Copy)]
pub struct TestHistory<'a> {
    pub id: &'a str,
    pub builds: &'a [Build],
    number: usize,
    timeline: &'a Timeline<'a>,
}

impl<'a> TestHistory<'a> {
    /// Its results, oldest first, as ranges of places with one mark. Where it had no result there is a gap.
    pub fn spans(self) -> impl DoubleEndedIterator<Item = (Range<usize>, Mark)> + 'a {
        let changes = &self.timeline.marks[self.number];
        let end_of = move |at: usize| changes.get(at + 1).map_or(self.builds.len(), |(next, _)| *next);
        changes.iter().enumerate().filter_map(move |(at, &(start, mark))| Some((start..end_of(at), mark?)))
    }

    /// The same build by build, without skips. For the recent ones, take from the back.
    pub fn runs(self) -> impl DoubleEndedIterator<Item = (usize, Mark)> + 'a {
        let run = self.spans().filter(|(_, mark)| mark.outcome != Outcome::Skipped);
        run.flat_map(|(places, mark)| places.map(move |place| (place, mark)))
    }

    /// Whether it passed or failed in the newest build, which a stored record may have in several parts.
    pub fn ran_in_newest_build(self) -> bool {
        let last = self.runs().next_back().map(|(place, _)| &self.builds[place]);
        last.zip(self.builds.last()).is_some_and(|(last, newest)| last.id == newest.id)
    }

    /// Of the last failed try behind `mark`.
    pub fn cause(self, mark: Mark) -> &'a str {
        self.timeline.record.cause_numbered(mark.causes)
    }

    /// Of the same try.
    pub fn fingerprint(self, mark: Mark) -> Option<Fingerprint> {
        self.timeline.record.fingerprint_numbered(mark.causes)
    }

    /// Its first time in seconds and each notable change, with their places. Off the trunk, only those that differ
    /// from the trunk's.
    pub fn times(self) -> &'a [(usize, f64)] {
        &self.timeline.times()[self.number]
    }

    /// About what it took at `place`.
    pub fn seconds_at(self, place: usize) -> Option<f64> {
        let times = self.times();
        times.iter().rfind(|(from, _)| *from <= place).or(times.first()).map(|(_, seconds)| *seconds)
    }

    /// What its failed tries took at `place`, if it also passed there.
    pub fn lost_seconds_at(self, place: usize) -> Option<f64> {
        let lost = &self.builds.get(place)?.lost;
        lost.binary_search_by_key(&(self.number as u32), |(test, _)| *test).ok().map(|at| seconds(lost[at].1))
    }
}
