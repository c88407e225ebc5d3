//! `shard-plan rerun`: plan again what failed or never ran, and keep the other results.

use std::path::PathBuf;

use argh::{ArgsInfo, FromArgs};
use common::names::Name;
use common::{Error, Exit, Result, checkout, output};
use plan::config::Narrowing;
use store::builds::{BuildDir, rerun, start};

/// Plan again what failed or never ran, and keep the other results.
#[derive(FromArgs, ArgsInfo)]
#[argh(subcommand, name = "rerun")]
pub struct Args {
    /// only this platform's stages; may be repeated
    #[argh(option, arg_name = "P")]
    platform: Vec<Name>,
    /// only the stages that match this pattern; may be repeated
    #[argh(option, arg_name = "GLOB")]
    stage: Vec<String>,
    /// say what would run again, and change nothing
    #[argh(switch)]
    dry_run: bool,
    /// the build's directory
    #[argh(option, arg_name = "DIR")]
    build_dir: Option<PathBuf>,
}

pub fn run(args: Args) -> Result<Exit> {
    let build = BuildDir::current(args.build_dir)?;
    let _in_use = build.hold()?;
    let plans = build.required_plans()?;
    build.count_attempt()?;
    let stages = crate::choice::stages(&plans, Narrowing { platforms: args.platform, stages: args.stage }, false)?;
    start::check_commit(&stages)?;
    let edits = checkout::digest_of_edits();
    if stages.iter().any(|(plan, _)| plan.revision.edits.as_ref().zip(edits.as_ref()).is_some_and(|(a, b)| a != b)) {
        return Err(Error::bad_input(
            "tracked files have been edited since the plan was made, so its passes say nothing of them",
        )
        .hint("run `shard-plan make` again, in a new build if this one is known; or undo the edits"));
    }
    let _planning = build.planning_lock()?.wait()?;
    let rows = rerun::plan_again(&build, &plans, &stages, args.dry_run)?;
    let rows: Vec<Vec<String>> = rows.into_iter().map(|row| vec![row.shard, row.extent, row.why]).collect();
    if !args.dry_run {
        build.lift(|it| stages.iter().any(|(plan, _)| it.stops(Some(&plan.platform), it.attempt)))?;
    }
    output::say(&if rows.is_empty() { "nothing needs to run again".to_owned() } else { output::table(&rows) })
        .map(|()| Exit::Done)
}
