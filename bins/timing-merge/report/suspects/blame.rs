//! Which commits changed what a task read. Pure.

use std::collections::{BTreeMap, BTreeSet};

use reuse::hindsight::{Aspect, Comparison, Contrast};

use super::repository::{Between, Change, Repository};

/// By commit, the paths that it changed, from the working directory `dir`.
pub type Blamed = BTreeMap<usize, BTreeSet<String>>;

/// `None` if a commit that is not among them might be to blame.
pub fn blame(contrast: &Contrast, dir: &str, between: &Between, repository: &Repository) -> Option<Blamed> {
    let configurations = directories_of(dir).chain([dir]).filter(|_| contrast.is_reconfigured);
    let configurations =
        configurations.map(|dir| (joined(dir, plan::config::FILE_NAME), Aspect::Content, Comparison::Alike));
    let readings = contrast.readings.iter().map(|it| (joined(dir, it.name), it.aspect, it.comparison));
    let (mut blamed, mut is_reconfigured) = (Blamed::new(), false);
    for (path, aspect, comparison) in readings.chain(configurations) {
        // It is in an outer checkout, of whose commits nothing is known.
        let Some(path) = path else {
            (comparison == Comparison::Alike).then_some(())?;
            continue;
        };
        let mut is_changed = false;
        for change in changes_to(&path, aspect, repository) {
            if between.only_of_pass.contains(&change.commit) {
                return None;
            } else if between.since_pass.contains(&change.commit) {
                blamed.entry(change.commit).or_default().insert(relative(&change.path, dir));
                is_changed = true;
            }
        }
        is_reconfigured |= is_changed && path.ends_with(plan::config::FILE_NAME);
        let is_tracked = || {
            repository.tracked.contains_key(&path) || directories_of(&path).any(|it| repository.submodules.contains(it))
        };
        // What git does not have was made by something that nobody watched, from any source.
        match comparison {
            Comparison::Differs if !is_changed => return None,
            Comparison::Unknown if !is_changed && !is_tracked() => return None,
            _ => {}
        }
    }
    (is_reconfigured || !contrast.is_reconfigured).then_some(blamed)
}

fn changes_to<'r>(path: &str, aspect: Aspect, repository: &'r Repository) -> Vec<&'r Change> {
    let at = |places: Option<&'r Vec<usize>>| places.into_iter().flatten().map(|&at| &repository.changes[at]);
    let matters =
        |it: &&Change| it.is_of_presence || aspect == Aspect::Content || (it.is_submodule && aspect == Aspect::Entries);
    let own = at(repository.of_path.get(path)).filter(matters);
    let entries = at(repository.in_directory.get(path)).filter(|it| aspect == Aspect::Entries && it.is_of_presence);
    // A submodule or a link on the way to it.
    let above = directories_of(path).flat_map(|dir| at(repository.of_path.get(dir))).filter(|it| !it.is_directory);
    own.chain(entries).chain(above).collect()
}

/// Those that hold `path`, from the top, which is the empty text.
fn directories_of(path: &str) -> impl Iterator<Item = &str> {
    [""].into_iter().chain(path.match_indices('/').map(|(at, _)| &path[..at]))
}

/// `None` if it leads above the top.
pub fn joined(dir: &str, name: &str) -> Option<String> {
    let mut parts = Vec::new();
    for part in dir.split('/').chain(name.split('/')) {
        match part {
            "" | "." => {}
            ".." => _ = parts.pop()?,
            _ => parts.push(part),
        }
    }
    Some(parts.join("/"))
}

fn relative(path: &str, dir: &str) -> String {
    let dirs = || dir.split('/').filter(|it| !it.is_empty());
    let shared = path.split('/').zip(dirs()).take_while(|(a, b)| a == b).count();
    let parts = Vec::from_iter(dirs().skip(shared).map(|_| "..").chain(path.split('/').skip(shared)));
    if parts.is_empty() { ".".to_owned() } else { parts.join("/") }
}
