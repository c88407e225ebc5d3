//! Input from a pipe, as it comes: from the submitter into the record, and from the record to the command.
//!
//! The pipe may never end, and it may be meant for the loop that calls us. So the submitter stores a copy of what waits
//! in it, and takes out only as much as the job says that its command has read. Once a command has shown that it wants
//! its input, the submitter reads ahead.

use std::fs::File;
use std::io::{self, PipeReader, PipeWriter, Read, Seek, SeekFrom, Write};
use std::path::PathBuf;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use common::{IoContext, Result};
use store::jobs::{InputMark, JobRun, Record};
use sys::pipe;

/// A command that has read this much wants the rest, and may be this far behind the submitter.
const WANTS_ALL: u64 = 32 << 10;
const AHEAD: u64 = 16 << 20;
const QUICKEST: Duration = Duration::from_millis(10);
const SLOWEST: Duration = Duration::from_millis(500);

/// The submitter's side. It outlasts a submission, so that a retry gets the input from its start.
pub struct Feed {
    source: File,
    /// How much has been taken out of `source`.
    taken: u64,
    stored: InputMark,
    /// The input so far, and the record that it is in.
    spool: Option<(File, PathBuf)>,
}

impl Feed {
    /// `None` unless `source` is a pipe or a connected socket.
    pub fn of(source: File) -> Option<Self> {
        use std::os::unix::fs::FileTypeExt;
        let kind = source.metadata().ok()?.file_type();
        let is_stream = (kind.is_fifo() || kind.is_socket()) && pipe::unread(&source).is_ok();
        is_stream.then(|| Self { source, taken: 0, stored: InputMark::default(), spool: None })
    }

    /// Stores what is new for `run`, and says whether there was any. It does not wait for input.
    pub fn pass_on(&mut self, run: &JobRun) -> Result<bool> {
        let (record, before) = (run.record(), self.stored);
        let is_new_record = self.spool.as_ref().is_none_or(|(_, path)| path != record.path());
        if is_new_record {
            self.move_to(record)?;
        }
        let read = if before.bytes == 0 { 0 } else { run.input_read().unwrap_or(0) };
        self.store(if read < WANTS_ALL { read } else { read + AHEAD }).on("store standard input in", record.path())?;
        let has_news = self.stored != if is_new_record { InputMark::default() } else { before };
        if has_news && let Some((spool, _)) = &self.spool {
            spool.sync_data().on("store standard input in", record.path())?;
            record.set_input_stored(self.stored)?;
        }
        Ok(has_news)
    }

    fn move_to(&mut self, record: &Record) -> Result<()> {
        let mut spool = record.create_input()?;
        if let Some((mut earlier, path)) = self.spool.take() {
            earlier.rewind().and_then(|()| io::copy(&mut earlier, &mut spool)).on("copy standard input from", &path)?;
        }
        self.spool = Some((spool, record.path().to_owned()));
        Ok(())
    }

    /// Copies what waits in the source, and takes it out up to the place `limit`.
    fn store(&mut self, limit: u64) -> io::Result<()> {
        let Some((spool, _)) = &mut self.spool else { return Ok(()) };
        let mut patience = 0;
        while !self.stored.is_last || self.taken < limit.min(self.stored.bytes) {
            let has_no_writer = pipe::has_no_writer(&self.source, patience);
            let mut waiting = pipe::peek(&self.source)?;
            let new = waiting.get((self.stored.bytes - self.taken) as usize..).unwrap_or_default();
            spool.write_all(new)?;
            self.stored.bytes += new.len() as u64;
            self.stored.is_last |= has_no_writer && pipe::unread(&self.source)? <= waiting.len();
            waiting.truncate(limit.saturating_sub(self.taken) as usize);
            if waiting.is_empty() {
                break;
            }
            self.taken += self.source.read(&mut waiting)? as u64;
            // A writer that we had held up needs a moment. One that trickles must not keep us here.
            if waiting.len() < 4096 && patience > 0 {
                break;
            }
            patience = 5;
        }
        Ok(())
    }
}

/// The job's side: a thread that writes the stored input to the command.
pub struct Feeder {
    run: JobRun,
    /// Our own copy of the command's end, which shows what the command has not read.
    pipe: PipeReader,
    stop: Sender<()>,
    thread: JoinHandle<u64>,
}

impl Feeder {
    /// Also gives the command's standard input.
    pub fn start(run: &JobRun) -> io::Result<(Self, PipeReader)> {
        let ((pipe, writer), (stop, stopped), own) = (io::pipe()?, mpsc::channel(), run.clone());
        let (theirs, thread) = (pipe.try_clone()?, thread::spawn(move || feed(&own, writer, &stopped)));
        Ok((Self { run: run.clone(), pipe, stop, thread }, theirs))
    }

    /// Once the command is gone, tells the submitter how much it has read.
    pub fn finish(mut self) {
        drop(self.stop);
        let unread = io::copy(&mut self.pipe, &mut io::sink());
        let written = self.thread.join().expect("feeding does not panic");
        if let Ok(read @ 1..) = unread.map(|unread| written - unread) {
            self.run.set_input_read(read).unwrap_or_else(|error| log::debug!("{error}"));
        }
    }
}

/// Gives how much it wrote. Storage that fails is tried again: the command must never see a false end.
fn feed(run: &JobRun, mut to: PipeWriter, stopped: &Receiver<()>) -> u64 {
    let (mut written, mut told, mut pause, mut buffer) = (0, 0, QUICKEST, vec![0; 1 << 16]);
    let goes_on = |pause| stopped.recv_timeout(pause) == Err(RecvTimeoutError::Timeout);
    loop {
        let stored = run.record().input_stored().unwrap_or_default();
        if written < stored.bytes
            && let Ok(Some(mut file)) = run.record().input()
            && file.seek(SeekFrom::Start(written)).is_ok()
        {
            let mut rest = file.take(stored.bytes - written);
            while let Ok(length @ 1..) = rest.read(&mut buffer)
                && goes_on(Duration::ZERO)
            {
                to.write_all(&buffer[..length]).expect("we hold the other end of the pipe");
                (written, pause) = (written + length as u64, QUICKEST);
            }
        }
        let read = pipe::unread(&to).map_or(told, |unread| written - unread as u64);
        if (stored.is_last && written == stored.bytes) || !goes_on(Duration::ZERO) {
            return written;
        }
        // `finish` may be emptying the pipe by now, but it was not when we counted.
        if read != told && run.set_input_read(read).is_ok() {
            (told, pause) = (read, QUICKEST);
        }
        if !goes_on(pause) {
            return written;
        }
        pause = (pause * 5 / 4).min(SLOWEST);
    }
}
