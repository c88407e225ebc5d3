//! Puts back what a pass has left. All of it is fetched and checked out of sight first, and then moved into place.

use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use common::exchange::Exchange;
use common::{Error, IoContext, Result};

use super::entry::PRINTED;
use super::keeper::{Keeper, Passes};
use super::printed::Printed;
use crate::input::{ABSENT, DIRECTORY, Kind};
use crate::machine::{Found, Machine, scratch_dir, streams};
use crate::products::Products;
use crate::records::{Left, Record};

const LOST: &str = "what it left is no longer in the cache";

pub enum Refusal {
    /// Nothing has been touched. The text is a clause.
    Miss(String),
    /// Some of it is in place, so a run might not find what it should.
    Halfway(Error),
}

impl From<Error> for Refusal {
    fn from(why: Error) -> Self {
        Self::Miss(format!("what it left cannot be fetched: {}", why.message))
    }
}

/// What is to be at a path.
struct Move<'m> {
    path: &'m Path,
    left: &'m str,
    staged: PathBuf,
}

fn left_by<'p>(passes: &Passes<'p>) -> Result<&'p Left, Refusal> {
    passes[0].1.left.as_deref().ok_or_else(|| Refusal::Miss("nothing was kept of its pass".to_owned()))
}

impl Keeper {
    /// Says whether [`Keeper::put_back`] would succeed.
    pub fn try_out(&self, passes: &Passes, record: &Record, machine: &Machine) -> Result<(), Refusal> {
        let left = left_by(passes)?;
        self.fit(left, passes, record, machine).map_err(Refusal::Miss)?;
        self.fetch_entry(&left.entry, None)?.then_some(()).ok_or(Refusal::Miss(LOST.to_owned()))
    }

    /// It prints what the tasks printed, and gives its products. `settings` is as [`crate::products::Maker::settings`].
    /// `before_any_change` is called once a miss is ruled out.
    pub fn put_back(
        &self,
        passes: &Passes,
        (record, settings): (&Record, &str),
        machine: &Machine,
        before_any_change: impl FnOnce(),
    ) -> Result<Products, Refusal> {
        let left = left_by(passes)?;
        self.fit(left, passes, record, machine).map_err(Refusal::Miss)?;
        let exchange = if left.paths.is_empty() { Exchange::below(&scratch_dir()) } else { Exchange::here() }?;
        let staged = exchange.path("left");
        if !self.fetch_entry(&left.entry, Some(&staged))? {
            return Err(Refusal::Miss(LOST.to_owned()));
        }
        let printed = fs::read(staged.join(PRINTED)).on("read", &staged)?;
        // Fetching may have taken minutes.
        let paths = self.fit(left, passes, record, machine).map_err(Refusal::Miss)?;
        let moves = paths.iter().zip(&left.paths).enumerate();
        let mut moves = Vec::from_iter(moves.map(|(at, (path, it))| Move {
            path,
            left: &it.left,
            staged: staged.join(at.to_string()),
        }));
        moves.sort_by_key(|it| it.path);
        let files = dated(&moves, &staged).on("date the files in", &staged)?;
        self.note_makers(passes[0].1, left).map_err(|why| Refusal::Miss(why.message))?;
        before_any_change();
        apply(&moves, &files).map_err(Refusal::Halfway)?;
        if passes.iter().flat_map(|(_, pass)| record.table.inputs_of(&pass.seen)).any(|it| it.kind == Kind::Stream) {
            streams::use_up_input();
        }
        let here = machine.places.spellings_of_checkout();
        Printed::print(&printed, &machine.places.top().to_string_lossy(), |place| here.contains(place));
        drop(exchange);
        let mut products = Products::default();
        self.add_products(passes[0], left.paths.iter(), (record, settings), machine, &mut products);
        Ok(products)
    }
}

/// Gives the files and links, the oldest first, with fresh dates in that order. It fails if one is not what it should be.
fn dated<'m>(moves: &'m [Move<'m>], dir: &Path) -> io::Result<Vec<(&'m Move<'m>, SystemTime)>> {
    let mut files = Vec::new();
    for it in moves.iter().filter(|it| it.left != ABSENT) {
        let found = fs::symlink_metadata(&it.staged)?;
        if found.is_dir() != (it.left == DIRECTORY) {
            return Err(ErrorKind::InvalidData.into());
        }
        files.extend((!found.is_dir()).then_some((it, found.modified()?)));
    }
    files.sort_by_key(|(_, modified)| *modified);
    let mut date = sys::clock::server_now(dir)?;
    for alike in files.chunk_by_mut(|a, b| a.1 == b.1).rev() {
        for (it, modified) in alike {
            *modified = date;
            sys::dir::set_link_modified(&it.staged, date)?;
        }
        date -= Duration::from_micros(1);
    }
    Ok(files)
}

/// `moves` are sorted by path. If it is cut short, the files that are there are whole, and are those that a run writes first.
fn apply(moves: &[Move], files: &[(&Move, SystemTime)]) -> Result<()> {
    for Move { path, left, .. } in moves.iter().rev() {
        match (Found::at(path), *left) {
            (Found::Absent, _) | (Found::Directory, DIRECTORY) => Ok(()),
            (Found::Directory, _) => fs::remove_dir(path),
            (_, ABSENT | DIRECTORY) => fs::remove_file(path),
            _ => Ok(()),
        }
        .or_else(|why| if sys::dir::is_absent(&why) { Ok(()) } else { Err(why) })
        .on("remove", path)?;
    }
    let dirs = || moves.iter().filter(|it| it.left == DIRECTORY);
    dirs().try_for_each(|it| fs::create_dir_all(it.path).on("create", it.path))?;
    files.iter().try_for_each(|(it, date)| move_into_place(it, *date).on("put back", it.path))?;
    for it in dirs().rev() {
        // The directory may be another user's.
        let _ = fs::metadata(&it.staged).and_then(|found| keep_group_bit(it.path, found.permissions()));
    }
    Ok(())
}

/// A directory inherits that bit from the one above, and a tree in the cache has none.
fn keep_group_bit(dir: &Path, permissions: fs::Permissions) -> io::Result<()> {
    use std::os::unix::fs::PermissionsExt;
    let mode = fs::metadata(dir)?.permissions().mode() & 0o2000 | permissions.mode() & 0o777;
    fs::set_permissions(dir, fs::Permissions::from_mode(mode))
}

fn move_into_place(it: &Move, date: SystemTime) -> io::Result<()> {
    let dir = sys::dir::parent(it.path);
    if !dir.is_dir() {
        fs::create_dir_all(dir)?;
    }
    match sys::atomic::rename(&it.staged, it.path) {
        Err(why) if why.kind() == ErrorKind::CrossesDevices => {
            let beside = sys::atomic::temp_path(dir);
            let copied = match fs::read_link(&it.staged) {
                Ok(target) => std::os::unix::fs::symlink(target, &beside),
                Err(_) => fs::copy(&it.staged, &beside).map(drop),
            };
            let moved = copied.and_then(|()| sys::dir::set_link_modified(&beside, date));
            moved.and_then(|()| sys::atomic::rename(&beside, it.path)).inspect_err(|_| drop(fs::remove_file(&beside)))
        }
        moved => moved,
    }
}
