//! nfs-lock on one machine. `scripts/test-nfs` checks what needs several.

mod bad_input;
mod boards;
mod command;
mod crowd;
mod kills;
mod queue;
mod recovery;
mod terminal;
mod unseen;

use serde_json::Value;

use crate::harness::{Running, Sandbox, wait_until};

/// A sandbox whose leases outlast any test, so that none passes merely because a lease ran out.
///
/// `stay NAME` writes its pid to `NAME.in` and runs until `NAME.go` exists. `stubborn NAME` does the same, but ignores
/// TERM and first leaves a process in another session, whose pid is in `NAME.daemon`. All end with the sandbox.
fn sandbox() -> Sandbox {
    let ci = Sandbox::new().with("SHARDYARD_LEASE", "1h");
    let until_told = r#"until [ -e "$1.go" ] || [ ! -e bin ]; do sleep 0.02; done"#;
    ci.script("bin/stay", &format!(r#"echo $$ >"$1.new"; mv "$1.new" "$1.in"; {until_told}"#));
    let daemon = r#"(setsid stay "$1.daemon" &); until [ -e "$1.daemon.in" ]; do sleep 0.01; done"#;
    ci.script("bin/stubborn", &format!(r#"trap '' TERM; {daemon}; exec stay "$1""#));
    ci
}

/// Starts `nfs-lock ARGUMENTS NAME`, and returns once its `stay` or `stubborn` is inside.
fn hold(ci: &Sandbox, arguments: &str, name: &str) -> Running {
    let holder = ci.start_sh(&format!("exec nfs-lock {arguments} {name}"));
    ci.wait_for(&format!("{name}.in"));
    holder
}

/// Starts `nfs-lock ARGUMENTS`, and returns once it is in the queue.
fn queue(ci: &Sandbox, arguments: &str) -> Running {
    let waiter = ci.start_sh(&format!("exec nfs-lock {arguments}"));
    waiter.wait_for_stderr("waiting for");
    waiter
}

#[track_caller]
fn release(ci: &Sandbox, holder: Running, name: &str) {
    ci.write(&format!("{name}.go"), "");
    holder.wait().succeeds();
}

fn pid_of(ci: &Sandbox, name: &str) -> u32 {
    ci.read(&format!("{name}.in")).trim().parse().unwrap()
}

/// Shell text that fails if any of these still runs.
fn are_gone(names: &[&str]) -> String {
    names
        .iter()
        .map(|name| format!("! grep -qs \") [^ZX]\" /proc/$(cat {name}.in)/stat"))
        .collect::<Vec<_>>()
        .join(" && ")
}

fn status(ci: &Sandbox) -> Value {
    ci.sh("nfs-lock --status --json L").succeeds().json()
}

/// Waits until the holder has renewed its lease so many more times, which is a tenth of its length each.
fn await_renewals(ci: &Sandbox, lease: &str, renewals: u64) {
    let count = || ci.sh(&format!("ls {lease}")).stdout.split('.').nth(1).and_then(|count| count.parse::<u64>().ok());
    let mut first = None;
    wait_until("the lease is renewed", || count().is_some_and(|count| count >= *first.get_or_insert(count) + renewals));
}

/// The directory of the only lease.
#[track_caller]
fn the_lease(ci: &Sandbox) -> String {
    let found = ci.sh("ls -d L.lease/????????????????????????????????").succeeds().stdout;
    assert_eq!(found.lines().count(), 1, "{found}");
    found.trim().to_owned()
}
