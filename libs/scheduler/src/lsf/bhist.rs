//! How a job ended. The exit code does not say why: 130 can be a person's bkill or a limit.

use std::time::Duration;

use super::command::call;
use crate::job::{Cause, Ending, JobId};

/// Reasons that blame the host or LSF itself, so that another try may work.
/// `TERM_EXTERNAL_SIGNAL` is not among them: a person or the kernel's memory killer sent that signal.
const HOST_FAULTS: [&str; 7] =
    ["TERM_ZOMBIE", "TERM_UNKNOWN", "TERM_REMOVE_HUNG_JOB", "TERM_PRE_EXEC_FAIL", "TERM_HOST", "TERM_RMS", "TERM_RC"];
/// The codes of a shell whose command died of USR2 or XCPU, which LSF sends at these limits.
const LIMIT_SIGNALS: [(u8, &str); 2] = [(140, "SIGUSR2: run limit reached"), (152, "SIGXCPU: CPU limit reached")];

/// What LSF's history says. It outlasts what bjobs remembers, and reading it does not load the master.
pub fn ending(timeout: Duration, id: JobId) -> Ending {
    let id = id.to_string();
    // The job may have begun in the event log before this one. With no bhist, LSF 10's bjobs still has the reason.
    let sources: [(&str, &[&str]); 3] =
        [("bhist", &["-l", &id]), ("bhist", &["-l", "-n", "2", &id]), ("bjobs", &["-o", "jobid exit_reason", &id])];
    let answer =
        sources.iter().find_map(|(program, args)| call(timeout, program, args).ok().filter(|said| said.succeeded));
    answer.map(|said| read(&said.stdout)).unwrap_or_default()
}

/// The events since the job's last dispatch. Long lines wrap in the middle of a word, and go on after 21 spaces.
fn last_events(history: &str) -> Vec<String> {
    let joined = history.replace('\r', "").replace(&format!("\n{:21}", ""), "");
    // These lines quote the user's text. An id that was used before has several histories.
    let is_start = |line: &&str| {
        line.starts_with("Job <") || [": Submitted from", ": Dispatched"].iter().any(|event| line.contains(event))
    };
    joined.lines().rev().take_while(|line| !is_start(line)).map(str::to_owned).collect()
}

fn read(history: &str) -> Ending {
    let events = last_events(history);
    let from = |start: &str| events.iter().find_map(|event| Some(&event[event.find(start)?..]));
    let number =
        |start: &str| from(start)?[start.len()..].split(|c: char| !c.is_ascii_digit()).next()?.parse::<u8>().ok();
    let sentence = |text: &str| text.split(';').next().unwrap_or(text).trim().trim_end_matches('.').to_owned();

    let code = number("Exited with exit code ").or_else(|| Some(128 | number("Exited by signal ")?));
    let named = from("TERM_").map(|reason| match reason {
        _ if HOST_FAULTS.iter().any(|fault| reason.starts_with(fault)) => Cause::HostFault(sentence(reason)),
        _ if reason.starts_with("TERM_REQUEUE") => Cause::Requeued(sentence(reason)),
        _ => Cause::Killed(sentence(reason)),
    });
    // volclava names no reasons.
    let requested = events.iter().find_map(|event| {
        let request = &event[event.find("Signal <")?..];
        let signal = request["Signal <".len()..].split('>').next()?;
        let is_fatal = ["KILL", "TERM", "INT"].iter().any(|name| signal.starts_with(name));
        match signal.contains("REQUEUE") {
            true => Some(Cause::Requeued(sentence(request))),
            false => is_fatal.then(|| Cause::Killed(sentence(request))),
        }
    });
    let limit = LIMIT_SIGNALS.iter().find(|(signal, _)| code == Some(*signal)).map(|(_, words)| (*words).to_owned());
    Ending { code, cause: named.or(requested).or(limit.map(Cause::Killed)) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reason_is_found_across_wrapped_lines() {
        let wrap = format!("\n{:21}", "");
        let history = format!(
            "Job <5>, Job Name <TERM_OWNER>\nFri: Dispatched to <a>;\nFri: Exited with exit co{wrap}de 130. The CPU;\n\
             Fri: Completed <exit>; TERM_MEM{wrap}LIMIT: job killed after reaching LSF memory usage limit;\n"
        );
        let cause = Cause::Killed("TERM_MEMLIMIT: job killed after reaching LSF memory usage limit".into());
        assert_eq!(read(&history), Ending { code: Some(130), cause: Some(cause) });
    }

    #[test]
    fn only_a_kill_or_a_limit_counts_as_one() {
        let cause = |events: &str| read(&format!("Job <5>, Command <TERM_X>\n{events}")).cause;
        let asked = "Signal <KILL> requested by user or administrator <ci>";
        assert_eq!(cause(&format!("Fri: {asked};\nFri: Exited")), Some(Cause::Killed(asked.into())));
        assert_eq!(cause(&format!("Fri: {asked};\nFri: Dispatched to <b>;\nFri: Exited by signal 9.")), None);
        assert_eq!(cause("Fri: Signal <STOP> requested by user or administrator <ci>;"), None);
        let requeue = "Signal <REQUEUE_PEND> requested by user or administrator <ci>";
        assert_eq!(cause(&format!("Fri: {requeue};\nFri: Exited")), Some(Cause::Requeued(requeue.into())));
        assert_eq!(cause(&format!("Fri: {requeue};\nFri: {asked};")), Some(Cause::Killed(asked.into())));
        assert_eq!(cause("5 TERM_ZOMBIE: lost"), Some(Cause::HostFault("TERM_ZOMBIE: lost".into())));
        assert!(
            matches!(cause("Fri: Exited with exit code 140."), Some(Cause::Killed(why)) if why.contains("run limit"))
        );
    }

    proptest::proptest! {
        #[test]
        fn no_history_panics(history in "(Exited by signal |TERM_|Signal <|\n {21}|[0-9é;.]|\n){0,20}") {
            read(&history);
        }
    }
}
