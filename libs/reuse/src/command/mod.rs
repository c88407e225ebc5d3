//! A lone command that is remembered, as `cache-fetch run` has it. `lookup` finds a run to put back, `turn` lets one of
//! many callers run it, and `watched` does that.
//!
//! Inside a watched task all of this is aside, but for the command itself, or else a look at its inputs and the moving
//! of its files into place. So the task has the same inputs, hit or miss.

mod lookup;
mod remembered;
mod turn;
mod watched;

pub use self::remembered::{Command, NO_REUSE};
