//! One end-to-end suite over the real binaries. `scripts/test` installs the tools that it needs.

mod bitstream_handoff;
mod cache_fetch;
mod cluster;
mod differential;
mod dist;
mod examples;
mod farm;
mod harness;
mod lsf_submit;
mod manual;
mod mounts;
mod nfs_lock;
mod orphan_reaper;
mod pipelines;
mod prune;
mod schedulers;
mod shard_plan;
mod slurm;
mod stored;
mod timing_merge;
