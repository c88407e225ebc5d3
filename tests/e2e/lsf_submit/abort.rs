//! The job is gone when its caller is, even if LSF is slow or fails.

use common::Exit;

use crate::farm::Farm;
use crate::harness::{is_alive, wait_until};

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
