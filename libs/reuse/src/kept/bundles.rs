//! Which tasks have left files together: those of a group, those that one process served, and those that changed the same
//! file. Pure.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use crate::rules::{PartId, Traces};
use crate::trace::{Item, Owner, Presence};

/// What the processes of one part did to a path.
#[derive(Clone, Copy)]
pub struct Change<'t> {
    pub before: Presence,
    pub after: Presence,
    pub is_whole: bool,
    pub found: Option<&'t str>,
    pub mode: Option<u32>,
}

#[derive(Default)]
pub struct Bundle<'t> {
    pub tasks: Vec<&'t str>,
    /// By name, in the order in which their parts ended.
    pub changes: BTreeMap<&'t str, Vec<Change<'t>>>,
    /// As [`crate::records::Left::is_of_whole_shard`].
    pub is_of_whole_shard: bool,
}

#[derive(PartialEq, Eq, Hash)]
enum Tie<'t> {
    Group(&'t str),
    Part(PartId),
    File(&'t str),
}

fn changes_of(traces: &Traces, part: PartId) -> impl Iterator<Item = (&str, Change<'_>)> {
    traces.items_of(part).filter_map(|item| match item {
        Item::Changed { before: Presence::Absent, after: Presence::Absent, .. } => None,
        &Item::Changed { ref name, before, after, is_whole, ref found, mode } => {
            Some((&**name, Change { before, after, is_whole, found: found.as_deref(), mode }))
        }
        _ => None,
    })
}

/// `tasks` come with their groups. Only the paths that are `put_back` tie them together.
pub fn bundles<'t>(
    traces: &'t Traces,
    tasks: &[(&'t str, Option<&'t str>)],
    put_back: impl Fn(&str) -> bool,
) -> Vec<Bundle<'t>> {
    let is_a_file = |it: &Change| [it.before, it.after].iter().any(|it| matches!(it, Presence::Other(_)));
    let changes: Vec<Vec<_>> = (0..traces.parts.len()).map(|part| changes_of(traces, part).collect()).collect();
    let files_of = |part: PartId| changes[part].iter().filter(|(name, it)| is_a_file(it) && put_back(name));
    let files: Vec<Vec<&str>> = (0..traces.parts.len()).map(|it| files_of(it).map(|it| it.0).collect()).collect();
    let mut of_workers = HashMap::<_, Vec<PartId>>::new();
    for (id, part) in traces.parts.iter().enumerate().filter(|(_, it)| matches!(it.owner, Owner::Worker(_))) {
        of_workers.entry(part.watch).or_default().extend(changes[id].first().map(|_| id));
    }
    let parts_of = |id| {
        let shared = traces.id_of_watch_of(id).and_then(|watch| of_workers.get(&watch));
        traces.parts_of(id).0.into_iter().chain(shared.into_iter().flatten().copied())
    };
    let (mut sets, mut first_with) = (Sets(Vec::from_iter(0..tasks.len())), HashMap::new());
    for (at, &(id, group)) in tasks.iter().enumerate() {
        let mut ties = Vec::from_iter(group.map(Tie::Group));
        for part in parts_of(id).filter(|&part| !files[part].is_empty()) {
            let is_new = !first_with.contains_key(&Tie::Part(part));
            ties.extend(files[part].iter().take_while(|_| is_new).map(|name| Tie::File(name)).chain([Tie::Part(part)]));
        }
        ties.into_iter().for_each(|tie| sets.join(at, *first_with.entry(tie).or_insert(at)));
    }
    let mut all = BTreeMap::<usize, (Vec<&str>, BTreeSet<PartId>)>::new();
    for (at, &(id, _)) in tasks.iter().enumerate() {
        let (tasks, parts) = all.entry(sets.first_of(at)).or_default();
        tasks.push(id);
        parts.extend(parts_of(id));
    }
    let bundle = |(tasks, parts): (_, BTreeSet<PartId>)| {
        let is_of_whole_shard = parts.iter().any(|&part| !files[part].is_empty() && traces.task_of(part).is_empty());
        let mut bundle = Bundle { tasks, is_of_whole_shard, ..Bundle::default() };
        for &(name, change) in parts.iter().flat_map(|&part| &changes[part]) {
            bundle.changes.entry(name).or_default().push(change);
        }
        bundle
    };
    all.into_values().map(bundle).collect()
}

/// For each member, an earlier one of its set, or itself.
struct Sets(Vec<usize>);

impl Sets {
    fn first_of(&mut self, mut at: usize) -> usize {
        while self.0[at] != at {
            self.0[at] = self.0[self.0[at]];
            at = self.0[at];
        }
        at
    }

    fn join(&mut self, one: usize, other: usize) {
        let (one, other) = (self.first_of(one), self.first_of(other));
        self.0[one.max(other)] = one.min(other);
    }
}

/// The one among `changes` of a path that met it before any other.
pub fn first<'t>(changes: &[Change<'t>]) -> Change<'t> {
    let follows_another = |it: &Change| {
        it.before != it.after
            && matches!(it.before, Presence::Other(_))
            && changes.iter().any(|other| other.after == it.before)
    };
    *changes.iter().find(|it| !follows_another(it)).unwrap_or(&changes[0])
}
