//! Killing jobs, by explicit ids alone: with a name, a user or a partition, scancel picks its own victims.

use std::collections::BTreeMap;
use std::time::Duration;

use common::Result;

use super::command::call;
use crate::command::CommandOutput;
use crate::job::JobId;
use crate::request::{Force, KillAnswer};

const IDS_IN_A_CALL: usize = 1000;
const COMPLAINT: &str = "Kill job error on job id ";

pub fn kill(timeout: Duration, ids: &[JobId], force: Force) -> Result<BTreeMap<JobId, KillAnswer>> {
    // Only with --verbose does it mention a job that was over. Nothing takes a job out of Slurm by force.
    let flags: &[&str] = match force {
        Force::Ask | Force::Remove => &["--verbose"],
        Force::Kill => &["--verbose", "--full", "--signal=KILL"],
    };
    let mut outcomes = BTreeMap::new();
    for ids in ids.chunks(IDS_IN_A_CALL) {
        let args: Vec<String> = flags.iter().map(|&flag| flag.into()).chain(ids.iter().map(JobId::to_string)).collect();
        let said = call(timeout, "scancel", &args)?;
        outcomes.extend(ids.iter().map(|&id| (id, outcome(&said, id))));
    }
    Ok(outcomes)
}

/// The status covers all ids at once. It is explained if some job has a complaint of its own.
fn outcome(said: &CommandOutput, id: JobId) -> KillAnswer {
    let start = format!("{COMPLAINT}{id}: ");
    match said.lines().find_map(|line| Some(line.split_once(&start)?.1)) {
        Some(why) if why.contains("already complet") || why.contains("Invalid job id") => KillAnswer::AlreadyOver,
        Some(why) if why.contains("permission denied") => KillAnswer::Denied,
        Some(why) => KillAnswer::Failed(why.to_owned()),
        None if said.succeeded || said.stderr.contains(COMPLAINT) => KillAnswer::Signalled,
        None => KillAnswer::Failed(said.words()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_id_is_judged_by_its_own_line() {
        let stderr = "scancel: Terminating job 7\n\
            scancel: error: Kill job error on job id 5: Job/step already completing or completed\n\
            scancel: error: Kill job error on job id 55: Access/permission denied\n\
            scancel: error: Kill job error on job id 1: Unable to contact slurm controller (connect failure)\n";
        let of = |stderr, id: &str| outcome(&CommandOutput::new("", stderr, 210), id.parse().unwrap());
        let judged = ["7", "5", "55"].map(|id| of(stderr, id));
        assert_eq!(judged, [KillAnswer::Signalled, KillAnswer::AlreadyOver, KillAnswer::Denied]);
        assert!(matches!([of(stderr, "1"), of("timed out", "7")], [KillAnswer::Failed(_), KillAnswer::Failed(_)]));
    }
}
