//! The promises of lsf-submit and orphan-reaper, each on the double of LSF and on real Slurm.

mod abort;
mod faults;
mod reaper;
mod remembered;
mod reuse;
mod same;
mod slurm_only;
mod unknown_forms;
