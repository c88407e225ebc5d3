//! The name of a package within its build.

use std::fmt::{self, Display};

use common::names::Name;

/// Which of a build's packages.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Slot {
    pub kind: Name,
    pub board: Name,
}

impl Display for Slot {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.kind, self.board)
    }
}
