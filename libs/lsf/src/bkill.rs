//! Killing jobs, by explicit ids alone: with none, with 0 or with a name, bkill picks its own victims.

use std::collections::BTreeMap;

use common::Result;

use crate::JobId;
use crate::client::{Client, Said};

const IDS_IN_A_CALL: usize = 1000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Force {
    /// INT, TERM and KILL, some seconds apart.
    Ask,
    Kill,
    /// Out of LSF, even if its host does not answer.
    Remove,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Killed {
    /// It may take a while to die.
    Signalled,
    AlreadyOver,
    /// Only its owner or an administrator may.
    Denied,
    Failed(String),
}

impl Client {
    pub fn kill(&self, ids: &[JobId], force: Force) -> Result<BTreeMap<JobId, Killed>> {
        let flags: &[&str] = match force {
            Force::Ask => &[],
            Force::Kill => &["-s", "KILL"],
            Force::Remove => &["-r"],
        };
        let mut outcomes = BTreeMap::new();
        for ids in ids.chunks(IDS_IN_A_CALL) {
            let args: Vec<String> =
                flags.iter().map(|&flag| flag.into()).chain(ids.iter().map(JobId::to_string)).collect();
            let said = self.call("bkill", &args)?;
            outcomes.extend(ids.iter().map(|&id| (id, outcome(&said, id))));
        }
        Ok(outcomes)
    }
}

/// The status covers all ids at once, so each is judged by its own line.
fn outcome(said: &Said, id: JobId) -> Killed {
    let start = format!("Job <{id}>");
    let Some(line) = said.lines().find(|line| line.starts_with(&start)) else { return Killed::Failed(said.words()) };
    let has = |parts: &[&str]| parts.iter().any(|part| line.contains(part));
    if has(&["is being", "in progress"]) {
        Killed::Signalled
    } else if has(&["already finished", "No matching job", "is not found"]) {
        Killed::AlreadyOver
    } else if has(&["ermission denied"]) {
        Killed::Denied
    } else {
        Killed::Failed(line.to_owned())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_id_is_judged_by_its_own_line() {
        let stderr = "Job <5>: Job has already finished\nJob <55>: User permission denied\nJob <1>: LIM is down\n\
                      Job <47>: Operation is in progress\nJob <999>: No matching job found\n";
        let said = Said::new("Job <7> is being signaled\n", stderr, 255);
        let of = |id: &str| outcome(&said, id.parse().unwrap());
        assert_eq!([of("7"), of("47")], [Killed::Signalled, Killed::Signalled]);
        assert_eq!([of("5"), of("999"), of("55")], [Killed::AlreadyOver, Killed::AlreadyOver, Killed::Denied]);
        assert_eq!(of("1"), Killed::Failed("Job <1>: LIM is down".into()));
        assert!(matches!(of("2"), Killed::Failed(_)));
    }
}
