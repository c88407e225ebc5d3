use std::path::PathBuf;

use argh::{ArgsInfo, FromArgs};
use common::names::Name;
use common::{Error, Exit, Result, output, settings, units};
use store::Root;
use store::packages::{Sources, Stager, Writer};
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
    let (root, id, slot) = (Root::open()?, origin::build()?, store::packages::Slot::new(args.kind, args.board));
    let sources = Sources::find(&args.sources, args.follow_links)?;
    let stager = stager(&args.sources);
    let shard = stager.shard.clone();
    let writer = Writer::open(&root, &id)?;
    let dropped = writer.stage(&slot, stager, &sources)?;

    let (files, size) = (output::count(sources.files(), "file"), units::show_size(sources.bytes()));
    match sources.files() {
        0 => log::warn!("{slot}: there is no file in {:?}", args.sources),
        _ => log::info!("staged {files} ({size}) for {slot} of {id}"),
    }
    if let Some(first) = dropped.first() {
        let files = output::count(dropped.len(), "file");
        log::warn!("this replaces an earlier run of {shard:?}, and drops {files} that it staged, such as {first:?}");
    }
    if writer.is_published(&slot)? {
        log::warn!("{slot} of {id} is already published, and will not change");
    }
    Ok(Exit::Done)
}

fn stager(sources: &[PathBuf]) -> Stager {
    let (run, commit) = (settings::var("SHARDYARD_RUN"), origin::commit());
    if let Some(shard) = settings::var("SHARDYARD_SHARD") {
        let planned = run.is_some() && settings::var("SHARDYARD_BUILD_DIR").is_some();
        return Stager { shard, run: run.unwrap_or_else(host::random_id), planned, commit };
    }
    // Agents often share a workspace's path, and jobs one after another an agent. With nothing to tell a rerun from
    // another job, all calls count as one run, so that none drops another's files.
    let shown = |source| std::path::absolute(source).unwrap_or_default().display().to_string();
    let shard = format!("{}:{}", host::name(), sources.iter().map(shown).collect::<Vec<_>>().join(","));
    Stager { shard, run: String::new(), planned: false, commit }
}
