//! Submitting a job.

use std::time::Duration;

use common::{Error, Result, escape, settings};

use super::command;
use crate::command::CommandOutput;
use crate::request::{Request, SubmitAnswer};

/// Words of a fault that may pass, or of an answer that never came.
const PASSING: [&str; 10] = [
    "timed out",
    "unable to contact",
    "connection",
    "communication",
    "zero bytes",
    "not connected",
    "temporarily",
    "standby mode",
    "unexpected message",
    "unexpected missing socket",
];

/// Words of a queue that takes no more jobs for now: at `MaxJobCount`, and at a limit of a user's or an account's.
const FULL: [&str; 4] = ["temporarily unable to accept job", "job queue full", "MaxSubmitJob", "GrpSubmitJob"];

const NAMED_AND_WAITED_FOR: &str = "name the job with --name; lsf-submit itself waits for it and shows its output";
const ONE_JOB: &str = "lsf-submit follows one job, which runs the command after `--`";
const ONE_CLUSTER: &str = "choose the cluster with SLURM_CONF, for orphan-reaper too";

/// The options that would hide the job from us, each with its letter and what to do instead.
const OURS: [(&str, Option<char>, &str); 14] = [
    ("job-name", Some('J'), NAMED_AND_WAITED_FOR),
    ("wait", Some('W'), NAMED_AND_WAITED_FOR),
    ("output", Some('o'), NAMED_AND_WAITED_FOR),
    ("error", Some('e'), NAMED_AND_WAITED_FOR),
    ("open-mode", None, NAMED_AND_WAITED_FOR),
    ("quiet", Some('Q'), NAMED_AND_WAITED_FOR),
    ("array", Some('a'), ONE_JOB),
    ("wrap", None, ONE_JOB),
    ("test-only", None, ONE_JOB),
    ("help", Some('h'), ONE_JOB),
    ("usage", None, ONE_JOB),
    ("version", Some('V'), ONE_JOB),
    ("uid", None, "run lsf-submit as that user"),
    ("clusters", Some('M'), ONE_CLUSTER),
];
/// The same among sbatch's variables.
const OUR_VARIABLES: [(&str, &str); 3] =
    [("SBATCH_ARRAY_INX", ONE_JOB), ("SBATCH_CLUSTERS", ONE_CLUSTER), ("SLURM_CLUSTERS", ONE_CLUSTER)];
/// The letters that take no value, so that another may follow in the same word.
const SWITCHES: [char; 4] = ['H', 'O', 's', 'v'];

pub fn submit(timeout: Duration, request: &Request) -> Result<SubmitAnswer> {
    if let Some((name, remedy)) = OUR_VARIABLES.into_iter().find(|(name, _)| settings::var(name).is_some()) {
        return Err(Error::usage(format!("{name} would hide the job from lsf-submit")).hint(remedy));
    }
    Ok(read(&command::sbatch(timeout, &arguments(request), &request.variables)?))
}

pub fn check_extra_arguments(words: &[String]) -> Result<()> {
    if let Some((word, remedy)) = words.iter().find_map(|word| Some((word, remedy_for(word)?))) {
        return Err(Error::usage(format!("--sbatch-arg {word} would hide the job from lsf-submit")).hint(remedy));
    }
    match words.first() {
        Some(word) if !word.starts_with('-') => {
            Err(Error::usage(format!("sbatch would take --sbatch-arg {word:?} for the script"))
                .hint("give a whole option, such as --sbatch-arg=--account=chip"))
        }
        _ => Ok(()),
    }
}

/// `None` for a word that does no harm. sbatch takes any start of a long option for the whole, and `:` begins another job.
fn remedy_for(word: &str) -> Option<&'static str> {
    if word == ":" || word == "--" {
        return Some(ONE_JOB);
    }
    let found = match word.strip_prefix("--") {
        Some(long) => OURS.iter().find(|(name, ..)| name.starts_with(long.split('=').next().unwrap_or(long))),
        None => {
            let letter = word.strip_prefix('-')?.trim_start_matches(SWITCHES).chars().next()?;
            OURS.iter().find(|(_, own, _)| *own == Some(letter))
        }
    };
    found.map(|(.., remedy)| *remedy)
}

/// Slurm's brackets never follow a word, and it has no comparisons.
pub fn check_constraint(constraint: &str) -> Result<()> {
    let has_section = constraint.match_indices('[').any(|(at, _)| constraint[..at].ends_with(char::is_alphanumeric));
    if has_section || constraint.contains(['<', '>']) || constraint.contains("==") {
        return Err(Error::usage(format!("--resource {constraint:?} is in LSF's words, which Slurm cannot express"))
            .hint("name features of nodes, such as `vivado&ssd`; for a licence, give --sbatch-arg=--licenses=NAME"));
    }
    Ok(())
}

/// Slurm expands `%j` and the like, unless the name has a backslash; then it drops every single backslash.
fn file_pattern(path: &str) -> String {
    if path.contains('\\') { path.replace('\\', r"\\") } else { path.replace('%', "%%") }
}

