//! What a case's `status` and `result` attributes add to its children.

use crate::Outcome;
use crate::junit::case::Case;

const FAILED: [&str; 9] =
    ["fail", "failed", "failure", "error", "panicked", "aborted", "interrupted", "timeout", "timedout"];
const SKIPPED: [&str; 8] = ["notrun", "disabled", "skip", "skipped", "ignored", "pending", "suppressed", "filtered"];
/// CTest writes these as the message of a `<skipped>`, and counts the test as failed.
const COULD_NOT_START: [&str; 3] = ["Unable to find executable", "Required Files Missing", "Fixture dependency failed"];

#[derive(Default)]
pub struct Status {
    pub status: String,
    pub result: String,
}

impl Status {
    /// Corrects the outcome that the children of `case` gave it. Nothing here clears a failure.
    pub fn apply(&self, case: &mut Case) {
        let among = |words: &[&str]| {
            [&self.status, &self.result].into_iter().find(|said| words.iter().any(|it| said.eq_ignore_ascii_case(it)))
        };
        if case.outcome == Outcome::Failed {
            return;
        }
        if self.could_not_start(case) {
            (case.outcome, case.crashed) = (Outcome::Failed, true);
        } else if let Some(word) = among(&FAILED) {
            (case.outcome, case.message) = (Outcome::Failed, format!("its status is {word}"));
        } else if let Some(word) = among(&SKIPPED).filter(|_| case.outcome == Outcome::Passed) {
            (case.outcome, case.message) = (Outcome::Skipped, format!("its status is {word}"));
        }
    }

    /// Only the message tells such a test of CTest's from one that asked to be skipped, as by `SKIP_RETURN_CODE`.
    /// CTest's cases are known by having their name as their class, so that a reason which is not listed fails too.
    fn could_not_start(&self, case: &Case) -> bool {
        let reason = &*case.message;
        let is_wanted = reason.is_empty() || reason.starts_with("SKIP_") || reason == "Disabled";
        let is_ctest = case.classname == case.name && self.result.is_empty();
        self.status == "notrun" && (COULD_NOT_START.contains(&reason) || (is_ctest && !is_wanted))
    }
}
