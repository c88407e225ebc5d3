//! Names that travel as a CI system's artifact. GitHub refuses a whole directory for one name that Windows would.

use std::path::{Path, PathBuf};

const REFUSED: [char; 10] = ['"', ':', '<', '>', '|', '*', '?', '\\', '\r', '\n'];

/// A place below `dir` for the file `relative`, where nothing is yet.
pub fn free_path(dir: &Path, relative: &str) -> PathBuf {
    let first = dir.join(relative.replace(REFUSED, "_"));
    let name = first.file_name().unwrap_or_default().to_string_lossy();
    let mut choices =
        std::iter::once(first.clone()).chain((2u64..).map(|n| first.with_file_name(format!("{n}_{name}"))));
    choices.find(|path| path.symlink_metadata().is_err()).expect("the choices never end")
}

/// Renames what would be refused below `dir`, as far as we may.
pub fn rename_below(dir: &Path) {
    let entries = walkdir::WalkDir::new(dir).min_depth(1).same_file_system(true).contents_first(true);
    for entry in entries.sort_by_file_name().into_iter().flatten() {
        let name = entry.file_name().to_string_lossy();
        if name.contains(REFUSED) || entry.file_name().to_str().is_none() {
            let _ = std::fs::rename(entry.path(), free_path(sys::dir::parent(entry.path()), &name));
        }
    }
}
