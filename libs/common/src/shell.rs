//! How users' shell text runs: as `bash -eo pipefail` runs it, so that no failing line or part of a pipe is hidden.

use std::sync::OnceLock;
use std::time::Duration;

use sys::child::Spec;

use crate::{Error, Result, escape};

const ANSWERS_WITHIN: Duration = Duration::from_secs(60);

/// The shell, with no options yet: bash, or `/bin/sh` on a machine without it.
pub fn plain() -> Spec {
    if has_bash() { Spec::new("bash").arg("--norc") } else { Spec::new("/bin/sh") }
}

/// Runs `text` up to its first failure. Further arguments become `$0`, `$1` and so on. Text that [`check`] refuses
/// fails with that refusal.
pub fn strict(text: &str) -> Spec {
    match check(text) {
        Ok(()) if has_pipefail() => plain().args(["-eo", "pipefail", "-c", "--", text]),
        Ok(()) => plain().args(["-e", "-c", "--", text]),
        Err(refusal) => Spec::shell(format!("printf '%s\\n' {} >&2; exit 69", escape::shell(&refusal.message))),
    }
}

/// Fails with 69 if this machine has no shell that can run `text` without hiding a failure.
pub fn check(text: &str) -> Result<()> {
    if has_pipefail() || !text.replace("||", "").contains('|') {
        return Ok(());
    }
    Err(Error::unavailable(format!("{text:?} has a pipe, in which /bin/sh would hide a failure; install bash")))
}

/// One command that runs `text` as [`strict`] does, for people to paste.
pub fn as_command(text: &str) -> String {
    format!("bash -eo pipefail -c {}", escape::shell(text))
}

fn has_bash() -> bool {
    static FOUND: OnceLock<bool> = OnceLock::new();
    let path = || std::env::var_os("PATH").unwrap_or_default();
    *FOUND.get_or_init(|| std::env::split_paths(&path()).any(|dir| dir.join("bash").is_file()))
}

/// BusyBox's `sh` has it too, and dash from 0.5.13.
fn has_pipefail() -> bool {
    static HAS: OnceLock<bool> = OnceLock::new();
    let ask = || Spec::shell("set -o pipefail").capture(ANSWERS_WITHIN).is_ok_and(|it| it.status.success());
    has_bash() || *HAS.get_or_init(ask)
}
