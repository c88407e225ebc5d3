//! The environment holds CI secrets, so it travels through the scheduler and is never stored. What the scheduler drops
//! or changes on the way travels under another name.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use common::settings;
use scheduler::Scheduler;
use sys::child::Spec;

/// Set for a command that runs on the cluster, so that shims there do not submit again.
pub const INSIDE: &str = "SHARDYARD_LSF_INSIDE";
/// The job's record, for the hooks.
const RECORD: &str = "SHARDYARD_LSF_RECORD";
/// With a number, holds `name=value` for a name that the job's shell would drop, such as a function's that bash exports.
const ODD: &str = "SHARDYARD_LSF_ODD_";
/// The submitter's soft limits, as numbers.
const LIMITS: &str = "SHARDYARD_LSF_LIMITS";
const CHANGED_ON_THE_WAY: [&str; 6] = ["HOME", "USER", "LOGNAME", "TERM", "PATH", "LD_LIBRARY_PATH"];

/// Each variable's own name, and the one under which it travels.
fn carried(scheduler: &dyn Scheduler) -> impl Iterator<Item = (&'static str, String)> {
    let overridden = scheduler.description().overridden_variables.iter().copied();
    CHANGED_ON_THE_WAY.into_iter().chain(overridden).map(|name| (name, format!("SHARDYARD_LSF_SENT_{name}")))
}

/// What the submitter adds to its environment.
pub fn to_send(scheduler: &dyn Scheduler, record: &Path) -> Vec<(String, OsString)> {
    let values = carried(scheduler).filter_map(|(name, alias)| Some((alias, std::env::var_os(name)?)));
    let is_odd = |name: &OsStr| !name.as_bytes().iter().all(|byte| byte.is_ascii_alphanumeric() || *byte == b'_');
    let odd = std::env::vars_os().filter(|(name, _)| is_odd(name)).enumerate();
    let odd = odd.map(|(at, (name, value))| (format!("{ODD}{at}"), [name, value].join(OsStr::new("="))));
    let limits: Vec<String> = sys::limits::soft().iter().map(u64::to_string).collect();
    let own = [(RECORD.to_owned(), record.into()), (LIMITS.to_owned(), limits.join(" ").into())];
    values.chain(odd).chain(own).collect()
}

/// In a job or a hook of ours, its record.
pub fn record() -> Option<PathBuf> {
    settings::path(RECORD)
}

/// Gives the job's command the submitter's values again, unless `bsub -env` or `sbatch --export` held them back.
pub fn restore(scheduler: &dyn Scheduler, spec: Spec) -> Spec {
    let spec = spec.env(INSIDE, "1").env_remove(RECORD).env_remove(LIMITS);
    let odd = std::env::vars_os().filter(|(alias, _)| alias.as_bytes().starts_with(ODD.as_bytes()));
    let spec = odd.fold(spec, |spec, (alias, pair)| {
        let mut parts = pair.as_bytes().splitn(2, |byte| *byte == b'=').map(OsStr::from_bytes);
        spec.env(parts.next().unwrap_or_default(), parts.next().unwrap_or_default()).env_remove(alias)
    });
    carried(scheduler).filter(|_| record().is_some()).fold(spec, |spec, (name, alias)| match std::env::var_os(&alias) {
        Some(value) => spec.env(name, value).env_remove(alias),
        None => spec.env_remove(name),
    })
}

/// The PATH that [`restore`] gives.
pub fn restored_path() -> Option<OsString> {
    std::env::var_os(if record().is_some() { "SHARDYARD_LSF_SENT_PATH" } else { "PATH" })
}

/// Gives this process, and so the job's command, the submitter's soft limits.
pub fn restore_limits() {
    sys::limits::adopt(settings::var(LIMITS).unwrap_or_default().split(' ').map_while(|limit| limit.parse().ok()));
}
