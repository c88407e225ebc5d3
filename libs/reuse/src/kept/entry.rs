//! The cache's entry of what some tasks have left: a flat tree, with a member for each path that is there, and [`PRINTED`].

use std::collections::BTreeSet;
use std::io::{BufRead, Write};
use std::path::{Path, PathBuf};

use common::{IoContext, Result};
use results::journal::Run;
use store::builds::BuildDir;
use store::cache::archive::{self, Member};
use store::cache::obtain::{Goal, Obtained, obtain};
use store::cache::{CacheEntry, Key, Kind, Record, Tree};
use sys::readers::Readers;

use super::keeper::Keeper;

pub const PRINTED: &str = "printed";

enum Transfer<'t> {
    /// Each path, and its name in the entry.
    In(&'t str, &'t [(PathBuf, String)]),
    /// To a directory that is not there yet.
    Out(&'t Path),
    Check,
}

impl Keeper {
    fn transfer(&self, entry: &str, mut transfer: Transfer) -> Result<Obtained> {
        obtain(&self.tiers, &self.key_of(entry), &|| None, self.patience, &mut transfer)
    }

    fn key_of(&self, entry: &str) -> Key {
        Key::new(Tree::Cache, &format!("left by {}", self.label), &["left", entry])
    }

    /// Where the history is carried, what the trunk's `trials` have left goes back with the run's results.
    pub fn hand_back(&self, trials: &crate::records::Record, build: &BuildDir, run: &Run) -> Result<()> {
        let Some(tier) = self.tiers.first().filter(|_| build.restored_root().is_some()) else { return Ok(()) };
        let entries = trials.remembered().filter(|(.., left)| left.is_trunks).map(|(.., left)| &*left.entry);
        let keys = Vec::from_iter(BTreeSet::from_iter(entries).into_iter().map(|entry| self.key_of(entry)));
        build.hand_back(run, &Vec::from_iter(keys.iter().map(|key| CacheEntry::at(&tier.root, key.relative()))))
    }

    /// Says whether any tier took it.
    pub(super) fn store_entry(&self, entry: &str, members: &[(PathBuf, String)]) -> Result<bool> {
        match self.transfer(entry, Transfer::In(&self.label, members))? {
            Obtained::Unpackable(why) => Err(why),
            obtained => Ok(matches!(obtained, Obtained::Stored)),
        }
    }

    /// Says whether the entry is there and whole. With `to`, it is unpacked there.
    pub(super) fn fetch_entry(&self, entry: &str, to: Option<&Path>) -> Result<bool> {
        Ok(matches!(self.transfer(entry, to.map_or(Transfer::Check, Transfer::Out))?, Obtained::Hit))
    }
}

impl Goal for Transfer<'_> {
    fn is_met_by(&mut self, _: &Record) -> Result<bool> {
        Ok(false)
    }

    fn take(&mut self, record: &Record, content: &mut dyn BufRead) -> Result<()> {
        let Self::Out(dir) = self else { return Ok(()) };
        sys::remove::tree(dir).on("clear", dir)?;
        archive::unpack_tree(content, dir).map_err(|failure| failure.in_archive(record.key.as_ref()))
    }

    fn can_make(&self) -> bool {
        matches!(self, Self::In(..))
    }

    fn make(&mut self) -> Result<()> {
        Ok(())
    }

    fn pack(&mut self, out: &mut dyn Write) -> Result<(Kind, Readers)> {
        let Self::In(label, members) = self else { unreachable!("only what can be made is packed") };
        let member = |(path, name): &(PathBuf, String)| {
            Ok(Member { found: path.symlink_metadata().on("read", path)?, path: path.clone(), name: name.into() })
        };
        archive::pack_tree(members.iter().map(member), label, out).map(|readers| (Kind::Tree, readers))
    }
}
