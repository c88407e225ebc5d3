//! Times are kept in whole microseconds.

use results::LONGEST_SECONDS;

pub(crate) const LONGEST_MICROS: u64 = LONGEST_SECONDS as u64 * 1_000_000;

pub(crate) fn micros(seconds: f64) -> u64 {
    (seconds * 1e6 + 0.5) as u64
}
