//! What every program does alike: the command line, errors and exit codes, logging, progress, settings and names.

pub mod checkout;
pub mod ci;
pub mod cli;
pub mod delays;
pub mod digest;
mod error;
pub mod escape;
pub mod exchange;
mod exit;
pub mod hints;
pub mod names;
pub mod output;
pub mod progress;
pub mod revision;
pub mod secrets;
pub mod settings;
pub mod shell;
pub mod storage;
pub mod terminal;
pub mod text;
pub mod toml_reader;
pub mod units;
pub mod variables;
pub mod versioned;

pub use error::{Error, IoContext, Result};
pub use exit::Exit;

/// Each item once, in order of first mention. For short lists.
pub fn distinct<T: PartialEq>(items: impl IntoIterator<Item = T>) -> Vec<T> {
    let mut kept = Vec::new();
    for item in items {
        if !kept.contains(&item) {
            kept.push(item);
        }
    }
    kept
}
