//! One agent's view of a stage's queue, kept up to date with the log, and its watch on the other agents.

use common::Result;
use plan::Stage;
use results::closing::{self, Leaving};
use results::queue::{self, Change, Event, Queue};

use super::dir::BuildDir;
use super::liveness::LivenessWatch;
use super::queue::{Owner, QueueDir};

pub struct QueueView<'a> {
    pub queue: Queue<'a>,
    build: &'a BuildDir,
    stage: &'a Stage,
    dir: QueueDir,
    leases: LivenessWatch<'a>,
}

impl<'a> QueueView<'a> {
    /// Takes for the queue every shard of `round` that `run` does not have yet.
    pub fn open(build: &'a BuildDir, stage: &'a Stage, round: &plan::Round<'a>) -> Result<Self> {
        let dir = build.queue(&stage.recipe.name, round.number)?;
        let mut shared = std::collections::BTreeSet::new();
        for shard in round.shards.iter().map(|(at, _)| &stage.shards[*at].name) {
            if dir.settle(shard, Owner::Work)? == Owner::Work {
                shared.insert(shard.clone());
            }
        }
        let queue = queue::replay(stage, round, &shared, &dir.events_from(0)?);
        Ok(Self { queue, build, stage, dir, leases: LivenessWatch::new(build) })
    }

    pub fn refresh(&mut self) -> Result<()> {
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
        let (build, stage, recipe) = (self.build, self.stage, &self.stage.recipe);
        let closed = self.publish(session, |queue| {
            if Self::is_closed(queue, session) {
                return Ok(None);
            }
            let entries = build.recorded(&recipe.name, session)?.map(|it| it.entries).unwrap_or_default();
            Ok(Some(Change::Close(closing::decide(queue, session, stage, &entries, leaving))))
        })?;
        let Some(Change::Close(closing)) = closed else { return Ok(false) };
        let is_given_up = closing.struck.iter().any(|&unit| self.queue.is_given_up(unit));
        if closing.failed || is_given_up {
            build.cancel_after_failure(recipe, &recipe.name)?;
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
        self.leases.forget_sessions_except(&ids);
        for id in ids {
            if !self.leases.is_session_alive(&id)? && self.close(&id, Leaving::Died)? {
                let host = self.leases.host_of_session(&id).map(|host| format!(" on {host}"));
                log::warn!(
                    "the agent {}-{:.8}{} is gone; its unfinished tests return to the queue",
                    self.stage.recipe.name,
                    id,
                    host.unwrap_or_default()
                );
            }
        }
        Ok(())
    }
}
