//! Test reports and timing files on disk.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use common::digest::Hasher;
use common::{IoContext, Result, text};
use history::times::{MeasuredRun, Times};
use history::timing_files::{self, Refusal, Timings};
use reports::junit::files::{START, files_below, find, junit_from, open};
use reports::junit::{Case, Reading};

/// A timing file is read whole. A JUnit report streams, and has no limit.
const LARGEST_JSON: u64 = 1 << 30;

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
        self.measured_runs_and_cases(section, drop).map(|(measured_runs, _)| measured_runs)
    }

    /// The same, and gives `each` the cases of a JUnit report. The flag says that no later case can be missing.
    pub fn measured_runs_and_cases(
        self,
        section: &str,
        mut each: impl FnMut(Case),
    ) -> Result<(Vec<MeasuredRun>, bool)> {
        let mut is_whole = true;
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
                );
                each(case);
            })?;
            is_whole = reading.complete && !reading.interrupted;
            if !reading.complete {
                log::warn!("{}", reading.cut_short(&path.display().to_string()));
            }
            Timings::Foreign(times)
        };
        let source = input.hasher.hex();
        let measured_run = |(section, times): (String, Times)| MeasuredRun { section, source: source.clone(), times };
        let measured_runs = match timings {
            Timings::Foreign(times) => vec![measured_run((section.to_owned(), times))],
            Timings::History(history) => history.into_sections().map(measured_run).collect(),
        };
        Ok((measured_runs, is_whole))
    }
}

fn timings_from(input: impl Read, path: &Path, size: u64) -> Result<Result<Timings, Refusal>> {
    match text::read_from(input, path, LARGEST_JSON, size) {
        Ok(text) => Ok(timing_files::parse(&text, path)),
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
