//! `outputs`, `always`, and variables in paths.

use common::Exit;

use super::{held, planned, project, report, statuses, take_ran};
use crate::harness::{Sandbox, wait_until};

/// Each test leaves `<test>.cov`. The stage `combine` consumes those, and `ship` needs it.
fn pipeline() -> Sandbox {
    let config = "[[stage]]\nname = 'unit'\nshards = 2\noutputs = ['*.cov']\ncommand = 'covered'\n\
                  [[stage]]\nname = 'combine'\nneeds = ['unit']\nalways = true\nstep = 'combine'\n\
                  [[stage]]\nname = 'ship'\nneeds = ['combine']\nstep = 'echo ship >>ran'";
    let ci = planned("a b c d", config);
    ci.script("bin/covered", r#"echo "$SHARDYARD_TEST$MARK" >"$SHARDYARD_TEST.cov"; one-test"#);
    ci.script(
        "bin/combine",
        r#"echo combine >>ran; find "$SHARDYARD_INPUTS" -mindepth 2 -name '*.cov' -exec cat {} ';' -delete | sort | xargs >combined"#,
    );
    ci
}

#[test]
fn a_failure_is_gathered_and_passed_on_and_a_rerun_gathers_again() {
    for how in ["run --all --jobs 1", "work"] {
        let ci = pipeline();
        ci.write("stale.cov", "of an earlier build\n");
        ci.sh(&format!("touch fail.b; shard-plan {how}"))
            .fails_with(Exit::No)
            .stderr_has("ship is skipped: it needs unit");
        assert_eq!((ci.read("combined"), take_ran(&ci)), ("a b c d\n".into(), "a b c combine d".into()));
        let shards = statuses(&report(&ci, Exit::No)["shards"]);
        assert!(shards.ends_with("combine-1 passed, ship-1 cancelled"), "{shards}");

        ci.sh("rm fail.b; shard-plan rerun --stage unit").succeeds().stdout_has("its needs run again");
        ci.sh(&format!("MARK=2 shard-plan {how}")).succeeds();
        let combined = ci.read("combined");
        assert!(combined.contains("b2") && combined.replace('2', "") == "a b c d\n", "{combined}");
        assert!(take_ran(&ci).contains("combine"));
        report(&ci, Exit::Done);
        ci.sh("find root -name gathered").stdout_is("");
    }
}

#[test]
fn what_was_gathered_before_a_need_ran_again_is_not_green() {
    let ci = pipeline();
    ci.sh("shard-plan run unit-1; shard-plan run combine-1").succeeds().stderr_has("goes ahead without unit-2");
    ci.sh("shard-plan run unit-2; shard-plan run ship-1").fails_with(Exit::Cancelled);
    ci.sh("timing-merge report").fails_with(Exit::No).stdout_has("must run again, since unit");
    ci.sh("shard-plan run combine-1; shard-plan run ship-1; timing-merge report").succeeds();
    assert_eq!(ci.read("combined"), "a b c d\n");
}

#[test]
fn an_agent_gathers_once_the_last_need_has_ended_or_died() {
    let ci = pipeline();
    ci.sh("shard-plan run unit-1; touch hold.a hold.b hold.c hold.d").succeeds();
    let first = super::shards(&ci)[1][0].clone();
    let mut shard = ci.start_sh("exec shard-plan run unit-2");
    held(&ci, &first);
    let agent = ci.start_sh("exec shard-plan work --stage combine --stage ship");
    agent.wait_for_stderr("waiting for unit-2");
    assert!(!ci.exists("combined"));
    shard.kill();
    agent.wait().fails_with(Exit::Cancelled).stderr_has("ship is skipped");
    assert_eq!(ci.read("combined").split_whitespace().count(), 2);
    report(&ci, Exit::No);
}

#[test]
fn a_death_further_up_the_needs_keeps_no_agent_waiting() {
    let config = "[[stage]]\nname = 'unit'\n[[stage]]\nname = 'next'\nneeds = ['unit']\nstep = 'false'\n\
                  [[stage]]\nname = 'last'\nneeds = ['next']\nalways = true\nstep = 'echo last >>ran'";
    let ci = planned("a", config);
    let mut shard = ci.start_sh("touch hold.a; exec shard-plan run unit-1");
    held(&ci, "a");
    shard.kill();
    ci.sh("shard-plan work --stage last").succeeds();
    assert_eq!(take_ran(&ci), "a last");
}

#[test]
fn the_outputs_of_an_agent_that_died_are_made_again() {
    let ci = pipeline();
    let mut agent = ci.start_sh("touch hold.c; exec shard-plan work --stage unit");
    held(&ci, "c");
    agent.kill();
    wait_until("the test is gone", || !crate::harness::is_alive(held(&ci, "c")));
    ci.sh("rm hold.c *.cov; shard-plan work; timing-merge report").succeeds();
    assert_eq!(ci.read("combined"), "a b c d\n");
}

#[test]
fn outputs_keep_their_names_and_modes_and_all_that_is_stored_can_travel() {
    let config = "[[stage]]\nname = 'make'\nstep = 'make-all'\nlogs = ['sim_*.log']\n\
                  outputs = ['out', '$SCRATCH/${SHARDYARD_SHARD}/*.bit']\n\
                  [[stage]]\nname = 'use'\nneeds = ['make']\nalways = true\nretries = 1\nstep = 'use-all'";
    let ci = planned("", config);
    let scratch = ci.path("scratch [1]").display().to_string();
    let ci = ci.with("SCRATCH", &scratch);
    ci.script(
        "bin/make-all",
        r#"mkdir -p out/a:b "$SCRATCH/make-1"; echo 1 >'out/a:b/x?'; echo 2 >'out/a:b/x_'; echo 3 >out/.hidden
echo 'echo 4' >out/tool; chmod +x out/tool; echo 5 >"$SCRATCH/make-1/top.bit"
echo kept >sim_12:30:01.log; echo too >sim_12_30_01.log; echo own >"$SHARDYARD_LOGS/a|b.txt"; false"#,
    );
    ci.script(
        "bin/use-all",
        r#"here=$PWD; cd "$SHARDYARD_INPUTS/make-1"; cat out/a:b/'x?' out/a:b/x_ out/.hidden; out/tool; cat top.bit; rm -r out
[ -e "$here/tried" ] || { touch "$here/tried"; false; }"#,
    );
    ci.sh("shard-plan run make-1").fails_with(Exit::No);
    ci.sh(r#"find root/builds -name '*[":<>|*?]*'; chmod a-x root/builds/soc/7/results/*/*/outputs/out/tool"#)
        .stdout_is("");
    ci.sh("cat root/builds/soc/7/results/make-1/*/logs/* | sort").stdout_is("kept\nown\ntoo\n");
    ci.sh("shard-plan run use-1").succeeds().stdout_is(&"1\n2\n3\n4\n5\n".repeat(2));

    ci.sh("rm root/builds/soc/7/results/*/*/outputs/top.bit; shard-plan run use-1")
        .fails_with(Exit::NotFound)
        .stderr_has("top.bit");
}

#[test]
fn outputs_past_the_limit_fail_the_shard_and_none_are_kept() {
    for how in ["run --all", "work"] {
        let ci = planned(
            "a",
            "[[stage]]\nname = 'unit'\noutputs = ['*.bin']\nafter = 'touch small.bin; truncate -s 2G big.bin'",
        );
        ci.sh(&format!("shard-plan {how}")).fails_with(Exit::BadInput).stderr_has("the limit is");
        ci.sh("timing-merge report").fails_with(Exit::No).stdout_has("its outputs are");
        ci.sh("find root -name '*.bin'").stdout_is("");
    }
}

#[test]
fn a_variable_that_is_unset_or_leads_outside_stops_the_shard_before_its_tests() {
    let ci =
        planned("a", "min_free = { '$SCRATCH/not/yet' = '1K' }\n[[stage]]\nname = 'unit'\noutputs = ['$OUT/*.cov']");
    ci.sh("shard-plan check").succeeds().stderr_has("$SCRATCH is not set here");
    ci.sh("OUT=o shard-plan run").fails_with(Exit::BadInput).stderr_has("$SCRATCH is not set");
    ci.sh("SCRATCH=s shard-plan work").fails_with(Exit::BadInput).stderr_has("$OUT is not set");
    ci.sh("SCRATCH=s OUT=.. shard-plan run").fails_with(Exit::BadInput).stderr_has("leaves the working directory");
    assert_eq!(take_ran(&ci), "");
    ci.sh("SCRATCH=s OUT=o shard-plan run").succeeds().stderr_has("matches no file");

    let ci = planned("a", "[min_free]\n'.' = '1K'\n'$HOME' = '900P'");
    ci.sh("shard-plan run").fails_with(Exit::Io).stderr_has("min_free is");
}

#[test]
fn keys_that_cannot_work_are_refused_with_their_line() {
    let cases = [
        ("always = true", "shardyard.toml:6: always: this stage has no needs"),
        ("outputs = ['a/../../*.cov']", "shardyard.toml:6: outputs: \"a/../../*.cov\" leaves the working directory"),
        ("step = 'true'\nhandoff = { boards = ['A'], by_tag = true }", "shardyard.toml:7: handoff: a step"),
        ("[min_free]\n'/tmp' = 'lots'", "shardyard.toml:7: /tmp: \"lots\" is not a size"),
    ];
    for (keys, message) in cases {
        let ci = project("a", &format!("[[stage]]\nname = 'unit'\n{keys}"));
        ci.sh("shard-plan make").fails_with(Exit::BadInput).stderr_has(message);
    }
}

#[test]
fn after_is_given_the_tests_that_passed_at_any_try() {
    let ci = crate::harness::Sandbox::new().in_build("soc", "1");
    let stage = r#"[[stage]]
        name = "s"
        runner = "each"
        collect = "echo flaky; echo steady"
        command = '[ $SHARDYARD_TEST = steady ] || ! mkdir tried'
        retries = 1
        after = 'sort "$SHARDYARD_TESTS" >listed'"#;
    ci.write("shardyard.toml", stage);
    ci.sh("shard-plan make; shard-plan run s-1").succeeds();
    assert_eq!(ci.lines("listed"), ["flaky", "steady"]);
}
