//! The metrics of REPORTs. A tool's report is a task by itself, named by its path; so is each test with properties.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use common::{Error, Result};
use plan::metrics::Rules;
use reports::junit::Case;
use reports::metrics::{self, Metrics};
use results::Outcome;
use results::metrics::{Measured, medians, of_properties};

pub struct OfReports<'a> {
    platform: &'a str,
    rules: &'a Rules,
    /// The last case of each test.
    of_cases: BTreeMap<String, Measured>,
    of_tools: Vec<Measured>,
    error: Option<Error>,
}

impl<'a> OfReports<'a> {
    /// Reads the tools' reports among `files`, and leaves the others there.
    pub fn take(files: &mut Vec<PathBuf>, platform: &'a str, rules: &'a Rules) -> Self {
        let here = std::env::current_dir().unwrap_or_default();
        let measured = |path: PathBuf| {
            let id = path.strip_prefix(&here).or(path.strip_prefix(".")).unwrap_or(&path).display().to_string();
            let values = metrics::of_report(&path);
            let unread_reports = Vec::from_iter(values.as_ref().err().cloned());
            let values = Metrics::from_iter(values.into_iter().flatten().map(|(name, value)| (name.to_owned(), value)));
            let (platform, values) = (platform.to_owned(), medians([&values].into_iter()));
            Measured { id, platform, values, has_passed: true, unread_reports, ..Measured::default() }
        };
        let of_tools = files.extract_if(.., |path| metrics::is_a_report(path)).map(measured).collect();
        Self { platform, rules, of_cases: BTreeMap::new(), of_tools, error: None }
    }

    pub fn of_tools(&self) -> &[Measured] {
        &self.of_tools
    }

    pub fn add_case(&mut self, case: &Case, file: &Path) {
        if self.rules.of_names.is_empty() || case.outcome == Outcome::Skipped {
            return;
        }
        match of_properties(&case.properties, |name| self.rules.of_names.contains_key(name)) {
            Ok(values) => {
                let (id, platform, has_passed) = (case.id(), self.platform.to_owned(), case.outcome == Outcome::Passed);
                let values = medians([&values].into_iter());
                self.of_cases.insert(id.clone(), Measured { id, platform, values, has_passed, ..Measured::default() });
            }
            Err(_) if case.outcome == Outcome::Failed => {}
            Err(why) => {
                _ = self.error.get_or_insert(Error::bad_input(format!("{}: {}: {why}", file.display(), case.id())))
            }
        }
    }

    pub fn finish(self) -> Result<Vec<Measured>> {
        self.error.map_or_else(|| Ok(self.of_tools.into_iter().chain(self.of_cases.into_values()).collect()), Err)
    }
}
