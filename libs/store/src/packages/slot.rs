//! The name of a package within its build.

use std::fmt::{self, Display};

use common::names::Name;

/// Which of a build's packages.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Slot {
    pub kind: Name,
    pub board: Name,
}

impl Slot {
    /// With no kind, the kind is `default`.
    pub fn new(kind: Option<Name>, board: Name) -> Self {
        Self { kind: kind.unwrap_or_else(|| "default".parse().expect("it is a plain name")), board }
    }
}

impl Display for Slot {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.kind, self.board)
    }
}
