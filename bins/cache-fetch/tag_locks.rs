//! The locks at an image's tag. They come before those of its entry.

use std::collections::BTreeSet;

use common::{Error, Result};
use lease::{Held, Lock, Mode};
use store::cache::locks::{Patience, is_final};
use store::cache::tiers::{self, Tier};
use store::{Root, in_use, layout};

use crate::engine::Identity;

/// Locks at a tag. Each container brings a new host name, so the last caller to leave removes their directories.
#[derive(Default)]
pub struct Turn {
    held: Vec<(Held, Lock)>,
    /// Why no root gave a lock, if none did.
    pub failure: Option<Error>,
}

impl Drop for Turn {
    fn drop(&mut self) {
        for (held, lock) in self.held.drain(..).rev() {
            drop(held);
            lock.retire();
        }
    }
}

/// The turn at an image's tag among the callers of one engine; for an unknown engine, among those of this machine.
pub fn tag(tiers: &[Tier], tag: &str, engine: &Identity, patience: Patience) -> Result<Turn> {
    // Sorted, so that no two callers each hold what the other waits for.
    let places = match engine {
        Identity::Names(names) => BTreeSet::from_iter(names.iter().cloned()),
        Identity::Unknown => BTreeSet::from([sys::host::name()]),
    };
    at_tag(tiers, tag, &Vec::from_iter(places), &Mode::Exclusive, patience)
}

/// For building or moving a tag, with the turn at it. An unknown engine may be anybody's, so its caller does that alone.
pub fn tag_move(tiers: &[Tier], tag: &str, engine: &Identity, patience: Patience) -> Result<Turn> {
    let mode = if matches!(engine, Identity::Unknown) { Mode::Exclusive } else { Mode::Shared };
    at_tag(tiers, tag, &["any engine".to_owned()], &mode, patience)
}

/// Jobs that share an engine may differ in their user or in their root, so each lock is taken both in the user's own
/// root and in the shared one.
fn at_tag(tiers: &[Tier], tag: &str, places: &[String], mode: &Mode, patience: Patience) -> Result<Turn> {
    // An engine has several spellings for one tag, which differ only before the last slash.
    let short = tag.rsplit('/').next().unwrap_or(tag);
    let mut roots: Vec<Root> = Root::local().into_iter().chain(tiers.first().map(|tier| tier.root.clone())).collect();
    roots.dedup_by(|a, b| tiers::is_same(a, b));
    let (mut turn, mut failure) = (Turn::default(), None);
    for (root, place) in roots.iter().flat_map(|root| places.iter().map(move |place| (root, place))) {
        let relative = layout::turn_at_a_tag(&format!("{short} on {place}"));
        let lock = in_use::prepared(root, &relative).map(|lock| lock.named(format!("the tag {tag} on {place}")));
        match lock.and_then(|lock| Ok((patience.take(lock.clone().mode(mode.clone()))?, lock))) {
            Ok(taken) => turn.held.push(taken),
            Err(error) if is_final(error.exit) => return Err(error),
            Err(error) => failure = Some(error),
        }
    }
    turn.failure = failure.filter(|_| turn.held.is_empty());
    Ok(turn)
}
