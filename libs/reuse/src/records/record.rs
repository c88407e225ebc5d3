//! A stage's passes and failures. Records merge in any order and any number of times, so that none needs a lock.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap, HashSet};

use common::settings::BuildId;
use common::versioned::Format;
use serde::{Deserialize, Serialize};

use super::table::{SetId, Table};

/// For each test. Branches differ in their inputs, so one would not do.
pub(super) const MOST_TRIALS: usize = 16;
pub(super) const OLDEST_MICROS: u64 = 90 * 86_400 * 1_000_000;

/// One test's pass or failure, and the inputs that it had.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Trial {
    pub has_passed: bool,
    /// What was known before it ran. Empty for a failure on inputs that are not known, which may have been any.
    pub declared: Vec<SetId>,
    /// The files that it listed, or that its runner saw it read.
    pub seen: SetId,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_listed: bool,
    /// Microseconds on the root's clock: before a pass began, or after a failure ended.
    pub at: u64,
    pub build: Option<BuildId>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub(super) struct Trials {
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_listed: bool,
    /// Newest first.
    pub trials: Vec<Trial>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Record {
    pub table: Table,
    pub(super) tests: BTreeMap<Box<str>, Trials>,
}

impl Format for Record {
    const NAME: &'static str = "record of passes";
    const VERSION: u32 = 1;
}

impl Record {
    /// Whether all that it refers to is there. Nothing else may be asked of one that is not.
    pub fn is_sound(&self) -> bool {
        let mut trials = self.tests.values().flat_map(|test| &test.trials);
        self.table.is_sound() && trials.all(|it| it.declared.iter().chain([&it.seen]).all(|&set| self.table.has(set)))
    }

    /// The number of its tests.
    pub fn len(&self) -> usize {
        self.tests.len()
    }

    pub fn is_empty(&self) -> bool {
        self.tests.is_empty()
    }

    /// Newest first.
    pub fn trials(&self, id: &str) -> &[Trial] {
        self.tests.get(id).map_or(&[], |test| &test.trials)
    }

    /// The files that these tests had seen when they passed.
    pub fn seen_by(&self, ids: &[&str]) -> Vec<&str> {
        let passes = ids.iter().flat_map(|id| self.trials(id)).filter(|trial| trial.has_passed);
        let sets: HashSet<SetId> = passes.map(|pass| pass.seen).collect();
        let paths: HashSet<&str> = sets.into_iter().flat_map(|set| self.table.set(set)).map(|it| &*it.name).collect();
        let mut paths = Vec::from_iter(paths);
        paths.sort_unstable();
        paths
    }

    /// From now on, a pass of it that lists nothing counts for nothing: its build may have skipped the step that lists.
    pub fn note_listing(&mut self, id: &str) {
        self.tests.entry(id.into()).or_default().has_listed = true;
    }

    /// The sets of `trial` are of this record's table.
    pub fn add(&mut self, id: &str, trial: Trial) {
        let test = self.tests.entry(id.into()).or_default();
        test.has_listed |= trial.has_listed;
        test.trials.push(trial);
        test.trials.retain(|it| !it.has_passed || it.has_listed || !test.has_listed);
        test.trials.sort_by_key(|it| (Reverse(it.at), it.has_passed));
        let mut distinct = HashSet::new();
        test.trials.retain(|it| distinct.insert((it.has_passed, it.declared.clone(), it.seen)));
        // The oldest go first, so no failure goes before a pass that it withdraws.
        test.trials.truncate(MOST_TRIALS);
    }

    /// Takes in the trials of `other` that `keeps` accepts, with only the sets that those need.
    pub fn merge(&mut self, other: &Self, keeps: &dyn Fn(&str, &Trial) -> bool) {
        let mut own_ids = HashMap::new();
        for (id, test) in &other.tests {
            if test.has_listed {
                self.note_listing(id);
            }
            for trial in test.trials.iter().filter(|trial| keeps(id, trial)) {
                let mut own =
                    |&set: &SetId| *own_ids.entry(set).or_insert_with(|| self.table.add(other.table.set(set).cloned()));
                let (declared, seen) = (trial.declared.iter().map(&mut own).collect(), own(&trial.seen));
                self.add(id, Trial { declared, seen, ..trial.clone() });
            }
        }
    }

    /// Without old trials, and the sets that nothing needs.
    #[must_use]
    pub fn tidied(&self, now: u64) -> Self {
        let mut tidy = Self::default();
        tidy.merge(self, &|_, trial| now.saturating_sub(trial.at) < OLDEST_MICROS);
        tidy
    }

    /// A failure since `pass` that is not known to have had other inputs.
    pub(super) fn withdrawal_of(&self, id: &str, pass: &Trial) -> Option<&Trial> {
        let agrees = |failure: &Trial| {
            let digests = self.table.digests(failure.seen);
            self.table.set(pass.seen).all(|input| digests.get(&*input.name).is_none_or(|it| *it == input.digest))
        };
        let mut failures = self.trials(id).iter().filter(|it| !it.has_passed && it.at >= pass.at);
        failures.find(|failure| (failure.declared.is_empty() || failure.declared == pass.declared) && agrees(failure))
    }
}
