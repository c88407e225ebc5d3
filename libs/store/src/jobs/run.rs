//! What a submitter and its job tell each other: the command one way, its output and its end the other.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io;
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;

use common::versioned::{self, Format};
use common::{Error, IoContext, Result, digest, names};
use serde::{Deserialize, Serialize};
use sys::atomic::{self, Access};
use sys::process::Identity;
use sys::{dir, host};

use super::guarded::{open_own, read_all, read_own, write_own};
use super::job_record::Record;

/// Arguments, input and output may hold secrets.
pub(super) const PRIVATE: Access = Access::Mode(0o600);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Command {
    pub words: Vec<Word>,
    pub dir: Word,
    /// Tells the directory from another of the same name on the execution host. `None`: any will do.
    pub dir_inode: Option<u64>,
    /// The input comes piece by piece.
    #[serde(default)]
    pub is_fed: bool,
    /// stderr goes to stdout.
    pub one_stream: bool,
    pub scratch: Option<Scratch>,
    /// Its submitter is watched, so it is too.
    #[serde(default)]
    pub is_watched: bool,
}

/// This variable tells a job's watcher that `TMPDIR` was made for the job.
pub const HAS_SCRATCH: &str = "SHARDYARD_LSF_HAS_SCRATCH";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Scratch {
    /// `None`: the host's own directory for temporary files.
    pub dir: Option<PathBuf>,
    pub min_free: u64,
}

/// Any bytes. They are stored as text where they are text.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "StoredWord", into = "StoredWord")]
pub struct Word(pub OsString);

#[derive(Serialize, Deserialize)]
#[serde(untagged)]
enum StoredWord {
    Text(String),
    Bytes(Vec<u8>),
}

impl From<Word> for StoredWord {
    fn from(word: Word) -> Self {
        word.0.into_string().map_or_else(|bytes| Self::Bytes(bytes.into_vec()), Self::Text)
    }
}

impl From<StoredWord> for Word {
    fn from(stored: StoredWord) -> Self {
        match stored {
            StoredWord::Text(text) => Self(text.into()),
            StoredWord::Bytes(bytes) => Self(OsString::from_vec(bytes)),
        }
    }
}

/// The claim on a run.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct JobRunStart {
    /// The scheduler's id for the job.
    pub job: String,
    pub runner: Identity,
    pub lease: String,
    /// Its own directory on that host.
    pub scratch: Option<PathBuf>,
}

/// Written once the command's tree is gone and its output is stored.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct JobRunEnd {
    pub outcome: CommandStatus,
    /// The signal with which the job was stopped from outside, if it was.
    pub interrupted: Option<i32>,
    /// Of stdout and stderr.
    pub lengths: [u64; 2],
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum CommandStatus {
    Code(u8),
    Signal(i32),
    /// The command did not start, or its output was lost.
    Error {
        code: u8,
        message: String,
    },
    /// The command did not start, but might on another host.
    UnfitHost(String),
}

/// pre-exec sent the job back to its queue.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Refusal {
    pub why: String,
}

impl Format for Command {
    const NAME: &'static str = "job's command";
    const VERSION: u32 = 1;
}

impl Format for JobRunStart {
    const NAME: &'static str = "job's start";
    const VERSION: u32 = 1;
}

impl Format for JobRunEnd {
    const NAME: &'static str = "job's result";
    const VERSION: u32 = 1;
}

impl Format for Refusal {
    const NAME: &'static str = "host's refusal";
    const VERSION: u32 = 1;
}

#[derive(Clone, Copy, Debug)]
pub enum Stream {
    Stdout,
    Stderr,
}

/// One start of a job, counted from 1. The scheduler may start a job over under the same id.
#[derive(Clone, Debug)]
pub struct JobRun {
    record: Record,
    pub number: u32,
}

impl Record {
    /// Gives the digest that the job must be told, so that no other file of this user's can pass for the command.
    pub fn write_command(&self, command: &Command, input: Option<&[u8]>) -> Result<String> {
        let bytes = versioned::encode(command);
        for (name, bytes) in input.map(|input| ("stdin", input)).into_iter().chain([("command.json", &bytes[..])]) {
            let path = self.path.join(name);
            atomic::write(&path, bytes, PRIVATE).on("write", &path)?;
        }
        Ok(digest::of(&bytes))
    }

