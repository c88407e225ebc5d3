//! What reuse changes in a verdict: a failed audit stays failed, and reused passes do not stand for another command.

use plan::Stage;

use crate::Outcome;
use crate::journal::{Cancellation, State};

pub const FAILED_AUDIT: &str = "it has passed on the same inputs, so it has an undeclared input or is flaky";

pub fn is_audited(stage: &Stage, id: &str) -> bool {
    stage.reuse.audited.contains_key(id)
}

/// As [`State::after`], within one round. No retry clears a failed audit: had the test been reused, nobody would know.
pub fn state_after(stage: &Stage, id: &str, state: State, outcome: Outcome) -> State {
    if state == State::Failed && is_audited(stage, id) { state } else { state.after(outcome) }
}

/// Of a cancellation for a stage whose tests are all reused, and which was then to be run by another command.
/// With its space it is the name of no shard or stage.
pub fn cause_of_other_command(stage: &Stage) -> String {
    format!("{} command", stage.recipe.name)
}

/// Whether `stage` has reused passes that one of `cancellations` says are of the wrong command.
pub fn is_disowned(stage: &Stage, cancellations: &[&Cancellation]) -> bool {
    !stage.reuse.reused.is_empty() && cancellations.iter().any(|it| it.cause == Some(cause_of_other_command(stage)))
}
