//! Passes a command's output on in whole lines, so that several commands can share ours, and remembers its end.

use std::io::{self, BufRead, BufReader, PipeReader, Read, Write};
use std::sync::{Arc, Mutex, PoisonError, mpsc};
use std::time::Duration;

use common::{Error, Exit, Result};
use sys::child::Spec;

const LONGEST_LINE: u64 = 1 << 16;
const TAIL: usize = 4000;
/// A daemon that the command has left may hold the pipes open for ever.
const LAST_WORDS: Duration = Duration::from_secs(2);

pub struct Relay {
    tail: Arc<Mutex<Vec<u8>>>,
    /// Disconnects when both streams have ended.
    ended: mpsc::Receiver<()>,
}

impl Relay {
    /// `prefix` goes before each line.
    pub fn tap(spec: Spec, prefix: &str) -> Result<(Spec, Self)> {
        let (tail, (sender, ended)) = (Arc::<Mutex<Vec<u8>>>::default(), mpsc::channel());
        let start = |is_error: bool| {
            let ((reader, writer), prefix, tail, sender) =
                (io::pipe()?, prefix.to_owned(), tail.clone(), sender.clone());
            std::thread::Builder::new().spawn(move || {
                pass_on(reader, is_error, &prefix, &tail);
                drop(sender);
            })?;
            Ok(writer)
        };
        let failed = |why: io::Error| Error::new(Exit::Io, format!("cannot read a command's output: {why}"));
        let spec = spec.stdout(start(false).map_err(failed)?).stderr(start(true).map_err(failed)?);
        Ok((spec, Self { tail, ended }))
    }

    /// Call it once the command has ended. Gives the end of its output.
    pub fn finish(self) -> String {
        let _ = self.ended.recv_timeout(LAST_WORDS);
        let tail = self.tail.lock().unwrap_or_else(PoisonError::into_inner);
        common::escape::printable(&String::from_utf8_lossy(&tail[tail.len().saturating_sub(TAIL)..]))
    }
}

fn pass_on(reader: PipeReader, is_error: bool, prefix: &str, tail: &Mutex<Vec<u8>>) {
    let mut reader = BufReader::new(reader);
    loop {
        let mut line = prefix.as_bytes().to_vec();
        if !matches!(reader.by_ref().take(LONGEST_LINE).read_until(b'\n', &mut line), Ok(1..)) {
            return;
        }
        if !line.ends_with(b"\n") {
            line.push(b'\n');
        }
        let _ = if is_error { io::stderr().write_all(&line) } else { io::stdout().write_all(&line) };
        let mut tail = tail.lock().unwrap_or_else(PoisonError::into_inner);
        tail.extend_from_slice(&line[prefix.len()..]);
        if tail.len() > 4 * TAIL {
            *tail = tail[tail.len() - TAIL..].to_vec();
        }
    }
}
