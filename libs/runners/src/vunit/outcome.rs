//! What a simulation's end means for each of its tests.

use std::collections::HashMap;

use common::Exit;
use plan::Planned;
use reports::cause::is_error_line;
use results::Outcome;
use results::journal::{Doubt, Finished};
use results::ledger::describe;
use serde::Deserialize;

const COMPILER_OUTPUT: &str = "=== Command output: ===";
const MOST_LINES: usize = 12;

/// What the driver says of a simulation that ran to its end.
#[derive(Deserialize)]
pub struct Simulation {
    /// `passed`, `failed`, or `skipped` for a test that never started.
    statuses: HashMap<String, String>,
}

/// `of_task` is the executor's judgement, by timeouts and patterns. If there is no `simulation`, all its tests fail:
/// VUnit writes which of them have started only at its end.
pub fn of_simulation(tests: &[&Planned], of_task: &Finished, simulation: Option<&Simulation>) -> Vec<Finished> {
    let status_of = |test: &Planned| match simulation {
        Some(simulation) => simulation.statuses.get(test.test_id()).map_or("unknown", String::as_str),
        None => "failed",
    };
    let has_failed_test = tests.iter().any(|test| status_of(test) == "failed");
    let is_task_good = of_task.outcome != Outcome::Failed;
    let first_error = of_task.detail.lines().map(str::trim).find(|line| is_error_line(line));
    let last_line = || of_task.detail.lines().map(str::trim).rfind(|line| !line.is_empty());
    let judge = |test: &&Planned| {
        let (outcome, message) = match status_of(test) {
            "passed" if is_task_good || has_failed_test => (Outcome::Passed, ""),
            "skipped" if has_failed_test => (Outcome::Skipped, "an earlier test ended their simulation"),
            "failed" if simulation.is_some() => (
                Outcome::Failed,
                first_error.or_else(last_line).unwrap_or("the simulation failed, and printed nothing"),
            ),
            "unknown" => (Outcome::Failed, "run.py has no such test on this machine"),
            _ if !is_task_good => (Outcome::Failed, of_task.message.as_str()),
            "skipped" => (Outcome::Failed, "the testbench never started this test"),
            _ => (Outcome::Failed, "VUnit ended without a result for this test"),
        };
        Finished {
            peak_bytes: of_task.peak_bytes,
            seconds: of_task.seconds.map(|seconds| seconds / tests.len() as f64),
            started: of_task.started,
            worker: of_task.worker,
            message: message.to_owned(),
            detail: if outcome == Outcome::Failed { of_task.detail.clone() } else { String::new() },
            fingerprint: of_task.fingerprint.clone().filter(|_| outcome == Outcome::Failed),
            doubt: match outcome {
                Outcome::Failed => of_task.doubt,
                Outcome::Skipped => Some(Doubt::RunnerEnded),
                Outcome::Passed => None,
            },
            ..Finished::new(&test.id, outcome, None)
        }
    };
    let mut results: Vec<Finished> = tests.iter().map(judge).collect();
    results.sort_by_key(Finished::is_left_out);
    results
}

/// The message and the detail for tests whose project did not load or compile.
pub fn failure_to_start(exit: Exit, output: &str) -> (String, String) {
    let (is_of_compiler, text) = output.split_once(COMPILER_OUTPUT).map_or((false, output), |(_, rest)| (true, rest));
    let lines: Vec<&str> = text.lines().filter(|line| !line.trim().is_empty()).collect();
    if is_of_compiler {
        let is_error = |line: &&str| line.to_ascii_lowercase().contains("error");
        let first =
            lines.iter().position(|it| !it.contains("warning") && (is_error(it) || it.contains(": "))).unwrap_or(0);
        let shown: Vec<&str> = lines.iter().skip(first).take(MOST_LINES).copied().collect();
        return (format!("VUnit could not compile: {}", shown.first().unwrap_or(&"")), shown.join("\n"));
    }
    let message =
        format!("run.py {} before any test: {}", describe(exit), lines.last().unwrap_or(&"it printed nothing"));
    (message, lines[lines.len().saturating_sub(MOST_LINES)..].join("\n"))
}
