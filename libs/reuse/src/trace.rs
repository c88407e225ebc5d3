//! What a watcher writes, a line of JSON at a time.

use std::fs::OpenOptions;
use std::io::Write;
use std::path::Path;

use results::journal::NotReused;
use serde::{Deserialize, Serialize};

use crate::input::Input;
use crate::machine::Variables;
use crate::records::Standing;
use crate::remedy::{ignoring, ignoring_path};

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Line {
    /// From behind a wrapper, before any task: what is there, and a standing for each task that may come.
    Inside {
        variables: Variables,
        words: Input,
        place: String,
        standings: Vec<Standing>,
    },
    /// A task, or else a process that serves all, has tried what a watcher forbids. It comes before that call's result.
    Hindered {
        task: Option<usize>,
        what: String,
    },
    /// From a job, before its part: the paths in that which were reached from the checkout by `..`.
    Climbed(Vec<String>),
    Part {
        owner: Owner,
        items: Vec<Item>,
    },
}

/// Whom the calls of a part count for.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Owner {
    /// Every task of the command. It comes last, and without it no task is known whole.
    All,
    /// The tasks that this worker ends from now on.
    Worker(u32),
    Task {
        number: usize,
        worker: Option<u32>,
    },
}

/// What the watched processes did with one path. Its name is as that of an [`Input`].
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Item {
    /// How they found it, where that mattered to them.
    Found {
        input: Input,
        /// As [`crate::machine::Found::stamp`].
        stamp: Option<u64>,
        need: Need,
        /// The ones that it names, among those that count only then.
        variables: Vec<String>,
        /// They made or tried to make this directory, or one below it.
        would_make: bool,
    },
    /// The entries are as [`crate::machine::Places::entries`] gives them. The `passing` came or went meanwhile.
    Listed {
        name: String,
        entries: Vec<String>,
        passing: Vec<String>,
    },
    /// They created, wrote or removed it. `is_whole` says that nothing of its earlier content is left.
    Changed {
        name: String,
        before: Presence,
        after: Presence,
        is_whole: bool,
        /// As a state of [`crate::input::Kind::Content`], where that is known.
        found: Option<String>,
        /// The permissions of the file or directory that was there.
        mode: Option<u32>,
    },
    Unseen(Unseen),
}

impl Item {
    /// Of what is not a file.
    pub fn read(input: Input) -> Self {
        Self::Found { input, stamp: None, need: Need::Read, variables: Vec::new(), would_make: false }
    }
}

/// How much of what is at a path has mattered.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Need {
    Nothing,
    /// It was created by a call that fails if the name is taken.
    Room,
    Type,
    /// A file's date may stand in for its content, as for `make`.
    Looked,
    Read,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Presence {
    Absent,
    Directory,
    /// Anything else, with its stamp.
    Other(u64),
}

/// Why a task cannot be recorded.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Unseen {
    Host(std::net::SocketAddr),
    Socket(String),
    Device(String),
    ChangedMeanwhile(String),
    LeftOutside(String),
    /// A clause that follows "it".
    Other(String),
}

impl Unseen {
    pub fn path(&self) -> Option<&str> {
        match self {
            Self::Socket(path) | Self::Device(path) | Self::ChangedMeanwhile(path) | Self::LeftOutside(path) => {
                Some(path)
            }
            Self::Host(_) | Self::Other(_) => None,
        }
    }

    pub fn explained(&self) -> NotReused {
        let why = match self {
            Self::Host(address) => format!("it talks to {address}"),
            Self::Socket(path) => format!("it talks to the socket {path}, which it did not make"),
            Self::Device(path) => format!("it uses the device or pipe {path}"),
            Self::ChangedMeanwhile(path) => format!("{path} changed during the run"),
            Self::LeftOutside(path) => format!("it leaves a change in {path}, outside the checkout"),
            Self::Other(what) => format!("it {what}"),
        };
        let remedy = match self {
            Self::Host(address) => Some(ignoring("hosts", &address.ip().to_string())),
            _ => self.path().map(ignoring_path),
        };
        NotReused { why, remedy, is_unseen: true, tasks: 1 }
    }
}

/// The whole lines of a trace. One that is damaged may have been any part.
pub fn lines(bytes: &[u8]) -> impl Iterator<Item = Line> {
    bytes.split(|&byte| byte == b'\n').filter(|line| !line.is_empty()).map(|line| {
        let damaged = || vec![Item::Unseen(Unseen::Other("has a damaged trace".to_owned()))];
        let line = serde_json::from_slice(line).ok().filter(|line| !matches!(line, Line::Climbed(_)));
        line.unwrap_or_else(|| Line::Part { owner: Owner::All, items: damaged() })
    })
}

/// One write to a file that is closed at once. A line that is lost leaves its tasks without a record.
pub fn write(trace: &Path, line: &Line) {
    let mut bytes = serde_json::to_vec(line).expect("a line is JSON");
    bytes.push(b'\n');
    let _ = OpenOptions::new().create(true).append(true).open(trace).and_then(|mut file| file.write_all(&bytes));
}
