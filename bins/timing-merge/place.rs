//! Which history, and which report files, a command line means.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use common::{Error, Result, text};
use plan::config::{FILE_NAME, Identity, LARGEST_FILE};
use store::history::{self, Place};
use store::{Root, reports};

/// `--timings`, or else the history under the root that has this `name`, or else the one that `make` would read here.
pub fn history(timings: Option<&Path>, name: Option<&str>) -> Result<Place> {
    if let Some(path) = timings {
        return Ok(Place::named(path));
    }
    let name = name.map_or_else(|| configuration().map(|it| it.name), |name| Ok(Some(name.to_owned())))?;
    Ok(Place::under(&Root::of_records()?, &history::name(name.as_deref())))
}

/// `--outcomes`, or else the record under the root, which is named as the history is.
pub fn outcomes(file: Option<&Path>, name: Option<&str>) -> Result<store::outcomes::Place> {
    if let Some(path) = file {
        return Ok(store::outcomes::Place::named(path));
    }
    let name = name.map_or_else(|| configuration().map(|it| it.name), |name| Ok(Some(name.to_owned())))?;
    Ok(store::outcomes::Place::under(&Root::of_records()?, &history::name(name.as_deref())))
}

/// The `name` and `trunk` of the one in the working directory, if there is one.
pub fn configuration() -> Result<Identity> {
    if matches!(sys::dir::find(Path::new(FILE_NAME)), Ok(None)) {
        return Ok(Identity::default());
    }
    let text = text::read("the configuration", Path::new(FILE_NAME), LARGEST_FILE)?;
    let (config, problems) = Identity::parse(&text, FILE_NAME);
    // With a fault in the file, a name that seems absent may only be unread.
    problems.into_iter().next().filter(|_| config.name.is_none()).map_or(Ok(config), Err)
}

/// The record of metrics that belongs to that of outcomes.
pub fn metrics(outcomes: Option<&Path>, name: Option<&str>) -> Result<store::metrics::Place> {
    let name = name.map_or_else(|| configuration().map(|it| it.name), |name| Ok(Some(name.to_owned())));
    let name = if outcomes.is_some() { None } else { name? };
    store::metrics::Place::new(outcomes, &history::name(name.as_deref()), Root::of_records)
}

/// Those of the configuration in the working directory. If it has any, a fault that may hide one is an error.
pub fn metric_rules() -> Result<plan::metrics::Rules> {
    if matches!(sys::dir::find(Path::new(FILE_NAME)), Ok(None)) {
        return Ok(Default::default());
    }
    let text = text::read("the configuration", Path::new(FILE_NAME), LARGEST_FILE)?;
    let (rules, problems) = Identity::parse_metrics(&text, FILE_NAME);
    problems.into_iter().next().filter(|_| text.contains("metric")).map_or(Ok(rules), Err)
}

/// The files that the REPORT arguments stand for, each once.
pub fn report_files(named: &[PathBuf]) -> Result<Vec<PathBuf>> {
    let (mut files, mut seen) = (Vec::new(), HashSet::new());
    for path in named {
        let path = if path == Path::new("-") { Path::new("/dev/stdin") } else { path };
        let found = reports::expand(path)?;
        if found.is_empty() {
            return Err(Error::not_found(format!("there is no JUnit report (*.xml) in {path:?}")));
        }
        files
            .extend(found.into_iter().filter(|file| seen.insert(file.canonicalize().unwrap_or_else(|_| file.clone()))));
    }
    Ok(files)
}
