//! What goes and what stays, and why. Pure.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use store::layout::Tree;
use store::packages::{Rank, Slot, newest_first};

use crate::policy::{DAY, Policy};

/// An unfinished build may be waiting in a queue.
pub const UNFINISHED_FOR: Duration = Duration::from_secs(30 * DAY.as_secs());
/// Nothing is written to a temporary file for this long while its writer lives.
pub const ABANDONED_AFTER: Duration = DAY;

/// Something that goes whole or not at all.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Item {
    /// `None` for what lies outside the trees.
    pub tree: Option<Tree>,
    /// From the root.
    pub path: PathBuf,
    /// Its last change or use, by the server's clock.
    pub modified: SystemTime,
    pub bytes: u64,
    pub what: What,
    /// The locks that users keep in it. To remove one that is held would let a second holder in.
    pub locks: Vec<PathBuf>,
    /// Whether it has a directory of our own that we can see into only by changing its mode.
    pub has_closed_dir: bool,
    /// Why it must stay whatever the policy says.
    pub guard: Option<Keep>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum What {
    /// `ready` are its whole packages, and `damaged` its others that have a marker.
    Build {
        rank: Rank,
        is_finished: bool,
        /// Whether it is of the branch that `fetch` takes by default.
        is_default: bool,
        ready: Vec<Slot>,
        damaged: Vec<Slot>,
    },
    /// `series` is an image's name without its version. A fill that was cut short is not whole.
    Entry {
        series: Option<String>,
        is_whole: bool,
    },
    /// What a writer left. It may still be at work, unless it is known to be dead.
    Temporary {
        is_writer_dead: bool,
    },
    /// Of a job that has ended. People may still want its logs, for as long as a build's.
    JobRecord,
    /// Needed by nobody.
    Leftover(Leftover),
    Unknown,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Leftover {
    Trash,
    Lock,
    /// For FINN's hardware job, to a build that is gone.
    Link,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Keep {
    InUse(String),
    Unrecognised,
    /// A symbolic link, or a mount at this path.
    Elsewhere(PathBuf),
    Unreadable(String),
    NewestPackage(Vec<Slot>),
    Unfinished,
    AmongNewest(usize),
    Recent(Duration),
    /// It was used or written to between the decision and the lock.
    Changed,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Remove {
    Expired { keep: usize, age: Duration },
    OverSize(u64),
    Temporary,
    JobRecord,
    Leftover(Leftover),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Decision {
    Keep(Keep),
    Remove(Remove),
}

impl Item {
    /// A time in the future counts as now.
    pub fn age(&self, now: SystemTime) -> Duration {
        now.duration_since(self.modified).unwrap_or_default()
    }
}

/// A decision for each item, by path. What lies in an item that goes is left out, since it goes with it.
pub fn decide(mut items: Vec<Item>, policy: &Policy, now: SystemTime) -> Vec<(Item, Decision)> {
    items.sort_by(|a, b| a.path.cmp(&b.path));
    let (mut places, mut newest_packages) = (vec![usize::MAX; items.len()], vec![Vec::new(); items.len()]);
    for series in series(&items) {
        (0..).zip(newest_first(series.clone(), |(_, rank)| rank)).for_each(|(place, (at, _))| places[at] = place);
        needed_packages(&items, &series).into_iter().for_each(|(at, slot)| newest_packages[at].push(slot));
    }
    let decisions = items.iter().zip(places).zip(newest_packages);
    let mut decisions: Vec<Decision> =
        decisions.map(|((item, place), slots)| by_age(item, place, slots, policy, now)).collect();
    for (&tree, rule) in &policy.rules {
        rule.max_size.inspect(|&limit| shrink(&items, &mut decisions, limit, |other| other == tree));
    }
    policy.max_size.inspect(|&limit| shrink(&items, &mut decisions, limit, Tree::is_cache));

    let mut decided: Vec<(Item, Decision)> = items.into_iter().zip(decisions).collect();
    decided.dedup_by(|(item, _), (above, decision)| {
        matches!(decision, Decision::Remove(_)) && item.path.starts_with(&above.path)
    });
    decided
}

/// The builds of each job in each tree, and the images of each name. Each is an index into `items`, with its rank.
fn series(items: &[Item]) -> Vec<Vec<(usize, Rank)>> {
    let mut all: BTreeMap<_, Vec<(usize, Rank)>> = BTreeMap::new();
    for (at, item) in items.iter().enumerate() {
        let (name, rank) = match &item.what {
            What::Build { rank, .. } => (None, rank.clone()),
            What::Entry { series: Some(name), .. } => {
                (Some(name), Rank { name: item.path.display().to_string(), created: item.modified })
            }
            _ => continue,
        };
        all.entry((item.path.parent(), name)).or_default().push((at, rank));
    }
    all.into_values().collect()
}

/// For each board, its newest whole package, and any damaged one that is newer: that is what `resolve` finds. So both
/// among all builds, and among those of the default branch.
fn needed_packages(items: &[Item], series: &[(usize, Rank)]) -> BTreeSet<(usize, Slot)> {
    let mut holders: BTreeMap<_, Vec<(usize, &Rank, bool)>> = BTreeMap::new();
    for (at, rank) in series {
        let What::Build { ready, damaged, is_default, .. } = &items[*at].what else { continue };
        for (slot, is_whole) in ready.iter().map(|slot| (slot, true)).chain(damaged.iter().map(|slot| (slot, false))) {
            for only_default in [false].into_iter().chain(is_default.then_some(true)) {
                holders.entry((slot, only_default)).or_default().push((*at, rank, is_whole));
            }
        }
    }
    let mut needed = BTreeSet::new();
    for ((slot, _), holders) in holders {
        let holders = newest_first(holders, |holder| holder.1);
        let through = holders.iter().position(|&(_, _, is_whole)| is_whole).unwrap_or(0);
        needed.extend(holders[..=through].iter().map(|&(at, ..)| (at, slot.clone())));
    }
    needed
}

/// `place` is 0 for the newest of a series.
fn by_age(item: &Item, place: usize, newest_packages: Vec<Slot>, policy: &Policy, now: SystemTime) -> Decision {
    let (age, logs_stay) = (item.age(now), policy.rules[&Tree::Builds].age);
    let keep = match (&item.guard, &item.what, item.tree.map(|tree| policy.rules[&tree])) {
        (Some(guard), ..) => guard.clone(),
        (_, What::Leftover(what), _) => return Decision::Remove(Remove::Leftover(*what)),
        (_, What::Temporary { is_writer_dead: false }, _) if age < ABANDONED_AFTER => Keep::Recent(ABANDONED_AFTER),
        (_, What::Temporary { .. }, _) => return Decision::Remove(Remove::Temporary),
        (_, What::Entry { is_whole: false, .. }, _) if age >= ABANDONED_AFTER => {
            return Decision::Remove(Remove::Temporary);
        }
        (_, What::JobRecord, _) if age < logs_stay => Keep::Recent(logs_stay),
        (_, What::JobRecord, _) => return Decision::Remove(Remove::JobRecord),
        (_, What::Unknown, _) | (_, _, None) => Keep::Unrecognised,
        _ if !newest_packages.is_empty() => Keep::NewestPackage(newest_packages),
        (_, _, Some(rule)) if place < rule.keep => Keep::AmongNewest(rule.keep),
        (_, What::Build { is_finished: false, .. }, _) if age < UNFINISHED_FOR => Keep::Unfinished,
        (_, _, Some(rule)) if age < rule.age => Keep::Recent(rule.age),
        (_, _, Some(rule)) => return Decision::Remove(Remove::Expired { keep: rule.keep, age: rule.age }),
    };
    Decision::Keep(keep)
}

/// The bytes of the entries that stay in the trees that `counts` accepts.
pub fn kept_bytes<'a>(decided: impl Iterator<Item = (&'a Item, &'a Decision)>, counts: impl Fn(Tree) -> bool) -> u64 {
    let stays = |(item, decision): &(&Item, &Decision)| {
        matches!(decision, Decision::Keep(_))
            && matches!(item.what, What::Entry { .. })
            && item.tree.is_some_and(&counts)
    };
    decided.filter(stays).fold(0, |sum, (item, _)| sum.saturating_add(item.bytes))
}

/// Takes the least recently used entries until the rest fit. The newest of a series go last.
fn shrink(items: &[Item], decisions: &mut [Decision], limit: u64, counts: impl Fn(Tree) -> bool) {
    let mut total = kept_bytes(items.iter().zip(&*decisions), &counts);
    let mut candidates: Vec<(bool, SystemTime, usize)> = Vec::new();
    for (at, item) in items.iter().enumerate().filter(|(_, item)| item.tree.is_some_and(&counts)) {
        if let (What::Entry { .. }, Decision::Keep(why @ (Keep::Recent(_) | Keep::AmongNewest(_)))) =
            (&item.what, &decisions[at])
        {
            candidates.push((matches!(why, Keep::AmongNewest(_)), item.modified, at));
        }
    }
    candidates.sort();
    for (_, _, at) in candidates {
        if total <= limit {
            break;
        }
        total = total.saturating_sub(items[at].bytes);
        decisions[at] = Decision::Remove(Remove::OverSize(limit));
    }
}

/// Packages that must be read to their end before `decided` is carried out: each is the only whole one that a board
/// keeps, while the board loses others. The default branch counts apart from the rest.
pub fn last_packages(decided: &[(Item, Decision)]) -> Vec<(&Path, &Slot)> {
    let mut boards: BTreeMap<_, (Vec<&Path>, bool)> = BTreeMap::new();
    for (item, decision) in decided {
        let What::Build { ready, is_default, .. } = &item.what else { continue };
        for slot in ready {
            let (kept, loses_one) = boards.entry((item.path.parent(), slot, is_default)).or_default();
            match decision {
                Decision::Keep(_) => kept.push(&item.path),
                Decision::Remove(_) => *loses_one = true,
            }
        }
    }
    let last = boards.into_iter().filter(|(_, (kept, loses_one))| *loses_one && kept.len() == 1);
    last.map(|((_, slot, _), (kept, _))| (kept[0], slot)).collect()
}
