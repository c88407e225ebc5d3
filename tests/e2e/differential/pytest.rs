//! Odd pytest suites, with the plug-ins that people have.

mod collection;
mod endings;
mod plugins;

use super::{Suite, compare};
use crate::harness::Sandbox;

/// A plug-in that notes each test when it is called, by its name without `test_`, or by its parameter `case`.
const NOTER: &str = r#"
import os, pytest
@pytest.hookimpl(tryfirst=True)
def pytest_runtest_call(item):
    case = getattr(item, "funcargs", {}).get("case")
    note(case[0] if case else item.name.replace("test_", ""))
def note(name):
    with open(os.environ["NOTES"], "a") as file:
        file.write(name + "\n")
def is_first(name):
    """True once in a run, whichever process asks."""
    try:
        os.mkdir(os.path.join(os.environ["STATE"], name))
    except FileExistsError:
        return False
    return True
"#;
const IMPORTS: &str = "import os, sys, time, unittest, pytest\nfrom noter import is_first, note\n";

pub const GREEN: Suite = Suite {
    name: "",
    prelude: "cd project",
    plain: "pytest",
    config: "runner = 'pytest'",
    stage: "",
    runs: "",
    is_red: false,
    retried: "",
    flakes: false,
    may_differ: "",
    refused: None,
    says: &[],
    only_on_agent: "",
    hindered: "",
    not_reused: "",
};
const RED: Suite = Suite { is_red: true, ..GREEN };

/// Compares a project of `files`, in which each line `--- NAME` starts a file; the first is `test_it.py`.
/// `place` picks its shape, and `plugins` are modules, separated by spaces.
fn check(place: usize, plugins: &str, suite: Suite, files: &str) {
    let Some(ci) = project(plugins, files) else { return };
    compare(&ci, &Suite { name: std::thread::current().name().unwrap_or_default(), ..suite }, place, 1);
}

/// As for [`check`]. It lies in `project`.
pub fn project(plugins: &str, files: &str) -> Option<Sandbox> {
    let ci = Sandbox::new().with_pytest("SHARDYARD_TEST_PYTHON")?;
    let plugins: Vec<&str> = ["noter"].into_iter().chain(plugins.split_whitespace()).collect();
    let library = ci.path("library");
    let ci = ci.with("PYTEST_PLUGINS", &plugins.join(",")).with("PYTHONPATH", library.to_str().unwrap());
    // By the name that an installation gives it, since other plug-ins look for it under that name.
    let ci = ci.with("PYTEST_ADDOPTS", "-p xdist");
    ci.write("library/noter.py", NOTER);
    ci.write("project/pytest.ini", "[pytest]");
    for file in format!("test_it.py\n{files}").split("\n--- ") {
        let (name, text) = file.split_once('\n').unwrap();
        ci.write(&format!("project/{name}"), format!("{}{text}\n", if name.ends_with(".py") { IMPORTS } else { "" }));
    }
    Some(ci)
}
