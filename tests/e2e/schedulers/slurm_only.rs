//! What is particular to Slurm.

use common::Exit;

use super::reaper::orphan;
use crate::cluster::{Cluster, Phase};
use crate::farm::Farm;
use crate::harness::{Sandbox, programs, wait_until};
use crate::slurm::Slurm;

/// A client gives up on a controller that does not answer after two seconds, and not ten.
const IMPATIENT: &str = "MessageTimeout=2";

#[test]
fn each_option_reaches_the_controller() {
    let Some(slurm) = Slurm::shared(Sandbox::new()) else { return };
    let text = "SHARDYARD_LSF_QUEUE=long SHARDYARD_LSF_SBATCH_ARG=\"--comment 'build 7'\" lsf-submit run --cores 4 \
        --memory 1.5G --walltime 90.5m --resource vivado --name 'synth[top] *' -- sh -c 'scontrol show job $SLURM_JOB_ID'";
    let shown = ["Partition=long", "CPUs/Task=4", "NumNodes=1", "MinMemoryNode=1.50G", "TimeLimit=01:31:00"];
    let more = ["Features=vivado", "Comment=build 7", "JobName=sy-synth_top___-"];
    shown.into_iter().chain(more).fold(slurm.sh(text).succeeds(), |ran, field| ran.stdout_has(field));
}

#[test]
fn what_slurm_cannot_express_is_refused_and_nothing_runs() {
    let Some(slurm) = Slurm::shared(Sandbox::new()) else { return };
    for (options, words) in [
        ("--hooks", "Slurm has no hooks"),
        ("--resource 'select[vivado]'", "LSF's words"),
        ("--bsub-arg=-Pchip", "--bsub-arg is for LSF"),
        ("--mode lsf --sbatch-arg=-Achip", "--sbatch-arg is for Slurm"),
        ("--sbatch-arg=--job=x", "would hide the job"),
        ("--sbatch-arg=-HW", "would hide the job"),
        ("--sbatch-arg=--array=1-9", "would hide the job"),
        ("--sbatch-arg chip", "for the script"),
    ] {
        for command in [format!("run {options} -- echo ran"), format!("shim shims vivado {options}")] {
            slurm.sh(&format!("lsf-submit {command}")).fails_with(Exit::Usage).stderr_has(words).stdout_is("");
        }
    }
    for name in ["SHARDYARD_LSF_BSUB_ARG", "SHARDYARD_LSF_HOOKS", "SBATCH_ARRAY_INX", "SLURM_CLUSTERS"] {
        slurm.sh(&format!("{name}=1 lsf-submit run -- true")).fails_with(Exit::Usage).stderr_has(name);
    }
    slurm.sh("lsf-submit shim shims squeue").fails_with(Exit::Usage);
    assert!(slurm.calls("sbatch").is_empty() && slurm.records().is_empty() && !slurm.exists("shims"));

    for (options, words) in [
        ("--resource nosuch", "Invalid feature specification"),
        ("--sbatch-arg=--licenses=nosuch", "Invalid license specification"),
        ("--sbatch-arg=--nosuch", "unrecognized option"),
        ("--sbatch-arg=--hold --sbatch-arg=stray", "Script arguments not permitted"),
    ] {
        let ran = slurm.sh(&format!("lsf-submit run {options} -- true")).fails_with(Exit::Unavailable);
        ran.stderr_has("sbatch refused the job").stderr_has(words);
    }
    // Where no scheduler is used, none of it matters. `auto` never means Slurm.
    slurm.sh("lsf-submit run --mode auto --hooks --sbatch-arg=-Achip -- true").succeeds();
    assert!(slurm.jobs().is_empty());
}

#[test]
fn stray_variables_neither_hide_the_job_nor_change_its_environment() {
    let Some(slurm) = Slurm::shared(Sandbox::new()) else { return };
    let stray = "export SBATCH_EXPORT=NONE SBATCH_WAIT=1 SBATCH_JOB_NAME=x SBATCH_ERROR=stray SQUEUE_PARTITION=long \
        SQUEUE_FORMAT=%j SCANCEL_PARTITION=long SCANCEL_INTERACTIVE=true ENVIRONMENT=staging;";
    // Newer releases also tell MPI's launchers how to use Slurm.
    let show = "sh -c 'env | grep -v -e ^SLURM -e ^SHARDYARD -e ^HOSTNAME= -e ^_= -e ^SHLVL= \
        -e HYDRA_ -e _MCA_plm_slurm_ | sort'";
    let here = slurm.sh(&format!("{stray} {show}")).succeeds();
    slurm.sh(&format!("{stray} lsf-submit run -- {show}")).succeeds().stdout_is(&here.stdout);
    slurm.close();
    let submitter = slurm.submit(stray, "", "x");
    submitter.wait_for_stderr("PartitionDown");
    submitter.signal("TERM");
    submitter.wait().fails_with(Exit::Signal(15));
    assert!(slurm.jobs()[1].is_over() && !slurm.exists("stray"));
}

