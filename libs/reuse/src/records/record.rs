//! A stage's passes and failures. Records merge in any order and any number of times, so that none needs a lock.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};

use common::settings::BuildId;
use common::versioned::Format;
use results::journal::NotReused;
use serde::{Deserialize, Serialize};

use super::left::Left;
use super::table::{Copied, SetId, Table};
use crate::input::Input;

/// For each task. Branches differ in their inputs, so one would not do.
pub(super) const MOST_TRIALS: usize = 16;
const DAY_MICROS: u64 = 86_400 * 1_000_000;
pub(super) const OLDEST_MICROS: u64 = 90 * DAY_MICROS;
/// A task that a watcher hindered is watched again after this, since it may have changed.
const UNWATCHED_MICROS: u64 = 30 * DAY_MICROS;

/// One task's pass or failure, and the inputs that it had.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Trial {
    pub has_passed: bool,
    /// What any machine knows before it runs: the stage's keys, its own settings, and the files that are declared.
    /// Empty for a failure on inputs that are not known, which may have been any.
    pub declared: Vec<SetId>,
    /// What only the machine that runs it knows beforehand: the variables above all.
    pub settings: Option<SetId>,
    /// What it was seen to depend on.
    pub seen: Vec<SetId>,
    /// As [`crate::machine::Places::place`].
    pub place: String,
    /// Microseconds on the root's clock: before a pass began, or after a failure ended.
    pub at: u64,
    /// When the task last began to run although this pass held, and when such a run last ended with no failure. In
    /// between the pass does not hold, since a failure might never be recorded.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub doubted: u64,
    #[serde(default, skip_serializing_if = "is_zero")]
    pub cleared: u64,
    pub build: Option<BuildId>,
    /// Of a pass on a checkout that is known to have had no edits.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub commit: Option<String>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub metrics: BTreeMap<String, f64>,
    /// Of a pass that is remembered.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub left: Option<Box<Left>>,
}

fn is_zero(time: &u64) -> bool {
    *time == 0
}

impl Trial {
    fn is_alike(&self, other: &Self) -> bool {
        (self.has_passed, &self.declared, self.settings, &self.seen, &self.place)
            == (other.has_passed, &other.declared, other.settings, &other.seen, &other.place)
            && self.left.as_ref().zip(other.left.as_ref()).is_none_or(|(own, other)| own.is_alike(other))
    }

    pub fn name_of_build(&self) -> String {
        self.build.as_ref().map_or("an unnamed build".to_owned(), BuildId::to_string)
    }

    pub fn is_in_doubt(&self) -> bool {
        self.doubted > self.cleared.max(self.at)
    }

    /// The same trial, with its sets copied from the table `from` to the table `to`.
    pub fn copied(&self, from: &Table, to: &mut Table, copied: &mut Copied) -> Self {
        Self {
            declared: to.copy_all(from, &self.declared, copied),
            settings: self.settings.map(|id| to.copy(from, id, copied)),
            seen: to.copy_all(from, &self.seen, copied),
            ..self.clone()
        }
    }
}

/// The last run of a task that could not be recorded.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Unrecorded {
    pub reason: NotReused,
    /// It tried what a watcher forbids, so it is not watched.
    pub is_hindered: bool,
    pub at: u64,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
struct Trials {
    /// Newest first.
    trials: Vec<Trial>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    unrecorded: Option<Unrecorded>,
}

/// Version 1 has none of these fields. Its tests were not watched, so it reads as empty.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Record {
    #[serde(rename = "watched")]
    pub table: Table,
    tasks: BTreeMap<Box<str>, Trials>,
    /// The root's clock when it was read from there.
    pub read_at: u64,
}

impl Format for Record {
    const NAME: &'static str = "record of passes";
    const VERSION: u32 = 2;
}

impl Record {
    pub fn empty_at(read_at: u64) -> Self {
        Self { read_at, ..Self::default() }
    }

    /// Whether all that it refers to is there. Nothing else may be asked of one that is not.
    pub fn is_sound(&self) -> bool {
        let mut trials = self.tasks.values().flat_map(|task| &task.trials);
        let is_sound =
            |it: &Trial| it.declared.iter().chain(&it.settings).chain(&it.seen).all(|&set| self.table.has(set));
        self.table.is_sound() && trials.all(is_sound)
    }

    /// The number of its tasks.
    pub fn len(&self) -> usize {
        self.tasks.len()
    }

    pub fn is_empty(&self) -> bool {
        self.tasks.is_empty()
    }

    /// Whether to lose it could leave a pass standing that it withdraws.
    pub fn withdraws(&self) -> bool {
        self.tasks.values().flat_map(|task| &task.trials).any(|it| !it.has_passed || it.is_in_doubt())
    }

