//! The printed `reproduce` line gives the verdict that CI got, and is no command to a CI system.

use common::Exit;

use super::causes::report;
use crate::harness::Sandbox;
use crate::harness::reproduce::all_fail_again;

/// Runs the stage, and then the line of each format for people. Each time `sim` must get `wanted`.
fn reproduces(id: &str, stage: &str, wanted: &str) {
    let ci = Sandbox::new().in_build("soc", "7");
    ci.script("bin/sim", "printf %s \"${1:-$SHARDYARD_TEST}\" >got; exit 1");
    ci.write("tests.txt", format!("{id}\n"));
    ci.write("shardyard.toml", format!("name = 'chip'\nrunner = 'each'\n[[stage]]\nname = 'sim'\n{stage}\n"));
    ci.sh(if id.is_empty() { "shard-plan make" } else { "shard-plan make --tests tests.txt" }).succeeds();
    ci.sh("shard-plan run sim-1").fails_with(Exit::No);
    for (format, before, after) in [("text", "reproduce: ", "\n\n"), ("markdown", "reproduce:\n\n<pre>", "</pre>")] {
        let page = report(&ci, &format!("--format {format}")).never_says("##[").never_says("##vso[").stdout;
        assert!(!page.lines().any(|line| line.trim_start().starts_with("::")), "{page}");
        let line = page.split_once(before).unwrap().1.split(after).next().unwrap();
        ci.write("got", "");
        ci.sh(line).fails_with(Exit::No);
        assert_eq!(ci.read("got"), wanted, "{line}");
    }
}

#[test]
fn an_id_that_looks_like_a_ci_command_is_reproduced() {
    for id in ["req ##[1:3] ack", "it's ##vso[task.complete]", "::error::x"] {
        reproduces(id, "command = 'sim'", id);
    }
}

#[test]
fn a_command_that_looks_like_a_ci_command_is_reproduced() {
    reproduces("", r#"step = 'sim "req ##[1:3] ack"'"#, "req ##[1:3] ack");
    reproduces("fifo", r#"command = "sim 'a\n  ::b'""#, "a\n  ::b");
}

/// A checkout in `work` with the tests `a`, `b` and `c`, whose script is `sim`.
fn project(config: &str, sim: &str) -> Sandbox {
    let ci = Sandbox::new().in_build("soc", "7");
    ci.script("work/sim", sim);
    ci.write(
        "work/shardyard.toml",
        format!("runner = 'each'\ncollect = 'printf \"%s\\n\" a b c'\ncommand = './sim'\n{config}"),
    );
    ci
}

/// Builds with the shell text `make`. Each of the `count` failures must come again.
#[track_caller]
fn fails_again(ci: &Sandbox, make: &str, count: usize) {
    let build = format!("cd work; {make} >&2; shard-plan run --all >&2 || timing-merge report --format json");
    let report = ci.sh(&build).fails_with(Exit::No).json();
    assert_eq!(report["failures"].as_array().unwrap().len(), count, "{report:#}");
    all_fail_again(ci, "work", "", &report);
}

#[test]
fn a_failure_by_a_pattern_a_limit_or_a_simulator_s_error_comes_again_with_its_seed() {
    let sim = r#"case $SHARDYARD_STAGE/$SHARDYARD_TEST in
        rules/a) echo "error: BAD $SHARDYARD_SEED" ;;
        rules/c) exec sleep 600 ;;
        plain/*) echo "tb.vhd:1:2:@3ns:(assertion error): $SHARDYARD_SEED in $SHARDYARD_PLATFORM" ;;
    esac"#;
    let stages = "[[stage]]\nname = 'rules'\nseeds = 1\nworkers = 3\nfail_patterns = ['BAD']\npass_patterns = ['DONE']\n\
                  test_timeout = '1s'\n[[stage]]\nname = 'plain'\nplatform = 'fpga'\nstep = './sim'\nseeds = 1";
    fails_again(&project(stages, sim), "shard-plan make", 4);
}

#[test]
fn a_line_brings_prepare_the_outputs_of_needs_the_group_and_the_options_of_make() {
    let sim = r#"echo $SHARDYARD_TEST >>order
        [ $SHARDYARD_TEST != z ] || { echo ERROR: $TOOL $1 $(find "$SHARDYARD_INPUTS" -name net -exec cat {} +) $(cat order); exit 1; }"#;
    let stages = "prepare = 'export TOOL=prepared'\n[[stage]]\nname = 'synth'\nstep = 'echo gates >net'\noutputs = ['net']\n\
                  [[stage]]\nname = 'sim'\nneeds = ['synth']";
    let ci = project(stages, sim);
    ci.write("work/.gitignore", "net\norder\n");
    ci.write("work/list", "{\"id\": \"y\", \"group\": \"g\"}\n{\"id\": \"z\", \"group\": \"g\"}\n");
    let make = r#"mv shardyard.toml ci.toml; export TOOL=prepared
        shard-plan make --config "$PWD/ci.toml" --tests list --command './sim given'"#;
    fails_again(&ci, make, 1);
}

#[test]
fn so_does_a_list_that_the_job_made_and_the_seed_that_a_simulator_drew() {
    let sim = r#"seed=${SHARDYARD_DRAWN_SEED:-$$}; echo "Sv_Seed = $seed"; seq 2000
        echo "UVM_ERROR sb.sv(4) @ 1: $SHARDYARD_TEST $seed $SHARDYARD_SEED"; echo 'UVM_ERROR : 1'"#;
    let make = r#"rm shardyard.toml; echo '{"id": "-x y", "seeds": 2}' |
        shard-plan make --tests - --runner each --command ./sim --platform arm"#;
    fails_again(&project("", sim), make, 2);
}
