//! What `make` tells its user.

use std::time::Duration;

use common::{output, units};
use history::estimates::Estimated;
use plan::config::Config;
use plan::inventory::Test;
use plan::select::Selection;
use plan::{Micros, Plan, Stage};

/// A longer table is cut; `list` has all of it.
const MOST_ROWS: usize = 300;

fn time(micros: Micros) -> String {
    units::show_seconds(plan::seconds(micros))
}

fn end(stage: &Stage) -> Micros {
    stage.shards.iter().map(|shard| shard.micros).max().unwrap_or(0)
}

/// Each shard's predicted time, and each stage's lower bound with what sets it.
pub fn of(plans: &[Plan]) -> String {
    let mut rows = vec![["shard", "platform", "workers", "tests", "predicted"].map(str::to_owned).to_vec()];
    let mut notes = String::new();
    for (_, stage) in plan::stages_of(plans) {
        let recipe = &stage.recipe;
        for shard in stage.shards.iter().take(MOST_ROWS) {
            let tests = if recipe.step.is_some() { "step".to_owned() } else { shard.tests.len().to_string() };
            rows.push(vec![
                shard.name.clone(),
                recipe.platform.to_string(),
                recipe.workers.to_string(),
                tests,
                time(shard.micros),
            ]);
        }
        if stage.shards.len() > MOST_ROWS {
            rows.push(vec![format!("and {} more", stage.shards.len() - MOST_ROWS)]);
        }
        notes.extend(saving(stage));
        if stage.shards.iter().any(|shard| !shard.tests.is_empty()) {
            notes += &format!(
                "{} ends in {}; the lower bound is {}, set by {}.\n",
                recipe.name,
                time(end(stage)),
                time(stage.bound),
                stage.bound_reason
            );
        }
    }
    let left_out: usize = plans.iter().take(1).flat_map(|plan| &plan.left_out).map(|it| it.tests.len()).sum();
    if left_out > 0 {
        notes += &format!("Left out: {}; `shard-plan why TEST` names the rule.\n", output::count(left_out, "test"));
    }
    if rows.len() == 1 { notes } else { format!("{}\n{notes}", output::table(&rows)) }
}

/// What reuse is expected to save, if the stage has it.
fn saving(stage: &Stage) -> Option<String> {
    let (name, reuse) = (stage.recipe.reuse.as_ref().map(|_| &stage.recipe.name)?, &stage.reuse);
    if let Some(off) = reuse.off {
        return Some(format!("{name}: nothing is reused, since {}.\n", off.reason()));
    }
    if stage.recipe.step.is_some() {
        let (first, saved) = (stage.tasks_of_step().swap_remove(0), time(reuse.saved()));
        return Some(match reuse.expected.contains_key(&first.id) {
            true => format!("{name}: expects the step reused, which saves {saved}.\n"),
            false => format!("{name}: {}.\n", reuse.expectation(&first.id)?),
        });
    }
    let tests = || stage.shards.iter().flat_map(|shard| &shard.tests);
    let running: Micros = tests().filter(|test| !reuse.expected.contains_key(&test.id)).map(|test| test.micros).sum();
    let (reused, tests) = (reuse.expected.len(), output::count(tests().count(), "test"));
    let (saved, all, audits) = (time(reuse.saved()), time(reuse.saved() + running), reuse.expected_audits());
    let audited = if audits == 0 { String::new() } else { format!("; {audits} audited") };
    Some(format!("{name}: expects {reused} of {tests} reused, which saves {saved} of {all}{audited}.\n"))
}

pub fn warn_of_unlisted(plans: &[Plan]) {
    let stages = plan::stages_of(plans);
    for it in plan::config::distinct(stages.iter().flat_map(|(_, stage)| &stage.unlisted)) {
        log::warn!("not planned ({}):{}", it.reason, output::some(&it.tests, 20));
    }
}

pub fn warn_of_unused_memory(config: &Config, tests: &[Test], selection: &Selection) {
    for (stage, taken) in config.stages.iter().zip(&selection.taken) {
        let is_unbounded = stage.recipe.rules.memory.is_none() && stage.recipe.workers > 1;
        let mut own = taken.iter().map(|&test| &tests[test as usize]);
        if let Some(test) = own.find(|test| is_unbounded && test.traits().memory.is_some()) {
            let what = format!("takes {}, whose `memory` holds nothing back; give the stage `memory` too", test.id);
            let warning = config.error_in(stage, what).message;
            log::warn!("{warning}");
        }
    }
}

pub fn warn_if_late(plans: &[Plan], within: Option<Duration>) {
    let Some(limit) = within.map(|limit| plan::micros(limit.as_secs_f64())) else { return };
    for (_, stage) in plan::stages_of(plans).into_iter().filter(|(_, stage)| end(stage) > limit) {
        log::warn!("{} does not end within {}, but in {}", stage.recipe.name, time(limit), time(end(stage)));
    }
}

/// An example from each side shows at a glance when ids are spelled differently from the timings.
pub fn tell_matches(section: &str, estimated: &Estimated) {
    let (matched, tests) = (estimated.matched, output::count(estimated.micros.len(), "test"));
    let whose = if section == plan::config::DEFAULT_PLATFORM { String::new() } else { format!("{section}: ") };
    match (&estimated.unmatched_test, &estimated.unmatched_timing) {
        _ if estimated.micros.is_empty() => {}
        (None, _) => log::info!("{whose}{matched} of {tests} have a timing"),
        (Some(_), None) if matched == 0 => log::info!(
            "{whose}0 of {tests} have a timing, so shards are balanced by count until `timing-merge update` has run"
        ),
        (Some(test), None) => log::info!("{whose}{matched} of {tests} have a timing; one without is {test}"),
        (Some(test), Some(timing)) => log::info!(
            "{whose}{matched} of {tests} have a timing; one without is {test}, and a timing without a test is {timing}"
        ),
    }
}
