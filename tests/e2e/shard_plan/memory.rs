//! Peaks of memory: measured, learned, kept within `memory`, and reported.

use std::collections::BTreeMap;

use common::Exit;
use serde_json::Value;

use super::pytest::with_each_pytest;
use super::{counts, failure, project, report};
use crate::harness::Sandbox;
use crate::mounts::with_own_mounts;

/// `hold NAME-N` keeps N MiB for a while, half in each of two processes, and notes when in `held`. Each `dd` has filled
/// its buffer once it writes, and keeps it until its reader goes.
const HOLD: &str = r#"size=${1##*-}
half() { dd if=/dev/zero bs=$((size * 512))K count=1 2>/dev/null | { head -c 1 >/dev/null; "$@"; }; }
echo "+ $size $1" >>held
half half sleep 0.4
echo "- $size $1" >>held"#;

const MIXED: &str = "a-10 b-10 c-10 d-10 e-10 f-10 g-10 h-10 i-60 j-60 k-60 l-60 m-140 n-140 o-140";

fn allocating(tests: &str, stage: &str) -> Sandbox {
    let ci = project(tests, &format!("[[stage]]\nname = 'sim'\n{stage}\n"));
    ci.script("bin/hold", HOLD);
    ci.script("bin/one-test", r#"exec hold "$SHARDYARD_TEST""#);
    ci
}

/// The most MiB, and the most tests, that were held at once since the last call.
fn most_held(ci: &Sandbox) -> (i64, i64) {
    let (mut now, mut most) = ((0, 0), (0, 0));
    for line in ci.lines("held") {
        let sign = if line.starts_with('+') { 1 } else { -1 };
        now = (now.0 + sign * line.split(' ').nth(1).unwrap().parse::<i64>().unwrap(), now.1 + sign);
        most = (most.0.max(now.0), most.1.max(now.1));
    }
    ci.write("held", "");
    most
}

/// In MiB.
fn peaks(report: &Value) -> BTreeMap<&str, u64> {
    let all = report["peaks"].as_array().unwrap().iter();
    all.map(|it| (it["id"].as_str().unwrap(), it["bytes"].as_u64().unwrap() >> 20)).collect()
}

#[test]
fn eight_workers_stay_within_the_budget_once_the_peaks_are_learned() {
    let ci = allocating(MIXED, "workers = 8\nmemory = '200M'");
    ci.sh("shard-plan make; shard-plan run --all; timing-merge update").succeeds();
    assert!(most_held(&ci).0 > 200, "with nothing known, every worker starts a test");
    for (id, peak) in peaks(&report(&ci, Exit::Done)) {
        let size: u64 = id[2..].parse().unwrap();
        assert!((size..size + 20).contains(&peak), "{id} has the peak {peak}M");
    }
    for (format, words) in
        [("text", "M  m-140"), ("markdown", "| 14"), ("html", ">14"), ("svg", ", peak 14"), ("junit", "\"peak_bytes\"")]
    {
        let shown = ci.sh(&format!("timing-merge report --format {format}")).stdout;
        assert!(shown.split("peaks of memory").last().unwrap().contains(words), "{shown}");
    }
    assert!(ci.read("root/timings/soc.json").contains("\"megabytes\":[14"));
    for (build, how) in [(8, "run --all"), (9, "work")] {
        ci.sh(&format!("export SHARDYARD_BUILD={build}; shard-plan make; shard-plan {how}; timing-merge report"))
            .succeeds();
        let (megabytes, tests) = most_held(&ci);
        assert!(megabytes <= 200 && tests >= 3, "{how}: {megabytes}M, and {tests} tests at once");
    }
}

#[test]
fn a_test_larger_than_the_budget_runs_alone_and_auto_is_what_the_job_has() {
    let tests = "a-2\nb-2\n{\"id\": \"huge-2\", \"memory\": \"1G\"}\nc-2\nd-2\n";
    let ci = allocating(tests, "workers = 4\nmemory = 'auto'").with("SLURM_MEM_PER_NODE", "400");
    ci.sh("shard-plan make; shard-plan run --all; timing-merge report")
        .succeeds()
        .stderr_has("huge-2 needs 1.0G, which is more than the stage's `memory` of 380.0M, so it runs alone");
    let lines = ci.lines("held");
    let (before, rest) = lines.split_at(lines.iter().position(|it| it == "+ 2 huge-2").unwrap());
    assert_eq!((before.iter().filter(|it| it.starts_with('+')).count() * 2, &*rest[1]), (before.len(), "- 2 huge-2"));
}

#[test]
fn an_agent_leaves_to_others_the_large_tests_that_it_cannot_start() {
    let tests: String = ["a", "b", "c", "d"].map(|id| format!("{{\"id\": \"{id}\", \"memory\": \"3G\"}}\n")).concat();
    let ci = project(&tests, "[[stage]]\nname = 'sim'\nworkers = 8\nmemory = '4G'");
    ci.write("hold.a", "");
    ci.sh("shard-plan make").succeeds();
    let first = ci.start_sh("shard-plan work");
    ci.wait_for("pid.a");
    let second = ci.start_sh("shard-plan work");
    crate::harness::wait_until("the second agent has run two", || ci.lines("ran").len() == 3);
    ci.sh("rm hold.a").succeeds();
    first.wait().succeeds();
    second.wait().succeeds();
    assert_eq!(counts(&report(&ci, Exit::Done)), [4, 0, 0, 0, 0]);
}

#[test]
fn memory_that_is_wrong_or_cannot_be_honoured_is_refused() {
    for (keys, words) in [
        ("memory = 48", "shardyard.toml:6: memory: 48 bytes is less than 1M"),
        ("memory = 'lots'", "or \"auto\""),
        ("memory = '1G'\nrunner = 'ctest'", "memory: the runner ctest cannot honour it"),
    ] {
        let ci = project("a", &format!("[[stage]]\nname = 'sim'\n{keys}"));
        ci.sh("shard-plan make").fails_with(Exit::BadInput).stderr_has(words);
        let checked = ci.sh("shard-plan check 2>&1").stdout_has(words);
        assert_ne!(checked.code(), 0);
    }
    let make =
        |line: &str, keys: &str| project(line, &format!("[[stage]]\nname = 'sim'\n{keys}")).sh("shard-plan make");
    let declared = "{\"id\": \"a\", \"memory\": \"1G\"}\n";
    make("{\"id\": \"a\", \"memory\": -1}\n", "").fails_with(Exit::BadInput).stderr_has(":1: the memory of \"a\"");
    make(declared, "runner = 'none'\ncommand = 'true'").fails_with(Exit::BadInput).stderr_has("whose `memory`");
    make(declared, "workers = 2").succeeds().stderr_has("give the stage `memory` too");
}

/// The kernel's count of its kills is a file of the test's here.
#[test]
fn a_kill_is_put_down_to_memory_only_if_the_kernel_has_counted_one() {
    let ci = project("by-hand starved parent wrong", "[[stage]]\nname = 'sim'\nmemory = '1G'");
    let count = r#"echo "oom_kill $(wc -l <ran)" 1<>vmstat"#;
    let cases = format!(
        "by-hand) kill -9 $$ ;; starved) {count}; kill -9 $$ ;; parent) {count}; sh -c 'kill -9 $$'; exit 2 ;; *) {count}; exit 1"
    );
    ci.script("bin/one-test", &format!("echo >>ran; case $SHARDYARD_TEST in {cases} ;; esac"));
    ci.write("vmstat", "oom_kill 0\n");
    let Some(ran) = with_own_mounts(&ci, "mount --bind vmstat /proc/vmstat; shard-plan make; shard-plan run --all")
    else {
        return;
    };
    ran.fails_with(Exit::No).stderr_has("starved was killed for lack of memory");
    let found = report(&ci, Exit::No);
    let killed = found["peaks"].as_array().unwrap().iter().filter(|it| it["out_of_memory"] == true);
    assert_eq!(super::sorted(killed.map(|it| it["id"].as_str().unwrap().to_owned()).collect()), ["parent", "starved"]);
    failure(&found, "starved", &["killed for lack of memory"]);
    for format in ["text", "markdown", "html", "svg", "junit"] {
        ci.sh(&format!("timing-merge report --format {format}")).stdout_has("killed for lack of memory");
    }
}

const PYTEST: &str = r#"
import subprocess
@pytest.mark.parametrize("name", ["a-10", "b-10", "m-200", "n-200", "o-200"])
def test_children(name): subprocess.check_call(["hold", name])
def test_itself(): assert b"x" * (100 << 20)
def test_has_no_child_of_ours():
    with pytest.raises(ChildProcessError): os.wait()
"#;

#[test]
fn pytest_measures_each_test_with_its_children_and_keeps_to_the_budget() {
    with_each_pytest(PYTEST, |ci| {
        ci.script("bin/hold", HOLD);
        ci.write("shardyard.toml", "runner = 'pytest'\n[[stage]]\nname = 'sim'\nmemory = '400M'");
        ci.sh("shard-plan make; shard-plan run --all; timing-merge update").succeeds();
        let found = report(&ci, Exit::Done);
        let peak = |name: &str| peaks(&found)[&*format!("tests/test_it.py::test_{name}")];
        let (bare, large) = (peak("has_no_child_of_ours"), peak("children[m-200]"));
        assert!(bare < 80 && (90..115).contains(&(peak("itself") - bare)) && (200..280).contains(&large), "{found:#}");
        let again = "export SHARDYARD_BUILD=8; shard-plan make --workers 3; shard-plan work; timing-merge report";
        ci.sh(again).succeeds().stdout_has("7 passed");
        assert!(most_held(&ci).0 < 400);
    });
}

const ONE_AT_A_TIME: &str = r#"
pytestmark = pytest.mark.shardyard(memory="2G")
@pytest.fixture(autouse=True)
def alone():
    os.mkdir("busy"); time.sleep(0.1); yield; os.rmdir("busy")
def test_a(): pass
def test_b_dies(): os.rmdir("busy"); os.kill(os.getpid(), 9)
@pytest.mark.xdist_group("g")
def test_c(): pass
@pytest.mark.xdist_group("g")
def test_d(): pass
"#;

const SERVED: &str = r#"import pytest
@pytest.fixture(scope="module")
def server():
    yield
    raise RuntimeError("the server will not stop")
@pytest.mark.shardyard(memory="2G")
def test_e(server): pass
"#;

#[test]
fn under_memory_pytest_survives_a_dead_worker_and_reports_a_wide_fixture_s_teardown() {
    with_each_pytest(ONE_AT_A_TIME, |ci| {
        ci.write("tests/test_other.py", SERVED);
        ci.write("shardyard.toml", "runner = 'pytest'\n[[stage]]\nname = 'sim'\nworkers = 2\nmemory = '3G'");
        ci.sh("shard-plan make; shard-plan run --all").fails_with(Exit::No);
        let found = report(&ci, Exit::No);
        assert_eq!(counts(&found), [4, 1, 0, 0, 0], "{found:#}");
        failure(&found, "tests/test_it.py::test_b_dies", &["worker crashed"]);
        assert!(found["failures"].to_string().contains("in its teardown: the server will not stop"), "{found:#}");
    });
}
