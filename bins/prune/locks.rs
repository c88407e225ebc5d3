//! What the locks under the root say: which items are in use, and which locks nobody needs.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use common::{IoContext, Result};
use lease::{Lock, Participant};
use store::in_use;
use store::layout::{self, Tree};
use sys::{dir, host, pool};

use crate::decide::{Item, Keep, Leftover, What};
use crate::findings::Findings;
use crate::inspect;

/// Guards every item that is in use, and adds the locks of `trees` that are dead.
///
/// The items were listed first. So a temporary file in a build that nobody uses now has no writer any more.
pub fn guard(scan: &mut Findings, trees: &[Tree]) -> Result<()> {
    let root = scan.root;
    let mut unknown = Vec::new();
    let found: Vec<(Tree, PathBuf)> =
        Tree::ALL.into_iter().flat_map(|tree| locked_paths(scan, tree, &mut unknown)).collect();
    let locks: Vec<Lock> = found.iter().map(|(_, path)| in_use::lock(root, path)).collect();
    let inner = scan.items.iter().flat_map(|item| &item.locks).map(Lock::at);
    Lock::watch_all(&locks.iter().cloned().chain(inner).collect::<Vec<_>>())?;
    let users = pool::map(&locks, pool::threads_for(root.path()), guard_of);
    let guards: BTreeMap<&Path, Keep> =
        found.iter().zip(users).filter_map(|((_, path), guard)| Some((&**path, guard?))).collect();
    let guard_at = |path: &Path| {
        let own = layout::lock_of(path);
        guards.get(path).or_else(|| unknown.iter().find(|(dir, _)| own.starts_with(dir)).map(|(_, why)| why)).cloned()
    };

    for item in &mut scan.items {
        let build = item.path.ancestors().find(|above| Tree::Artifacts.is_item_path(above));
        // A shard that runs may yet stage, so it needs its build's packages as well as its plan.
        let plan = build.and_then(layout::job_and_build).map(|(job, build)| layout::build_dir(job, build));
        match &mut item.what {
            What::Temporary { is_writer_dead } => {
                *is_writer_dead = build.is_some_and(|build| build != item.path && guard_at(build).is_none());
            }
            What::Build { .. } | What::Entry { .. } if item.guard.is_none() => {
                item.guard = guard_at(&item.path).or_else(|| guard_at(plan.as_deref()?));
                item.guard = item.guard.take().or_else(|| held_inside(item));
            }
            _ => {}
        }
    }
    for ((tree, path), lock) in found.iter().zip(&locks) {
        let has_lease =
            || dir::list(lock.dir()).unwrap_or_default().iter().any(|name| host::is_random_id(&name.to_string_lossy()));
        let own = layout::lock_state_of(path);
        let is_idle = trees.contains(tree) && !guards.contains_key(&**path);
        if is_idle && (matches!(inspect::stamp(root, path), Ok(None)) || has_lease()) && scan.is_own(&own) {
            add_dead_lock(scan, Some(*tree), &own);
        }
    }
    Ok(())
}

/// Adds the locks at which callers took turns, and which nobody holds or awaits any more.
pub fn abandoned_turns(scan: &mut Findings) -> Result<()> {
    let (root, mut turns) = (scan.root, Vec::new());
    for top in layout::TURNS.map(|name| layout::lock_of(Path::new(name))) {
        // A directory that we may not read is somebody else's.
        let states = dir::list(&root.path().join(&top)).unwrap_or_default().into_iter().map(|name| top.join(name));
        turns.extend(states.filter_map(|state| layout::locked_by(&state)).filter(|path| layout::is_turn(path)));
    }
    turns.retain(|path| scan.is_own(&layout::lock_state_of(path)));
    let locks: Vec<Lock> = turns.iter().map(|path| in_use::lock(root, path)).collect();
    Lock::watch_all(&locks)?;
    for (path, _) in turns.iter().zip(&locks).filter(|(_, lock)| guard_of(lock).is_none()) {
        add_dead_lock(scan, None, &layout::lock_state_of(path));
    }
    Ok(())
}

fn add_dead_lock(scan: &mut Findings, tree: Option<Tree>, state: &Path) {
    let modified = inspect::stamp(scan.root, state).ok().flatten().unwrap_or(std::time::UNIX_EPOCH);
    scan.items.push(Item { modified, ..inspect::bare(tree, state, What::Leftover(Leftover::Lock), None) });
}

/// Who holds or awaits a lock that lies in `item`.
pub fn held_inside(item: &Item) -> Option<Keep> {
    item.locks.iter().find_map(|lock| guard_of(&Lock::at(lock)))
}

/// A lock that cannot be read may be held.
fn guard_of(lock: &Lock) -> Option<Keep> {
    lock.users().map_or_else(|why| Some(Keep::Unreadable(why.message)), |users| in_use_by(&users))
}

pub fn in_use_by(users: &[Participant]) -> Option<Keep> {
    let more = if users.len() > 1 { format!(" and {} more", users.len() - 1) } else { String::new() };
    Some(Keep::InUse(format!("{}{more}", users.first()?)))
}

/// The items of `tree` that have a lock. Users may keep their own locks in `locks/` too, so the name must be one of ours.
/// The directories of locks that cannot be listed are added to `unknown`.
fn locked_paths(scan: &mut Findings, tree: Tree, unknown: &mut Vec<(PathBuf, Keep)>) -> Vec<(Tree, PathBuf)> {
    let (top, levels) = tree.place();
    let mut paths = vec![layout::lock_of(Path::new(top))];
    paths[0].ancestors().for_each(|above| dir::refresh(&scan.root.path().join(above)));
    for _ in 0..levels {
        for path in std::mem::take(&mut paths) {
            let full = scan.root.path().join(&path);
            let names = dir::is_dir(&full).and_then(|is_dir| if is_dir { dir::list(&full) } else { Ok(Vec::new()) });
            let names = names.on("list", &full);
            unknown.extend(names.as_ref().err().map(|why| (path.clone(), Keep::Unreadable(why.message.clone()))));
            paths.extend(scan.or_note(names).iter().map(|name| path.join(name)));
        }
    }
    let is_ours = |path: &PathBuf| {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        tree.is_item_name(&name)
    };
    paths.iter().filter_map(|own| layout::locked_by(own)).filter(is_ours).map(|path| (tree, path)).collect()
}
