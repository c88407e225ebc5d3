//! Every path and record under the root.

pub mod builds;
pub mod cache;
pub mod in_use;
pub mod jobs;
pub mod record;
mod root;
pub mod unpack;

pub use root::Root;
