//! Every path and record under the root.

pub mod record;
mod root;

pub use root::Root;
