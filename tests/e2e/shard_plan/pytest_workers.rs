//! Tests that do things to the pytest worker that runs them.

use common::Exit;

use super::pytest::with_each_pytest;
use super::{counts, failure, report};
use crate::harness::{Sandbox, is_alive};

fn write_project(ci: &Sandbox, stage: &str, tests: &str) {
    ci.write("shardyard.toml", format!("runner = 'pytest'\n[[stage]]\nname = 'sim'\n{stage}\n"));
    ci.write("tests/test_it.py", format!("import os, time, pytest\n{tests}"));
}

#[test]
fn no_test_runs_while_a_worker_is_still_starting() {
    let conftest = "import os, time\nif os.environ.get('PYTEST_XDIST_WORKER') == 'gw1':\n    time.sleep(1)\n    open('started', 'w')";
    with_each_pytest("", |ci| {
        write_project(&ci, "workers = 2", "def test_a(): open('started')\ndef test_b(): open('started')");
        ci.write("conftest.py", conftest);
        ci.sh("shard-plan make; shard-plan run --all").succeeds();
    });
}

#[test]
fn a_forked_child_that_returns_from_its_test_does_not_speak_for_it() {
    let tests = r#"
def test_forks():
    child = os.fork()
    if child:
        os.waitpid(child, 0)
        assert 0, "only the parent fails"
def test_other(): open("others", "a").write("other\n")
"#;
    for workers in [1, 2] {
        with_each_pytest("", |ci| {
            write_project(&ci, &format!("retries = 1\nworkers = {workers}"), tests);
            ci.sh("shard-plan make; shard-plan run --all").fails_with(Exit::No);
            let found = report(&ci, Exit::No);
            assert_eq!((counts(&found), ci.lines("others").len()), ([1, 1, 0, 0, 0], 1), "{found:#}");
            failure(&found, "tests/test_it.py::test_forks", &["only the parent fails"]);
        });
    }
}

#[test]
fn a_test_may_patch_the_file_system_until_its_teardown() {
    let tests = r#"
@pytest.fixture
def patched(monkeypatch):
    for name in ("open", "read"): monkeypatch.setattr(os, name, lambda *_: 1 / 0)
    monkeypatch.setattr(os.path, "exists", lambda _: True)
@pytest.mark.parametrize("number", range(12))
def test_it(patched, number): pass
"#;
    with_each_pytest("", |ci| {
        write_project(&ci, "workers = 2", tests);
        ci.sh("shard-plan make; shard-plan work").succeeds();
        assert_eq!(counts(&report(&ci, Exit::Done)), [12, 0, 0, 0, 0]);
    });
}

#[test]
fn the_forked_child_of_a_crashed_worker_is_stopped_and_holds_nothing_up() {
    let tests = r#"
def test_crashes():
    child = os.fork()
    if not child: time.sleep(600)
    with open("child", "w") as file: file.write(str(child))
    os._exit(1)
def test_other(): pass
"#;
    with_each_pytest("", |ci| {
        write_project(&ci, "workers = 2", tests);
        ci.sh("shard-plan make; shard-plan run --all").fails_with(Exit::No);
        assert_eq!(counts(&report(&ci, Exit::No)), [1, 1, 0, 0, 0]);
        assert!(!is_alive(ci.read("child").parse().unwrap()));
    });
}

#[test]
fn a_plug_in_does_not_start_a_test_again_that_has_timed_out() {
    let Some(ci) = Sandbox::new().in_build("soc", "7").with_pytest("SHARDYARD_TEST_PYTHON") else { return };
    let ci = ci.with("PYTEST_PLUGINS", "pytest_rerunfailures").with("PYTEST_ADDOPTS", "--reruns 2");
    let tests = "def test_hangs():\n    with open('ran', 'a') as file: file.write('hangs\\n')\n    time.sleep(600)\n";
    write_project(&ci, "test_timeout = '2s'", tests);
    ci.sh("shard-plan make; shard-plan run --all").fails_with(Exit::No);
    failure(&report(&ci, Exit::No), "tests/test_it.py::test_hangs", &["timed out after 2s"]);
    assert_eq!(ci.lines("ran"), ["hangs"]);
}
