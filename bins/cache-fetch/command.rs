//! The user's command that makes what a key lacks.

use std::ffi::OsString;
use std::path::Path;

use common::{Error, Exit, Result};
use store::cache::Key;
use sys::child::Spec;

/// Runs `words` to make `key`. If it fails, its status becomes ours.
pub fn make(words: &[OsString], key: &Key, out: &Path, adjust: impl FnOnce(Spec) -> Spec) -> Result<()> {
    let spec = Spec::of_words(words).ok_or_else(|| Error::usage("there is no command after --"))?;
    log::info!("{:?} is not cached; running {:?}", key.label(), words[0]);
    let spec = adjust(spec.env("SHARDYARD_OUT", out));
    let status = spec.spawn().map_err(|why| Error::spawn(&words[0], why))?.wait();
    // A command that catches TERM may exit 0 with half of its work done.
    match sys::signal::received().map_or(status.into(), Exit::Signal) {
        Exit::Done => Ok(()),
        exit => Err(Error::new(exit, format!("{:?} failed with status {}; nothing was cached", words[0], exit.code()))),
    }
}
