//! The inputs that tests have passed and failed on, and whether a pass still holds.

mod lookup;
mod record;
mod subject;
mod table;
#[cfg(test)]
mod tests;

pub use lookup::{Lookup, Standing};
pub use record::{Record, Trial};
pub use subject::{Subject, settings_of};
pub use table::{Input, SetId, Table};
