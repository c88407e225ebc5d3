//! Asking about jobs. Every call loads the cluster's one controller, so each asks about as many as it can.

use std::collections::BTreeMap;
use std::time::Duration;

use common::Result;
use sys::host;

use super::command::{call, comma_separated};
use crate::command::CommandOutput;
use crate::job::{JobId, JobName, ListedJob, State};
use crate::release;

/// With hidden partitions and finished jobs. No column is cut, and the name is last since it may hold anything.
const EVERYTHING: [&str; 4] =
    ["--noheader", "--all", "--states=all", "--Format=JobID:|,State:|,exit_code:|,Reason:|,Name:"];
/// In every [`JobName`].
const IN_OUR_NAMES: &str = "sy-";
const MOST_REASONS: usize = 1000;
const KNOWN_RELEASES: &str = "Slurm 22.05 to 24.11";
/// What `code:signal` makes of Slurm's own error number for an output file that cannot be opened.
const NO_OUTPUT_FILE: u8 = 53;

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
    /// As a shell shows it, if Slurm gives one.
    pub code: Option<u8>,
    pub reason: String,
    pub name: String,
}

impl Row {
    fn parse(line: &str) -> Option<Self> {
        let [id, state, status, reason, name] = line.splitn(5, '|').map(str::trim).collect::<Vec<_>>()[..] else {
            return None;
        };
        let (id, code) = (id.parse().ok()?, code_of(status));
        Some(Self { id, state: state.to_owned(), code, reason: reason.to_owned(), name: name.to_owned() })
    }
}

/// Newer releases print `code:signal`, or nothing. 22.05 prints the status as `wait` gives it, or one of Slurm's own
/// error numbers, which have both bytes set.
fn code_of(status: &str) -> Option<u8> {
    let [code, signal] = match status.split_once(':') {
        Some((code, signal)) => [code.parse().ok()?, signal.parse().ok().filter(|&it| it != NO_OUTPUT_FILE)?],
        None => status.parse::<u16>().ok()?.to_be_bytes(),
    };
    match (code, signal) {
        (code, 0) => Some(code),
        (0, signal) => Some(signal | 128),
        _ => None,
    }
}

