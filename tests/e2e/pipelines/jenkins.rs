//! Jenkins's script, run by real Groovy over stand-ins for Jenkins's steps.

use common::Exit;

use super::*;
use crate::harness::{Ran, Sandbox, have};

/// `arguments` are those of jenkins.groovy, as shell text.
pub fn run_groovy(ci: &Sandbox, before: &str, arguments: &str) -> Ran {
    ci.write("jenkins.groovy", include_str!("jenkins.groovy"));
    // The optimising compiler would only slow so short a run.
    ci.sh(&format!("{before}; JAVA_OPTS=-XX:TieredStopAtLevel=1 groovy jenkins.groovy {arguments}"))
}

fn run_jenkinsfile(ci: &Sandbox, before: &str) -> Ran {
    run_groovy(ci, before, "Jenkinsfile")
}

const GENERATE: &str = "shard-plan matrix --format jenkins >Jenkinsfile; unset SHARDYARD_JOB SHARDYARD_BUILD";

#[test]
fn branches_wait_for_their_needs_and_each_platform_gets_a_status() {
    if !have("groovy") {
        return;
    }
    let ci = planned_awkwardly();
    let run = run_jenkinsfile(&ci, &format!("touch fail.u2; {GENERATE}")).fails_with(Exit::No);
    run.stdout_has("7nm.sim-1: on 'vivado'").stdout_has("report default: failed").stdout_has("report fpga: passed");
    assert_eq!((ran(&ci), &*ci.read("said")), (EVERYTHING.map(String::from).to_vec(), AWKWARD));
}

#[test]
fn no_agent_is_taken_after_a_failed_need_or_a_cancellation() {
    if !have("groovy") {
        return;
    }
    for (harm, reason) in
        [("touch fail.lint", "a stage that it needs"), ("shard-plan cancel --platform fpga", "cancelled")]
    {
        let ci = project(Sandbox::new()).in_build("soc", "1");
        let run = run_jenkinsfile(&ci, &format!("shard-plan make; {harm}; {GENERATE}")).fails_with(Exit::No);
        run.stdout_has(&format!("7nm.sim-1: Skipped: {reason}")).never_says("on 'vivado'").stdout_has("fpga: failed");
    }
}

#[test]
fn jobs_take_the_plan_s_commit_although_the_branch_has_moved_on() {
    if !have("groovy") || !have("git") {
        return;
    }
    for generate in ["", "--from-config"] {
        let ci = Sandbox::new().in_build("soc", "1");
        ci.write("home/.gitconfig", "[user]\nname = ci\nemail = ci@localhost\n");
        ci.write("project/shardyard.toml", "[[stage]]\nname = 's'\nstep = 'test ! -e later'");
        let before = format!(
            "(cd project; git init -q; git add -A; git commit -qm planned; shard-plan make
            shard-plan matrix --format jenkins {generate} >../Jenkinsfile; touch later; git add -A; git commit -qm later)"
        );
        run_groovy(&ci, &before, "Jenkinsfile project").succeeds().stdout_has("report default: passed");
    }
}

#[test]
fn an_empty_pipeline_passes() {
    if have("groovy") {
        let generate = "shard-plan matrix --format jenkins --artifacts >Jenkinsfile";
        run_jenkinsfile(&planned_empty(), generate).succeeds().stdout_has("report default: passed");
    }
}

#[test]
fn outputs_reach_a_stage_that_always_runs_and_reports_are_published_whatever_names_the_file_has() {
    if !have("groovy") {
        return;
    }
    let names = ["label", "name", "branches", "report", "platform", "job", "command", "needs", "running", "stashes"];
    let above = names.map(|name| format!("def {name} = 1\n")).concat();
    for (ci, flag) in [(alone(), "--artifacts"), (project(Sandbox::new()).in_build("soc", "1"), "")] {
        let ci = with_gathering(ci, "generated = ['Jenkinsfile']");
        ci.write(
            "Jenkinsfile",
            format!("{above}sh 'shard-plan make'\n// shardyard:begin jenkins {flag}\n// shardyard:end\n"),
        );
        let run = run_jenkinsfile(&ci, "touch fail.u2; shard-plan check --fix").fails_with(Exit::No);
        let files = "junit.xml logs/unit-2/tool.log outputs/unit-1/u1.cov report.html report.md".split(' ');
        let files: Vec<String> = files.map(|file| format!("shardyard-report_default/{file}")).collect();
        run.stdout_has("ship-1: Skipped").stdout_has(&files.join(" ")).stdout_has("report fpga: junit has 1");
        has_gathered_and_not_shipped(&ci);
    }
}

/// Jenkins turns a block into one call with an argument for each statement, and Groovy takes 250.
#[test]
fn thousands_of_branches_load_as_few_statements() {
    if !have("groovy") {
        return;
    }
    let ci = Sandbox::new();
    ci.write("shardyard.toml", "[[stage]]\nname = 'sim'\nshards = 3000");
    ci.sh("shard-plan matrix --format jenkins >Jenkinsfile").succeeds();
    ci.write(
        "count.groovy",
        r#"def text = new File('Jenkinsfile').text
def tree = new org.codehaus.groovy.ast.builder.AstBuilder().buildFromString(org.codehaus.groovy.control.CompilePhase.CONVERSION, text)
assert tree[0].statements[0].expression.arguments[1].code.statements.size() < 50
new GroovyShell(new Binding(stage: { name, body -> body() }, parallel: { println it.size() })).evaluate(text)"#,
    );
    ci.sh("groovy count.groovy").succeeds().stdout_is("3002\n");
}

#[test]
fn nothing_runs_after_a_prepare_that_fails_in_a_pipe() {
    if !have("groovy") {
        return;
    }
    let ci = project(Sandbox::new()).in_build("soc", "1");
    configure(&ci, &format!("prepare = {:?}", BAD_PREPARES[0]));
    run_jenkinsfile(&ci, &format!("shard-plan make; {GENERATE}")).fails_with(Exit::No).stdout_has("default: failed");
    assert!(!ci.exists("ran"));
}
