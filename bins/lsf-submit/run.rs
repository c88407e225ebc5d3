//! `run`: the command here, or one job after another until one gives its result.

use std::fs::{self, File};
use std::io::{self, Read, Seek};
use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use common::cli::Tail;
use common::{Error, Exit, IoContext, Result, settings};
use scheduler::Client;
use store::Root;
use store::jobs::{Command, Word};
use sys::signal;

use crate::feed::Feed;
use crate::follow::{self, SubmissionEnd};
use crate::options::Options;
use crate::submitter::Submitter;
use crate::{poll, shim, submit, withdraw};

/// After a signal, how long the job's last words may take.
const LAST_WORDS: Duration = Duration::from_secs(3);
const MOST_INPUT: u64 = 256 << 20;

pub fn run(options: Options, words: Tail) -> Result<Exit> {
    if words.is_empty() {
        return Err(Error::usage("no command was given").hint("lsf-submit run [OPTIONS] -- COMMAND..."));
    }
    if options.is_local {
        signal::catch();
        let spec = shim::behind(&words, std::env::var_os("PATH"), Path::new("."))?;
        return Ok(spec.spawn().map_err(|why| Error::spawn(&words[0], why))?.wait().into());
    }
    let is_watched = sys::watch::is_watched();
    if is_watched {
        // The job's host looks for the tool behind a shim before its watcher starts. Ours must see where it is not.
        let _ = shim::behind(&words, std::env::var_os("PATH"), Path::new("."));
    }
    sys::watch::mark("job", "");
    let (dir, dir_inode) = working_dir()?;
    let feed = as_file(io::stdin()).ok().filter(|_| !options.stdin).and_then(Feed::of);
    let submitter = Arc::new(Submitter {
        command: Command {
            words: words.into_iter().map(Word).collect(),
            dir: Word(dir.into()),
            dir_inode: (!options.any_dir).then_some(dir_inode),
            is_fed: feed.is_some(),
            one_stream: streams_are_one(),
            scratch: options.scratch.clone(),
            is_watched,
        },
        root: Root::open()?,
        client: Client::from_env(options.scheduler)?,
        poll: poll::period()?,
        input: input(options.stdin).on("read", Path::new("standard input"))?,
        feed: feed.map(Mutex::new),
        current: Mutex::default(),
        options,
    });
    signal::catch();
    supervise(submitter)
}

/// Storage, the scheduler and our own output can each hang the work, so it has a thread of its own, and this one
/// answers signals.
fn supervise(submitter: Arc<Submitter>) -> Result<Exit> {
    let (done, outcome) = mpsc::channel();
    let work = Arc::clone(&submitter);
    std::thread::spawn(move || done.send(attempts(&work)));
    loop {
        let ended = outcome.recv_timeout(Duration::from_millis(100));
        if let Some(signal) = signal::received() {
            let current = submitter.current.lock().expect("nothing panics with this lock").clone();
            if let Some(submission) = current {
                withdraw::withdraw(submitter.client, &submission);
            }
            if ended.is_err() {
                let _ = outcome.recv_timeout(LAST_WORDS);
            }
            return Ok(Exit::Signal(signal));
        }
        match ended {
            Ok(exit) => return exit,
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => return Err(Error::unavailable("cannot follow the job any more")),
        }
    }
}

fn attempts(submitter: &Submitter) -> Result<Exit> {
    let mut retries = submitter.options.retries;
    let mut is_first = true;
    loop {
        let asked_at = sys::clock::monotonic();
        let (submission, id) = submit::submit(submitter)?;
        match follow::follow(submitter, &submission, id, asked_at, std::mem::take(&mut is_first)) {
            SubmissionEnd::Exit(exit) => return Ok(exit),
            SubmissionEnd::Lost(error) if retries > 0 => {
                log::warn!("{error}\nsubmitting it again");
                retries -= 1;
            }
            SubmissionEnd::Lost(error) | SubmissionEnd::Failed(error) => return Err(error),
        }
    }
}

/// As the shell names it, if that is right: behind a link or an automounter, other hosts may know only that name.
fn working_dir() -> Result<(PathBuf, u64)> {
    let here = Path::new(".");
    let identity = |path: &Path| fs::metadata(path).map(|found| (found.dev(), found.ino()));
    let real = std::env::current_dir().on("find the working directory", here)?;
    let own = identity(here).on("find the working directory", here)?;
    let named = settings::path("PWD").filter(|dir| dir.is_absolute() && identity(dir).is_ok_and(|found| found == own));
    Ok((named.unwrap_or(real), own.1))
}

fn as_file(stream: impl AsFd) -> io::Result<File> {
    Ok(stream.as_fd().try_clone_to_owned()?.into())
}

/// After `2>&1`, or on a terminal, the order of the lines matters more than their stream.
fn streams_are_one() -> bool {
    let identity =
        |file: io::Result<File>| file.and_then(|file| file.metadata()).map(|found| (found.dev(), found.ino()));
    matches!((identity(as_file(io::stdout())), identity(as_file(io::stderr()))), (Ok(out), Ok(err)) if out == err)
}

/// The job's whole input: a file, which is copied and left where it was, or on request whatever else it is.
fn input(is_wanted: bool) -> io::Result<Option<Vec<u8>>> {
    let Ok(mut source) = as_file(io::stdin()) else { return Ok(None) };
    let start = if source.metadata()?.is_file() { Some(source.stream_position()?) } else { None };
    if start.is_none() && !is_wanted {
        return Ok(None);
    }
    sys::watch::mark("input", "");
    let mut bytes = Vec::new();
    let read = (&source).take(MOST_INPUT + 1).read_to_end(&mut bytes);
    if let Some(start) = start {
        source.seek(io::SeekFrom::Start(start))?;
    }
    match read {
        Ok(length) if length as u64 > MOST_INPUT => Err(io::Error::other("it has over 256M; pass the file's name")),
        // nohup leaves a file that is open only for writing.
        Err(why) if is_wanted => Err(why),
        _ => Ok(Some(bytes).filter(|bytes| !bytes.is_empty())),
    }
}
