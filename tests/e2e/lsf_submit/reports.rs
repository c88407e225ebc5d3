//! What went wrong for the users of other programs that drive LSF. Each test names its bug report.

use common::Exit;

use crate::farm::Farm;
use crate::harness::{Sandbox, is_alive};

/// The submitter took the right id if it kills that job, and only that one, when it cannot ask by name.
fn kills_its_own_job(farm: &Farm, options: &str) {
    farm.double("set slots=0 next_id=123");
    let submitter = farm.submit("SHARDYARD_LOG=debug", options, "x");
    submitter.wait_for_stderr("job 123 has the record");
    farm.double("fault bjobs down");
    submitter.signal("TERM");
    submitter.wait().fails_with(Exit::Signal(15));
    assert_eq!((farm.calls("bsub").len(), farm.calls("bkill")), (1, vec![vec!["123".to_owned()]]));
}

/// mlr-org/batchtools#244
#[test]
fn a_number_in_an_esub_notice_is_not_the_id() {
    let farm = Farm::new();
    farm.double("set esub='Job <2048> MB is the default. Job is submitted to <7> project.'");
    kills_its_own_job(&farm, "--queue short");
}

/// radical-cybertools/radical.saga#568
#[test]
fn the_default_queues_wording_is_a_success() {
    kills_its_own_job(&Farm::new(), "");
}

/// DataBiosphere/toil#3097
#[test]
fn please_wait_before_the_id_is_no_reason_to_submit_again() {
    let farm = Farm::new();
    farm.double("fault bsub wait");
    kills_its_own_job(&farm, "");
}

/// equinor/ert#8774 and Xilinx/RapidWright#177
#[test]
fn a_refusal_fails_at_once_in_lsfs_own_words() {
    let farm = Farm::new();
    let ran = farm.sh("lsf-submit run --retries 5 --queue nosuch -- true");
    ran.fails_with(Exit::Unavailable).stderr_has("nosuch: No such queue. Job not submitted.");
    farm.double("fault bsub refuse");
    farm.sh("lsf-submit run -- true").fails_with(Exit::Unavailable).stderr_has("A project is required");
    assert_eq!((farm.calls("bsub").len(), farm.records().len()), (2, 0));
}

/// nextflow-io/nextflow#4799
#[test]
fn any_text_may_name_a_job() {
    let farm = Farm::new();
    farm.double("set flavour=ibm");
    farm.run(&["lsf-submit", "run", "--name", &"synth[top] *[1-9]".repeat(500), "--", "true"]).succeeds();
}

/// hoffmangroup/segway#2
#[test]
fn memory_is_in_the_sites_unit_and_pending_has_an_end() {
    let farm = Farm::new();
    farm.write("etc/lsf.conf", "LSF_UNIT_FOR_LIMITS=GB\n");
    let text =
        "LSF_ENVDIR=$PWD/etc lsf-submit run --memory 4096M --resource 'select[mem>99999999]' --max-pending 2s -- true";
    farm.sh(text).fails_with(Exit::Busy).stderr_has("resource requirements not satisfied");
    let job = farm.show().jobs.pop().unwrap();
    assert_eq!((job.options["M"].as_str(), job.state.as_str()), (Some("4"), "EXIT"));
}

/// BEFH/snakemake-executor-plugin-lsf#14
#[test]
fn a_job_that_is_suspended_for_longer_than_a_lease_is_waited_for() {
    let farm = Farm::new();
    let (submitter, _) = farm.hold("--lease 4s", "x");
    farm.double("job 1 suspend");
    submitter.wait_for_stderr("is suspended");
    farm.wait_for_polls(10);
    farm.double("job 1 resume");
    farm.write("go", "");
    submitter.wait().succeeds().stdout_is("finished\n");
}

/// Snakemake-Profiles/lsf#48 and nextflow-io/nextflow#927
#[test]
fn a_failed_or_partial_answer_from_bjobs_is_no_news() {
    let farm = Farm::new();
    let (submitter, _) = farm.hold("", "x");
    for fault in ["down", "garbage", "omit", "hang"] {
        farm.double(&format!("fault bjobs {fault}"));
        farm.wait_for_polls(if fault == "hang" { 1 } else { 3 });
    }
    farm.write("go", "");
    submitter.wait().succeeds().stdout_is("finished\n");
    assert!(farm.calls("bkill").is_empty());
}

/// galaxyproject/galaxy#7007 and gc3pie/gc3pie#513
#[test]
fn a_job_that_lsf_has_forgotten_is_no_success_and_does_not_disturb_another() {
    let farm = Farm::new();
    let (other, _) = farm.hold("", "other");
    farm.double("set slots=0");
    let forgotten = farm.submit("", "", "forgotten");
    farm.wait_for_state(2, "PEND");
    farm.double("job 2 forget");
    forgotten.wait().fails_with(Exit::Unavailable).stderr_has("LSF has forgotten it");
    farm.write("go", "");
    other.wait().succeeds();
}

/// equinor/ert#7676
#[test]
fn aborting_a_job_that_has_just_ended_is_no_error() {
    let farm = Farm::new();
    farm.double("set slots=0");
    farm.double("fault bjobs down");
    let submitter = farm.submit("", "", "x");
    submitter.wait_for_stderr("still waiting");
    farm.sh("bkill 1").succeeds();
    submitter.signal("TERM");
    submitter.wait().fails_with(Exit::Signal(15)).never_says("cannot kill");
    assert_eq!(farm.calls("bkill").len(), 2);
}

/// OSC/ood_core#69
#[test]
fn a_background_child_does_not_keep_the_job_alive() {
    let text = "lsf-submit run -- sh -c 'sleep 1000 & echo $!'";
    let farm = Farm::new();
    for ran in [farm.sh(text), Sandbox::new().sh(text)] {
        assert!(!is_alive(ran.succeeds().stdout.trim().parse().unwrap()));
    }
    farm.wait_for_state(1, "DONE");
}
