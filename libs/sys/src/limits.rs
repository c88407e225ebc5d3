//! The soft limits that people set with `ulimit` before they start a tool.

use nix::sys::resource::{Resource, getrlimit, setrlimit};

const USUAL: [Resource; 3] = [Resource::RLIMIT_STACK, Resource::RLIMIT_CORE, Resource::RLIMIT_NOFILE];

/// This process's limits for its stack, its core file and its open files.
pub fn soft() -> Vec<u64> {
    USUAL.into_iter().map_while(|resource| Some(getrlimit(resource).ok()?.0)).collect()
}

/// Takes on another process's [`soft`] limits, as far as our hard ones allow.
pub fn adopt(soft: impl IntoIterator<Item = u64>) {
    for (resource, wanted) in USUAL.into_iter().zip(soft) {
        let _ = getrlimit(resource).and_then(|(_, hard)| setrlimit(resource, wanted.min(hard), hard));
    }
}
