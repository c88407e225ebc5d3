//! What to say of an answer whose form we do not know: which release of the scheduler gave it, and which we know.

use common::{Error, Result};

use crate::command::CommandOutput;
use crate::job::ListedJob;

/// `version` is what one of the scheduler's commands says of its version.
pub fn met_and_known(version: Result<CommandOutput>, known: &str) -> String {
    let said = version.ok().filter(|said| said.succeeded).unwrap_or_default();
    let met: String = said.lines().next().unwrap_or("a release that does not name itself").chars().take(100).collect();
    format!("this is {met}, and shardyard knows {known}")
}

/// Adds `releases` to each job's doubt. It is called at most once, and only if there is a doubt.
pub fn add_to_doubts(mut jobs: Vec<ListedJob>, releases: impl Fn() -> String) -> Vec<ListedJob> {
    let mut words = None;
    for doubt in jobs.iter_mut().filter_map(|job| job.doubt.as_mut()) {
        *doubt = format!("{doubt} ({})", words.get_or_insert_with(&releases));
    }
    jobs
}

/// A command that failed has said why. One that succeeded has answered in a form that we do not know.
pub fn unusable(program: &str, said: &CommandOutput, releases: impl Fn() -> String) -> Error {
    let releases = if said.succeeded { format!(" ({})", releases()) } else { String::new() };
    Error::unavailable(format!("{program} gave no usable answer: {}{releases}", said.words()))
}
