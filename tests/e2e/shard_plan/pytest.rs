//! The runner `pytest`, at both ends of the releases that it supports.

mod excuses;

use common::Exit;

use super::{counts, report, shards, sorted};
use crate::harness::{Sandbox, wait_until};

/// Notes each start of pytest in `starts`, and each test with its worker in `ran`.
const CONFTEST: &str = r#"
import os, pytest
def note(name, line):
    with open(os.path.join(os.path.dirname(__file__), name), "a", encoding="utf-8") as file:
        file.write(line + "\n")
def pytest_configure(config):
    if not hasattr(config, "workerinput"):
        note("starts", "start")
@pytest.fixture(autouse=True)
def noted(request):
    note("ran", os.environ.get("PYTEST_XDIST_WORKER", "main") + " " + request.node.nodeid)
"#;

/// Runs `check` with each pytest, in a project whose one module is `module`.
pub(super) fn with_each_pytest(module: &str, check: impl Fn(Sandbox) + Sync) {
    let with = |variable| {
        let Some(ci) = Sandbox::new().in_build("soc", "7").with_pytest(variable) else { return };
        ci.write("conftest.py", CONFTEST);
        ci.write("pytest.ini", "[pytest]\nmarkers =\n  slow\n");
        ci.write("tests/test_it.py", format!("import os, time, pytest\n{module}"));
        println!("with {variable}");
        check(ci);
    };
    ["SHARDYARD_TEST_PYTHON", "SHARDYARD_TEST_OLD_PYTHON"].into_iter().for_each(with);
}

/// The names of the tests that have run, in order.
pub(super) fn names(ci: &Sandbox) -> Vec<String> {
    ci.lines("ran").iter().map(|line| line.split_once("::test_").unwrap().1.to_owned()).collect()
}

#[test]
fn any_node_id_works_and_every_outcome_is_told_apart() {
    let module = r#"
@pytest.mark.parametrize("text", ["a b", "[x]", "a::b", "me@host", "-k", " é ", "$(x) '\"", "a\nb"])
def test_ids(text): pass
class TestClass:
    def test_fails(self): assert 1 == 2, "one is not two"
    @pytest.mark.skip(reason="no board")
    def test_skipped(self): pass
    @pytest.mark.xfail
    def test_expected(self): assert False
@pytest.fixture
def bad_end():
    yield
    raise RuntimeError("in teardown")
def test_teardown(bad_end): pass
"#;
    with_each_pytest(module, |ci| {
        ci.write("-dash_test.py", "def test_dash(): pass");
        ci.sh("shard-plan make --runner pytest --shards 2 --workers 2; shard-plan run --all").fails_with(Exit::No);
        assert_eq!(counts(&report(&ci, Exit::No)), [9, 2, 2, 0, 0]);
        ci.sh("timing-merge report").fails_with(Exit::No).stdout_has("one is not two").stdout_has("in teardown");
        assert_eq!(ci.lines("ran").len(), 12);
        ci.sh("timing-merge update; SHARDYARD_BUILD=8 shard-plan make --runner pytest")
            .succeeds()
            .stderr_has("11 of 13");
        ci.sh("find . -name '.shardyard-run'").stdout_is("");
    });
}

#[test]
fn markers_become_tags_groups_and_pins_which_hold_under_xdist() {
    let module = r#"
@pytest.mark.parametrize("n", range(8))
def test_free(n): time.sleep(0.02)
@pytest.mark.xdist_group("chain")
@pytest.mark.parametrize("n", [3, 1, 2])
def test_chain(n): time.sleep(0.05)
@pytest.mark.shard(1)
def test_pinned(): pass
@pytest.mark.slow
def test_slow(): pass
"#;
    with_each_pytest(module, |ci| {
        ci.write(
            "shardyard.toml",
            "runner = 'pytest'\ntargets = ['tests']\nexclude = ['slow']\ncommand = 'pytest --dist loadgroup'",
        );
        ci.sh("shard-plan make --shards 2 --workers 2; shard-plan run --all; timing-merge report").succeeds();
        assert!(shards(&ci)[1].contains(&"tests/test_it.py::test_pinned".to_owned()));
        let chain: Vec<String> = ci.lines("ran").into_iter().filter(|line| line.contains("chain")).collect();
        assert_eq!(chain, [3, 1, 2].map(|n| format!("{} tests/test_it.py::test_chain[{n}]", &chain[0][..3])));
        assert_eq!((&chain[0][..2], names(&ci).len()), ("gw", 12));
    });
}

