//! Every path and record under the root.
//!
//! [`cache`], [`packages`] and [`jobs`] use nothing of [`builds`]: what packages need to know of one is in [`planned`].

pub mod builds;
pub mod cache;
pub mod carried;
pub mod desk;
pub mod history;
pub mod in_use;
pub mod jobs;
pub mod layout;
pub mod metrics;
pub mod outcomes;
pub mod packages;
pub mod planned;
pub mod record;
pub mod reports;
mod root;
mod shared_file;
pub mod sparse;
pub mod trash;
pub mod unpack;

pub use root::{Root, check_dest};
