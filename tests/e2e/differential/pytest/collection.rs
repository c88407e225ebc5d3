//! Suites whose set of tests is easy to get wrong.

use super::{GREEN, RED, Suite, check};

#[test]
fn parameters_from_a_set() {
    let files = r#"
@pytest.mark.parametrize("case", {(str(n), "u250") for n in range(6)})
def test_it(case): assert case[0] != "3"
"#;
    check(9, "", Suite { runs: "0 1 2 3 4 5", retried: "3", ..RED }, files);
}

#[test]
fn a_module_that_skips_itself() {
    let files = r#"
def test_a(): pass
--- test_board.py
pytest.importorskip("pynq")
def test_b(): assert False
"#;
    check(1, "", Suite { runs: "a", ..GREEN }, files);
}

#[test]
fn a_module_and_a_parameter_that_need_the_agent() {
    let files = r#"
@pytest.mark.parametrize("case", ["a", "b"] if "ON_AGENT" in os.environ else ["a"])
def test_it(case): pass
--- test_board.py
if "ON_AGENT" not in os.environ: pytest.skip("no board", allow_module_level=True)
def test_c(): pass
"#;
    check(1, "", Suite { runs: "a b c", only_on_agent: "b c", ..GREEN }, files);
}

#[test]
fn a_directory_that_skips_itself() {
    let files = r#"
def test_a(): pass
--- vendor/conftest.py
pytest.skip("no licence", allow_module_level=True)
--- vendor/test_b.py
def test_b(): assert False
"#;
    check(14, "", Suite { runs: "a", ..GREEN }, files);
}

#[test]
fn a_module_that_cannot_be_imported() {
    let files = r#"
def test_a(): pass
--- test_broken.py
import no_such_module
--- pytest.ini
[pytest]
addopts = --continue-on-collection-errors
"#;
    check(6, "", Suite { runs: "a", may_differ: "a", ..RED }, files);
}

#[test]
fn dist_loadfile() {
    let files = r#"
seen = []
def test_a(): seen.append(1)
def test_b(): seen.append(2)
def test_c(): assert seen == [1, 2]
--- test_other.py
def test_d(): pass
--- pytest.ini
[pytest]
addopts = --dist loadfile
"#;
    check(4, "", Suite { runs: "a b c d", ..GREEN }, files);
}

#[test]
fn dist_loadscope() {
    let files = r#"
class TestLeak:
    seen = []
    def test_a(self): self.seen.append(1)
    def test_b(self): assert not self.seen
def test_c(): pass
--- pytest.ini
[pytest]
addopts = --dist loadscope
"#;
    check(6, "", Suite { runs: "a b c", retried: "a b", ..RED }, files);
}

#[test]
fn last_failed_in_addopts() {
    let files = r#"
def test_a(): pass
def test_b(): assert False
def test_c(): pass
--- pytest.ini
[pytest]
addopts = --lf --ff
"#;
    check(2, "", Suite { runs: "a b c", retried: "b", ..RED }, files);
}

#[test]
fn stepwise_in_addopts() {
    let files = r#"
def test_a(): pass
def test_b(): assert False
def test_c(): pass
--- pytest.ini
[pytest]
addopts = --sw
"#;
    check(14, "", Suite { runs: "a b", retried: "b", may_differ: "c", ..RED }, files);
}

#[test]
fn selection_in_addopts_and_testpaths() {
    let files = r#"
def test_outside(): assert False
--- tests/check_a.py
def test_a(): pass
@pytest.mark.slow
def test_b(): assert False
def test_c(): assert False
def test_d(): pass
--- pytest.ini
[pytest]
testpaths = tests
python_files = check_*.py test_*.py
markers = slow
addopts = -m "not slow" --deselect tests/check_a.py::test_c --strict-markers -W error
"#;
    check(9, "", Suite { runs: "a d", ..GREEN }, files);
}

#[test]
fn doctests() {
    let files = r#"
def test_a(): pass
--- lib.py
def f():
    """
    >>> 1
    2
    """
--- guide.txt
>>> 1
1
--- pytest.ini
[pytest]
addopts = --doctest-modules --doctest-glob=*.txt
"#;
    check(6, "", Suite { runs: "a lib.f guide.txt", retried: "lib.f", ..RED }, files);
}

#[test]
fn tests_inherited_from_another_module() {
    let files = r#"
class TestBase:
    width = 8
    def test_a(self): assert self.width == 8
--- test_wide.py
import test_it
class TestWide(test_it.TestBase):
    width = 16
"#;
    check(9, "", Suite { runs: "a a", retried: "a", ..RED }, files);
}

#[test]
fn a_collector_of_other_files() {
    let files = r#"
def test_a(): pass
--- conftest.py
class Bench(pytest.Item):
    def runtest(self): assert self.name != "spi"
class Benches(pytest.File):
    def collect(self): return [Bench.from_parent(self, name=name) for name in self.path.read_text().split()]
def pytest_collect_file(file_path, parent):
    if file_path.suffix == ".benches": return Benches.from_parent(parent, path=file_path)
--- all.benches
uart spi
"#;
    check(12, "", Suite { runs: "a uart spi", retried: "spi", ..RED }, files);
}

#[test]
fn expected_failures() {
    let files = r#"
@pytest.mark.xfail
def test_a(): assert False
@pytest.mark.xfail(strict=True)
def test_b(): pass
@pytest.mark.xfail(run=False)
def test_c(): pass
"#;
    check(1, "", Suite { runs: "a b", retried: "b", ..RED }, files);
}
