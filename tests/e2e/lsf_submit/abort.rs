//! The job is gone when its caller is.

use common::Exit;

use crate::farm::Farm;
use crate::harness::{is_alive, wait_until};

#[test]
fn term_int_and_hup_each_end_the_job() {
    let farm = Farm::new();
    for (id, (signal, number)) in (1..).zip([("TERM", 15), ("INT", 2), ("HUP", 1)]) {
        let (submitter, pid) = farm.hold("", signal);
        submitter.signal(signal);
        submitter.wait().fails_with(Exit::Signal(number)).never_says("warning");
        farm.wait_for_state(id, "EXIT");
        assert!(!is_alive(pid));
    }
}

#[test]
fn a_command_that_ignores_signals_is_killed_without_waiting_for_lsf() {
    let farm = Farm::new();
    farm.double("set kill_interval=3600");
    let text = "trap '' INT TERM; echo $$ >x.tmp; mv x.tmp x.pid; exec sleep 1000";
    let submitter = farm.start(&["lsf-submit", "run", "--", "sh", "-c", text]);
    let pid = farm.pid_of("x");
    submitter.signal("TERM");
    farm.wait_for_state(1, "EXIT");
    assert!(!is_alive(pid));
}

#[test]
fn a_signal_before_the_id_is_known_still_kills_the_job() {
    let farm = Farm::new();
    farm.double("set slots=0");
    farm.double("fault bsub mute");
    let submitter = farm.submit("", "", "x");
    farm.wait_for_state(1, "PEND");
    submitter.signal("TERM");
    submitter.wait().fails_with(Exit::Signal(15));
    assert_eq!(farm.state(1), "EXIT");
}

#[test]
fn with_lsf_down_a_signal_still_stops_the_command() {
    let farm = Farm::new();
    let (submitter, pid) = farm.hold("", "x");
    farm.double("fault bjobs hang");
    farm.double("fault bkill down");
    submitter.signal("TERM");
    submitter.wait().fails_with(Exit::Signal(15)).stderr_has("orphan-reaper will try again");
    wait_until("the command ends", || !is_alive(pid));
}

#[test]
fn after_kill_9_a_running_job_stops_itself_and_a_pending_one_runs_nothing() {
    let farm = Farm::new();
    farm.double("set slots=1");
    let (mut first, pid) = farm.hold("", "running");
    let mut second = farm.submit("", "", "pending");
    farm.wait_for_state(2, "PEND");
    second.kill();
    first.kill();
    farm.wait_until_idle();
    assert!(!is_alive(pid) && !farm.exists("pending.runs") && farm.calls("bkill").is_empty());
}

/// To the job, a frozen submitter is like one on a machine that died.
#[test]
fn a_job_stops_itself_once_its_submitters_lease_lapses() {
    let farm = Farm::new();
    let (submitter, pid) = farm.hold("--lease 4s", "x");
    submitter.signal("STOP");
    farm.wait_for_state(1, "EXIT");
    assert!(!is_alive(pid));
    submitter.signal("CONT");
    submitter.wait().fails_with(Exit::LeaseLost).stderr_has("SHARDYARD_LEASE");
}

#[test]
fn a_job_rides_out_an_outage_longer_than_the_lease() {
    let farm = Farm::new();
    let (submitter, pid) = farm.hold("--lease 4s", "x");
    farm.sh("mv root away; sleep 6").succeeds();
    assert!(is_alive(pid));
    farm.write("go", "");
    wait_until("the command ends", || !is_alive(pid));
    farm.sh("sleep 1; mv away root").succeeds();
    submitter.wait().succeeds().stdout_is("finished\n");
}
