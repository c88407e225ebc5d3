//! An error says what failed, on which path, why, and what to do. Its reader has only a CI log.

use std::fmt::{self, Display};
use std::io;
use std::path::Path;

use crate::Exit;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error {
    pub exit: Exit,
    pub message: String,
    pub hint: Option<String>,
    /// Of the call that failed, if this comes from [`Error::io`].
    pub io_kind: Option<io::ErrorKind>,
}

impl Error {
    pub fn new(exit: Exit, message: impl Into<String>) -> Self {
        Self { exit, message: message.into(), hint: None, io_kind: None }
    }

    pub fn usage(message: impl Into<String>) -> Self {
        Self::new(Exit::Usage, message)
    }

    pub fn bad_input(message: impl Into<String>) -> Self {
        Self::new(Exit::BadInput, message)
    }

    /// Bad input on a line of a file.
    pub fn at(file: impl Display, line: usize, message: impl Display) -> Self {
        Self::bad_input(format!("{file}:{line}: {message}"))
    }

    pub fn not_found(message: impl Into<String>) -> Self {
        Self::new(Exit::NotFound, message)
    }

    pub fn unavailable(message: impl Into<String>) -> Self {
        Self::new(Exit::Unavailable, message)
    }

    /// A failed call on `path`: 66 if it is not there, otherwise 74. `action` reads like "read timings".
    pub fn io(action: &str, path: &Path, why: io::Error) -> Self {
        let exit = if why.kind() == io::ErrorKind::NotFound { Exit::NotFound } else { Exit::Io };
        let error = Self { io_kind: Some(why.kind()), ..Self::new(exit, format!("cannot {action} {path:?}: {why}")) };
        match error.is_disk_full() {
            true => error.hint(format!("free some space, such as with {}", crate::hints::our_prune())),
            false => error,
        }
    }

    /// Whether a call failed for lack of space or of quota.
    pub fn is_disk_full(&self) -> bool {
        matches!(self.io_kind, Some(io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded))
    }

    /// A program that could not be started, with the shell's codes: 127 if it does not exist, otherwise 126.
    pub fn spawn(program: impl fmt::Debug, why: io::Error) -> Self {
        let code = if why.kind() == io::ErrorKind::NotFound { 127 } else { 126 };
        Self::new(Exit::Code(code), format!("cannot run {program:?}: {why}"))
    }

    /// Adds the remedy. Leave it out where it would be a guess.
    pub fn hint(mut self, hint: impl Into<String>) -> Self {
        self.hint = Some(hint.into());
        self
    }

    pub fn with_exit(mut self, exit: Exit) -> Self {
        self.exit = exit;
        self
    }

    /// Prints the error and its hint, for a program that goes on afterwards.
    pub fn log(&self) {
        log::error!("{}", self.message);
        if let Some(hint) = &self.hint {
            log::error!("hint: {hint}");
        }
    }
}

impl Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {}

/// `fs::read(path).on("read timings", path)?`
pub trait IoContext<T> {
    fn on(self, action: &str, path: &Path) -> Result<T>;
}

impl<T> IoContext<T> for io::Result<T> {
    fn on(self, action: &str, path: &Path) -> Result<T> {
        self.map_err(|why| Error::io(action, path, why))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_full_disk_is_known_by_the_call_and_not_by_the_words() {
        let failed = |kind: io::ErrorKind| Error::io("write", Path::new("f"), kind.into());
        let full = failed(io::ErrorKind::StorageFull);
        assert!(!Error::new(full.exit, &full.message).hint(full.hint.clone().unwrap()).is_disk_full());
        assert!(full.hint("other words").is_disk_full() && failed(io::ErrorKind::QuotaExceeded).is_disk_full());
        assert!(!failed(io::ErrorKind::PermissionDenied).is_disk_full());
    }
}
