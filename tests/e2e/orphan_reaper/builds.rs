//! Cancelled and aborted builds, and the process trees of shards.

use common::Exit;

use super::{full_farm, pending};

#[test]
fn this_build_ends_the_live_jobs_of_one_build_alone() {
    let farm = full_farm();
    let builds = ["SHARDYARD_BUILD=7", "SHARDYARD_BUILD=8", "SHARDYARD_BUILD=7 SHARDYARD_JOB=other", ""];
    let [aborted, _others @ ..] = builds.map(|build| pending(&farm, build, "x"));
    farm.sh("orphan-reaper --this-build").fails_with(Exit::Usage);
    farm.sh("SHARDYARD_BUILD=7 orphan-reaper --this-build").succeeds();
    aborted.wait().fails_with(Exit::Cancelled);
    assert!(farm.show().jobs.iter().all(|job| job.is_over() == (job.id == 1)));
}
