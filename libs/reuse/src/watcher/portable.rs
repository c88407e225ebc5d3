//! From what was seen on this machine to what holds on any: paths by their roles, and nothing that is harmless.

use std::cell::LazyCell;
use std::collections::HashSet;
use std::path::Path;

use crate::input::{Input, Kind};
use crate::machine::{HarmlessHosts, Zone};
use crate::surroundings::Surroundings;
use crate::trace::{Item, Presence, Unseen};

/// `climbed` are the paths that were reached by `..`, and so lie where they do for the sake of the checkout's place.
pub fn items(items: Vec<Item>, climbed: &HashSet<String>, around: &Surroundings) -> Vec<Item> {
    let (places, Some(orders)) = (&around.places, &around.orders) else { return of_job(items, around) };
    let hosts = LazyCell::new(|| HarmlessHosts::new(&orders.ignore.hosts, &around.environment));
    let named = |name: String| {
        let path = Path::new(&name);
        let is_beside = climbed.contains(&name) && matches!(places.zone_of(path), Zone::Outside | Zone::Temporary);
        if is_beside { places.relative_name_of(path) } else { places.name_of(path) }.unwrap_or(name)
    };
    let portable = |item| {
        Some(match item {
            Item::Found { input: Input { kind, name, state }, stamp, need, variables, would_make } => {
                let state = if kind == Kind::Type { places.text_without_places(&state) } else { state };
                Item::Found { input: Input { kind, name: named(name), state }, stamp, need, variables, would_make }
            }
            Item::Listed { name, entries, passing } => Item::Listed { name: named(name), entries, passing },
            Item::Changed {
                name, before: Presence::Directory, after: Presence::Directory, is_whole: false, ..
            } if !around.may_put_back(name.as_ref()) || places.is_on_the_way(name.as_ref()) => {
                return None;
            }
            Item::Changed { name, before, after, .. }
                if places.zone_of(name.as_ref()) == Zone::Outside && !around.may_put_back(name.as_ref()) =>
            {
                let is_lasting = before != after && !places.is_on_the_way(name.as_ref());
                is_lasting.then(|| Item::Unseen(Unseen::LeftOutside(named(name))))?
            }
            Item::Changed { name, before, after, is_whole, found, mode } => {
                let found = found.map(|state| places.text_without_places(&state));
                Item::Changed { name: named(name), before, after, is_whole, found, mode }
            }
            Item::Unseen(Unseen::Host(address)) if hosts.has(address) => return None,
            Item::Unseen(Unseen::Socket(name)) if name.starts_with('/') => Item::Unseen(Unseen::Socket(named(name))),
            Item::Unseen(Unseen::Device(name)) => Item::Unseen(Unseen::Device(named(name))),
            Item::Unseen(Unseen::ChangedMeanwhile(name)) => Item::Unseen(Unseen::ChangedMeanwhile(named(name))),
            Item::Unseen(_) => item,
        })
    };
    items.into_iter().filter_map(portable).map(without_secret).collect()
}

/// A record holds names and links' targets, and so does a reason why there is none.
fn without_secret(item: Item) -> Item {
    let texts = match &item {
        Item::Found { input, .. } => [&*input.name, if input.kind == Kind::Type { &input.state } else { "" }],
        Item::Listed { name, .. } | Item::Changed { name, .. } => [name, ""],
        Item::Unseen(unseen) => [unseen.path().unwrap_or_default(), ""],
    };
    match texts.iter().find_map(|text| common::secrets::here().first_in(text)) {
        Some(variable) => Item::Unseen(Unseen::Other(format!("has the value of {variable} in a file's name"))),
        None => item,
    }
}

/// Its submitter's watcher names and judges them, but knows nothing of the scratch directory that the job was given.
fn of_job(mut items: Vec<Item>, around: &Surroundings) -> Vec<Item> {
    let has_scratch = around.environment.get(store::jobs::HAS_SCRATCH).is_some();
    let Some(scratch) = around.places.path_of("$TMPDIR").filter(|_| has_scratch) else { return items };
    items.retain(|item| match item {
        Item::Found { input: Input { name, .. }, .. } | Item::Listed { name, .. } | Item::Changed { name, .. } => {
            !Path::new(name).starts_with(&scratch)
        }
        Item::Unseen(_) => true,
    });
    items
}
