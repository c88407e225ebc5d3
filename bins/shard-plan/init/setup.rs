//! The shell file that installs shardyard and the project's test tools, as far as its files tell which those are.

use std::path::{Path, PathBuf};

use common::{Error, Result, distinct, escape, secrets};
use plan::config::{Config, Source};
use runners::cmake;
use runners::detect::{self, text_of};

pub const FILE_NAME: &str = "shardyard-setup.sh";

const PYTHON_WITH: &str = r#"python_with() {
    python3 -c 'import ensurepip' 2>/dev/null || apt_install python3-venv
    python3 -m venv "$1"
    "$1/bin/pip" install --quiet --disable-pip-version-check "${@:2}"
}"#;
const BAZEL: &str = r#"bazelisk() { npm install --global --prefix "$1" @bazel/bazelisk; }
has bazel || has npm || apt_install npm
has bazel || install_once bazelisk"#;
const NEXTEST: &str = r#"nextest() { cargo install --locked --root "$1" cargo-nextest; }
has cargo || { echo "this runner has no cargo: give the jobs an image that has Rust" >&2 && exit 69; }
cargo nextest --version >/dev/null 2>&1 || install_once nextest"#;
/// The words in the names of the lists of packages, and of the extras, that tests need.
const FOR_TESTS: [&str; 5] = ["test", "tests", "testing", "dev", "ci"];

pub fn text(config: &Config, place: Option<&str>) -> Result<String> {
    if place.is_some_and(|it| it.is_empty() || it.contains(char::is_control)) {
        return Err(Error::usage("--from names no place").hint("give a wheel's URL or path, or a requirement"));
    }
    if place.is_some_and(|it| secrets::has_password(it) || secrets::here().first_in(it).is_some()) {
        return Err(Error::bad_input(format!("--from has a password, which would be committed with {FILE_NAME}"))
            .hint("leave it out, and give it to the runners' pip in ~/.netrc"));
    }
    let place = place.map(from_the_checkout);
    let line = format!("\nshardyard_from={}\n", escape::shell(place.unwrap_or_default()));
    let head = include_str!("setup.sh").replacen("\nshardyard_from=''\n", &line, 1);
    let mut config = config.clone();
    config.ensure_stage(&[]);
    let sources = config.stages.iter().filter(|it| it.recipe.step.is_none()).map(|it| &it.recipe.source);
    let tools = tools(&Vec::from_iter(sources), &detect::files()).join("\n");
    Ok(format!("{head}\n# The project's tools, where they are missing.\n{tools}\n"))
}

/// A runner has the checkout at another path.
fn from_the_checkout(place: &str) -> &str {
    let below = std::env::current_dir().ok().and_then(|here| Path::new(place).strip_prefix(here).ok()?.to_str());
    if below.is_none() && Path::new(place).is_file() && place.starts_with(['/', '.']) && !place.starts_with("./") {
        log::warn!("{place:?} is outside the checkout, so the runners must have it at that path");
    }
    below.unwrap_or(place)
}

