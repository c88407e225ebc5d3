//! lsf-submit, against the double of LSF.

mod abort;
mod faults;
mod hooks;
mod reports;
mod same;
mod shims;
mod sites;
mod submission;
