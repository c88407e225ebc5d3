//! ctest and GoogleTest run what has been built. At a desk that is brought up to date first, or an edit would go untested.

use std::path::{Path, PathBuf};

use common::exchange::Exchange;
use common::{Error, Exit, Result, text};
use plan::config::Source;
use sys::child::Spec;

pub const LISTS: &str = "CMakeLists.txt";
pub const CACHE: &str = "CMakeCache.txt";
const USUAL_DIRS: [&str; 3] = ["build", "cmake-build", "shardyard-cmake-build"];

/// A path that the cache in `dir` has under `key`.
fn cached(dir: &Path, key: &str) -> Option<PathBuf> {
    let cache = text::read("CMake's cache", &dir.join(CACHE), 64 << 20).ok()?;
    cache.lines().find_map(|line| Some(line.strip_prefix(key)?.strip_prefix(":INTERNAL=")?.into()))
}

fn is_same(one: &Path, other: &Path) -> bool {
    one.canonicalize().is_ok_and(|one| Path::new(".").join(other).canonicalize().is_ok_and(|other| one == other))
}

fn is_unused(dir: &Path) -> bool {
    sys::dir::list(dir).is_ok_and(|names| names.is_empty()) && !dir.is_file()
}

/// The build directory of the project in `project`: one that is configured for it, or else a new one.
pub fn build_dir(project: &Path) -> PathBuf {
    let mut names = sys::dir::list(&Path::new(".").join(project)).unwrap_or_default();
    names.sort_by_key(|name| name != USUAL_DIRS[0]);
    let is_own = |dir: &PathBuf| cached(dir, "CMAKE_HOME_DIRECTORY").is_some_and(|home| is_same(&home, project));
    let unused = || USUAL_DIRS.iter().map(|name| project.join(name)).find(|dir| is_unused(dir));
    let own = names.iter().map(|name| project.join(name)).find(is_own);
    own.or_else(unused).unwrap_or_else(|| project.join(USUAL_DIRS[0]))
}

/// The directories that CMake builds the tests of `source` in. A `command` may lead to another machine's tools, so only
/// one that starts ctest here counts.
pub fn dirs_of(source: &Source) -> Vec<PathBuf> {
    let in_here = |target: &str| Path::new(".").join(target);
    let configured =
        |target: &str| in_here(target).ancestors().find(|dir| dir.join(CACHE).exists()).map(Path::to_owned);
    let starts_ctest = |text: &str| text.split_whitespace().next().is_some_and(|it| it.ends_with("ctest"));
    match (source.runner.as_deref(), source.command.as_deref().is_none_or(starts_ctest)) {
        (Some("gtest"), true) => source.targets.iter().filter_map(|program| configured(program)).collect(),
        (Some("ctest"), true) => {
            let dir = source.targets.first().map_or(".", String::as_str);
            Vec::from_iter(configured(dir).or_else(|| Some(in_here(dir)).filter(|dir| is_unused(dir))))
        }
        _ => Vec::new(),
    }
}

/// It always configures, since a wildcard may have found a new file. What does not compile exits 1, as a failed test.
pub fn build(dir: &Path) -> Result<()> {
    if let Some(own) = cached(dir, "CMAKE_CACHEFILE_DIR").filter(|own| !is_same(own, dir)) {
        return Err(Error::bad_input(format!("{dir:?} is a copy of {own:?}, and would test that one's sources"))
            .hint("remove it; it is then built anew"));
    }
    let above = || dir.ancestors().skip(1).find(|it| it.join(LISTS).exists()).map(Path::to_owned);
    let Some(project) = cached(dir, "CMAKE_HOME_DIRECTORY").or_else(above) else { return Ok(()) };
    let run = |what: &str, spec: Spec| {
        let failed = |error: Error| if error.exit == Exit::BadInput { error.with_exit(Exit::No) } else { error };
        exec::program::listing(what, spec, &Exchange::here()?, &[]).map(drop).map_err(failed)
    };
    run("`cmake`", Spec::new("cmake").arg("-S").arg(Path::new(".").join(project)).arg("-B").arg(dir))?;
    let cores = sys::host::cores().to_string();
    run("`cmake --build`", Spec::new("cmake").arg("--build").arg(dir).args(["--parallel", &cores]))
}
