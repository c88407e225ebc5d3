//! Every stored format is a JSON object with a `version`. A newer one is refused, never overwritten.

use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::Error;

/// A stored format. A later version of it keeps reading the earlier ones.
pub trait Format {
    /// For messages: "plan", "timing history".
    const NAME: &'static str;
    /// What this release writes, and the newest that it reads.
    const VERSION: u32;
}

#[derive(Debug)]
pub enum Unreadable {
    /// A later release wrote it.
    Newer(Error),
    Damaged(Error),
}

impl From<Unreadable> for Error {
    fn from(why: Unreadable) -> Self {
        let (Unreadable::Newer(error) | Unreadable::Damaged(error)) = why;
        error
    }
}

#[derive(Serialize)]
struct Stamped<'a, T> {
    version: u32,
    #[serde(flatten)]
    body: &'a T,
}

#[derive(Deserialize)]
struct Stamp {
    version: u32,
}

/// One line of JSON.
pub fn encode<T: Format + Serialize>(body: &T) -> Vec<u8> {
    let mut bytes = serde_json::to_vec(&Stamped { version: T::VERSION, body }).expect("a record is a JSON object");
    bytes.push(b'\n');
    bytes
}

/// Whether `start` is how we begin such a record, in a version that this release reads.
pub fn is_current<T: Format>(start: &[u8]) -> bool {
    (1..=T::VERSION).any(|version| start.starts_with(format!("{{\"version\":{version},").as_bytes()))
}

pub fn decode<'a, T: Format + Deserialize<'a>>(bytes: &'a [u8], path: &Path) -> Result<T, Unreadable> {
    let damaged = |why: serde_json::Error| {
        Unreadable::Damaged(Error::at(path.display(), why.line(), format_args!("damaged {}: {why}", T::NAME)))
    };
    // The version comes first in what we write, which saves reading a large record twice.
    if !is_current::<T>(bytes) {
        let Stamp { version } = serde_json::from_slice(bytes).map_err(damaged)?;
        if version > T::VERSION {
            let message =
                format!("{path:?} is a {} of version {version}; this release reads up to {}", T::NAME, T::VERSION);
            return Err(Unreadable::Newer(Error::bad_input(message).hint("upgrade shardyard on this machine")));
        }
    }
    serde_json::from_slice(bytes).map_err(damaged)
}
