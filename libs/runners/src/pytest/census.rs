//! Holds what pytest collects on this machine against what it listed for `make`.

use std::collections::{BTreeSet, HashSet};

use common::output;
use plan::census::file_of;
use plan::{Planned, Stage};
use results::journal::JournalEntry;
use serde::Deserialize;
use serde_json::{Value, json};

const REMEDY: &str = "run `make` where pytest collects the same tests as here, or leave these out with `exclude`";

/// The tests that pytest has collected but was not given, each with its tags.
#[derive(Deserialize)]
struct Found {
    found: Vec<(String, Vec<String>)>,
}

fn planned(stage: &Stage) -> impl Iterator<Item = &Planned> {
    stage.shards.iter().flat_map(|shard| &shard.tests)
}

fn test_ids(stage: &Stage) -> impl Iterator<Item = &str> {
    planned(stage).map(Planned::test_id)
}

/// Adds to the plug-in's `job` where it is to look, when it runs `tests`.
pub fn add_to_job(job: &mut Value, stage: &Stage, tests: &[&Planned]) {
    let Some(census) = &stage.census else { return };
    let is_parted = |test: &&&Planned| {
        let group = test.group.as_deref().unwrap_or_default();
        // Under seeds, a group is called as its tests are.
        census.parted_groups.contains(group.strip_suffix(&test.id[test.test_id().len()..]).unwrap_or(group))
    };
    job["parted"] = tests.iter().filter(is_parted).map(|test| &*test.id).collect();
    if !stage.collected {
        return;
    }
    job["stand_ins"] = json!(census.stand_ins);
    // Importing a module can take minutes. So each run looks at its own, and only one at those that none of them has.
    if planned(stage).next().is_some_and(|first| tests.iter().any(|test| test.id == first.id)) {
        job["files_of_stage"] = json!(test_ids(stage).map(file_of).collect::<BTreeSet<_>>());
        job["other_files"] = json!(census.other_files);
    }
}

/// The problem, if the plug-in's `events` tell of tests that the plan lacks.
pub fn unplanned_tests(events: &[u8], stage: &Stage) -> Option<JournalEntry> {
    let census = stage.census.as_ref()?;
    let line = events.split(|&byte| byte == b'\n').find(|line| line.starts_with(b"{\"found\""))?;
    let Found { found } = serde_json::from_slice(line).ok()?;
    let own: HashSet<&str> = test_ids(stage).collect();
    let due = census.due(found.iter().map(|(id, tags)| (&**id, &tags[..])).filter(|(id, _)| !own.contains(id)));
    let (first, count) = (due.first()?, output::count(due.len(), "test"));
    Some(JournalEntry::Problem(format!(
        "this machine has {count} that `make` did not see, such as {first}: {REMEDY}{}",
        output::some(&due, 20)
    )))
}
