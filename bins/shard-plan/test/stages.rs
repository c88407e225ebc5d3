//! The stages that `test` runs: the configuration's, or else one for each runner that the project's files show.

use common::Result;
use plan::config::{Config, DEFAULT_PLATFORM, MOST_WORKERS, Source, StageConfig};
use runners::detect::{self, Found};

use crate::planning::Wishes;

pub fn of(mut config: Config, wishes: &Wishes, workers: Option<u32>) -> Result<Config> {
    let says_nothing = |source: &Source| source.runner.is_none() && source.collect.is_none();
    let is_open = |stage: &StageConfig| stage.recipe.step.is_none() && says_nothing(&stage.recipe.source);
    let is_implied = config.stages.is_empty();
    let platforms = &wishes.narrowing.platforms;
    config.ensure_stage(platforms);
    if wishes.tests.is_none() && config.stages.iter().any(is_open) {
        let found = detect::here(wishes.runner)?;
        let names = Vec::from_iter(found.iter().map(|it| &*it.name)).join(", ");
        match &found[..] {
            [Found { source, .. }] => {
                config.stages.iter_mut().filter(|it| is_open(it)).for_each(|it| fill(&mut it.recipe.source, source));
            }
            _ if is_implied && platforms.is_empty() && wishes.command.is_none() && wishes.targets.is_empty() => {
                log::info!("found tests for {names}");
                config.stages = found.into_iter().map(stage_of).collect();
            }
            _ => {
                return Err(common::Error::usage(format!("this directory has tests for {names}")).hint("give --runner"));
            }
        }
        config.source.runner = config.source.runner.or_else(|| config.stages[0].recipe.source.runner.clone());
    }
    config.replace_source(wishes.runner, wishes.command, wishes.targets);
    let cores = sys::host::cores().min(MOST_WORKERS as usize) as u32;
    config.suit_to_a_desk(workers, cores, &runners::table::known());
    Ok(config)
}

/// What the configuration says stands.
fn fill(source: &mut Source, found: &Source) {
    let own = std::mem::replace(source, found.clone());
    source.command = own.command.or(source.command.take());
    if !own.targets.is_empty() {
        source.targets = own.targets;
    }
}

fn stage_of(Found { name, source }: Found) -> StageConfig {
    let name_of = |text: &str| text.parse().expect("a runner's name is plain");
    // A helper of another tool's tests may be named as pytest's are.
    StageConfig {
        allow_empty: name == "pytest",
        ..StageConfig::plain(name_of(&name), name_of(DEFAULT_PLATFORM), source)
    }
}
