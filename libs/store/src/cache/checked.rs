//! Reading stored content, and learning at its end whether it was what the record says.

use std::fs::File;
use std::io::{self, BufRead, Read};
use std::path::Path;
use std::sync::mpsc::{self, Receiver, Sender, SyncSender};

use common::digest::Hasher;
use common::progress::Progress;
use common::versioned::Unreadable;
use common::{Error, Exit};

use super::Record;

const CHUNK: usize = 512 << 10;
const CHUNKS_AHEAD: usize = 8;

/// Why an entry cannot be read.
#[derive(Debug)]
pub enum Fault {
    /// It is not what was stored; the text says how. It may also just have been pruned, so look again under its lock.
    Damaged(String),
    /// The storage failed, or a later release wrote the entry. Neither is damage.
    Unusable(Error),
}

impl From<Unreadable> for Fault {
    fn from(why: Unreadable) -> Self {
        match why {
            Unreadable::Newer(error) => Self::Unusable(error),
            Unreadable::Damaged(error) => Self::Damaged(error.message),
        }
    }
}

impl From<Fault> for Error {
    fn from(fault: Fault) -> Self {
        match fault {
            Fault::Damaged(why) => Error::new(Exit::Io, format!("a cache entry is damaged: {why}")),
            Fault::Unusable(error) => error,
        }
    }
}

impl Fault {
    pub(super) fn reading(path: &Path, why: io::Error) -> Self {
        match sys::dir::is_absent(&why) {
            true => Self::Damaged(format!("{path:?} is missing")),
            false => Self::Unusable(Error::io("read", path, why)),
        }
    }
}

/// Gives the content of `file` to `consume`, whose result counts only if the whole content proves right. So damage that
/// makes `consume` fail is reported as damage, and a full disk under `consume` is not.
pub(super) fn read<T>(
    mut file: File,
    path: &Path,
    record: &Record,
    consume: impl FnOnce(&mut dyn BufRead) -> T,
) -> Result<T, Fault> {
    let found = file.metadata().map_err(|why| Fault::reading(path, why))?.len();
    if found != record.bytes {
        return Err(Fault::Damaged(format!("{path:?} has {found} bytes instead of {}", record.bytes)));
    }
    let (result, sha256) = if record.bytes <= CHUNK as u64 {
        let mut content = vec![0; record.bytes as usize];
        file.read_exact(&mut content).map_err(|why| Fault::reading(path, why))?;
        (consume(&mut &content[..]), common::digest::of(&content))
    } else {
        // Reading and hashing take about as long as what the consumer does, so they get a thread of their own.
        let ((send, full), (spent, reuse)) = (mpsc::sync_channel(CHUNKS_AHEAD), mpsc::channel());
        std::thread::scope(|scope| {
            let reader = scope.spawn(move || read_ahead(file, path, record, &send, &reuse));
            let result = consume(&mut Chunks { full, spent, chunk: Vec::new(), at: 0 });
            Ok::<_, Fault>((result, reader.join().expect("the reader does not panic")?))
        })?
    };
    match sha256 == record.sha256 {
        true => Ok(result),
        false => Err(Fault::Damaged(format!("{path:?} has the digest {sha256} instead of {}", record.sha256))),
    }
}

/// Gives the digest of the whole file, even if the consumer stops early.
fn read_ahead(
    mut file: File,
    path: &Path,
    record: &Record,
    send: &SyncSender<Vec<u8>>,
    reuse: &Receiver<Vec<u8>>,
) -> Result<String, Fault> {
    let mut progress = Progress::bytes(format!("reading {:?}", record.key), Some(record.bytes));
    let (mut hasher, mut left, mut unsent) = (Hasher::default(), record.bytes, None);
    while left > 0 {
        if let Some(signal) = sys::signal::received() {
            return Err(Fault::Unusable(Error::new(Exit::Signal(signal), "stopped by a signal")));
        }
        let mut chunk: Vec<u8> = unsent.take().or_else(|| reuse.try_recv().ok()).unwrap_or_default();
        chunk.resize(left.min(CHUNK as u64) as usize, 0);
        file.read_exact(&mut chunk).map_err(|why| Fault::reading(path, why))?;
        hasher.update(&chunk);
        progress.add(chunk.len() as u64);
        left -= chunk.len() as u64;
        unsent = send.send(chunk).err().map(|refused| refused.0);
    }
    Ok(hasher.hex())
}

struct Chunks {
    full: Receiver<Vec<u8>>,
    spent: Sender<Vec<u8>>,
    chunk: Vec<u8>,
    at: usize,
}

impl BufRead for Chunks {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        if self.at == self.chunk.len()
            && let Ok(next) = self.full.recv()
        {
            let _ = self.spent.send(std::mem::replace(&mut self.chunk, next));
            self.at = 0;
        }
        Ok(&self.chunk[self.at..])
    }

    fn consume(&mut self, amount: usize) {
        self.at += amount;
    }
}

impl Read for Chunks {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.fill_buf()?.read(buffer).inspect(|&read| self.consume(read))
    }
}
