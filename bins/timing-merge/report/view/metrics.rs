//! The part of a page that says which metrics have moved.

use common::output::count;
use results::metrics::Status;

use super::clip::{LONGEST, clipped, left_out};
use crate::report::metrics::{MetricsShown, accepting, has_moved};

/// Metrics are many to a task, and a line is short.
const LINES_FOR_A_NAME: usize = 2;
/// So many that have not moved are named in their one line.
const MOST_IN_A_LINE: usize = 8;

pub struct Section {
    pub lines: Vec<String>,
    /// What to add to the configuration.
    pub accepting: Option<String>,
    pub remarks: Vec<String>,
}

pub fn section(metrics: &MetricsShown, most_names: usize) -> Option<Section> {
    let (moved, still): (Vec<_>, Vec<_>) = metrics.all.iter().partition(|it| has_moved(it));
    let most = most_names.saturating_mul(LINES_FOR_A_NAME);
    let line = |it: &&results::metrics::Judged| {
        let mark = match it.status {
            _ if it.fails() => "Fails: ",
            Status::Worse => "Worse: ",
            Status::Better => "Better: ",
            _ => "",
        };
        clipped(&format!("{mark}{}", metrics.line(it)), LONGEST)
    };
    let mut lines = Vec::from_iter(moved.iter().take(most).map(line));
    lines.extend(left_out(moved.len(), most, "metric"));
    let tables = Vec::from_iter(moved.iter().take(most).filter_map(|it| accepting(it)));
    let mut remarks = Vec::new();
    if moved.iter().any(|it| it.status == Status::Outside) {
        remarks.push("If a value outside its limits is meant, change `min` or `max` in its [metric] table.".to_owned());
    }
    for (status, words) in [(Status::New, "with no baseline"), (Status::Ok, "unchanged")] {
        let own = Vec::from_iter(still.iter().filter(|it| it.status == status));
        let named = Vec::from_iter(own.iter().take(MOST_IN_A_LINE).map(|it| metrics.line(it))).join("; ");
        let more = if own.len() > MOST_IN_A_LINE { "; ..." } else { "." };
        remarks.extend((!own.is_empty()).then(|| format!("{} {words}: {named}{more}", count(own.len(), "metric"))));
    }
    remarks.extend(metrics.notes.iter().take(most_names).cloned());
    remarks.extend(left_out(metrics.notes.len(), most_names, "note"));
    let accepting = (!tables.is_empty()).then(|| tables.join("\n"));
    (!lines.is_empty() || !remarks.is_empty()).then_some(Section { lines, accepting, remarks })
}
