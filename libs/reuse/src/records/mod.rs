//! The inputs that tasks have passed and failed on, and whether a pass still holds. Pure.

mod left;
mod lookup;
mod record;
mod subject;
mod table;
#[cfg(test)]
mod tests;

pub use left::{Left, LeftPath};
pub use lookup::{Question, Standing, standings};
pub use record::{Record, Trial, Unrecorded};
pub use subject::{SEED, Subject, WORKING_DIRECTORY, keys_of};
pub use table::{Copied, InputId, SetId, Table};
