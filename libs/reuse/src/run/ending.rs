//! At a run's end its traces become trials. A failure counts at once; a pass waits for `update`, which sees the whole build.

use std::collections::{BTreeMap, HashMap};
use std::time::UNIX_EPOCH;

use common::{Result, output};
use results::Outcome;
use results::journal::{Finished, JournalEntry, NotReused};
use store::record;

use super::{Concluded, RunReuse};
use crate::conclusion::Ended;
use crate::declared::Declared;
use crate::records::{Copied, Record, SetId, Standing, Trial, Unrecorded};
use crate::settings::Given;
use crate::trace::Unseen;

/// A run's record names so many reasons why its tests were not reused.
const MOST_REASONS: usize = 5;

/// All the tries of one test in one run.
#[derive(Default)]
struct Tries {
    has_failed: bool,
    was_skipped: bool,
    metrics: BTreeMap<String, f64>,
}

/// What a run's journals say.
struct Journals<'a> {
    tried: BTreeMap<&'a str, Tries>,
    has_problem: bool,
    is_cut_short: bool,
}

/// Ctrl-C keeps the passes so far. What the runner does after its last test is left to the run that has the rest.
fn is_interrupted_at_a_desk() -> bool {
    common::settings::is_at_desk() && sys::signal::count() == 1
}

impl<'a> RunReuse<'a> {
    /// Call it once the run's journals are whole. Gives the commonest reasons why its tests are not reused. `of_step` are
    /// the results of a step's tasks, which no journal has.
    pub fn end(mut self, of_step: &[Finished], is_stopped: bool) -> Vec<NotReused> {
        let name = self.run.name();
        let reasons = self
            .record_trials(of_step, is_stopped)
            .inspect_err(|why| log::warn!("{why}; the passes of {name} will not be reused"));
        let mut counted = BTreeMap::<String, NotReused>::new();
        for reason in reasons.unwrap_or_default() {
            counted.entry(reason.why.clone()).or_insert(NotReused { tasks: 0, ..reason }).tasks += 1;
        }
        let mut reasons = Vec::from_iter(counted.into_values());
        reasons.sort_by_key(|it| std::cmp::Reverse((it.is_unseen, it.tasks)));
        let unseen = reasons.iter().filter(|it| it.is_unseen);
        let lines: Vec<String> =
            unseen.clone().map(|it| format!("{}: {it}", output::count(it.tasks, "task"))).collect();
        if !lines.is_empty() {
            let tasks = output::count(unseen.map(|it| it.tasks).sum(), "task");
            log::warn!("{name}: {tasks} cannot be reused:{}", output::some(&lines, MOST_REASONS));
        }
        reasons
            .chunk_by(|a, b| a.is_unseen == b.is_unseen)
            .flat_map(|kind| kind.iter().take(MOST_REASONS))
            .cloned()
            .collect()
    }

    /// Call it when no task is to come, and before anything else changes the checkout.
    pub fn conclude(&mut self, of_step: &[Finished]) {
        if let Ok(journals) = self.journals(of_step, false) {
            self.concluded = Some(self.conclusions(&journals));
        }
    }

