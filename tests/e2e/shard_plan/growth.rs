//! Nothing asks more of the storage than its job needs. Calls are counted by strace.

use common::Exit;

use super::{held, planned, project, report, statuses};
use crate::harness::{Sandbox, have, wait_until};

const STRACE: &str = "strace -fqqqy -o trace -e trace=%file,%desc";

/// The traced calls that name something in the root, by its path or by a descriptor.
fn calls_on_the_root(ci: &Sandbox) -> usize {
    ci.lines("trace").iter().filter(|line| line.contains(ci.var("SHARDYARD_ROOT"))).count()
}

fn count_calls(ci: &Sandbox, command: &str) -> usize {
    ci.sh(&format!("{STRACE} {command}")).succeeds();
    calls_on_the_root(ci)
}

/// The steps `s1` to `s<count>`, each of which needs the stage that `need` numbers.
fn steps(count: usize, need: fn(usize) -> usize) -> String {
    (1..=count).map(|at| format!("[[stage]]\nname = 's{at}'\nstep = 'true'\nneeds = ['s{}']\n", need(at))).collect()
}

const FIRST: &str = "[[stage]]\nname = 's0'\n";

#[test]
fn each_stage_of_a_chain_costs_an_agent_the_same() {
    if !have("strace") {
        return;
    }
    let [few, many] = [4, 40].map(|count| {
        let ci = planned("a", &format!("{FIRST}{}", steps(count - 1, |at| at - 1)));
        ci.sh(&format!("{STRACE} shard-plan work; timing-merge report")).succeeds();
        // How often a run looks for a cancellation, and renews its leases, depends on time.
        ci.lines("trace").iter().filter(|line| line.contains("/results") || line.contains("/queue")).count()
    });
    assert!(many < 13 * few, "{few} calls for 4 stages, {many} for 40");
}

#[test]
fn an_idle_agent_looks_once_for_all_stages_that_wait() {
    if !have("strace") {
        return;
    }
    for need in [(|_| 0) as fn(usize) -> usize, |at| at - 1] {
        let ci = planned("a", &format!("{FIRST}{}", steps(200, need)));
        ci.write("hold.a", "");
        let mut first = ci.start_sh("exec shard-plan run s0");
        held(&ci, "a");
        let agent = ci.start_sh(&format!("exec {STRACE},clock_nanosleep shard-plan work --stage 's[1-9]*'"));
        let looks =
            || ci.lines("trace").iter().filter(|it| it.contains("/7/reruns\"") && it.contains("O_DIRECTORY")).count();
        wait_until("the agent has looked a few times", || looks() >= 10);
        let (calls, looks) = (calls_on_the_root(&ci), looks());
        assert!(calls < 100 * looks && looks < 30, "{calls} calls in {looks} looks");

        // It still notices that what it waits for is dead.
        first.kill();
        if need(2) == 1 {
            ci.sh("shard-plan cancel").succeeds();
        }
        agent.wait().fails_with(Exit::Cancelled);
    }
}

#[test]
fn a_failure_skips_all_that_follows_it_however_far_behind() {
    let ci = planned("a", &format!("{FIRST}{}", steps(3, |at| at - 1)));
    ci.write("hold.a", "");
    ci.write("fail.a", "");
    let agent = ci.start_sh("exec shard-plan work --stage s3");
    let first = ci.start_sh("exec shard-plan run s0");
    agent.wait_for_stderr("waiting for s2-1, which s3 needs");
    ci.sh("rm hold.a").succeeds();
    first.wait().fails_with(Exit::No);
    agent.wait().fails_with(Exit::Cancelled).stderr_has("s3 is skipped: it needs s2");
    ci.sh("shard-plan run s3").fails_with(Exit::Cancelled);
    assert_eq!(
        statuses(&report(&ci, Exit::No)["shards"]),
        "s0-1 failed, s1-1 cancelled, s2-1 cancelled, s3-1 cancelled"
    );
}

#[test]
fn resolve_stops_at_the_newest_build_that_answers() {
    if !have("strace") {
        return;
    }
    let ci = Sandbox::new().in_build("soc", "1");
    let publish = |build: usize| {
        let zip = format!("root/artifacts/ci_runs/soc/{build}/zips/default/A.zip");
        ci.write(&zip, "zip");
        ci.write(&format!("{zip}.READY"), "");
    };
    let [few, many] = [1..=20, 21..=200].map(|builds| {
        builds.for_each(publish);
        count_calls(&ci, "bitstream-handoff resolve --board A")
    });
    assert_eq!(few, many);
    ci.write("root/artifacts/ci_runs/soc/300", "a file is no build");
    ci.sh("bitstream-handoff resolve --board A").succeeds().stdout_has("/200/");
    ci.sh("cd root/artifacts/ci_runs/soc; mv 200/zips/default/A.zip.READY 200/zips/default/B.zip.READY").succeeds();
    ci.sh("bitstream-handoff resolve --board A").fails_with(Exit::Older).stdout_has("/199/");
}

#[test]
fn status_reads_no_test_of_a_build_whose_shards_have_ended_and_nothing_twice() {
    if !have("strace") {
        return;
    }
    let ci = project("a b", "");
    ci.sh("shard-plan make --shards 2; shard-plan run --all").succeeds();
    ci.sh("export SHARDYARD_BUILD=8; shard-plan make; shard-plan work").succeeds();
    let reads = |what: &str| ci.lines("trace").iter().filter(|it| it.contains("/soc/") && it.contains(what)).count();
    count_calls(&ci, "timing-merge status");
    assert!(reads("/8/plans/") > 0 && ci.lines("trace").iter().all(|it| !it.contains("/7/") || !it.contains(".jsonl")));
    count_calls(&ci, "timing-merge status");
    assert_eq!([reads("/plans"), reads("/results"), reads("/queue")], [0; 3]);
}
