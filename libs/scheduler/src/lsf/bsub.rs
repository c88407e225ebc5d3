//! Submitting a job.

use std::time::Duration;

use common::{Error, Result, escape};

use super::command::{CommandOutput, call, call_with};
use super::memory::{self, Unit};
use crate::request::{Request, SubmitAnswer};

/// volclava refuses longer file names.
const LONGEST_REPORT_PATH: usize = 250;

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

pub fn submit(timeout: Duration, request: &Request) -> Result<SubmitAnswer> {
    let shares = reservation_shares(timeout, request);
    let submit = |unit| Ok(read(&call_with(timeout, "bsub", &arguments(request, unit, shares), &request.variables)?));
    let known = if request.memory.is_some() { Unit::of_site()? } else { Some(Unit::Stated) };
    match submit(known.unwrap_or(Unit::Stated))? {
        SubmitAnswer::Refused(words) if known.is_none() && is_about_memory(&words) => {
            // `bsub -V` prints only to a terminal.
            let unit = Unit::of_product(&call(timeout, "bjobs", &["-V"])?.words()).ok_or_else(|| {
                Error::unavailable(format!("bsub refused the job: {words}"))
                    .hint("set SHARDYARD_LSF_MEMORY_UNIT to the unit in which the cluster reads memory, such as MB")
            });
            submit(unit?)
        }
        other => Ok(other),
    }
}

/// How many times the cluster will reserve the memory that the job asks for. In doubt, too much is reserved.
fn reservation_shares(timeout: Duration, request: &Request) -> u32 {
    let is_per_task = || call(timeout, "bparams", &["-a"]).is_ok_and(|said| memory::is_reserved_per_task(&said.stdout));
    request.cores.filter(|&cores| cores > 1 && request.memory.is_some() && is_per_task()).unwrap_or(1)
}

pub fn check_extra_arguments(words: &[String]) -> Result<()> {
    // `-Jd` is a description, and `-Jname` a name.
    let is_name = |flag: &str| flag.starts_with("-J") && flag != "-Jd";
    let is_ours = |word: &&String| {
        word.split(' ').next().is_some_and(|flag| flag.starts_with("-I") || flag == "-K" || is_name(flag))
    };
    if let Some(word) = words.iter().find(is_ours) {
        return Err(Error::usage(format!("--bsub-arg {word} would hide the job from lsf-submit"))
            .hint("name the job with --name; lsf-submit itself waits for it and shows its output"));
    }
    match words.first() {
        Some(word) if !word.starts_with('-') => {
            Err(Error::usage(format!("bsub would take --bsub-arg {word:?} for the command"))
                .hint("give a flag and its value one by one: --bsub-arg=-P --bsub-arg=chip"))
        }
        _ => Ok(()),
    }
}

fn is_about_memory(words: &str) -> bool {
    ["MB", "MEMLIM", "resource requirement"].iter().any(|part| words.contains(part))
}

/// LSF pastes its command's first word into a shell script as it is, and mangles later ones. So it gets only one.
fn shell_line(words: &[String]) -> Option<String> {
    (!words.is_empty()).then(|| words.iter().map(|word| escape::shell(word)).collect::<Vec<_>>().join(" "))
}

fn arguments(request: &Request, unit: Unit, shares: u32) -> Vec<String> {
    let (limit, reservation) = request.memory.map(|bytes| unit.spell(bytes, shares)).unzip();
    let one_host = request.cores.is_some_and(|cores| cores > 1);
    let has_own_output = request.extra.iter().any(|word| word == "-o" || word == "-oo");
    // LSF expands `%J` and the like. With no file at all, it sends the report by mail.
    let is_usable = !request.report.contains('%') && request.report.len() <= LONGEST_REPORT_PATH;
    let report = if is_usable { &request.report } else { "/dev/null" };
    let flags = [
        ("-J", Some(request.name.to_string())),
        ("-q", request.queue.clone()),
        ("-n", request.cores.map(|cores| cores.to_string())),
        ("-M", limit),
        ("-W", request.walltime.map(|time| time.as_secs().div_ceil(60).max(1).to_string())),
        ("-R", resources(request.resource.as_deref().unwrap_or(""), reservation, one_host)),
        ("-o", (!has_own_output).then(|| report.to_owned())),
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
        let usage = own.split_once("rusage[").and_then(|(before, rest)| Some((before, rest.split_once(']')?)));
        all = match usage {
            None => format!("{own} rusage[mem={amount}]"),
            Some((before, (usage, after))) => {
                let choices: Vec<String> = usage.split("||").map(|choice| with_memory(choice, &amount)).collect();
                format!("{before}rusage[{}]{after}", choices.join("||"))
            }
        };
    }
    if one_host && !own.contains("span[") {
        all.push_str(" span[hosts=1]");
    }
    Some(all.trim().to_owned()).filter(|all| !all.is_empty())
}

