//! Jobs that are held back, killed or lost.

use common::Exit;

use crate::cluster::{Cluster, Event, Phase, on_each_scheduler};
use crate::harness::wait_until;

fn a_refusal_fails_at_once_and_leaves_no_record(farm: &dyn Cluster) {
    let submit = farm.words().programs[0];
    let ran = farm.sh("lsf-submit run --retries 5 --queue nosuch -- echo ran").fails_with(Exit::Unavailable);
    ran.stderr_has(&format!("{submit} refused the job")).stderr_has("nosuch").stdout_is("");
    assert_eq!((farm.count_calls(submit), farm.records().len()), (1, 0));
}

fn a_job_that_pends_too_long_is_withdrawn_with_the_reason(farm: &dyn Cluster) {
    farm.close();
    farm.sh("lsf-submit run --max-pending 2s -- true").fails_with(Exit::Busy).stderr_has(farm.words().closed);
    farm.wait_for_job(1, Phase::Failed);
}

fn a_cancelled_job_is_not_retried_and_has_not_passed_even_if_it_exits_0(farm: &dyn Cluster) {
    let text = "trap 'exit 0' INT TERM; touch ready; while :; do sleep 0.1; done";
    let running = farm.start(&["lsf-submit", "run", "--retries", "2", "--", "sh", "-c", text]);
    farm.wait_for("ready");
    farm.close();
    let pending = farm.submit("", "--retries 2", "x");
    farm.cause(Event::Cancel, farm.wait_for_job(2, Phase::Pending));
    farm.cause(Event::Cancel, farm.wait_for_job(1, Phase::Started));
    let killed = format!("{} killed job", farm.words().title);
    let [running, pending] =
        [running, pending].map(|it| it.wait().stderr_has(&killed).stderr_has(farm.words().cancelled));
    assert!([130, 143].contains(&running.code()) && pending.code() != 0, "{}", running.stderr);
    assert_eq!(farm.jobs().len(), 2);
}

fn retries_cover_a_job_that_dies_without_a_word(farm: &dyn Cluster) {
    let (submitter, pid) = farm.hold("--retries 1", "x");
    farm.cause(Event::Crash, farm.wait_for_job(1, Phase::Started));
    wait_until("it runs again", || farm.lines("x.runs").len() == 2);
    assert!(!farm.runs(pid));
    farm.cause(Event::Crash, farm.wait_for_job(2, Phase::Started));
    submitter.wait().fails_with(Exit::Unavailable).stderr_has("submitting it again").stderr_has("was lost");
    assert_eq!(farm.jobs().len(), 2);
}

fn a_retry_gets_the_piped_input_from_its_start(farm: &dyn Cluster) {
    let job = "head -c 200000 >part; [ -e again ] || { touch again; sleep 600; }; cat part - | cksum";
    let submitter = farm.start_sh(&format!("seq 100000 | lsf-submit run --retries 1 -- sh -c '{job}'"));
    farm.wait_for("again");
    farm.cause(Event::Crash, farm.wait_for_job(1, Phase::Started));
    submitter.wait().succeeds().stdout_is(&farm.sh("seq 100000 | cksum").stdout);
}

fn the_commands_own_failure_is_never_retried(farm: &dyn Cluster) {
    for (end, code) in [("exit 69", 69), ("kill -9 $$", 137)] {
        farm.run(&["lsf-submit", "run", "--retries", "3", "--", "sh", "-c", end]).fails_with(Exit::Code(code));
    }
    assert_eq!(farm.jobs().len(), 2);
}

fn a_requeued_job_is_followed(farm: &dyn Cluster) {
    let (submitter, _) = farm.hold("", "x");
    farm.cause(Event::Requeue, farm.wait_for_job(1, Phase::Started));
    submitter.wait_for_stderr("has started job");
    farm.write("go", "");
    submitter.wait().succeeds().stdout_is("finished\n");
    assert_eq!((farm.lines("x.runs").len(), farm.jobs().len()), (2, 1));
}

