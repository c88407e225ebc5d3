//! The plan means to a shard what it meant to `make`, and pytest's failures outside any test stay failures.

mod unplanned;

use common::Exit;

use super::pytest::{names, with_each_pytest};
use super::{counts, report, shards, sorted};
use crate::harness::{Sandbox, have};

const WITH_A_RETRY: &str = "runner = 'pytest'\n[[stage]]\nname = 's'\nretries = 1";
const BUILD: &str = "shard-plan make; shard-plan run --all || true; timing-merge report";

/// Each test notes its case in `cases`, and the hash of a fixed text in `hashes`.
const FROM_A_SET: &str = r#"
@pytest.mark.parametrize("c", {(f"board{n}", n) for n in range(10)})
def test_it(c):
    with open("cases", "a") as file: file.write(f"{c[1]}\n")
    with open("hashes", "a") as file: file.write(f"{hash('u250')}\n")
"#;

/// Checks that each case of [`FROM_A_SET`] has run once, under this seed.
#[track_caller]
fn ran_each_case_with(ci: &Sandbox, seed: u32) {
    assert_eq!(sorted(ci.lines("cases")).concat(), "0123456789");
    let python = "$(cut -sd \"'\" -f 2 bin/pytest)";
    let hash =
        ci.sh(&format!("PYTHONHASHSEED={seed} \"{python}\" -c 'print(hash(\"u250\"))'")).succeeds().stdout.clone();
    assert_eq!(ci.read("hashes"), hash.repeat(10));
    ci.sh("rm cases hashes").succeeds();
}

/// A project for the newest pytest, with these of its plug-ins.
fn with_plugins(plugins: &str, module: &str) -> Option<Sandbox> {
    let ci = Sandbox::new().in_build("soc", "7").with_pytest("SHARDYARD_TEST_PYTHON")?;
    ci.write("test_it.py", format!("import os, pytest\n{module}"));
    Some(ci.with("PYTEST_PLUGINS", &format!("xdist.plugin,{plugins}")))
}

#[test]
fn a_plan_has_one_hash_seed_which_is_the_user_s_if_there_is_one() {
    with_each_pytest(FROM_A_SET, |ci| {
        ci.sh("shard-plan make --runner pytest --shards 2; shard-plan run --all").succeeds();
        ran_each_case_with(&ci, 0);
        let ci = ci.in_build("soc", "8");
        ci.sh("PYTHONHASHSEED=5 shard-plan make --runner pytest; PYTHONHASHSEED=6 shard-plan run").succeeds();
        ran_each_case_with(&ci, 5);
    });
}

