//! From the trials that a build's runs have left to the records under the root.

use std::collections::HashSet;

use common::names::Name;
use common::{Result, output};
use history::reuse::{Record, Trial};
use plan::config::Recipe;
use results::Outcome;
use results::journal::JournalEntry;
use results::verdict::{Facts, Recorded};

use super::shelf::{Shelf, shared_root};
use crate::builds::BuildDir;
use crate::record;

/// Records the passes and failures of the stages that have `reuse`. To do it again changes nothing.
pub fn learn(build: &BuildDir, facts: &Facts, platform: Option<&Name>) -> Result<()> {
    let mut outcome = Ok(());
    for (plan, stage) in plan::stages_of(&facts.plans) {
        if stage.recipe.reuse.is_some() && platform.is_none_or(|platform| plan.platform == *platform) {
            let Some(root) = shared_root()? else { return Ok(()) };
            // One stage's trouble must not keep another's failures from being recorded.
            outcome =
                outcome.and(of_stage(build, facts, &stage.recipe, &Shelf::of(&root, &plan.history, &stage.recipe)));
        }
    }
    outcome
}

fn failures(run: &Recorded) -> impl Iterator<Item = &str> {
    run.entries.iter().filter_map(JournalEntry::finished).filter(|it| it.outcome == Outcome::Failed).map(|it| &*it.id)
}

fn of_stage(build: &BuildDir, facts: &Facts, recipe: &Recipe, shelf: &Shelf) -> Result<()> {
    let runs = || facts.runs.iter().filter(|it| it.run.stage == recipe.name);
    let failed: HashSet<&str> = runs().flat_map(failures).collect();
    let (mut new, now) = (Record::default(), shelf.now()?);
    for recorded in runs() {
        let trials = record::read::<Record>(&build.trials_of(&recorded.run)).unwrap_or_else(|why| {
            log::warn!("{why}; the passes of {} are not recorded", recorded.run.name());
            None
        });
        let trials = trials.filter(Record::is_sound).unwrap_or_default();
        // A pass after a failure, in another run of this build, is no first try either.
        new.merge(&trials, &|id, trial| !trial.has_passed || !failed.contains(id));
        let results = recorded.entries.iter().filter_map(JournalEntry::finished);
        results.filter(|it| !it.listed.is_empty()).for_each(|it| new.note_listing(&it.id));
        // The run was killed, or goes on, so its inputs may have been any.
        for id in failures(recorded).filter(|id| trials.trials(id).iter().all(|trial| trial.has_passed)) {
            let (seen, build) = (new.table.add([]), recorded.run.build.clone());
            new.add(id, Trial { has_passed: false, declared: Vec::new(), seen, has_listed: false, at: now, build });
        }
    }
    if !new.is_empty() {
        shelf.add(&new)?;
        log::info!("recorded the inputs of {} in {:?}", output::count(new.len(), "test"), shelf.path());
    }
    Ok(())
}
