//! Colour, and the one line that is drawn again and again.

use std::io::{self, IsTerminal, Write};

use crate::{escape, settings};

#[derive(Clone, Copy)]
pub enum Colour {
    Red = 31,
    Green = 32,
}

/// Whether `stream` is a terminal that can move its cursor.
pub fn is_live(stream: &impl IsTerminal) -> bool {
    stream.is_terminal() && settings::var("TERM").is_none_or(|kind| kind != "dumb")
}

/// `text` in `colour`, if `stream` is a terminal and `NO_COLOR` is unset.
pub fn paint(stream: &impl IsTerminal, colour: Colour, text: &str) -> String {
    match is_live(stream) && settings::var("NO_COLOR").is_none() {
        true => format!("\x1b[1;{}m{text}\x1b[0m", colour as u8),
        false => text.to_owned(),
    }
}

/// The last line of standard error. It is wiped when this is dropped.
#[derive(Default)]
pub struct LiveLine {
    is_drawn: bool,
}

impl LiveLine {
    /// The terminal is told to cut it at its edge, since a line that wraps cannot be drawn over.
    pub fn draw(&mut self, text: &str) {
        let line = format!("\r\x1b[K\x1b[?7l{}\x1b[?7h", escape::log(text).replace(['\n', '\t'], " "));
        let _ = io::stderr().write_all(line.as_bytes());
        self.is_drawn = true;
    }

    pub fn wipe(&mut self) {
        if std::mem::take(&mut self.is_drawn) {
            let _ = io::stderr().write_all(b"\r\x1b[K");
        }
    }
}

impl Drop for LiveLine {
    fn drop(&mut self) {
        self.wipe();
    }
}
