//! Whether a run here would leave the permissions that a pass has left. They come from the umask, from what was at the
//! path, or from a file that was copied.

use std::collections::{BTreeMap, HashSet};
use std::path::Path;

use crate::input::{Input, Kind};
use crate::machine::{Machine, mode_of};
use crate::records::{Left, LeftPath};

/// For [`Left::unusual_modes`].
pub(super) fn unusual<'i>(
    inputs: impl Iterator<Item = &'i Input>,
    (paths, umask): (&[LeftPath], u32),
    machine: &Machine,
) -> BTreeMap<String, u32> {
    if paths.is_empty() {
        return BTreeMap::new();
    }
    let changed = HashSet::<&str>::from_iter(paths.iter().map(|it| &*it.name));
    let read = inputs.filter(|it| it.kind == Kind::Content && it.is_relative() && !changed.contains(&*it.name));
    let with_mode = |it: &'i Input| Some((&it.name, machine.contents.mode_of(&machine.places.path_of(&it.name)?)?));
    let is_unusual = |(_, mode): &(_, u32)| ![0o666 & !umask, 0o777 & !umask].contains(mode);
    read.filter_map(with_mode).filter(is_unusual).map(|(name, mode)| (name.clone(), mode)).collect()
}

/// `paths` are where those of `left` are. The error is a clause.
pub(super) fn require_alike<'i>(
    left: &Left,
    paths: &[impl AsRef<Path>],
    inputs: impl Iterator<Item = &'i Input>,
    machine: &Machine,
) -> Result<(), String> {
    if !left.paths.is_empty() && left.umask != machine.umask {
        return Err("the umask changed".to_owned());
    }
    let (then, now) = (&left.unusual_modes, unusual(inputs, (&left.paths, left.umask), machine));
    let read = then.keys().chain(now.keys()).filter(|name| then.get(*name) != now.get(*name));
    let changed = left.paths.iter().zip(paths).filter(|(it, path)| !would_end_alike(it, mode_of(path.as_ref()), left));
    match read.chain(changed.map(|(it, _)| &it.name)).next() {
        Some(name) => Err(format!("the permissions of {name} changed")),
        None => Ok(()),
    }
}

/// A file that is written over may keep its permissions.
fn would_end_alike(it: &LeftPath, now: Option<u32>, left: &Left) -> bool {
    match now {
        _ if now == it.found_mode => true,
        None => it.is_new || it.left_mode != it.found_mode || it.found_mode == Some(0o666 & !left.umask),
        Some(_) => now == it.left_mode && it.is_whole,
    }
}
