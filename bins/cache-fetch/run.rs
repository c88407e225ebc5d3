//! `cache-fetch run`: any command, remembered by what it reads.

use std::time::Duration;

use argh::{ArgsInfo, FromArgs};
use common::cli::Tail;
use common::{Error, Exit, Result, output, units};
use plan::glob::Globs;
use plan::rules::Ignore;
use reuse::command::Command;
use store::cache::locks::Patience;

/// Run the command after --, unless it has succeeded on the same files and variables. Then put back what it wrote, and
/// print what it printed.
#[derive(FromArgs, ArgsInfo)]
#[argh(subcommand, name = "run")]
pub struct Args {
    /// paths that decide nothing, and are not put back; may be repeated
    #[argh(option, arg_name = "GLOB", from_str_fn(pattern))]
    ignore_path: Vec<String>,
    /// a host whose answers decide nothing; may be repeated
    #[argh(option, arg_name = "H")]
    ignore_host: Vec<String>,
    /// a variable that decides nothing; may be repeated
    #[argh(option, arg_name = "NAME", from_str_fn(pattern))]
    ignore_env: Vec<String>,
    /// run nothing; say what differs, and exit 0 for a hit and 1 for a miss
    #[argh(switch)]
    why: bool,
    /// exit 75 after waiting this long for another caller (default: no limit)
    #[argh(option, arg_name = "D", from_str_fn(units::parse_duration))]
    wait: Option<Duration>,
    /// how long silence means that this caller has died (default 5m)
    #[argh(option, arg_name = "D", from_str_fn(units::parse_duration))]
    lease: Option<Duration>,
}

fn pattern(text: &str) -> Result<String, String> {
    Globs::for_files(&[text]).map(|_| text.to_owned())
}

pub fn run(args: Args, words: Tail) -> Result<Exit> {
    if words.is_empty() {
        return Err(Error::usage("there is no command after --"));
    }
    let ignore = Ignore { paths: args.ignore_path, hosts: args.ignore_host, env: args.ignore_env };
    let mut command = Command::new(words, ignore, Patience::new(args.lease, args.wait)?)?;
    if !args.why {
        return command.run();
    }
    match command.why() {
        Ok(build) => output::say(&format!("A hit: it ran on the same inputs in {build}.")).map(|()| Exit::Done),
        Err(why) => output::say(&format!("A miss: {why}.")).map(|()| Exit::No),
    }
}
