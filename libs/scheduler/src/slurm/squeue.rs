//! Asking about jobs. Every call loads the cluster's one controller, so each asks about as many as it can.

use std::collections::BTreeMap;
use std::time::Duration;

use common::{Error, Result};
use sys::host;

use super::command::{call, comma_separated};
use crate::command::CommandOutput;
use crate::job::{JobId, JobName, ListedJob, State};

/// With hidden partitions and finished jobs. No column is cut, and the name is last since it may hold anything.
const EVERYTHING: [&str; 4] =
    ["--noheader", "--all", "--states=all", "--Format=JobID:|,State:|,exit_code:|,Reason:|,Name:"];
/// In every [`JobName`].
const IN_OUR_NAMES: &str = "sy-";
const MOST_REASONS: usize = 1000;

/// The commonest reasons for pending, by their start.
const MEANINGS: [(&str, &str); 9] = [
    ("Resources", "no node has enough free"),
    ("Priority", "other jobs come first"),
    ("Licenses", "a licence is in use"),
    ("PartitionDown", "the partition is down"),
    ("PartitionConfig", "it asks for more than the partition has"),
    ("PartitionTimeLimit", "it asks for more time than the partition allows"),
    ("ReqNodeNotAvail", "the nodes that would do are down or reserved"),
    ("JobHeld", "it is held"),
    ("BeginTime", "its time to start has not come"),
];

/// A job, in Slurm's words.
#[derive(Debug)]
pub struct Row {
    pub id: JobId,
    pub state: String,
    /// As `wait` gives it, or one of Slurm's own error numbers.
    pub status: u32,
    pub reason: String,
    pub name: String,
}

impl Row {
    fn parse(line: &str) -> Option<Self> {
        let [id, state, status, reason, name] = line.splitn(5, '|').map(str::trim).collect::<Vec<_>>()[..] else {
            return None;
        };
        let (id, status) = (id.parse().ok()?, status.parse().ok()?);
        Some(Self { id, state: state.to_owned(), status, reason: reason.to_owned(), name: name.to_owned() })
    }

    pub fn listed(self) -> Result<ListedJob> {
        let Self { id, state, name, .. } = self;
        let unknown = || Error::unavailable(format!("squeue gave no usable answer: job {id} has the state {state:?}"));
        Ok(ListedJob { id, state: state_of(&state).ok_or_else(unknown)?, name })
    }
}

pub fn state_of(word: &str) -> Option<State> {
    Some(match word {
        "PENDING" | "CONFIGURING" | "POWER_UP_NODE" | "RESV_DEL_HOLD" | "SPECIAL_EXIT" => State::Pending,
        "REQUEUED" | "REQUEUE_FED" | "REQUEUE_HOLD" => State::Pending,
        "RUNNING" | "RESIZING" | "SIGNALING" => State::Running,
        "SUSPENDED" | "STOPPED" => State::Suspended,
        "COMPLETING" | "STAGE_OUT" => State::Completing,
        "COMPLETED" => State::Done,
        "FAILED" | "CANCELLED" | "TIMEOUT" | "DEADLINE" | "OUT_OF_MEMORY" | "PREEMPTED" => State::Exited,
        "NODE_FAIL" | "BOOT_FAIL" | "LAUNCH_FAILED" | "RECONFIG_FAIL" | "REVOKED" => State::Exited,
        _ => return None,
    })
}

fn ask(timeout: Duration, filters: &[String]) -> Result<CommandOutput> {
    call(timeout, "squeue", &[&EVERYTHING.map(str::to_owned)[..], filters].concat())
}

fn of_user(user: Option<&str>) -> String {
    format!("--user={}", user.map_or_else(|| host::uid().to_string(), str::to_owned))
}

pub fn list(timeout: Duration, user: Option<&str>) -> Result<Vec<ListedJob>> {
    with_name_containing(timeout, user, IN_OUR_NAMES)
}

pub fn named(timeout: Duration, name: &JobName) -> Result<Vec<ListedJob>> {
    with_name_containing(timeout, None, name.as_str())
}

/// A site's plug-in may add to a name, and squeue knows no wildcards.
fn with_name_containing(timeout: Duration, user: Option<&str>, part: &str) -> Result<Vec<ListedJob>> {
    let found = rows(&ask(timeout, &[of_user(user)])?)?;
    found.into_iter().filter(|row| row.name.contains(part)).map(Row::listed).collect()
}

pub fn look_up(timeout: Duration, id: JobId) -> Result<Option<Row>> {
    let said = ask(timeout, &[format!("--jobs={id}")])?;
    if said.lines().any(|line| line.ends_with("slurm_load_jobs error: Invalid job id specified")) {
        return Ok(None);
    }
    Ok(rows(&said)?.into_iter().find(|row| row.id == id))
}

pub fn pending_reasons(timeout: Duration, ids: &[JobId]) -> BTreeMap<JobId, String> {
    if ids.is_empty() {
        return BTreeMap::new();
    }
    // With a user, the controller does not send everyone's jobs.
    let filters = [of_user(None), format!("--jobs={}", comma_separated(ids.iter().take(MOST_REASONS)))];
    let found = ask(timeout, &filters).and_then(|said| rows(&said)).unwrap_or_default();
    let has_reason = |row: &Row| state_of(&row.state) == Some(State::Pending) && row.reason != "None";
    found.into_iter().filter(has_reason).map(|row| (row.id, explained(row.reason))).collect()
}

fn explained(reason: String) -> String {
    match MEANINGS.iter().find(|(start, _)| reason.starts_with(start)) {
        Some((_, meaning)) => format!("{reason} ({meaning})"),
        None => reason,
    }
}

/// The rows of an answer that is whole. With no jobs, squeue prints nothing.
fn rows(said: &CommandOutput) -> Result<Vec<Row>> {
    let found: Vec<Row> = said.stdout.lines().filter_map(Row::parse).collect();
    // The name of another program's job may go on over several lines, so not every line is a row.
    let is_table = said.stdout.trim().is_empty() || (!found.is_empty() && said.stdout.ends_with('\n'));
    let has_complained = said.stderr.contains("slurm_load_jobs error") || said.stderr.contains("Invalid user");
    if said.succeeded && is_table && !has_complained {
        Ok(found)
    } else {
        Err(Error::unavailable(format!("squeue gave no usable answer: {}", said.words())))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn names(stdout: &str, stderr: &str, status: i32) -> Option<Vec<String>> {
        Some(rows(&CommandOutput::new(stdout, stderr, status)).ok()?.into_iter().map(|row| row.name).collect())
    }

    #[test]
    fn no_name_hides_another_job() {
        let table =
            "20|COMPLETED|0|None|a b|c[1]\n4|PENDING|0|JobHeldUser|two\nlines\n5|FAILED|768|NonZeroExitCode|sy-a\n";
        assert_eq!(names(table, "", 0).unwrap(), ["a b|c[1]", "two", "sy-a"]);
        assert_eq!(names("", "", 0), Some(vec![]));
    }

    #[test]
    fn nonsense_half_an_answer_and_a_new_state_are_failures() {
        assert_eq!(names("", "slurm_load_jobs error: Unable to contact slurm controller (connect failure)", 1), None);
        assert_eq!(names("", "squeue: error: Invalid user: gone\n", 0), None);
        assert_eq!(names("<html>\n", "", 0), None);
        assert_eq!(names("1|RUNNING|0|None|sy-a\n2|RUNN", "", 0), None);
        assert_eq!(names("0|RUNNING|0|None|sy-a\n", "", 0), None);
        assert!(Row::parse("1|DREAMING|0|None|sy-a").unwrap().listed().is_err());
    }
}
