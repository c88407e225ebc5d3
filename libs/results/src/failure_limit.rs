//! `max_failures`. A run leaves a mark for each failure that counts, and every run of the stage counts the marks.

use std::fmt;
use std::str::FromStr;

use common::output;
use plan::config::Recipe;

/// A failure that is not excused and has no retries left. Its text is the name of a file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FailureMark {
    pub round: u32,
    pub attempt: u32,
    /// Among its run's marks.
    pub number: usize,
    /// The shard's name, or the session's.
    pub run: String,
}

impl fmt::Display for FailureMark {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}.{}.{}", self.round, self.attempt, self.number, self.run)
    }
}

impl FromStr for FailureMark {
    type Err = std::num::ParseIntError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let mut parts = text.splitn(4, '.');
        let mut next = || parts.next().unwrap_or_default();
        Ok(Self { round: next().parse()?, attempt: next().parse()?, number: next().parse()?, run: next().to_owned() })
    }
}

/// A rerun and a higher attempt each count afresh.
pub fn count(marks: &[FailureMark], round: u32, attempt: u32) -> usize {
    marks.iter().filter(|mark| mark.round == round && mark.attempt >= attempt).count()
}

/// Why the stage stops, if it does with this many failures.
pub fn reason_to_stop(recipe: &Recipe, failures: usize) -> Option<String> {
    let limit = recipe.max_failures.map(|limit| limit as usize).filter(|&limit| failures >= limit)?;
    Some(format!("the stage {} stopped at its max_failures, after {}", recipe.name, output::count(limit, "failure")))
}
