//! `shard-plan check`: every problem that can be seen before a machine is spent, in one pass.

mod findings;
mod generated;
mod machine;

use std::path::PathBuf;

use argh::{ArgsInfo, FromArgs};
use common::{Error, Exit, Result, output};
use plan::config::{self, Config};

use crate::configuration;
use findings::Findings;

/// Check the configuration, the storage, free space and tools, and that generated blocks are up to date.
#[derive(FromArgs, ArgsInfo)]
#[argh(subcommand, name = "check")]
pub struct Args {
    /// rewrite the generated blocks that are out of date
    #[argh(switch)]
    fix: bool,
    /// the configuration (default shardyard.toml)
    #[argh(option, arg_name = "FILE")]
    config: Option<PathBuf>,
}

pub fn run(args: Args) -> Result<Exit> {
    let mut findings = Findings::default();
    let (mut config, errors) =
        configuration::read(args.config.as_deref()).unwrap_or_else(|it| (Config::default(), vec![it]));
    let is_sound = errors.is_empty();
    errors.into_iter().for_each(|error| findings.fail(error));
    config.unhonoured_keys(&runners::table::known()).into_iter().for_each(|error| findings.fail(error));
    if is_sound && config.file.is_empty() {
        findings.warn(format!("there is no {} here, so only the storage is checked", config::FILE_NAME));
    }
    needs_outside_sets(&config).into_iter().for_each(|warning| findings.warn(warning));

    for name in config::distinct(&config.generated) {
        let outcome = generated::check(
            &configuration::beside(&config, name),
            is_sound.then_some(&config),
            args.fix,
            &mut findings,
        );
        findings.note(outcome);
    }

    config.ensure_stage(&[]);
    machine::settings(&mut findings);
    let storage = machine::storage(&config, &mut findings);
    findings.note(storage);
    findings.note(crate::space::require(config.min_free, &Default::default(), &[]));
    for (path, &least) in &config.min_free_at {
        match crate::space::require(None, &[(path.clone(), least)].into(), &[]) {
            // The shards' machines may well have the variable.
            Err(unset) if unset.exit == Exit::BadInput => findings.warn(format!("{} here", unset.message)),
            outcome => findings.note(outcome),
        }
    }
    machine::tools(&config, &mut findings);
    machine::prune(&mut findings);

    let warnings = output::count(findings.warnings, "warning");
    match findings.exit() {
        Some(exit) => {
            Err(Error::new(exit, format!("{}, {warnings}", output::count(findings.problems.len(), "problem"))))
        }
        None => output::say(&format!("no problems, {warnings}")).map(|()| Exit::Done),
    }
}

/// A build of one set does not wait for a stage that the set lacks.
fn needs_outside_sets(config: &Config) -> Vec<String> {
    let mut warnings = Vec::new();
    let (all, places) = (config.sets(), config::places_by_name(config.stages.iter().map(|stage| &stage.recipe)));
    for stage in &config.stages {
        let is_in =
            |stage: &config::StageConfig, set: &str| stage.sets.is_empty() || stage.sets.iter().any(|it| &**it == set);
        for need in stage.recipe.needs.iter().filter_map(|need| places.get(&**need)).map(|&at| &config.stages[at]) {
            if let Some(set) = all.iter().find(|set| is_in(stage, set) && !is_in(need, set)) {
                let message = format!("needs {}, but runs without it in the set {set}", need.recipe.name);
                warnings.push(config.error_in(stage, message).message);
            }
        }
    }
    warnings
}
