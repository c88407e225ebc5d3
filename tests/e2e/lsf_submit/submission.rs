//! What bsub is told, and what follows when it fails.

use common::Exit;

use crate::farm::Farm;

const COUNT: &str = "lsf-submit run -- sh -c 'echo run >>runs; echo made'";

#[test]
fn options_and_their_variables_reach_both_kinds_of_lsf() {
    let farm = Farm::new();
    let text = "SHARDYARD_LSF_QUEUE=long SHARDYARD_LSF_CORES=8 SHARDYARD_LSF_BSUB_ARG=\"-Jd 'build 7'\" \
        lsf-submit run --cores 4 --memory 2G --walltime 90.5m --resource 'select[vivado]' -- true";
    for (flavour, memory) in [("volclava", "2048"), ("ibm", "2048MB")] {
        farm.double(&format!("set flavour={flavour}"));
        farm.sh(text).succeeds();
        let options = farm.show().jobs.pop().unwrap().options;
        let resources = format!("select[vivado] rusage[mem={memory}] span[hosts=1]");
        let told = ["q", "n", "M", "W", "R", "Jd"].map(|flag| options[flag].as_str().unwrap().to_owned());
        assert_eq!(told, ["long", "4", memory, "91", &resources, "build 7"]);
    }
}

#[test]
fn wrong_usage_submits_nothing() {
    let farm = Farm::new();
    for options in [
        "--memory 16000",
        "--cores 0",
        "--mode remote",
        "--walltime soon",
        "--bsub-arg=-K",
        "--bsub-arg=-Jx",
        "--bsub-arg chip",
    ] {
        farm.sh(&format!("lsf-submit run {options} -- true")).fails_with(Exit::Usage);
    }
    farm.sh("lsf-submit run").fails_with(Exit::Usage);
    farm.sh("SHARDYARD_LSF_RETRIES=x lsf-submit run -- true")
        .fails_with(Exit::Usage)
        .stderr_has("SHARDYARD_LSF_RETRIES");
    farm.sh("SHARDYARD_ROOT=unmounted lsf-submit run -- true").fails_with(Exit::Unavailable);
    assert!(farm.calls("bsub").is_empty() && !farm.exists("unmounted"));
}

#[test]
fn an_unreachable_cluster_never_turns_into_a_local_run() {
    let farm = Farm::new();
    for (fault, words) in [("down", "Connection refused by server"), ("hang", "timed out"), ("garbage", "503")] {
        farm.double(&format!("fault bsub {fault}"));
        let timeout = if fault == "hang" { "1s" } else { "5s" };
        farm.sh(&format!("SHARDYARD_LSF_TIMEOUT={timeout} {COUNT}")).fails_with(Exit::Unavailable).stderr_has(words);
    }
    assert!(!farm.exists("runs"));
}

#[test]
fn a_cluster_that_comes_back_takes_the_job() {
    let farm = Farm::new();
    farm.double("fault bsub down 2");
    farm.sh(COUNT).succeeds().stdout_is("made\n").stderr_has("waiting for LSF");
}

#[test]
fn a_bsub_that_fails_after_the_job_was_accepted_does_not_run_it_twice() {
    let farm = Farm::new();
    farm.double("fault bsub ghost 1");
    farm.sh(COUNT).succeeds().stdout_is("made\n");
    assert_eq!((farm.lines("runs").len(), farm.show().jobs.len()), (1, 1));
}

#[test]
fn of_two_jobs_for_one_command_one_runs_it() {
    let farm = Farm::new();
    farm.double("set slots=0");
    farm.double("fault bsub ghost 1");
    // The first answer is given before the stalled daemon has made the job.
    farm.script("blind/bjobs", r#"rm "$0"; echo 'No job found' >&2; exit 254"#);
    let job = farm.start_sh(&format!("PATH=$PWD/blind:$PATH {COUNT}"));
    farm.wait_for_state(1, "PEND");
    farm.wait_for_state(2, "PEND");
    farm.double("set slots=2");
    job.wait().succeeds().stdout_is("made\n");
    farm.wait_until_idle();
    assert_eq!(farm.lines("runs").len(), 1);
}
