//! What a report for people says of the failures that have one cause.

use std::collections::HashSet;

use common::escape;
use plan::config::distinct;
use reports::cause::is_error_line;

use super::clip::{LONGEST, clipped};
use super::once;
use super::origin::{each_suspect, note, suspects};
use crate::report::causes::Failure;
use crate::report::logs::LogErrors;

/// Seeds take little room, so this many are listed in the place of each further name.
const SEEDS_PER_NAME: usize = 50;
const MOST_SUSPECTS: usize = 10;

pub struct Cause {
    pub title: String,
    /// The lines that caused it, and then the runner's message.
    pub message: String,
    /// Verbatim passages, each with its label.
    pub passages: Vec<(String, String)>,
    /// A sentence, and then a line for each commit.
    pub suspects: Vec<String>,
    /// Shell text, each with its label.
    pub commands: Vec<(&'static str, String)>,
    /// The other failures with this cause.
    pub others: Vec<String>,
    /// Of the first failure, and then of each that `others` names: its places among the summary's attachments.
    pub attachments: Vec<Vec<usize>>,
}

/// `shown_logs` keeps a log that several causes share from being printed for each.
pub fn cause<'a>(
    members: &[&'a Failure],
    most_names: usize,
    most_lines: usize,
    shown_logs: &mut HashSet<&'a str>,
) -> Cause {
    let place = |it: &Failure| match it.is_test {
        true => {
            let seed = it.seed.map(|seed| format!(" (seed {seed})")).unwrap_or_default();
            format!(
                "{} in {}{seed}{}",
                clipped(&it.id.replace('\n', " "), LONGEST),
                clipped(&it.shard, LONGEST),
                note(it, suspects(&it.leads) != suspects(&members[0].leads))
            )
        }
        false => it.shard.clone(),
    };
    let (first, rest) = (members[0], &members[1..]);
    let (lead, mut passages) = (once::lead(&first.evidence.lead(&first.message, most_lines)), Vec::new());
    let logs = members.iter().flat_map(|it| &it.evidence.logs).filter(|log| shown_logs.insert(&log.path));
    let mut texts = HashSet::new();
    let distinct_logs = logs.filter(|log| texts.insert((error_lines(log, ""), &log.end)));
    for log in distinct_logs.take(most_names.min(5)) {
        passages.extend((!log.errors.is_empty()).then(|| (format!("errors in {}", log.path), error_lines(log, &lead))));
        let end = || once::passage(&log.end.join("\n"), &lead).unwrap_or_else(|| once::ABOVE.to_owned());
        passages.extend((!log.end.is_empty()).then(|| (format!("end of {}", log.path), end())));
    }
    if let Some(output) = once::passage(&excerpt(&first.evidence.detail, most_lines), &lead) {
        let place = if first.evidence.cause_lines.is_empty() && !first.evidence.logs.iter().any(|log| log.has_error()) {
            0
        } else {
            passages.len()
        };
        passages.insert(place, ("output".to_owned(), output));
    }

    let other = |it: &&Failure| match it.message.lines().next() == first.message.lines().next() {
        true => place(it),
        false => format!("{}: {}", place(it), clipped(&it.message, 120)),
    };
    let mut others: Vec<String> = rest.iter().take(most_names).map(other).collect();
    others.extend((rest.len() > others.len()).then(|| format!("... and {} more", rest.len() - most_names)));
    let seeds: Vec<String> =
        rest.iter().skip(most_names).filter_map(|it| it.seed).map(|seed| seed.to_string()).collect();
    let lists = seeds.chunks(10).take(most_names * SEEDS_PER_NAME / 10);
    others.extend(lists.map(|seeds| format!("with the seeds {}", seeds.join(", "))));
    let message: Vec<String> = lead.lines().map(|line| clipped(line, LONGEST)).collect();
    let commands = [("reproduce", &first.evidence.reproduce), ("bisect", &first.leads.bisect)];
    Cause {
        title: if rest.is_empty() { place(first) } else { format!("{}, and {} more", place(first), rest.len()) },
        message: if message.is_empty() { "failed, with no message".to_owned() } else { message.join("\n") },
        passages,
        suspects: suspects(&first.leads)
            .into_iter()
            .chain(each_suspect(&first.leads, most_names.min(MOST_SUSPECTS)))
            .collect(),
        commands: commands
            .into_iter()
            .filter_map(|(label, text)| Some((label, escape::command(text.as_ref()?))))
            .collect(),
        others,
        attachments: members.iter().take(most_names + 1).map(|it| it.leads.attachments.clone()).collect(),
    }
}

fn error_lines(log: &LogErrors, lead: &str) -> String {
    let lines = log
        .errors
        .iter()
        .map(|it| format!("{}: {}", it.line, if once::has(lead, &it.text) { once::ABOVE } else { &it.text }));
    lines.chain((log.more > 0).then(|| format!("... and {} more", log.more))).collect::<Vec<_>>().join("\n")
}

/// The last `most` lines of `detail`, after its first line and any error lines that came before them.
fn excerpt(detail: &str, most: usize) -> String {
    let lines: Vec<&str> = detail.trim_matches('\n').trim_end().lines().collect();
    let (before, last) = lines.split_at(lines.len().saturating_sub(most));
    let errors = before.iter().filter(|line| is_error_line(line)).take(5);
    let mut kept = distinct(before.first().into_iter().chain(errors).copied());
    kept.extend((before.len() > kept.len()).then_some("[...]"));
    kept.iter().chain(last).map(|line| clipped(line, LONGEST)).collect::<Vec<_>>().join("\n")
}
