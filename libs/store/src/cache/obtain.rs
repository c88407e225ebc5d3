//! One fill for all callers: look, and on a miss take the entry's lock, look again, make it and store it.
//!
//! The first tier that works is the *origin*: its record says what the key holds, and its lock admits one filler. A
//! second tier is a *mirror*, used only while it holds the same, so every machine gets the same bytes. A tier that
//! fails is left out with a warning; with none left, the thing is still made.

use std::io::{BufRead, Write};
use std::path::PathBuf;

use common::{Error, Exit, IoContext, Result};
use sys::readers::Readers;

use super::archive;
use super::checked::Fault;
use super::entry::CacheEntry;
use super::key::Key;
use super::locks::{self, Patience};
use super::record::{Kind, Record};
use super::tiers::Tier;

/// How often a tier may send us round again: only a disk that reads differently each time gets near.
const MOST_ROUNDS: usize = 8;

/// What a caller wants to end with.
pub trait Goal {
    /// Whether the record alone settles it, so that the content need not be read.
    fn is_met_by(&mut self, record: &Record) -> Result<bool>;
    /// Uses stored content that is not yet known to be right. It may be called again, with better.
    fn take(&mut self, record: &Record, content: &mut dyn BufRead) -> Result<()>;
    fn can_make(&self) -> bool;
    fn make(&mut self) -> Result<()>;
    /// Writes what `make` made, as an entry stores it, and says who may read it.
    fn pack(&mut self, out: &mut dyn Write) -> Result<(Kind, Readers)>;
}

/// Gives one that is no longer as it was when the key was made.
pub type ChangedKeyFile<'a> = &'a dyn Fn() -> Option<PathBuf>;

pub enum Obtained {
    Hit,
    Stored,
    /// It was made, but no tier took it, or a key file changed meanwhile. The reason has been logged.
    Unstored(Exit),
    /// It was made, but [`Goal::pack`] failed.
    Unpackable(Error),
    Miss,
}

/// Why a step failed, and so whose fault it was.
enum Trouble {
    Goal(Error),
    Origin(Fault),
    Mirror(Fault),
}

/// How to blame one of the tiers.
type Side = fn(Fault) -> Trouble;

fn unusable(side: Side) -> impl Fn(Error) -> Trouble {
    move |error| side(Fault::Unusable(error))
}

pub fn obtain(
    tiers: &[Tier],
    key: &Key,
    changed_key_file: ChangedKeyFile<'_>,
    patience: Patience,
    goal: &mut dyn Goal,
) -> Result<Obtained> {
    let entries: Vec<_> = tiers.iter().map(|tier| CacheEntry::at(&tier.root, key.relative())).collect();
    if let Some((lender, own)) = tiers.first().and_then(|tier| tier.lender.as_ref()).zip(entries.first())
        && borrow(&CacheEntry::at(lender, key.relative()), own, patience).is_err()
    {
        log::warn!("cannot copy {:?} from the cache in {:?}", key.label(), lender.path());
    }
    let would_make = goal.can_make();
    let obtained = Attempt { entries, key, changed_key_file, patience, goal, failure: None }.run()?;
    if would_make && matches!(obtained, Obtained::Hit) {
        common::delays::note_cache_hit();
    }
    Ok(obtained)
}

/// It writes nothing beside `lent`, not even a lock.
fn borrow(lent: &CacheEntry, own: &CacheEntry, patience: Patience) -> Result<(), Trouble> {
    let lacks_it = || own.look().is_ok_and(|found| found.is_none());
    let Some(record) = lacks_it().then(|| lent.look()).transpose().map_err(Trouble::Mirror)?.flatten() else {
        return Ok(());
    };
    let _held = locks::exclusive(own, patience).map_err(unusable(Trouble::Origin))?;
    if lacks_it() { copy(&record, (lent, Trouble::Mirror), (own, Trouble::Origin)) } else { Ok(()) }
}

struct Attempt<'a> {
    /// The origin, then any mirror.
    entries: Vec<CacheEntry<'a>>,
    key: &'a Key,
    changed_key_file: ChangedKeyFile<'a>,
    patience: Patience,
    goal: &'a mut dyn Goal,
    /// Why the last tier was left out.
    failure: Option<Error>,
}

