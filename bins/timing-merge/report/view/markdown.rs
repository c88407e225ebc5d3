//! For a job summary, an annotation or a comment on a pull request.

use common::escape;
use results::verdict::Status;

use super::page::{self, Block, Cause, Cell, Limits, Table};
use crate::report::summary::Summary;

/// A comment on GitHub holds 65,536 characters, the least of the places where this goes. This leaves room for a preface.
const LARGEST: usize = 60_000;

pub fn markdown(summary: &Summary) -> String {
    let mut limits = Limits { causes: 32, names: 32, lines: 32, shards: 256, has_pictures: false };
    loop {
        let mut parts = vec![format!("## {}: {}", badge(summary.status()), escape::markdown(&page::headline(summary)))];
        parts.extend(page::blocks(summary, limits).iter().filter_map(block));
        let parts: Vec<String> = parts.iter().map(|part| escape::log(part)).collect();
        let mut size = 0;
        let fits = |part: &&String| {
            size += part.len() + 2;
            size <= LARGEST
        };
        let fitting = parts.iter().take_while(fits).count();
        if fitting == parts.len() {
            return parts.join("\n\n");
        }
        if limits.causes == 1 {
            return parts[..fitting].join("\n\n") + "\n\nThe rest does not fit here; the other formats have it.";
        }
        let Limits { causes, names, lines, shards, .. } = limits;
        limits = Limits { causes: causes / 2, names: names / 2, lines: lines / 2, shards: shards / 2, ..limits };
    }
}

fn badge(status: Status) -> String {
    let sign = match status {
        Status::Passed => '✅',
        Status::Unfinished => '⏳',
        Status::Cancelled => '🚫',
        Status::Failed => '❌',
    };
    format!("{sign} {status}")
}

pub fn block(block: &Block) -> Option<String> {
    Some(match block {
        Block::Heading(heading) => format!("### {}", escape::markdown(heading)),
        Block::Sentence(sentence) => escape::markdown(sentence),
        Block::Verbatim(text) => verbatim(text),
        Block::Table(it) => table(it),
        Block::Cause(it) => cause(it),
        Block::Chart { title, lines, .. } => {
            let items = String::from_iter(lines.iter().map(|line| format!("\n- {}", escape::markdown(line))));
            format!("#### {}\n{items}", escape::markdown(title))
        }
        Block::Picture(_) | Block::Folded(..) => return None,
    })
}

fn table(table: &Table) -> String {
    let line = |cells: Vec<String>| format!("| {} |", cells.join(" | "));
    let cell = |cell: &Cell| match cell {
        Cell::Status(status) => badge(*status),
        Cell::Noted(text, note) => format!("{}<br>{}", escape::markdown(text), escape::markdown(note)),
        _ => escape::markdown(&cell.text()),
    };
    let rule = |cell: &Cell| if matches!(cell, Cell::Number(_)) { "--:" } else { "---" }.to_owned();
    let mut lines = vec![line(table.head.iter().map(ToString::to_string).collect())];
    lines.extend(table.rows.first().map(|row| line(row.iter().map(rule).collect())));
    lines.extend(table.rows.iter().map(|row| line(row.iter().map(cell).collect())));
    lines.join("\n")
}

fn cause(cause: &Cause) -> String {
    let mut parts = vec![format!("#### {}", escape::markdown(&cause.title)), verbatim(&cause.message)];
    let list =
        |items: &[String]| Vec::from_iter(items.iter().map(|it| format!("- {}", escape::markdown(it)))).join("\n");
    if let Some((sentence, commits)) = cause.suspects.split_first() {
        parts.extend([escape::markdown(sentence), list(commits)].into_iter().filter(|it| !it.is_empty()));
    }
    for (label, passage) in &cause.passages {
        parts.extend([format!("{}:", escape::markdown(label)), verbatim(passage)]);
    }
    parts.extend(cause.commands.iter().flat_map(|(label, command)| [format!("{label}:"), verbatim(command)]));
    if !cause.others.is_empty() {
        parts.extend(["same cause:".to_owned(), list(&cause.others)]);
    }
    parts.join("\n\n")
}

/// Nothing in the text can end this block, as a run of backticks ends a fence in some renderers however long the fence.
fn verbatim(text: &str) -> String {
    let text = text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('`', "&#96;");
    format!("<pre>{text}</pre>")
}
