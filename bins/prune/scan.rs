//! Looks through the root, and says what each thing in the trees is.

use std::path::{Path, PathBuf};
use std::time::SystemTime;

use common::{Error, IoContext, Result};
use store::Root;
use store::layout::Tree;
use sys::{dir, pool, remove};

use crate::decide::{Item, Keep, What};
use crate::findings::Findings;
use crate::inspect::{bare, leftover, look};
use crate::{leftovers, locks};

/// The items of `trees`, and with `all_else` what crashes left in the rest of the root. What cannot be looked at is
/// never removed, and hides nothing else.
pub fn scan(root: &Root, trees: &[Tree], all_else: bool, now: SystemTime) -> Result<(Vec<Item>, Vec<Error>)> {
    let mut scan = Findings { root, items: Vec::new(), errors: Vec::new() };
    for &tree in trees {
        add_tree(&mut scan, tree);
    }
    if all_else {
        leftovers::outside_the_trees(&mut scan);
        leftovers::job_records(&mut scan, now);
        locks::abandoned_turns(&mut scan)?;
    }
    locks::guard(&mut scan, trees)?;
    Ok((scan.items, scan.errors))
}

fn add_tree(scan: &mut Findings, tree: Tree) {
    let (top, levels) = tree.place();
    let (top, root) = (Path::new(top), scan.root);
    top.ancestors().for_each(|above| dir::refresh(&root.path().join(above)));
    if !scan.is_own(top) {
        let full = root.path().join(top);
        if scan.or_note(dir::is_dir(&full).on("look at", &full)) {
            log::warn!("{top:?} lies behind a symbolic link or on another file system, and is left alone");
            scan.items.push(bare(Some(tree), top, What::Unknown, Some(Keep::Elsewhere(top.to_owned()))));
        }
        return;
    }
    let mut paths = scan.list(top);
    if levels == 2 {
        let is_job =
            |path: &PathBuf| leftover(path).is_none() && remove::is_own_dir(&root.path().join(path)).unwrap_or(false);
        let jobs: Vec<PathBuf> = paths.extract_if(.., |path| is_job(path)).collect();
        paths.extend(jobs.iter().flat_map(|job| scan.list(job)));
    }
    for found in pool::map(&paths, pool::threads_for(root.path()), |path| look(root, tree, path)) {
        let Some((item, error)) = found else { continue };
        if tree == Tree::Artifacts && matches!(item.what, What::Build { .. }) {
            leftovers::in_packages(scan, &item.path);
        }
        if tree == Tree::Reuse && matches!(item.what, What::Entry { .. }) {
            leftovers::sweep(scan, Some(tree), &item.path, 1);
        }
        scan.items.push(item);
        scan.errors.extend(error);
    }
}
