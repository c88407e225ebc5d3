//! One watched command: which tasks each of its processes counts for, and when their parts of the trace are written.
//!
//! What a task's processes do counts for that task. What a worker does itself during a task may stay in its memory, so it
//! counts for its later tasks too; and so does what a process does that it shares, or that outlives its task. All else
//! counts for every task of the command.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use super::network::Network;
use super::portable;
use super::resolve::{Resolved, Resolver};
use super::scope::Scope;
use crate::surroundings::Surroundings;
use crate::trace::{Item, Line, Owner, Unseen};

/// Whom a process counts for. A task and a worker are known by the process that began them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Seat {
    All,
    Worker(u32),
    Task(u32),
}

/// How a process's calls count. The marks of the same names set it.
#[derive(Clone, Debug, PartialEq)]
pub enum Mode {
    /// Outside any task, it may look at a file that is set apart.
    Usual,
    /// Not even that.
    Strict,
    /// It may also read this one, since it is loading it.
    Loading(PathBuf),
    /// It and its children may read them all, as a compiler does.
    Bulk,
    /// It searches for tests. Only what it reads counts, and what it does not find.
    Search,
    /// It is ctest, which also has files of its own.
    Launcher,
    /// Nothing counts: it is ours.
    Muted,
    /// As muted, until it has handed in its job's trace.
    Submitting,
}

#[derive(Clone)]
pub struct Member {
    pub seat: Seat,
    pub mode: Mode,
    pub is_launched: bool,
    /// Meanwhile it does our own work, and nothing counts.
    pub is_aside: bool,
}

impl Member {
    fn of_all(mode: Mode) -> Self {
        Self { seat: Seat::All, mode, is_launched: false, is_aside: false }
    }

    pub fn is_muted(&self) -> bool {
        self.is_aside || matches!(self.mode, Mode::Muted | Mode::Submitting)
    }
}

pub struct Task {
    pub number: usize,
    pub scope: Scope,
}

#[derive(Default)]
pub struct Worker {
    /// What has not been written yet.
    pub scope: Scope,
    written: HashSet<Item>,
    /// By the parts that have been written.
    pub made: HashSet<PathBuf>,
}

/// What a call will have done if it succeeds.
#[derive(Default)]
pub struct Pending {
    /// Each with whether nothing of its content stays.
    pub changes: Vec<(Resolved, bool)>,
    /// We found it absent, so the call should fail.
    pub absent: Option<PathBuf>,
}

pub struct Session {
    root: u32,
    pub trace: PathBuf,
    pub around: Surroundings,
    pub members: HashMap<u32, Member>,
    pub all: Scope,
    pub workers: HashMap<u32, Worker>,
    pub tasks: HashMap<u32, Task>,
    /// The files that count only for the tasks which read them, or are said to.
    pub apart: HashSet<PathBuf>,
    pub network: Network,
    pub resolver: Resolver,
    /// By thread.
    pub pending: HashMap<u32, Pending>,
    /// The numbers of [`crate::surroundings::Orders::commands`].
    pub commands: HashMap<Vec<String>, usize>,
    pub used_streams: HashSet<u32>,
    hindered: HashSet<Option<usize>>,
}

impl Session {
    pub fn new(root: u32, trace: &Path, around: Surroundings) -> Self {
        Self {
            root,
            trace: trace.to_owned(),
            commands: around.orders.iter().flat_map(|it| it.commands.iter().cloned()).zip(0..).collect(),
            around,
            members: [(root, Member::of_all(Mode::Usual))].into(),
            all: Scope::default(),
            workers: HashMap::new(),
            tasks: HashMap::new(),
            apart: HashSet::new(),
            network: Network::default(),
            resolver: Resolver::default(),
            pending: HashMap::new(),
            used_streams: HashSet::new(),
            hindered: HashSet::new(),
        }
    }

    pub fn has(&self, process: u32) -> bool {
        self.members.contains_key(&process)
    }

    pub fn born(&mut self, process: u32, parent: u32) {
        let Some(parent) = self.members.get(&parent) else { return };
        let mode = match parent.mode {
            Mode::Bulk | Mode::Strict => parent.mode.clone(),
            Mode::Muted | Mode::Submitting => Mode::Muted,
            _ => Mode::Usual,
        };
        self.members.insert(process, Member { mode, is_launched: parent.mode == Mode::Launcher, ..*parent });
    }

    pub fn adopt_orphan(&mut self, process: u32) {
        self.members.entry(process).or_insert(Member::of_all(Mode::Strict));
    }

    /// The scope of `seat`, and what it is measured against.
    pub fn scope(&mut self, seat: Seat) -> (&mut Scope, &Surroundings) {
        let own = match seat {
            Seat::All => None,
            Seat::Worker(worker) => self.workers.get_mut(&worker).map(|it| &mut it.scope),
            Seat::Task(first) => self.tasks.get_mut(&first).map(|it| &mut it.scope),
        };
        (own.unwrap_or(&mut self.all), &self.around)
    }

    pub fn worker_of(&self, seat: Seat) -> Option<u32> {
        match seat {
            Seat::All => None,
            Seat::Worker(process) | Seat::Task(process) => self.workers.contains_key(&process).then_some(process),
        }
    }

