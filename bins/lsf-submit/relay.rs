//! A command's output, from its pipes into the record, and from the record to the submitter's own streams.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};

use store::jobs::{JobRun, Stream};

const CHUNK: usize = 1 << 16;

/// On the host: copies `pipe` to its end, and gives its length. After a failed write it still empties the pipe.
pub fn store(mut pipe: impl Read, mut file: File) -> io::Result<u64> {
    let (mut buffer, mut stored) = (vec![0; CHUNK], Ok(0));
    loop {
        let length = match pipe.read(&mut buffer) {
            Ok(0) => return file.sync_all().and(stored),
            Ok(length) => length,
            Err(why) if why.kind() == io::ErrorKind::Interrupted => continue,
            Err(why) => return Err(why),
        };
        stored = stored.and_then(|sum| file.write_all(&buffer[..length]).map(|()| sum + length as u64));
        // NFS sends what was written when any descriptor closes. Unlike fsync, that costs a local disk nothing.
        drop(file.try_clone());
    }
}

/// At the submitter: how much of each stream of one run has been shown.
#[derive(Default)]
pub struct Relay {
    pub shown: [u64; 2],
}

impl Relay {
    /// Shows what is new, and says whether there was any. An error is that of our own stream: storage is tried again.
    pub fn show(&mut self, run: &JobRun) -> io::Result<bool> {
        let before = self.shown;
        let [out, err] = &mut self.shown;
        show(run, Stream::Stdout, out, &mut io::stdout())?;
        show(run, Stream::Stderr, err, &mut io::stderr())?;
        Ok(self.shown != before)
    }
}

fn show(run: &JobRun, stream: Stream, shown: &mut u64, to: &mut impl Write) -> io::Result<()> {
    // Only a new open makes NFS look for what was appended.
    let Some((mut file, length)) = run.output(stream).filter(|&(_, length)| length > *shown) else { return Ok(()) };
    if file.seek(SeekFrom::Start(*shown)).is_err() {
        return Ok(());
    }
    let (mut rest, mut buffer) = (file.take(length - *shown), vec![0; CHUNK]);
    while let Ok(length @ 1..) = rest.read(&mut buffer) {
        to.write_all(&buffer[..length])?;
        *shown += length as u64;
    }
    to.flush()
}