    /// Newest first.
    pub fn trials(&self, id: &str) -> &[Trial] {
        self.tasks.get(id).map_or(&[], |task| &task.trials)
    }

    /// Each remembered pass, with its task.
    pub fn remembered(&self) -> impl Iterator<Item = (&str, &Trial, &Left)> {
        let trials = self.tasks.iter().flat_map(|(id, task)| task.trials.iter().map(move |trial| (&**id, trial)));
        trials.filter_map(|(id, trial)| Some((id, trial, trial.left.as_deref()?)))
    }

    /// Unless a later run was recorded.
    pub fn unrecorded(&self, id: &str) -> Option<&Unrecorded> {
        let task = self.tasks.get(id)?;
        task.unrecorded.as_ref().filter(|it| !task.trials.iter().any(|trial| trial.has_passed && trial.at > it.at))
    }

    pub fn is_hindered(&self, id: &str) -> bool {
        self.unrecorded(id).is_some_and(|it| it.is_hindered && self.read_at.saturating_sub(it.at) < UNWATCHED_MICROS)
    }

    pub fn note_unrecorded(&mut self, id: &str, new: Unrecorded) {
        let known = &mut self.tasks.entry(id.into()).or_default().unrecorded;
        if known.as_ref().is_none_or(|it| (it.at, it.is_hindered) < (new.at, new.is_hindered)) {
            *known = Some(new);
        }
    }

    /// The sets of `trial` are of this record's table.
    pub fn add(&mut self, id: &str, trial: Trial) {
        let trials = &mut self.tasks.entry(id.into()).or_default().trials;
        match trials.iter_mut().find(|it| it.is_alike(&trial)) {
            Some(known) => {
                let (doubted, cleared) = (known.doubted.max(trial.doubted), known.cleared.max(trial.cleared));
                if trial.at > known.at {
                    *known = Trial { commit: trial.commit.or(known.commit.take()), ..trial };
                }
                (known.doubted, known.cleared) = (doubted, cleared);
            }
            None => trials.push(trial),
        }
        trials.sort_by_key(|it| (Reverse(it.at), it.has_passed));
        // The oldest go first, so no failure goes before a pass that it withdraws.
        trials.truncate(MOST_TRIALS);
    }

    /// Takes in the trials of `other` that `keeps` accepts, with only the sets that those need.
    pub fn merge(&mut self, other: &Self, keeps: &dyn Fn(&str, &Trial) -> bool) {
        let mut copied = Copied::default();
        for (id, task) in &other.tasks {
            task.unrecorded.iter().for_each(|it| self.note_unrecorded(id, it.clone()));
            for trial in task.trials.iter().filter(|trial| keeps(id, trial)) {
                let trial = trial.copied(&other.table, &mut self.table, &mut copied);
                self.add(id, trial);
            }
        }
    }

    /// For the failures of a run that could not read the root's clock.
    pub fn date_failures(&mut self, now: u64) {
        let trials = self.tasks.values_mut().flat_map(|task| &mut task.trials);
        trials.filter(|it| !it.has_passed && it.at == u64::MAX).for_each(|it| it.at = now);
    }

    /// Without old trials, and the sets that nothing needs.
    #[must_use]
    pub fn tidied(&self, now: u64) -> Self {
        let (mut tidy, is_recent) = (Self::default(), |at: u64| now.saturating_sub(at) < OLDEST_MICROS);
        tidy.merge(self, &|_, trial| is_recent(trial.at));
        tidy.tasks
            .retain(|_, task| !task.trials.is_empty() || task.unrecorded.as_ref().is_some_and(|it| is_recent(it.at)));
        tidy
    }

    /// A failure since `pass` that is not known to have had other inputs.
    pub(super) fn withdrawal_of(&self, id: &str, pass: &Trial) -> Option<&Trial> {
        let may_be_alike = |failure: &Trial| {
            let mut by_name = HashMap::<&str, Vec<&Input>>::new();
            self.table.inputs_of(&failure.seen).for_each(|it| by_name.entry(&it.name).or_default().push(it));
            // What it saw in two states may have had either.
            let differs = |input: &Input| {
                by_name
                    .get(&*input.name)
                    .is_some_and(|all| all.iter().any(|it| it.excludes(input)) && !all.contains(&input))
            };
            failure.declared == pass.declared
                && failure.settings.is_none_or(|settings| Some(settings) == pass.settings)
                && !self.table.inputs_of(&pass.seen).any(differs)
        };
        let mut failures = self.trials(id).iter().filter(|it| !it.has_passed && it.at >= pass.at);
        failures.find(|failure| failure.declared.is_empty() || may_be_alike(failure))
    }
}
