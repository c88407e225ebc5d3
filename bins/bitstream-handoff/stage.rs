use std::path::PathBuf;

use argh::{ArgsInfo, FromArgs};
use common::names::Name;
use common::{Error, Exit, Result, checkout, digest, output, settings, units};
use store::Root;
use store::builds::BuildDir;
use store::packages::{Sources, Stager, Writer};
use store::planned::makers::Makers;
use sys::host;

use crate::origin;

/// Add files to a board's package, from any shard.
#[derive(FromArgs, ArgsInfo)]
#[argh(subcommand, name = "stage")]
pub struct Args {
    /// the board that the package is for
    #[argh(option)]
    board: Name,
    /// which of the board's packages (default: default)
    #[argh(option)]
    kind: Option<Name>,
    /// stage what symbolic links point to, not the links
    #[argh(switch)]
    follow_links: bool,
    /// files and directories; each keeps its last name, and DIR/. gives what is in DIR
    #[argh(positional, arg_name = "SOURCE")]
    sources: Vec<PathBuf>,
}

pub fn run(args: Args) -> Result<Exit> {
    if args.sources.is_empty() {
        return Err(Error::usage("name at least one SOURCE").hint("see bitstream-handoff stage --help"));
    }
    if settings::is_at_desk() {
        Sources::find(&args.sources, args.follow_links)?;
        log::info!("`shard-plan test` hands nothing to the boards");
        return Ok(Exit::Done);
    }
    let (root, id, slot) = (Root::open()?, origin::build()?, store::packages::Slot::new(args.kind, args.board));
    let sources = Sources::find(&args.sources, args.follow_links)?;
    let build_dir = BuildDir::current(None)?;
    let makers = Makers::of_build(build_dir.path())?;
    let writer = Writer::open(&root, &id, origin::branch(&id, &build_dir)?)?;
    writer.stage(&slot, stager(&args.sources, makers), &sources)?;

    let (files, size) = (output::count(sources.files(), "file"), units::show_size(sources.bytes()));
    log::info!("staged {files} ({size}) for {slot} of {id}");
    Ok(Exit::Done)
}

/// What tells the calls of one run of a shard from those of the next.
fn run_of_shard() -> Option<String> {
    let of_ci = || Some(output::json_line(&(settings::ci_job()?, settings::ci().attempt?)));
    settings::var("SHARDYARD_RUN").or_else(|| Some(digest::of(of_ci()?.as_bytes())))
}

fn stager(sources: &[PathBuf], makers: Makers) -> Stager {
    let revision = checkout::revision().clone();
    if let Some(shard) = settings::var("SHARDYARD_SHARD") {
        let planned = settings::var("SHARDYARD_RUN").is_some() && settings::var("SHARDYARD_BUILD_DIR").is_some();
        return Stager { shard, run: run_of_shard(), planned, revision, makers };
    }
    // Agents often share a workspace's path, and jobs one after another an agent. With nothing to tell a rerun from
    // another job, all calls count as one run, so that none drops another's files.
    let shown = |source| std::path::absolute(source).unwrap_or_default().display().to_string();
    let shard = format!("{}:{}", host::name(), sources.iter().map(shown).collect::<Vec<_>>().join(","));
    Stager { shard, run: Some(String::new()), planned: false, revision, makers }
}
