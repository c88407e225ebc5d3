//! Suites that use pytest's plug-ins.

use super::{GREEN, RED, Suite, check, project};

#[test]
fn dependencies_by_name_class_and_session() {
    let files = r#"
@pytest.mark.dependency(name="built")
def test_a(): pass
class TestIt:
    @pytest.mark.dependency(depends=["built"])
    def test_b(self): pass
    @pytest.mark.dependency(depends=["test_b"], scope="class")
    def test_c(self): pass
--- test_later.py
@pytest.mark.dependency(depends=["test_it.py::TestIt::test_c"], scope="session")
def test_d(): assert False
def test_e(): pass
@pytest.mark.dependency(depends=["misspelt"])
def test_f(): assert False
"#;
    check(11, "pytest_dependency", Suite { runs: "a b c d e", retried: "a b c d", ..RED }, files);
}

#[test]
fn dependencies_named_at_run_time() {
    let files = r#"
from pytest_dependency import depends
@pytest.mark.parametrize("n", [1, 2])
def test_a(n): pass
@pytest.fixture(params=[1, 2])
def built(request): depends(request, [f"test_a[{3 - request.param}]"])
def test_b(built): assert False
--- pytest.ini
[pytest]
automark_dependency = true
"#;
    check(9, "pytest_dependency", Suite { runs: "a[1] a[2] b[1] b[2]", retried: "a[1] a[2] b[1] b[2]", ..RED }, files);
}

#[test]
fn a_dependency_that_flakes() {
    let files = r#"
@pytest.mark.dependency()
def test_flake(): assert not is_first("flake")
@pytest.mark.dependency(depends=["test_flake"])
def test_b(): pass
def test_c(): pass
"#;
    check(
        2,
        "pytest_dependency",
        Suite { runs: "flake c", retried: "flake", may_differ: "b", flakes: true, ..RED },
        files,
    );
}

#[test]
fn an_order_by_number() {
    let files = r#"
@pytest.mark.order(-1)
def test_a(): assert sys.seen == ["c", "b"]
def test_b(): sys.seen.append("b")
--- test_other.py
@pytest.mark.order(0)
def test_c(): sys.seen = ["c"]
--- test_third.py
def test_d(): pass
"#;
    check(4, "pytest_order.plugin", Suite { runs: "a b c d", ..GREEN }, files);
}

#[test]
fn an_order_by_name() {
    let files = r#"
@pytest.mark.order(after="test_other.py::TestIt::test_b")
def test_a(): assert not hasattr(sys, "leaked")
def test_c(): pass
--- test_other.py
class TestIt:
    def test_b(self): sys.leaked = True
"#;
    check(6, "pytest_order.plugin", Suite { runs: "a b c", retried: "a b", ..RED }, files);
}

#[test]
fn parameters_that_pytest_randomly_seeds() {
    let files = r#"
import random
@pytest.mark.parametrize("case", random.sample([(str(n),) for n in range(6)], 6))
def test_it(case): pass
"#;
    // It finds xdist only under the name that xdist has when it is installed.
    let prelude = "cd project; export PYTEST_PLUGINS=noter PYTEST_ADDOPTS='-p xdist -p randomly'";
    check(11, "", Suite { prelude, runs: "0 1 2 3 4 5", ..GREEN }, files);
}

#[test]
fn a_rerun_that_passes() {
    let files = r#"
def test_a(): pass
@pytest.mark.flaky(reruns=1)
def test_flake(): assert not is_first("flake")
"#;
    check(3, "pytest_rerunfailures", Suite { runs: "a flake flake", not_reused: "flake", ..GREEN }, files);
}

#[test]
fn a_rerun_that_fails() {
    let files = r#"
def test_a(): pass
@pytest.mark.flaky(reruns=1)
def test_b(): assert False
"#;
    check(2, "pytest_rerunfailures", Suite { runs: "a b b", retried: "b", ..RED }, files);
}

#[test]
fn a_rerun_under_fail_on_flaky() {
    let files = r#"
def test_a(): pass
def test_flake(): assert not is_first("flake")
--- pytest.ini
[pytest]
addopts = --reruns 1 --fail-on-flaky
"#;
    check(5, "pytest_rerunfailures", Suite { runs: "a flake flake", ..RED }, files);
}

