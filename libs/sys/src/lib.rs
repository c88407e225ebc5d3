//! The system layer. No other crate uses `nix`, `fs2`, `signal-hook` or `unsafe`.

pub mod atomic;
pub mod bell;
pub mod child;
pub mod clock;
pub mod dir;
pub mod handle;
pub mod host;
pub mod limits;
pub mod memory;
pub mod pipe;
pub mod place;
pub mod pool;
pub mod process;
pub mod readers;
pub mod remove;
pub mod signal;
mod temp_name;
pub mod watch;
