//! `min_free`.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::Path;

use common::{Error, Exit, Result, units, variables};

/// Fails if the working directory is known to have less than `least` bytes free, or a path of `by_path` less than its
/// own. The paths may have variables of the environment, and the run's `own`.
pub fn require(least: Option<u64>, by_path: &BTreeMap<String, u64>, own: &[(&str, OsString)]) -> Result<()> {
    least.map_or(Ok(()), |least| require_at(".".as_ref(), "the working directory", least))?;
    for (path, &least) in by_path {
        let path = variables::expand(path, |name| variables::value(name, own)).map_err(|name| {
            Error::bad_input(format!("min_free has the path {path:?}, but ${name} is not set"))
                .hint("set it where the shard runs, or change min_free")
        })?;
        require_at(path.as_ref(), &format!("{path:?}"), least)?;
    }
    Ok(())
}

/// A directory that is yet to be made will be on its parent's file system.
fn require_at(path: &Path, what: &str, least: u64) -> Result<()> {
    let free = Path::new(".").join(path).ancestors().find_map(|dir| sys::dir::free_bytes(dir).ok());
    let Some(free) = free.filter(|&free| free < least) else { return Ok(()) };
    let message = format!("{what} has {} free, and min_free is {}", units::show_size(free), units::show_size(least));
    Err(Error::new(Exit::Io, message).hint("free some space on this machine, or lower min_free"))
}
