//! Long work shows progress: a bar on a terminal, an occasional line in a log. Quick work shows nothing.

use std::io::{self, Read};
use std::time::{Duration, Instant};

use crate::terminal::{self, LiveLine};
use crate::units;

const BAR_EVERY: Duration = Duration::from_millis(200);
const LINE_EVERY: Duration = Duration::from_secs(30);
const BAR_WIDTH: usize = 24;

pub struct Progress {
    label: String,
    total: Option<u64>,
    done: u64,
    show: fn(u64) -> String,
    terminal: bool,
    next: Instant,
    line: LiveLine,
}

impl Progress {
    pub fn bytes(label: impl Into<String>, total: Option<u64>) -> Self {
        Self::new(label.into(), total, units::show_size)
    }

    pub fn items(label: impl Into<String>, total: Option<u64>) -> Self {
        Self::new(label.into(), total, |count| count.to_string())
    }

    fn new(label: String, total: Option<u64>, show: fn(u64) -> String) -> Self {
        let terminal = terminal::is_live(&io::stderr());
        let next = Instant::now() + if terminal { Duration::from_secs(1) } else { LINE_EVERY };
        Self { label, total, done: 0, show, terminal, next, line: LiveLine::default() }
    }

    pub fn add(&mut self, amount: u64) {
        self.set(self.done + amount);
    }

    pub fn set(&mut self, done: u64) {
        self.done = done;
        let now = Instant::now();
        if now < self.next || !log::log_enabled!(log::Level::Info) {
            return;
        }
        self.next = now + if self.terminal { BAR_EVERY } else { LINE_EVERY };
        let of = self.total.map(|total| format!(" of {}", (self.show)(total))).unwrap_or_default();
        let text = format!("{}: {}{of}", self.label, (self.show)(done));
        if !self.terminal {
            return log::info!("{text}");
        }
        let bar = self.total.filter(|&total| total > 0).map(|total| {
            let filled = (done.min(total) as f64 / total as f64 * BAR_WIDTH as f64) as usize;
            format!("[{:BAR_WIDTH$}] ", "=".repeat(filled))
        });
        self.line.draw(&(bar.unwrap_or_default() + &text));
    }

    /// Counts the bytes that are read through the result.
    pub fn reader<R: Read>(&mut self, inner: R) -> impl Read {
        Counted { progress: self, inner }
    }
}

struct Counted<'a, R> {
    progress: &'a mut Progress,
    inner: R,
}

impl<R: Read> Read for Counted<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.inner.read(buffer).inspect(|&read| self.progress.add(read as u64))
    }
}
