//! Suites that fail outside their tests, or end early.

use super::{GREEN, RED, Suite, check};

#[test]
fn a_flake() {
    let files = r#"
def test_a(): pass
def test_flake(): assert not is_first("flake")
"#;
    check(13, "", Suite { runs: "a flake", retried: "flake", flakes: true, ..RED }, files);
}

#[test]
fn a_failure_whose_retry_skips() {
    let files = r#"
def test_a(): pass
def test_b():
    assert not is_first("b")
    pytest.skip("the board is gone")
"#;
    check(10, "", Suite { runs: "a b", retried: "b", ..RED }, files);
}

#[test]
fn a_crash_in_a_session_s_teardown() {
    let files = r#"
@pytest.fixture(scope="session")
def board():
    yield
    if is_first("teardown"): os.abort()
def test_a(board): pass
def test_b(): pass
"#;
    check(7, "", Suite { runs: "a b", retried: "a b", ..RED }, files);
}

#[test]
fn an_exit_in_a_module_s_teardown() {
    let files = r#"
@pytest.fixture(scope="module")
def board():
    yield
    if is_first("teardown"): pytest.exit("stuck")
def test_a(board): pass
def test_b(): pass
"#;
    check(5, "", Suite { runs: "a b", retried: "a b", ..RED }, files);
}

#[test]
fn a_failed_teardown_between_two_parameters() {
    let files = r#"
@pytest.fixture(scope="session", params=[1, 2])
def board(request):
    yield
    assert not is_first("teardown")
def test_a(board): pass
"#;
    check(10, "", Suite { runs: "a[1]", retried: "a[1] a[2]", may_differ: "a[2]", ..RED }, files);
}

#[test]
fn a_failed_tear_down_class() {
    let files = r#"
class TestIt(unittest.TestCase):
    @classmethod
    def tearDownClass(cls): assert not is_first("teardown")
    def test_a(self): pass
    def test_b(self): pass
"#;
    check(2, "", Suite { runs: "a b", retried: "a b", ..RED }, files);
}

#[test]
fn a_status_set_where_a_test_leaked() {
    let files = r#"
def test_a(): sys.leaked = True
def test_flake(): assert not is_first("flake")
--- conftest.py
def pytest_sessionfinish(session):
    if hasattr(sys, "leaked"): session.exitstatus = pytest.ExitCode.TESTS_FAILED
"#;
    check(7, "", Suite { runs: "a flake", retried: "flake", ..RED }, files);
}

#[test]
fn an_exit_at_the_end_of_the_session() {
    let files = r#"
def test_a(): sys.leaked = True
def test_flake(): assert not is_first("flake")
--- conftest.py
def pytest_sessionfinish():
    if hasattr(sys, "leaked"): os._exit(1)
"#;
    check(10, "", Suite { runs: "a flake", retried: "flake", ..RED }, files);
}

#[test]
fn an_error_in_unconfigure() {
    let files = r#"
def test_a(): sys.leaked = True
def test_flake(): assert not is_first("flake")
--- conftest.py
def pytest_unconfigure():
    if hasattr(sys, "leaked"): raise OSError('leak')
"#;
    check(5, "", Suite { runs: "a flake", retried: "flake", ..RED }, files);
}

#[test]
fn a_hook_that_only_reads_the_status() {
    let files = r#"
def test_a(): sys.leaked = True
def test_flake(): assert not is_first("flake")
--- conftest.py
def pytest_sessionfinish(session):
    # A session that passed has a bare 0 for its status.
    if hasattr(sys, "leaked") and session.exitstatus: print(session.exitstatus.name, repr(session.exitstatus))
"#;
    check(10, "", Suite { runs: "a flake", retried: "flake", flakes: true, ..RED }, files);
}

#[test]
fn a_test_that_ends_pytest() {
    let files = r#"
def test_a(): pass
def test_b(): pytest.exit("no licence", returncode=1)
def test_c(): pass
"#;
    check(3, "", Suite { runs: "a b", retried: "b", may_differ: "a c", ..RED }, files);
}

#[test]
fn a_test_that_ends_pytest_with_status_0() {
    let files = r#"
def test_a(): pytest.exit("enough", returncode=0)
def test_b(): assert False
"#;
    // In this shape the other worker runs `b`, which fails and so is retried.
    check(0, "", Suite { runs: "a", retried: "a b", may_differ: "b", refused: Some("test_a"), ..GREEN }, files);
}

#[test]
fn a_stop_at_the_first_failure() {
    let files = r#"
def test_a(): pass
def test_b(): assert False
def test_c(): pass
--- pytest.ini
[pytest]
addopts = -x
"#;
    check(13, "", Suite { runs: "a b", retried: "b", may_differ: "a c", ..RED }, files);
}
