//! Data goes to stdout. A reader that has gone away, such as `head`, is no error.

use std::io::{self, BufWriter, Write};
use std::path::Path;

use serde::Serialize;

use crate::{IoContext, Result};

/// Streams to stdout.
pub fn write(body: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
    let mut out = BufWriter::with_capacity(1 << 16, io::stdout().lock());
    match body(&mut out).and_then(|()| out.flush()) {
        Err(why) if why.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        other => other.on("write to", Path::new("stdout")),
    }
}

/// Prints `text` as it is.
pub fn print(text: &str) -> Result<()> {
    write(|out| out.write_all(text.as_bytes()))
}

/// Prints lines for people, in which users' text cannot act as a CI log command.
pub fn say(text: &str) -> Result<()> {
    write(|out| writeln!(out, "{}", crate::escape::log(text.trim_end_matches('\n'))))
}

pub fn json(value: &impl Serialize) -> Result<()> {
    write(|out| {
        value.serialize(&mut serde_json::Serializer::with_formatter(&mut *out, LogSafe))?;
        writeln!(out)
    })
}

/// What [`json`] prints, for a caller that puts it among other text.
pub fn json_line(value: &impl Serialize) -> String {
    let mut line = Vec::new();
    let written = value.serialize(&mut serde_json::Serializer::with_formatter(&mut line, LogSafe));
    written.ok().and_then(|()| String::from_utf8(line).ok()).expect("our own types can be written as JSON")
}

/// JSON on one line. CI systems obey `##[` anywhere in a line, so the `#` is written as an escape with the same value.
struct LogSafe;

impl serde_json::ser::Formatter for LogSafe {
    fn write_string_fragment<W: ?Sized + Write>(&mut self, out: &mut W, text: &str) -> io::Result<()> {
        match text.contains("##") {
            true => out.write_all(text.replace('#', "\\u0023").as_bytes()),
            false => out.write_all(text.as_bytes()),
        }
    }
}

/// Lines up `rows` in columns.
pub fn table(rows: &[Vec<String>]) -> String {
    let columns = rows.iter().map(Vec::len).max().unwrap_or(0);
    let width = |column: usize| rows.iter().filter_map(|row| row.get(column)).map(|cell| cell.chars().count()).max();
    let widths: Vec<usize> = (0..columns).map(|column| width(column).unwrap_or(0).min(200)).collect();
    let line = |row: &Vec<String>| {
        let cells: Vec<String> = row.iter().zip(&widths).map(|(cell, &width)| format!("{cell:width$}")).collect();
        format!("{}\n", cells.join("  ").trim_end())
    };
    rows.iter().map(line).collect()
}

/// "1 test", "2 tests".
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// The first `most` items, each on an indented line of its own, and a count of the rest.
pub fn some(items: &[impl AsRef<str>], most: usize) -> String {
    let shown: String = items.iter().take(most).map(|item| format!("\n  {}", item.as_ref())).collect();
    if items.len() > most { format!("{shown}\n  and {} more", items.len() - most) } else { shown }
}
