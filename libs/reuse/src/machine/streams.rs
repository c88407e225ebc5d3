//! The descriptors that a command is given, besides those on which it prints.

use std::fs;
use std::io::{Seek, SeekFrom};
use std::os::fd::AsFd;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::Path;

use super::environment::Environment;
use crate::input::{Input, Kind};

const NAME: &str = "standard input";
const EMPTY: &str = "empty";

/// Each descriptor, with the device and the inode that it leads to.
#[derive(Default)]
pub struct Streams(Vec<(u32, (u64, u64))>);

/// `process` is its directory in /proc.
fn target_of(process: &Path, descriptor: u32) -> Option<(u64, u64)> {
    fs::metadata(process.join(format!("fd/{descriptor}"))).ok().map(|it| (it.dev(), it.ino()))
}

impl Streams {
    /// Without those of `make`'s job server, which only hands out turns.
    pub fn of(process: &Path, environment: &Environment) -> Self {
        let flags = environment.get("MAKEFLAGS").unwrap_or_default().to_string_lossy();
        let of_make = flags.split(' ').filter_map(|word| word.strip_prefix("--jobserver-")?.split_once('='));
        let left_out = Vec::from_iter(of_make.flat_map(|(_, pair)| pair.split(',')).chain(["1", "2"]));
        let names = sys::dir::list(&process.join("fd")).unwrap_or_default();
        let numbers = names.iter().filter_map(|it| it.to_str().filter(|it| !left_out.contains(it))?.parse().ok());
        Self(numbers.filter_map(|number| Some((number, target_of(process, number)?))).collect())
    }

    pub fn only_input(process: &Path) -> Self {
        Self(Vec::from_iter(target_of(process, 0).map(|target| (0, target))))
    }

    pub fn descriptors(&self) -> Vec<u32> {
        self.0.iter().map(|(descriptor, _)| *descriptor).collect()
    }

    /// The one that a process has under this number now, if it is any of them.
    pub fn find(&self, process: &Path, descriptor: u32) -> Option<u32> {
        let target = target_of(process, descriptor)?;
        let mut alike = self.0.iter().filter(|(_, own)| *own == target).map(|(given, _)| *given);
        alike.clone().find(|given| *given == descriptor).or_else(|| alike.next())
    }
}

/// What a process would read from its standard input; `None` unless that is a file at its start, or /dev/null.
pub fn standard_input(process: &Path, descriptor: u32) -> Option<Input> {
    let path = process.join(format!("fd/{descriptor}"));
    let (found, null) = (fs::metadata(&path).ok()?, fs::metadata("/dev/null").ok()?);
    let position = fs::read_to_string(process.join(format!("fdinfo/{descriptor}"))).ok()?;
    let state = match found.file_type() {
        kind if kind.is_char_device() && found.rdev() == null.rdev() => EMPTY.to_owned(),
        kind if !kind.is_file() || !position.starts_with("pos:\t0\n") => return None,
        _ if found.len() == 0 => EMPTY.to_owned(),
        _ => common::digest::of_file(&path).ok()?,
    };
    Some(Input::new(Kind::Stream, NAME, state))
}

/// Says that a job has read its standard input. What that means is for its submitter's watcher to find out.
pub fn input_of_a_job() -> Input {
    Input::new(Kind::Stream, NAME, "the submitter's")
}

fn own_input() -> Option<fs::File> {
    std::io::stdin().as_fd().try_clone_to_owned().ok().map(fs::File::from)
}

/// Whether nothing is left of our standard input, as far as that is a file.
pub fn is_input_used_up() -> bool {
    own_input().is_some_and(|mut it| it.stream_position().ok() >= it.metadata().ok().map(|found| found.len()))
}

/// Leaves our standard input as a command would that reads all of it. A watcher sees that as a use.
pub fn use_up_input() {
    let _ = std::io::Read::read(&mut std::io::stdin(), &mut [0]);
    let _ = own_input().map(|mut it| it.seek(SeekFrom::End(0)));
}
