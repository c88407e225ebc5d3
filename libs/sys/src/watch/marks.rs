//! A watched process speaks to its watcher by asking for a path that cannot exist. So its words arrive in order with its
//! other calls, and have been acted on when it goes on.

use std::ffi::{CStr, OsStr};
use std::fs;
use std::path::Path;

/// The first argument with which a program of ours watches a command. The trace's path and the command follow.
pub const FLAG: &str = "__watch";
pub(super) const WATCHER_NAME: &CStr = c"shardyard-watch";
/// `protocol.py` has it too.
pub(super) const PREFIX: &str = "/dev/null/shardyard/";

/// The observer gets a [`super::Call::Mark`]. `verb` has no slash. With no watcher, nothing happens.
pub fn mark(verb: &str, argument: impl AsRef<OsStr>) {
    let mut path = std::ffi::OsString::from(format!("{PREFIX}{verb}/"));
    path.push(argument);
    let _ = Path::new(&path).symlink_metadata();
}

/// Whether a watcher of ours has this process.
pub fn is_watched() -> bool {
    let status = fs::read_to_string("/proc/self/status").unwrap_or_default();
    let tracer = status.lines().find_map(|line| line.strip_prefix("TracerPid:")).unwrap_or("0").trim();
    tracer != "0" && fs::read(format!("/proc/{tracer}/comm")).is_ok_and(|it| it.trim_ascii() == WATCHER_NAME.to_bytes())
}
