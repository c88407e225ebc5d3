//! Who has a shard in a round, and the log of the queue that agents share.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use common::Result;
use common::names::Name;
use common::versioned::Format;
use results::queue::Event;
use results::verdict::QueueLog;
use serde::{Deserialize, Serialize};
use sys::process::Identity;

use super::dir::BuildDir;
use crate::layout::LOCKS_IN_A_BUILD;
use crate::record::{self, visible_names};

const SESSIONS: &str = "sessions";

/// Whichever of the two asks first has a shard for the whole round, so mixing them runs no test twice.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "owner", rename_all = "lowercase")]
pub enum Owner {
    Run,
    Work,
}

impl Format for Owner {
    const NAME: &'static str = "shard's owner";
    const VERSION: u32 = 1;
}

pub struct QueueDir {
    path: PathBuf,
}

/// Which process a session is, so that an agent on the same machine need not wait for its lease to lapse.
#[derive(Serialize, Deserialize)]
struct SessionOwner {
    process: Identity,
}

impl Format for SessionOwner {
    const NAME: &'static str = "session's owner";
    const VERSION: u32 = 1;
}

impl BuildDir {
    /// Where the agents of `work` keep their leases.
    pub fn sessions(&self) -> Result<PathBuf> {
        self.dir(Path::new(LOCKS_IN_A_BUILD).join(SESSIONS))
    }

    /// As a path only: nothing is created.
    pub(super) fn session_lease(&self, id: &str) -> PathBuf {
        self.path.join(LOCKS_IN_A_BUILD).join(SESSIONS).join(id)
    }

    pub fn own_session(&self, id: &str) -> Result<()> {
        record::write(
            &self.sessions()?.join(format!("{id}.json")),
            &SessionOwner { process: Identity::current().clone() },
        )
    }

    pub fn session_owner(&self, id: &str) -> Option<Identity> {
        record::read::<SessionOwner>(&self.path.join(LOCKS_IN_A_BUILD).join(SESSIONS).join(format!("{id}.json")))
            .ok()?
            .map(|it| it.process)
    }

    pub fn queue(&self, stage: &Name, round: u32) -> Result<QueueDir> {
        let relative = Path::new("queue").join(&**stage).join(round.to_string());
        self.dir(relative.join("owners"))?;
        self.dir(relative.join("events"))?;
        Ok(QueueDir { path: self.path.join(relative) })
    }

    /// Adds the new events of the wanted stages to `logs`, and drops those of their logs that are gone.
    pub(super) fn refresh_queue_logs(&self, logs: &mut Vec<QueueLog>, is_wanted: &dyn Fn(&str) -> bool) -> Result<()> {
        let mut listed = BTreeSet::new();
        for stage in
            self.names("queue")?.iter().filter(|name| is_wanted(name)).filter_map(|name| name.parse::<Name>().ok())
        {
            let dir = self.path.join("queue").join(&*stage);
            for round in visible_names(&dir)?.iter().filter_map(|name| name.parse::<u32>().ok()) {
                let queue = QueueDir { path: dir.join(round.to_string()) };
                listed.insert((stage.clone(), round));
                if let Some(log) = logs.iter_mut().find(|log| log.round == round && log.stage == stage) {
                    log.events.extend(queue.events_from(log.events.len())?);
                    continue;
                }
                // Every shard has its owner before the first event.
                let events = queue.events_from(0)?;
                if !events.is_empty() {
                    logs.push(QueueLog { stage: stage.clone(), round, shards: queue.shared()?, events });
                }
            }
        }
        logs.retain(|log| !is_wanted(&log.stage) || listed.contains(&(log.stage.clone(), log.round)));
        Ok(())
    }
}

impl QueueDir {
    /// Gives `shard` to `asker` if nobody has it, and says who has it.
    pub fn settle(&self, shard: &str, asker: Owner) -> Result<Owner> {
        let path = self.path.join("owners").join(format!("{shard}.json"));
        loop {
            if let Some(owner) = record::read(&path)? {
                return Ok(owner);
            }
            record::write_new(&path, &asker)?;
        }
    }

    /// The shards that are the queue's.
    pub fn shared(&self) -> Result<BTreeSet<String>> {
        let (dir, mut shards) = (self.path.join("owners"), BTreeSet::new());
        for name in visible_names(&dir)? {
            if let Some(shard) = name.strip_suffix(".json")
                && record::read(&dir.join(&name))? == Some(Owner::Work)
            {
                shards.insert(shard.to_owned());
            }
        }
        Ok(shards)
    }

    fn event(&self, number: usize) -> PathBuf {
        self.path.join("events").join(format!("{number}.json"))
    }

    pub fn events_from(&self, first: usize) -> Result<Vec<Event>> {
        (first..).map_while(|number| record::read(&self.event(number)).transpose()).collect()
    }

    /// Publishes `event` as `number` unless another agent has taken that, and says whether it did.
    pub fn publish(&self, number: usize, event: &Event) -> Result<bool> {
        record::write_new(&self.event(number), event)
    }
}