pub fn state_of(word: &str) -> Option<State> {
    Some(match word {
        "PENDING" | "CONFIGURING" | "POWER_UP_NODE" | "RESV_DEL_HOLD" | "SPECIAL_EXIT" => State::Pending,
        "REQUEUED" | "REQUEUE_FED" | "REQUEUE_HOLD" | "EXPEDITING" => State::Pending,
        "RUNNING" | "RESIZING" | "SIGNALING" => State::Running,
        // Another cluster of the federation has taken the job.
        "REVOKED" => State::Running,
        "SUSPENDED" | "STOPPED" => State::Suspended,
        "COMPLETING" | "STAGE_OUT" => State::Completing,
        "COMPLETED" => State::Done,
        "FAILED" | "CANCELLED" | "TIMEOUT" | "DEADLINE" | "OUT_OF_MEMORY" | "PREEMPTED" => State::Exited,
        "NODE_FAIL" | "BOOT_FAIL" | "LAUNCH_FAILED" | "RECONFIG_FAIL" => State::Exited,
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
    let found = usable_rows(timeout, &ask(timeout, &[of_user(user)])?)?;
    Ok(listed(timeout, found.into_iter().filter(|row| row.name.contains(part))))
}

pub fn look_up(timeout: Duration, id: JobId) -> Result<Option<ListedJob>> {
    Ok(listed(timeout, row_of(timeout, id)?).pop())
}

pub fn row_of(timeout: Duration, id: JobId) -> Result<Option<Row>> {
    let said = ask(timeout, &[format!("--jobs={id}")])?;
    if said.lines().any(|line| line.ends_with("slurm_load_jobs error: Invalid job id specified")) {
        return Ok(None);
    }
    Ok(usable_rows(timeout, &said)?.into_iter().find(|row| row.id == id))
}

pub fn pending_reasons(timeout: Duration, ids: &[JobId]) -> BTreeMap<JobId, String> {
    if ids.is_empty() {
        return BTreeMap::new();
    }
    // With a user, the controller does not send everyone's jobs.
    let filters = [of_user(None), format!("--jobs={}", comma_separated(ids.iter().take(MOST_REASONS)))];
    let found = ask(timeout, &filters).ok().and_then(|said| rows(&said)).unwrap_or_default();
    let has_reason = |row: &Row| state_of(&row.state) == Some(State::Pending) && row.reason != "None";
    found.into_iter().filter(has_reason).map(|row| (row.id, explained(row.reason))).collect()
}

fn explained(reason: String) -> String {
    match MEANINGS.iter().find(|(start, _)| reason.starts_with(start)) {
        Some((_, meaning)) => format!("{reason} ({meaning})"),
        None => reason,
    }
}

fn releases(timeout: Duration) -> String {
    release::met_and_known(call(timeout, "squeue", &["--version".to_owned()]), KNOWN_RELEASES)
}

fn listed(timeout: Duration, rows: impl IntoIterator<Item = Row>) -> Vec<ListedJob> {
    let jobs = rows.into_iter().map(|row| ListedJob::new(row.id, &row.state, state_of(&row.state), &row.name));
    release::add_to_doubts(jobs.collect(), || releases(timeout))
}

fn usable_rows(timeout: Duration, said: &CommandOutput) -> Result<Vec<Row>> {
    rows(said).ok_or_else(|| release::unusable("squeue", said, || releases(timeout)))
}

/// The rows of an answer that is whole. With no jobs, squeue prints nothing.
fn rows(said: &CommandOutput) -> Option<Vec<Row>> {
    let found: Vec<Row> = said.stdout.lines().filter_map(Row::parse).collect();
    // The name of another program's job may go on over several lines, so not every line is a row.
    let is_table = said.stdout.trim().is_empty() || (!found.is_empty() && said.stdout.ends_with('\n'));
    let has_complained = said.stderr.contains("slurm_load_jobs error") || said.stderr.contains("Invalid user");
    (said.succeeded && is_table && !has_complained).then_some(found)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn names(stdout: &str, stderr: &str, status: i32) -> Option<Vec<String>> {
        Some(rows(&CommandOutput::new(stdout, stderr, status))?.into_iter().map(|row| row.name).collect())
    }

    #[test]
    fn no_name_hides_another_job() {
        let table =
            "20|COMPLETED|0|None|a b|c[1]\n4|PENDING|0|JobHeldUser|two\nlines\n5|FAILED|768|NonZeroExitCode|sy-a\n";
        assert_eq!(names(table, "", 0).unwrap(), ["a b|c[1]", "two", "sy-a"]);
        assert_eq!(names("", "", 0), Some(vec![]));
    }

    #[test]
    fn nonsense_and_half_an_answer_are_failures() {
        assert_eq!(names("", "slurm_load_jobs error: Unable to contact slurm controller (connect failure)", 1), None);
        assert_eq!(names("", "squeue: error: Invalid user: gone\n", 0), None);
        assert_eq!(names("<html>\n", "", 0), None);
        assert_eq!(names("1|RUNNING|0|None|sy-a\n2|RUNN", "", 0), None);
        assert_eq!(names("0|RUNNING|0|None|sy-a\n", "", 0), None);
    }

    #[test]
    fn the_exit_code_is_read_in_both_forms_and_no_form_loses_the_row() {
        let code = |text: &str| Row::parse(&format!("1|FAILED|{text}|None|sy-a")).unwrap().code;
        assert_eq!(["0", "768", "9", "139", "4021"].map(code), [Some(0), Some(3), Some(137), Some(139), None]);
        assert_eq!(["0:0", "3:0", "0:9", "0:11", "0:53"].map(code), [Some(0), Some(3), Some(137), Some(139), None]);
        assert_eq!(["", "3:9", "256:0", "SUCCESS"].map(code), [None; 4]);
    }
}
