//! Asking about jobs. Every call loads the cluster's one master, so each asks about as many as it can.

use std::collections::BTreeMap;
use std::time::Duration;

use common::Result;

use super::command::{CommandOutput, call};
use crate::job::{JobId, JobName, ListedJob, State};
use crate::release;

/// The default table cuts names, and volclava knows neither `-noheader` nor `delimiter`.
const COLUMNS: [&str; 2] = ["-o", "jobid stat job_name"];
/// In every [`JobName`].
const IN_OUR_NAMES: &str = "sy-";
const MOST_REASONS: usize = 1000;
const KNOWN_RELEASES: &str = "IBM LSF 10.1 and volclava 2.2";

pub fn list(timeout: Duration, user: Option<&str>) -> Result<Vec<ListedJob>> {
    with_name_containing(timeout, user, IN_OUR_NAMES)
}

pub fn named(timeout: Duration, name: &JobName) -> Result<Vec<ListedJob>> {
    with_name_containing(timeout, None, name.as_str())
}

/// A site's esub may add to a name at either end. To volclava, a pattern that starts with `*` matches every job.
fn with_name_containing(timeout: Duration, user: Option<&str>, part: &str) -> Result<Vec<ListedJob>> {
    let (user, pattern) = (user.map_or(Vec::new(), |user| vec!["-u", user]), format!("*{part}*"));
    let said = call(timeout, "bjobs", &[&["-a"], &user[..], &["-J", &pattern], &COLUMNS].concat())?;
    let mut found = rows(&said).ok_or_else(|| release::unusable("bjobs", &said, || releases(timeout)))?;
    found.retain(|row| row.name.contains(part));
    Ok(release::add_to_doubts(found, || releases(timeout)))
}

pub fn look_up(timeout: Duration, id: JobId) -> Result<Option<ListedJob>> {
    let said = call(timeout, "bjobs", &[COLUMNS[0], COLUMNS[1], &id.to_string()])?;
    let says_not_found = said.lines().any(|line| line == format!("Job <{id}> is not found"));
    match rows(&said).map(|rows| rows.into_iter().find(|row| row.id == id)) {
        Some(Some(row)) => Ok(release::add_to_doubts(vec![row], || releases(timeout)).pop()),
        Some(None) if says_not_found => Ok(None),
        _ => Err(release::unusable("bjobs", &said, || releases(timeout))),
    }
}

pub fn pending_reasons(timeout: Duration, ids: &[JobId]) -> BTreeMap<JobId, String> {
    let ids = ids.iter().take(MOST_REASONS).map(JobId::to_string);
    let args: Vec<String> = std::iter::once("-p".to_owned()).chain(ids).collect();
    call(timeout, "bjobs", &args).map(|said| reasons(&said.stdout)).unwrap_or_default()
}

fn releases(timeout: Duration) -> String {
    release::met_and_known(call(timeout, "bjobs", &["-V"]), KNOWN_RELEASES)
}

fn state_of(word: &str) -> Option<State> {
    Some(match word {
        "PEND" | "PROV" | "WAIT" | "PSUSP" | "FWD_PEND" => State::Pending,
        "RUN" => State::Running,
        "USUSP" | "SSUSP" => State::Suspended,
        "UNKWN" => State::Unknown,
        "ZOMBI" => State::Zombie,
        "DONE" | "PDONE" | "PERR" => State::Done,
        "EXIT" => State::Exited,
        _ => return None,
    })
}

fn row(line: &str) -> Option<ListedJob> {
    let (id, rest) = line.split_once(char::is_whitespace)?;
    let (state, name) = rest.trim_start().split_once(char::is_whitespace)?;
    Some(ListedJob::new(id.parse().ok()?, state, state_of(state), name.trim()))
}

fn says_none(line: &str) -> bool {
    (line.starts_with("Job <") && line.ends_with("> is not found"))
        || (line.starts_with("No ") && line.contains("job found"))
}

