//! Test reports and timing files on disk.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use common::digest::Hasher;
use common::{Error, IoContext, Result, text};
use history::durations::{self, Refusal, Timings};
use history::times::{MeasuredRun, Times};
use runners::junit::weigh::Weighing;
use runners::junit::{self, Case, Reading};

/// A timing file is read whole. A JUnit report streams, and has no limit.
const LARGEST_JSON: u64 = 1 << 30;
const DEEPEST: usize = 64;
/// Enough of a file to tell its kind.
const START: u64 = 4096;

/// The JUnit reports in and below `dir`, sorted: each `*.xml` that is not plainly another kind of document. Hidden
/// names are passed over. A directory that is not there has none.
pub fn find(dir: &Path) -> Result<Vec<PathBuf>> {
    let mut reports = Vec::new();
    for path in files_below(dir, ".xml")? {
        match junit::foreign_root(&start_of(&path)?) {
            Some(root) => log::warn!("passing over {path:?}: its root is <{root}>, so it is no JUnit report"),
            None => reports.push(path),
        }
    }
    Ok(reports)
}

/// The files in and below `top` whose names have this ending, in any case, sorted.
pub fn files_below(top: &Path, ending: &str) -> Result<Vec<PathBuf>> {
    let (mut files, mut pending) = (Vec::new(), vec![(top.to_owned(), 0)]);
    // Links are followed, as Bazel's test logs need, and each directory is entered once.
    let mut entered = std::collections::HashSet::new();
    while let Some((dir, depth)) = pending.pop() {
        if depth > DEEPEST {
            return Err(Error::bad_input(format!("{dir:?} lies deeper than the limit of {DEEPEST} directories")));
        }
        let names = sys::dir::list(&dir).on("list", &dir)?;
        if names.is_empty() || !entered.insert(fs::canonicalize(&dir).on("find", &dir)?) {
            continue;
        }
        for name in names.iter().filter(|name| !name.as_encoded_bytes().starts_with(b".")) {
            let path = dir.join(name);
            match fs::metadata(&path) {
                Ok(found) if found.is_dir() => pending.push((path, depth + 1)),
                Ok(found) if !found.is_file() => {}
                // We may list `dir` but not enter it, so this could be a directory of reports.
                Err(why) if why.kind() == std::io::ErrorKind::PermissionDenied && !path.is_symlink() => {
                    return Err(Error::io("look at", &path, why));
                }
                _ if name.as_encoded_bytes().to_ascii_lowercase().ends_with(ending.as_bytes()) => files.push(path),
                _ => {}
            }
        }
    }
    files.sort();
    Ok(files)
}

fn open(path: &Path) -> Result<File> {
    let file = sys::dir::open_fresh(path).on("read", path)?;
    file.ok_or_else(|| Error::not_found(format!("cannot read {path:?}: there is no such file")))
}

fn start_of(path: &Path) -> Result<Vec<u8>> {
    let mut start = Vec::new();
    text::utf8(open(path)?.take(START)).and_then(|mut text| text.read_to_end(&mut start)).on("read", path)?;
    Ok(start)
}

/// Gives `each` the closed cases of a JUnit report. The caller decides what to say if it was cut short.
pub fn read_junit(path: &Path, each: impl FnMut(Case)) -> Result<Reading> {
    junit_from(open(path)?, path, each)
}

fn junit_from(input: impl Read, path: &Path, each: impl FnMut(Case)) -> Result<Reading> {
    let name = path.display().to_string();
    let reading = junit::read(text::utf8(input).on("read", path)?, &name, each)?;
    if let Some(warning) = reading.dropped_times(&name) {
        log::warn!("{warning}");
    }
    Ok(reading)
}

/// Gives `weighing` each of `reports`; `place` says whose a case is.
pub fn weigh(reports: Result<Vec<PathBuf>>, weighing: &mut Weighing, place: impl Fn(&Case) -> Option<usize>) {
    for path in reports.map_err(|error| weighing.add_unreadable(error.message)).unwrap_or_default() {
        match read_junit(&path, |case| weighing.add_case(place(&case), case)) {
            Ok(reading) => weighing.add_report(&path.display().to_string(), &reading),
            Err(error) => weighing.add_unreadable(error.message),
        }
    }
}

