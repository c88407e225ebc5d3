//! pre-exec, post-exec, scratch space and logs.

use common::Exit;

use crate::farm::Farm;
use crate::harness::{Sandbox, programs};

fn with_queue_hooks() -> Farm {
    let (farm, program) = (Farm::new(), programs().join("lsf-submit"));
    farm.double(&format!("set pre_exec='{0} pre-exec' post_exec='{0} post-exec'", program.display()));
    farm
}

#[test]
fn a_queues_hooks_are_harmless_for_other_jobs_even_those_that_ours_submit() {
    let farm = with_queue_hooks();
    farm.sh("SHARDYARD_ROOT=/unmounted SHARDYARD_LSF_MIN_FREE=1000T bsub -o /dev/null touch stranger").succeeds();
    // The child runs on the same host all through its parent's post-exec.
    farm.write("child.sh", "touch started; until [ -e go ]; do sleep 0.1; done; touch child");
    farm.write("parent.sh", "bsub -o /dev/null sh child.sh; until [ -e started ]; do sleep 0.1; done");
    farm.sh("lsf-submit run -- sh parent.sh").succeeds();
    farm.wait_until("only the child runs", |shown| shown.busy <= 1);
    farm.write("go", "");
    farm.wait_until_idle();
    assert!(farm.exists("stranger") && farm.exists("child"));
}

#[test]
fn pre_exec_turns_a_host_down_until_it_has_the_scratch_space() {
    let farm = Farm::new();
    let submitter = farm.start_sh(r#"lsf-submit run --hooks --scratch "$PWD/scratch" -- sh -c 'echo "$TMPDIR"'"#);
    farm.wait_until("pre-exec has refused", |_| farm.sh("ls root/jobs/*/refused.*").status.success());
    farm.sh("mkdir scratch").succeeds();
    submitter.wait().succeeds().stdout_has("/scratch/shardyard-");
    farm.sh("rmdir scratch").succeeds();
}

#[test]
fn when_no_host_will_do_the_job_ends_with_the_reason() {
    for (farm, hooks) in [(with_queue_hooks(), ""), (Farm::new(), "--hooks"), (Farm::new(), "")] {
        let ran = farm.sh(&format!("lsf-submit run {hooks} --min-free 1000T -- echo ran"));
        ran.fails_with(Exit::Unavailable).stderr_has("of scratch space").stdout_is("");
    }
}

#[test]
fn pre_exec_sends_a_job_back_from_a_host_that_lacks_the_storage() {
    let ci = Sandbox::new();
    let id = "0".repeat(32);
    let hook = format!("LSB_JOBNAME=sy-x-{id} SHARDYARD_LSF_RECORD=$PWD/root/jobs/{id} lsf-submit pre-exec");
    ci.sh(&hook).fails_with(Exit::Busy).stderr_has("cannot see the job's record");
    // With the storage there, no other host will do better.
    ci.sh(&format!("mkdir root/jobs; {hook}")).fails_with(Exit::Code(99));
    ci.sh("lsf-submit pre-exec; lsf-submit post-exec").succeeds();
    ci.sh("SHARDYARD_ROOT=unmounted lsf-submit pre-exec").fails_with(Exit::Unavailable);
}

#[test]
fn post_exec_keeps_the_logs_and_clears_the_scratch_of_a_job_that_was_killed_outright() {
    let farm = Farm::new();
    let tool = r#"echo "ERROR: [Place 30-99] no room" >"$TMPDIR/vivado.log"; touch ready; exec sleep 1000"#;
    let text = format!(
        r#"mkdir scratch; SHARDYARD_LOGS=$PWD/logs lsf-submit run --hooks --scratch "$PWD/scratch" -- sh -c '{tool}'"#
    );
    let submitter = farm.start_sh(&text);
    farm.wait_for("ready");
    farm.sh("bkill -s KILL 1").succeeds();
    assert_ne!(submitter.wait().code(), 0);
    farm.wait_until_idle();
    farm.sh("rmdir scratch; cat logs/lsf-1.*").succeeds().stdout_has("no room");
}

#[test]
fn only_a_failed_jobs_output_is_kept() {
    let farm = Farm::new();
    let run = |end| farm.sh(&format!("SHARDYARD_LOGS=$PWD/logs lsf-submit run -- sh -c 'echo pla\"\"ced; {end}'"));
    run("true").succeeds();
    farm.wait_until_idle();
    assert!(!farm.exists("logs"));
    farm.sh("grep -r placed root").fails_with(Exit::No);
    run("exit 3").fails_with(Exit::Code(3));
    assert_eq!(farm.read("logs/lsf-2.run.1.stdout.log"), "placed\n");
}

#[test]
fn a_failed_shards_report_shows_its_jobs_logs() {
    let farm = Farm::new();
    farm.script("bin/vivado", r#"echo "ERROR: [Place 30-99] no room" >"$TMPDIR/vivado.log"; exit 1"#);
    farm.write("shardyard.toml", "[[stage]]\nname = 'synth'\nstep = 'lsf-submit run --scratch \"$PWD\" -- vivado'\n");
    farm.sh("shard-plan make; shard-plan run synth-1").fails_with(Exit::No);
    farm.sh("timing-merge report").fails_with(Exit::No).stdout_has("lsf-1.").stdout_has("[Place 30-99] no room");
}
