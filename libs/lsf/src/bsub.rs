//! Submitting a job.

use std::ffi::OsString;
use std::time::Duration;

use common::{Result, escape};

use crate::client::{Client, Said};
use crate::memory::Unit;
use crate::{JobId, JobName};

/// Words of a fault that may pass, or of an answer that never came.
const PASSING: [&str; 10] = [
    "time out",
    "timed out",
    "timeout",
    "not responding",
    "please wait",
    "connect",
    "is down",
    "try later",
    "retrying",
    "communication",
];

#[derive(Clone, Debug)]
pub struct Request {
    pub name: JobName,
    pub queue: Option<String>,
    pub cores: Option<u32>,
    /// In bytes: both the limit and the reservation.
    pub memory: Option<u64>,
    pub walltime: Option<Duration>,
    pub resource: Option<String>,
    /// The file for LSF's report on the job. Without one, LSF sends mail.
    pub report: String,
    pub pre_exec: Vec<String>,
    pub post_exec: Vec<String>,
    /// More arguments for bsub, as they are.
    pub extra: Vec<String>,
    pub command: Vec<String>,
    /// Added to our environment, which the job inherits.
    pub variables: Vec<(String, OsString)>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Submitted {
    Accepted(JobId),
    /// LSF turned it down, in these words, and would again.
    Refused(String),
    /// No id came back. The job may exist all the same, even after "Job not submitted": look for its name.
    Unsure {
        words: String,
        may_pass: bool,
    },
}

impl Client {
    pub fn submit(&self, request: &Request) -> Result<Submitted> {
        let submit = |unit| Ok(read(&self.call_with("bsub", &arguments(request, unit), &request.variables)?));
        let known = if request.memory.is_some() { Unit::of_site()? } else { Some(Unit::Stated) };
        match submit(known.unwrap_or(Unit::Stated))? {
            Submitted::Refused(words) if known.is_none() && is_about_memory(&words) => {
                let is_volclava = self.call("bsub", &["-V"])?.words().to_lowercase().contains("volclava");
                submit(if is_volclava { Unit::VOLCLAVA } else { Unit::LSF })
            }
            other => Ok(other),
        }
    }
}

fn is_about_memory(words: &str) -> bool {
    ["MB", "MEMLIM", "resource requirement"].iter().any(|part| words.contains(part))
}

/// LSF pastes its command's first word into a shell script as it is, and mangles later ones. So it gets only one.
fn shell_line(words: &[String]) -> Option<String> {
    (!words.is_empty()).then(|| words.iter().map(|word| escape::shell(word)).collect::<Vec<_>>().join(" "))
}

fn arguments(request: &Request, unit: Unit) -> Vec<String> {
    let (limit, reservation) = request.memory.map(|bytes| unit.spell(bytes)).unzip();
    let one_host = request.cores.is_some_and(|cores| cores > 1);
    let has_own_output = request.extra.iter().any(|word| word == "-o" || word == "-oo");
    let flags = [
        ("-J", Some(request.name.to_string())),
        ("-q", request.queue.clone()),
        ("-n", request.cores.map(|cores| cores.to_string())),
        ("-M", limit),
        ("-W", request.walltime.map(|time| time.as_secs().div_ceil(60).max(1).to_string())),
        ("-R", resources(request.resource.as_deref().unwrap_or(""), reservation, one_host)),
        ("-o", (!has_own_output).then(|| request.report.clone())),
        ("-E", shell_line(&request.pre_exec)),
        ("-Ep", shell_line(&request.post_exec)),
    ];
    let flags = flags.into_iter().filter_map(|(flag, value)| Some([flag.to_owned(), value?])).flatten();
    flags.chain(request.extra.iter().cloned()).chain(shell_line(&request.command)).collect()
}

/// One string, since volclava takes `-R` once. What the user's own says about memory or hosts stands.
fn resources(own: &str, reservation: Option<String>, one_host: bool) -> Option<String> {
    let mut all = own.to_owned();
    if let Some(amount) = reservation {
        match own.split_once("rusage[") {
            None => all.push_str(&format!(" rusage[mem={amount}]")),
            Some((_, usage)) if usage.split([':', ',', '=', ']']).any(|name| name.trim() == "mem") => {}
            Some((before, usage)) => all = format!("{before}rusage[mem={amount}:{usage}"),
        }
    }
    if one_host && !own.contains("span[") {
        all.push_str(" span[hosts=1]");
    }
    Some(all.trim().to_owned()).filter(|all| !all.is_empty())
}

fn read(said: &Said) -> Submitted {
    let id_in = |line: &str| line.split_once("> is submitted")?.0.rsplit_once("Job <")?.1.parse().ok();
    if let Some(id) = said.lines().find_map(id_in) {
        return Submitted::Accepted(id);
    }
    // What stands before a colon may be the user's own text, such as a queue's name.
    let may_pass = |line: &str| {
        let reason = line.rsplit(": ").next().unwrap_or(line).to_lowercase();
        line.starts_with("timed out") || PASSING.iter().any(|words| reason.contains(words))
    };
    match said.lines().find(|line| line.contains("Job not submitted")) {
        Some(verdict) if !may_pass(verdict) && !said.succeeded => Submitted::Refused(said.words()),
        _ => Submitted::Unsure { words: said.words(), may_pass: said.lines().any(may_pass) },
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_whole_phrase_gives_the_id() {
        for (stdout, stderr) in [
            ("Job <123> is submitted to queue <short>.\n", ""),
            ("Job <123> is submitted to default queue <normal>.\r\n", ""),
            ("Using 2048 MB for Job <9>\nJob is submitted to <7> project.\nJob <123> is submitted to queue <q>.\n", ""),
            ("Cannot connect to LSF. Please wait ...\nJob <123> is submitted to queue <q>.\n", ""),
            ("", "Job <123> is submitted to queue <q>.\n"),
        ] {
            assert_eq!(read(&Said::new(stdout, stderr, 0)), Submitted::Accepted("123".parse().unwrap()), "{stdout}");
        }
        let zero = read(&Said::new("Job <0> is submitted to queue <q>.", "", 0));
        assert!(matches!(zero, Submitted::Unsure { may_pass: false, .. }));
    }

    #[test]
    fn the_words_tell_a_lasting_fault_from_a_passing_one() {
        for lasting in [
            "timeout: No such queue. Job not submitted.",
            "LSF is down. Please wait ...\nBad job name. Job not submitted.",
            "Connect to the portal for a project\nRequest aborted by esub. Job not submitted.",
            "lsb_init: Failed in an LSF library call: Unable to open file lsf.conf. Job not submitted.",
        ] {
            assert_eq!(read(&Said::new("", lasting, 255)), Submitted::Refused(lasting.to_owned()));
        }
        for passing in [
            "Failed in an LSF library call: Communication time out. Job not submitted.",
            "Failed in an LSF library call: LIM is down; try later. Job not submitted.",
            "Connection refused by server. Job not submitted.",
            "batch system daemon not responding ... still trying",
        ] {
            assert_eq!(read(&Said::new("", passing, 255)), Submitted::Unsure { words: passing.into(), may_pass: true });
        }
    }

    #[test]
    fn resources_become_one_string_and_the_users_own_stand() {
        let merged = |own| resources(own, Some("8".into()), true).unwrap();
        assert_eq!(merged(""), "rusage[mem=8] span[hosts=1]");
        assert_eq!(merged("select[mem>1] rusage[vmem=1]"), "select[mem>1] rusage[mem=8:vmem=1] span[hosts=1]");
        assert_eq!(merged("rusage[lic=1:mem=2] span[ptile=2]"), "rusage[lic=1:mem=2] span[ptile=2]");
        assert_eq!(resources("", None, false), None);
    }
}
