//! What cannot be seen or repeated is not recorded, and the run, `why` and the report say so.

use std::net::TcpListener;
use std::os::unix::net::UnixListener;

use crate::harness::{Sandbox, have};
use crate::shard_plan::reuse_records::{build, reusing, unrecorded};
use crate::shard_plan::take_ran;

const PYTHON: &str = "/usr/bin/python3 -I -c";

fn with_test(text: &str) -> Sandbox {
    let ci = reusing("");
    ci.write("tests.txt", "c\n");
    ci.write("do.c", text);
    ci
}

/// Gives the key that the report says would mend it.
#[track_caller]
fn is_unseen(ci: &Sandbox, reason: &str) -> String {
    ci.sh(&format!("{}; timing-merge update", unrecorded(""))).succeeds().stderr_has("1 passed").stderr_has(reason);
    take_ran(ci);
    assert_eq!(build(ci, ""), "c", "{reason}");
    let in_build = |command: &str| ci.sh(&format!("SHARDYARD_BUILD=$(cat ~/number) {command}")).succeeds();
    assert!(in_build("shard-plan why c --json").json()["unseen"].as_str().unwrap().contains(reason));
    in_build("timing-merge report").stdout_has("1 task cannot be recorded").stdout_has(reason);
    in_build("timing-merge report --format json").json()["not_reused"][0]["remedy"]
        .as_str()
        .unwrap_or_default()
        .to_owned()
}

#[track_caller]
fn is_unseen_until_ignored(ci: &Sandbox, reason: &str) {
    let remedy = is_unseen(ci, reason);
    ci.write("shardyard.toml", ci.read("shardyard.toml") + &remedy);
    assert_eq!([build(ci, ""), build(ci, "")], ["c", ""], "{remedy}");
}

#[test]
fn a_host_unless_it_is_ignored_or_serves_licences() {
    if !have("python3") {
        return;
    }
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = server.local_addr().unwrap().port();
    let text = format!("{PYTHON} 'import socket; socket.create_connection((\"127.0.0.1\", {port}))'");
    is_unseen_until_ignored(&with_test(&text), &format!("it talks to 127.0.0.1:{port}"));
    let ci = with_test(&text).with("XILINXD_LICENSE_FILE", &format!("{port}@127.0.0.1"));
    assert_eq!([build(&ci, ""), build(&ci, "")], ["c", ""]);
}

#[test]
fn a_socket_or_a_pipe_that_it_did_not_make() {
    if !have("python3") {
        return;
    }
    let ci = with_test(&format!("{PYTHON} 'import socket; socket.socket(socket.AF_UNIX).connect(\"home/server\")'"));
    let _server = UnixListener::bind(ci.path("home/server")).unwrap();
    is_unseen_until_ignored(&ci, "it talks to the socket ~/server");
    let ci = with_test(": <>board");
    ci.sh("mkfifo board").succeeds();
    is_unseen_until_ignored(&ci, "it uses the device or pipe board");
}

#[test]
fn its_own_sockets_and_pipes_and_the_harmless_devices_are_seen() {
    if !have("python3") {
        return;
    }
    let ci = with_test(&format!(
        r#"mkfifo pipe; cat pipe & head -c 1 /dev/urandom >pipe; wait; rm pipe; cat /proc/cpuinfo >/dev/null; echo >/dev/stderr
        {PYTHON} '
import os, socket
for family, address in (socket.AF_INET, ("127.0.0.1", 0)), (socket.AF_UNIX, "own"), (socket.AF_UNIX, ""):
    server = socket.socket(family)
    server.bind(address or f"\0own{{os.getpid()}}")
    server.listen()
    socket.socket(family).connect(server.getsockname())
    server.accept()
os.remove("own")'"#
    ));
    assert_eq!([build(&ci, ""), build(&ci, "")], ["c", ""]);
}

#[test]
fn a_change_outside_the_checkout_but_for_what_tools_are_known_to_leave() {
    is_unseen_until_ignored(&with_test("date >>~/journal"), "it leaves a change in ~/journal");
    let ci = with_test(
        "mkdir -p ~/.Xilinx/Vivado; date >>~/.yosys_history; cat ~/.Xilinx/Vivado/Vivado_init.tcl || :; touch ~/lock; rm ~/lock",
    );
    assert_eq!([build(&ci, ""), build(&ci, ""), build(&ci, "touch ~/.Xilinx/Vivado/Vivado_init.tcl")], ["c", "", "c"]);
}

#[test]
fn a_call_that_the_watcher_does_not_know() {
    if have("python3") {
        let call =
            |number: u32| with_test(&format!("{PYTHON} 'import ctypes; ctypes.CDLL(None).syscall({number}, 0, 0)'"));
        is_unseen(&call(425), "it uses io_uring");
        is_unseen(&call(999), "the system call 999");
    }
}

#[test]
fn a_task_with_too_many_paths_costs_bounded_memory() {
    if have("python3") {
        let ci = with_test(&format!("{PYTHON} 'import os; [os.access(f\"no/{{n}}\", 0) for n in range(200_001)]'"));
        ci.sh("ulimit -d 300000; shard-plan make; shard-plan run").succeeds().stderr_has("uses more than 200000 paths");
    }
}

#[test]
fn where_the_kernel_allows_no_watching_tests_run_and_say_so() {
    if have("strace") {
        let ci = with_test("");
        let ran = ci.sh("shard-plan make; strace -f -e trace=none -o /dev/null shard-plan run; timing-merge update");
        ran.succeeds().stderr_has("it cannot be watched on");
        assert_eq!([take_ran(&ci), build(&ci, ""), build(&ci, "")], ["c", "c", ""]);
    }
}
