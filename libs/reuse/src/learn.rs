//! From the trials that a build's runs have left to the records under the root.

use std::collections::HashSet;

use crate::records::{Record, Trial};
use common::names::Name;
use common::{Result, output};
use plan::Plan;
use results::Outcome;
use results::journal::JournalEntry;
use results::verdict::{Facts, Recorded};

use crate::record_dir::{RecordDir, shared_root};
use store::builds::BuildDir;
use store::{Root, record};

/// Records the passes and failures of the stages that have `reuse`. It may be repeated. To lose a pass is worth only a
/// warning, but to lose a failure is an error, since the pass that it withdraws would go on being reused.
pub fn learn(build: &BuildDir, facts: &Facts, platform: Option<&Name>) -> Result<()> {
    let mut outcome = Ok(());
    for (plan, stage) in plan::stages_of(&facts.plans) {
        let recipe = &stage.recipe;
        if recipe.reuse.is_none() || platform.is_some_and(|platform| plan.platform != *platform) {
            continue;
        }
        let runs: Vec<&Recorded> = facts.runs.iter().filter(|it| it.run.stage == recipe.name).collect();
        let learn = |root: Root| of_stage(build, &runs, &RecordDir::of(&root, &plan.history, recipe));
        let is_red =
            |it: &&Recorded| it.run.end.as_ref().is_none_or(|end| !end.passed) || failures(it).next().is_some();
        match shared_root().and_then(|root| root.map_or(Ok(()), learn)) {
            Ok(()) => {}
            Err(why) if runs.iter().any(is_red) => outcome = Err(why),
            Err(why) => log::warn!("{why}; the passes of the stage {} are not recorded", recipe.name),
        }
    }
    outcome
}

/// For a build whose results cannot be read: any of its tests may have failed, and no shard may have had the root.
pub fn forget(plans: &[Plan]) -> Result<()> {
    let Some(root) = shared_root()? else { return Ok(()) };
    for (plan, stage) in plan::stages_of(plans).into_iter().filter(|(_, stage)| stage.recipe.reuse.is_some()) {
        RecordDir::of(&root, &plan.history, &stage.recipe).forget()?;
        log::warn!("the passes of the stage {} are forgotten, since its results cannot be read", stage.recipe.name);
    }
    Ok(())
}

fn failures(run: &Recorded) -> impl Iterator<Item = &str> {
    run.entries.iter().filter_map(JournalEntry::finished).filter(|it| it.outcome == Outcome::Failed).map(|it| &*it.id)
}

fn of_stage(build: &BuildDir, runs: &[&Recorded], record_dir: &RecordDir) -> Result<()> {
    let failed: HashSet<&str> = runs.iter().flat_map(|run| failures(run)).collect();
    let (mut new, now) = (Record::default(), record_dir.now().unwrap_or(u64::MAX));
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
    if !new.is_empty() {
        record_dir.add(&new)?;
        log::info!("recorded the inputs of {} in {:?}", output::count(new.len(), "task"), record_dir.path());
    }
    Ok(())
}
