//! Which entry is meant, and the name of its directory.

use std::path::PathBuf;

use common::digest::Hasher;
use common::names;
use serde::Serialize;

use crate::layout;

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
