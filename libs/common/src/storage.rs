//! Waiting for shared storage that is away.

use std::time::{Duration, Instant};

use crate::error::Result;
use crate::exit::Exit;
use crate::settings;

const RETRY_EVERY: Duration = Duration::from_millis(400);

/// Tries `step` until the storage is back, for as long as a lease lasts: hours of work may hang on one write.
pub fn persist<T>(mut step: impl FnMut() -> Result<T>) -> Result<T> {
    let (began, mut has_warned) = (Instant::now(), false);
    loop {
        let error = match step() {
            Err(error) if matches!(error.exit, Exit::Io | Exit::NotFound | Exit::Unavailable) => error,
            other => return other,
        };
        if began.elapsed() >= settings::lease(None)? || sys::signal::received().is_some() {
            return Err(error);
        }
        if !std::mem::replace(&mut has_warned, true) {
            log::warn!("{error}; waiting for the storage");
        }
        sys::signal::sleep(RETRY_EVERY);
    }
}
