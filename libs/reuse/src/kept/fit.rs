//! Whether what a pass has left may be put back here, with nothing lost and nothing left that a run would have removed.

use std::collections::{HashMap, HashSet};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::keeper::{Keeper, Passes, Trust};
use super::modes;
use super::storing::is_in_git;
use crate::input::{ABSENT, DIRECTORY, Kind};
use crate::machine::{Found, Machine, physical};
use crate::products::{Maker, Product, Products};
use crate::records::{Copied, Left, LeftPath, Record, Trial};

impl Keeper {
    /// Gives where each of its paths is. The error is a clause.
    pub(super) fn fit(
        &self,
        left: &Left,
        passes: &Passes,
        record: &Record,
        machine: &Machine,
    ) -> Result<Vec<PathBuf>, String> {
        let trust = if left.is_trunks { Trust::Other } else { *self.trust };
        trust.admits(left, self.command.is_some(), &machine.places)?;
        let paths = left.paths.iter().map(|it| self.place_of(it, machine)).collect::<Result<Vec<_>, _>>()?;
        let by_path: HashMap<&Path, &LeftPath> = paths.iter().map(PathBuf::as_path).zip(&left.paths).collect();
        let recorded = record.remembered().flat_map(|(.., left)| &left.paths);
        let recorded: HashSet<(&str, &str)> = recorded.map(|it| (&*it.name, &*it.left)).collect();
        for (path, it) in paths.iter().zip(&left.paths) {
            require_way(path, it, &by_path)?;
            require_room(path, it, &by_path, &recorded, machine)?;
            require_no_other_name(path, it, &paths, left)?;
        }
        let inputs = passes.iter().flat_map(|(_, pass)| record.table.inputs_of(&pass.seen));
        modes::require_alike(left, &paths, inputs, machine)?;
        match leftover(left, passes, record, machine, &self.stage) {
            Some(name) => Err(format!("{name} is left from another run")),
            None => Ok(paths),
        }
    }

    /// Others can write a record, so nothing in it is taken on trust.
    fn place_of(&self, it: &LeftPath, Machine { places, .. }: &Machine) -> Result<PathBuf, String> {
        let is_allowed = |path: &PathBuf| {
            places.may_hold_output(path, &self.outputs) && !is_in_git(path, places) && !places.here().starts_with(path)
        };
        places.path_of(&it.name).filter(is_allowed).ok_or_else(|| format!("nothing may be put back at {}", it.name))
    }
}

/// Each directory above `path` must be one, and no link, once the others are put back.
fn require_way(path: &Path, it: &LeftPath, by_path: &HashMap<&Path, &LeftPath>) -> Result<(), String> {
    let mut is_made_anew = false;
    for dir in Vec::from_iter(path.ancestors().skip(1)).into_iter().rev() {
        let is_fit = match by_path.get(dir) {
            Some(above) if it.left == ABSENT => {
                above.found.as_deref() == Some(DIRECTORY) && matches!(Found::at(dir), Found::Directory | Found::Absent)
                    || Found::at(path) == Found::Absent && physical(dir) == dir
            }
            Some(above) => {
                is_made_anew |= Found::at(dir) != Found::Directory;
                above.left == DIRECTORY
            }
            None => is_made_anew || matches!(Found::at(dir), Found::Directory | Found::Absent),
        };
        if !is_fit {
            return Err(format!("{} would be put back through {}, which is no directory", it.name, dir.display()));
        }
    }
    Ok(())
}

/// It must be absent, or as this run found it, or as any recorded run left it.
fn require_room(
    path: &Path,
    it: &LeftPath,
    by_path: &HashMap<&Path, &LeftPath>,
    recorded: &HashSet<(&str, &str)>,
    machine: &Machine,
) -> Result<(), String> {
    let found = Found::at(path);
    let state = std::cell::LazyCell::new(|| machine.now(None).state_at(Kind::Content, path));
    let is_known = || {
        machine.products.files.get(&it.name).is_some_and(|product| product.presence == found.presence())
            || state
                .as_ref()
                .is_some_and(|state| it.found.as_ref() == Some(state) || recorded.contains(&(&it.name, state)))
    };
    let has_room = match found {
        Found::Absent => true,
        Found::Directory if it.left == DIRECTORY => true,
        Found::Directory => {
            let is_removed = |name: &std::ffi::OsString| by_path.contains_key(&*path.join(name));
            it.found.as_deref() == Some(DIRECTORY)
                && sys::dir::list(path).is_ok_and(|names| names.iter().all(is_removed))
        }
        // A run might write through it, and so change the file under its other name too.
        Found::File(_) if path.metadata().is_ok_and(|found| found.nlink() > 1) => state.as_ref() == Some(&it.left),
        Found::Link(_) if !it.left.starts_with("a link") && *state != it.found => false,
        Found::File(_) | Found::Link(_) => is_known(),
        _ => false,
    };
    if has_room { Ok(()) } else { Err(format!("{} is not as any recorded run found or left it", it.name)) }
}

