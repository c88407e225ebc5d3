//! The printed `reproduce` line runs the test, and is no command to a CI system.

use common::Exit;

use super::causes::report;
use crate::harness::Sandbox;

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