fn a_suspended_job_is_waited_for(farm: &dyn Cluster) {
    let (submitter, _) = farm.hold("", "x");
    let id = farm.wait_for_job(1, Phase::Started);
    farm.cause(Event::Suspend, id);
    submitter.wait_for_stderr(&format!("is suspended; waiting for {}", farm.words().title));
    farm.cause(Event::Resume, id);
    farm.write("go", "");
    submitter.wait().succeeds().stdout_is("finished\n");
}

fn a_failed_job_leaves_its_logs_and_no_scratch(farm: &dyn Cluster) {
    farm.script("bin/vivado", r#"echo placed; echo "no room" >"$TMPDIR/vivado.log"; exit 3"#);
    let text = r#"mkdir scratch; SHARDYARD_LOGS=$PWD/logs lsf-submit run --scratch "$PWD/scratch" -- vivado"#;
    farm.sh(text).fails_with(Exit::Code(3));
    let logs = format!("logs/{}-{}.*", farm.words().key, farm.jobs()[0].id);
    farm.sh(&format!("rmdir scratch; cat {logs}")).succeeds().stdout_has("placed").stdout_has("no room");
}

fn an_unfit_host_is_tried_again_and_then_named(farm: &dyn Cluster) {
    let ran = farm.sh("lsf-submit run --retries 1 --min-free 1000T -- echo ran");
    ran.fails_with(Exit::Unavailable).stderr_has("of scratch space").stdout_is("");
    assert_eq!(farm.jobs().len(), 2);
}

fn a_host_that_cannot_run_lsf_submit_is_named_as_the_cause(farm: &dyn Cluster) {
    let ran = farm.sh("SHARDYARD_LSF_PROGRAM=/not/here/lsf-submit lsf-submit run -- true");
    ran.fails_with(Exit::Unavailable).stderr_has("/not/here/lsf-submit").stderr_has("SHARDYARD_LSF_PROGRAM");
}

fn a_working_directory_that_the_cluster_cannot_see_is_an_error(farm: &dyn Cluster) {
    farm.close();
    let submitter = farm.start_sh("mkdir local; cd local; lsf-submit run -- echo ran");
    farm.wait_for_job(1, Phase::Pending);
    farm.sh("mv local elsewhere").succeeds();
    farm.open();
    submitter.wait().fails_with(Exit::Unavailable).stderr_has("cannot see the working directory").stdout_is("");
}

fn a_signal_for_the_command_reaches_it_and_ends_nothing_else(farm: &dyn Cluster) {
    farm.script(
        "tool",
        "trap 'touch told' USR1; echo run >>runs; until [ -e told ]; do sleep 0.1; done; echo finished",
    );
    let submitter = farm.start_sh("exec lsf-submit run --retries 1 -- ./tool");
    farm.wait_for("runs");
    farm.cause(Event::Notify, farm.wait_for_job(1, Phase::Started));
    submitter.wait().succeeds().stdout_is("finished\n");
    assert_eq!(farm.lines("runs").len(), 1);
}

on_each_scheduler!(
    a_signal_for_the_command_reaches_it_and_ends_nothing_else,
    a_refusal_fails_at_once_and_leaves_no_record,
    a_job_that_pends_too_long_is_withdrawn_with_the_reason,
    a_cancelled_job_is_not_retried_and_has_not_passed_even_if_it_exits_0,
    retries_cover_a_job_that_dies_without_a_word,
    a_retry_gets_the_piped_input_from_its_start,
    the_commands_own_failure_is_never_retried,
    a_requeued_job_is_followed,
    a_suspended_job_is_waited_for,
    a_failed_job_leaves_its_logs_and_no_scratch,
    an_unfit_host_is_tried_again_and_then_named,
    a_host_that_cannot_run_lsf_submit_is_named_as_the_cause,
    a_working_directory_that_the_cluster_cannot_see_is_an_error,
);
