//! Gives each result the metrics of its task: from the reports that it wrote, its properties, and `$SHARDYARD_METRICS`.

use std::collections::HashMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use common::text;
use plan::config::Recipe;
use plan::metrics::Better;
use reports::metrics::{self, Metrics};
use results::Outcome;
use results::journal::{Doubt, Finished};

use super::written::{self, Pattern, Stamp};

/// In a run's directory, the `$SHARDYARD_METRICS` of whatever is no single task.
pub const OF_NO_TASK: &str = "metrics-of-no-task";
const LARGEST_LIST: u64 = 1 << 20;
const MOST_UNREAD: usize = 10;

pub struct MetricsReader<'a> {
    recipe: &'a Recipe,
    build_dir: &'a Path,
    /// By the id of each task that has started.
    expected: HashMap<String, Expected>,
}

struct Expected {
    /// The error is a clause.
    patterns: Vec<Result<Pattern, String>>,
    /// What matched at its start, and was not written by an earlier try of it.
    before: HashMap<PathBuf, Stamp>,
    /// What it had written when it failed. A next try may have no need to write that again.
    written: HashMap<PathBuf, Stamp>,
    list: Option<PathBuf>,
}

impl<'a> MetricsReader<'a> {
    pub fn new(recipe: &'a Recipe, build_dir: &'a Path) -> Self {
        Self { recipe, build_dir, expected: HashMap::new() }
    }

    /// `variables` are the task's own, and then the run's.
    pub fn expect(&mut self, id: &str, variables: &[(&str, OsString)], list: Option<PathBuf>) {
        let pattern =
            |text: &String| Pattern::new(text, variables, self.build_dir).map_err(|why| format!("{text}: {why}"));
        let patterns = Vec::from_iter(self.recipe.metrics.iter().map(pattern));
        let written = self.expected.remove(id).map(|it| it.written).unwrap_or_default();
        let before = files_besides(&patterns, &written);
        self.expected.insert(id.to_owned(), Expected { patterns, before, written, list });
    }

    /// A value that is no number fails a task that has passed.
    pub fn add_to(&mut self, result: &mut Finished) {
        let (properties, expected) = (std::mem::take(&mut result.properties), self.expected.get(&result.id));
        if result.reused.is_some() || result.outcome == Outcome::Skipped {
            return;
        }
        if let Some(expected) = expected {
            (result.metrics, result.unread_reports) = expected.of_reports();
        }
        let named =
            results::metrics::of_properties(&properties, |name| self.recipe.properties.iter().any(|it| it == name));
        for stated in [named, expected.and_then(|it| it.list.as_deref()).map_or(Ok(Metrics::new()), of_list)] {
            match stated {
                Ok(stated) => result.metrics.extend(stated),
                Err(why) if result.outcome == Outcome::Passed => {
                    log::error!("{} failed: {why}", result.id);
                    (result.outcome, result.message, result.doubt) = (Outcome::Failed, why, Some(Doubt::OtherCauses));
                    result.fingerprint = None;
                }
                Err(_) => {}
            }
        }
        // A runner's own retry gives a failure first, and then the result that counts.
        if result.outcome == Outcome::Passed {
            result.unread_reports.iter().for_each(|why| log::warn!("{}: {why}", result.id));
            self.expected.remove(&result.id).and_then(|it| it.list).map(std::fs::remove_file);
        } else if let Some(expected) = self.expected.get_mut(&result.id) {
            expected.written = files_besides(&expected.patterns, &expected.before);
        }
    }
}

/// Those that match now, and are not as `known` has them.
fn files_besides(patterns: &[Result<Pattern, String>], known: &HashMap<PathBuf, Stamp>) -> HashMap<PathBuf, Stamp> {
    let files = patterns.iter().flatten().flat_map(|it| written::newest_first(it.files(false)));
    files.filter(|(path, stamp)| known.get(path) != Some(stamp)).collect()
}

fn of_list(file: &Path) -> Result<Metrics, String> {
    let failed = |why: String| format!("${}: {why}", exec::METRICS);
    let Some(opened) = sys::dir::open_fresh(file).map_err(|why| failed(why.to_string()))? else {
        return Ok(Metrics::new());
    };
    let text = text::read_from(opened, "it".as_ref(), LARGEST_LIST, 0).map_err(|why| failed(why.message))?;
    metrics::of_lines(&text).map_err(failed)
}

impl Expected {
    /// A later pattern's value replaces an earlier one's. Of one pattern's files, the worst value counts.
    fn of_reports(&self) -> (Metrics, Vec<String>) {
        let (mut all, mut unread) = (Metrics::new(), Vec::new());
        for pattern in self
            .patterns
            .iter()
            .filter_map(|it| it.as_ref().map_err(|why| unread.push(why.clone())).ok())
            .collect::<Vec<_>>()
        {
            let (files, mut own) = (written::newest_first(pattern.files(false)), Metrics::new());
            let is_new = |(path, stamp): &&(PathBuf, Stamp)| self.before.get(path) != Some(stamp);
            match files.first().filter(|_| !files.iter().any(|it| is_new(&it))) {
                Some((old, _)) => unread.push(format!(
                    "{} is left from before, and this task did not write it; have the task delete it first",
                    old.display()
                )),
                None => unread.extend(files.is_empty().then(|| format!("no report matches {}", pattern.text))),
            }
            for (path, _) in files.iter().filter(is_new) {
                for (name, value) in metrics::of_report(path).map_err(|why| unread.push(why)).unwrap_or_default() {
                    let is_worse =
                        |other: &f64| Better::of_built_in(name).is_some_and(|it| it.gain(*other, value) < 0.0);
                    if own.get(name).is_none_or(is_worse) {
                        own.insert(name.to_owned(), value);
                    }
                }
            }
            all.extend(own);
        }
        unread.truncate(MOST_UNREAD);
        (all, unread)
    }
}
