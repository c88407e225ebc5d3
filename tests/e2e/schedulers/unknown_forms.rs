//! Answers that no scheduler here gives: the real ones, rewritten on their way.

use common::Exit;

use super::reaper::orphan;
use crate::cluster::{Cluster, Event, Phase, on_each_scheduler};
use crate::harness::{Sandbox, wait_until};
use crate::slurm::Slurm;

/// Sends each listing through the sed script `edits`. Gives shell text that puts this first on PATH.
fn rewrite_listings(farm: &dyn Cluster, edits: &str) -> &'static str {
    let program = farm.words().programs[1];
    let real = farm.sh(&format!("mkdir rewriting; command -v {program}")).succeeds().stdout;
    farm.write("edits", edits);
    let text = format!("{} \"$@\" | sed -E -f {:?}", real.trim(), farm.path("edits"));
    farm.script(&format!("rewriting/{program}"), &text);
    "PATH=$PWD/rewriting:$PATH"
}

fn version(farm: &dyn Cluster) -> String {
    farm.sh(&format!("{} -V 2>&1", farm.words().programs[1])).succeeds().stdout.trim().to_owned()
}

fn an_unknown_state_is_doubt_about_that_job_alone(farm: &dyn Cluster) {
    let path = rewrite_listings(farm, "/sy-strange-/s/[A-Z]+/DREAMING/");
    let strange = farm.submit(path, "--retries 1 --max-pending 1h", "strange");
    strange.wait_for_stderr("\"DREAMING\" is not one that we know");
    farm.pid_of("strange");
    farm.close();
    let cancelled = farm.submit(path, "", "cancelled");
    farm.cause(Event::Cancel, farm.wait_for_job(2, Phase::Pending));
    cancelled.wait().stderr_has("killed job").never_says("DREAMING");
    orphan(farm, "", "dead");
    farm.sh(&format!("{path} orphan-reaper")).succeeds().stdout_has("sy-dead-");
    farm.write("go", "");
    let ran = strange.wait().succeeds().stdout_is("finished\n");
    ran.stderr_has(&format!("this is {}, and shardyard knows", version(farm)));
    assert_eq!(farm.jobs().len(), 3);
}

fn a_listing_of_an_unknown_form_names_the_releases_and_ends_nothing(farm: &dyn Cluster) {
    let path = rewrite_listings(farm, "s/^[0-9]/job=&/");
    farm.close();
    orphan(farm, "", "dead");
    let ran = farm.sh(&format!("{path} orphan-reaper")).fails_with(Exit::Unavailable);
    ran.stderr_has(&format!("this is {}, and shardyard knows", version(farm)));
    assert_eq!(farm.jobs()[0].phase, Phase::Pending);
}

on_each_scheduler!(
    an_unknown_state_is_doubt_about_that_job_alone,
    a_listing_of_an_unknown_form_names_the_releases_and_ends_nothing,
);

#[test]
fn to_slurm_a_revoked_or_expediting_job_is_alive() {
    for state in ["REVOKED", "EXPEDITING"] {
        let Some(slurm) = Slurm::shared(Sandbox::new()) else { return };
        let path = rewrite_listings(&slurm, &format!("s/RUNNING/{state}/"));
        let (submitter, _) = (slurm.submit(path, "--retries 1", "x"), slurm.pid_of("x"));
        let calls = slurm.calls("squeue").len();
        wait_until("squeue is asked again", || slurm.calls("squeue").len() >= calls + 4);
        slurm.write("go", "");
        submitter.wait().succeeds().stdout_is("finished\n").never_says(state);
        assert_eq!((slurm.jobs().len(), slurm.calls("scancel").len()), (1, 0));
    }
}
