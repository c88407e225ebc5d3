//! The files of a step, or of a stage that hands them on: kept when its tasks have run, and put back when they are reused.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;

use results::journal::{Finished, NotReused};

use super::{Concluded, RunReuse};
use crate::input::DIRECTORY;
use crate::kept::{self, Refusal};
use crate::records::{Left, Standing, Trial};
use crate::trace::{Item, Presence, Unseen};

const NOT_ALL: &str = "it shares files with a task that must run, or that is in another shard";

impl<'a> RunReuse<'a> {
    /// `tests` have passes that hold, and come with whether they are audited. Notes in each one's fate which pass it is
    /// reused from, or why it is not. Gives failures for those whose files are only partly in place.
    pub(super) fn put_back_files(&mut self, tests: &[(&'a str, bool)]) -> Vec<Finished> {
        if self.keeper.is_none() {
            return Vec::new();
        }
        let mut of_entries = HashMap::<String, Vec<(&'a str, usize)>>::new();
        for &(id, _) in tests {
            for (place, entry) in self.entries_of(id) {
                of_entries.entry(entry).or_default().push((id, place));
            }
        }
        let audited = HashSet::<&str>::from_iter(tests.iter().filter(|it| it.1).map(|it| it.0));
        let (mut settled, mut failures) = (HashSet::new(), Vec::new());
        for &(id, _) in tests {
            let mut refusal = None;
            for (_, entry) in self.entries_of(id) {
                let members = &of_entries[&entry];
                if settled.contains(id) || members.iter().any(|(id, _)| settled.contains(id)) {
                    continue;
                }
                let is_audit = members.iter().any(|(id, _)| audited.contains(id));
                match self.put_back_entry(members, is_audit) {
                    Err(Refusal::Miss(why)) => _ = refusal.get_or_insert(why),
                    outcome => {
                        for &(id, place) in members {
                            settled.insert(id);
                            let fate = self.fates.get_mut(id).expect("each has a standing");
                            fate.refusal = (is_audit && !audited.contains(id)).then(|| NOT_ALL.to_owned());
                            if let Standing::Holds(places) = &mut fate.standing {
                                places.sort_by_key(|&other| other != place);
                            }
                            if let Err(Refusal::Halfway(why)) = &outcome {
                                failures
                                    .push(Finished::failed(id, format!("its files are only partly put back: {why}")));
                            }
                        }
                    }
                }
            }
            if let Some(fate) = self.fates.get_mut(id).filter(|_| !settled.contains(id)) {
                fate.refusal = refusal.or_else(|| Some(NOT_ALL.to_owned()));
            }
        }
        failures
    }

    /// The new files of a runner that was started behind a wrapper only to check its tests, such as empty coverage. A run
    /// that needs no wrapper would not have left them.
    pub fn strays(&self) -> Vec<PathBuf> {
        let parts = 0..self.traces.parts.len();
        if !self.is_inside() || self.put_back.is_empty() || parts.clone().any(|it| !self.traces.task_of(it).is_empty())
        {
            return Vec::new();
        }
        let stray = |item: &Item| match item {
            Item::Changed { name, before: Presence::Absent, .. } if !self.put_back.contains(name) => {
                self.machine.places.path_of(name)
            }
            _ => None,
        };
        parts.flat_map(|part| self.traces.items_of(part)).filter_map(stray).collect()
    }

    /// The places of its passes that hold, each with its entry.
    fn entries_of(&self, id: &str) -> Vec<(usize, String)> {
        let Standing::Holds(places) = &self.fates[id].standing else { return Vec::new() };
        let entry = |&place: &usize| Some((place, self.record.trials(id).get(place)?.left.as_ref()?.entry.clone()));
        places.iter().filter_map(entry).collect()
    }

    /// `members` come with the places of their passes. For an audit it only finds out whether that would work.
    fn put_back_entry(&mut self, members: &[(&'a str, usize)], is_audit: bool) -> Result<(), Refusal> {
        let keeper = self.keeper.as_ref().expect("the stage is remembered");
        let mut passes: Vec<(&str, &Trial)> =
            members.iter().map(|&(id, at)| (id, &self.record.trials(id)[at])).collect();
        passes.sort_by_key(|(_, pass)| pass.left.as_ref().is_none_or(|left| left.paths.is_empty()));
        let left = passes[0].1.left.as_deref().expect("each has an entry");
        let shard = self.stage.shards.iter().find(|shard| self.run.shard.as_ref() == Some(&shard.name));
        let is_whole_shard = shard.is_some_and(|shard| shard.tests.len() == members.len());
        let mut files = left.paths.iter().filter(|it| it.left != DIRECTORY).map(|it| &it.name);
        if left.tasks != members.len() || (left.is_of_whole_shard && !is_whole_shard) {
            return Err(Refusal::Miss(NOT_ALL.to_owned()));
        }
        if is_audit {
            return keeper.try_out(&passes, &self.record, &self.machine);
        }
        if let Some(name) = files.clone().find(|name| self.put_back.contains(*name)) {
            return Err(Refusal::Miss(format!("another task has left {name} too")));
        }
        let settings = self.settings.as_ref().map_or("", |it| &it.digest);
        let products = keeper.put_back(&passes, (&self.record, settings), &self.machine, || ())?;
        self.put_back.extend(files.by_ref().cloned());
        self.machine.learn_of(&products);
        Ok(())
    }

    /// Stores what the tests have left. Those in `passed` may be recorded, unless they share files with another.
    pub(super) fn keep_files(&mut self, concluded: &mut HashMap<&'a str, Concluded>, passed: &HashSet<&str>) {
        let Some(keeper) = &self.keeper else { return };
        let mut tasks = Vec::from_iter(concluded.keys().map(|&id| (id, self.subjects[id].group.as_deref())));
        tasks.sort_unstable();
        let places = &self.machine.places;
        let put_back =
            |name: &str| places.path_of(name).is_some_and(|path| places.may_hold_output(&path, &keeper.outputs));
        for bundle in kept::bundles(&self.traces, &tasks, put_back) {
            let is_unrecorded = |id: &&&str| !passed.contains(**id) || concluded[**id].seen.is_err();
            let stored: Result<_, NotReused> = match bundle.tasks.iter().find(is_unrecorded) {
                Some(other) => {
                    Err(Unseen::Other(format!("shares files with {other}, which is not recorded")).explained())
                }
                None => {
                    let mut watches =
                        Vec::from_iter(bundle.tasks.iter().filter_map(|id| self.traces.id_of_watch_of(id)));
                    watches.sort_unstable();
                    let printed = watches.iter().filter_map(|watch| self.printed.remove(watch)).collect();
                    let sets = bundle.tasks.iter().flat_map(|id| &concluded[*id].seen);
                    let seen = sets.flat_map(|sets| self.record.table.inputs_of(sets));
                    keeper.store(&bundle, printed, seen, &self.machine)
                }
            };
            let mut stored = stored.map(|(left, inputs)| (left, self.record.table.add(inputs)));
            for id in bundle.tasks.iter().filter(|id| passed.contains(**id)) {
                let Some(own) = self.subjects.get_key_value(*id).and_then(|(id, _)| concluded.get_mut(id)) else {
                    continue;
                };
                match (&mut own.seen, &mut stored) {
                    (Err(_), _) => {}
                    (Ok(_), Err(reason)) => own.seen = Err(reason.clone()),
                    (Ok(seen), Ok((left, inputs))) => {
                        seen.push(*inputs);
                        let paths = std::mem::take(&mut left.paths);
                        let unusual_modes = std::mem::take(&mut left.unusual_modes);
                        let (bytes, earlier_makers) =
                            (std::mem::take(&mut left.bytes), std::mem::take(&mut left.earlier_makers));
                        own.left = Some(Box::new(Left { paths, bytes, earlier_makers, unusual_modes, ..left.clone() }));
                    }
                }
            }
        }
    }
}