/// The files that a user means by `path`: itself, or a directory's JUnit reports, or else FINN's sidecars there.
pub fn expand(path: &Path) -> Result<Vec<PathBuf>> {
    if !path.is_dir() {
        return Ok(vec![path.to_owned()]);
    }
    let reports = find(path)?;
    if reports.is_empty() { files_below(path, ".timings.json") } else { Ok(reports) }
}

/// A file that has been opened, and whose kind is known. It is read once, so a pipe will do.
pub struct Source<'a> {
    path: &'a Path,
    start: Vec<u8>,
    rest: File,
    /// The first character that is not blank.
    first: Option<u8>,
}

impl<'a> Source<'a> {
    pub fn open(path: &'a Path) -> Result<Self> {
        let (mut rest, mut start) = (open(path)?, Vec::new());
        rest.by_ref().take(START).read_to_end(&mut start).on("read", path)?;
        // Bytes that are not ASCII belong to a byte order mark, and zeros to UTF-16.
        let first = start.iter().copied().find(u8::is_ascii_graphic);
        Ok(Self { path, start, rest, first })
    }

    pub fn is_json(&self) -> bool {
        matches!(self.first, Some(b'{' | b'['))
    }

    /// Whether it begins as a JUnit report does. Markers of a merge conflict do not.
    pub fn is_xml(&self) -> bool {
        self.first == Some(b'<') && !self.start.starts_with(b"<<")
    }

    pub fn junit(self, each: impl FnMut(Case)) -> Result<Reading> {
        junit_from(self.start.chain(self.rest), self.path, each)
    }

    /// The outer error is the storage's or a limit's, the inner one the content's.
    pub fn timings(self) -> Result<Result<Timings, Refusal>> {
        let size = self.rest.metadata().on("read", self.path)?.len();
        timings_from(self.start.chain(self.rest), self.path, size)
    }

    /// What the file teaches `section`. A history teaches each of its own sections.
    pub fn measured_runs(self, section: &str) -> Result<Vec<MeasuredRun>> {
        let (path, is_json, size) = (self.path, self.is_json(), self.rest.metadata().on("read", self.path)?.len());
        let mut input = Hashed { inner: self.start.chain(self.rest), hasher: Hasher::default() };
        let timings = if is_json {
            timings_from(&mut input, path, size)??
        } else {
            let mut times = Times::default();
            let reading = junit_from(&mut input, path, |case| {
                times.add_reported(
                    &case.id(),
                    case.file.as_deref(),
                    case.outcome,
                    case.seconds.filter(|_| !case.crashed),
                )
            })?;
            if !reading.complete {
                log::warn!("{}", reading.cut_short(&path.display().to_string()));
            }
            Timings::Foreign(times)
        };
        let source = input.hasher.hex();
        let measured_run = |(section, times): (String, Times)| MeasuredRun { section, source: source.clone(), times };
        Ok(match timings {
            Timings::Foreign(times) => vec![measured_run((section.to_owned(), times))],
            Timings::History(history) => history.into_sections().map(measured_run).collect(),
        })
    }
}

fn timings_from(input: impl Read, path: &Path, size: u64) -> Result<Result<Timings, Refusal>> {
    match text::read_from(input, path, LARGEST_JSON, size) {
        Ok(text) => Ok(durations::parse(&text, path)),
        Err(not_text) if not_text.exit == common::Exit::BadInput && size <= LARGEST_JSON => {
            Ok(Err(Refusal::Garbled(not_text)))
        }
        Err(error) => Err(error),
    }
}

struct Hashed<R> {
    inner: R,
    hasher: Hasher,
}

impl<R: Read> Read for Hashed<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.inner.read(buffer).inspect(|&read| self.hasher.update(&buffer[..read]))
    }
}
