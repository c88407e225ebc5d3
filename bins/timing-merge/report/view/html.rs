//! One page that needs no other file and runs no script.

use common::escape::xml;
use common::units::show_seconds;
use results::verdict::Status;

use super::clip::clipped;
use super::page::{self, Block, Cause, Cell, Limits, Table};
use crate::report::summary::Summary;

const LIMITS: Limits = Limits { causes: 200, names: 200, lines: 200, shards: 2000, has_pictures: true };
/// Causes after these start folded.
const OPEN_CAUSES: usize = 5;

pub fn html(summary: &Summary) -> String {
    let mut blocks = page::blocks(summary, LIMITS);
    if !summary.longest.is_empty() {
        let row =
            |(seconds, id): &(f64, String)| vec![Cell::Number(show_seconds(*seconds)), Cell::Text(clipped(id, 400))];
        let longest = Table { head: vec!["time", "test"], rows: summary.longest.iter().map(row).collect() };
        blocks.extend([Block::Heading("Longest tests".to_owned()), Block::Table(longest)]);
    }
    document(Some(summary.status()), &page::headline(summary), blocks)
}

pub fn document(status: Option<Status>, headline: &str, blocks: Vec<Block>) -> String {
    let headline = xml(headline);
    let title = status.map(|status| format!("{status}: ")).unwrap_or_default();
    let badge = status.map(|status| format!("<span class=\"status {status}\">{status}</span> ")).unwrap_or_default();
    let mut out = format!(
        "<!DOCTYPE html>\n<html lang=\"en\">\n<head>\n<meta charset=\"utf-8\">\n\
         <meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n\
         <title>{title}{headline}</title>\n<style>\n{}</style>\n</head>\n<body>\n\
         <h1>{badge}{headline}</h1>\n",
        include_str!("page.css")
    );
    let mut causes = 0;
    for block in blocks {
        out += &match block {
            Block::Heading(heading) => format!("<h2>{}</h2>\n", xml(&heading)),
            Block::Sentence(sentence) => format!("<p>{}</p>\n", xml(&sentence)),
            Block::Verbatim(text) => format!("<pre>{}</pre>\n", xml(&text)),
            Block::Table(it) => table(&it),
            Block::Cause(it) => {
                causes += 1;
                cause(&it, causes <= OPEN_CAUSES)
            }
            Block::Folded(label, it) => {
                format!("<details class=\"more\"><summary>{}</summary>\n{}</details>\n", xml(&label), table(&it))
            }
            Block::Picture(svg) => format!("<figure>{svg}</figure>\n"),
            Block::Chart { title, svg, lines } => {
                let lines = String::from_iter(lines.iter().map(|line| format!("<p>{}</p>\n", xml(line))));
                format!("<figure class=\"chart\"><figcaption>{}</figcaption>\n{svg}\n{lines}</figure>\n", xml(&title))
            }
        };
    }
    out + "</body>\n</html>"
}

fn table(table: &Table) -> String {
    let class = |cell: &Cell| if matches!(cell, Cell::Number(_)) { " class=\"number\"" } else { "" };
    let cell = |cell: &Cell| match cell {
        Cell::Status(status) => format!("<td><span class=\"status {status}\">{status}</span></td>"),
        Cell::Noted(text, note) => format!("<td>{}<small>{}</small></td>", xml(text), xml(note)),
        Cell::Picture(svg) => format!("<td>{svg}</td>"),
        _ => format!("<td{}>{}</td>", class(cell), xml(&cell.text())),
    };
    let head = table.head.iter().zip(table.rows.first().into_iter().flatten());
    let head: String = head.map(|(name, first)| format!("<th{}>{name}</th>", class(first))).collect();
    let rows: String =
        table.rows.iter().map(|row| format!("<tr>{}</tr>\n", row.iter().map(cell).collect::<String>())).collect();
    format!("<div class=\"wide\"><table>\n<tr>{head}</tr>\n{rows}</table></div>\n")
}

fn cause(cause: &Cause, is_open: bool) -> String {
    let (open, title, headline) =
        (if is_open { " open" } else { "" }, xml(&cause.title), xml(&clipped(&cause.message, 400)));
    let mut out = format!("<details{open}>\n<summary><b>{title}</b><span>{headline}</span></summary>\n");
    let mut passage = |label: &str, text: &str, class: &str| {
        out += &format!("<h3>{}</h3><pre{class}>{}</pre>\n", xml(label), xml(text))
    };
    if cause.message.contains('\n') {
        passage("message", &cause.message, "");
    }
    cause.passages.iter().for_each(|(label, text)| passage(label, text, ""));
    cause.reproduce.iter().for_each(|command| passage("reproduce", command, " class=\"command\""));
    if !cause.others.is_empty() {
        passage("same cause", &cause.others.join("\n"), "");
    }
    out + "</details>\n"
}
