//! Batch schedulers behind one trait, [`Scheduler`]. Programs call them through a [`Client`].

mod client;
mod command;
mod interface;
mod job;
mod lsf;
mod release;
mod request;
mod slurm;

pub use client::Client;
pub use interface::{Description, HookCall, Scheduler};
pub use job::{Cause, Ending, JobId, JobName, ListedJob, State};
pub use request::{Force, KillAnswer, Request, SubmitAnswer};

/// Every scheduler.
pub const ALL: &[&dyn Scheduler] = &[&lsf::Lsf, &slurm::Slurm];

/// The one that `--mode auto` looks for.
pub const DEFAULT: &dyn Scheduler = &lsf::Lsf;

/// The scheduler with this [`Description::key`].
pub fn named(key: &str) -> Option<&'static dyn Scheduler> {
    ALL.iter().copied().find(|scheduler| scheduler.description().key == key)
}