#[test]
fn a_rerun_of_a_subtest() {
    let files = r#"
@pytest.mark.flaky(reruns=1)
def test_a(subtests):
    with subtests.test(): assert not is_first("a")
"#;
    check(1, "pytest_rerunfailures", Suite { runs: "a a", not_reused: "a", ..GREEN }, files);
}

#[test]
fn subtests() {
    let files = r#"
def test_a(subtests):
    for n in range(3):
        with subtests.test(n=n): assert n != 1
class TestIt(unittest.TestCase):
    def test_b(self):
        with self.subTest(): self.fail()
    def test_c(self):
        with self.subTest(): self.skipTest("no board")
"#;
    check(8, "", Suite { runs: "a b c", retried: "a b", ..RED }, files);
}

#[test]
fn a_timeout_by_signal() {
    let files = r#"
@pytest.mark.timeout(0.5, func_only=True)
def test_a(): time.sleep(600)
def test_b(): pass
"#;
    check(14, "pytest_timeout", Suite { runs: "a b", retried: "a", ..RED }, files);
}

#[test]
fn a_timeout_by_thread() {
    let files = r#"
@pytest.mark.timeout(0.5, method="thread", func_only=True)
def test_a(): time.sleep(600)
def test_b(): pass
def test_c(): pass
"#;
    check(15, "pytest_timeout", Suite { runs: "a", retried: "a", may_differ: "b c", ..RED }, files);
}

#[test]
fn coverage() {
    let files = r#"
def test_a(): pass
def test_b(): pass
--- pytest.ini
[pytest]
addopts = --cov=.
"#;
    // As the manual has it. Shards in one directory would combine, and remove, each other's data.
    let config = "runner = 'pytest'\ncommand = 'COVERAGE_FILE=.coverage.$SHARDYARD_RUN pytest'";
    check(12, "pytest_cov.plugin", Suite { config, runs: "a b", not_reused: "a b", ..GREEN }, files);
}

#[test]
fn coverage_measures_the_same_as_under_plain_pytest() {
    let files = r#"
def test_a(): import half
def test_b(): pass
--- half.py
def f():
    return 1
--- unused.py
x = 1
--- searching.ini
[run]
branch = true
relative_files = true
[report]
include_namespace_packages = true
"#;
    let Some(ci) = project("pytest_cov.plugin", files) else { return };
    let ci = ci.with("NOTES", "../notes");
    for (command, workers) in [
        ("pytest --cov=.", 1),
        ("env -u PYTHONHASHSEED pytest --cov=. --cov-config=searching.ini", 2),
        ("coverage run -m pytest", 1),
    ] {
        let report_after = |run: &str| ci.sh(&format!("cd project; rm -f .coverage; {run} >&2 && coverage report -m"));
        let plain = report_after(command).succeeds().stdout_has("half.py");
        ci.write("project/shardyard.toml", format!("runner = 'pytest'\ncommand = '{command}'"));
        ci.sh(&format!("cd project; rm -rf .shardyard; shard-plan make --shards 1 --workers {workers}")).succeeds();
        report_after("shard-plan run --all").succeeds().stdout_is(&plain.stdout);
    }
}

#[test]
fn a_missed_coverage_floor_and_a_flake() {
    let files = r#"
def test_a(): import unused
def test_flake(): assert not is_first("flake")
--- unused.py
def f():
    return 1
--- pytest.ini
[pytest]
addopts = --cov=. --cov-fail-under=100
"#;
    check(10, "pytest_cov.plugin", Suite { runs: "a flake", retried: "flake", ..RED }, files);
}

#[test]
fn freezegun_for_a_whole_session() {
    let files = r#"
def test_a(): assert time.time() < 1e9
def test_b(): pass
def test_c(): pass
--- conftest.py
import freezegun
freezegun.freeze_time("1999-01-01").start()
"#;
    check(0, "", Suite { runs: "a b c", ..GREEN }, files);
}

#[test]
fn time_machine() {
    let files = r#"
def test_a(time_machine): time_machine.move_to(4e9)
def test_b(time_machine):
    time_machine.move_to(0, tick=False)
    assert time.time()
"#;
    check(3, "time_machine", Suite { runs: "a b", retried: "b", ..RED }, files);
}
