//! Why a test failed: the lines of its output that say so, and a loose text for each cause, by which a report folds.

mod context;
mod findings;
mod forms;
mod mask;
mod repeats;
mod simulation;
#[cfg(test)]
mod tests;

pub use context::GAP;
pub use findings::{Finding, Findings};
pub use forms::{Kind, is_error_line, kind_of};
use mask::masked;
pub use simulation::Seed;

/// A test with more different errors than this has a last cause that says nothing.
const MOST_CAUSES: usize = 100;
/// Output in no known form is told apart by this many of its last lines.
const LAST_LINES: usize = 3;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Cause {
    /// Without times, numbers, seeds, the test's name, directories, instance paths and hosts. A source line's number stays.
    pub text: String,
    /// False for an exit status, a signal, a timeout, a warning, a summary, or output in no known form. Two failures with
    /// such a cause may have nothing in common.
    pub says_something: bool,
}

#[derive(Debug)]
pub struct Explanation {
    /// The lines of the output that caused the failure. In a simulation, a line before them gives the test, the time, the
    /// place and the seed.
    pub lines: Vec<String>,
    /// That of the simulation with the first error, or else of the last.
    pub seed: Option<Seed>,
    /// Never empty. Those of the output, in its order, and then that of the message.
    pub causes: Vec<Cause>,
    /// Equal for failures that a report folds together: the output's first cause, and the message's.
    pub signature: String,
    /// Whether `lines` has an error or a crash, and not only a warning or a summary.
    pub has_error: bool,
}

/// Every cause of the failure of the test `id`.
pub fn causes(id: &str, message: &str, detail: &str) -> Vec<Cause> {
    explain(id, message, detail).causes
}

pub fn explain(id: &str, message: &str, detail: &str) -> Explanation {
    let mut findings = Findings::new(MOST_CAUSES);
    detail.lines().for_each(|line| findings.line(line));
    let is_cut = findings.is_full();
    let last_scene = findings.scene.clone();
    let (mut found, _) = findings.finish();
    let headline = message.lines().find(|line| !line.trim().is_empty()).map(forms::plain).unwrap_or_default();
    // pytest repeats the message in its traceback.
    found.retain(|it| !it.lines[it.main].strip_prefix("E ").is_some_and(|raised| headline.contains(raised.trim())));
    let has_error = found.iter().any(|it| it.kind.is_error());
    let of_message = message_cause(id, &headline, detail, has_error);
    let is_told = of_message.as_ref().is_some_and(|it| it.says_something);
    if is_told && !has_error {
        found.clear();
    }

    let cause_of = |it: &Finding| Cause { text: masked(id, &it.identity), says_something: it.kind == Kind::Error };
    let mut causes: Vec<Cause> = found.iter().filter(|_| has_error).map(cause_of).collect();
    if !has_error && !is_told {
        let is_plain = |line: &&str| line.contains(char::is_alphabetic) && !is_error_line(line);
        let last = detail.lines().rev().filter(is_plain).take(LAST_LINES).map(|line| forms::plain(line).into_owned());
        let first = of_message.as_ref().map_or_else(|| masked(id, &headline), |it| it.text.clone());
        let others = found.first().map(|it| it.identity.clone()).into_iter().chain(last);
        let parts: Vec<String> = [first].into_iter().chain(others.map(|part| masked(id, &part))).collect();
        causes.push(Cause { text: parts.join(" | "), says_something: false });
    }
    let of_message = of_message.filter(|_| has_error || is_told);
    let signature = causes.first().into_iter().chain(&of_message).map(|it| &*it.text).collect::<Vec<_>>().join("\n");
    causes.extend(of_message);
    causes.extend(is_cut.then(|| Cause { text: "more errors".to_owned(), says_something: false }));
    let seed = found.first().and_then(|it| it.scene.seed()).or_else(|| last_scene.seed());
    let lines = if found.is_empty() { Vec::from_iter(last_scene.heading("")) } else { lead(&found) };
    Explanation { lines, seed, causes: common::distinct(causes), signature, has_error }
}

fn lead(found: &[Finding]) -> Vec<String> {
    let mut lines: Vec<String> = Vec::new();
    for finding in found {
        let (heading, own) = finding.lead();
        // The end of an output repeats an error, perhaps without its start.
        if finding.scene.has_traceback() || !own.iter().all(|line| lines.iter().any(|known| known == line)) {
            let is_new = |heading: &String| !lines.iter().any(|known| known.ends_with(heading));
            let heading = heading.filter(is_new);
            lines.extend(heading.into_iter().chain(own.into_iter().map(str::to_owned)));
        }
    }
    lines
}

/// Nothing if the message only says that the test failed.
fn message_cause(id: &str, headline: &str, detail: &str, has_error: bool) -> Option<Cause> {
    const STOPPED: [&str; 6] = ["timed out", "timeout", "was silent for", "signal", "crashed", "segfault"];
    const FAILED: [&str; 9] = [
        "test failed with random_seed",
        "exited with",
        "exit status",
        "exit code",
        "bazel says",
        "pass_patterns",
        "pass pattern",
        "no line",
        "non-zero",
    ];
    // cocotb's timeout is of simulated time, and so a verdict on the design.
    let lower = headline.replace("SimTimeoutError", "SimError").to_ascii_lowercase();
    let text = masked(id, headline);
    let bare = lower.strip_prefix("assertionerror").map_or(&*lower, |rest| rest.trim_start_matches([':', ' ']));
    if bare.starts_with("assert") || (bare.is_empty() && !lower.is_empty()) || lower.starts_with("assertionerror") {
        // An assertion's place tells it from another. With none, its numbers have to.
        let place =
            detail.lines().rev().filter_map(|line| line.split_once(": ")).map(|(place, _)| place).find(|place| {
                !place.contains(' ') && place.rsplit_once(".py:").is_some_and(|(_, line)| line.parse::<u32>().is_ok())
            });
        let is_only_values = bare.starts_with("assert") || bare.is_empty();
        return Some(match place {
            Some(place) => Cause { text: format!("{text} | {}", masked(id, place)), says_something: true },
            None if has_error || !is_only_values => Cause { text, says_something: !is_only_values },
            None => Cause { text: headline.to_owned(), says_something: false },
        });
    }
    let kind = kind_of(headline);
    let words = lower.split(|c: char| !c.is_ascii_alphabetic()).filter(|word| !word.is_empty()).count();
    let is_stop = |phrase: &&str| {
        lower.contains(phrase) && (*phrase != "signal" || text.contains("signal #") || headline.contains("SIG"))
    };
    if kind == Some(Kind::Death) || (kind != Some(Kind::Error) && STOPPED.iter().any(is_stop)) {
        return Some(Cause { text, says_something: false });
    }
    let is_bare = kind == Some(Kind::Summary) || words < 3 || FAILED.iter().any(|phrase| lower.contains(phrase));
    (kind == Some(Kind::Error) || !is_bare).then_some(Cause { text, says_something: true })
}
