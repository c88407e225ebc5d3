//! One suite for steps, `each`, pytest, GoogleTest and VUnit. In each, the only test runs the shell text in `act.sh`.

use common::Exit;
use serde_json::Value;

use super::sorted;
use crate::harness::{Sandbox, is_alive, vunit};

struct Project {
    ci: Sandbox,
    /// The keys of the stage that choose and feed the runner.
    runner: &'static str,
    build: u32,
}

impl Project {
    fn new(ci: Sandbox, runner: &'static str) -> Self {
        ci.script("bin/act", "exec sh act.sh");
        Self { ci, runner, build: 0 }
    }

    /// Runs a new build, and gives its report.
    #[track_caller]
    fn run(&mut self, keys: &str, act: &str, verdict: Exit) -> Value {
        self.build += 1;
        self.ci.write("shardyard.toml", format!("[[stage]]\nname = 'sim'\n{}\n{keys}\n", self.runner));
        self.ci.write("act.sh", act);
        let build = format!("export SHARDYARD_JOB=soc SHARDYARD_BUILD={}", self.build);
        self.ci.sh(&format!("{build}; shard-plan make")).succeeds();
        let ran = self.ci.sh(&format!("{build}; shard-plan run --all"));
        assert_eq!(ran.code() == 0, verdict == Exit::Done, "{keys}\n{}{}", ran.stdout, ran.stderr);
        self.ci.sh(&format!("{build}; timing-merge report --format json")).fails_with(verdict).json()
    }

    #[track_caller]
    fn fails(&mut self, keys: &str, act: &str, words: &[&str]) {
        let found = self.run(keys, act, Exit::No).to_string();
        assert!(words.iter().all(|it| found.contains(it)), "not all of {words:?} are in {found}");
    }

    fn sleeper_is_alive(&self) -> bool {
        is_alive(self.ci.read("sleeper").trim().parse().unwrap())
    }
}

const SLEEPER: &str = "setsid sleep 600 >/dev/null 2>&1 & echo $! >sleeper";

fn honours_the_keys(mut project: Project) {
    let chatter = format!("{SLEEPER}; while :; do echo tick; sleep 0.1; done");
    project.fails("test_timeout = '4s'", &chatter, &["timed out after 4s", "tick"]);
    assert!(!project.sleeper_is_alive());

    let hang = format!("rm sleeper; {SLEEPER}; echo waiting for ready; sleep 600");
    project.fails("silence_timeout = '4s'", &hang, &["was silent for 4s", "waiting for ready"]);
    assert!(!project.sleeper_is_alive());

    let patterns = "fail_patterns = ['^BAD \\d+']\npass_patterns = ['^ALL GOOD']";
    project.fails(patterns, "echo 'BAD 17 words' >&2; echo ALL GOOD", &["fail_patterns", "BAD 17 words"]);
    project.fails(patterns, "echo nothing", &["pass_patterns"]);
    project.run(patterns, "echo not BAD 17; echo ALL GOOD", Exit::Done);

    // Each seed fails once, and its retry has the same seed.
    let flaky = r#"echo "$SHARDYARD_SEED" >>seeds; ! mkdir "seen.$SHARDYARD_SEED""#;
    project.run("seeds = 2\nretries = 1", flaky, Exit::Done);
    let seeds = sorted(project.ci.lines("seeds"));
    assert!(seeds.len() == 4 && seeds[0] == seeds[1] && seeds[1] != seeds[2] && seeds[2] == seeds[3], "{seeds:?}");

    // Once their peaks are learned, two do not fit into the budget together.
    let keys = "seeds = 2\nworkers = 2\nmemory = '250M'";
    let hold = "echo + >>held; dd if=/dev/zero bs=200M count=1 | { head -c 1 >/dev/null; sleep 1; }; echo - >>held";
    let found = project.run(keys, hold, Exit::Done);
    let megabytes = found["peaks"][0]["bytes"].as_u64().unwrap_or_default() >> 20;
    assert!((200..400).contains(&megabytes), "{found:#}");
    project
        .ci
        .sh(&format!("SHARDYARD_JOB=soc SHARDYARD_BUILD={} timing-merge update; rm held", project.build))
        .succeeds();
    project.run(keys, hold, Exit::Done);
    assert_eq!(project.ci.lines("held").concat(), "+-+-");
}

#[test]
fn a_step() {
    honours_the_keys(Project::new(Sandbox::new(), "step = 'act'"));
}

#[test]
fn each() {
    honours_the_keys(Project::new(Sandbox::new(), "runner = 'each'\ncollect = 'echo a'\ncommand = 'act'"));
}

#[test]
fn pytest() {
    let Some(ci) = Sandbox::new().with_pytest("SHARDYARD_TEST_PYTHON") else { return };
    ci.write("test_it.py", "import subprocess\ndef test_a(): subprocess.check_call('act')\n");
    honours_the_keys(Project::new(ci, "runner = 'pytest'"));
}

#[test]
fn gtest() {
    let Some(ci) = Sandbox::new().with("DO_a", "act").with("GTEST_FILTER", "First.a").with_gtest() else { return };
    honours_the_keys(Project::new(ci, "runner = 'gtest'\ntargets = ['cases']"));
}

#[test]
fn vunit() {
    let Some(ci) = vunit::project() else { return };
    ci.write("tb_a.vhd", vunit::testbench("tb_a", "", &[("a", "")]));
    let simulator = format!(
        r#"case "$*" in *runner_cfg*) (cd '{}'; act) || exit ;; esac; PATH=${{PATH#*:}} exec ghdl "$@""#,
        ci.dir().display()
    );
    ci.script("bin/ghdl", &simulator);
    honours_the_keys(Project::new(ci, "runner = 'vunit'"));
}