impl Attempt<'_> {
    fn run(mut self) -> Result<Obtained> {
        let mut rounds = 0;
        while !self.entries.is_empty() {
            rounds += 1;
            let (at, fault) = match self.round() {
                Ok(Some(outcome)) => return Ok(outcome),
                Ok(None) if rounds < MOST_ROUNDS => continue,
                Ok(None) => (0, Fault::Damaged(format!("{:?} keeps changing", self.entries[0].dir()))),
                Err(Trouble::Goal(error)) => return Err(error),
                Err(Trouble::Origin(fault)) => (0, fault),
                Err(Trouble::Mirror(fault)) => (1, fault),
            };
            let repaired = match fault {
                Fault::Damaged(_) if rounds < MOST_ROUNDS => repair(&self.entries[at], self.patience).map(drop),
                fault => Err(fault.into()),
            };
            repaired.or_else(|error| self.leave_out(at, error))?;
        }
        if !self.goal.can_make() {
            return self.failure.map_or(Ok(Obtained::Miss), Err);
        }
        self.goal.make()?;
        Ok(Obtained::Unstored(self.failure.map_or(Exit::Unavailable, |error| error.exit)))
    }

    fn leave_out(&mut self, at: usize, error: Error) -> Result<()> {
        if locks::is_final(error.exit) {
            return Err(error);
        }
        let entry = self.entries.remove(at);
        log::warn!("{error}; going on without the cache in {:?}", entry.root().path());
        self.failure = Some(error);
        Ok(())
    }

    /// `None` when a tier has changed, so that the next round can serve from it.
    fn round(&mut self) -> Result<Option<Obtained>, Trouble> {
        match self.entries[0].look().map_err(Trouble::Origin)? {
            Some(record) => self.serve(record),
            // A filler makes the directory first, so without one there is nobody to wait for.
            None if !self.goal.can_make() && !self.entries.iter().any(|entry| entry.dir().is_dir()) => {
                Ok(Some(Obtained::Miss))
            }
            None => self.fill(),
        }
    }

    fn serve(&mut self, record: Record) -> Result<Option<Obtained>, Trouble> {
        self.entries.iter().for_each(CacheEntry::mark_used);
        if self.goal.is_met_by(&record).map_err(Trouble::Goal)? {
            return Ok(Some(Obtained::Hit));
        }
        let origin = &self.entries[0];
        let (entry, stored, side): (_, _, Side) = match self.entries.get(1) {
            None => (origin, record, Trouble::Origin),
            Some(mirror) => match mirrored(mirror, &record)? {
                Some(stored) => (mirror, stored, Trouble::Mirror),
                None => {
                    let _held = locks::exclusive(mirror, self.patience).map_err(unusable(Trouble::Mirror))?;
                    if mirrored(mirror, &record)?.is_none() {
                        let _reading = locks::reading(origin, &record, self.patience);
                        mirror.forget().map_err(unusable(Trouble::Mirror))?;
                        copy(&record, (origin, Trouble::Origin), (mirror, Trouble::Mirror))?;
                    }
                    return Ok(None);
                }
            },
        };
        let _reading = locks::reading(entry, &stored, self.patience);
        entry.read(&stored, |content| self.goal.take(&stored, content)).map_err(side)?.map_err(Trouble::Goal)?;
        Ok(Some(Obtained::Hit))
    }

    fn fill(&mut self) -> Result<Option<Obtained>, Trouble> {
        let origin = CacheEntry::at(self.entries[0].root(), self.key.relative());
        let _held = locks::exclusive(&origin, self.patience).map_err(unusable(Trouble::Origin))?;
        if origin.look().map_err(Trouble::Origin)?.is_some() {
            return Ok(None);
        }
        let outcome = self.fill_locked();
        origin.remove_if_empty();
        outcome
    }

    fn fill_locked(&mut self) -> Result<Option<Obtained>, Trouble> {
        // What the origin has lost, or had no room for, need not be made again.
        if let [origin, mirror] = &self.entries[..]
            && let Some(record) = mirror.look().map_err(Trouble::Mirror)?
        {
            return copy(&record, (mirror, Trouble::Mirror), (origin, Trouble::Origin)).map(|()| None);
        }
        if !self.goal.can_make() {
            return Ok(Some(Obtained::Miss));
        }
        self.entries[0].create().map_err(unusable(Trouble::Origin))?;
        self.goal.make().map_err(Trouble::Goal)?;
        if let Some(file) = (self.changed_key_file)() {
            log::warn!("the key file {file:?} has changed meanwhile, so nothing is stored");
            return Ok(Some(Obtained::Unstored(Exit::BadInput)));
        }
        self.store().map_err(Trouble::Goal)
    }

    /// Packs once, into the nearest tier that takes it, and copies from there.
    fn store(&mut self) -> Result<Option<Obtained>> {
        let origin = &self.entries[0];
        let stored = match self.entries.get(1) {
            None => pack(self.goal, self.key, origin, Trouble::Origin),
            Some(mirror) => locks::exclusive(mirror, self.patience)
                .map_err(unusable(Trouble::Mirror))
                .and_then(|_held| pack(self.goal, self.key, mirror, Trouble::Mirror))
                .and_then(|record| {
                    copy(&record, (mirror, Trouble::Mirror), (origin, Trouble::Origin)).map(|()| record)
                }),
        };
        match stored {
            // We were silent for so long that another caller took over. Everyone gets its result, and so do we.
            Ok(ours) if matches!(origin.look(), Ok(Some(first)) if !first.holds_the_same(&ours)) => Ok(None),
            Ok(_) => Ok(Some(Obtained::Stored)),
            Err(Trouble::Goal(error)) => Ok(Some(Obtained::Unpackable(error))),
            Err(Trouble::Mirror(fault)) => self.leave_out(1, fault.into()).and_then(|()| self.store()),
            Err(Trouble::Origin(fault)) => {
                self.leave_out(0, fault.into())?;
                Ok(Some(if self.entries.is_empty() { Obtained::Unstored(Exit::Io) } else { Obtained::Stored }))
            }
        }
    }
}

