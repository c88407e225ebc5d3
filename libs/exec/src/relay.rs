//! Passes a command's output on in whole lines, so that several commands can share ours, and captures it.

use std::io::{self, PipeReader, Write};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use common::{Error, Exit, Result};
use sys::child::Spec;

use crate::captured::{Block, Captured, read_blocks};

/// A write of at most this much to a pipe is not mixed with another's.
const ATOMIC_WRITE: usize = 4096;
/// A daemon that the command has left may hold the pipes open for ever.
const LAST_WORDS: Duration = Duration::from_secs(2);
/// Such a daemon may also write for ever. What the command itself has left in two pipes is less than this.
const LAST_BYTES: usize = 3 << 20;
const PAUSE: Duration = Duration::from_millis(50);

/// What has come through both streams.
#[derive(Default)]
struct Passed {
    bytes: usize,
    /// The streams that have lines which are being matched, or which our own reader has yet to take.
    writing: usize,
    has_printed: bool,
}

pub fn lock<T>(shared: &Mutex<T>) -> MutexGuard<'_, T> {
    shared.lock().unwrap_or_else(PoisonError::into_inner)
}

pub struct Relay {
    passed: Arc<Mutex<Passed>>,
    captured: Option<Arc<Mutex<Captured>>>,
    /// Disconnects when both streams have ended.
    ended: mpsc::Receiver<()>,
}

impl Relay {
    /// Puts `prefix` before each line, and captures nothing.
    pub fn tap(spec: Spec, prefix: &str) -> Result<(Spec, Self)> {
        Self::start(spec, prefix, None)
    }

    pub fn capturing(spec: Spec, into: Captured) -> Result<(Spec, Self)> {
        Self::start(spec, "", Some(Arc::new(Mutex::new(into))))
    }

    /// Gives each line to `take`, and captures nothing. Both streams become our standard output, which keeps their order.
    pub fn follow(spec: Spec, mut take: impl FnMut(&[u8]) + Send + 'static) -> Result<(Spec, Self)> {
        let (passed, (sender, ended)) = (Arc::<Mutex<Passed>>::default(), mpsc::channel());
        let ((reader, writer), shared) = (io::pipe().map_err(failed)?, passed.clone());
        let read = move || {
            pass_on(reader, false, "", &shared, |it| {
                it.lines.split_inclusive(|&byte| byte == b'\n').for_each(&mut take)
            });
            drop(sender);
        };
        std::thread::Builder::new().spawn(read).map_err(failed)?;
        Ok((spec.stdout(writer.try_clone().map_err(failed)?).stderr(writer), Self { passed, captured: None, ended }))
    }

    fn start(spec: Spec, prefix: &str, captured: Option<Arc<Mutex<Captured>>>) -> Result<(Spec, Self)> {
        let (passed, (sender, ended)) = (Arc::<Mutex<Passed>>::default(), mpsc::channel());
        let start = |is_error: bool| {
            let ((reader, writer), prefix, passed, captured, sender) =
                (io::pipe()?, prefix.to_owned(), passed.clone(), captured.clone(), sender.clone());
            std::thread::Builder::new().spawn(move || {
                pass_on(reader, is_error, &prefix, &passed, |block| {
                    let push = if is_error { Captured::push_stderr } else { Captured::push };
                    captured.iter().for_each(|it| push(&mut lock(it), block));
                });
                drop(sender);
            })?;
            Ok(writer)
        };
        let spec = spec.stdout(start(false).map_err(failed)?).stderr(start(true).map_err(failed)?);
        Ok((spec, Self { passed, captured, ended }))
    }

    /// Whether anything has come since the last call, even part of a line. A command that waits for us is not silent.
    pub fn has_printed(&self) -> bool {
        let mut passed = lock(&self.passed);
        std::mem::take(&mut passed.has_printed) || passed.writing > 0
    }

    /// Call it once the command has ended. It waits for a slow reader of our output, unless `must_stop`.
    pub fn finish(self, must_stop: impl Fn() -> bool) -> Captured {
        let (before, mut patience, mut looked) = (lock(&self.passed).bytes, LAST_WORDS, Instant::now());
        while !patience.is_zero() && self.ended.recv_timeout(PAUSE) == Err(RecvTimeoutError::Timeout) {
            let (passed, waited) = (lock(&self.passed), std::mem::replace(&mut looked, Instant::now()).elapsed());
            if passed.writing == 0 || passed.bytes - before > LAST_BYTES || must_stop() {
                patience = patience.saturating_sub(waited);
            }
        }
        self.captured.map(|captured| lock(&captured).clone()).unwrap_or_default()
    }
}

fn failed(why: io::Error) -> Error {
    Error::new(Exit::Io, format!("cannot read a command's output: {why}"))
}

fn pass_on(reader: PipeReader, is_error: bool, prefix: &str, passed: &Mutex<Passed>, mut take: impl FnMut(Block)) {
    let _ = read_blocks(reader, |block| {
        {
            let mut passed = lock(passed);
            *passed =
                Passed { bytes: passed.bytes + block.lines.len(), writing: passed.writing + 1, has_printed: true };
        }
        take(block);
        let prefixed = (!prefix.is_empty()).then(|| {
            let lines = block.lines.split_inclusive(|&byte| byte == b'\n');
            lines.flat_map(|line| [prefix.as_bytes(), line]).collect::<Vec<_>>().concat()
        });
        let mut rest = prefixed.as_deref().unwrap_or(block.lines);
        while !rest.is_empty() {
            let end =
                memchr::memrchr(b'\n', &rest[..rest.len().min(ATOMIC_WRITE)]).or_else(|| memchr::memchr(b'\n', rest));
            let lines;
            (lines, rest) = rest.split_at(end.map_or(rest.len(), |at| at + 1));
            let _ = if is_error { io::stderr().write_all(lines) } else { io::stdout().write_all(lines) };
        }
        lock(passed).writing -= 1;
    });
}
