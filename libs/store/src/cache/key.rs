//! Which entry is meant, and the name of its directory.
//!
//! The name ends in the key's digest. For an entry that a URL or a command made, the second half of that is the source's
//! digest instead, so the entries of one key are found by the start of their names.

use std::path::PathBuf;

use common::digest::Hasher;
use common::names;
use serde::Serialize;

use crate::layout;

/// How many digits at the end of a name tell one source from another.
const SOURCE_DIGITS: usize = 16;
const LONGEST_LABEL: usize = 500;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Tree {
    Cache,
    Images,
    Agents,
}

impl Tree {
    pub const ALL: [Self; 3] = [Self::Cache, Self::Images, Self::Agents];

    /// Its directory under the root.
    pub fn name(self) -> &'static str {
        match self {
            Self::Cache => layout::CACHE,
            Self::Images => layout::IMAGES,
            Self::Agents => layout::AGENTS,
        }
    }
}

/// Which entry, under any root.
#[derive(Clone, Debug)]
pub struct Key {
    label: String,
    relative: PathBuf,
}

impl Key {
    /// The entry for `parts`, which may be any text and are stored only as a digest. `label` is what people see.
    pub fn new(tree: Tree, label: &str, parts: &[&str]) -> Self {
        let mut hasher = Hasher::default();
        parts.iter().for_each(|part| hasher.field(part.as_bytes()));
        let label: String = label.chars().take(LONGEST_LABEL).collect();
        let component = names::component(&label);
        let readable: String = component.chars().take_while(|&c| c != '+').take(64).collect();
        Self { label, relative: [tree.name(), &format!("{readable}+{}", &hasher.hex()[..32])].iter().collect() }
    }

    /// The entry that `source` makes for this key. It too is stored only as a digest.
    pub fn made_by(&self, source: &[Vec<u8>]) -> Self {
        let mut hasher = Hasher::default();
        source.iter().for_each(|part| hasher.field(part));
        self.ending_in(&hasher.hex()[..SOURCE_DIGITS])
    }

    /// The entry of the same key that has this name, if it is one.
    pub(super) fn sibling(&self, name: &str) -> Option<Self> {
        let end = name.strip_prefix(self.start_of_name())?;
        (end.len() == SOURCE_DIGITS).then(|| self.ending_in(end))
    }

    fn ending_in(&self, end: &str) -> Self {
        Self { label: self.label.clone(), relative: self.relative.with_file_name([self.start_of_name(), end].concat()) }
    }

    fn start_of_name(&self) -> &str {
        let name = self.relative.file_name().and_then(|name| name.to_str()).expect("the name is text");
        &name[..name.len() - SOURCE_DIGITS]
    }

    pub fn label(&self) -> &str {
        &self.label
    }

    /// The entry's directory, from the root.
    pub fn relative(&self) -> &std::path::Path {
        &self.relative
    }
}

/// An image's name without its version: `host:5000/soc` for `host:5000/soc:ci`.
pub fn repository(tag: &str) -> &str {
    tag.rsplit_once(':').filter(|(_, version)| !version.contains('/')).map_or(tag, |(repository, _)| repository)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_keeps_its_directory_for_ever() {
        let key = Key::new(Tree::Cache, "../tools v2", &["../tools v2"]);
        assert_eq!(key.relative().to_str(), Some("cache/tools_v2+58f650e68df5850e10509910a136eeb6"));
    }

    #[test]
    fn a_port_is_not_a_version() {
        assert_eq!(["soc", "soc:ci", "h:1/soc", "h:1/soc:ci"].map(repository), ["soc", "soc", "h:1/soc", "h:1/soc"]);
    }
}
