//! `min_free`.

use common::{Error, Exit, Result, units};

/// Fails if the working directory is known to have less than `least` bytes free.
pub fn require(least: Option<u64>) -> Result<()> {
    let free = sys::dir::free_bytes(".".as_ref()).ok();
    let Some((free, least)) = free.zip(least).filter(|(free, least)| free < least) else { return Ok(()) };
    let (free, least) = (units::show_size(free), units::show_size(least));
    let message = format!("the working directory has {free} free, and min_free is {least}");
    Err(Error::new(Exit::Io, message).hint("free some space on this machine, or lower min_free"))
}
