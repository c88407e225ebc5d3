//! The history of a pipeline with no root, which travels in the CI system's cache.
//!
//! `timing-merge update --save` adds a *lesson*, all that one build of the trunk teaches, to a [`Pack`] in the cached
//! directory. `timing-merge restore` takes the lessons in their order into a root inside the build's directory. That
//! travels with the plan, and is only read.

pub mod dir;
mod pack;
pub mod signature;

pub use pack::{Item, Kind, MOST_OUTPUT_BYTES, Pack};
