//! What the plug-in says besides the journal's entries.

use std::collections::BTreeSet;

use common::Exit;
use results::journal::JournalEntry;
use results::ledger::describe;
use serde::Deserialize;

/// A worker has run out, having read this many batches.
#[derive(Deserialize)]
struct TestsWanted {
    want: usize,
}

/// What a process says around code that belongs to no test. A teardown has a key and a description.
#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Step {
    TeardownBegins(String, String),
    TeardownEnds(String, String),
    /// Whether `pytest_sessionfinish` begins, or ends.
    Finishing(bool),
}

/// The problems of a pytest that died outside any test, from all of the plug-in's `events`. The ledger would blame the
/// last test, or take the status for that of the failed ones, and a retry would clear either.
pub fn deaths_outside_tests(events: &[u8], exit: Exit) -> Vec<JournalEntry> {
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

/// How many workers say in `lines` that they have run all of the `batches_sent`.
pub fn idle_workers(lines: &[u8], batches_sent: usize) -> usize {
    let requests = lines.split(|&byte| byte == b'\n').filter(|line| line.starts_with(b"{\"want\""));
    requests.filter(|line| serde_json::from_slice::<TestsWanted>(line).is_ok_and(|it| it.want == batches_sent)).count()
}

/// Whether a process says in `events` that it ends, since it cannot interrupt a hung test.
pub fn abandons_test(events: &[u8]) -> bool {
    events.split(|&byte| byte == b'\n').any(|line| line.starts_with(b"{\"abandoned\""))
}
