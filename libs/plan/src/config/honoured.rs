//! A key that a stage's runner cannot honour is an error, and is never ignored.

use common::Error;

use super::{Config, KnownRunner, StageConfig};
use crate::inventory::Test;
use crate::rules::Feature;

/// A step has no tests to put in order.
const OF_A_STEP: &[Feature] = &[
    Feature::TestTimeout,
    Feature::SilenceTimeout,
    Feature::Patterns,
    Feature::Seeds,
    Feature::Memory,
    Feature::Reuse,
    Feature::Metrics,
];
/// A command with no runner is given its list in order.
const OF_A_COMMAND: &[Feature] = &[Feature::Order];

impl Config {
    /// For `check` and `make`, once the command line has had its say on the runner.
    pub fn unhonoured_keys(&self, runners: &[KnownRunner]) -> Vec<Error> {
        let mut errors = Vec::new();
        for stage in &self.stages {
            let order = (!stage.recipe.order.is_inventory()).then_some(("order", Feature::Order));
            let reuse = stage.recipe.reuse.as_ref().map(|_| ("reuse", Feature::Reuse));
            let metrics = (!stage.recipe.metrics.is_empty()).then_some(("metrics", Feature::Metrics));
            errors.extend(self.unclear_report(stage).filter(|_| refusal(stage, Feature::Metrics, runners).is_none()));
            for (key, feature) in stage.recipe.rules.keys().chain(order).chain(reuse).chain(metrics) {
                let Some((who, hint)) = refusal(stage, feature, runners) else { continue };
                let line = stage.line_of(key);
                let message = format!("{key}: {who} cannot honour it");
                let error =
                    if self.file.is_empty() { Error::bad_input(message) } else { Error::at(&self.file, line, message) };
                errors.push(error.hint(hint));
            }
        }
        errors
    }

    /// A report is that task's in whose time it was written. So tasks must take turns, or have paths of their own.
    pub(super) fn unclear_report(&self, stage: &StageConfig) -> Option<Error> {
        let recipe = &stage.recipe;
        let has_own_process = recipe.step.is_some() || recipe.source.runner.as_deref() == Some("each");
        let is_alone = recipe.step.is_some() && recipe.rules.seeds.is_none() || has_own_process && recipe.workers == 1;
        let own = if recipe.rules.seeds.is_some() { "SHARDYARD_SEED" } else { "SHARDYARD_TEST" };
        let names = [own, "SHARDYARD_WORKER", "SHARDYARD_RESULTS"];
        let is_clear =
            |pattern: &&String| names[..if has_own_process { 3 } else { 1 }].iter().any(|it| pattern.contains(it));
        let pattern = recipe.metrics.iter().find(|pattern| !is_alone && !is_clear(pattern))?;
        let message = format!("metrics: nothing tells which task has written {pattern:?}");
        let hint = format!("put ${own} into the path; or make the report in a step, as for a whole suite's coverage");
        Some(Error::at(&self.file, stage.line_of("metrics"), message).hint(hint))
    }

    /// The same for what a test of `stage` asks for itself.
    pub fn unhonoured_key_of(&self, stage: &StageConfig, test: &Test, runners: &[KnownRunner]) -> Option<Error> {
        test.traits().keys().find_map(|(key, feature)| {
            let (who, hint) = refusal(stage, feature, runners)?;
            Some(self.error_in(stage, format_args!("takes {}, whose `{key}` {who} cannot honour", test.id)).hint(hint))
        })
    }
}

/// Who lacks the feature, and the remedy.
pub(super) fn refusal(stage: &StageConfig, feature: Feature, runners: &[KnownRunner]) -> Option<(String, String)> {
    let (who, honours) = match KnownRunner::named(stage.recipe.source.runner.as_deref(), runners) {
        _ if stage.recipe.step.is_some() => ("a step".to_owned(), OF_A_STEP),
        Some(runner) => (format!("the runner {}", runner.name), runner.honours),
        None => ("a command with no runner".to_owned(), OF_A_COMMAND),
    };
    (!honours.contains(&feature)).then(|| {
        let able: Vec<&str> = runners.iter().filter(|it| it.honours.contains(&feature)).map(|it| it.name).collect();
        (who, format!("remove it, or use a runner that can: {}", able.join(", ")))
    })
}