/// The user's own come last, so that they stand, and so that a stray word among them is refused and not run.
fn arguments(request: &Request) -> Vec<String> {
    let command: Vec<_> = request.command.iter().map(|word| escape::shell(word)).collect();
    let options = [
        ("job-name", Some(request.name.to_string())),
        ("partition", request.queue.clone()),
        ("cpus-per-task", request.cores.map(|cores| cores.to_string())),
        // sbatch knows no fractions, and 0 would mean all there is.
        ("mem", request.memory.map(|bytes| format!("{}M", bytes.div_ceil(1 << 20).max(1)))),
        ("time", request.walltime.map(|time| time.as_secs().div_ceil(60).max(1).to_string())),
        ("constraint", request.resource.clone()),
        // A site's SBATCH_EXPORT would hold the environment back.
        ("export", Some("ALL".to_owned())),
        ("output", Some(file_pattern(&request.report))),
        ("open-mode", Some("append".to_owned())),
        ("wrap", Some(format!("exec {}", command.join(" ")))),
    ];
    let options = options.into_iter().filter_map(|(name, value)| Some(format!("--{name}={}", value?)));
    ["--parsable".to_owned()].into_iter().chain(options).chain(request.extra.iter().cloned()).collect()
}

fn read(said: &CommandOutput) -> SubmitAnswer {
    // `id` or `id;cluster`. A site's wrapper may print before it, or leave out --parsable.
    let id_in = |line: &str| line.trim().trim_start_matches("Submitted batch job ").split(';').next()?.parse().ok();
    let ids: Vec<_> = said.stdout.lines().filter_map(id_in).collect();
    if let ([id], true) = (&ids[..], said.succeeded) {
        return SubmitAnswer::Accepted(*id);
    }
    // At `MaxJobCount`, sbatch says so and then keeps trying for two minutes.
    let is_full = |line: &&str| FULL.iter().any(|words| line.contains(words));
    if let Some(line) = said.lines().chain(said.before_timeout.lines()).find(is_full).filter(|_| !said.succeeded) {
        return SubmitAnswer::QueueFull(line.to_owned());
    }
    // Earlier lines may hold the user's own text, such as a partition's name.
    let verdict = said.stderr.lines().rfind(|line| !line.trim().is_empty()).unwrap_or_default().to_lowercase();
    let may_pass = PASSING.iter().any(|words| verdict.contains(words));
    let is_refusal = ["error", "fatal", "--help"].iter().any(|word| verdict.contains(word));
    if is_refusal && !may_pass && !said.succeeded && ids.is_empty() {
        SubmitAnswer::Refused(said.words())
    } else {
        SubmitAnswer::Unsure { words: said.words(), may_pass }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_one_number_alone_on_its_line_is_the_id() {
        let answer = |stdout| read(&CommandOutput::new(stdout, "sbatch: lua: 2048 MB is the default\n", 0));
        for stdout in ["123\n", "123;chips\r\n", "You have 7 hours left\n123\n", "Submitted batch job 123\n"] {
            assert_eq!(answer(stdout), SubmitAnswer::Accepted("123".parse().unwrap()), "{stdout}");
        }
        for stdout in ["", "0\n", "7\n123\n"] {
            assert!(matches!(answer(stdout), SubmitAnswer::Unsure { may_pass: false, .. }), "{stdout}");
        }
    }

    #[test]
    fn the_last_words_tell_a_lasting_fault_from_a_passing_one() {
        let answer = |words: &str| {
            let failed =
                "sbatch: error: invalid partition specified: connection\nsbatch: error: Batch job submission failed";
            read(&CommandOutput::new("", &format!("{failed}: {words}\n"), 1))
        };
        assert!(matches!(answer("Invalid partition name specified"), SubmitAnswer::Refused(_)));
        let limit = "sbatch: error: QOSMaxSubmitJobPerUserLimit";
        let full = format!("{limit}\nsbatch: error: Batch job submission failed: Job violates accounting/QOS policy");
        assert_eq!(read(&CommandOutput::new("", &full, 1)), SubmitAnswer::QueueFull(limit.to_owned()));
        for words in ["Unable to contact slurm controller (connect failure)", "Socket timed out on send/recv operation"]
        {
            assert!(matches!(answer(words), SubmitAnswer::Unsure { may_pass: true, .. }), "{words}");
        }
    }

    #[test]
    fn our_own_options_are_known_in_every_spelling() {
        for word in
            ["-Jx", "-HW", "--job-name=x", "--job", "--wait", "--arr=1-3", "-M", "--clusters=b", "--wrap=x", ":"]
        {
            assert!(remedy_for(word).is_some(), "{word}");
        }
        for word in ["-H", "-AJo", "--account=a", "--wait-all-nodes=1", "--cluster-constraint=a", "--export=NONE", "a"]
        {
            assert_eq!(remedy_for(word), None, "{word}");
        }
    }

    #[test]
    fn a_requirement_of_lsf_is_no_constraint() {
        for lsf in ["select[vivado]", "rusage[lic=1] span[hosts=1]", "mem>4000", "type==X86_64"] {
            assert!(check_constraint(lsf).is_err(), "{lsf}");
        }
        for slurm in ["vivado", "intel&gpu", "[rack1|rack2]", "ssd&[a*1&b*2]"] {
            assert!(check_constraint(slurm).is_ok(), "{slurm}");
        }
    }
}