/// The mirror's record, if it holds what the origin's does.
fn mirrored(mirror: &CacheEntry, record: &Record) -> Result<Option<Record>, Trouble> {
    Ok(mirror.look().map_err(Trouble::Mirror)?.filter(|stored| stored.holds_the_same(record)))
}

fn pack(goal: &mut dyn Goal, key: &Key, entry: &CacheEntry, side: Side) -> Result<Record, Trouble> {
    let mut writer = entry.writer().map_err(unusable(side))?;
    let packed = goal.pack(&mut writer);
    writer.failure().map_or(Ok(()), Err).map_err(unusable(side))?;
    let (kind, readers) = packed.map_err(Trouble::Goal)?;
    writer.publish(key.label(), kind, readers).map_err(unusable(side))
}

fn copy(
    record: &Record,
    (from, source): (&CacheEntry, Side),
    (to, target): (&CacheEntry, Side),
) -> Result<(), Trouble> {
    let mut writer = to.writer().map_err(unusable(target))?;
    let poured = from.read(record, |content| archive::pour(content, &mut writer)).map_err(source)?;
    writer.failure().map_or(poured.on("write in", to.dir()), Err).map_err(unusable(target))?;
    writer
        .publish(&record.key, record.kind.clone(), from.readers(record).map_err(source)?)
        .map(drop)
        .map_err(unusable(target))
}

/// Sets an entry aside if it is damaged, and says how it was. Another caller may have made it again by now, or `prune`
/// removed it, so the verdict is that of a second reading, under the lock.
pub fn repair(entry: &CacheEntry, patience: Patience) -> Result<Option<String>> {
    let _held = locks::exclusive(entry, patience)?;
    match entry.verify() {
        Ok(_) => Ok(None),
        Err(Fault::Unusable(error)) => Err(error),
        Err(Fault::Damaged(why)) => {
            let aside = entry.set_aside()?;
            log::warn!("a damaged entry was set aside in {aside:?}: {why}");
            Ok(Some(why))
        }
    }
}
