//! Exit statuses. They are an interface: a number never changes its meaning.

use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    /// Done, or nothing to do.
    Done,
    /// The answer is no: tests failed, a cache miss, drift.
    No,
    Usage,
    BadInput,
    NotFound,
    /// Storage, a scheduler or a tool is unavailable.
    Unavailable,
    Io,
    /// Busy or timed out: try again.
    Busy,
    Cancelled,
    LeaseLost,
    /// Served from an older build.
    Older,
    /// A wrapped command's own code.
    Code(u8),
    /// A signal ended the wrapped command, and ends us too.
    Signal(i32),
}

impl Exit {
    /// The status as a shell shows it.
    pub fn code(self) -> u8 {
        match self {
            Self::Done => 0,
            Self::No => 1,
            Self::Usage => 64,
            Self::BadInput => 65,
            Self::NotFound => 66,
            Self::Unavailable => 69,
            Self::Io => 74,
            Self::Busy => 75,
            Self::Cancelled => 80,
            Self::LeaseLost => 81,
            Self::Older => 82,
            Self::Code(code) => code,
            Self::Signal(signal) => 128 | signal as u8,
        }
    }
}

impl From<ExitStatus> for Exit {
    fn from(status: ExitStatus) -> Self {
        match (status.code(), status.signal()) {
            (Some(0), _) => Self::Done,
            (Some(code), _) => Self::Code(code as u8),
            (None, Some(signal)) => Self::Signal(signal),
            (None, None) => Self::No,
        }
    }
}
