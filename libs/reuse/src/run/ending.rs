//! At a run's end its traces become trials. A failure counts at once; a pass waits for `update`, which sees the whole build.

use std::collections::{BTreeMap, HashMap};
use std::time::UNIX_EPOCH;

use common::{Result, output};
use results::Outcome;
use results::journal::{JournalEntry, NotReused};
use store::record;

use super::RunReuse;
use crate::declared::Declared;
use crate::input::{Input, Kind};
use crate::machine::{Found, Machine, Now};
use crate::products::{Maker, Product, Products};
use crate::records::{Copied, Record, SetId, Standing, Trial, Unrecorded};
use crate::rules::{Checkout, Made, Rules};
use crate::settings::Given;
use crate::trace::Unseen;

/// A run's record names so many reasons why its tests were not reused.
const MOST_REASONS: usize = 5;

/// All the tries of one test in one run.
#[derive(Default)]
struct Tries {
    has_failed: bool,
    was_skipped: bool,
}

type Seen = Result<Vec<SetId>, NotReused>;

impl<'a> RunReuse<'a> {
    /// Call it once the run's journals are whole. Gives the commonest reasons why its tests are not reused.
    pub fn end(mut self, is_stopped: bool) -> Vec<NotReused> {
        let name = self.run.name();
        let reasons = self
            .record_trials(is_stopped)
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

    /// Gives a reason for each test that has run.
    fn record_trials(&mut self, is_stopped: bool) -> Result<Vec<NotReused>> {
        let recorded = self.build.recorded(self.run.shard.as_deref().unwrap_or(&self.run.stage), &self.run.id)?;
        let Some(entries) = recorded.map(|it| it.entries) else { return Ok(Vec::new()) };
        // What fails outside the tests, such as their common teardown, would not fail again if they did not run.
        let has_problem = entries.iter().any(|entry| matches!(entry, JournalEntry::Problem(_)));
        let is_cut_short = is_stopped || entries.iter().any(|entry| matches!(entry, JournalEntry::Cut(_)));
        let mut tried = BTreeMap::<&'a str, Tries>::new();
        for result in entries.iter().filter_map(JournalEntry::finished).filter(|it| it.reused.is_none()) {
            let Some((id, _)) = self.subjects.get_key_value(&*result.id) else { continue };
            let tries = tried.entry(id).or_default();
            tries.has_failed |= has_problem || result.outcome == Outcome::Failed;
            tries.was_skipped |= result.outcome == Outcome::Skipped;
        }
        // After a signal there is no time for more than the failures.
        let has_time = sys::signal::received().is_none();
        let mut seen = if has_time { self.seen_by(tried.keys().copied()) } else { HashMap::new() };
        let ended = self.record_dir.as_ref().and_then(|dir| dir.now().ok()).unwrap_or(u64::MAX);
        let (mut trials, mut copied, mut reasons) = (Record::default(), Copied::default(), Vec::new());
        for (id, tries) in &tried {
            let seen = seen.remove(id);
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
                Some(Ok(seen)) if unrecorded.is_none() && !is_cut_short && !tries.was_skipped => {
                    Some(self.trial(id, true, seen, self.record.read_at))
                }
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

    /// It also brings this host's memory of products up to date.
    fn seen_by(&mut self, ids: impl Iterator<Item = &'a str>) -> HashMap<&'a str, Seen> {
        let ids = Vec::from_iter(ids);
        let mut spoiled = self.changed_beforehand(&ids);
        // Another shard in this checkout may have ended meanwhile.
        self.machine.products = Products::load(&self.machine.places, std::mem::take(&mut self.machine.products.needs));
        let (traces, machine, stage) = (&self.traces, &self.machine, self.stage);
        let (made, stage) = (Made::by(traces, &machine.products), &*stage.recipe.name);
        let (mut own, parts) = self.products_of(&made);
        let mut all = machine.products.clone();
        all.merge(&own, |_, _| true);
        let has_unwatched =
            !self.is_inside() && ids.iter().any(|id| traces.watch_of(id).is_none() || self.hindered.contains_key(id));
        let since = self.began_here.filter(|_| has_unwatched).and_then(|time| time.duration_since(UNIX_EPOCH).ok());
        let since = since.map(|it| (it.as_secs() as i64, i64::from(it.subsec_nanos())));
        let checkout = &After { now: Now { products: &all, ..machine.now(None) }, machine, since };
        let (earlier, tasks, table) = (&machine.products, &machine.tasks, &mut self.record.table);
        let mut rules =
            Rules { traces, made: &made, earlier, stage, tasks, checkout, table, known: Default::default() };
        let seen = ids.into_iter().map(|id| (id, spoiled.remove(id).map_or_else(|| rules.seen_by(id), Err))).collect();
        let of_makers: Vec<_> = parts.iter().map(|&part| rules.seen_by_maker(part)).collect();
        let mut copied = Copied::default();
        for (maker, sets) in own.makers.iter_mut().zip(of_makers) {
            maker.seen = sets.map(|sets| own.table.copy_all(rules.table, &sets, &mut copied));
        }
        own.remember(&machine.places).unwrap_or_else(|why| log::debug!("{why}"));
        seen
    }

    /// What the run has left, with no maker's inputs yet; and each maker's part.
    fn products_of(&self, made: &Made) -> (Products, Vec<usize>) {
        let (mut products, mut parts, mut places) = (Products::default(), Vec::new(), HashMap::new());
        for ((name, presence), product) in &made.versions {
            if self.machine.places.path_of(name).is_none_or(|path| Found::at(&path).presence() != *presence) {
                continue;
            }
            let maker = *places.entry(product.maker).or_insert_with(|| {
                let (task, watch) = (self.traces.task_of(product.maker), self.traces.parts[product.maker].watch);
                parts.push(product.maker);
                products.makers.push(Maker {
                    stage: self.stage.recipe.name.to_string(),
                    task: task.to_owned(),
                    state_of_task: self.machine.tasks.get(task).cloned().unwrap_or_default(),
                    settings: self
                        .traces
                        .watch(watch)
                        .settings
                        .as_ref()
                        .map(|it| it.digest.clone())
                        .unwrap_or_default(),
                    seen: None,
                });
                parts.len() - 1
            });
            products.files.insert((*name).to_owned(), Product { maker, ..product.clone() });
        }
        (products, parts)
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

struct After<'a> {
    machine: &'a Machine,
    /// It knows this run's products too.
    now: Now<'a>,
    /// When the run began, if it had a task that was not watched.
    since: Option<(i64, i64)>,
}

impl Checkout for After<'_> {
    fn is_product(&self, name: &str) -> bool {
        self.now.is_product(name)
    }

    fn still_holds(&self, maker: &Maker, settings: &str) -> bool {
        maker.settings == settings && self.now.still_holds(maker, &self.machine.products)
    }

    fn state_of(&self, input: &Input) -> Option<String> {
        self.now.state_of(input)
    }

    fn is_of_unwatched(&self, input: &Input) -> bool {
        let Some(since) = self.since.filter(|_| input.kind == Kind::Content && input.is_relative()) else {
            return false;
        };
        let found = self.machine.places.path_of(&input.name).map(|path| Found::at(&path));
        matches!(found, Some(Found::File(version)) if version.changed > since)
    }
}
