//! What crashes leave in places that are not pruned by age. Only names that are unmistakably ours count.

use std::path::Path;
use std::time::SystemTime;

use store::{history, jobs};

use crate::decide::{Item, What};
use crate::policy::Tree;
use crate::scan::{self, Scan};

const JOBS: &str = "jobs";
/// Directories, and how many levels down in them temporary files can be.
const IN_A_BUILD: [(&str, usize); 4] = [("", 1), ("finished", 1), ("staged", 3), ("zips", 2)];
const IN_THE_ROOT: [(&str, usize); 5] = [("", 1), ("artifacts", 1), (history::TREE, 3), (JOBS, 2), ("locks", 4)];

pub fn in_packages(scan: &mut Scan, build: &Path) {
    for (name, levels) in IN_A_BUILD {
        sweep(scan, Some(Tree::Artifacts), &build.join(name), levels);
    }
}

pub fn outside_the_trees(scan: &mut Scan) {
    for (name, levels) in IN_THE_ROOT {
        sweep(scan, None, Path::new(name), levels);
    }
}

pub fn job_records(scan: &mut Scan, now: SystemTime) {
    let root = scan.root;
    if !scan.is_own(Path::new(JOBS)) {
        return;
    }
    for record in scan.or_note(jobs::finished(root, now)) {
        let Ok(path) = record.path.strip_prefix(root.path()) else { continue };
        let item = scan.or_note(scan::surveyed(root, None, path, What::JobRecord));
        scan.items.extend(item.map(|item| Item { modified: record.changed, ..item }));
    }
}

fn sweep(scan: &mut Scan, tree: Option<Tree>, dir: &Path, levels: usize) {
    let full = scan.root.path().join(dir);
    let is_own = dir.as_os_str().is_empty() || sys::remove::is_own_dir(&full).unwrap_or(false);
    // The state of a lock is the lock's own business.
    if !is_own || dir.extension().is_some_and(|extension| extension == "lease") {
        return;
    }
    // A directory that we may not read is somebody else's.
    for path in sys::dir::list(&full).unwrap_or_default().iter().map(|name| dir.join(name)) {
        match scan::leftover(&path) {
            Some(what) => {
                let item = scan.or_note(scan::surveyed(scan.root, tree, &path, what));
                scan.items.extend(item);
            }
            None if levels > 1 => sweep(scan, tree, &path, levels - 1),
            None => {}
        }
    }
}
