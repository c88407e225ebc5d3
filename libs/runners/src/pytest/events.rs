//! What the plug-in says besides the journal's entries.

use std::collections::BTreeSet;

use common::Exit;
use common::exchange::Tail;
use exec::RunContext;
use exec::crew::Crew;
use results::journal::JournalEntry;
use results::ledger::describe;
use serde::Deserialize;

/// What a process says around code that belongs to no test. A teardown has a key and a description.
#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Step {
    TeardownBegins(String, String),
    TeardownEnds(String, String),
    /// Whether `pytest_sessionfinish` begins, or ends.
    Finishing(bool),
}

pub fn record_deaths_outside_tests(crew: &Crew, exit: Exit, run: &mut dyn RunContext) {
    if !run.is_stopped() {
        run.record(deaths_outside_tests(&Tail::new(crew.events()).read(), exit));
    }
}

/// The problems of a pytest that died outside any test, from all of the plug-in's `events`. The ledger would blame the
/// last test, or take the status for that of the failed ones, and a retry would clear either.
fn deaths_outside_tests(events: &[u8], exit: Exit) -> Vec<JournalEntry> {
    let (mut teardowns, mut finishing) = (BTreeSet::new(), 0);
    for line in events.split(|&byte| byte == b'\n') {
        match serde_json::from_slice(line) {
            Ok(Step::TeardownBegins(key, fixture)) => drop(teardowns.insert((key, fixture))),
            Ok(Step::TeardownEnds(key, fixture)) => drop(teardowns.remove(&(key, fixture))),
            Ok(Step::Finishing(begins)) => finishing += if begins { 1 } else { -1 },
            Err(_) => {}
        }
    }
    let teardowns = teardowns.into_iter().map(|(_, fixture)| format!("pytest died in the teardown of {fixture}"));
    // Some projects leave through `os._exit(0)` there, so that no thread keeps Python from ending.
    let at_end =
        (finishing > 0 && exit != Exit::Done).then(|| format!("pytest {} in pytest_sessionfinish", describe(exit)));
    teardowns.chain(at_end).map(JournalEntry::Problem).collect()
}
