//! How each runner lists tests and runs them, and what its reports say.

pub mod junit;
pub mod matching;