    fn journals(&self, of_step: &[Finished], is_stopped: bool) -> Result<Journals<'a>> {
        let recorded = self.build.recorded(self.run.shard.as_deref().unwrap_or(&self.run.stage), &self.run.id)?;
        let entries = recorded.map(|it| it.entries).unwrap_or_default();
        // What fails outside the tests, such as their common teardown, would not fail again if they did not run.
        let has_problem = entries.iter().any(|entry| matches!(entry, JournalEntry::Problem(_)));
        let is_stopped = is_stopped && !is_interrupted_at_a_desk();
        let is_cut_short = is_stopped || entries.iter().any(|entry| matches!(entry, JournalEntry::Cut(_)));
        let mut tried = BTreeMap::<&'a str, Tries>::new();
        for result in entries.iter().filter_map(JournalEntry::finished).chain(of_step).filter(|it| it.reused.is_none())
        {
            let Some((id, _)) = self.subjects.get_key_value(&*result.id) else { continue };
            let tries = tried.entry(id).or_default();
            tries.has_failed |= has_problem || result.outcome == Outcome::Failed;
            tries.metrics.clone_from(&result.metrics);
            tries.was_skipped |= result.outcome == Outcome::Skipped;
        }
        Ok(Journals { tried, has_problem, is_cut_short })
    }

    fn conclusions(&mut self, Journals { tried, is_cut_short, .. }: &Journals<'a>) -> HashMap<&'a str, Concluded> {
        // After a signal from a CI system there is no time for more than the failures.
        if sys::signal::received().is_some() && !is_interrupted_at_a_desk() {
            return HashMap::new();
        }
        let ids = Vec::from_iter(tried.keys().copied());
        let mut spoiled = self.changed_beforehand(&ids);
        let is_unwatched = |id: &&str| self.traces.watch_of(id).is_none() || self.hindered.contains_key(id);
        let since = self.began_here.filter(|_| !self.is_inside() && ids.iter().any(is_unwatched));
        let since = since.and_then(|time| time.duration_since(UNIX_EPOCH).ok());
        let unwatched_since = since.map(|it| (it.as_secs() as i64, i64::from(it.subsec_nanos())));
        let ended = Ended { traces: &self.traces, stage: &self.stage.recipe.name, unwatched_since };
        let seen = ended.seen_by(&ids, &mut self.machine, &mut self.record.table).into_iter();
        let mut concluded =
            seen.map(|(id, seen)| (id, Concluded { seen: spoiled.remove(id).map_or(seen, Err), left: None })).collect();
        let has_passed = |id: &&str| !(*is_cut_short || tried[id].has_failed || tried[id].was_skipped);
        let passed = ids.into_iter().filter(has_passed).filter(|id| self.unrecorded(id, None).is_none()).collect();
        self.keep_files(&mut concluded, &passed);
        concluded
    }

    /// Gives a reason for each test that has run.
    fn record_trials(&mut self, of_step: &[Finished], is_stopped: bool) -> Result<Vec<NotReused>> {
        let journals = self.journals(of_step, is_stopped)?;
        let mut concluded = self.concluded.take().unwrap_or_else(|| self.conclusions(&journals));
        let Journals { tried, has_problem, is_cut_short } = journals;
        let ended = self.record_dir.as_ref().and_then(|dir| dir.now().ok()).unwrap_or(u64::MAX);
        let (mut trials, mut copied, mut reasons) = (Record::default(), Copied::default(), Vec::new());
        for (id, tries) in &tried {
            let (seen, left) = concluded.remove(id).map(|it| (it.seen, it.left)).unzip();
            let why_missed = self.fates.get(id).and_then(|fate| match &fate.standing {
                Standing::Missed(reason, _) => Some(NotReused { is_unseen: false, ..reason.clone() }),
                Standing::Holds(_) => None,
            });
            let unrecorded =
                self.unrecorded(id, seen.as_ref().and_then(|it| it.as_ref().err()).filter(|_| !is_cut_short));
            let trial = match seen {
                seen if tries.has_failed => {
                    Some(self.trial(id, false, seen.and_then(Result::ok).unwrap_or_default(), ended))
                }
                Some(Ok(seen)) if unrecorded.is_none() && !is_cut_short && !tries.was_skipped => Some(Trial {
                    left: left.flatten(),
                    metrics: tries.metrics.clone(),
                    ..self.trial(id, true, seen, self.record.read_at)
                }),
                _ => None,
            };
            if let Some(trial) = trial.map(|it| it.copied(&self.record.table, &mut trials.table, &mut copied)) {
                trials.add(id, trial);
            }
            reasons
                .extend(unrecorded.as_ref().map(|it| it.reason.clone()).or(why_missed).filter(|_| !tries.was_skipped));
            unrecorded.into_iter().for_each(|it| trials.note_unrecorded(id, it));
        }
        self.settle_at_once(&trials, &|id| tried.get(id).map_or(has_problem, |it| it.has_failed));
        if let Some(keeper) = &self.keeper {
            keeper.hand_back(&trials, self.build, &self.run).unwrap_or_else(|why| log::warn!("{why}"));
        }
        record::write(&self.build.trials_of(&self.run), &trials).map(|()| reasons)
    }

    fn trial(&self, id: &str, has_passed: bool, seen: Vec<SetId>, at: u64) -> Trial {
        let settings = self.traces.watch_of(id).and_then(|it| it.settings.as_ref()).or(self.settings.as_ref());
        Trial {
            has_passed,
            declared: self.fates.get(id).and_then(|fate| fate.declared.clone().ok()).unwrap_or_default(),
            settings: settings.map(|it| it.set),
            seen,
            place: settings.map(|it| it.place.clone()).unwrap_or_default(),
            at,
            build: self.run.build.clone(),
            commit: self.run.unedited_commit().filter(|_| has_passed).map(str::to_owned),
            ..Trial::default()
        }
    }

    fn unrecorded(&self, id: &str, unseen: Option<&NotReused>) -> Option<Unrecorded> {
        let new = |what: &str, is_hindered| {
            Some(Unrecorded {
                reason: Unseen::Other(what.to_owned()).explained(),
                is_hindered,
                at: self.record.read_at,
            })
        };
        match self.hindered.get(id) {
            Some(what) => new(&format!("{what}, so it runs unwatched"), true),
            None if self.record.is_hindered(id) => self.record.unrecorded(id).cloned(),
            None if !self.subjects[id].is_watched => new("has `watch = false`", false),
            None if self.traces.watch_of(id).is_none() => unseen.and(new("is in a group that runs unwatched", false)),
            None => {
                unseen.map(|reason| Unrecorded { reason: reason.clone(), is_hindered: false, at: self.record.read_at })
            }
        }
    }

    /// Tells the root of the failures, and gives back the passes that were in doubt and have not failed.
    fn settle_at_once(&self, trials: &Record, has_failed: &dyn Fn(&str) -> bool) {
        let Some(record_dir) = &self.record_dir else { return };
        let (mut urgent, mut copied) = (Record::default(), Copied::default());
        for (id, fate) in self.fates.iter().filter(|(id, _)| !has_failed(id)) {
            for pass in &fate.doubted {
                let pass =
                    Trial { cleared: pass.doubted, ..pass.copied(&self.record.table, &mut urgent.table, &mut copied) };
                urgent.add(id, pass);
            }
        }
        urgent.merge(trials, &|_, trial| !trial.has_passed);
        urgent.date_failures(self.record.read_at);
        if !urgent.is_empty() {
            record_dir.append(&urgent).unwrap_or_else(|why| log::warn!("{why}"));
        }
    }

    /// The tests of which something that was measured before they ran is otherwise now, or could not be measured.
    fn changed_beforehand(&mut self, ids: &[&'a str]) -> HashMap<&'a str, NotReused> {
        let (recipe, mut spoiled) = (&self.stage.recipe, HashMap::new());
        let given = (!ids.is_empty()).then(|| Given::of(recipe, self.run.command.as_deref(), &self.machine.places));
        let of_all = given.and_then(|given| match given {
            Ok(given) => given.changed_since(&self.given).map(|name| format!("{name} changed during the run")),
            Err(why) => Some(why.message),
        });
        let mut declared = Declared::new(recipe);
        for &id in ids {
            let now = declared.sets_of(&self.subjects[id], &self.machine, &mut self.record.table);
            let why = match self.fates.get(id).map(|fate| &fate.declared) {
                None => Some("it could not be watched behind its `command`".to_owned()),
                Some(Err(why)) => Some(why.clone()),
                Some(before) if *before != now => Some("one of its `inputs` changed during the run".to_owned()),
                Some(_) => of_all.clone(),
            };
            let is_explained = self.fates.contains_key(id) || self.traces.parts_of(id).0.is_empty();
            let reason =
                why.filter(|_| is_explained).map(|why| NotReused { why, remedy: None, is_unseen: true, tasks: 1 });
            spoiled.extend(reason.map(|reason| (id, reason)));
        }
        spoiled
    }
}
