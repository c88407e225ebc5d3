//! Adds a build to the record, at its place in the builds' order.

use std::cmp::Reverse;

use results::Outcome;

use super::build::{Build, Mark, Marks, marks_after, place_of, times_after};
use super::observed::{Observed, Tries};
use super::record::{Outcomes, Series};

/// A test's time is kept again when it has changed by this factor, and by this much.
const NOTABLE_FACTOR: f64 = 1.5;
const NOTABLE_MILLIS: u32 = 100;
/// An update keeps this many of the largest changes; later builds keep the rest.
const MOST_TIME_CHANGES: usize = 50;

impl Outcomes {
    /// Whether it told anything new: what has been learned before changes nothing. `trunk` is the configuration's key.
    pub fn learn(&mut self, observed: &Observed, trunk: Option<&str>) -> bool {
        if observed.is_empty() {
            return false;
        }
        let numbers = self.number_tests(observed);
        let (tests, at) = (self.tests.0.len(), self.series_of(observed));
        let (place, is_new) = find_or_insert(&mut self.series[at].builds, observed);
        let builds = &self.series[at].builds;
        let before = marks_after(&builds[..place], tests);
        let mut own = before.clone();
        builds[place].apply(&mut own);
        let next = builds.get(place + 1).map(|next| {
            let mut marks = own.clone();
            next.apply(&mut marks);
            marks
        });
        if is_new {
            own.fill(None);
        }
        // Another branch keeps only the times that differ from the trunk's.
        let is_trunk = observed.branch.is_trunk(trunk);
        let of_trunk = self.trunk_series(trunk, &observed.section).filter(|_| !is_trunk);
        let times = times_after(of_trunk.iter().flat_map(|it| &it.builds).chain(&builds[..=place]), tests);

        let mut build = builds[place].clone();
        let seen = || numbers.iter().copied().zip(&observed.tests.values);
        add_times(&mut build, seen().filter(|(test, _)| own[*test].is_none_or(|it| !it.has_passed())), &own, &times);
        for (test, tries) in seen() {
            own[test] = tries.mark.map(|mark| self.merged(own[test], mark, observed));
        }
        add_lost_times(&mut build, seen(), &own, &times);
        build.set_changes(&before, &own);
        build.seconds = build.seconds.max(observed.seconds);
        let has_failure = own.iter().flatten().any(|mark| mark.outcome == Outcome::Failed);
        build.passed = if observed.has_whole_verdict || !has_failure { observed.passed } else { Some(false) };

        let series = &mut self.series[at];
        if !is_new && series.builds[place] == build {
            return false;
        }
        series.builds[place] = build;
        if let Some(next) = next {
            series.builds[place + 1].set_changes(&own, &next);
        }
        self.builds_seen = self.builds_seen.saturating_add(u64::from(is_new));
        (series.was_trunk, series.updated) = (is_trunk, self.builds_seen);
        self.age();
        true
    }

    /// New tests are numbered in the order of their ids, so that a suite's stay together however it is sharded.
    fn number_tests(&mut self, observed: &Observed) -> Vec<usize> {
        let known: Vec<_> = observed.tests.iter().map(|(id, _)| (id, self.tests.0.find(id))).collect();
        let mut new: Vec<&str> = known.iter().filter(|(_, number)| number.is_none()).map(|(id, _)| *id).collect();
        new.sort_unstable();
        for id in new {
            self.tests.0.add(id);
        }
        known.into_iter().map(|(id, number)| number.unwrap_or_else(|| self.tests.0.add(id))).collect()
    }

    fn series_of(&mut self, Observed { branch, section, .. }: &Observed) -> usize {
        self.series.iter().position(|it| it.branch == *branch && it.section == *section).unwrap_or_else(|| {
            let (branch, section) = (branch.clone(), section.clone());
            self.series.push(Series { branch, section, was_trunk: false, updated: 0, builds: Vec::new() });
            self.series.len() - 1
        })
    }

    fn merged(&mut self, recorded: Option<Mark>, mut seen: Mark, observed: &Observed) -> Mark {
        if let Some(at) = seen.causes.checked_sub(1) {
            seen.causes = self.causes.0.add(observed.causes.0.get(at as usize)) as u32 + 1;
        }
        match recorded {
            // This update saw only some of the tries that an earlier one saw.
            Some(recorded) if recorded.flaked && !seen.flaked => recorded,
            Some(recorded) => recorded.with(seen),
            None => seen,
        }
    }
}

/// The build's place, and whether it is new there.
fn find_or_insert(builds: &mut Vec<Build>, observed: &Observed) -> (usize, bool) {
    let Observed { id, commit, started, seeds, .. } = observed;
    if let Some(place) = builds.iter().rposition(|it| it.id == *id && it.commit == *commit && it.seeds == *seeds) {
        return (place, false);
    }
    let place = place_of(builds, id, *started);
    let build = Build {
        id: id.clone(),
        commit: commit.clone(),
        started: *started,
        seconds: 0.0,
        test_seconds: 0.0,
        passed: None,
        seeds: seeds.clone(),
        changes: Vec::new(),
        times: Vec::new(),
        lost: Vec::new(),
    };
    builds.insert(place, build);
    (place, true)
}

fn millis(seconds: f64) -> u32 {
    (seconds * 1e3).round() as u32
}

/// A failure's time is kept only for want of any other, since a test often fails early.
fn add_times<'a>(
    build: &mut Build,
    seen: impl Iterator<Item = (usize, &'a Tries)>,
    recorded: &Marks,
    known: &[Option<u32>],
) {
    let (mut changed, mut added_millis) = (Vec::new(), 0u64);
    for (test, tries) in seen {
        let Some(now) = tries.seconds.map(millis) else { continue };
        if recorded[test].is_none_or(|it| it.outcome == Outcome::Skipped) {
            added_millis += u64::from(now);
        }
        let is_notable = |was: u32| {
            was.abs_diff(now) >= NOTABLE_MILLIS && f64::from(was.max(now)) >= f64::from(was.min(now)) * NOTABLE_FACTOR
        };
        match known[test] {
            None => build.times.push((test as u32, now)),
            Some(was) if is_notable(was) && tries.mark.is_some_and(Mark::has_passed) => {
                changed.push((Reverse(was.abs_diff(now)), test as u32, now));
            }
            Some(_) => {}
        }
    }
    changed.sort_unstable();
    build.times.extend(changed.into_iter().take(MOST_TIME_CHANGES).map(|(_, test, now)| (test, now)));
    if added_millis > 0 {
        build.test_seconds = ((build.test_seconds * 1e3).round() + added_millis as f64) / 1e3;
    }
}

/// Where the failed try's time is not known, the test's usual time stands for it.
fn add_lost_times<'a>(
    build: &mut Build,
    seen: impl Iterator<Item = (usize, &'a Tries)>,
    marks: &Marks,
    known: &[Option<u32>],
) {
    let mut lost: std::collections::BTreeMap<u32, u32> = build.lost.iter().copied().collect();
    for (test, tries) in seen.filter(|(test, _)| marks[*test].is_some_and(|it| it.flaked)) {
        let measured = Some(millis(tries.failed_seconds)).filter(|it| *it > 0);
        let entry =
            lost.entry(test as u32).or_insert(measured.or(tries.seconds.map(millis)).or(known[test]).unwrap_or(0));
        *entry = measured.unwrap_or(0).max(*entry);
    }
    build.lost = lost.into_iter().collect();
}
