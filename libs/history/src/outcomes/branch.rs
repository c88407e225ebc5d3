//! What a build was started for, and whether that is the trunk.

use common::revision::{RefKind, Revision};
use serde::{Deserialize, Serialize};

/// A branch, a tag and a pull request of one name are three. All builds with no known branch share one.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Branch {
    pub name: Option<String>,
    pub kind: RefKind,
}

impl Branch {
    pub fn of(revision: &Revision) -> Self {
        Self { name: revision.branch.clone(), kind: revision.kind }
    }

    pub fn named(name: &str) -> Self {
        Self { name: Some(name.to_owned()), kind: RefKind::Branch }
    }

    /// `trunk` is the configuration's key. A pull request, a tag or an unknown branch is never the trunk.
    pub fn is_trunk(&self, trunk: Option<&str>) -> bool {
        let is_named_so = |name: &str| trunk.map_or(matches!(name, "main" | "master"), |trunk| name == trunk);
        self.kind == RefKind::Branch && self.name.as_deref().is_some_and(is_named_so)
    }
}
