//! Jenkins aborts a step with TERM to each of its processes in turn, children first, and waits for each to end.

use std::time::{Duration, Instant};

use common::Exit;

use super::{counts, planned, report, statuses, take_ran};
use crate::harness::{is_alive, wait_until};

/// It takes a second to stop, and then exits with `$STATUS`.
const TOOL: &str = r#"import os, signal, sys, time
def stop(*_):
    time.sleep(1)
    os._exit(int(os.environ["STATUS"]))
signal.signal(signal.SIGTERM, stop)
with open("ran", "a") as ran:
    print(os.environ["SHARDYARD_TEST"], file=ran)
time.sleep(600)"#;

/// `pid` is the test's own child, or a descendant of that.
fn abort(pid: u32, deadline: Instant) {
    let tasks = std::fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten();
    let lists: String = tasks.filter_map(|task| std::fs::read_to_string(task.path().join("children")).ok()).collect();
    let mut children: Vec<u32> = lists.split_whitespace().map(|pid| pid.parse().unwrap()).collect();
    children.sort_unstable();
    children.into_iter().for_each(|child| abort(child, deadline));
    if is_alive(pid) {
        let _ = std::process::Command::new("sh").args(["-c", &format!("kill -TERM {pid} 2>/dev/null")]).status();
    }
    wait_until("it ends, or Jenkins moves on", || !is_alive(pid) || Instant::now() >= deadline);
}

#[test]
fn an_abort_fails_no_test_and_starts_none_however_the_tools_exit() {
    for (cookie, status) in [("", "143"), ("durable-1", "143"), ("durable-1", "1"), ("durable-1", "0")] {
        let ci = planned("a b c d", "[[stage]]\nname = 'sim'\nworkers = 2\ncommand = 'exec python3 tool.py'");
        let ci = ci.with("JENKINS_SERVER_COOKIE", cookie).with("STATUS", status);
        ci.write("tool.py", TOOL);
        let shard = ci.start_sh("exec shard-plan run");
        wait_until("both workers are busy", || ci.lines("ran").len() == 2);
        abort(shard.pid(), Instant::now() + Duration::from_secs(5));
        shard.wait().fails_with(Exit::Signal(15));
        let found = report(&ci, Exit::No);
        assert_eq!((statuses(&found["shards"]), counts(&found)), ("sim-1 cancelled".into(), [0, 0, 0, 0, 4]));
        assert_eq!(take_ran(&ci).split(' ').count(), 2, "{cookie} {status}");
    }
}

#[test]
fn under_jenkins_a_failure_is_still_one() {
    let ci = planned("a b", "").with("JENKINS_SERVER_COOKIE", "durable-1");
    ci.sh("touch fail.a; shard-plan run").fails_with(Exit::No);
    assert_eq!(counts(&report(&ci, Exit::No)), [1, 1, 0, 0, 0]);
}
