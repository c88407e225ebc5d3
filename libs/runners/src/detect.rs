//! Which runners a project with no configuration has tests for, by its files.

use std::path::{Path, PathBuf};

use common::{Error, Result};
use plan::config::Source;

const DEEPEST: usize = 8;
const LOOKED_FOR: &str = "it looked for pytest.ini, test_*.py or *_test.py (pytest); a Makefile that includes cocotb's \
    Makefile.sim; a run.py that uses VUnit; a CMakeLists.txt that enables testing; MODULE.bazel or WORKSPACE; and \
    Cargo.toml. Give --runner, or write a shardyard.toml";
const COCOTB_MAKEFILES: &str = "grep -rlF --include=Makefile --exclude-dir='.?*' /Makefile.sim . | sed 's|^./||; s|/Makefile$||; s|^Makefile$|.|' | sort";

pub struct Found {
    /// The tool, as its users call it. It suits a stage.
    pub name: String,
    pub source: Source,
}

/// All that the working directory has, so that none goes untested. With `runner`, only that one's.
pub fn here(runner: Option<&str>) -> Result<Vec<Found>> {
    let mut all = among(&files());
    if let Some(runner) = runner {
        all.retain(|it| it.source.runner.as_deref() == Some(runner));
        all.extend(all.is_empty().then(|| found(runner, runner, None)));
    }
    match all.is_empty() {
        true => Err(Error::not_found("found no tests in this directory").hint(LOOKED_FOR)),
        false => Ok(all),
    }
}

fn found(name: &str, runner: &str, target: Option<&str>) -> Found {
    let (runner, targets) = (Some(runner.to_owned()), Vec::from_iter(target.map(str::to_owned)));
    Found { name: name.to_owned(), source: Source { runner, targets, ..Source::default() } }
}

/// The project's own, from the working directory: none that was installed or built.
fn files() -> Vec<PathBuf> {
    let is_own = |entry: &walkdir::DirEntry| {
        let name = entry.file_name().to_string_lossy();
        let is_marked = || {
            ["pyvenv.cfg", "conda-meta", "CMakeCache.txt", "CACHEDIR.TAG"]
                .iter()
                .any(|it| entry.path().join(it).exists())
        };
        let is_foreign = ["node_modules", "site-packages", "vunit_out", "shardyard-build"].contains(&&*name);
        entry.depth() == 0 || !entry.file_type().is_dir() || !(name.starts_with('.') || is_foreign || is_marked())
    };
    let entries = walkdir::WalkDir::new(".").max_depth(DEEPEST).sort_by_file_name().into_iter().filter_entry(is_own);
    let files = entries.flatten().filter(|entry| !entry.file_type().is_dir());
    files.filter_map(|entry| Some(entry.path().strip_prefix(".").ok()?.to_owned())).collect()
}

fn text_of(file: &Path) -> String {
    common::text::read("a file of the project", file, 16 << 20).unwrap_or_default()
}

fn among(files: &[PathBuf]) -> Vec<Found> {
    let named = |name: &'static str| files.iter().filter(move |file| file.ends_with(name));
    let has = |name: &str| files.iter().any(|file| file == Path::new(name));
    // Bazel runs the tests of every language itself.
    if ["MODULE.bazel", "WORKSPACE", "WORKSPACE.bazel"].into_iter().any(has) {
        return vec![found("bazel", "bazel", None)];
    }
    let mut all = Vec::new();
    if has("pytest.ini") || files.iter().any(|file| has_pytest_tests(file)) {
        all.push(found("pytest", "pytest", None));
    }
    if named("Makefile").any(|file| text_of(file).contains("/Makefile.sim")) {
        let mut cocotb = found("cocotb", "each", None);
        cocotb.source.collect = Some(COCOTB_MAKEFILES.to_owned());
        cocotb.source.command = Some(r#"make -C "$SHARDYARD_TEST""#.to_owned());
        all.push(cocotb);
    }
    let scripts =
        Vec::from_iter(named("run.py").filter(|file| text_of(file).contains("VUnit")).filter_map(|it| it.to_str()));
    for (number, script) in (1..).zip(&scripts) {
        let name = if scripts.len() == 1 { "vunit".to_owned() } else { format!("vunit{number}") };
        all.push(found(&name, "vunit", Some(*script).filter(|it| *it != "run.py")));
    }
    let lists = text_of("CMakeLists.txt".as_ref()).to_lowercase().replace(' ', "");
    if ["enable_testing(", "include(ctest)"].iter().any(|call| lists.contains(call)) {
        all.push(found("ctest", "ctest", Some(&crate::cmake::build_dir())));
    }
    if has("Cargo.toml") {
        all.push(found("nextest", "nextest", Some("--workspace")));
    }
    all
}

/// A cocotb module is named as pytest's are, and has only coroutines.
fn has_pytest_tests(file: &Path) -> bool {
    let stem = file.file_name().and_then(|name| name.to_str()?.strip_suffix(".py"));
    stem.is_some_and(|stem| stem.starts_with("test_") || stem.ends_with("_test")) && {
        let text = text_of(file);
        !text.contains("cocotb") || text.lines().any(|line| line.trim_start().starts_with("def test"))
    }
}
