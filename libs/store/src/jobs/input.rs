//! A job's standard input in its record: the bytes, how many of them are there, and how many its command has read.

use std::fs::File;
use std::path::Path;

use common::versioned::{self, Format};
use common::{IoContext, Result};
use serde::{Deserialize, Serialize};
use sys::atomic;

use super::guarded::{OWN, open_own, read_own};
use super::job_record::Record;
use super::run::{JobRun, PRIVATE};

/// How far an input that comes piece by piece has got.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct InputMark {
    pub bytes: u64,
    /// No more will follow.
    pub is_last: bool,
}

impl Format for InputMark {
    const NAME: &'static str = "mark in a job's input";
    const VERSION: u32 = 1;
}

fn write_mark(path: &Path, mark: InputMark) -> Result<()> {
    atomic::write(path, &versioned::encode(&mark), OWN).on("write", path)
}

impl Record {
    pub fn create_input(&self) -> Result<File> {
        let path = self.path.join("stdin");
        atomic::create(&path, PRIVATE).on("create", &path)
    }

    pub fn input(&self) -> Result<Option<File>> {
        open_own(&self.path.join("stdin"))
    }

    /// Says how much of the input has been flushed. On NFS, a file's length would not prove that.
    pub fn set_input_stored(&self, mark: InputMark) -> Result<()> {
        write_mark(&self.path.join("stdin.json"), mark)
    }

    pub fn input_stored(&self) -> Result<InputMark> {
        Ok(read_own(&self.path.join("stdin.json"))?.unwrap_or_default())
    }
}

impl JobRun {
    pub fn set_input_read(&self, bytes: u64) -> Result<()> {
        write_mark(&self.path("read.json"), InputMark { bytes, is_last: false })
    }

    /// How much of the input the command has read.
    pub fn input_read(&self) -> Result<u64> {
        Ok(read_own::<InputMark>(&self.path("read.json"))?.unwrap_or_default().bytes)
    }
}
