//! Which sources a plan or a result is of, and when two of those count as one. Pure: [`crate::checkout`] looks.

use serde::{Deserialize, Serialize};

/// Git's own shortest abbreviation.
const SHORTEST_HASH: usize = 7;
const SHOWN_HASH: usize = 12;

/// Every part may be unknown, as all are in what version 1 of a format stored.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Revision {
    pub commit: Option<String>,
    /// Whether `SHARDYARD_COMMIT` gave the commit.
    pub is_stated: bool,
    /// Git's hash of the commit's content.
    pub tree: Option<String>,
    /// Or the tag's name.
    pub branch: Option<String>,
    pub kind: RefKind,
    /// Whether tracked files differed from the commit's. It is looked at only in a known build.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub has_edits: bool,
    /// Only in a plan: as [`crate::checkout::digest_of_edits`].
    #[serde(skip_serializing_if = "Option::is_none")]
    pub edits: Option<String>,
}

/// What a build was started for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum RefKind {
    #[default]
    Branch,
    Tag,
    /// Also any other commit than the one that the CI system started the build for.
    PullRequest,
}

impl Revision {
    /// Whether these sources are known to be others than `recorded`. Equal trees count as one commit, since Jenkins
    /// merges a pull request anew in each workspace; but a commit that the user states is taken as it is.
    pub fn differs_from(&self, recorded: &Self) -> bool {
        let Some((own, other)) = self.commit.as_deref().zip(recorded.commit.as_deref()) else { return false };
        let has_same_tree = !self.is_stated && self.tree.is_some() && self.tree == recorded.tree;
        !has_same_tree && !names_one_commit(own, other)
    }

    /// Whether a plan was made from other files than its commit's, in a known build or outside one.
    pub fn is_edited(&self) -> bool {
        self.has_edits || self.edits.as_ref().is_some_and(|edits| !crate::digest::of(b"").starts_with(edits))
    }

    /// The commit for people.
    pub fn short_commit(&self) -> &str {
        self.commit.as_deref().map_or("unknown", short)
    }
}

/// A hash, abbreviated; any other text as it is.
pub fn short(commit: &str) -> &str {
    if is_hash(commit) { &commit[..commit.len().min(SHOWN_HASH)] } else { commit }
}

pub fn is_hash(text: &str) -> bool {
    text.len() >= SHORTEST_HASH && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

/// Only a whole hash has abbreviations: the change numbers 1234567 and 12345678 are two.
pub fn names_one_commit(a: &str, b: &str) -> bool {
    let abbreviates = |short: &str, whole: &str| is_hash(short) && whole.len() >= 40 && whole.starts_with(short);
    a == b || abbreviates(a, b) || abbreviates(b, a)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn checkout(commit: &str, tree: &str) -> Revision {
        let known = |text: &str| (!text.is_empty()).then(|| text.to_owned());
        Revision { commit: known(commit), tree: known(tree), ..Revision::default() }
    }

    fn stated(commit: &str, tree: &str) -> Revision {
        Revision { is_stated: true, ..checkout(commit, tree) }
    }

    #[test]
    fn trees_decide_unless_the_user_states_a_commit() {
        assert!(checkout("a", "1").differs_from(&checkout("b", "2")));
        assert!(checkout("a", "").differs_from(&checkout("b", "")));
        assert!(!checkout("a", "1").differs_from(&checkout("b", "1")));
        assert!(!checkout("a", "1").differs_from(&stated("v2", "1")));
        assert!(stated("a", "1").differs_from(&checkout("b", "1")));
        assert!(!stated("b", "1").differs_from(&checkout("b", "2")));
    }

    #[test]
    fn an_unknown_commit_is_never_compared() {
        assert!(
            !checkout("", "").differs_from(&checkout("b", "2")) && !stated("a", "").differs_from(&checkout("", ""))
        );
    }

    #[test]
    fn only_a_whole_hash_may_be_abbreviated() {
        assert!(!stated("abababa", "").differs_from(&checkout(&"ab".repeat(20), "")));
        assert!(stated("1234567", "").differs_from(&stated("12345678", "")));
    }
}
