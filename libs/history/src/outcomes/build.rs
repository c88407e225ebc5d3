//! One build in the record. It holds only what differs from the build before it, so a steady test costs nothing.

use std::cmp::Ordering;
use std::ops::Range;

use common::settings::{BuildId, compare_numbered};
use results::Outcome;
use serde::{Deserialize, Serialize};

/// One section of one build, on one commit. A stored record may have several with one `id`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Build {
    pub id: BuildId,
    pub commit: Option<String>,
    /// Seconds since 1970.
    pub started: u64,
    /// From its first run's start to its last run's end. Of reports, the longest one's tests.
    pub seconds: f64,
    /// The sum of its tests' times.
    pub test_seconds: f64,
    /// Its verdict; `None` if it was unfinished or cancelled.
    pub passed: Option<bool>,
    /// Equal in two builds that gave each test the same seed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) seeds: Option<String>,
    pub(super) changes: Vec<Change>,
    /// The number and the milliseconds of each test whose time is new or has changed notably.
    pub(super) times: Vec<(u32, u32)>,
    /// The number of each test that failed and passed here, and the milliseconds of its failed tries.
    pub(super) lost: Vec<(u32, u32)>,
}

/// How one test came out in one [`Build`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Mark {
    /// Of its last try that was not skipped.
    pub outcome: Outcome,
    /// It both failed and passed in this build.
    pub flaked: bool,
    /// Kept only if it failed.
    pub seed: Option<u32>,
    /// The number of its last failure's causes; 0 if it did not fail.
    pub(super) causes: u32,
}

impl Mark {
    /// In any try.
    pub fn has_failed(self) -> bool {
        self.flaked || self.outcome == Outcome::Failed
    }

    /// In any try.
    pub fn has_passed(self) -> bool {
        self.flaked || self.outcome == Outcome::Passed
    }

    /// With `later` tries. Tries that it has already taken in change nothing.
    pub(super) fn with(self, later: Self) -> Self {
        if later.outcome == Outcome::Skipped {
            return self;
        }
        let failure = if later.has_failed() { later } else { self };
        let flaked = failure.has_failed() && (self.has_passed() || later.has_passed());
        Self { outcome: later.outcome, flaked, ..failure }
    }
}

/// Tests with consecutive numbers get this mark, or have no result any more.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "StoredChange", into = "StoredChange")]
pub(super) struct Change {
    pub tests: Range<usize>,
    pub mark: Option<Mark>,
}

/// The first test, how many, a place in [`KINDS`], the causes, and the seed.
type StoredChange = (u32, u32, u8, u32, Option<u32>);

const KINDS: [Option<(Outcome, bool)>; 6] = [
    None,
    Some((Outcome::Passed, false)),
    Some((Outcome::Skipped, false)),
    Some((Outcome::Failed, false)),
    Some((Outcome::Passed, true)),
    Some((Outcome::Failed, true)),
];

impl TryFrom<StoredChange> for Change {
    type Error = &'static str;

    fn try_from((first, count, kind, causes, seed): StoredChange) -> Result<Self, Self::Error> {
        let kind = KINDS.get(usize::from(kind)).ok_or("an unknown outcome")?;
        let mark = kind.map(|(outcome, flaked)| Mark { outcome, flaked, seed, causes });
        Ok(Self { tests: first as usize..(first as usize).saturating_add(count as usize), mark })
    }
}

impl From<Change> for StoredChange {
    fn from(Change { tests, mark }: Change) -> Self {
        let kind = KINDS.iter().position(|kind| *kind == mark.map(|it| (it.outcome, it.flaked))).unwrap_or(0);
        let Mark { causes, seed, .. } = mark.unwrap_or_default();
        (tests.start as u32, tests.len() as u32, kind as u8, causes, seed)
    }
}

/// Every test's mark in one build, by the test's number.
pub(super) type Marks = Vec<Option<Mark>>;

impl Build {
    /// Turns the marks of the build before into this one's.
    pub(super) fn apply(&self, marks: &mut Marks) {
        self.changes.iter().for_each(|change| marks[change.tests.clone()].fill(change.mark));
    }

    pub(super) fn set_changes(&mut self, before: &Marks, own: &Marks) {
        self.changes.clear();
        for (test, (_, &mark)) in before.iter().zip(own).enumerate().filter(|(_, (before, own))| before != own) {
            match self.changes.last_mut().filter(|last| last.tests.end == test && last.mark == mark) {
                Some(last) => last.tests.end += 1,
                None => self.changes.push(Change { tests: test..test + 1, mark }),
            }
        }
    }
}

/// The marks of the last of `builds`, which begin with their branch's first.
pub(super) fn marks_after(builds: &[Build], tests: usize) -> Marks {
    let mut marks = vec![None; tests];
    builds.iter().for_each(|build| build.apply(&mut marks));
    marks
}

/// Each test's last known milliseconds over `builds`.
pub(super) fn times_after<'a>(builds: impl IntoIterator<Item = &'a Build>, tests: usize) -> Vec<Option<u32>> {
    let mut times = vec![None; tests];
    builds.into_iter().flat_map(|build| &build.times).for_each(|&(test, millis)| times[test as usize] = Some(millis));
    times
}

/// A build that began this long before another is the earlier one whatever their numbers, which may have been reset.
const NUMBERS_HOLD_SECONDS: u64 = 14 * 86_400;

/// Where a new build goes among `builds`: by number among its job's, and otherwise by when it started.
pub(super) fn place_of(builds: &[Build], id: &BuildId, started: u64) -> usize {
    let order = |build: &Build| match build.started.abs_diff(started) > NUMBERS_HOLD_SECONDS {
        true => None,
        false if build.id == *id => Some(Ordering::Equal),
        false => compare_numbered(&build.id.build, &id.build).filter(|_| build.id.job == id.job),
    };
    let latest = builds.iter().position(|it| order(it).is_some_and(Ordering::is_gt)).unwrap_or(builds.len());
    let is_earlier = |build: &Build| match order(build) {
        Some(Ordering::Less) => true,
        _ => build.started <= started,
    };
    // A rerun on another commit stays beside its build.
    let beside = builds.iter().position(|it| it.id == *id && order(it).is_some());
    match beside {
        Some(first) => first + builds[first..].iter().take_while(|it| it.id == *id && it.started <= started).count(),
        None => builds[..latest].iter().rposition(is_earlier).map_or(0, |earlier| earlier + 1),
    }
}
