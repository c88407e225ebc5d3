//! A second tag for each recently used image: `localhost/shardyard-kept:<name>.<id in the cache>.<number>`.
//!
//! Docker's containerd store deletes an image when a build takes its last tag, so this one keeps a printed id alive. It
//! also says which image an entry became in a store that gives other ids. The numbers give the order of use. All of it
//! lies in the engine, so every caller of that engine sees it, and no clock is needed.

use std::cmp::Reverse;
use std::collections::HashMap;

use common::Result;
use store::cache::repository;

use crate::engine::{Engine, Id};

const REPOSITORY: &str = "localhost/shardyard-kept";
const MOST_OF_ONE_NAME: usize = 8;
const MOST_IN_ALL: usize = 64;

#[derive(Clone)]
struct Kept {
    name: String,
    /// The start of the id that the cache's record has.
    cached: String,
    number: u64,
    /// The id in this engine.
    image: Id,
}

impl Kept {
    fn parse(version: &str, image: Id) -> Option<Self> {
        let (rest, number) = version.rsplit_once('.')?;
        let (name, cached) = rest.rsplit_once('.')?;
        Some(Self { name: name.to_owned(), cached: cached.to_owned(), number: number.parse().ok()?, image })
    }

    fn tag(&self) -> String {
        format!("{REPOSITORY}:{}.{}.{}", self.name, self.cached, self.number)
    }
}

// A version has at most 128 characters, so both parts are cut short.
fn start_of(id: &Id) -> String {
    id.bare().chars().take(32).collect()
}

fn name_of(tag: &str) -> String {
    repository(tag).rsplit('/').next().unwrap_or_default().chars().take(64).collect()
}

fn newest_first(engine: Engine) -> Result<Vec<Kept>> {
    let versions = engine.versions(REPOSITORY)?;
    let mut all: Vec<Kept> = versions.into_iter().filter_map(|(version, id)| Kept::parse(&version, id)).collect();
    all.sort_by_key(|kept| Reverse(kept.number));
    Ok(all)
}

/// The image that the cache's image `cached` became in this engine, if it is kept.
pub fn find(engine: Engine, cached: &Id) -> Option<Id> {
    let start = start_of(cached);
    newest_first(engine).ok()?.into_iter().find(|kept| kept.cached == start).map(|kept| kept.image)
}

/// Makes `image` the most recently used one of `tag`'s name, and releases those past the limits. `cached` is its id in
/// the cache, where that is known. An engine that cannot list its tags gets none, since none could be released.
pub fn keep(engine: Engine, tag: &str, image: &Id, cached: Option<&Id>) -> Result<()> {
    let (mut all, name) = (newest_first(engine)?, name_of(tag));
    let known = || all.iter().find(|kept| kept.image == *image).map(|kept| kept.cached.clone());
    let cached = cached.map(start_of).or_else(known).unwrap_or_else(|| start_of(image));
    if !all.first().is_some_and(|last| last.name == name && last.cached == cached && last.image == *image) {
        let number = all.first().map_or(1, |last| last.number.saturating_add(1));
        all.insert(0, Kept { name, cached, number, image: image.clone() });
        engine.tag(image, &all[0].tag())?;
    }
    for kept in surplus(&all) {
        // A container uses it, or another caller came first. The next call tries again.
        if let Err(error) = engine.release(&kept.image, &kept.tag()) {
            log::debug!("{error}");
        }
    }
    Ok(())
}

/// The tags that a newer one repeats, or that are past a limit.
fn surplus(newest_first: &[Kept]) -> Vec<&Kept> {
    let mut staying: HashMap<&str, Vec<&Kept>> = HashMap::new();
    let mut surplus = Vec::new();
    for (seen, kept) in newest_first.iter().enumerate() {
        let of_name = staying.entry(&kept.name).or_default();
        let is_repeated = of_name.iter().any(|newer| newer.cached == kept.cached && newer.image == kept.image);
        if is_repeated || of_name.len() >= MOST_OF_ONE_NAME || seen - surplus.len() >= MOST_IN_ALL {
            surplus.push(kept);
        } else {
            of_name.push(kept);
        }
    }
    surplus
}

#[cfg(test)]
mod tests {
    use super::*;

    fn surplus_among(versions: impl Iterator<Item = String>) -> Vec<u64> {
        let all: Vec<Kept> = versions.map(|it| Kept::parse(&it, Id::parse("a").unwrap()).unwrap()).collect();
        surplus(&all).iter().map(|kept| kept.number).collect()
    }

    #[test]
    fn the_oldest_go_past_either_limit_and_a_repeat_takes_no_place() {
        assert_eq!(surplus_among((1..=10).rev().map(|n| format!("soc.v1.{n}.{n}"))), [2, 1]);
        assert_eq!(surplus_among((1..=66).rev().map(|n| format!("soc{n}.a.{n}"))), [2, 1]);
        assert_eq!(surplus_among((1..=9).rev().map(|n| format!("soc.{}.{n}", n.min(8)))), [8]);
    }
}
