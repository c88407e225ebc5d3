//! `shard-plan progress`.

use std::path::PathBuf;

use argh::{ArgsInfo, FromArgs};
use common::{Exit, Result, output, versioned};
use store::builds::BuildDir;
use store::planned::progress::Answer;

/// Print the record from which prune and bitstream-handoff learn how a build and its shards ended.
#[derive(FromArgs, ArgsInfo)]
#[argh(subcommand, name = "progress")]
pub struct Args {
    /// where the build's plan and results are (default: SHARDYARD_BUILD_DIR, or under the root)
    #[argh(option)]
    build_dir: Option<PathBuf>,
}

pub fn run(args: Args) -> Result<Exit> {
    let found = BuildDir::current(args.build_dir)?.feed_progress();
    output::print(&String::from_utf8_lossy(&versioned::encode(&Answer::of(found.clone()))))?;
    found.map(|_| Exit::Done)
}
