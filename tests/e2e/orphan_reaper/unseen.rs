//! Processes that the reaper's user cannot see into.

use crate::harness::Sandbox;

#[test]
fn a_record_stays_while_a_process_that_cannot_be_read_may_be_its_own() {
    for mount in [":", "mount -o remount,hidepid=2 /proc"] {
        let ci = Sandbox::new().in_build("soc", "7");
        let step = "closed/sleep 1000 & echo $! >daemon; echo $PPID >guardian; wait";
        ci.write("shardyard.toml", format!("[[stage]]\nname = 'synth'\nstep = '{step}'\n"));
        let text = format!(
            "{mount}; $a shard-plan make >&2; $a shard-plan run synth-1 >&2 & await guardian
            until grep -qs sleep /proc/$(cat daemon)/comm; do sleep 0.01; done; kill_both $! $(cat guardian)
            $a orphan-reaper; lives daemon; ls root/jobs/*/job.json | wc -l
            orphan-reaper | grep -c 'stopped shard'; lives daemon || echo stopped; ls root/jobs/*/job.json | wc -l"
        );
        let Some(ran) = ci.on_own_machine(&["shard-plan", "orphan-reaper"], &text) else { return };
        ran.succeeds().stdout_is("1\n1\nstopped\n0\n");
    }
}
