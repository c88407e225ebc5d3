//! One agent's view of a stage's queue, kept up to date with the log, and its watch on the other agents.

use std::collections::HashMap;
use std::time::Instant;

use common::Result;
use lease::{Sign, Watcher};
use results::queue::{self, Change, Event, Queue};
use store::builds::{Owner, QueueDir};
use sys::process::{Identity, Life};

use crate::execute::Task;
use results::closing::{self, Leaving};

pub struct Board<'a> {
    pub task: Task<'a>,
    pub queue: Queue<'a>,
    dir: QueueDir,
    watched: HashMap<String, Watched>,
}

struct Watched {
    watcher: Watcher,
    owner: Option<Identity>,
    next_look: Instant,
}

impl<'a> Board<'a> {
    /// Takes for the queue every shard of `round` that `run` does not have yet.
    pub fn open(task: Task<'a>, round: &plan::Round<'a>) -> Result<Self> {
        let dir = task.build.queue(&task.stage.recipe.name, round.number)?;
        let mut shared = std::collections::BTreeSet::new();
        for shard in round.shards.iter().map(|(at, _)| &task.stage.shards[*at].name) {
            if dir.settle(shard, Owner::Work)? == Owner::Work {
                shared.insert(shard.clone());
            }
        }
        let queue = queue::replay(task.stage, round, &shared, &dir.events_from(0)?);
        Ok(Self { task, queue, dir, watched: HashMap::new() })
    }

    pub fn sync(&mut self) -> Result<()> {
        self.dir.events_from(self.queue.length)?.iter().for_each(|event| self.queue.apply(event));
        Ok(())
    }

    /// Publishes what `decide` makes of the whole log, if anything. It decides again whenever another agent was quicker.
    pub fn publish(
        &mut self,
        session: &str,
        mut decide: impl FnMut(&Queue<'a>) -> Result<Option<Change>>,
    ) -> Result<Option<Change>> {
        let mut proposed: Option<(usize, Change)> = None;
        loop {
            // A write that reported an error may have worked.
            let first = self.queue.length;
            let events = self.dir.events_from(first)?;
            events.iter().for_each(|event| self.queue.apply(event));
            if let Some((number, change)) = proposed.take()
                && events.get(number - first).is_some_and(|event| event.session == session && event.change == change)
            {
                return Ok(Some(change));
            }
            let Some(change) = decide(&self.queue)? else { return Ok(None) };
            let event = Event { session: session.to_owned(), change };
            if common::storage::persist(|| self.dir.publish(self.queue.length, &event))? {
                self.queue.apply(&event);
                return Ok(Some(event.change));
            }
            proposed = Some((self.queue.length, event.change));
        }
    }

    pub fn is_closed(queue: &Queue, session: &str) -> bool {
        queue.sessions.get(session).is_some_and(|it| it.closing.is_some())
    }

    /// Ends a session, going by its journals. Says whether it was we who did.
    pub fn close(&mut self, session: &str, leaving: Leaving) -> Result<bool> {
        let (build, recipe) = (self.task.build, &self.task.stage.recipe);
        let closed = self.publish(session, |queue| {
            if Self::is_closed(queue, session) {
                return Ok(None);
            }
            let entries = build.recorded(&recipe.name, session)?.map(|it| it.entries).unwrap_or_default();
            Ok(Some(Change::Close(closing::decide(queue, session, recipe, &entries, leaving))))
        })?;
        let Some(Change::Close(closing)) = closed else { return Ok(false) };
        let is_given_up = closing.struck.iter().any(|&unit| self.queue.is_given_up(unit));
        if closing.failed || is_given_up {
            self.task.on_failure(&recipe.name)?;
        }
        Ok(true)
    }

    /// Looks at the leases of the other agents, and returns the work of those that are dead. A `busy` session watches
    /// only the next one, so that many agents do not all watch each other.
    pub fn watch(&mut self, busy: Option<&str>) -> Result<()> {
        let open: Vec<&String> =
            self.queue.open_sessions().map(|(id, _)| id).filter(|id| Some(id.as_str()) != busy).collect();
        let (before, after) = open.split_at(open.partition_point(|id| Some(id.as_str()) < busy));
        let ids: Vec<String> = after
            .iter()
            .chain(before)
            .take(if busy.is_some() { 1 } else { usize::MAX })
            .map(|&id| id.clone())
            .collect();
        self.watched.retain(|id, _| ids.contains(id));
        for id in ids {
            if self.is_dead(&id)? && self.close(&id, Leaving::Died)? {
                let host = self.watched.get(&id).and_then(|it| it.owner.as_ref()).map(|it| format!(" on {}", it.host));
                log::warn!(
                    "the agent {}-{:.8}{} is gone; its unfinished tests return to the queue",
                    self.task.stage.recipe.name,
                    id,
                    host.unwrap_or_default()
                );
            }
        }
        Ok(())
    }

    fn is_dead(&mut self, id: &str) -> Result<bool> {
        if !self.watched.contains_key(id) {
            let (watcher, owner) =
                (Watcher::new(self.task.build.sessions()?.join(id)), self.task.build.session_owner(id));
            self.watched.insert(id.to_owned(), Watched { watcher, owner, next_look: Instant::now() });
        }
        let Some(Watched { watcher, owner, next_look }) = self.watched.get_mut(id) else { return Ok(false) };
        if owner.as_ref().is_some_and(|owner| owner.tree().life == Life::Gone) {
            return watcher.revoke_now();
        }
        if Instant::now() < *next_look {
            return Ok(false);
        }
        let sign = watcher.look()?;
        *next_look = Instant::now() + watcher.interval();
        Ok(matches!(sign, Sign::Gone | Sign::Lapsed) && watcher.revoke()?)
    }
}
