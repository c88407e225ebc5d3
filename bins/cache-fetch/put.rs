//! `cache-fetch put`: store a file or a tree that is already there.

use std::fs;
use std::io::{BufRead, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use argh::{ArgsInfo, FromArgs};
use common::{Error, Exit, IoContext, Result, units};
use store::cache::locks::Patience;
use store::cache::obtain::{Goal, Obtained, obtain};
use store::cache::{CacheEntry, Key, Kind, Record};
use store::cache::{archive, tiers};
use sys::readers::Readers;

use crate::key::KeyFiles;
use crate::{key, listing};

/// Store a file or a directory tree. Other content than was put under the key before is refused.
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
    let (patience, files) = (Patience::new(args.lease, args.wait)?, KeyFiles::read(args.key_file)?);
    let key = key::of_content(&args.key, &files)?;
    let source = fs::canonicalize(&args.source).on("read", &args.source)?;
    let tiers = tiers::available();
    if tiers.iter().any(|tier| fs::canonicalize(tier.root.path()).is_ok_and(|root| root.starts_with(&source))) {
        return Err(Error::usage(format!("cannot store {:?}: the cache itself lies in it", args.source)));
    }
    let mut put = Put { key: &key, source: &source, is_stored: false };
    match obtain(&tiers, &key, &|| files.changed(), patience, &mut put)? {
        Obtained::Hit if !put.is_stored => {
            return Err(Error::bad_input(format!(
                "{:?} holds other content than {:?}, and keeps it",
                key.label(),
                args.source
            ))
            .hint("use a new key for new content; where several callers build it, use `get` with the command"));
        }
        Obtained::Hit => {
            // What another source has stored since must not pass for the newest.
            let is_behind =
                |root: &&store::Root| key.newest_first(root).first().is_some_and(|it| it.relative() != key.relative());
            for root in tiers.iter().map(|tier| &tier.root).filter(is_behind) {
                CacheEntry::at(root, key.relative()).renew()?;
            }
            log::info!("{:?} is already cached", key.label());
        }
        Obtained::Stored | Obtained::Miss => {}
        Obtained::Unstored(exit) => return Err(Error::new(exit, format!("{:?} could not be cached", key.label()))),
        Obtained::Unpackable(error) => return Err(error),
    }
    Ok(Exit::Done)
}

struct Put<'a> {
    key: &'a Key,
    source: &'a Path,
    /// Whether the entry that was there holds the same.
    is_stored: bool,
}

impl Goal for Put<'_> {
    /// An entry that is there gets read all the same, so that a damaged one is replaced.
    fn is_met_by(&mut self, _: &Record) -> Result<bool> {
        Ok(false)
    }

    fn take(&mut self, record: &Record, content: &mut dyn BufRead) -> Result<()> {
        let source = self.source;
        self.is_stored = match record.kind {
            Kind::File { .. } if source.is_file() => {
                common::digest::of_file(source).on("read", source)? == record.sha256
            }
            Kind::Tree if source.is_dir() => {
                listing::of_stored(content, source).on("read", self.key.relative())? == listing::of_tree(source)?
            }
            _ => false,
        };
        Ok(())
    }

    fn can_make(&self) -> bool {
        true
    }

    fn make(&mut self) -> Result<()> {
        Ok(())
    }

    fn pack(&mut self, out: &mut dyn Write) -> Result<(Kind, Readers)> {
        archive::pack(self.source, self.key.label(), out)
    }
}
