//! What crashes leave in places that are not pruned by age. Only names that are unmistakably ours count.

use std::path::Path;
use std::time::SystemTime;

use store::jobs;
use store::layout::{self, JOBS, Tree};

use crate::decide::{Item, What};
use crate::findings::Findings;
use crate::inspect;

pub fn in_packages(scan: &mut Findings, build: &Path) {
    for (name, levels) in layout::TEMPORARIES_IN_PACKAGES {
        sweep(scan, Some(Tree::Artifacts), &build.join(name), levels);
    }
}

pub fn outside_the_trees(scan: &mut Findings) {
    for (name, levels) in layout::TEMPORARIES_IN_THE_ROOT {
        sweep(scan, None, Path::new(name), levels);
    }
}

pub fn job_records(scan: &mut Findings, now: SystemTime) {
    let root = scan.root;
    if !scan.is_own(Path::new(JOBS)) {
        return;
    }
    for record in scan.or_note(jobs::finished(root, now)) {
        let Ok(path) = record.path.strip_prefix(root.path()) else { continue };
        let item = scan.or_note(inspect::surveyed(root, None, path, What::JobRecord));
        scan.items.extend(item.map(|item| Item { modified: record.changed, ..item }));
    }
}

pub fn sweep(scan: &mut Findings, tree: Option<Tree>, dir: &Path, levels: usize) {
    let full = scan.root.path().join(dir);
    let is_own = dir.as_os_str().is_empty() || sys::remove::is_own_dir(&full).unwrap_or(false);
    // The state of a lock is the lock's own business.
    if !is_own || layout::is_lock_state(dir) {
        return;
    }
    // A directory that we may not read is somebody else's.
    for path in sys::dir::list(&full).unwrap_or_default().iter().map(|name| dir.join(name)) {
        match inspect::leftover(&path) {
            Some(what) => {
                let item = scan.or_note(inspect::surveyed(scan.root, tree, &path, what));
                scan.items.extend(item);
            }
            None if levels > 1 => sweep(scan, tree, &path, levels - 1),
            None => {}
        }
    }
}
