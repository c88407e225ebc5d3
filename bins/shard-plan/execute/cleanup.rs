//! A stage's `cleanup`, which runs whatever has happened, but not for ever.

use std::time::{Duration, Instant};

use common::{Exit, units};
use sys::child::Spec;
use sys::signal;

use results::ledger;

const SHORTEST_LIMIT: Duration = Duration::from_secs(10);
pub const LONGEST_LIMIT: Duration = Duration::from_secs(600);

/// The stage's `timeout` once more, within bounds.
fn limit(timeout_seconds: Option<f64>) -> Duration {
    let timeout = timeout_seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    timeout.unwrap_or(LONGEST_LIMIT).clamp(SHORTEST_LIMIT, LONGEST_LIMIT)
}

/// The error is the end of a sentence about `cleanup`.
pub fn run(spec: Spec, timeout_seconds: Option<f64>) -> Result<(), String> {
    // The first signal asks for this very clearing up, whenever it comes.
    let (signals, limit, began) = (signal::count().max(1), limit(timeout_seconds), Instant::now());
    let mut child = spec.despite_signals().spawn().map_err(|why| format!("cannot be run: {why}"))?;
    let why = loop {
        match child.wait_for(Duration::from_millis(100)).map(Exit::from) {
            Some(Exit::Done) => return Ok(()),
            Some(exit) => return Err(ledger::describe(exit)),
            None if signal::count() > signals => break "by a second signal".to_owned(),
            None if began.elapsed() >= limit => {
                break format!("at its limit of {}", units::show_seconds(limit.as_secs_f64()));
            }
            None => {}
        }
    };
    child.stop();
    Err(format!("was stopped {why}"))
}