    /// The command and its digest, if it is our own user's and nobody else can change it.
    pub fn command(&self) -> Result<Option<(Command, String)>> {
        let path = self.path.join("command.json");
        let Some(file) = open_own(&path)? else { return Ok(None) };
        let bytes = read_all(file, &path)?;
        Ok(Some((versioned::decode(&bytes, &path)?, digest::of(&bytes))))
    }

    pub fn report(&self) -> PathBuf {
        self.path.join("lsf-report.txt")
    }

    pub fn run(&self, number: u32) -> JobRun {
        JobRun { record: self.clone(), number }
    }

    /// The runs so far, in order.
    pub fn runs(&self) -> Result<Vec<(JobRun, JobRunStart)>> {
        let started = |number| Some(self.run(number).start().transpose()?.map(|start| (self.run(number), start)));
        (1..).map_while(started).collect()
    }

    pub fn refuse(&self, why: &str) -> Result<()> {
        write_own(&self.path.join(format!("refused.{}.json", host::random_id())), &Refusal { why: why.to_owned() })
            .map(drop)
    }

    fn names(&self) -> impl Iterator<Item = String> {
        dir::list(&self.path).unwrap_or_default().into_iter().filter_map(|name| name.into_string().ok())
    }

    pub fn refusals(&self) -> Vec<Refusal> {
        let names = self.names().filter(|name| name.starts_with("refused."));
        names.filter_map(|name| read_own(&self.path.join(name)).ok()?).collect()
    }

    /// Everything that a person might read after a failure, by name.
    pub fn logs(&self) -> Vec<(String, File)> {
        let is_log = |name: &String| name.starts_with("run.") && !name.ends_with(".json");
        let open = |name: String| Some((name.clone(), open_own(&self.path.join(name)).ok()??));
        self.names().filter(is_log).filter_map(open).collect()
    }

    /// For output that has been shown, of a job that passed.
    pub fn remove_logs(&self) {
        for (name, file) in self.logs() {
            drop(file);
            let _ = fs::remove_file(self.path.join(name));
        }
    }
}

impl JobRun {
    /// Where the command's watcher writes.
    pub fn trace(&self) -> PathBuf {
        self.record.path.join(format!("trace.{}.jsonl", self.number))
    }

    pub fn record(&self) -> &Record {
        &self.record
    }

    pub(super) fn path(&self, ending: &str) -> PathBuf {
        self.record.path.join(format!("run.{}.{ending}", self.number))
    }

    fn output_path(&self, stream: Stream) -> PathBuf {
        self.path(match stream {
            Stream::Stdout => "stdout",
            Stream::Stderr => "stderr",
        })
    }

    /// Of all who try, one gets the run.
    pub fn claim(&self, start: &JobRunStart) -> Result<bool> {
        write_own(&self.path("json"), start)
    }

    pub fn start(&self) -> Result<Option<JobRunStart>> {
        read_own(&self.path("json"))
    }

    pub fn next(&self) -> Self {
        self.record.run(self.number + 1)
    }

    pub fn create_output(&self, stream: Stream) -> Result<File> {
        let path = self.output_path(stream);
        atomic::create(&path, PRIVATE).map_err(|why| Error::io("store the job's output in", &path, why))
    }

    /// The output so far, and its length.
    pub fn output(&self, stream: Stream) -> Option<(File, u64)> {
        let file = open_own(&self.output_path(stream)).ok()??;
        let length = file.metadata().ok()?.len();
        Some((file, length))
    }

    /// Keeps a log that the command wrote on its host, under a name like `name`.
    pub fn keep_log(&self, name: &str, bytes: &[u8]) -> io::Result<()> {
        atomic::write(&self.path(&format!("scratch.{}", names::component(name))), bytes, PRIVATE)
    }

    pub fn finish(&self, end: &JobRunEnd) -> Result<()> {
        write_own(&self.path("end.json"), end).map(drop)
    }

    pub fn end(&self) -> Result<Option<JobRunEnd>> {
        read_own(&self.path("end.json"))
    }
}
