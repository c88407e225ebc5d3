//! From the trials that a build's runs have left to the records under the root.

use std::collections::HashSet;

use crate::records::{Record, Trial};
use common::names::Name;
use common::{Error, Result, output};
use plan::Plan;
use plan::config::Recipe;
use results::Outcome;
use results::journal::JournalEntry;
use results::verdict::{Facts, Recorded};
use serde::{Deserialize, Serialize};

use crate::record_dir::RecordDir;
use store::builds::BuildDir;
use store::{Root, record};

/// Records the passes and failures of the stages that have `reuse`. It may be repeated. To lose a pass is worth only a
/// warning, but to lose a failure is an error, since the pass that it withdraws would go on being reused.
pub fn learn(build: &BuildDir, facts: &Facts, platform: Option<&Name>) -> Result<()> {
    let mut outcome = Ok(());
    for (plan, recipe, runs) in reusing(facts, platform) {
        let learn = |root: Root| {
            let record_dir = RecordDir::of(&root, &plan.history, recipe);
            let new = trials_of(build, &runs, record_dir.now().unwrap_or(u64::MAX));
            if !new.is_empty() {
                record_dir.add(&new)?;
                log::info!("recorded the inputs of {} in {:?}", output::count(new.len(), "task"), record_dir.path());
            }
            Ok(())
        };
        let is_red =
            |it: &&Recorded| it.run.end.as_ref().is_none_or(|end| !end.passed) || failures(it).next().is_some();
        match Root::shared_records().and_then(|root| root.map_or(Ok(()), learn)) {
            Ok(()) => {}
            Err(why) if runs.iter().any(is_red) => outcome = Err(why),
            Err(why) => log::warn!("{why}; the passes of the stage {} are not recorded", recipe.name),
        }
    }
    outcome
}

/// The stages that have `reuse`, each with its runs.
fn reusing<'a>(facts: &'a Facts, platform: Option<&Name>) -> Vec<(&'a Plan, &'a Recipe, Vec<&'a Recorded>)> {
    let stages = plan::stages_of(&facts.plans).into_iter().map(|(plan, stage)| (plan, &stage.recipe));
    let runs = |recipe: &Recipe| facts.runs.iter().filter(|it| it.run.stage == recipe.name).collect();
    let own = stages.filter(|(plan, it)| it.reuse.is_some() && platform.is_none_or(|own| plan.platform == *own));
    own.map(|(plan, recipe)| (plan, recipe, runs(recipe))).collect()
}

/// What [`learn`] would record of one stage, for a history that is carried.
#[derive(Serialize, Deserialize)]
pub struct StageTrials {
    history: String,
    platform: Name,
    stage: Name,
    record: Record,
}

impl StageTrials {
    /// `now` is in microseconds.
    pub fn of(build: &BuildDir, facts: &Facts, platform: Option<&Name>, now: u64) -> Vec<Self> {
        let of_stage = |(plan, recipe, runs): (&Plan, &Recipe, Vec<_>)| Self {
            history: plan.history.clone(),
            platform: plan.platform.clone(),
            stage: recipe.name.clone(),
            record: trials_of(build, &runs, now),
        };
        reusing(facts, platform).into_iter().map(of_stage).collect()
    }

    #[must_use]
    pub fn only_failures(self) -> Self {
        let mut record = Record::default();
        if self.record.is_sound() {
            record.merge(&self.record, &|_, trial| !trial.has_passed);
        }
        Self { record, ..self }
    }

    /// A pass from before `forgotten_until` is left out, since a failure that is forgotten may have withdrawn it.
    pub fn record(all: &[Self], root: &Root, forgotten_until: u64) -> Result<()> {
        for stage in common::distinct(all.iter().map(|it| (&it.history, &it.platform, &it.stage))) {
            let mut merged = Record::default();
            for Self { record, .. } in all.iter().filter(|it| (&it.history, &it.platform, &it.stage) == stage) {
                if !record.is_sound() {
                    return Err(Error::bad_input(format!("the passes of the stage {} are damaged", stage.2)));
                }
                merged.merge(record, &|_, trial| !trial.has_passed || trial.at > forgotten_until);
            }
            RecordDir::of_stage(root, stage.0, stage.1, stage.2).add(&merged)?;
        }
        Ok(())
    }
}

/// For a build whose results cannot be read: any of its tests may have failed, and no shard may have had the root.
pub fn forget(plans: &[Plan]) -> Result<()> {
    let Some(root) = Root::shared_records()? else { return Ok(()) };
    for (plan, stage) in plan::stages_of(plans).into_iter().filter(|(_, stage)| stage.recipe.reuse.is_some()) {
        RecordDir::of(&root, &plan.history, &stage.recipe).forget()?;
        log::warn!("the passes of the stage {} are forgotten, since its results cannot be read", stage.recipe.name);
    }
    Ok(())
}

fn failures(run: &Recorded) -> impl Iterator<Item = &str> {
    run.entries.iter().filter_map(JournalEntry::finished).filter(|it| it.outcome == Outcome::Failed).map(|it| &*it.id)
}

fn trials_of(build: &BuildDir, runs: &[&Recorded], now: u64) -> Record {
    let failed: HashSet<&str> = runs.iter().flat_map(|run| failures(run)).collect();
    let mut new = Record::default();
    for recorded in runs {
        let trials = record::read::<Record>(&build.trials_of(&recorded.run)).unwrap_or_else(|why| {
            log::warn!("{why}; the passes of {} are not recorded", recorded.run.name());
            None
        });
        let mut trials = trials.filter(Record::is_sound).unwrap_or_default();
        trials.date_failures(now);
        // A pass after a failure, in another run of this build, is no first try either.
        new.merge(&trials, &|id, trial| !trial.has_passed || !failed.contains(id));
        // The run was killed, or goes on, so its inputs may have been any.
        for id in failures(recorded).filter(|id| trials.trials(id).iter().all(|trial| trial.has_passed)) {
            new.add(id, Trial { at: now, build: recorded.run.build.clone(), ..Trial::default() });
        }
    }
    new
}
