//! What is shared out, and among how many.

use crate::Micros;

/// The risk of what is sure to fail.
pub const CERTAIN: u32 = 1_000_000_000;

/// What stays on one worker: a group, or a test alone.
#[derive(Clone, Copy, Debug)]
pub struct Unit {
    /// At least 1, so that tests too quick to measure are shared out by count.
    pub time: Micros,
    /// A shard, from 0.
    pub pin: Option<u32>,
    /// Setups are numbered from 0, with no gaps.
    pub setup: Option<u32>,
    /// Its place in the inventory. It decides the order inside a shard and nothing else.
    pub position: u32,
    /// How likely it is to fail, from 0 to [`CERTAIN`].
    pub risk: u32,
}

#[derive(Clone, Copy, Debug)]
pub struct Shape {
    pub shards: usize,
    pub workers: usize,
    pub setup_time: Micros,
}
