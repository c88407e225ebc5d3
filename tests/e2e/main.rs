//! One end-to-end suite over the real binaries. `scripts/test` installs the tools that it needs.

mod bitstream_handoff;
mod cache_fetch;
mod farm;
mod harness;
mod lsf_submit;
mod mounts;
mod nfs_lock;
mod orphan_reaper;
mod prune;