/// One of the choices in `rusage[a||b]`. volclava refuses a comma.
fn with_memory(choice: &str, amount: &str) -> String {
    match choice.split([':', ',', '=']).any(|name| name.trim() == "mem") {
        true => choice.to_owned(),
        false => format!("mem={amount}:{}", choice.trim_start()),
    }
}

fn read(said: &CommandOutput) -> SubmitAnswer {
    let id_in = |line: &str| line.split_once("> is submitted")?.0.rsplit_once("Job <")?.1.parse().ok();
    if let Some(id) = said.lines().find_map(id_in) {
        return SubmitAnswer::Accepted(id);
    }
    // What stands before a colon may be the user's own text, such as a queue's name.
    let may_pass = |line: &str| {
        let reason = line.rsplit(": ").next().unwrap_or(line).to_lowercase();
        line.starts_with("timed out") || PASSING.iter().any(|words| reason.contains(words))
    };
    match said.lines().find(|line| line.contains("Job not submitted")) {
        Some(verdict) if verdict.contains(": Pending job") && verdict.contains("threshold reached") => {
            SubmitAnswer::QueueFull(verdict.replace(". Job not submitted.", ""))
        }
        Some(verdict) if !may_pass(verdict) && !said.succeeded => SubmitAnswer::Refused(said.words()),
        _ => SubmitAnswer::Unsure { words: said.words(), may_pass: said.lines().any(may_pass) },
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
            assert_eq!(
                read(&CommandOutput::new(stdout, stderr, 0)),
                SubmitAnswer::Accepted("123".parse().unwrap()),
                "{stdout}"
            );
        }
        let zero = read(&CommandOutput::new("Job <0> is submitted to queue <q>.", "", 0));
        assert!(matches!(zero, SubmitAnswer::Unsure { may_pass: false, .. }));
    }

    #[test]
    fn the_words_tell_a_lasting_fault_from_a_passing_one() {
        for lasting in [
            "timeout: No such queue. Job not submitted.",
            "LSF is down. Please wait ...\nBad job name. Job not submitted.",
            "Connect to the portal for a project\nRequest aborted by esub. Job not submitted.",
            "lsb_init: Failed in an LSF library call: Unable to open file lsf.conf. Job not submitted.",
        ] {
            assert_eq!(read(&CommandOutput::new("", lasting, 255)), SubmitAnswer::Refused(lasting.to_owned()));
        }
        for passing in [
            "Failed in an LSF library call: Communication time out. Job not submitted.",
            "Failed in an LSF library call: LIM is down; try later. Job not submitted.",
            "Connection refused by server. Job not submitted.",
            "batch system daemon not responding ... still trying",
        ] {
            assert_eq!(
                read(&CommandOutput::new("", passing, 255)),
                SubmitAnswer::Unsure { words: passing.into(), may_pass: true }
            );
        }
    }

    #[test]
    fn resources_become_one_string_and_the_users_own_stand() {
        let merged = |own| resources(own, Some("8".into()), true).unwrap();
        assert_eq!(merged(""), "rusage[mem=8] span[hosts=1]");
        assert_eq!(merged("select[mem>1] rusage[vmem=1]"), "select[mem>1] rusage[mem=8:vmem=1] span[hosts=1]");
        assert_eq!(merged("rusage[lic=1:mem=2] span[ptile=2]"), "rusage[lic=1:mem=2] span[ptile=2]");
        assert_eq!(merged("rusage[a=1 || b=1||mem=2]"), "rusage[mem=8:a=1 ||mem=8:b=1||mem=2] span[hosts=1]");
        assert_eq!(resources("", None, false), None);
    }
}
