//! lsf-submit, in what is particular to LSF. `schedulers` has the rest.

mod abort;
mod faults;
mod hooks;
mod reports;
mod shims;
mod sites;
mod submission;
