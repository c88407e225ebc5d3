//! Python reads a module's compiled form and only looks at its source. That form differs between checkouts, so it stands
//! for its source, if it was compiled from it.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use crate::machine::Found;

/// `DIR/a.py` for `DIR/__pycache__/a.cpython-311.pyc`.
pub fn source_of(compiled: &Path) -> Option<PathBuf> {
    let cache = compiled.parent().filter(|dir| dir.ends_with("__pycache__"))?;
    let name = compiled.file_name()?.to_str()?.strip_suffix(".pyc")?;
    let (module, _) = name.split_once(".cpython-").or_else(|| name.split_once('.'))?;
    Some(cache.with_file_name(format!("{module}.py")))
}

/// Whether Python takes it for the source's although the source has been written since. It goes by length and whole
/// seconds, or by nothing at all.
pub fn may_be_stale(compiled: &Path, found: &Found, source: &Found) -> bool {
    const UNCHECKED: [u8; 4] = [1, 0, 0, 0];
    let (Found::File(own), Found::File(source)) = (found, source) else { return false };
    let mut header = [0; 16];
    if own.changed >= source.changed || File::open(compiled).and_then(|mut it| it.read_exact(&mut header)).is_err() {
        return false;
    }
    let of_source = [(source.modified.0 as u32).to_le_bytes(), (source.size as u32).to_le_bytes()].concat();
    // Before Python 3.7 there are no flags.
    header[8..] == of_source || header[4..12] == of_source || header[4..8] == UNCHECKED
}