/// The rows of an answer that is whole: a table, or LSF's word that there are no such jobs.
fn rows(said: &CommandOutput) -> Option<Vec<ListedJob>> {
    let is_header = |line: &str| line.split_whitespace().eq(["JOBID", "STAT", "JOB_NAME"]);
    let lines = said.stdout.lines().map(str::trim).filter(|line| !line.is_empty() && !says_none(line));
    // "Please wait" may come first.
    let is_known_row = |line: &str| row(line).is_some_and(|row| row.doubt.is_none());
    let table: Vec<&str> = lines.skip_while(|line| !is_header(line) && !is_known_row(line)).collect();
    let is_answer = (said.succeeded && !table.is_empty()) || said.lines().last().is_some_and(says_none);
    // Other lines are the header, and the rest of strangers' names that hold line breaks.
    let found: Vec<ListedJob> = table.iter().copied().filter_map(row).collect();
    let is_table = table.is_empty() || (said.stdout.ends_with('\n') && (!found.is_empty() || table.len() == 1));
    (is_answer && is_table).then_some(found)
}

/// Each job's row is followed by its reasons, indented.
fn reasons(table: &str) -> BTreeMap<JobId, String> {
    let mut reasons = BTreeMap::<JobId, String>::new();
    let mut job = None;
    for line in table.lines().filter(|line| !line.trim().is_empty()) {
        if !line.starts_with(char::is_whitespace) {
            job = line.split_whitespace().next().and_then(|id| id.parse().ok());
        } else if let Some(job) = job {
            let reason = reasons.entry(job).or_default();
            reason.push_str(if reason.is_empty() { "" } else { "; " });
            reason.push_str(line.trim().trim_end_matches(';'));
        }
    }
    reasons
}

#[cfg(test)]
mod tests {
    use super::*;

    fn states(stdout: &str, stderr: &str, status: i32) -> Option<Vec<State>> {
        Some(rows(&CommandOutput::new(stdout, stderr, status))?.iter().map(|row| row.state).collect())
    }

    #[test]
    fn rows_count_whatever_the_status() {
        let table = "Please wait ...\nJOBID   STAT JOB_NAME\n2  EXIT  two words \n10 SSUSP sy-1\n";
        assert_eq!(states(table, "Job <999> is not found\n", 255), Some(vec![State::Exited, State::Suspended]));
        assert_eq!(rows(&CommandOutput::new(table, "", 0)).unwrap()[0].name, "two words");
        assert_eq!(states("JOBID STAT JOB_NAME\n1 RUN cd x\nmake\n", "", 0), Some(vec![State::Running]));
        let strange = "JOBID STAT JOB_NAME\n1 DREAM sy-a\n2 EXIT sleep \\\n60\n3 RUN sy-b\n";
        assert_eq!(states(strange, "", 0), Some(vec![State::Unrecognized, State::Exited, State::Running]));
        for (none, status) in [("No job found", 254), ("No unfinished job found", 0), ("Job <sy-*> is not found", 255)]
        {
            assert_eq!(states("", none, status), Some(vec![]));
        }
    }

    #[test]
    fn silence_nonsense_and_half_an_answer_are_failures() {
        assert_eq!(states("", "", 0), None);
        assert_eq!(states("", "Connection refused by server", 255), None);
        assert_eq!(states("<html>\n", "", 0), None);
        assert_eq!(states("404 Not Found\n", "", 0), None);
        assert_eq!(states("JOBID STAT JOB_NAME\n1 RUN sy-a\n2 RU", "", 0), None);
        assert_eq!(states("JOBID STAT JOB_NAME\n0 RUN sy-a\n", "", 0), None);
        assert_eq!(states("JOBID STAT JOB_NAME\n1 RUN sy-a\n", "Communication time out", 255), None);
    }

    #[test]
    fn each_job_gets_its_own_reasons() {
        let found = reasons("JOBID USER\n8  ci PEND\n No licence: 1 host;\n Load too high;\n9  ci PEND\n Slots;\n");
        assert_eq!(found.into_values().collect::<Vec<_>>(), ["No licence: 1 host; Load too high", "Slots"]);
    }

    proptest::proptest! {
        #[test]
        fn no_answer_panics_or_gives_the_id_0(text in "(JOBID STAT JOB_NAME|0|7|-1|\\[2\\]|RUN|PEND|sy-é| |\n){0,20}") {
            reasons(&text);
            assert!(rows(&CommandOutput::new(&text, "", 0)).iter().flatten().all(|row| row.id.to_string() != "0"));
        }
    }
}
