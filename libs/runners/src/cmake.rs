//! ctest and GoogleTest run what has been built. At a desk that is brought up to date first, or an edit would go untested.

use std::path::{Path, PathBuf};

use common::exchange::Exchange;
use common::{Error, Exit, Result};
use plan::config::Source;
use sys::child::Spec;

const CACHE: &str = "CMakeCache.txt";
const USUAL_DIR: &str = "build";

/// The build directory in the working one: `build`, unless only others are configured.
pub fn build_dir() -> String {
    let names = sys::dir::list(Path::new(".")).unwrap_or_default().into_iter().filter_map(|it| it.into_string().ok());
    let configured = names.filter(|name| Path::new(name).join(CACHE).exists());
    configured.min_by_key(|name| (name != USUAL_DIR, name.clone())).unwrap_or_else(|| USUAL_DIR.to_owned())
}

/// The directories that CMake builds the tests of `source` in. A `command` may lead to another machine's tools, so only
/// one that starts ctest here counts.
pub fn dirs_of(source: &Source) -> Vec<PathBuf> {
    let configured = |program: &String| {
        Path::new(program).ancestors().find(|dir| dir.join(CACHE).exists()).map(|dir| Path::new(".").join(dir))
    };
    let is_here = source
        .command
        .as_deref()
        .is_none_or(|text| text.split_whitespace().next().is_some_and(|it| it.ends_with("ctest")));
    match source.runner.as_deref() {
        Some("gtest") if is_here => source.targets.iter().filter_map(configured).collect(),
        Some("ctest") if is_here => {
            let dir = source.targets.first().map_or(".", String::as_str).to_owned();
            let is_unmade =
                || !Path::new(&dir).join("CTestTestfile.cmake").exists() && Path::new("CMakeLists.txt").exists();
            let unmade = || (!source.targets.is_empty() && is_unmade()).then(|| Path::new(".").join(&dir));
            Vec::from_iter(configured(&dir).or_else(unmade))
        }
        _ => Vec::new(),
    }
}

/// What does not compile is a failed test: exit 1, with the compiler's words.
pub fn build(dir: &Path) -> Result<()> {
    let run = |what: &str, spec: Spec| {
        let failed = |error: Error| if error.exit == Exit::BadInput { error.with_exit(Exit::No) } else { error };
        exec::program::listing(what, spec, &Exchange::here()?, &[]).map(drop).map_err(failed)
    };
    if !dir.join("cmake_install.cmake").exists() {
        run("`cmake`", Spec::new("cmake").args(["-S", ".", "-B"]).arg(dir))?;
    }
    run(
        "`cmake --build`",
        Spec::new("cmake").arg("--build").arg(dir).args(["--parallel", &sys::host::cores().to_string()]),
    )
}
