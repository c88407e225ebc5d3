//! What files hold. The digests of large ones are remembered on each host, in one file with a line for each:
//! a digest of the path and its version, the state, and the variables that it names.

use std::collections::HashMap;
use std::fs::{self, File, OpenOptions};
use std::io::{self, BufRead, BufReader, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, OnceLock};

use common::digest::Hasher;
use store::Root;

use super::found::Version;
use super::variables::NameFinder;
use crate::input::{digest_of, shortened};

/// A smaller file is read sooner than its line is found.
const SMALLEST_REMEMBERED: u64 = 32 << 10;
/// The memory starts afresh beyond this, which is some 50,000 files.
const LARGEST_MEMORY: u64 = 4 << 20;
/// Ends a line, so that one which was cut short is known.
const END: &str = " .";

#[derive(Clone, Debug, PartialEq)]
pub struct Content {
    /// Of [`crate::input::Kind::Content`].
    pub state: String,
    /// The ones that it names, among those that count only then.
    pub variables: Vec<String>,
}

pub struct Contents {
    memory: Option<PathBuf>,
    remembered: OnceLock<HashMap<String, String>>,
    read: Mutex<HashMap<PathBuf, (Version, Content)>>,
}

/// Where this user keeps what watching has learned of this host.
pub fn memory_dir() -> Option<PathBuf> {
    Root::local().ok()?.create_dir(store::layout::watching_dir(&sys::host::name())).ok()
}

/// For files of ours that no task should meet.
pub fn scratch_dir() -> PathBuf {
    memory_dir().unwrap_or_else(std::env::temp_dir)
}

impl Contents {
    pub fn new(memory: Option<PathBuf>) -> Self {
        Self { memory, remembered: OnceLock::new(), read: Mutex::default() }
    }

    pub fn of_this_host() -> Self {
        Self::new(memory_dir().map(|dir| dir.join("digests")))
    }

    /// `path` is a regular file. It is opened in any case, since that makes an NFS client ask the server.
    pub fn of(&self, path: &Path, finds_variables: bool) -> io::Result<(Version, Content)> {
        let file = match File::open(path) {
            Err(why) if why.kind() == io::ErrorKind::PermissionDenied => {
                // It may be executable all the same.
                let version = Version::of(&fs::metadata(path)?);
                let state = format!("unreadable, of {} bytes from {}", version.size, version.modified.0);
                return Ok((version, Content { state, variables: Vec::new() }));
            }
            opened => opened?,
        };
        let found = file.metadata()?;
        let version = Version::of(&found);
        let known = || self.read.lock().expect("nothing panics with this lock");
        if let Some(known) = known().get(path).filter(|(earlier, _)| *earlier == version) {
            return Ok(known.clone());
        }
        let is_settled = !version.is_young();
        let key = (is_settled && version.size >= SMALLEST_REMEMBERED)
            .then(|| digest_of([format!("{path:?} {version:?} {finds_variables}")]));
        let content = match key.as_ref().and_then(|key| self.recall(key)) {
            Some(content) => content,
            None => {
                let content = read(&file, found.mode() & 0o100 != 0, finds_variables)?;
                if Version::of(&file.metadata()?) != version {
                    return Err(io::Error::other("it changed while it was read"));
                }
                key.iter().for_each(|key| self.remember(key, &content));
                content
            }
        };
        if is_settled {
            known().insert(path.to_owned(), (version, content.clone()));
        }
        Ok((version, content))
    }

    /// The permissions of a file, as they were when it was last read.
    pub fn mode_of(&self, path: &Path) -> Option<u32> {
        let known = self.read.lock().expect("nothing panics with this lock").get(path).map(|(version, _)| version.mode);
        known.or_else(|| super::found::mode_of(path))
    }

    fn recall(&self, key: &str) -> Option<Content> {
        let remembered = self.remembered.get_or_init(|| {
            let text = self.memory.as_ref().and_then(|file| fs::read_to_string(file).ok()).unwrap_or_default();
            let lines = text.lines().filter_map(|line| line.strip_suffix(END)?.split_once(' '));
            lines.map(|(key, rest)| (key.to_owned(), rest.to_owned())).collect()
        });
        let mut words = remembered.get(key)?.split(' ').map(str::to_owned);
        Some(Content { state: words.next()?, variables: words.collect() })
    }

    fn remember(&self, key: &str, content: &Content) {
        let Some(memory) = &self.memory else { return };
        if fs::metadata(memory).is_ok_and(|it| it.len() > LARGEST_MEMORY) {
            let _ = fs::remove_file(memory);
        }
        let variables: String = content.variables.iter().flat_map(|name| [" ", name]).collect();
        // The line begins anew, whatever a crash has left before it.
        let line = format!("\n{key} {}{variables}{END}", content.state);
        let _ =
            OpenOptions::new().create(true).append(true).open(memory).and_then(|mut it| it.write_all(line.as_bytes()));
    }
}

fn read(file: &File, is_executable: bool, finds_variables: bool) -> io::Result<Content> {
    let (mut reader, mut hasher, mut names) =
        (BufReader::with_capacity(64 << 10, file), Hasher::default(), NameFinder::default());
    loop {
        let bytes = reader.fill_buf()?;
        let length = bytes.len();
        if length == 0 {
            let state = shortened(hasher) + if is_executable { "x" } else { "" };
            return Ok(Content { state, variables: names.finish() });
        }
        hasher.update(bytes);
        if finds_variables {
            names.read(bytes);
        }
        reader.consume(length);
    }
}
