//! What a run's tasks have made, by their traces.

use std::collections::{HashMap, HashSet};

use super::traces::{PartId, Traces, WatchId};
use crate::products::{Product, Products};
use crate::trace::{Item, Need, Presence};

#[derive(Default)]
pub struct Made<'t> {
    /// The names that are none of the user's: they were absent, or products, when a task wrote or removed them. Each
    /// with the last command that did.
    pub new: HashMap<&'t str, WatchId>,
    /// All that tasks have left, also if another has replaced it since. The maker is a part of the traces.
    pub versions: HashMap<(&'t str, Presence), Product>,
}

impl<'t> Made<'t> {
    pub fn by(traces: &'t Traces, earlier: &Products) -> Self {
        let mut made = Self::default();
        let changes_of = |part: PartId| {
            traces.items_of(part).filter_map(|item| match item {
                Item::Changed { name, before, after, is_whole, .. } => Some((&**name, *before, *after, *is_whole)),
                _ => None,
            })
        };
        for (part, watch) in traces.parts.iter().map(|it| it.watch).enumerate() {
            let was_a_product = |name, before| earlier.left_out(name).is_some_and(|it| it.presence == before);
            let new = changes_of(part)
                .filter(|&(name, before, ..)| before == Presence::Absent || was_a_product(name, before));
            made.new.extend(new.map(|(name, ..)| (name, watch)));
        }
        for part in 0..traces.parts.len() {
            let read = std::cell::LazyCell::new(|| names_read(traces, part));
            for (name, before, presence, is_whole) in changes_of(part).filter(|it| it.2 != Presence::Absent) {
                let (is_new, has_replaced) =
                    (made.new.contains_key(name), is_whole && before != Presence::Absent && !read.contains(name));
                let is_whole = is_whole || before == Presence::Absent;
                made.versions
                    .insert((name, presence), Product { presence, maker: part, is_new, is_whole, has_replaced });
            }
        }
        made
    }
}

fn names_read(traces: &Traces, part: PartId) -> HashSet<&str> {
    let name =
        |item| if let &Item::Found { ref input, need: Need::Read, .. } = item { Some(&*input.name) } else { None };
    traces.items_of(part).filter_map(name).collect()
}
