//! `shard-plan adapter`.

use argh::{ArgsInfo, FromArgs};
use common::{Error, Exit, Result, output};
use runners::table;

/// Print a runner's plug-in, for a project that wants to carry it.
#[derive(FromArgs, ArgsInfo)]
#[argh(subcommand, name = "adapter")]
pub struct Args {
    /// pytest
    #[argh(positional, arg_name = "RUNNER")]
    runner: String,
}

pub fn run(args: Args) -> Result<Exit> {
    if let Some(adapter) = table::named(&args.runner).ok().and_then(|runner| runner.adapter()) {
        return output::print(&adapter).map(|()| Exit::Done);
    }
    let names: Vec<&str> = table::RUNNERS.iter().filter(|it| it.adapter().is_some()).map(|it| it.name()).collect();
    Err(Error::usage(format!("there is no adapter for {:?}", args.runner))
        .hint(format!("only {} has one", names.join(" or "))))
}
