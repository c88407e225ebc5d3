//! `shard-plan adapter`.

use argh::{ArgsInfo, FromArgs};
use common::{Error, Exit, Result, output};

/// Print a runner's plug-in, for a project that wants to carry it.
#[derive(FromArgs, ArgsInfo)]
#[argh(subcommand, name = "adapter")]
pub struct Args {
    /// pytest
    #[argh(positional, arg_name = "RUNNER")]
    runner: String,
}

pub fn run(args: Args) -> Result<Exit> {
    match args.runner.as_str() {
        "pytest" => output::print(&crate::runners::pytest::plugin()).map(|()| Exit::Done),
        other => Err(Error::usage(format!("there is no adapter for {other:?}")).hint("only pytest has one")),
    }
}
