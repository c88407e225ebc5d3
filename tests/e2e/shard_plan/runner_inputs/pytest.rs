//! pytest, at both ends of the releases that it supports.

use super::{FIRST, SECOND, failed_after, make_second_checkout, ran_after, ran_in, with_stage};
use crate::harness::Sandbox;
use crate::harness::builds::build_after;

const CONFTEST: &str = r#"
import os, pytest
@pytest.fixture(autouse=True)
def noted(request):
    with open(os.environ["NOTES"], "a") as notes: print(request.node.name[5:], file=notes)
"#;

fn with_each_pytest(keys: &str, files: &[(&str, &str)], check: impl Fn(Sandbox)) {
    for variable in ["SHARDYARD_TEST_PYTHON", "SHARDYARD_TEST_OLD_PYTHON"] {
        let Some(ci) = Sandbox::new().with_pytest(variable) else { continue };
        let ci = with_stage(ci, &format!("runner = 'pytest'\n{keys}"));
        let usual = [("conftest.py", CONFTEST), ("pytest.ini", "[pytest]\n")];
        usual.iter().chain(files).for_each(|(name, text)| ci.write(&format!("first/{name}"), text));
        println!("with {variable}");
        check(ci);
    }
}

fn a_test_file_runs_its_own_tests_and_a_conftest_all(keys: &str) {
    let files = [
        ("tests/test_one.py", "def test_a(): pass\ndef test_b(): pass\n"),
        ("tests/test_two.py", "WIDTH = 8\ndef test_c(): pass\n"),
        ("tests/test_user.py", "from test_two import WIDTH\ndef test_d(): assert WIDTH == 8\n"),
        ("tests/test_vectors.py", "import os\ndef test_e(): assert os.system('cat vectors') == 0\n"),
        ("vectors", ""),
    ];
    with_each_pytest(keys, &files, |ci| {
        make_second_checkout(&ci);
        assert_eq!(ran_after(&ci, ""), "a b c d e");
        assert_eq!(ran_in(&ci, SECOND, "echo >>README.md"), "");
        assert_eq!(ran_after(&ci, "echo >>tests/test_one.py"), "a b");
        assert_eq!(ran_after(&ci, "echo >>tests/test_two.py; echo >>vectors"), "c d e");
        assert_eq!(ran_after(&ci, "echo >>conftest.py"), "a b c d e");
    });
}

#[test]
fn with_one_worker_a_test_file_runs_its_own_tests_and_a_conftest_all() {
    a_test_file_runs_its_own_tests_and_a_conftest_all("workers = 1");
}

#[test]
fn under_xdist_a_test_file_runs_its_own_tests_and_a_conftest_all() {
    a_test_file_runs_its_own_tests_and_a_conftest_all("workers = 2");
}

#[test]
fn a_file_loaded_by_its_path_an_installed_package_and_a_new_conftest_count() {
    let module = r#"
import importlib.util
def test_by_path():
    spec = importlib.util.spec_from_file_location("model", "scripts/model.py")
    model = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(model)
    assert model.WIDTH == 8
def test_installed():
    import soc
    assert soc.WIDTH == 8
"#;
    let files =
        [("tests/test_it.py", module), ("scripts/model.py", "WIDTH = 8\n"), ("src/soc/__init__.py", "WIDTH = 8\n")];
    with_each_pytest("workers = 1", &files, |ci| {
        let site = ci.path("venv/site-packages");
        let ci = ci.with("PYTHONPATH", site.to_str().unwrap());
        let install = r#"rm -rf "$PYTHONPATH"; mkdir -p "$PYTHONPATH"; cp -R src/soc "$PYTHONPATH""#;
        assert_eq!(ran_after(&ci, install), "by_path installed");
        assert_eq!(ran_after(&ci, install), "");
        let edit = format!("sed -i s/8/16/ src/soc/__init__.py; {install}");
        assert_eq!(failed_after(&ci, &edit), "tests/test_it.py::test_installed");
        let edit = format!("sed -i s/16/8/ src/soc/__init__.py; {install}; sed -i s/8/16/ scripts/model.py");
        assert_eq!(failed_after(&ci, &edit), "tests/test_it.py::test_by_path");
        let edit = "sed -i s/16/8/ scripts/model.py; echo 'def pytest_runtest_call(): assert 0' >tests/conftest.py";
        assert_eq!(failed_after(&ci, edit), "tests/test_it.py::test_by_path tests/test_it.py::test_installed");
    });
}

#[test]
fn what_an_earlier_test_has_cached_or_a_shared_fixture_has_run_counts_for_the_later_tests() {
    let module = r#"
import functools, pathlib, pytest, subprocess
@functools.lru_cache()
def vectors(): return pathlib.Path("vectors").read_text()
@pytest.fixture(scope="session")
def compiled(): return subprocess.check_output(["cat", "design.v"])
def test_a(compiled): vectors()
def test_cached(): assert "good" in vectors()
def test_compiled(compiled): assert b"good" in compiled
"#;
    let files = [("test_it.py", module), ("vectors", "good"), ("design.v", "good")];
    // Tests with no history run in the order of their listing.
    with_each_pytest("workers = 1", &files, |ci| {
        build_after(&ci, FIRST, "");
        assert_eq!(ci.lines("ran"), ["a", "cached", "compiled"]);
        ci.write("ran", "");
        assert_eq!(ran_after(&ci, ""), "");
        assert_eq!(failed_after(&ci, "echo bad >vectors"), "test_it.py::test_cached");
        assert_eq!(failed_after(&ci, "printf good >vectors; echo bad >design.v"), "test_it.py::test_compiled");
    });
}

#[test]
fn markers_and_a_list_in_deps_add_files_and_a_marker_may_forbid_watching() {
    let module = r#"
import os, pytest
pytestmark = pytest.mark.shardyard(inputs=["*.hex"])
@pytest.mark.shardyard(inputs=["map"])
def test_marked(): pass
def test_listing(): os.system('echo vectors >>"$SHARDYARD_DEPS"')
@pytest.mark.shardyard(watch=False)
def test_unwatched(): assert "TracerPid:\t0\n" in open("/proc/self/status").read()
"#;
    with_each_pytest("workers = 1", &[("test_it.py", module)], |ci| {
        assert_eq!(ran_after(&ci, "touch a.hex map vectors"), "listing marked unwatched");
        assert_eq!(ran_after(&ci, "echo >>map"), "marked unwatched");
        assert_eq!(ran_after(&ci, "echo >>vectors"), "listing unwatched");
        assert_eq!(ran_after(&ci, "echo >>a.hex"), "listing marked unwatched");
    });
}
