//! The job is gone when its caller is.

use common::Exit;

use crate::cluster::{Cluster, Phase, on_each_scheduler};
use crate::harness::wait_until;

fn term_int_and_hup_each_end_the_job(farm: &dyn Cluster) {
    for (job, (signal, number)) in (1..).zip([("TERM", 15), ("INT", 2), ("HUP", 1)]) {
        let (submitter, pid) = farm.hold("", signal);
        submitter.signal(signal);
        submitter.wait().fails_with(Exit::Signal(number)).never_says("warning");
        farm.wait_for_job(job, Phase::Failed);
        assert!(!farm.runs(pid));
    }
}

fn after_kill_9_a_running_job_stops_itself_and_a_pending_one_runs_nothing(farm: &dyn Cluster) {
    let (mut first, pid) = farm.hold("--lease 4s", "running");
    farm.close();
    let mut second = farm.submit("", "--lease 4s", "pending");
    farm.wait_for_job(2, Phase::Pending);
    second.kill();
    first.kill();
    farm.wait_for_job(1, Phase::Failed);
    farm.open();
    farm.wait_until_all_are_over();
    assert!(!farm.runs(pid) && !farm.exists("pending.runs") && farm.count_calls(farm.words().programs[2]) == 0);
}

/// To the job, a frozen submitter is like one on a machine that died.
fn a_job_stops_itself_once_its_submitters_lease_lapses(farm: &dyn Cluster) {
    let (submitter, pid) = farm.hold("--lease 4s", "x");
    submitter.signal("STOP");
    farm.wait_for_job(1, Phase::Failed);
    assert!(!farm.runs(pid));
    submitter.signal("CONT");
    submitter.wait().fails_with(Exit::LeaseLost).stderr_has("SHARDYARD_LEASE");
}

fn a_job_rides_out_an_outage_longer_than_the_lease(farm: &dyn Cluster) {
    let (submitter, pid) = farm.hold("--lease 4s", "x");
    farm.sh("mv root away; sleep 6").succeeds();
    assert!(farm.runs(pid));
    farm.write("go", "");
    wait_until("the command ends", || !farm.runs(pid));
    farm.sh("sleep 1; mv away root").succeeds();
    submitter.wait().succeeds().stdout_is("finished\n");
}

on_each_scheduler!(
    term_int_and_hup_each_end_the_job,
    after_kill_9_a_running_job_stops_itself_and_a_pending_one_runs_nothing,
    a_job_stops_itself_once_its_submitters_lease_lapses,
    a_job_rides_out_an_outage_longer_than_the_lease,
);
