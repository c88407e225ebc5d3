//! `update --save` and `restore`: the history of a pipeline with no root. [`store::carried`] says how it travels.

mod lesson;
pub mod restore;
mod save;

pub use save::save;
