//! Whether two failures are the same: they ended alike, and their whole outputs say the same, but for times, dates,
//! addresses, seeds, hosts and temporary names.
//!
//! This is strict, because it excuses. [`crate::cause`] is loose, because it only folds failures for the eye.

mod paths;
#[cfg(test)]
mod tests;
mod this_machine;
mod times;
mod varying;

use common::digest::Hasher;
use serde::{Deserialize, Serialize};

pub use paths::Machine;
pub use this_machine::MACHINE;

/// Output is masked only once there is this much, so most passes cost nothing. A longer line is masked in pieces.
const BATCH: usize = 1 << 18;
/// Masking is slow, so what a stream prints after this much counts as it is.
const MOST_MASKED: usize = 32 << 20;

/// Equal for two failures that are the same. It is stored, so a change to the masks makes old failures look new.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Fingerprint(pub String);

/// All of one stream, in bounded memory. Two streams interleave by chance, so each has its own.
#[derive(Clone, Default)]
pub struct Printed {
    waiting: Vec<u8>,
    masked: Hasher,
    masked_bytes: usize,
}

impl Printed {
    /// A piece may end anywhere.
    pub fn push(&mut self, piece: &[u8], machine: &Machine) {
        self.waiting.extend_from_slice(piece);
        if self.waiting.len() >= BATCH {
            self.mask_whole_lines(machine);
        }
    }

    /// For a test that has not failed so far. Much output then counts as it is, which is quicker, and stricter.
    pub fn push_of_likely_pass(&mut self, piece: &[u8], machine: &Machine) {
        if self.waiting.len() + piece.len() >= BATCH {
            self.masked_bytes = MOST_MASKED;
        }
        self.push(piece, machine);
    }

    fn mask_whole_lines(&mut self, machine: &Machine) {
        let (mut rest, mut masked) = (&self.waiting[..], Vec::new());
        while self.masked_bytes + masked.len() < MOST_MASKED
            && let Some(length) = line_length(rest)
        {
            varying::push_masked(&rest[..length], machine, &mut masked);
            rest = &rest[length..];
        }
        self.masked.update(&masked);
        self.masked_bytes += masked.len();
        if self.masked_bytes >= MOST_MASKED {
            self.masked.update(std::mem::take(&mut rest));
        }
        self.waiting.drain(..self.waiting.len() - rest.len());
    }

    fn digest(mut self, machine: &Machine) -> String {
        self.waiting.push(b'\n');
        self.mask_whole_lines(machine);
        self.masked.hex()
    }
}

fn line_length(text: &[u8]) -> Option<usize> {
    let line_break = text.iter().take(BATCH).position(|&byte| byte == b'\n');
    line_break.map(|at| at + 1).or((text.len() >= BATCH).then_some(BATCH))
}

impl Fingerprint {
    /// `ending` says how the test ended, such as "exited with status 1". It is masked like the streams.
    pub fn of(ending: &str, streams: impl IntoIterator<Item = Printed>, machine: &Machine) -> Self {
        let ending = Printed { waiting: ending.into(), ..Printed::default() };
        Self::of_parts([ending].into_iter().chain(streams).map(|stream| stream.digest(machine)))
    }

    /// Of a failure that has two parts, if both are known.
    pub fn joined(first: Option<Self>, second: Option<Self>) -> Option<Self> {
        Some(Self::of_parts([first?.0, second?.0]))
    }

    fn of_parts(parts: impl IntoIterator<Item = String>) -> Self {
        let mut hasher = Hasher::default();
        parts.into_iter().for_each(|part| hasher.field(part.as_bytes()));
        Self(hasher.hex()[..32].to_owned())
    }
}