/// A file here that has several names must have just those that the pass left it with, or a hit would part them.
fn require_no_other_name(path: &Path, it: &LeftPath, paths: &[PathBuf], left: &Left) -> Result<(), String> {
    let file_at = |path: &Path| path.symlink_metadata().ok().filter(|it| it.is_file()).map(|it| (it.ino(), it.nlink()));
    let Some(file @ (_, 2..)) = file_at(path) else { return Ok(()) };
    let is_as_left = it.linked.is_some_and(|(_, names)| names == file.1)
        && paths.iter().zip(&left.paths).all(|(path, other)| other.linked != it.linked || file_at(path) == Some(file));
    if is_as_left { Ok(()) } else { Err(format!("{} has another name too", it.name)) }
}

/// A product of these tasks that the passes know nothing of, in a directory that they have listed or may have cleared.
fn leftover<'m>(left: &Left, passes: &Passes, record: &Record, machine: &'m Machine, stage: &str) -> Option<&'m str> {
    let Machine { products, places, .. } = machine;
    let inputs =
        || passes.iter().flat_map(|(_, pass)| record.table.inputs_of(&pass.seen)).filter(|it| it.is_relative());
    let known: HashSet<&str> = inputs().map(|it| &*it.name).chain(left.paths.iter().map(|it| &*it.name)).collect();
    let made_anew = left.paths.iter().filter(|it| it.is_whole && it.found.as_deref() == Some(DIRECTORY));
    let searched =
        inputs().filter(|it| it.kind == Kind::Listing || (it.kind == Kind::Product && is_of(passes, &it.state)));
    let dirs: HashSet<&str> = searched.map(|it| &*it.name).chain(made_anew.map(|it| &*it.name)).collect();
    let is_leftover = |(name, product): &(&String, &Product)| {
        let (maker, dir) = (products.maker_of(product), name.rsplit_once('/').map_or(".", |(dir, _)| dir));
        (maker.stage == stage && is_of(passes, &maker.task) && product.is_new)
            && (dirs.contains(dir) && !known.contains(&***name))
            && places.path_of(name).is_some_and(|path| Found::at(&path).presence() == product.presence)
    };
    products.files.iter().find(is_leftover).map(|(name, _)| &**name)
}

fn is_of(passes: &Passes, task: &str) -> bool {
    task.is_empty() || passes.iter().any(|(id, _)| *id == task)
}

impl Keeper {
    /// Notes `paths` as products of a pass of the task `id`. `settings` is as [`Maker::settings`].
    pub(super) fn add_products<'p>(
        &self,
        (id, pass): (&str, &Trial),
        paths: impl Iterator<Item = &'p LeftPath>,
        (record, settings): (&Record, &str),
        machine: &Machine,
        to: &mut Products,
    ) {
        // Only the tasks of a stage use each other's products.
        let seen = self.command.is_none().then(|| to.table.copy_all(&record.table, &pass.seen, &mut Copied::default()));
        let (stage, state_of_task) = (self.stage.clone(), machine.tasks.get(id).cloned().unwrap_or_default());
        to.makers.push(Maker { stage, task: id.to_owned(), state_of_task, settings: settings.to_owned(), seen });
        for LeftPath { name, is_new, is_whole, .. } in paths.filter(|it| it.left != ABSENT) {
            let Some(presence) = machine.places.path_of(name).map(|path| Found::at(&path).presence()) else { continue };
            let maker = to.makers.len() - 1;
            to.files.insert(
                name.clone(),
                Product { presence, maker, is_new: *is_new, is_whole: *is_whole, has_replaced: false },
            );
        }
    }

    /// Takes for products the files that are as a recorded run left them, although this host has not seen them made. So
    /// they are in a checkout that was copied, or whose container has forgotten them.
    pub fn adopt_what_runs_have_left(&self, record: &Record, machine: &mut Machine) {
        let (mut adopted, now, mut states) = (Products::default(), machine.now(None), HashMap::new());
        for (id, pass, left) in record.remembered() {
            let unknown_state = |name: &str| {
                let path = machine.places.path_of(name)?;
                let (found, known) = (Found::at(&path), machine.products.left_out(name));
                let is_known = found == Found::Absent || known.is_some_and(|it| it.presence == found.presence());
                (!is_known).then(|| now.state_at(Kind::Content, &path))?
            };
            let mut is_as_left = |it: &LeftPath| {
                states.entry(it.name.clone()).or_insert_with(|| unknown_state(&it.name)).as_ref() == Some(&it.left)
            };
            let is_another_s = |it: &LeftPath| it.left == DIRECTORY && machine.products.files.contains_key(&it.name);
            let paths =
                left.paths.iter().filter(|it| it.is_new && !is_another_s(it) && !adopted.files.contains_key(&it.name));
            let paths = Vec::from_iter(paths.filter(|it| is_as_left(it)));
            if !paths.is_empty() {
                self.add_products((id, pass), paths.into_iter(), (record, ""), machine, &mut adopted);
            }
        }
        machine.learn_of(&adopted);
    }
}