#[test]
fn under_xdist_the_long_test_starts_first_and_no_test_waits_behind_it() {
    let module = r#"
@pytest.mark.parametrize("n", range(20))
def test_short(n): open(f"done{n}", "w").close()
def test_long():
    end = time.time() + 120
    while not all(os.path.exists(f"done{n}") for n in range(20)):
        assert time.time() < end
        time.sleep(0.02)
"#;
    with_each_pytest(module, |ci| {
        ci.write("times.json", r#"{"tests/test_it.py::test_long": 100, "tests/test_it.py::test_short[0]": 0.01}"#);
        ci.sh("shard-plan make --runner pytest --workers 2 --timings times.json; shard-plan run").succeeds();
        assert!(shards(&ci)[0][0].ends_with("test_long"));
        let short: Vec<String> = names(&ci).into_iter().filter(|name| name != "long").collect();
        assert_eq!(short, (0..20).map(|n| format!("short[{n}]")).collect::<Vec<_>>());
    });
}

#[test]
fn it_works_through_a_wrapper_that_passes_on_only_its_arguments_and_directory() {
    with_each_pytest("def test_a(): pass\ndef test_b(): pass\ndef test_c(): pass", |ci| {
        let kept = "PATH=$PATH PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 PYTEST_PLUGINS=$PYTEST_PLUGINS";
        ci.script("bin/container", &format!(r#"echo 'Welcome::to the container'; exec env -i {kept} "$@""#));
        ci.sh("shard-plan make --runner pytest --command 'container pytest' --shards 2 --workers 2").succeeds();
        ci.sh("shard-plan run --all; timing-merge report").succeeds();
        assert_eq!(sorted(names(&ci)), ["a", "b", "c"]);

        // This one does not show pytest the working directory, but a copy that it made before.
        ci.sh("rm ran; mkdir copy; cp -R tests conftest.py pytest.ini copy").succeeds();
        ci.script("bin/container", r#"cd copy; exec "$@""#);
        assert_ne!(ci.sh("shard-plan run tests-1").code(), 0);
        assert!(!ci.exists("ran") && !ci.exists("copy/ran"));
        report(&ci, Exit::No);
    });
}

#[test]
fn a_module_that_cannot_be_collected_gives_no_plan_and_no_green() {
    with_each_pytest("def test_a(): pass\ndef test_b(): pass", |ci| {
        ci.write("tests/test_broken.py", "import no_such_module");
        ci.sh("shard-plan make --runner pytest").fails_with(Exit::BadInput).stderr_has("no_such_module");
        ci.sh("rm tests/test_broken.py; shard-plan make --runner pytest").succeeds();
        ci.write("tests/test_it.py", "def test_a(): pass");
        ci.sh("shard-plan run").fails_with(Exit::No).stderr_has("test_b");
        assert_eq!(counts(&report(&ci, Exit::No)), [1, 0, 0, 0, 1]);
        ci.write("tests/test_it.py", "import no_such_module");
        ci.sh("shard-plan run || timing-merge report").fails_with(Exit::No).stdout_has("no_such_module");
    });
}

#[test]
fn a_test_that_crashes_pytest_fails_alone() {
    let module = "def test_a(): pass\ndef test_b(): os._exit(0)\ndef test_c(): pass\ndef test_d(): pass";
    with_each_pytest(module, |ci| {
        let ci = ci.with("SHARDYARD_BUILD", "");
        for workers in [1, 2] {
            ci.sh(&format!("shard-plan make --runner pytest --workers {workers}; shard-plan run")).fails_with(Exit::No);
            let found = report(&ci, Exit::No);
            assert_eq!(counts(&found), [3, 1, 0, 0, 0]);
            assert_eq!(found["failures"][0]["id"], "tests/test_it.py::test_b");
        }
    });
}

#[test]
fn a_test_that_ends_its_worker_fails_alone() {
    with_each_pytest("def test_a(): pytest.exit('enough', returncode=0)\ndef test_b(): pass", |ci| {
        ci.sh("shard-plan make --runner pytest --workers 2; shard-plan run")
            .fails_with(Exit::No)
            .never_says("INTERNALERROR");
        assert_eq!(counts(&report(&ci, Exit::No)), [1, 1, 0, 0, 0]);
    });
}

#[test]
fn a_killed_shard_keeps_the_tests_that_had_ended() {
    with_each_pytest("def test_a(): pass\ndef test_b(): time.sleep(600)", |ci| {
        ci.sh("shard-plan make --runner pytest").succeeds();
        let mut shard = ci.start_sh("exec shard-plan run");
        wait_until("the second test runs", || ci.lines("ran").len() == 2);
        shard.kill();
        assert_eq!(counts(&report(&ci, Exit::No)), [1, 0, 0, 0, 1]);
    });
}

#[test]
fn a_module_s_fixture_is_made_once_and_an_agent_takes_all_its_claims_in_one_process() {
    let module = r#"
@pytest.fixture(scope="module")
def board():
    with open("loads", "a") as file: file.write("load\n")
@pytest.mark.parametrize("n", range(60))
def test_it(board, n): time.sleep(0.03)
"#;
    with_each_pytest(module, |ci| {
        for workers in [1, 2] {
            let make = format!("export SHARDYARD_BUILD={workers}; shard-plan make --runner pytest --workers {workers}");
            let listing =
                ci.sh(&format!("{{ {make}; rm -f starts ran loads; shard-plan work; }} >&2; shard-plan list --json"));
            assert!(listing.succeeds().json()["agents"][0]["claims"].as_u64().unwrap() > 2);
            assert_eq!([ci.lines("starts").len(), ci.lines("ran").len()], [1, 60]);
            assert!(ci.lines("loads").len() <= workers);
        }
    });
}

#[test]
fn tests_from_pytest_s_own_listing_run_and_a_retry_makes_one_flaky() {
    let module =
        "def test_a(): pass\ndef test_b():\n  if not os.path.exists('x'): open('x', 'w').close(); assert False";
    with_each_pytest(module, |ci| {
        ci.write("shardyard.toml", "runner = 'pytest'\n[[stage]]\nname = 's'\nretries = 1");
        ci.sh("pytest --collect-only -q | shard-plan make --tests -; shard-plan run").succeeds();
        assert_eq!((names(&ci).join(" "), counts(&report(&ci, Exit::Done))), ("a b b".to_owned(), [2, 0, 0, 1, 0]));
    });
}

#[test]
fn a_project_can_carry_the_plug_in() {
    with_each_pytest("def test_a(): pass\ndef test_b(): pass\ndef test_c(): pass", |ci| {
        ci.write(
            "shardyard.toml",
            "collect = 'pytest -p carried --shardyard-collect $SHARDYARD_OUT'\ncommand = 'pytest -p carried'",
        );
        ci.sh("shard-plan adapter pytest >carried.py; shard-plan make --shards 2 --workers 2").succeeds();
        ci.sh("shard-plan run --all; timing-merge report").succeeds();
        assert_eq!(sorted(names(&ci)), ["a", "b", "c"]);
        ci.sh("pytest -p carried").succeeds().stdout_has("3 passed");
    });
}

#[test]
fn a_hundred_thousand_ids_reach_pytest() {
    let Some(ci) = Sandbox::new().with_pytest("SHARDYARD_TEST_PYTHON") else { return };
    // pytest would need minutes to run them, so it stops at the first, which is the last one that it collects.
    ci.write(
        "test_it.py",
        "import pytest\n@pytest.mark.parametrize('n', range(100000))\ndef test_it(n): assert n < 99999",
    );
    ci.sh("seq -f 'test_it.py::test_it[%g]' 99999 -1 0 | shard-plan make --runner pytest --tests -").succeeds();
    ci.sh("shard-plan run -- pytest -x").fails_with(Exit::No).stdout_has("collected 100000 items");
    assert_eq!(counts(&report(&ci, Exit::No)), [0, 1, 0, 0, 99999]);
}

#[test]
fn two_tests_with_one_id_are_refused_but_overlapping_targets_are_not() {
    with_each_pytest("def test_a(): pass", |ci| {
        ci.sh("mkdir a b ci; touch a/__init__.py b/__init__.py ci/pytest.ini; cp tests/*.py a; cp tests/*.py b")
            .succeeds();
        ci.sh("shard-plan make --runner pytest --command 'pytest -c ci/pytest.ini --rootdir ci' a b")
            .fails_with(Exit::BadInput)
            .stderr_has("two tests have the id");
        ci.sh("shard-plan make --runner pytest tests tests/test_it.py::test_a; shard-plan run").succeeds();
        assert_eq!(names(&ci), ["a"]);
    });
}

#[test]
fn a_retry_does_not_hide_a_session_s_fixture_that_fails_in_its_teardown() {
    let module = "@pytest.fixture(scope='session')\ndef board():\n  yield\n  raise OSError('stuck')\n\
        def test_a(board): pass\ndef test_b(): pass";
    with_each_pytest(module, |ci| {
        ci.write("shardyard.toml", "runner = 'pytest'\n[[stage]]\nname = 's'\nretries = 1");
        ci.sh("shard-plan make; shard-plan run || timing-merge report")
            .fails_with(Exit::No)
            .stdout_has("teardown: stuck");
    });
}

#[test]
fn a_module_that_skips_itself_on_one_machine_is_skipped_and_one_that_breaks_there_is_left_to_another_agent() {
    let module = "if os.environ.get('SKIPS'): pytest.skip('no board', allow_module_level=True)\n\
        if os.environ.get('BREAKS'): raise ImportError('no driver')\n\
        @pytest.mark.parametrize('n', range(40))\ndef test_it(n): pass";
    with_each_pytest(module, |ci| {
        ci.sh("shard-plan make --runner pytest --workers 2; SKIPS=1 shard-plan run").succeeds();
        assert_eq!(counts(&report(&ci, Exit::Done)), [0, 0, 40, 0, 0]);

        let ci = ci.in_build("soc", "8");
        ci.sh("shard-plan make --runner pytest; BREAKS=1 shard-plan work").fails_with(Exit::No);
        ci.sh("timing-merge report").fails_with(Exit::No).stdout_has("no driver");
        ci.sh("shard-plan work").succeeds();
        assert_eq!(counts(&report(&ci, Exit::Done)), [40, 0, 0, 0, 0]);
    });
}
