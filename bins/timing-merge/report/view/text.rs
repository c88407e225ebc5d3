//! For a terminal or a CI log.

use common::output;

use super::page::{self, Block, Cause, Cell, Limits, Table};
use crate::report::summary::Summary;

const LIMITS: Limits = Limits { causes: 50, names: 20, lines: 15, shards: 256, has_pictures: false };

pub fn text(summary: &Summary) -> String {
    let headline = format!("{}: {}", summary.status().to_string().to_uppercase(), page::headline(summary));
    document(&headline, page::blocks(summary, LIMITS))
}

pub fn document(headline: &str, blocks: Vec<Block>) -> String {
    let mut out = format!("{headline}\n");
    for block in blocks {
        out += &match block {
            Block::Heading(heading) => format!("\n{heading}\n"),
            Block::Sentence(sentence) => indented(&sentence, 2),
            Block::Verbatim(text) => indented(&text, 4),
            Block::Table(it) => table(&it),
            Block::Cause(it) => cause(&it),
            Block::Chart { title, lines, .. } => format!("\n{}{}", indented(&title, 2), indented(&lines.join("\n"), 4)),
            Block::Picture(_) | Block::Folded(..) => String::new(),
        };
    }
    out
}

fn table(table: &Table) -> String {
    let head = table.head.iter().map(|name| name.to_uppercase()).collect();
    let rows = table.rows.iter().map(|row| row.iter().map(Cell::text).collect());
    let aligned = output::table(&[head].into_iter().chain(rows).collect::<Vec<_>>());
    let note = |cell: &Cell| if let Cell::Noted(_, note) = cell { indented(note, 6) } else { String::new() };
    let mut notes = [String::new()].into_iter().chain(table.rows.iter().map(|row| row.iter().map(note).collect()));
    aligned.lines().map(|line| indented(line, 2) + &notes.next().unwrap_or_default()).collect()
}

fn cause(cause: &Cause) -> String {
    let mut out = format!("\n  {}\n{}", cause.title, indented(&cause.message, 4));
    if let Some((sentence, commits)) = cause.suspects.split_first() {
        out += &(indented(sentence, 4) + &indented(&commits.join("\n"), 6));
    }
    for (label, passage) in &cause.passages {
        out += &format!("    {label}:\n{}", indented(passage, 6));
    }
    for (label, command) in &cause.commands {
        out += &format!("    {label}: {command}\n");
    }
    if !cause.others.is_empty() {
        out += &format!("    same cause:\n{}", indented(&cause.others.join("\n"), 6));
    }
    out
}

fn indented(text: &str, by: usize) -> String {
    text.lines().map(|line| format!("{}\n", format!("{:by$}{line}", "").trim_end())).collect()
}
