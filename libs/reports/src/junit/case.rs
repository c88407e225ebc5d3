//! What a report says of one test case, and of itself.

use crate::Outcome;
use crate::fingerprint::Fingerprint;
use crate::spelling;
use common::output;

/// The name of the case that stands for a failure of a suite itself: its own `<error>`, or one in its totals.
pub const OUTSIDE_ANY_TEST: &str = "(outside any test)";

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Case {
    pub classname: String,
    pub name: String,
    pub file: Option<String>,
    pub outcome: Outcome,
    pub seconds: Option<f64>,
    /// Why it failed or was skipped, shortened.
    pub message: String,
    /// The start and end of a failure's text, or else of its captured output.
    pub detail: String,
    /// Of a failure: all that its elements say, and all its captured output.
    pub fingerprint: Option<Fingerprint>,
    /// It has an `<error>` or could not start, so its time says nothing about the test.
    pub crashed: bool,
    /// It passed on one of the runner's own retries.
    pub flaky: bool,
    /// Names and values, shortened.
    pub properties: Vec<(String, String)>,
}

impl Case {
    /// pytest's node id where the report names the file, otherwise `classname::name`, or the name if that says it all.
    pub fn id(&self) -> String {
        let Self { classname, name, .. } = self;
        if classname.is_empty() || classname == name {
            return name.clone();
        }
        if name.is_empty() {
            return classname.clone();
        }
        self.node_id().unwrap_or_else(|| [classname, "::", name].concat())
    }

    fn node_id(&self) -> Option<String> {
        let file = self.file.as_deref().filter(|file| file.ends_with(".py"))?;
        let classes = self.classname.strip_prefix(spelling::canonical(file, &mut String::new()))?;
        (classes.is_empty() || classes.starts_with('.'))
            .then(|| [file, &classes.replace('.', "::"), "::", &self.name].concat())
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Reading {
    /// False if the report was cut short. Such a one must never pass.
    pub complete: bool,
    /// The runner ended in the middle of a test, for which pytest writes a case with no name. This must not pass either.
    pub interrupted: bool,
    pub cases: usize,
    pub(super) bad_times: usize,
    /// The line of the first, and what is wrong with it.
    pub(super) first_bad_time: Option<(usize, String)>,
}

impl Reading {
    /// What to say about the report `name` if it is not complete.
    pub fn cut_short(&self, name: &str) -> String {
        format!("{name:?} is truncated after {}", output::count(self.cases, "whole test case"))
    }

    /// What to say about the times that were dropped from the report `name`, if any were.
    pub fn dropped_times(&self, name: &str) -> Option<String> {
        let (line, why) = self.first_bad_time.as_ref()?;
        Some(format!("{name}:{line}: {why}; dropping {}, and no outcome", output::count(self.bad_times, "time")))
    }
}
