//! Callers that ask together.

use super::{RUN, checkouts, run};
use crate::harness::{Running, Sandbox};

/// It notes its start, and goes on once `~/hold` is gone.
const HELD: &str = "echo >>~/.Xilinx/runs; while [ -e ~/.Xilinx/hold ]; do sleep 0.02; done; cp src out";

fn held(text: &str) -> Sandbox {
    let ci = checkouts(text);
    ["runs", "hold"].iter().for_each(|name| ci.write(&format!("home/.Xilinx/{name}"), ""));
    ci
}

fn start(ci: &Sandbox, dir: &str) -> Running {
    ci.start_sh(&format!("[ -d {dir} ] || cp -r elsewhere/b {dir}; cd {dir}; exec {RUN}"))
}

fn wait_for_runs(ci: &Sandbox, count: usize) {
    crate::harness::wait_until("the command runs", || ci.read("home/.Xilinx/runs").len() == count);
}

#[test]
fn they_cause_one_run_and_a_waiter_takes_over_from_one_that_is_killed() {
    let ci = held(HELD);
    let mut first = start(&ci, "a");
    wait_for_runs(&ci, 1);
    let others = ["1", "2", "3", "3"].map(|dir| {
        let caller = start(&ci, dir);
        caller.wait_for_stderr("waiting");
        caller
    });
    first.signal_group("KILL");
    first.kill();
    wait_for_runs(&ci, 2);
    ci.sh("rm home/.Xilinx/hold").succeeds();
    others.into_iter().for_each(|caller| drop(caller.wait().succeeds()));
    ci.sh("cat 1/out 2/out 3/out home/.Xilinx/runs").stdout_is("1\n1\n1\n\n\n");
}

#[test]
fn callers_with_other_sources_do_not_wait() {
    let ci = held(HELD);
    run(&ci, "a", "rm ~/.Xilinx/hold");
    ci.sh("touch home/.Xilinx/hold; echo 2 >a/src; echo 3 >elsewhere/b/src").succeeds();
    let callers = [start(&ci, "a"), start(&ci, "elsewhere/b")];
    wait_for_runs(&ci, 3);
    ci.sh("rm home/.Xilinx/hold").succeeds();
    callers.into_iter().for_each(|caller| drop(caller.wait().succeeds()));
}

#[test]
fn after_a_failure_the_waiters_run_side_by_side() {
    let ci =
        held(&format!("{HELD}; until [ ! -e wait ] || [ $(wc -l <~/.Xilinx/runs) = 3 ]; do sleep 0.02; done; exit 3"));
    let first = start(&ci, "a");
    wait_for_runs(&ci, 1);
    ci.write("elsewhere/b/wait", "");
    let others = ["1", "2"].map(|dir| start(&ci, dir));
    others.iter().for_each(|caller| caller.wait_for_stderr("waiting"));
    ci.sh("rm home/.Xilinx/hold").succeeds();
    assert!([first].into_iter().chain(others).all(|caller| caller.wait().code() == 3));
}
