//! Which of a key's entries is meant, when the caller names no source or knows the digest.

use common::Result;
use store::cache::locks::{self, Patience};
use store::cache::tiers::Tier;
use store::cache::{CacheEntry, Key, Kind};

/// The key's entries of every source, newest first, and those of the shared tier before the others.
fn all<'a>(tiers: &'a [Tier], key: &'a Key) -> impl Iterator<Item = (&'a Tier, Key)> {
    tiers.iter().flat_map(|tier| key.newest_first(&tier.root).into_iter().map(move |found| (tier, found)))
}

/// The newest entry, after waiting for one that is being filled; `key` itself if there is none.
pub fn newest(tiers: &[Tier], key: &Key, patience: Patience) -> Result<Key> {
    for (tier, found) in all(tiers, key) {
        let entry = CacheEntry::at(&tier.root, found.relative());
        let is_empty = || matches!(entry.look(), Ok(None));
        if is_empty()
            && let Err(error) = locks::shared(&entry, patience)
            && locks::is_final(error.exit)
        {
            return Err(error);
        }
        if !is_empty() {
            return Ok(found);
        }
    }
    Ok(key.clone())
}

/// An entry that is the file with this digest. Where it came from then makes no difference.
pub fn with_digest(tiers: &[Tier], key: &Key, sha256: &str) -> Option<Key> {
    let has_it = |(tier, found): &(&Tier, Key)| {
        let record = CacheEntry::at(&tier.root, found.relative()).look().ok().flatten();
        record.is_some_and(|record| matches!(record.kind, Kind::File { .. }) && record.sha256 == sha256)
    };
    all(tiers, key).find(has_it).map(|(_, found)| found)
}
