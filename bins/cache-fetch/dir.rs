//! `cache-fetch dir`: a directory that lasts from one build on this agent to the next.

use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::time::Duration;

use argh::{ArgsInfo, FromArgs};
use common::cli::Tail;
use common::{Error, Exit, IoContext, Result, output, settings, units};
use lease::Held;
use store::Root;
use store::cache::locks::{self, Patience};
use store::cache::tiers;
use store::cache::{CacheEntry, Key, Tree};
use sys::child::Spec;

/// Print this agent's lasting directory for a tool's own cache (pip, ccache), or run the command after -- with it in
/// $SHARDYARD_CACHE.
#[derive(FromArgs, ArgsInfo)]
#[argh(subcommand, name = "dir")]
pub struct Args {
    /// any text that names the directory
    #[argh(positional, arg_name = "NAME")]
    name: String,
    /// how long silence means that this caller has died (default 5m)
    #[argh(option, arg_name = "D", from_str_fn(units::parse_duration))]
    lease: Option<Duration>,
}

pub fn run(args: Args, words: Tail) -> Result<Exit> {
    let patience = Patience::new(args.lease, None)?;
    let agent = ["SHARDYARD_AGENT", "NODE_NAME"].into_iter().find_map(settings::var).unwrap_or_else(sys::host::name);
    // pip refuses a cache that another user owns.
    let parts = [&args.name, &agent, &sys::host::uid().to_string()];
    let key = Key::new(Tree::Agents, &format!("{}.{agent}", args.name), &parts.map(String::as_str));

    let nearest_first = tiers::available().into_iter().rev().map(|tier| Ok(tier.root));
    let mut failure = None::<Error>;
    for root in nearest_first.chain(std::iter::once_with(Root::local)) {
        failure.iter().for_each(|error| log::warn!("{error}; trying elsewhere"));
        match root.and_then(|root| Ok((open(&root, &key, patience)?, root))) {
            Ok(((files, _held), root)) => {
                let exit = use_it(files, &words);
                CacheEntry::at(&root, key.relative()).mark_used();
                return exit;
            }
            Err(error) if locks::is_final(error.exit) => return Err(error),
            Err(error) => failure = Some(error),
        }
    }
    Err(failure.expect("one root at least was tried"))
}

/// The user's files lie one level down, so that a tool that removes or backdates them cannot erase the record of use.
fn open(root: &Root, key: &Key, patience: Patience) -> Result<(PathBuf, Held)> {
    let entry = CacheEntry::at(root, key.relative());
    let held = locks::shared(&entry, patience)?;
    entry.create()?;
    let files = entry.dir().join("files");
    sys::dir::create_own_below(entry.dir(), &files).on("create", &files)?;
    entry.mark_used();
    Ok((files, held))
}

fn use_it(files: PathBuf, words: &Tail) -> Result<Exit> {
    let Some(spec) = Spec::of_words(words) else {
        return output::write(|out| out.write_all(&[files.as_os_str().as_bytes(), b"\n"].concat()))
            .map(|()| Exit::Done);
    };
    let started = spec.env("SHARDYARD_CACHE", files).leave_daemons().spawn();
    Ok(started.map_err(|why| Error::spawn(&words[0], why))?.wait().into())
}
