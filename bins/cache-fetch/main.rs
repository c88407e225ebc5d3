//! cache-fetch: build or download once, for every machine.

mod choose;
mod command;
mod dir;
mod download;
mod engine;
mod get;
mod image;
mod kept;
mod key;
mod list;
mod listing;
mod put;
mod run;
mod tag_locks;
mod url;
mod verify;

use std::process::ExitCode;

use argh::{ArgsInfo, FromArgs};
use common::cli::{self, Command, Tail};
use common::{Exit, Result};

/// Build or download once, for every machine.
#[derive(FromArgs, ArgsInfo)]
struct Args {
    #[argh(subcommand)]
    action: Action,
}

#[derive(FromArgs, ArgsInfo)]
#[argh(subcommand)]
enum Action {
    Run(run::Args),
    Get(get::Args),
    Put(put::Args),
    Image(image::Args),
    Dir(dir::Args),
    List(list::Args),
    Verify(verify::Args),
}

fn main() -> ExitCode {
    reuse::watcher::main()
        .unwrap_or_else(|| cli::main("cache-fetch", Command::AfterDashes(&["run", "get", "image", "dir"]), run))
}

fn run(args: Args, command: Tail) -> Result<Exit> {
    let outcome = match args.action {
        Action::Run(args) => return run::run(args, command),
        Action::Get(args) => get::run(args, command),
        Action::Put(args) => put::run(args),
        Action::Image(args) => image::run(args, command),
        Action::Dir(args) => return dir::run(args, command),
        Action::List(args) => list::run(args),
        Action::Verify(args) => verify::run(args),
    };
    // Whatever fails after a signal fails because of it.
    sys::signal::received().map_or(outcome, |signal| Ok(Exit::Signal(signal)))
}
