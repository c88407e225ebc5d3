//! What the cache holds, for `list`, `verify` and `prune`.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use common::{Error, IoContext, Result, names};
use sys::dir;
use sys::remove::{Inside, Survey};

use super::{CacheEntry, Fault, Key, Kind, Record, Tree, repository};
use crate::Root;
use crate::layout::DAMAGED;

/// One directory that is surely ours. It goes whole or not at all, under the `in_use` lock of `relative`.
#[derive(Debug)]
pub struct Item {
    pub tree: Tree,
    pub relative: PathBuf,
    pub label: String,
    /// By the server's clock.
    pub last_used: SystemTime,
    pub bytes: u64,
    pub inside: Inside,
    /// Whether this was set aside as damaged.
    pub is_set_aside: bool,
    /// `Ok(None)` for an unfinished fill, an agent's directory, and what was set aside.
    pub record: Result<Option<Record>, Fault>,
}

impl Item {
    /// For a whole image, its name without the version.
    pub fn repository(&self) -> Option<&str> {
        let record = self.record.as_ref().ok()?.as_ref()?;
        matches!(record.kind, Kind::Image { .. }).then(|| repository(&record.key))
    }
}

impl Key {
    /// This key's entries under `root`, whatever their source, with those that are being filled.
    pub fn newest_first(&self, root: &Root) -> Vec<Self> {
        let names = dir::list(&root.path().join(dir::parent(self.relative()))).unwrap_or_default();
        let mut found = Vec::from_iter(names.iter().filter_map(|name| self.sibling(name.to_str()?)));
        found.sort_by_cached_key(|key| std::cmp::Reverse(CacheEntry::at(root, key.relative()).stored_at()));
        found
    }
}

/// The items of all three trees.
pub fn inventory(root: &Root) -> Result<Vec<Item>> {
    Tree::ALL.into_iter().try_fold(Vec::new(), |mut all, tree| {
        all.extend(items(root, tree)?);
        Ok(all)
    })
}

/// The items of one tree, by name.
pub fn items(root: &Root, tree: Tree) -> Result<Vec<Item>> {
    let top = root.path().join(tree.name());
    let names = if top.is_file() { Vec::new() } else { dir::list(&top).on("list", &top)? };
    names.iter().filter_map(|name| item(root, &Path::new(tree.name()).join(name)).transpose()).collect()
}

/// One item as the server has it now; `None` if it is gone or not ours.
pub fn item(root: &Root, relative: &Path) -> Result<Option<Item>> {
    let Some((tree, readable, is_set_aside)) = recognise(relative) else { return Ok(None) };
    let entry = CacheEntry::at(root, relative);
    // Opening them makes an NFS client fetch the name and the time of last use again.
    dir::refresh(dir::parent(entry.dir()));
    dir::refresh(entry.dir());
    let looked = fs::symlink_metadata(entry.dir()).and_then(|found| match found.is_dir() {
        true => Ok(Some((found.modified()?, sys::remove::survey(entry.dir())?))),
        false => Ok(None),
    });
    let (stamped, Survey { bytes, modified, inside }) = match looked {
        Ok(Some(looked)) => looked,
        Err(why) if !dir::is_absent(&why) => return Err(Error::io("look at", entry.dir(), why)),
        _ => return Ok(None),
    };
    // A tool may have been told an agent's directory once, and have written there ever since.
    let last_used = if tree == Tree::Agents { modified } else { stamped };
    let record = if is_set_aside || tree == Tree::Agents { Ok(None) } else { entry.look() };
    let label = if let Ok(Some(record)) = &record { record.key.clone() } else { readable.to_owned() };
    Ok(Some(Item { tree, relative: relative.to_owned(), label, last_used, bytes, inside, is_set_aside, record }))
}

fn recognise(relative: &Path) -> Option<(Tree, &str, bool)> {
    let (tree, name) = relative.to_str()?.split_once('/')?;
    let tree = Tree::ALL.into_iter().find(|known| known.name() == tree)?;
    let stem = name.strip_suffix(DAMAGED).unwrap_or(name);
    let (readable, _) = stem.split_once('+').filter(|_| names::is_component(stem))?;
    Some((tree, readable, stem != name))
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    #[test]
    fn entries_are_listed_and_other_peoples_files_are_not() {
        let top = tempfile::tempdir().unwrap();
        let root = Root::at(top.path()).unwrap();
        let key = Key::new(Tree::Images, "host:1/soc:ci", &["1"]);
        let entry = CacheEntry::at(&root, key.relative());
        for _ in 0..2 {
            entry.set_aside().unwrap();
            let mut writer = entry.writer().unwrap();
            writer.write_all(&[0; 5000]).unwrap();
            writer.publish(key.label(), Kind::Image { id: "1".to_owned() }, sys::readers::Readers::All).unwrap();
        }
        for theirs in ["cache/pip", "images/c++", "agents/007/files"] {
            fs::create_dir_all(top.path().join(theirs)).unwrap();
        }
        std::os::unix::fs::symlink("pip", top.path().join(Key::new(Tree::Cache, "link", &[]).relative())).unwrap();

        let found = inventory(&root).unwrap();
        let seen: Vec<_> = found.iter().map(|item| (item.repository(), item.is_set_aside, item.bytes / 1000)).collect();
        assert_eq!(seen, [(Some("host:1/soc"), false, 5), (None, true, 5)]);
    }
}