    /// Whether what is at `path` was made by the processes of `seat`, or by those that serve them.
    pub fn is_own(&self, seat: Seat, path: &Path) -> bool {
        let worker = self.worker_of(seat).and_then(|it| self.workers.get(&it));
        let task = if let Seat::Task(first) = seat { self.tasks.get(&first) } else { None };
        self.all.has_made(path)
            || worker.is_some_and(|it| it.made.contains(path) || it.scope.has_made(path))
            || task.is_some_and(|it| it.scope.has_made(path))
    }

    pub fn cannot_see(&mut self, seat: Seat, unseen: Unseen) {
        self.scope(seat).0.cannot_see(unseen);
    }

    pub fn hinder(&mut self, seat: Seat, what: &str) {
        let task = if let Seat::Task(first) = seat { self.tasks.get(&first).map(|it| it.number) } else { None };
        if self.hindered.insert(task) {
            crate::trace::write(&self.trace, &Line::Hindered { task, what: what.to_owned() });
        }
        self.cannot_see(seat, Unseen::Other(what.to_owned()));
    }

    pub fn begin_task(&mut self, first: u32, number: usize) {
        self.end_task(first);
        self.tasks.insert(first, Task { number, scope: Scope::default() });
        self.members.get_mut(&first).into_iter().for_each(|member| member.seat = Seat::Task(first));
    }

    pub fn end_task(&mut self, first: u32) {
        let Some(number) = self.tasks.get(&first).map(|task| task.number) else { return };
        let worker = self.worker_of(Seat::Task(first));
        let heir = worker.map_or(Seat::All, Seat::Worker);
        if worker.is_some() {
            self.add_listed(Seat::Task(first), &format!("-{number}"));
            self.add_listed(heir, &format!("-{number}-shared"));
        }
        let Some(task) = self.tasks.remove(&first) else { return };
        let (items, climbed) = task.scope.into_items(&self.apart, &self.around);
        self.members.get_mut(&first).into_iter().for_each(|member| member.seat = Seat::All);
        let survivors = self.members.values_mut().filter(|member| member.seat == Seat::Task(first));
        if survivors.map(|member| member.seat = heir).count() > 0 {
            let found = items.iter().filter(|item| !matches!(item, Item::Changed { .. }));
            found.for_each(|item| self.scope(heir).0.add(item.clone()));
        }
        worker.into_iter().for_each(|worker| self.write_news_of(worker));
        self.write(Owner::Task { number, worker }, items, &climbed);
    }

    fn write_news_of(&mut self, process: u32) {
        let Some(worker) = self.workers.get_mut(&process) else { return };
        let (mut items, climbed) = std::mem::take(&mut worker.scope).into_items(&self.apart, &self.around);
        for item in &items {
            if let Item::Changed { name, is_whole: true, .. } = item {
                worker.made.insert(name.into());
            }
        }
        items.retain(|item| worker.written.insert(item.clone()));
        if !items.is_empty() {
            self.write(Owner::Worker(process), items, &climbed);
        }
    }

    fn write(&self, owner: Owner, items: Vec<Item>, climbed: &HashSet<String>) {
        let is_own_port =
            |address| self.network.is_own(&super::network::Socket::Port(address), self.worker_of_owner(owner));
        // A client may try before its server listens.
        let is_to_itself = |item: &Item| matches!(item, Item::Unseen(Unseen::Host(it)) if is_own_port(it.port()) && super::network::is_of_this_host(*it));
        let items = items.into_iter().filter(|item| !is_to_itself(item)).collect();
        if self.around.orders.is_none() {
            crate::trace::write(&self.trace, &Line::Climbed(climbed.iter().cloned().collect()));
        }
        crate::trace::write(&self.trace, &Line::Part { owner, items: portable::items(items, climbed, &self.around) });
    }

    fn worker_of_owner(&self, owner: Owner) -> Option<u32> {
        match owner {
            Owner::All => None,
            Owner::Worker(worker) => Some(worker),
            Owner::Task { worker, .. } => worker,
        }
    }

    /// Says whether the command still runs, now that `process` has ended.
    pub fn goes_on_without(&mut self, process: u32) -> bool {
        self.give_up_job_of(process);
        self.end_task(process);
        self.members.remove(&process);
        if process == self.root {
            self.finish();
        }
        process != self.root
    }

    /// The end of a container's first process kills the watcher before it can learn of that.
    pub fn finish_if_doomed(&mut self, process: u32) {
        if process == self.root && process == 1 {
            self.finish();
        }
    }

    fn finish(&mut self) {
        let is_whole_command = self.around.orders.as_ref().is_some_and(|it| it.has_our_streams);
        if is_whole_command && self.members.iter().any(|(&process, it)| process != self.root && !it.is_muted()) {
            self.cannot_see(Seat::All, Unseen::Other("leaves a process running".to_owned()));
        }
        Vec::from_iter(self.members.keys().copied()).into_iter().for_each(|process| self.give_up_job_of(process));
        Vec::from_iter(self.tasks.keys().copied()).into_iter().for_each(|first| self.end_task(first));
        // What ctest has started in a way that we did not know has counted for all.
        (0..self.commands.len())
            .for_each(|number| self.write(Owner::Task { number, worker: None }, Vec::new(), &HashSet::new()));
        self.add_listed(Seat::All, "");
        let (mut items, mut climbed) = std::mem::take(&mut self.all).into_items(&self.apart, &self.around);
        for worker in self.workers.values_mut() {
            let (last_items, last_climbed) = std::mem::take(&mut worker.scope).into_items(&self.apart, &self.around);
            items.extend(last_items);
            climbed.extend(last_climbed);
        }
        self.write(Owner::All, items, &climbed);
    }
}
