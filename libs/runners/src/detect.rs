//! Which runners a project with no configuration has tests for, by its files.

use std::path::{Path, PathBuf};

use common::{Error, Result};
use plan::config::Source;

use crate::cmake;

const DEEPEST: usize = 8;
const LOOKED_FOR: &str = "it looked for pytest's settings, test_*.py or *_test.py; a Makefile that includes cocotb's \
    Makefile.sim; a run.py that uses VUnit; a CMakeLists.txt that enables testing; MODULE.bazel or WORKSPACE; and \
    Cargo.toml. Give --runner, or write a shardyard.toml";
/// Directories of what was installed or built, or is another project's: by their names, and by what they hold.
const FOREIGN: [&str; 7] =
    ["node_modules", "site-packages", "vunit_out", "shardyard-build", "third_party", "vendor", "external"];
const FOREIGN_IF_IT_HAS: [&str; 5] = ["pyvenv.cfg", "conda-meta", cmake::CACHE, "CACHEDIR.TAG", ".git"];

/// A bench's own Makefile may leave the including to another.
const LIST_COCOTB: &str = "grep -rlE --include=Makefile --exclude-dir='.?*' --exclude-dir=site-packages \\
  '/Makefile[.]sim|^(export )?(MODULE|COCOTB_TEST_MODULES) *[:?]?=' . | sed 's|/Makefile$||; s|^./||' | sort";
/// Its rules know nothing of headers, so all is compiled again.
const RUN_COCOTB: &str = r#"make --always-make -C "$SHARDYARD_TEST" sim"#;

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
        all.extend(all.is_empty().then(|| found(runner, None)));
    }
    match all.is_empty() {
        true => Err(Error::not_found("found no tests in this directory").hint(LOOKED_FOR)),
        false => Ok(all),
    }
}

fn found(runner: &str, target: Option<&Path>) -> Found {
    let targets = Vec::from_iter(target.map(|it| it.to_string_lossy().into_owned()));
    Found { name: runner.to_owned(), source: Source { runner: Some(runner.to_owned()), targets, ..Source::default() } }
}

/// One for each of `targets`, numbered if they are several.
fn each_of(runner: &str, targets: Vec<PathBuf>) -> impl Iterator<Item = Found> {
    let is_alone = targets.len() == 1;
    (1..).zip(targets).map(move |(number, target)| Found {
        name: if is_alone { runner.to_owned() } else { format!("{runner}{number}") },
        ..found(runner, Some(&*target).filter(|it| *it != Path::new("run.py")))
    })
}

/// The project's own, from the working directory.
pub fn files() -> Vec<PathBuf> {
    let is_foreign = |dir: &walkdir::DirEntry| {
        let name = dir.file_name().to_string_lossy();
        name.starts_with('.')
            || FOREIGN.contains(&&*name)
            || FOREIGN_IF_IT_HAS.iter().any(|it| dir.path().join(it).exists())
    };
    let is_own = |entry: &walkdir::DirEntry| entry.depth() == 0 || !entry.file_type().is_dir() || !is_foreign(entry);
    let entries = walkdir::WalkDir::new(".").max_depth(DEEPEST).sort_by_file_name().into_iter().filter_entry(is_own);
    let files = entries.flatten().filter(|entry| !entry.file_type().is_dir());
    files.filter_map(|entry| Some(entry.path().strip_prefix(".").ok()?.to_owned())).collect()
}

pub fn text_of(file: impl AsRef<Path>) -> String {
    common::text::read("a file of the project", file.as_ref(), 16 << 20).unwrap_or_default()
}

fn among(files: &[PathBuf]) -> Vec<Found> {
    let named = |name: &'static str, extension: &'static str| {
        files.iter().filter(move |file| file.ends_with(name) || file.extension().is_some_and(|it| it == extension))
    };
    let has = |name: &str| files.iter().any(|file| file == Path::new(name));
    // Bazel runs the tests of every language itself.
    if ["MODULE.bazel", "WORKSPACE", "WORKSPACE.bazel"].into_iter().any(has) {
        return vec![found("bazel", None)];
    }
    let mut all = Vec::new();
    let sections = [("pyproject.toml", "[tool.pytest"), ("setup.cfg", "[tool:pytest]"), ("tox.ini", "[pytest]")];
    let has_settings = has("pytest.ini") || sections.iter().any(|(file, section)| text_of(file).contains(section));
    if has_settings || files.iter().any(|file| has_pytest_tests(file)) {
        all.push(found("pytest", None));
    }
    if named("Makefile", "mk").any(|file| text_of(file).contains("/Makefile.sim")) {
        let (collect, command) = (Some(LIST_COCOTB.to_owned()), Some(RUN_COCOTB.to_owned()));
        all.push(Found {
            name: "cocotb".to_owned(),
            source: Source { collect, command, ..found("each", None).source },
        });
    }
    let scripts = files.iter().filter(|file| file.ends_with("run.py") && text_of(file).contains("VUnit"));
    all.extend(each_of("vunit", scripts.cloned().collect()));

    let projects = Vec::from_iter(files.iter().filter(|it| it.ends_with(cmake::LISTS)).filter_map(|it| it.parent()));
    let is_outermost = |dir: &Path| !dir.ancestors().skip(1).any(|above| projects.contains(&above));
    let enables_testing = |file: &PathBuf| {
        let text = text_of(file).to_lowercase().replace(' ', "");
        text.contains("enable_testing(") || text.contains("include(ctest)")
    };
    let has_tests = |dir: &Path| named(cmake::LISTS, "cmake").filter(|it| it.starts_with(dir)).any(enables_testing);
    let tested = projects.iter().filter(|dir| is_outermost(dir) && has_tests(dir));
    all.extend(each_of("ctest", tested.map(|dir| cmake::build_dir(dir)).collect()));
    if has("Cargo.toml") {
        all.push(found("nextest", Some("--workspace".as_ref())));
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