/// Only the job's output tells this from a lost host, so Slurm must write that to the right file whatever its name.
#[test]
fn a_kill_for_memory_is_named_and_not_retried() {
    let Some(slurm) = Slurm::shared(Sandbox::new()) else { return };
    let hog = r#"python3 -c 'import time; held = b"x" * (100 << 20); time.sleep(600)'"#;
    let start = |root| {
        let run = format!("SHARDYARD_ROOT=$PWD/'{root}' lsf-submit run --memory 60M --retries 2 -- {hog}");
        slurm.start_sh(&format!("mkdir '{root}'; {run}"))
    };
    for submitter in ["a %j", r"b\%j"].map(start) {
        submitter.wait().fails_with(Exit::Code(137)).stderr_has("OUT_OF_MEMORY").stderr_has("exceeded memory limit");
    }
    assert_eq!(slurm.jobs().len(), 2);
}

#[test]
fn a_lost_node_is_retried_and_a_time_limit_is_not() {
    let Some(slurm) = Slurm::own(Sandbox::new(), &["JobRequeue=0"]) else { return };
    let (submitter, _) = slurm.hold("--retries 2 --walltime 1h", "x");
    slurm.administer("scontrol update NodeName=node1 State=DOWN Reason=test");
    submitter.wait_for_stderr("NODE_FAIL");
    // The node may have come back by itself.
    slurm.sh("scontrol update NodeName=node1 State=RESUME");
    wait_until("it runs again", || slurm.lines("x.runs").len() == 2);
    // The controller looks at the limits every 30 seconds.
    slurm.administer("scontrol update JobId=2 EndTime=now+2");
    submitter.wait().fails_with(Exit::Code(143)).stderr_has("Slurm killed job 2 on node1: TIMEOUT");
    assert_eq!(slurm.jobs().len(), 2);
}

#[test]
fn a_job_whose_node_dies_ends_its_submitter() {
    let Some(slurm) = Slurm::own(Sandbox::new(), &["JobRequeue=0", "SlurmdTimeout=6", IMPATIENT]) else { return };
    let (submitter, _) = slurm.hold("", "x");
    slurm.daemons.order("kill-node");
    submitter.wait().fails_with(Exit::Unavailable).stderr_has("was lost with its host: NODE_FAIL");
}

#[test]
fn a_job_submitted_from_within_a_job_has_its_own_variables() {
    let Some(slurm) = Slurm::shared(Sandbox::new()) else { return };
    slurm.script("outer", "echo $SLURM_MEM_PER_NODE >outer.memory; lsf-submit run -- env >inner.env");
    let options = "--wait --output=outer.log --array=3 --mem=5G --cpus-per-task=2 --ntasks-per-node=2";
    slurm.administer(&format!("SLURM_MPI_TYPE=none sbatch {options} outer || {{ cat outer.log; false; }}"));
    assert_eq!(slurm.read("outer.memory"), "5120\n");
    let inner = slurm.sh("cat inner.env").stdout_has("SLURM_MEM_PER_CPU=1000\n").stdout_has("SLURM_MPI_TYPE=none\n");
    for outer in ["SLURM_MEM_PER_NODE", "SLURM_CPUS_PER_TASK", "SLURM_NTASKS_PER_NODE", "SLURM_ARRAY_TASK_ID"] {
        assert!(!inner.stdout.contains(outer), "{outer} is inherited");
    }
}

#[test]
fn a_dead_controller_kills_nothing_and_never_turns_into_a_local_run() {
    let Some(slurm) = Slurm::own(Sandbox::new(), &[IMPATIENT]) else { return };
    let (submitter, pid) = slurm.hold("--retries 1", "x");
    slurm.close();
    orphan(&slurm, "", "dead");
    slurm.daemons.order("stop-controller");
    let refused = slurm.start_sh("SHARDYARD_LSF_TIMEOUT=5s lsf-submit run -- echo ran");
    slurm.sh("orphan-reaper").fails_with(Exit::Unavailable).stderr_has("Unable to contact").stdout_is("");
    refused.wait().fails_with(Exit::Unavailable).stderr_has("sbatch gave no job id").stdout_is("");
    submitter.wait_for_stderr("still waiting");
    assert!(slurm.runs(pid) && slurm.calls("scancel").is_empty());

    // The result needs no controller, and a submission waits for one.
    slurm.write("go", "");
    submitter.wait().succeeds().stdout_is("finished\n");
    let patient = slurm.start_sh("SHARDYARD_LSF_TIMEOUT=3m lsf-submit run --queue long -- echo ran");
    patient.wait_for_stderr("waiting for Slurm");
    slurm.daemons.order("start-controller");
    patient.wait().succeeds().stdout_is("ran\n");
}

