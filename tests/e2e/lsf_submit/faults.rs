//! Jobs that LSF holds back, kills or loses.

use common::Exit;

use crate::farm::Farm;
use crate::harness::{is_alive, wait_until};

#[test]
fn lsfs_reason_for_a_kill_is_named_and_not_retried() {
    let farm = Farm::new();
    farm.double("set flavour=ibm");
    for (id, reason) in (1..).zip(["TERM_MEMLIMIT", "TERM_RUNLIMIT"]) {
        let (submitter, _) = farm.hold("--retries 2", reason);
        farm.double(&format!("job {id} {reason}"));
        let ran = submitter.wait().stderr_has(&format!("{reason}: job killed after reaching"));
        assert!(ran.code() > 128, "{}", ran.stderr);
    }
    assert_eq!(farm.show().jobs.len(), 2);
}

#[test]
fn where_lsf_names_no_reason_the_run_limit_and_bkill_are_still_told_apart() {
    let farm = Farm::new();
    let (limited, _) = farm.hold("--retries 1", "limited");
    let (killed, _) = farm.hold("--retries 1", "killed");
    farm.double("job 1 TERM_RUNLIMIT");
    farm.sh("bkill 2").succeeds();
    limited.wait().fails_with(Exit::Code(140)).stderr_has("run limit");
    killed.wait().fails_with(Exit::Code(130)).stderr_has("requested by user");
    assert_eq!(farm.show().jobs.len(), 2);
}

#[test]
fn retries_cover_a_lost_host() {
    for (flavour, event) in [("volclava", "crash"), ("ibm", "lose")] {
        let farm = Farm::new();
        farm.double(&format!("set flavour={flavour}"));
        let (submitter, _) = farm.hold("--retries 1", "x");
        farm.double(&format!("job 1 {event}"));
        wait_until("it runs again", || farm.lines("x.runs").len() == 2);
        farm.write("go", "");
        submitter.wait().succeeds().stdout_is("finished\n").stderr_has("was lost");
        assert_eq!(farm.state(1), "EXIT");
    }
}

#[test]
fn a_job_that_lsf_cannot_reach_is_waited_for_while_it_shows_life() {
    let farm = Farm::new();
    let (submitter, _) = farm.hold("--retries 1", "x");
    farm.double("job 1 unreachable");
    submitter.wait_for_stderr("lost contact");
    farm.wait_for_polls(3);
    farm.write("go", "");
    submitter.wait().succeeds().stdout_is("finished\n");
    assert_eq!(farm.lines("x.runs").len(), 1);
}

#[test]
fn a_job_that_lsf_starts_over_is_followed() {
    for event in ["rerun", "requeue"] {
        let farm = Farm::new();
        let (submitter, _) = farm.hold("", "x");
        farm.double(&format!("job 1 {event}"));
        wait_until("it runs again", || farm.lines("x.runs").len() == 2);
        farm.write("go", "");
        submitter.wait().succeeds().stdout_is("finished\n");
    }
}

#[test]
fn a_queue_that_requeues_on_an_exit_code_does_not_run_the_command_again() {
    let farm = Farm::new();
    farm.double("set requeue_exit=75");
    farm.sh("lsf-submit run -- sh -c 'echo run >>runs; exit 75'").fails_with(Exit::Code(75));
    farm.wait_until_idle();
    assert_eq!(farm.lines("runs").len(), 1);
}

#[test]
fn the_result_outlasts_lsfs_memory_of_the_job() {
    let farm = Farm::new();
    let (submitter, pid) = farm.hold("", "x");
    submitter.signal("STOP");
    farm.write("go", "");
    farm.wait_until_idle();
    farm.double("job 1 forget");
    submitter.signal("CONT");
    submitter.wait().succeeds().stdout_is("finished\n");
    assert!(!is_alive(pid));
}
