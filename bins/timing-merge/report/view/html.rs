//! One page that runs no script, and needs other files only for its links.

use common::escape::xml;
use common::output::count;
use common::units::show_seconds;
use results::verdict::Status;

use super::clip::clipped;
use super::links::Links;
use super::page::{self, Block, Cause, Cell, Limits, Table};
use crate::report::leads::Role;
use crate::report::summary::{Passed, Summary};

const LIMITS: Limits = Limits { causes: 200, names: 200, lines: 200, shards: 2000, has_pictures: true };
/// Causes after these start folded.
const OPEN_CAUSES: usize = 5;
/// Of the logs, and of the outputs.
const MOST_FILES: usize = 2000;
/// More outputs than this are folded.
const OPEN_FILES: usize = 20;

/// A page that `is_saved` links to the files beside it, and any other to those in the build directory.
pub fn html(summary: &Summary, is_saved: bool) -> String {
    let mut blocks = page::blocks(summary, LIMITS);
    blocks.extend(
        files(summary, Role::Output, "Outputs").into_iter().chain(files(summary, Role::Log, "Kept logs")).flatten(),
    );
    blocks.extend(passed(summary).into_iter().flatten());
    if !summary.longest.is_empty() {
        let row =
            |(seconds, id): &(f64, String)| vec![Cell::Number(show_seconds(*seconds)), Cell::Text(clipped(id, 400))];
        let longest = Table { head: vec!["time", "test"], rows: summary.longest.iter().map(row).collect() };
        blocks.extend([Block::Heading("Longest tests".to_owned()), Block::Table(longest)]);
    }
    with_links(Some(summary.status()), &page::headline(summary), blocks, &Links::of(summary, is_saved))
}

fn files(summary: &Summary, role: Role, heading: &str) -> Option<[Block; 2]> {
    let all = Vec::from_iter(summary.attachments.iter().enumerate().filter(|(_, it)| it.role == role));
    let rows = all.iter().take(MOST_FILES).map(|(place, it)| vec![page::text(&it.run), Cell::File(*place)]);
    let table = Table { head: vec!["shard", "file"], rows: rows.collect() };
    let block = if role == Role::Output && all.len() <= OPEN_FILES {
        Block::Table(table)
    } else {
        folded(all.len(), "file", table)
    };
    (!all.is_empty()).then(|| [Block::Heading(heading.to_owned()), block])
}

fn passed(summary: &Summary) -> Option<[Block; 2]> {
    let row =
        |it: &Passed| vec![page::text(&it.id), page::text(&it.shard), page::time(it.seconds), page::text(it.remark)];
    let table = page::narrowed(vec!["test", "shard", "time", "note"], summary.passed.iter().map(row).collect());
    (!table.rows.is_empty())
        .then(|| [Block::Heading("Passed".to_owned()), folded(summary.counts().passed, "test", table)])
}

fn folded(all: usize, noun: &str, table: Table) -> Block {
    let first = if table.rows.len() < all { format!("The first {} of ", table.rows.len()) } else { String::new() };
    Block::Folded(first + &count(all, noun), table)
}

pub fn document(status: Option<Status>, headline: &str, blocks: Vec<Block>) -> String {
    with_links(status, headline, blocks, &Links::default())
}

fn with_links(status: Option<Status>, headline: &str, blocks: Vec<Block>, links: &Links) -> String {
    let (headline, linked) = (xml(headline), links.text(headline));
    let title = status.map(|status| format!("{status}: ")).unwrap_or_default();
    let badge = status.map(|status| format!("<span class=\"status {status}\">{status}</span> ")).unwrap_or_default();
    let mut out = format!(
        "<!DOCTYPE html>\n<html lang=\"en\">\n<head>\n<meta charset=\"utf-8\">\n\
         <meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n\
         <title>{title}{headline}</title>\n<style>\n{}</style>\n</head>\n<body>\n\
         <h1>{badge}{linked}</h1>\n",
        include_str!("page.css")
    );
    let mut causes = 0;
    for block in blocks {
        out += &match block {
            Block::Heading(heading) => format!("<h2>{}</h2>\n", xml(&heading)),
            Block::Sentence(sentence) => format!("<p>{}</p>\n", xml(&sentence)),
            Block::Verbatim(text) => format!("<pre>{}</pre>\n", xml(&text)),
            Block::Table(it) => table(&it, links),
            Block::Cause(it) => {
                causes += 1;
                cause(&it, causes <= OPEN_CAUSES, links)
            }
            Block::Folded(label, it) => {
                format!("<details class=\"more\"><summary>{}</summary>\n{}</details>\n", xml(&label), table(&it, links))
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

fn table(table: &Table, links: &Links) -> String {
    let class = |cell: &Cell| if matches!(cell, Cell::Number(_)) { " class=\"number\"" } else { "" };
    let cell = |cell: &Cell| match cell {
        Cell::Status(status) => format!("<td><span class=\"status {status}\">{status}</span></td>"),
        Cell::Noted(text, note) => format!("<td>{}<small>{}</small></td>", xml(text), xml(note)),
        Cell::Picture(svg) => format!("<td>{svg}</td>"),
        Cell::File(place) => format!("<td>{}</td>", links.file(*place)),
        _ => format!("<td{}>{}</td>", class(cell), xml(&cell.text())),
    };
    let head = table.head.iter().zip(table.rows.first().into_iter().flatten());
    let head: String = head.map(|(name, first)| format!("<th{}>{name}</th>", class(first))).collect();
    let rows: String =
        table.rows.iter().map(|row| format!("<tr>{}</tr>\n", row.iter().map(cell).collect::<String>())).collect();
    format!("<div class=\"wide\"><table>\n<tr>{head}</tr>\n{rows}</table></div>\n")
}

fn cause(cause: &Cause, is_open: bool, links: &Links) -> String {
    let (first, rest) = cause.message.split_once('\n').unwrap_or((&cause.message, ""));
    let (open, title) = (if is_open { " open" } else { "" }, links.text(&cause.title));
    let mut out = format!("<details{open}>\n<summary><b>{title}</b><span>{}</span></summary>\n", xml(first));
    if !rest.is_empty() {
        out += &format!("<pre class=\"message\">{}</pre>\n", xml(rest));
    }
    let mut files = cause.attachments.iter().map(|places| links.files(places));
    out.extend(files.next().filter(|it| !it.is_empty()).map(|it| format!("<p class=\"files\">{it}</p>\n")));
    if let Some((sentence, commits)) = cause.suspects.split_first() {
        let commits = String::from_iter(commits.iter().map(|it| format!("<li>{}</li>\n", links.text(it))));
        out += &format!("<h3>suspects</h3><p>{}</p>\n<ul>{commits}</ul>\n", links.text(sentence));
    }
    for (label, text) in &cause.passages {
        out += &format!("<h3>{}</h3><pre>{}</pre>\n", xml(label), xml(text));
    }
    for (label, command) in &cause.commands {
        out += &format!("<h3>{label}</h3><pre class=\"command\">{}</pre>\n", xml(command));
    }
    if !cause.others.is_empty() {
        let other =
            |it: &String| format!("<li>{}<small>{}</small></li>\n", links.text(it), files.next().unwrap_or_default());
        out += &format!("<h3>same cause</h3><ul>{}</ul>\n", String::from_iter(cause.others.iter().map(other)));
    }
    out + "</details>\n"
}
