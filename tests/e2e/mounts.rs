//! Full and read-only file systems, which permissions cannot imitate for root.

use crate::harness::{Ran, Sandbox, missing};

/// Runs shell text that may mount in the sandbox, seen by nothing else.
pub fn with_own_mounts(ci: &Sandbox, text: &str) -> Option<Ran> {
    let run = |text| ci.run(&["unshare", "--map-root-user", "--mount", "sh", "-ec", text]);
    if run("mount -t tmpfs none root").code() != 0 {
        missing("a mount namespace");
        return None;
    }
    Some(run(text))
}
