//! `cache-fetch put`: store a file or a tree that is already there.

use std::fs;
use std::io::{BufRead, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use argh::{ArgsInfo, FromArgs};
use common::{Error, Exit, IoContext, Result, units};
use store::cache::{Key, Kind, Record};

use crate::locks::Patience;
use crate::obtain::{Goal, Obtained, obtain};
use crate::{archive, key, tiers};

/// Store a file or a directory tree. A key that holds a sound entry keeps it.
#[derive(FromArgs, ArgsInfo)]
#[argh(subcommand, name = "put")]
pub struct Args {
    /// any text that names the content
    #[argh(positional, arg_name = "KEY")]
    key: String,
    /// the file or directory to store
    #[argh(positional, arg_name = "SOURCE")]
    source: PathBuf,
    /// a file or directory whose content is part of the key; may be repeated
    #[argh(option, arg_name = "F")]
    key_file: Vec<PathBuf>,
    /// exit 75 after waiting this long for another caller (default: no limit)
    #[argh(option, arg_name = "D", from_str_fn(units::parse_duration))]
    wait: Option<Duration>,
    /// how long silence means that this caller has died (default 5m)
    #[argh(option, arg_name = "D", from_str_fn(units::parse_duration))]
    lease: Option<Duration>,
}

pub fn run(args: Args) -> Result<Exit> {
    let (patience, key) = (Patience::new(args.lease, args.wait)?, key::of_content(&args.key, &args.key_file)?);
    let source = fs::canonicalize(&args.source).on("read", &args.source)?;
    let tiers = tiers::available();
    if tiers.iter().any(|tier| fs::canonicalize(tier.root.path()).is_ok_and(|root| root.starts_with(&source))) {
        return Err(Error::usage(format!("cannot store {:?}: the cache itself lies in it", args.source)));
    }
    match obtain(&tiers, &key, patience, &mut Put { key: &key, source: &source })? {
        Obtained::Hit(record) if differs(&source, &record)? => {
            log::warn!("{:?} already holds other content, which stays; use a new key for new content", key.label());
        }
        Obtained::Hit(_) => log::info!("{:?} is already cached, and stays as it is", key.label()),
        Obtained::Stored | Obtained::Miss => {}
        Obtained::Unstored(exit) => return Err(Error::new(exit, format!("{:?} could not be cached", key.label()))),
        Obtained::Unpackable(error) => return Err(error),
    }
    Ok(Exit::Done)
}

/// Two trees are not compared: their files' times nearly always differ.
fn differs(source: &Path, record: &Record) -> Result<bool> {
    Ok(match record.kind {
        Kind::File { .. } if source.is_file() => common::digest::of_file(source).on("read", source)? != record.sha256,
        Kind::Tree => !source.is_dir(),
        _ => true,
    })
}

struct Put<'a> {
    key: &'a Key,
    source: &'a Path,
}

impl Goal for Put<'_> {
    /// An entry that is there gets read all the same, so that a damaged one is replaced.
    fn is_met_by(&mut self, _: &Record) -> Result<bool> {
        Ok(false)
    }

    fn take(&mut self, _: &Record, _: &mut dyn BufRead) -> Result<()> {
        Ok(())
    }

    fn can_make(&self) -> bool {
        true
    }

    fn make(&mut self) -> Result<()> {
        Ok(())
    }

    fn pack(&mut self, out: &mut dyn Write) -> Result<Kind> {
        archive::pack(self.source, self.key.label(), out)
    }
}
