//! The traces of one run, with each distinct item held once.

use std::collections::HashMap;
use std::rc::Rc;

use crate::settings::Settings;
use crate::trace::{Item, Owner};

pub type ItemId = u32;
pub type PartId = usize;
/// One watched command of a run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct WatchId(usize);

pub struct Part {
    pub items: Vec<ItemId>,
    pub watch: WatchId,
    pub owner: Owner,
    /// Its worker's last part before it.
    pub earlier: Option<PartId>,
}

#[derive(Default)]
pub struct Watch {
    /// Behind a wrapper, they are known only once its watcher has told them.
    pub settings: Option<Rc<Settings>>,
    pub parts: Vec<PartId>,
    pub of_all: Vec<PartId>,
    of_tasks: HashMap<usize, Vec<PartId>>,
    last_of_workers: HashMap<u32, PartId>,
    /// The first test of each task. `None` is the command itself, where that is one task.
    names: HashMap<Option<usize>, String>,
}

#[derive(Default)]
pub struct Traces {
    items: Vec<Rc<Item>>,
    ids: HashMap<Rc<Item>, ItemId>,
    pub parts: Vec<Part>,
    watches: Vec<Watch>,
    /// Of each test's last try.
    tasks_of_tests: HashMap<String, (WatchId, Vec<Option<usize>>)>,
}

impl Traces {
    pub fn begin(&mut self, settings: Option<Rc<Settings>>) -> WatchId {
        self.watches.push(Watch { settings, ..Watch::default() });
        WatchId(self.watches.len() - 1)
    }

    pub fn watch(&self, id: WatchId) -> &Watch {
        &self.watches[id.0]
    }

    pub fn settle(&mut self, id: WatchId, settings: Rc<Settings>) {
        self.watches[id.0].settings = Some(settings);
    }

    pub fn item(&self, id: ItemId) -> &Item {
        &self.items[id as usize]
    }

    pub fn items_of(&self, part: PartId) -> impl Iterator<Item = &Item> {
        self.parts[part].items.iter().map(|&id| self.item(id))
    }

    /// Says that the task `number` of a command, or else the whole of it, runs the test `id`.
    pub fn assign(&mut self, watch: WatchId, number: Option<usize>, id: &str) {
        self.watches[watch.0].names.entry(number).or_insert_with(|| id.to_owned());
        match self.tasks_of_tests.get_mut(id).filter(|(earlier, _)| *earlier == watch) {
            Some((_, numbers)) => numbers.push(number),
            None => _ = self.tasks_of_tests.insert(id.to_owned(), (watch, vec![number])),
        }
    }

    pub fn add(&mut self, id: WatchId, owner: Owner, items: Vec<Item>) {
        let id_of = |item| {
            *self.ids.entry(Rc::new(item)).or_insert_with_key(|item| {
                self.items.push(Rc::clone(item));
                self.items.len() as ItemId - 1
            })
        };
        let items = items.into_iter().map(id_of).collect();
        let (watch, part) = (&mut self.watches[id.0], self.parts.len());
        watch.parts.push(part);
        let earlier = match owner {
            Owner::All => {
                watch.of_all.push(part);
                None
            }
            Owner::Worker(worker) => watch.last_of_workers.insert(worker, part),
            Owner::Task { number, worker } => {
                watch.of_tasks.entry(number).or_default().push(part);
                worker.and_then(|worker| watch.last_of_workers.get(&worker).copied())
            }
        };
        self.parts.push(Part { items, watch: id, owner, earlier });
    }

    /// The test whose part it is; empty if it serves several.
    pub fn task_of(&self, part: PartId) -> &str {
        let Part { watch, owner, .. } = &self.parts[part];
        let number = match *owner {
            Owner::All => None,
            Owner::Worker(_) => return "",
            Owner::Task { number, .. } => Some(number),
        };
        self.watch(*watch).names.get(&number).map_or("", String::as_str)
    }

    pub fn id_of_watch_of(&self, id: &str) -> Option<WatchId> {
        self.tasks_of_tests.get(id).map(|(watch, _)| *watch)
    }

    pub fn watch_of(&self, id: &str) -> Option<&Watch> {
        self.tasks_of_tests.get(id).map(|(watch, _)| self.watch(*watch))
    }

    /// Those of all the command's tasks, and then the test's own; and whether none is missing.
    pub fn parts_of(&self, id: &str) -> (Vec<PartId>, bool) {
        let Some((watch, numbers)) = self.tasks_of_tests.get(id) else { return (Vec::new(), false) };
        let watch = self.watch(*watch);
        if numbers.contains(&None) {
            return (watch.parts.clone(), !watch.of_all.is_empty());
        }
        let own = numbers.iter().flatten().map(|number| watch.of_tasks.get(number));
        let parts = watch.of_all.iter().chain(own.clone().flatten().flatten()).copied().collect();
        (parts, !watch.of_all.is_empty() && own.into_iter().all(|parts| parts.is_some()))
    }
}
