//! What a task that has failed read, beside what it read when it passed: for the report's suspects.
//!
//! It needs only the build directory, which has the records as the plan found them, and the trials of its own runs.
//! A plan at a desk brings no records, so there the root is read.

use std::cell::OnceCell;
use std::collections::{BTreeSet, HashMap, HashSet};

use plan::Stage;
use results::journal::JournalEntry;
use results::verdict::Facts;
use store::builds::BuildDir;
use store::record;

use crate::input::{ABSENT, DIRECTORY, Input, Kind};
use crate::record_dir::RecordDir;
use crate::records::{Record, SEED, Trial, WORKING_DIRECTORY};

const HANDED_OVER: &str = "$SHARDYARD_INPUTS/";

/// Which changes to a path a task would notice.
#[derive(Clone, Copy, PartialEq)]
pub enum Aspect {
    Content,
    /// Whether it is there, and as what.
    Presence,
    /// The names in a directory.
    Entries,
}

/// How what the failure found compares with what the pass found.
#[derive(Clone, Copy, PartialEq)]
pub enum Comparison {
    /// Or it is nothing that a build step could have made differently.
    Alike,
    Differs,
    Unknown,
}

/// A path of the checkout, from the working directory.
pub struct Reading<'a> {
    pub name: &'a str,
    pub aspect: Aspect,
    pub comparison: Comparison,
}

/// All that decided a pass and a failure. What a need has made counts as what that need read.
#[derive(Default)]
pub struct Contrast<'a> {
    pub readings: Vec<Reading<'a>>,
    /// Whether the stage's keys differ.
    pub is_reconfigured: bool,
    /// What differs outside the checkout, such as "its seed" or "the variable SIM".
    pub outside: BTreeSet<String>,
    /// Whether files are among that. They may have been built from any source.
    pub has_other_files_outside: bool,
    /// As [`mark_of_working_directory`].
    pub working_directory: &'a str,
}

/// The records keep only this of a working directory's `way` from the top of its checkout.
pub fn mark_of_working_directory(way: &str) -> String {
    Input::setting(WORKING_DIRECTORY, &[way.as_bytes()]).state
}

pub struct Hindsight<'a> {
    build: &'a BuildDir,
    facts: &'a Facts,
    stages: Vec<(&'a Stage, OnceCell<Trials<'a>>)>,
}

/// Of one stage.
#[derive(Default)]
struct Trials<'a> {
    earlier: Record,
    own: Record,
    /// The tasks that this build has reused, each with the build of its pass.
    reused: HashMap<&'a str, &'a str>,
}

impl Trials<'_> {
    fn passes(&self, id: &str) -> impl Iterator<Item = &Trial> + use<'_> {
        self.earlier.trials(id).iter().filter(|it| it.has_passed)
    }

    /// The pass that stood for the task in the build of `pass`, as far as the record tells.
    fn beside(&self, id: &str, pass: &Trial) -> Option<&Trial> {
        let of_build = self.passes(id).find(|it| (&it.build, &it.commit) == (&pass.build, &pass.commit));
        of_build.or_else(|| self.passes(id).find(|it| it.at <= pass.at)).or_else(|| self.passes(id).last())
    }

    /// The task's trial in this build, with the record that has it; `None` if it was not seen whole.
    fn now(&self, id: &str) -> Option<(&Trial, &Record)> {
        let reused = || self.passes(id).find(|it| self.reused.get(id).is_some_and(|&own| own == it.name_of_build()));
        let own = self.own.trials(id).first().map(|it| (it, &self.own));
        own.or_else(|| Some((reused()?, &self.earlier))).filter(|(it, _)| !it.seen.is_empty())
    }
}

fn tasks_of(stage: &Stage) -> Vec<Box<str>> {
    let tests = stage.shards.iter().flat_map(|shard| &shard.tests).map(|it| it.id.clone());
    tests.chain(stage.tasks_of_step().into_iter().map(|it| it.id)).collect()
}

