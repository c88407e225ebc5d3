//! `shard-plan init`: a configuration for the tests that are here, and a whole pipeline. It overwrites nothing.

mod checkout;
mod new_config;
mod setup;

use std::fs;
use std::path::Path;

use argh::{ArgsInfo, FromArgs};
use common::{Error, Exit, IoContext, Result, names, output};
use pipelines::starter::{SYSTEMS, System};
use plan::config::{self, Config};
use runners::detect;
use sys::atomic::{self, Access};

use crate::configuration;

/// Write a configuration for the tests that are here, and a pipeline that runs them. Nothing is overwritten.
#[derive(FromArgs, ArgsInfo)]
#[argh(subcommand, name = "init")]
pub struct Args {
    /// github, gitlab, jenkins, azure or buildkite (default: the one that the project's files or its remote show)
    #[argh(option, arg_name = "SYSTEM", from_str_fn(parse_system))]
    ci: Option<System>,
    /// where the jobs' pip finds shardyard, such as a wheel's URL or path (default: the runners have it already)
    #[argh(option, arg_name = "PLACE")]
    from: Option<String>,
}

fn parse_system(name: &str) -> Result<System, String> {
    names::choose(name, &SYSTEMS.map(|system| (system.name, system)))
}

pub fn run(args: Args) -> Result<Exit> {
    checkout::require_top()?;
    let system = args.ci.map_or_else(checkout::system, Ok)?;
    let file = free_file(&system)?;
    let mut files = Vec::new();
    let config = if exists(config::FILE_NAME) {
        configuration::load(None)?
    } else {
        let text = new_config::text(detect::here(None)?, file);
        let (config, problems) = config::parse(&text, config::FILE_NAME, &runners::table::known());
        files.push((config::FILE_NAME, text));
        if problems.is_empty() { config } else { return Err(configuration::all_of(problems)) }
    };
    require_runners(&config)?;
    require_trunk(&config)?;
    match (exists(setup::FILE_NAME), args.from.as_deref()) {
        (true, None) => {}
        (true, Some(_)) => {
            return Err(Error::usage(format!("{} is there already, and says where shardyard is", setup::FILE_NAME))
                .hint("leave --from out, and edit that file"));
        }
        (false, place) => files.push((setup::FILE_NAME, setup::text(&config, place)?)),
    }
    let (pipeline, warnings) = system.pipeline(file, &config, setup::FILE_NAME)?;
    files.push((file, pipeline));
    write_all(&files)?;

    warnings.iter().for_each(|warning| log::warn!("{warning}"));
    let written = files.iter().map(|(name, _)| format!("wrote {name}\n"));
    let lacks_place = args.from.is_none() && files.iter().any(|(name, _)| *name == setup::FILE_NAME);
    let steps = next_steps(&system, file, &config, lacks_place).into_iter().map(|step| format!("next: {step}\n"));
    output::say(written.chain(steps).collect::<String>().trim_end()).map(|()| Exit::Done)
}

fn exists(path: &str) -> bool {
    Path::new(path).symlink_metadata().is_ok()
}

fn free_file(system: &System) -> Result<&'static str> {
    let has_jobs = |file: &&&str| pipelines::carries_artifacts(&detect::text_of(file)).next().is_some();
    if let Some(file) = system.files.iter().find(has_jobs) {
        return Err(Error::usage(format!("{file} has shardyard's jobs already"))
            .hint("`shard-plan check --fix` brings them up to date"));
    }
    let taken = || Error::usage(format!("{} are both there already", system.files.join(" and "))).hint("move one away");
    system.files.into_iter().find(|file| !exists(file)).ok_or_else(taken)
}

/// `test` finds a runner by itself, and `make` does not.
fn require_runners(config: &Config) -> Result<()> {
    let mut config = config.clone();
    config.ensure_stage(&[]);
    let mut sources = config.stages.iter().filter(|it| it.recipe.step.is_none()).map(|it| &it.recipe.source);
    match sources.any(|source| source.runner.is_none() && source.collect.is_none()) {
        true => Err(Error::bad_input(format!("{} does not say which tests there are", config.file))
            .hint("give it a `runner`; or move it away, and a new one is written")),
        false => Ok(()),
    }
}

/// The pipeline names the trunk outside its block too, where `check --fix` would not mend it.
fn require_trunk(config: &Config) -> Result<()> {
    match checkout::trunk().filter(|it| config.trunk.is_none() && !checkout::is_usual(it)) {
        Some(trunk) => Err(Error::bad_input(format!("{} does not say that the trunk is {trunk}", config.file))
            .hint(format!("add `trunk = {trunk:?}` at its top, or the branch that is right"))),
        None => Ok(()),
    }
}

/// All of them, or none.
fn write_all(files: &[(&str, String)]) -> Result<()> {
    for (done, (name, text)) in files.iter().enumerate() {
        let path = Path::new(name);
        let write = || atomic::write_new(path, text.as_bytes(), Access::Umask);
        let written = fs::create_dir_all(sys::dir::parent(path)).and_then(|()| write());
        let written =
            written.and_then(|is_new| if is_new { Ok(()) } else { Err(std::io::ErrorKind::AlreadyExists.into()) });
        if written.is_err() {
            files[..done].iter().for_each(|(name, _)| drop(fs::remove_file(name)));
        }
        written.on("write", path)?;
    }
    Ok(())
}

fn next_steps(system: &System, file: &str, config: &Config, lacks_place: bool) -> Vec<String> {
    let (mut steps, toml) = (Vec::new(), config::FILE_NAME);
    if !config.generated.iter().any(|name| name == file) {
        steps.push(format!("list {file:?} under `generated` in {toml}, so that `check` keeps its jobs up to date"));
    }
    if let Some(trunk) = config.trunk.as_ref().filter(|it| !checkout::is_usual(it)) {
        steps.push(format!("if {trunk} is not your trunk, change that name in {toml} and in {file}"));
    }
    if file != system.files[0] {
        steps.push(format!("{file} lies beside your {}: {}", system.files[0], system.how_to_start_the_second));
    }
    if lacks_place {
        steps.push(format!(
            "unless the runners have shard-plan on PATH, fill in shardyard_from in {}",
            setup::FILE_NAME
        ));
    }
    if !system.is_cache_trusted {
        steps.push(
            "set SHARDYARD_HISTORY_KEY to 16 or more random characters, in a protected CI variable that only the trunk's \
             builds get; until then the trunk learns only times"
                .to_owned(),
        );
    }
    steps.push("commit and push, and let merges wait for the job `report` of each platform".to_owned());
    steps
}
