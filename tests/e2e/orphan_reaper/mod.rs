//! orphan-reaper. Every job and process here is the test's own.

mod builds;
mod jobs;
mod unseen;

use crate::farm::Farm;
use crate::harness::Running;

/// A job whose submitter was killed, in a cluster with no free slot.
fn orphan(farm: &Farm, before: &str, name: &str) {
    let mut submitter = pending(farm, before, name);
    submitter.kill();
    submitter.wait();
}

fn pending(farm: &Farm, before: &str, name: &str) -> Running {
    let submitter = farm.submit(&format!("SHARDYARD_LOG=debug SHARDYARD_LSF_POLL=1h {before}"), "", name);
    submitter.wait_for_stderr("has the record");
    submitter
}

fn full_farm() -> Farm {
    let farm = Farm::new();
    farm.double("set slots=0");
    farm
}
