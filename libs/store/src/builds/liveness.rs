//! The one place that decides whether a shard's run or an agent's session is alive.

use std::collections::HashMap;
use std::time::Instant;

use common::{IoContext, Result};
use lease::{Lock, Participant, Sign, Watcher};
use results::verdict::LeaseHolder;
use sys::process::{Identity, Life};

use super::dir::BuildDir;

/// What to do about a lease that looks old. Its holder may have died on another machine, which takes a lease to show.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum WhenInDoubt {
    /// Watch until it is renewed or lapses.
    Wait,
    /// Answer at once. Later looks go on timing a session's silence.
    CountAsAlive,
    /// Answer at once, and revoke nothing. Every lease looks old just after an outage, so show this, and never act on it.
    CountAsDead,
}

pub(super) struct LivenessWatch<'a> {
    build: &'a BuildDir,
    sessions: HashMap<String, WatchedSession>,
}

struct WatchedSession {
    watcher: Watcher,
    process: Option<Identity>,
    next_look: Instant,
}

impl<'a> LivenessWatch<'a> {
    pub fn new(build: &'a BuildDir) -> Self {
        Self { build, sessions: HashMap::new() }
    }

    /// Whether each of `holders` is alive. Unless it only seems so, the lease of a dead session is revoked, so that it
    /// stays dead.
    pub fn look(&mut self, holders: &[LeaseHolder], doubt: WhenInDoubt) -> Result<Vec<(LeaseHolder, bool)>> {
        let (mut shards, mut sessions) = (Vec::new(), Vec::new());
        for holder in holders {
            match holder {
                LeaseHolder::Shard(name) => shards.push(name),
                LeaseHolder::Session(id) => sessions.push(&**id),
            }
        }
        let locks = self.build.shard_locks_to_look_at(&shards)?;
        let are_alive: Vec<bool> = match doubt {
            WhenInDoubt::Wait => Lock::watch_all(&locks).and_then(|()| self.wait_for_sessions(&sessions))?,
            WhenInDoubt::CountAsAlive => sessions.iter().map(|id| self.is_session_alive(id)).collect::<Result<_>>()?,
            WhenInDoubt::CountAsDead => sessions.iter().map(|id| self.seems_alive(id)).collect::<Result<_>>()?,
        };
        let mut found: Vec<_> = sessions.iter().map(|&id| LeaseHolder::Session(id.to_owned())).zip(are_alive).collect();
        for (shard, lock) in shards.into_iter().zip(locks) {
            let counts = |user: &Participant| doubt != WhenInDoubt::CountAsDead || user.sign == Sign::Alive;
            found.push((LeaseHolder::Shard(shard.clone()), lock.users()?.iter().any(counts)));
        }
        Ok(found)
    }

    fn seems_alive(&self, session: &str) -> Result<bool> {
        let (process, lease) = (self.build.session_owner(session), self.build.session_lease(session));
        // A copy of a build's directory has no leases.
        let has_lease = sys::dir::open_fresh(&lease).on("open", &lease)?.is_some();
        Ok(has_lease && !has_exited(process.as_ref()) && Watcher::new(lease).look()? == Sign::Alive)
    }

    fn wait_for_sessions(&self, ids: &[&str]) -> Result<Vec<bool>> {
        let mut are_alive: Vec<bool> =
            ids.iter().map(|id| !has_exited(self.build.session_owner(id).as_ref())).collect();
        let mut watchers = Vec::new();
        for (id, _) in ids.iter().zip(&are_alive).filter(|(_, may_be_alive)| **may_be_alive) {
            watchers.push(Watcher::new(self.build.sessions()?.join(id)));
        }
        let signs = lease::watch_all(&mut watchers);
        for ((is_alive, sign), watcher) in are_alive.iter_mut().filter(|it| **it).zip(signs).zip(&watchers) {
            *is_alive = !revoke_if_lapsed(watcher, sign?)?;
        }
        Ok(are_alive)
    }

    /// Never waits, and reads the lease no more often than that can tell something new.
    pub fn is_session_alive(&mut self, id: &str) -> Result<bool> {
        if !self.sessions.contains_key(id) {
            let (watcher, process) = (Watcher::new(self.build.sessions()?.join(id)), self.build.session_owner(id));
            self.sessions.insert(id.to_owned(), WatchedSession { watcher, process, next_look: Instant::now() });
        }
        let Some(WatchedSession { watcher, process, next_look }) = self.sessions.get_mut(id) else { return Ok(true) };
        if has_exited(process.as_ref()) {
            return Ok(!watcher.revoke_now()?);
        }
        if Instant::now() < *next_look {
            return Ok(true);
        }
        let sign = watcher.look()?;
        *next_look = Instant::now() + watcher.interval();
        Ok(!revoke_if_lapsed(watcher, sign)?)
    }

    pub fn forget_sessions_except(&mut self, ids: &[String]) {
        self.sessions.retain(|id, _| ids.contains(id));
    }

    pub fn host_of_session(&self, id: &str) -> Option<&str> {
        Some(&self.sessions.get(id)?.process.as_ref()?.host)
    }
}

/// Only a process of this machine can be seen to have exited.
fn has_exited(process: Option<&Identity>) -> bool {
    process.is_some_and(|process| process.tree().life == Life::Gone)
}

/// Says whether the lease is gone for good.
fn revoke_if_lapsed(watcher: &Watcher, sign: Sign) -> Result<bool> {
    Ok(matches!(sign, Sign::Gone | Sign::Lapsed) && watcher.revoke()?)
}
