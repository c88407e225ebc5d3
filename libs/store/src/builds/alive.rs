//! Which of a build's runs still go on.

use std::collections::HashSet;

use common::Result;
use lease::{Lock, Sign, Watcher};
use plan::Plan;
use sys::process::Life;

use super::dir::{BuildDir, visible_names};

impl BuildDir {
    /// Those of `shards` and `sessions` that are alive. One that died on another machine takes its lease to show it.
    pub fn alive<'a>(&self, shards: &[&'a str], sessions: &[&'a str]) -> Result<HashSet<&'a str>> {
        let locks = shards.iter().map(|shard| self.shard_lock(shard)).collect::<Result<Vec<Lock>>>()?;
        Lock::watch_all(&locks)?;
        let is_gone = |id: &str| self.session_owner(id).is_some_and(|owner| owner.tree().life == Life::Gone);
        let sessions: Vec<&str> = sessions.iter().copied().filter(|id| !is_gone(id)).collect();
        let dir = self.sessions()?;
        let mut watchers: Vec<Watcher> = sessions.iter().map(|id| Watcher::new(dir.join(id))).collect();
        let mut alive = HashSet::new();
        for ((id, sign), watcher) in sessions.into_iter().zip(lease::watch_all(&mut watchers)).zip(&watchers) {
            if sign? == Sign::Alive || !watcher.revoke()? {
                alive.insert(id);
            }
        }
        for (shard, lock) in shards.iter().zip(locks) {
            if !lock.users()?.is_empty() {
                alive.insert(shard);
            }
        }
        Ok(alive)
    }

    /// Whether any shard of `plans` or any agent is at work.
    pub fn is_running(&self, plans: &[Plan]) -> Result<bool> {
        let begun = self.names("results")?;
        let shards = plans.iter().flat_map(|plan| &plan.stages).flat_map(|stage| &stage.shards);
        let shards: Vec<&str> = shards.filter(|it| begun.binary_search(&it.name).is_ok()).map(|it| &*it.name).collect();
        let names = visible_names(&self.sessions()?)?;
        let sessions: Vec<&str> = names.iter().map(String::as_str).filter(|id| sys::host::is_random_id(id)).collect();
        Ok(!self.alive(&shards, &sessions)?.is_empty())
    }
}
