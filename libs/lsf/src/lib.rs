//! bsub, bjobs, bkill and bhist, with the flags that both IBM LSF 10 and volclava accept, and their parsers.
//!
//! A status says little: 255 stands for lasting faults, passing ones, and answers that are partly good. So the words
//! decide, and words that we do not know decide nothing.

mod bhist;
mod bjobs;
mod bkill;
mod bsub;
mod client;
mod job;
mod memory;

pub use bhist::{Cause, Ending};
pub use bjobs::Row;
pub use bkill::{Force, Killed};
pub use bsub::{Request, Submitted};
pub use client::{Client, SET_FOR_CLIENTS};
pub use job::{JobId, JobName, State};
