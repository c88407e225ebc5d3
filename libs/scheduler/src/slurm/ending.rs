//! How a job ended. The controller soon forgets, and its row for a job that was killed for memory may be that of any
//! `kill -9`. So what the node wrote into the job's output counts too.

use super::squeue::{Row, state_of};
use crate::job::{Cause, Ending, State};

/// By polling, and by the kernel in a cgroup.
const MEMORY_WORDS: [&str; 4] =
    ["exceeded memory limit", "Exceeded job memory limit", "oom-kill event", "oom_kill event"];
/// What follows `DUE TO` in the node's notice, and the state that goes with it. From 25.05, a cancellation names its signal.
const NOTICES: [(&str, &str); 4] =
    [("TIME LIMIT", "TIMEOUT"), ("NODE FAILURE", "NODE_FAIL"), ("PREEMPTION", "PREEMPTED"), ("SIGNAL ", "CANCELLED")];

pub fn read(row: Option<&Row>, report: &str) -> Ending {
    let over = row.filter(|row| state_of(&row.state).is_some_and(State::is_over));
    let cause = over_memory(report).or_else(|| cause_of(over.map(|row| &*row.state).or_else(|| last_notice(report))?));
    // A job that is cancelled before its start has the status 0.
    let code = over.and_then(|row| row.code).filter(|&code| code != 0 || cause.is_none());
    Ending { code, cause }
}

fn over_memory(report: &str) -> Option<Cause> {
    let line = report.lines().find(|line| MEMORY_WORDS.iter().any(|words| line.contains(words)))?;
    Some(Cause::Killed(format!("OUT_OF_MEMORY: {}", line.split_once("error: ").map_or(line, |(_, words)| words))))
}

/// The state that the node's last `*** JOB 7 ON node1 CANCELLED AT ... ***` stands for. A requeue has none.
fn last_notice(report: &str) -> Option<&'static str> {
    let notice = report.lines().rfind(|line| line.contains("*** JOB ") && line.contains(" CANCELLED AT "))?;
    match notice.split_once("DUE TO ").or_else(|| notice.split_once("DUE to ")) {
        None => Some("CANCELLED"),
        Some((_, why)) => NOTICES.iter().find(|(words, _)| why.starts_with(words)).map(|(_, state)| *state),
    }
}

fn cause_of(state: &str) -> Option<Cause> {
    let killed = |why: &str| Some(Cause::Killed(format!("{state}: {why}")));
    match state {
        "CANCELLED" => killed("its user or an administrator cancelled it"),
        "TIMEOUT" => killed("it reached its time limit"),
        "DEADLINE" => killed("it could not end before its deadline"),
        "OUT_OF_MEMORY" => killed("it reached its memory limit"),
        "PREEMPTED" => killed("another job took its place"),
        "NODE_FAIL" | "BOOT_FAIL" | "LAUNCH_FAILED" => Some(Cause::HostFault(format!("{state}: its node failed"))),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ended(row: Option<(&str, u8)>, report: &str) -> (Option<u8>, String) {
        let (id, reason, name) = ("7".parse().unwrap(), String::new(), String::new());
        let row = row.map(|(state, code)| Row { id, state: state.to_owned(), code: Some(code), reason, name });
        let Ending { code, cause } = read(row.as_ref(), report);
        let cause = cause.map(|cause| format!("{cause:?}")).unwrap_or_default();
        (code, cause.split(':').next().unwrap().replace("(\"", " "))
    }

    fn notice(why: &str) -> String {
        format!("slurmstepd-node1: error: *** JOB 7 ON node1 CANCELLED AT 2026-01-01T10:00:00 {why}***\n")
    }

    #[test]
    fn a_job_that_was_cancelled_before_its_start_has_no_code() {
        assert_eq!(ended(Some(("FAILED", 3)), ""), (Some(3), String::new()));
        assert_eq!(ended(Some(("CANCELLED", 0)), ""), (None, "Killed CANCELLED".into()));
    }

    #[test]
    fn the_output_tells_what_the_controller_does_not() {
        let memory = "slurmstepd: error: Detected 1 oom_kill event in StepId=7.batch.\n".to_owned() + &notice("");
        assert_eq!(ended(Some(("FAILED", 137)), &memory).1, "Killed OUT_OF_MEMORY");
        assert_eq!(ended(None, &notice("DUE TO TIME LIMIT ")).1, "Killed TIMEOUT");
        assert_eq!(ended(Some(("COMPLETING", 0)), &notice("DUE TO NODE FAILURE, SEE ")).1, "HostFault NODE_FAIL");
        assert_eq!(ended(None, &notice("DUE to SIGNAL Terminated ")).1, "Killed CANCELLED");
        assert_eq!(ended(None, &notice("DUE TO JOB REQUEUE ")).1, "");
    }

    #[test]
    fn an_earlier_starts_lost_node_does_not_excuse_a_cancellation() {
        assert_eq!(ended(Some(("CANCELLED", 0)), &notice("DUE TO NODE FAILURE ")).1, "Killed CANCELLED");
    }
}