#[test]
fn a_job_that_a_stalled_controller_made_after_sbatch_gave_up_runs_once() {
    let Some(slurm) = Slurm::own(Sandbox::new(), &[IMPATIENT]) else { return };
    slurm.daemons.order("freeze-controller");
    let submitter = slurm.start_sh("SHARDYARD_LSF_TIMEOUT=3m lsf-submit run -- sh -c 'echo run >>runs; echo made'");
    submitter.wait_for_stderr("Socket timed out");
    slurm.daemons.order("thaw-controller");
    submitter.wait().succeeds().stdout_is("made\n");
    slurm.wait_until_all_are_over();
    assert_eq!(slurm.lines("runs").len(), 1);
}

#[test]
fn under_one_root_each_schedulers_ids_stay_its_own() {
    let Some(slurm) = Slurm::own(Sandbox::new(), &[]) else { return };
    let lsf = Farm::on(Sandbox::new().with("SHARDYARD_ROOT", slurm.var("SHARDYARD_ROOT")));
    slurm.close();
    lsf.close();
    // Job 1 is dead on Slurm and alive on LSF, and job 2 the other way round.
    orphan(&slurm, "", "dead");
    let _live = [super::reaper::pending(&lsf, "", "live"), super::reaper::pending(&slurm, "", "live")];
    orphan(&lsf, "", "dead");
    let phases = |cluster: &dyn Cluster| cluster.jobs().iter().map(|job| (job.id, job.phase)).collect::<Vec<_>>();

    // This machine has no LSF, which is an error unless it says that it is for Slurm.
    slurm
        .sh("SHARDYARD_LSF_MODE= orphan-reaper --dry-run")
        .fails_with(Exit::Unavailable)
        .stderr_has("cannot run bjobs");
    slurm.sh("orphan-reaper --dry-run").succeeds().stdout_has("Slurm job 1 ").never_says("LSF");
    let both = format!("PATH=$PATH:{:?} LSF_DOUBLE={:?} orphan-reaper", lsf.var("PATH"), lsf.var("LSF_DOUBLE"));
    slurm.sh(&both).succeeds().stdout_has("stopped Slurm job 1 ").stdout_has("stopped LSF job 2 ");
    assert_eq!(phases(&slurm), [(1, Phase::Failed), (2, Phase::Pending)]);
    assert_eq!(phases(&lsf), [(1, Phase::Pending), (2, Phase::Failed)]);
}

#[test]
fn an_ordinary_user_follows_a_job_in_a_hidden_partition_and_cannot_reap_anothers() {
    let Some(slurm) = Slurm::shared(Sandbox::new()) else { return };
    // The checkout may be closed to other users.
    slurm.sh(&format!("chmod 777 . root; cp {0:?}/lsf-submit {0:?}/orphan-reaper bin", programs())).succeeds();
    let as_nobody = "exec setpriv --reuid 65534 --regid 65534 --clear-groups";
    let held = "--queue hidden --sbatch-arg=--hold";
    let mut theirs = slurm.start_sh(&format!("{as_nobody} lsf-submit run {held} -- true"));
    theirs.wait_for_stderr("is pending: JobHeldUser");
    slurm.sh(&format!("{as_nobody} lsf-submit run -- id -u")).succeeds().stdout_is("65534\n");
    slurm.close();
    orphan(&slurm, "", "ours");
    slurm.sh(&format!("{as_nobody} orphan-reaper 2>&1")).succeeds().stdout_is("");
    assert_eq!(slurm.jobs()[1].phase, Phase::Pending);
    theirs.kill();
    theirs.wait();
    assert_eq!(slurm.sh("orphan-reaper").succeeds().stdout.matches("stopped Slurm job").count(), 2);
}

#[test]
fn a_full_queue_is_waited_for_in_slurms_words() {
    // This leaves room for no job at all.
    let Some(slurm) = Slurm::own(Sandbox::new(), &["MaxJobCount=1"]) else { return };
    let submitter = slurm.start_sh("SHARDYARD_LSF_TIMEOUT=2s exec lsf-submit run -- echo made");
    submitter.wait_for_stderr("sleeping and retrying");
    submitter.signal("TERM");
    submitter.wait().fails_with(Exit::Signal(15));
    let ran = slurm.sh("SHARDYARD_LSF_TIMEOUT=2s lsf-submit run --max-pending 1s -- echo made");
    ran.fails_with(Exit::Busy).stderr_has("no room in the queue").stdout_is("");
}
