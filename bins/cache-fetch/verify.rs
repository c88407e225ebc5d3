//! `cache-fetch verify`: read every entry, and set aside those that are damaged.

use argh::{ArgsInfo, FromArgs};
use common::progress::Progress;
use common::{Exit, Result, output};
use store::cache::locks::Patience;
use store::cache::{self, CacheEntry, Fault, Tree};
use store::cache::{obtain, tiers};

use crate::list::{Listing, Row, Status};

/// Check every entry against its digest, and set the damaged ones aside, so that they are made again.
#[derive(FromArgs, ArgsInfo)]
#[argh(subcommand, name = "verify")]
pub struct Args {
    /// only report
    #[argh(switch)]
    dry_run: bool,
    /// print JSON
    #[argh(switch)]
    json: bool,
}

pub fn run(args: Args) -> Result<Exit> {
    let (patience, tiers) = (Patience::new(None, None)?, tiers::all()?);
    let mut items = Vec::new();
    for (tier, tree) in tiers.iter().flat_map(|tier| [(tier, Tree::Cache), (tier, Tree::Images)]) {
        items.extend(cache::items(&tier.root, tree)?.into_iter().map(|item| (tier, item)));
    }
    items.retain(|(_, item)| !matches!(item.record, Ok(None)));

    let mut progress = Progress::items("verifying", Some(items.len() as u64));
    let mut entries = Vec::new();
    for (tier, item) in items.iter().take_while(|_| sys::signal::received().is_none()) {
        let mut row = Row::of(tier, item);
        (row.status, row.problem) = check(&CacheEntry::at(&tier.root, &item.relative), args.dry_run, patience);
        entries.push(row);
        progress.add(1);
    }
    drop(progress);

    let count = |status| entries.iter().filter(|row| row.status == status).count();
    let (damaged, unreadable) = (count(Status::Damaged), count(Status::Unreadable));
    if args.json {
        output::json(&Listing { entries })?;
    } else {
        let line = |row: &Row| Some(format!("{}: {:?}: {}\n", row.status.name(), row.key, row.problem.as_ref()?));
        let problems: String = entries.iter().filter_map(line).collect();
        output::say(&format!("{problems}{} sound, {damaged} damaged, {unreadable} unreadable", count(Status::Ok)))?;
    }
    Ok(match (damaged, unreadable) {
        (0, 0) => Exit::Done,
        (0, _) => Exit::Io,
        _ => Exit::No,
    })
}

fn check(entry: &CacheEntry, dry_run: bool, patience: Patience) -> (Status, Option<String>) {
    let damage = match entry.verify() {
        Ok(_) => None,
        Err(Fault::Unusable(error)) => return (Status::Unreadable, Some(error.to_string())),
        Err(Fault::Damaged(why)) if dry_run => Some(why),
        Err(Fault::Damaged(why)) => {
            obtain::repair(entry, patience).unwrap_or_else(|error| Some(format!("{why}; it stays in place: {error}")))
        }
    };
    (if damage.is_some() { Status::Damaged } else { Status::Ok }, damage)
}