fn tools(sources: &[&Source], files: &[PathBuf]) -> Vec<String> {
    let runs = |runner: &str| sources.iter().any(|it| it.runner.as_deref() == Some(runner));
    let ending = |ends: &[&str]| {
        Vec::from_iter(files.iter().filter(|it| ends.iter().any(|end| it.to_string_lossy().ends_with(end))))
    };
    // Bazel brings its own tools.
    let scripts = if sources.iter().all(|it| it.runner.as_deref() == Some("bazel")) {
        Vec::new()
    } else {
        ending(&[".py", "Makefile", ".mk"])
    };
    let scripts = Vec::from_iter(scripts.into_iter().map(text_of));
    let says = |text: &str| scripts.iter().any(|script| script.contains(text));
    let uses_cocotb = says("import cocotb") || says("from cocotb") || says("/Makefile.sim");
    let builds = distinct(sources.iter().flat_map(|source| cmake::dirs_of(source)));
    let (has_verilog, has_vhdl) = (!ending(&[".v", ".sv"]).is_empty(), !ending(&[".vhd", ".vhdl"]).is_empty());
    let uses_verilator = uses_cocotb && (says("= verilator") || says("\"verilator\"") || says("'verilator'"));

    let programs = [
        ("make", "make", uses_cocotb || !builds.is_empty()),
        ("c++", "g++", uses_verilator || !builds.is_empty()),
        ("cmake", "cmake", !builds.is_empty()),
        ("iverilog", "iverilog", uses_cocotb && has_verilog && (!uses_verilator || says("icarus"))),
        ("verilator", "verilator", uses_verilator),
        ("ghdl", "ghdl", (uses_cocotb || runs("vunit")) && has_vhdl),
    ];
    let programs = programs.iter().filter(|it| it.2);
    let mut lines =
        Vec::from_iter(programs.map(|(program, package, _)| format!("has {program} || apt_install {package}")));
    let packages = [
        ("pytest", "has pytest", runs("pytest")),
        ("cocotb", "has cocotb-config", uses_cocotb),
        ("cocotb-test", "has cocotb-clean", says("cocotb_test.")),
        ("vunit_hdl", "python3 -c 'import vunit' 2>/dev/null", runs("vunit")),
    ];
    let (names, tests): (Vec<_>, Vec<_>) = packages.iter().filter(|it| it.2).map(|it| (it.0, it.1)).unzip();
    lines.extend((!names.is_empty()).then(|| python(&names.join(" "), &tests.join(" && "), files)));
    lines.extend(runs("bazel").then(|| BAZEL.to_owned()));
    lines.extend(runs("nextest").then(|| NEXTEST.to_owned()));
    lines.extend(builds.iter().filter_map(|dir| build_with_cmake(dir)));
    lines
}

/// `are_there` is shell text that looks for `packages`.
fn python(packages: &str, are_there: &str, files: &[PathBuf]) -> String {
    let is_for_tests = |file: &&PathBuf| {
        let words = Vec::from_iter(file.to_str().unwrap_or_default().split(['/', '-', '_', '.']));
        words.contains(&"requirements")
            && words.ends_with(&["txt"])
            && words
                .iter()
                .all(|word| ["requirements", "txt", "base", "python"].contains(word) || FOR_TESTS.contains(word))
    };
    let lists: String = files.iter().filter(is_for_tests).map(|file| format!(" -r {}", file.display())).collect();
    let install = format!("install_once python_with {packages}{lists}");
    let line = match own_package() {
        // Each checkout needs an environment of its own.
        Some(extras) => format!("{install} -e \"${{PWD}}{extras}\""),
        None if lists.is_empty() => format!("{{ {are_there}; }} || {install}"),
        None => {
            format!("python3 -m pip install --no-index --dry-run {packages}{lists} >/dev/null 2>&1 ||\n    {install}")
        }
    };
    format!("{PYTHON_WITH}\n{line}")
}

/// If the project is a Python package, its extras for tests, as pip spells them.
fn own_package() -> Option<String> {
    let settings = ["pyproject.toml", "setup.cfg", "setup.py"].map(text_of).join("\n");
    let is_package = Path::new("setup.py").exists()
        || settings.lines().any(|it| ["[project]", "[tool.poetry]"].contains(&it.trim()));
    let is_key = |line: &str, key: &str| {
        line.split(['=', ':']).next().is_some_and(|it| it.trim_matches([' ', '"', '\'']) == key)
    };
    let extras = Vec::from_iter(FOR_TESTS.into_iter().filter(|key| settings.lines().any(|line| is_key(line, key))));
    is_package.then(|| if extras.is_empty() { String::new() } else { format!("[{}]", extras.join(",")) })
}

fn build_with_cmake(dir: &Path) -> Option<String> {
    let project = dir.ancestors().skip(1).find(|it| it.join(cmake::LISTS).exists())?;
    let [project, dir] = [project, dir].map(|path| escape::shell(&path.to_string_lossy()).into_owned());
    Some(format!("cmake -S {project} -B {dir}\ncmake --build {dir} --parallel \"$(nproc)\""))
}
