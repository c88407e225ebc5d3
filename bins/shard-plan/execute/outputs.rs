//! Which files a run's `outputs` are, and what they are called.

use std::collections::{BTreeMap, HashMap};
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use common::{Error, Result};
use plan::config::Recipe;

use super::written::{self, Pattern, Stamp};

pub struct Outputs {
    patterns: Vec<Pattern>,
    /// What matched at the run's start.
    before: HashMap<PathBuf, Stamp>,
}

/// The stage's `outputs`, expanded with the run's `own` variables and the environment.
pub fn patterns(recipe: &Recipe, own: &[(&str, OsString)], build_dir: &Path) -> Result<Vec<Pattern>> {
    let expanded = |text: &String| {
        let pattern = Pattern::new(text, own, build_dir);
        pattern.and_then(|it| plan::rules::check_output(&it.text).map(|()| it)).map_err(|why| {
            Error::bad_input(format!("the stage {} has the output {text:?}, but {why}", recipe.name))
                .hint("set its variables where the shard runs, or change `outputs`")
        })
    };
    recipe.outputs.iter().map(expanded).collect()
}

impl Outputs {
    pub fn before_run(patterns: Vec<Pattern>) -> Self {
        let before = patterns.iter().flat_map(|pattern| written::newest_first(pattern.files(true))).collect();
        Self { patterns, before }
    }

    pub fn bases(&self) -> Vec<PathBuf> {
        self.patterns.iter().map(|pattern| pattern.base().0).collect()
    }

    /// The files that have been written since, by name. What an absolute pattern finds is named from the last directory
    /// that it names before its wildcard or its end, which differs between machines.
    ///
    /// A run that `has_passed` must have written each path that no other run could: a step's, and one with the run's name.
    pub fn written(&self, recipe: &Recipe, has_passed: bool) -> Result<BTreeMap<String, PathBuf>> {
        let mut files = BTreeMap::new();
        for (pattern, text) in self.patterns.iter().zip(&recipe.outputs) {
            let mut found = written::newest_first(pattern.files(true));
            let old = if found.is_empty() { "" } else { " that this run wrote; `touch` one that is up to date" };
            found.retain(|(path, stamp)| self.before.get(path) != Some(stamp));
            if found.is_empty() {
                let message = format!("the output {:?} matches no file{old}", pattern.text);
                let is_own =
                    recipe.step.is_some() || ["SHARDYARD_SHARD", "SHARDYARD_RUN"].iter().any(|it| text.contains(it));
                if has_passed && is_own && pattern.base().1 == 0 {
                    return Err(Error::bad_input(message).hint("if it may be absent, write a pattern with a wildcard"));
                }
                log::warn!("{message}");
            }
            let top = match pattern.base() {
                (base, _) if base.is_relative() => PathBuf::new(),
                (base, 0) => sys::dir::parent(&base).to_owned(),
                (base, _) => base,
            };
            for (path, _) in found {
                let name = path.strip_prefix(&top).unwrap_or(&path).to_str();
                let name = name.ok_or_else(|| Error::bad_input(format!("the output {path:?} has no UTF-8 name")))?;
                let is_another = |other: &PathBuf| other.canonicalize().ok() != path.canonicalize().ok();
                if let Some(other) = files.insert(name.to_owned(), path.clone()).filter(is_another) {
                    let message = format!("the outputs {other:?} and {path:?} would both be called {name:?}");
                    return Err(Error::bad_input(message).hint("rename one, or name their directories in `outputs`"));
                }
            }
        }
        Ok(files)
    }
}
