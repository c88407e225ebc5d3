//! One end-to-end suite over the real binaries. `scripts/test` installs the tools that it needs.

mod cache_fetch;
mod harness;
mod farm;
mod lsf_submit;
