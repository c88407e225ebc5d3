//! Passes a command's output on in whole lines, so that several commands can share ours, and remembers its end.

use std::io::{self, BufRead, BufReader, PipeReader, Read, Write};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use common::{Error, Exit, Result};
use sys::child::Spec;

const LONGEST_LINE: u64 = 1 << 16;
const TAIL: usize = 4000;
/// A daemon that the command has left may hold the pipes open for ever.
const LAST_WORDS: Duration = Duration::from_secs(2);
/// Such a daemon may also write for ever. What the command itself has left in two pipes is less than this.
const LAST_BYTES: usize = 3 << 20;
const PAUSE: Duration = Duration::from_millis(50);

/// What has come through both streams.
#[derive(Default)]
struct Passed {
    tail: Vec<u8>,
    bytes: usize,
    /// The streams that have a line which our own reader has yet to take.
    writing: usize,
}

impl Passed {
    fn begin(&mut self, line: &[u8]) {
        (self.bytes, self.writing) = (self.bytes + line.len(), self.writing + 1);
        self.tail.extend_from_slice(line);
        if self.tail.len() > 4 * TAIL {
            self.tail.drain(..self.tail.len() - TAIL);
        }
    }
}

fn lock(passed: &Mutex<Passed>) -> MutexGuard<'_, Passed> {
    passed.lock().unwrap_or_else(PoisonError::into_inner)
}

pub struct Relay {
    passed: Arc<Mutex<Passed>>,
    /// Disconnects when both streams have ended.
    ended: mpsc::Receiver<()>,
}

impl Relay {
    /// `prefix` goes before each line.
    pub fn tap(spec: Spec, prefix: &str) -> Result<(Spec, Self)> {
        let (passed, (sender, ended)) = (Arc::<Mutex<Passed>>::default(), mpsc::channel());
        let start = |is_error: bool| {
            let ((reader, writer), prefix, passed, sender) =
                (io::pipe()?, prefix.to_owned(), passed.clone(), sender.clone());
            std::thread::Builder::new().spawn(move || {
                pass_on(reader, is_error, &prefix, &passed);
                drop(sender);
            })?;
            Ok(writer)
        };
        let failed = |why: io::Error| Error::new(Exit::Io, format!("cannot read a command's output: {why}"));
        let spec = spec.stdout(start(false).map_err(failed)?).stderr(start(true).map_err(failed)?);
        Ok((spec, Self { passed, ended }))
    }

    /// Call it once the command has ended. It waits for a slow reader of our output, unless `must_stop`, and gives the
    /// end of the command's.
    pub fn finish(self, must_stop: impl Fn() -> bool) -> String {
        let (before, mut patience, mut looked) = (lock(&self.passed).bytes, LAST_WORDS, Instant::now());
        while !patience.is_zero() && self.ended.recv_timeout(PAUSE) == Err(RecvTimeoutError::Timeout) {
            let (passed, waited) = (lock(&self.passed), std::mem::replace(&mut looked, Instant::now()).elapsed());
            if passed.writing == 0 || passed.bytes - before > LAST_BYTES || must_stop() {
                patience = patience.saturating_sub(waited);
            }
        }
        let tail = &lock(&self.passed).tail;
        common::escape::printable(&String::from_utf8_lossy(&tail[tail.len().saturating_sub(TAIL)..]))
    }
}

fn pass_on(reader: PipeReader, is_error: bool, prefix: &str, passed: &Mutex<Passed>) {
    let mut reader = BufReader::new(reader);
    loop {
        let mut line = prefix.as_bytes().to_vec();
        if !matches!(reader.by_ref().take(LONGEST_LINE).read_until(b'\n', &mut line), Ok(1..)) {
            return;
        }
        if !line.ends_with(b"\n") {
            line.push(b'\n');
        }
        lock(passed).begin(&line[prefix.len()..]);
        let _ = if is_error { io::stderr().write_all(&line) } else { io::stdout().write_all(&line) };
        lock(passed).writing -= 1;
    }
}
