//! Keeps the record bounded. Branches go whole, the short-lived first; the trunk loses its oldest builds.

use super::build::{Build, marks_after, times_after};
use super::record::{Outcomes, Series, Texts};
use reports::keys::Keys;

/// Of one section on one branch.
const MOST_BUILDS: usize = 1_000;
/// Of all branches but the trunk together.
const MOST_BRANCHES: usize = 200;
const MOST_BRANCH_BUILDS: usize = 2_000;
const MOST_BYTES: usize = 32 << 20;
/// Each of a branch's first builds lets it stay idle for this many more of the others'.
const IDLE_BUILDS_PER_BUILD: u64 = 20;
const BUILDS_OF_A_LONG_LIFE: usize = 50;

impl Outcomes {
    pub(super) fn age(&mut self) {
        self.age_to(MOST_BYTES);
    }

    pub(super) fn age_to(&mut self, most_bytes: usize) {
        let (tests, mut has_dropped) = (self.tests.0.len(), false);
        for series in self.series.iter_mut().filter(|it| it.builds.len() > MOST_BUILDS) {
            // A tenth at once, so that few updates pay for it.
            drop_oldest(series, series.builds.len() - MOST_BUILDS * 9 / 10, tests);
            has_dropped = true;
        }
        while self.has_too_many_branches() && self.drop_a_branch() {
            has_dropped = true;
        }
        if has_dropped {
            self.forget_unused();
        }
        while self.bytes() > most_bytes && (self.drop_a_branch() || self.shorten_the_largest()) {
            self.forget_unused();
        }
    }

    fn has_too_many_branches(&self) -> bool {
        let branches = || self.series.iter().filter(|it| !it.was_trunk);
        let mut names: Vec<_> = branches().map(|it| (&it.branch.name, it.branch.kind as u8)).collect();
        names.sort_unstable();
        names.dedup();
        names.len() > MOST_BRANCHES || branches().map(|it| it.builds.len()).sum::<usize>() > MOST_BRANCH_BUILDS
    }

    /// Never the one that was updated last.
    fn drop_a_branch(&mut self) -> bool {
        let keeps_until = |it: &Series| {
            it.updated.saturating_add(it.builds.len().min(BUILDS_OF_A_LONG_LIFE) as u64 * IDLE_BUILDS_PER_BUILD)
        };
        let idle = self.series.iter().enumerate().filter(|(_, it)| !it.was_trunk && it.updated < self.builds_seen);
        let first = idle.min_by_key(|(_, it)| keeps_until(it)).map(|(at, _)| at);
        first.map(|at| self.series.remove(at)).is_some()
    }

    /// Where each has one build left, the one that has been idle for longest goes.
    fn shorten_the_largest(&mut self) -> bool {
        let tests = self.tests.0.len();
        let long = self.series.iter_mut().filter(|it| it.builds.len() > 1);
        if let Some(largest) = long.max_by_key(|it| it.builds.iter().map(bytes_of).sum::<usize>()) {
            drop_oldest(largest, largest.builds.len().div_ceil(4), tests);
            return true;
        }
        let idlest = (0..self.series.len()).min_by_key(|&at| self.series[at].updated);
        idlest.filter(|_| self.series.len() > 1).map(|at| self.series.remove(at)).is_some()
    }

    /// About the size of its file.
    fn bytes(&self) -> usize {
        let of_texts = |Texts(keys): &Texts| (0..keys.len()).map(|at| keys.get(at).len() + 8).sum::<usize>();
        let builds = self.series.iter().flat_map(|it| &it.builds);
        of_texts(&self.tests) + of_texts(&self.causes) + builds.map(bytes_of).sum::<usize>()
    }

    /// Drops the ids and causes that no build names, and numbers the rest anew in the same order.
    fn forget_unused(&mut self) {
        let (mut tests, mut causes) = (vec![false; self.tests.0.len()], vec![false; self.causes.0.len()]);
        for build in self.series.iter().flat_map(|it| &it.builds) {
            for change in &build.changes {
                tests[change.tests.clone()].fill(true);
                change.mark.iter().filter(|it| it.causes > 0).for_each(|it| causes[it.causes as usize - 1] = true);
            }
            build.times.iter().chain(&build.lost).for_each(|&(test, _)| tests[test as usize] = true);
        }
        let (tests, causes) = (keep(&mut self.tests.0, &tests), keep(&mut self.causes.0, &causes));
        for build in self.series.iter_mut().flat_map(|it| &mut it.builds) {
            for change in &mut build.changes {
                let first = tests[change.tests.start] as usize;
                change.tests = first..first + change.tests.len();
                let failures = change.mark.iter_mut().filter(|it| it.causes > 0);
                failures.for_each(|it| it.causes = causes[it.causes as usize - 1] + 1);
            }
            build.times.iter_mut().chain(&mut build.lost).for_each(|(test, _)| *test = tests[*test as usize]);
        }
    }
}

fn bytes_of(build: &Build) -> usize {
    let names = build.id.job.len() + build.id.build.len() + build.commit.as_ref().map_or(0, String::len);
    200 + names + build.changes.len() * 28 + (build.times.len() + build.lost.len()) * 16
}

/// The new number of each key that is used.
fn keep(keys: &mut Keys, is_used: &[bool]) -> Vec<u32> {
    let all = std::mem::take(keys);
    is_used.iter().enumerate().map(|(at, &is_used)| if is_used { keys.add(all.get(at)) as u32 } else { 0 }).collect()
}

/// The first build that stays takes over what it had left to the earlier ones.
fn drop_oldest(series: &mut Series, count: usize, tests: usize) {
    let marks = marks_after(&series.builds[..=count], tests);
    let times = times_after(&series.builds[..=count], tests);
    series.builds.drain(..count);
    let mut is_present: Vec<bool> = marks.iter().map(Option::is_some).collect();
    series.builds[1..].iter().flat_map(|it| &it.changes).for_each(|it| is_present[it.tests.clone()].fill(true));
    let first = &mut series.builds[0];
    first.set_changes(&vec![None; tests], &marks);
    first.times =
        (0..tests).filter(|&test| is_present[test]).filter_map(|test| Some((test as u32, times[test]?))).collect();
}