/// The states of a trial's inputs.
fn states<'r>(trial: &Trial, record: &'r Record) -> HashMap<(Kind, &'r str), &'r str> {
    let sets = [&trial.declared, trial.settings.as_slice(), &trial.seen].concat();
    record.table.inputs_of(&sets).map(|it| ((it.kind, &*it.name), &*it.state)).collect()
}

impl<'a> Hindsight<'a> {
    /// It reads nothing until it is asked.
    pub fn of(build: &'a BuildDir, facts: &'a Facts) -> Self {
        let stages = facts.plans.iter().flat_map(|plan| &plan.stages).filter(|it| it.recipe.reuse.is_some());
        Self { build, facts, stages: stages.map(|stage| (stage, OnceCell::new())).collect() }
    }

    /// Whether a task of this build, run or reused, has read a path of the checkout for which `is_meant` holds.
    pub fn has_read(&self, is_meant: impl Fn(&str) -> bool) -> bool {
        self.stages.iter().filter_map(|(stage, _)| self.stage(&stage.recipe.name)).any(|(stage, trials)| {
            let is_read = |it: &Input| it.kind == Kind::Content && it.state != ABSENT && is_meant(&it.name);
            let known = [&trials.earlier, &trials.own].into_iter().flat_map(|it| it.table.names_of(Kind::Content));
            known.into_iter().any(|name| is_meant(name))
                && tasks_of(stage)
                    .iter()
                    .filter_map(|id| trials.now(id))
                    .any(|(it, record)| record.table.inputs_of(&it.seen).any(is_read))
        })
    }

    fn stage(&self, name: &str) -> Option<(&Stage, &Trials<'a>)> {
        let (stage, trials) = self.stages.iter().find(|(it, _)| *it.recipe.name == *name)?;
        Some((stage, trials.get_or_init(|| self.read(name))))
    }

    fn read(&self, stage: &str) -> Trials<'a> {
        let read = |path: &std::path::Path| record::read::<Record>(path).ok().flatten().filter(Record::is_sound);
        let of_root = || {
            let (plan, stage) =
                plan::stages_of(&self.facts.plans).into_iter().find(|it| *it.1.recipe.name == *stage)?;
            RecordDir::of(&store::Root::shared_records().ok()??, &plan.history, &stage.recipe).read().ok()
        };
        let earlier = read(&self.build.passes_of(stage)).or_else(of_root).unwrap_or_default();
        let mut trials = Trials { earlier, ..Trials::default() };
        for recorded in self.facts.runs.iter().filter(|it| *it.run.stage == *stage) {
            read(&self.build.trials_of(&recorded.run)).inspect(|it| trials.own.merge(it, &|_, _| true));
            let of_step = recorded.run.end.iter().flat_map(|end| &end.results_of_step);
            let results = recorded.entries.iter().filter_map(JournalEntry::finished).chain(of_step);
            trials.reused.extend(results.filter_map(|it| Some((&*it.id, it.reused.as_deref()?))));
        }
        trials
    }

    /// The commits on which the task has really passed, the newest pass first.
    pub fn commits_passed(&self, stage: &str, id: &str) -> Vec<&str> {
        Vec::from_iter(self.stage(stage).iter().flat_map(|it| it.1.passes(id)).filter_map(|it| it.commit.as_deref()))
    }

    /// Of the tasks `ids` together, where the first has passed on `commit`. `None` if any of it is not known.
    pub fn contrast(&self, stage: &str, ids: &[Box<str>], commit: &str) -> Option<Contrast<'_>> {
        let (own, trials) = self.stage(stage)?;
        let pass = trials.passes(ids.first()?).find(|it| it.commit.as_deref() == Some(commit))?;
        let (mut contrast, mut needs) = (Contrast::default(), Vec::new());
        for id in ids {
            self.compare(own, id, pass, &mut contrast, &mut needs)?;
        }
        let (own_readings, mut done) = (contrast.readings.len(), HashSet::new());
        while let Some(need) = needs.pop() {
            for id in done.insert(&need.recipe.name).then(|| tasks_of(need)).into_iter().flatten() {
                self.compare(need, &id, pass, &mut contrast, &mut needs)?;
            }
        }
        // A need may have been reused from any commit.
        let of_needs = contrast.readings[own_readings..].iter_mut().filter(|it| it.comparison == Comparison::Differs);
        of_needs.for_each(|it| it.comparison = Comparison::Unknown);
        Some(contrast)
    }

    /// Adds one task to `contrast`, and to `needs` the stages that have handed it other files than at `pass`.
    fn compare<'s>(
        &'s self,
        stage: &Stage,
        id: &str,
        pass: &Trial,
        contrast: &mut Contrast<'s>,
        needs: &mut Vec<&'s Stage>,
    ) -> Option<()> {
        let (_, trials) = self.stage(&stage.recipe.name)?;
        let (earlier, (trial, record)) = (trials.beside(id, pass)?, trials.now(id)?);
        let (then, now) = (states(earlier, &trials.earlier), states(trial, record));
        let place = (Kind::Setting, WORKING_DIRECTORY);
        contrast.working_directory = now.get(&place).filter(|&it| then.get(&place) == Some(it))?;
        let named = |at: usize| -> HashSet<&str> {
            let of = |it: &Trial, record: &'s Record| {
                let inputs = record.table.inputs_of(it.declared.get(at..=at).unwrap_or_default());
                Vec::from_iter(inputs.map(|it| &*it.name))
            };
            of(earlier, &trials.earlier).into_iter().chain(of(trial, record)).collect()
        };
        let (keys, own_settings) = (named(0), named(1));
        let is_own_product = |name| {
            [&then, &now]
                .iter()
                .any(|it| [Kind::Product, Kind::Room].iter().any(|&kind| it.contains_key(&(kind, name))))
        };
        for &(kind, name) in now.keys().chain(then.keys().filter(|key| !now.contains_key(key))) {
            let (before, after) = (then.get(&(kind, name)), now.get(&(kind, name)));
            let aspect = match kind {
                Kind::Content | Kind::Size => Aspect::Content,
                Kind::Type | Kind::Product | Kind::Room => Aspect::Presence,
                Kind::Listing => Aspect::Entries,
                _ if before == after => continue,
                Kind::Setting if keys.contains(name) => {
                    contrast.is_reconfigured = true;
                    continue;
                }
                // Such as the definition of a test of CTest. Any file may have given it.
                Kind::Setting if own_settings.contains(name) && name != SEED => return None,
                Kind::Task => continue,
                Kind::Variable => {
                    contrast.outside.insert(format!("the variable {name}"));
                    continue;
                }
                Kind::Setting | Kind::Stream => {
                    contrast.outside.insert(name.to_owned());
                    continue;
                }
            };
            let is_installed = || name.split('/').any(|part| matches!(part, "site-packages" | "node_modules"));
            let comparison = match (before, after) {
                _ if before == after || aspect == Aspect::Entries || is_own_product(name) => Comparison::Alike,
                (Some(_), Some(_)) => Comparison::Differs,
                (None, Some(&ABSENT)) if then.contains_key(&(Kind::Content, name)) => Comparison::Differs,
                (None, Some(&state)) if state != ABSENT && state != DIRECTORY && !is_installed() => Comparison::Unknown,
                _ => Comparison::Alike,
            };
            let is_handed_over = name.starts_with(HANDED_OVER);
            if is_handed_over && before != after {
                needs.push(self.maker_of(stage, name)?);
            } else if let Some(need) = (comparison != Comparison::Alike).then(|| self.maker_of(stage, name)).flatten() {
                needs.push(need);
            } else if !name.starts_with(['/', '~', '$']) {
                contrast.readings.push(Reading { name, aspect, comparison });
            } else if comparison == Comparison::Differs {
                contrast.has_other_files_outside = true;
                contrast.outside.insert(name.to_owned());
            }
        }
        Some(())
    }

    /// The need of `stage` that has handed over or left the path `name`, if it is watched.
    fn maker_of(&self, stage: &Stage, name: &str) -> Option<&Stage> {
        if let Some(path) = name.strip_prefix(HANDED_OVER) {
            return Some(self.stage(path.split('/').next()?.rsplit_once('-')?.0)?.0);
        }
        let recipes = self.facts.plans.iter().flat_map(|plan| &plan.stages).map(|it| &it.recipe);
        let has_left_it = |(_, trials): &(&Stage, &Trials)| {
            let mut all = trials.own.remembered().chain(trials.earlier.remembered());
            all.any(|(_, _, left)| left.paths.binary_search_by(|it| (*it.name).cmp(name)).is_ok())
        };
        let needs = plan::config::all_needs(&stage.recipe, recipes);
        Some(needs.iter().filter_map(|need| self.stage(need)).find(has_left_it)?.0)
    }
}
