//! `cache-fetch run` around a job: a hit submits nothing.

use crate::cluster::{Cluster, on_each_scheduler};

const AROUND: &str = "cache-fetch run -- lsf-submit run --";

/// The checkout `a`, and a tool that only a job runs.
fn project(farm: &dyn Cluster) {
    farm.script("tools/route", "set -e; cat top.v >top.bit; echo routed; echo slack >&2");
    farm.write("a/top.v", "adder\n");
}

/// Runs shell text in the checkout, where it must submit this many jobs.
#[track_caller]
fn submits(farm: &dyn Cluster, text: &str, jobs: usize) -> crate::harness::Ran {
    let before = farm.jobs().len();
    let ran = farm.sh(&format!("PATH=$PWD/shims:$PWD/tools:$PATH; cd a; {text}")).succeeds();
    assert_eq!(farm.jobs().len() - before, jobs, "{text}\n{}", ran.stderr);
    ran
}

fn is_remembered(farm: &dyn Cluster, call: &str) {
    for (edit, jobs, made) in [(":", 1, "adder\n"), ("rm top.bit", 0, "adder\n"), ("echo fifo >top.v", 1, "fifo\n")] {
        submits(farm, &format!("{edit}; {call} </dev/null"), jobs).stdout_is("routed\n").stderr_has("slack\n");
        assert_eq!(farm.read("a/top.bit"), made);
    }
    submits(farm, &format!("mkdir ../b; cd ../b; echo adder >top.v; {call}"), 0).stdout_is("routed\n");
    assert_eq!(farm.read("b/top.bit"), "adder\n");
}

fn a_job_is_remembered(farm: &dyn Cluster) {
    project(farm);
    is_remembered(farm, &format!("{AROUND} route"));
}

fn so_is_a_shim(farm: &dyn Cluster) {
    project(farm);
    farm.sh("lsf-submit shim shims route").succeeds();
    is_remembered(farm, "cache-fetch run -- route");
}

fn a_shim_remembers_by_itself_also_where_it_runs_its_tool_here(farm: &dyn Cluster) {
    project(farm);
    farm.sh("lsf-submit shim --remember shims route").succeeds();
    is_remembered(farm, "route");
    farm.sh("lsf-submit shim --remember --mode local shims route").succeeds();
    submits(farm, "rm top.bit; route", 0).stderr_has("running");
    let hit = submits(farm, "rm top.bit; route; cat top.bit", 0).stdout_is("routed\nfifo\n");
    assert_eq!(hit.stderr, "slack\n");
    let alone =
        farm.sh(r#"mkdir alone; cp "$(command -v lsf-submit)" alone; alone/lsf-submit shim --remember shims route"#);
    alone.fails_with(common::Exit::Unavailable).stderr_has("cache-fetch");
}

fn a_pipe_that_the_job_does_not_read_is_no_input_and_stays_unread(farm: &dyn Cluster) {
    project(farm);
    for (text, jobs) in [("one", 1), ("two", 0)] {
        submits(farm, &format!("echo {text} | {{ {AROUND} route; cat; }}"), jobs)
            .stdout_is(&format!("routed\n{text}\n"));
    }
}

fn input_that_a_job_reads_is_never_taken_for_other_input(farm: &dyn Cluster) {
    project(farm);
    // The first pipe is empty, so the job has taken nothing out of it.
    submits(farm, &format!(": | {AROUND} cat"), 1).stdout_is("").stderr_has("reads its standard input");
    submits(farm, &format!("{AROUND} cat </dev/null"), 1).stdout_is("");
    submits(farm, &format!("{AROUND} cat </dev/null"), 0).stdout_is("");
    submits(farm, &format!("echo one | {AROUND} cat"), 1).stdout_is("one\n");
    submits(farm, &format!("{AROUND} cat <top.v"), 1).stdout_is("adder\n");
    submits(farm, "echo one | cache-fetch run -- lsf-submit run --stdin -- true", 1).stderr_has("is not remembered");
}

on_each_scheduler!(
    a_job_is_remembered,
    so_is_a_shim,
    a_shim_remembers_by_itself_also_where_it_runs_its_tool_here,
    a_pipe_that_the_job_does_not_read_is_no_input_and_stays_unread,
    input_that_a_job_reads_is_never_taken_for_other_input,
);
