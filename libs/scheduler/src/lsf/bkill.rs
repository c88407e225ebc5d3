//! Killing jobs, by explicit ids alone: with none, with 0 or with a name, bkill picks its own victims.

use std::collections::BTreeMap;
use std::time::Duration;

use common::Result;

use super::command::{CommandOutput, call};
use crate::job::JobId;
use crate::request::{Force, KillAnswer};

const IDS_IN_A_CALL: usize = 1000;

pub fn kill(timeout: Duration, ids: &[JobId], force: Force) -> Result<BTreeMap<JobId, KillAnswer>> {
    let flags: &[&str] = match force {
        Force::Ask => &[],
        Force::Kill => &["-s", "KILL"],
        Force::Remove => &["-r"],
    };
    let mut outcomes = BTreeMap::new();
    for ids in ids.chunks(IDS_IN_A_CALL) {
        let args: Vec<String> = flags.iter().map(|&flag| flag.into()).chain(ids.iter().map(JobId::to_string)).collect();
        let said = call(timeout, "bkill", &args)?;
        outcomes.extend(ids.iter().map(|&id| (id, outcome(&said, id))));
    }
    Ok(outcomes)
}

/// The status covers all ids at once, so each is judged by its own line.
fn outcome(said: &CommandOutput, id: JobId) -> KillAnswer {
    let start = format!("Job <{id}>");
    let Some(line) = said.lines().find(|line| line.starts_with(&start)) else {
        return KillAnswer::Failed(said.words());
    };
    let has = |parts: &[&str]| parts.iter().any(|part| line.contains(part));
    if has(&["is being", "in progress"]) {
        KillAnswer::Signalled
    } else if has(&["already finished", "No matching job", "is not found"]) {
        KillAnswer::AlreadyOver
    } else if has(&["ermission denied"]) {
        KillAnswer::Denied
    } else {
        KillAnswer::Failed(line.to_owned())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_id_is_judged_by_its_own_line() {
        let stderr = "Job <5>: Job has already finished\nJob <55>: User permission denied\nJob <1>: LIM is down\n\
                      Job <47>: Operation is in progress\nJob <999>: No matching job found\n";
        let said = CommandOutput::new("Job <7> is being signaled\n", stderr, 255);
        let of = |id: &str| outcome(&said, id.parse().unwrap());
        assert_eq!([of("7"), of("47")], [KillAnswer::Signalled, KillAnswer::Signalled]);
        assert_eq!(
            [of("5"), of("999"), of("55")],
            [KillAnswer::AlreadyOver, KillAnswer::AlreadyOver, KillAnswer::Denied]
        );
        assert_eq!(of("1"), KillAnswer::Failed("Job <1>: LIM is down".into()));
        assert!(matches!(of("2"), KillAnswer::Failed(_)));
    }
}
