//! What reuse changes in a verdict: a failed audit stays failed.

use plan::Stage;

use crate::journal::{Cancellation, Finished, State};

pub const FAILED_AUDIT: &str = "it has passed on the same inputs, so it is flaky, or depends on what is ignored";

/// The build that a try could have been reused from, if it was an audit.
pub fn audited_from<'a>(stage: &'a Stage, finished: &'a Finished) -> Option<&'a str> {
    finished.audit.as_deref().or_else(|| stage.reuse.audited.get(&*finished.id).map(String::as_str))
}

/// As [`State::after`], within one round. No retry clears a failed audit: had the test been reused, nobody would know.
pub fn state_after(stage: &Stage, state: State, finished: &Finished) -> State {
    if state == State::Failed && audited_from(stage, finished).is_some() {
        state
    } else {
        state.after(finished.outcome)
    }
}

/// Whether the passes that a plan of version 2 has reused are of another command than the one that was then to run them.
/// The cause of its cancellation says so.
pub fn is_disowned(stage: &Stage, cancellations: &[&Cancellation]) -> bool {
    let cause = || Some(format!("{} command", stage.recipe.name));
    !stage.reuse.reused.is_empty() && cancellations.iter().any(|it| it.cause == cause())
}