#[test]
fn the_hash_seed_reaches_pytest_in_a_container() {
    let Some(ci) = Sandbox::new().in_build("soc", "7").with_pytest("SHARDYARD_TEST_PYTHON") else { return };
    ci.write("test_it.py", format!("import pytest\n{FROM_A_SET}"));
    // Setting the variable this late has no effect on the process.
    ci.write("conftest.py", "import os\nos.environ['PYTHONHASHSEED'] = '0'");
    ci.script("bin/container", r#"unset PYTHONHASHSEED; exec "$@""#);
    ci.sh("shard-plan make --runner pytest --command 'container pytest' --shards 2; shard-plan run --all").succeeds();
    ran_each_case_with(&ci, 0);

    // As tox does, this one picks a seed of its own each time.
    let ci = ci.in_build("soc", "8");
    ci.script("bin/container", r#"PYTHONHASHSEED=$PICKED exec "$@""#);
    ci.sh("PICKED=3 shard-plan make --runner pytest --command 'container pytest' --workers 2; PICKED=4 shard-plan run")
        .succeeds();
    ran_each_case_with(&ci, 3);
}

#[test]
fn pytest_randomly_has_one_seed_in_a_build_and_another_in_the_next() {
    let module = "import random\n@pytest.mark.parametrize('n', [random.getrandbits(60)])\ndef test_it(n): pass";
    let Some(ci) = with_plugins("pytest_randomly", module) else { return };
    ci.sh("shard-plan make --runner pytest; shard-plan run").succeeds();
    let (first, ci) = (shards(&ci), ci.with("SHARDYARD_BUILD_DIR", "elsewhere"));
    ci.sh("shard-plan make --runner pytest").succeeds();
    assert_eq!(shards(&ci), first);
    let ci = ci.with("SHARDYARD_BUILD_DIR", "").in_build("soc", "8");
    ci.sh("shard-plan make --runner pytest").succeeds();
    assert_ne!(shards(&ci), first);
}

#[test]
fn a_test_runs_with_what_it_depends_on_and_fails_if_a_bare_list_has_parted_them() {
    let module = "@pytest.mark.dependency()\ndef test_build(): pass\n\
        @pytest.mark.dependency(depends=['test_build'])\ndef test_run(): pass\n\
        @pytest.mark.dependency()\ndef test_free(): pass";
    let Some(ci) = with_plugins("pytest_dependency", module) else { return };
    ci.sh("shard-plan make --runner pytest --shards 2; shard-plan run --all").succeeds();
    assert_eq!(shards(&ci), [&["test_it.py::test_build", "test_it.py::test_run"][..], &["test_it.py::test_free"]]);
    assert_eq!(counts(&report(&ci, Exit::Done)), [3, 0, 0, 0, 0]);

    let ci = ci.in_build("soc", "8");
    ci.sh("pytest --collect-only -q | shard-plan make --runner pytest --tests - --shards 3").succeeds();
    ci.sh("shard-plan run --all || timing-merge report").fails_with(Exit::No).stdout_has("it depends on test_build");
}

#[test]
fn a_test_fails_if_another_stage_has_what_it_depends_on() {
    let module = "@pytest.mark.dependency()\ndef test_build(): pass\n\
        @pytest.mark.slow\n@pytest.mark.dependency(depends=['test_build'])\ndef test_run(): assert False";
    let Some(ci) = with_plugins("pytest_dependency", module) else { return };
    ci.write("shardyard.toml", format!("{WITH_A_RETRY}\ntags = 'slow'\n[[stage]]\nname = 'rest'"));
    ci.sh(BUILD).fails_with(Exit::No).stdout_has("it depends on test_build");
}

#[test]
fn each_case_runs_once_though_every_process_has_them_in_another_order() {
    let module = r#"
import pathlib
class Board:
    def __init__(self, name): self.name = name
def turned(cases):
    turn = int(os.environ["TURN"])
    return cases[turn:] + cases[:turn]
def note(name):
    with open(os.environ["CASES"], "a") as file: file.write(name + "\n")
@pytest.mark.parametrize("board", turned([Board(it) for it in "abcd"]))
def test_board(board): note(board.name)
@pytest.mark.parametrize("path", turned([pathlib.Path(it).resolve() for it in "efgh"]))
def test_path(path): note(path.name)
"#;
    with_each_pytest(module, |ci| {
        let cases = ci.path("cases");
        let ci = ci.with("CASES", cases.to_str().unwrap());
        ci.sh("TURN=0 shard-plan make --runner pytest --shards 2 --workers 2 tests; TURN=1 shard-plan run tests-1")
            .succeeds();
        ci.sh("mkdir other; cp -R tests pytest.ini other; cd other; TURN=2 shard-plan run tests-2").succeeds();
        assert_eq!(sorted(ci.lines("cases")).concat(), "abcdefgh");
    });
}

#[test]
fn dist_in_addopts_gives_the_groups() {
    let module = "class TestA:\n  def test_1(self): pass\n  @pytest.mark.parametrize('n', ['x::y'])\n  \
        def test_2(self, n): pass\ndef test_3(): pass\ndef test_4(): pass";
    with_each_pytest(module, |ci| {
        let ci = ci.with("SHARDYARD_BUILD", "");
        ci.write("tests/test_other.py", "def test_5(): pass");
        for (dist, sizes) in [("loadfile", &[4, 1][..]), ("loadscope", &[2, 2, 1])] {
            ci.write("pytest.ini", format!("[pytest]\naddopts = -n 2 --dist {dist}"));
            ci.sh("shard-plan make --runner pytest --shards 5").succeeds();
            assert_eq!(shards(&ci).iter().map(Vec::len).filter(|&size| size > 0).collect::<Vec<_>>(), sizes);
        }
    });
}

#[test]
fn a_retry_does_not_hide_a_crash_in_the_teardown_of_a_session_s_fixture() {
    let module = "@pytest.fixture(scope='session')\ndef board():\n  yield\n  os.abort()\n\
        def test_a(board): pass\ndef test_b(): pass";
    with_each_pytest(module, |ci| {
        ci.write("shardyard.toml", WITH_A_RETRY);
        ci.sh(BUILD).fails_with(Exit::No).stdout_has("died in the teardown of board, a fixture of the session");
    });
}

#[test]
fn a_flake_does_not_hide_the_status_that_a_hook_sets() {
    let module = "def test_a(): open('leak', 'w').close()\n\
        def test_b():\n  if not os.path.exists('x'): open('x', 'w').close(); assert False";
    with_each_pytest(module, |ci| {
        let hook = "import os\ndef pytest_sessionfinish(session):\n  \
            if os.path.exists('leak'): os.remove('leak'); session.exitstatus = 1";
        ci.write("tests/conftest.py", hook);
        ci.write("shardyard.toml", WITH_A_RETRY);
        ci.sh(BUILD).fails_with(Exit::No).stdout_has("set pytest's status to 1");
        assert_eq!(names(&ci), ["a", "b", "b"]);
    });
}

#[test]
fn a_flake_does_not_hide_what_a_hook_checks_only_when_all_have_passed() {
    let module = "def test_a(): os.leaked = True\n\
        def test_b():\n  if not os.path.exists('x'): open('x', 'w').close(); assert False";
    with_each_pytest(module, |ci| {
        let hook = |body| format!("import os\ndef pytest_sessionfinish(session, exitstatus):\n  {body}");
        ci.write("tests/conftest.py", hook("if exitstatus == 0 and hasattr(os, 'leaked'): session.exitstatus = 1"));
        ci.write("shardyard.toml", WITH_A_RETRY);
        ci.sh(BUILD).fails_with(Exit::No).stdout_has("tests/conftest.py may have left out its checks");

        ci.write("tests/conftest.py", hook("if exitstatus == 5: session.exitstatus = 0"));
        ci.in_build("soc", "8").sh(&format!("rm x; {BUILD}")).succeeds().stdout_has("flaky");
    });
}

#[test]
fn a_coverage_floor_gives_a_plan_and_says_where_it_belongs() {
    let module = "def test_a():\n  import lib\n  lib.a()\ndef test_b():\n  import lib\n  lib.b()";
    let Some(ci) = with_plugins("pytest_cov.plugin", module) else { return };
    ci.write("lib.py", "def a():\n  return 1\ndef b():\n  return 2\n");
    ci.write("pytest.ini", "[pytest]\naddopts = --cov=lib");
    ci.write(".coveragerc", "[report]\nfail_under = 100");
    ci.sh("shard-plan make --runner pytest --shards 2").succeeds().stderr_has("coverage combine");
    ci.sh("shard-plan run tests-1 || timing-merge report").fails_with(Exit::No).stdout_has("below the floor of 100%");

    // As the manual has it.
    let ci = ci.in_build("soc", "8");
    let command = "COVERAGE_FILE=.coverage.$SHARDYARD_RUN pytest --cov-append --cov-fail-under=0";
    ci.write("shardyard.toml", format!("runner = 'pytest'\ncommand = '{command}'"));
    ci.sh("rm .coverage; shard-plan make --shards 2; shard-plan run --all; timing-merge report").succeeds();
    let coverage = format!("'{}' -m coverage", std::env::var("SHARDYARD_TEST_PYTHON").unwrap());
    ci.sh(&format!("{coverage} combine; {coverage} report")).succeeds().stdout_has("100%");
}

#[test]
fn a_session_s_fixture_that_always_crashes_does_not_start_pytest_for_each_test() {
    let module = "@pytest.fixture(scope='session')\ndef board(): os._exit(1)\n\
        @pytest.mark.parametrize('n', range(30))\ndef test_it(board, n): pass";
    with_each_pytest(module, |ci| {
        ci.sh("shard-plan make --runner pytest; rm starts; shard-plan run").fails_with(Exit::No);
        assert!(ci.lines("starts").len() <= 6, "{} starts", ci.lines("starts").len());
        let [passed, failed, _, _, missing] = counts(&report(&ci, Exit::No));
        assert_eq!((passed, failed + missing), (0, 30));
    });
}

#[test]
fn more_than_one_worker_asks_for_xdist() {
    with_each_pytest("def test_a(): pass\ndef test_b(): pass", |ci| {
        let ci = ci.with("PYTEST_PLUGINS", "");
        let ran = ci.sh("shard-plan make --runner pytest --workers 2; shard-plan run");
        assert_ne!(ran.code(), 0);
        ran.stderr_has("install pytest-xdist");
    });
}

#[test]
fn it_works_on_python_3_6() {
    if !have("pytest-3.6") {
        return;
    }
    let ci = Sandbox::new().with("LANG", "C");
    let module = "import pytest\n@pytest.mark.xdist_group('g')\n@pytest.mark.parametrize('n', range(3))\n\
        def test_a(n): assert n, 'caf\\xe9'\ndef test_b(): pass";
    ci.write("test_it.py", module);
    ci.write("shardyard.toml", "runner = 'pytest'\ncommand = 'env -u PYTHONHASHSEED pytest-3.6'");
    for workers in [1, 2] {
        ci.sh(&format!("shard-plan make --workers {workers}; shard-plan run")).fails_with(Exit::No);
        assert_eq!(counts(&report(&ci, Exit::No)), [3, 1, 0, 0, 0]);
    }
}
