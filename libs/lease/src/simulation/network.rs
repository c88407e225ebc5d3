//! What a machine's caches and the network do to a call.

use std::io::{self, ErrorKind};
use std::time::Duration;

use common::versioned;

use super::client::Process;
use super::conditions::{Flaw, ms};
use super::server::{Change, Handle, Place, TOP};
use super::sim::Sim;
use crate::protocol::World;
use crate::protocol::silence::Watches;
use crate::protocol::state::{QueueEntry, State};

impl Process {
    /// One way across the network. The process may stall or die here, so that happens before and after every call.
    async fn travel(&self) -> io::Result<()> {
        let (sim, machine) = (&self.sim, &self.machine);
        if sim.strikes(40) {
            self.crash();
        }
        sim.tasks.sleep(sim.dice.time(if sim.strikes(4) { ms(3_000) } else { machine.latency })).await;
        while let Some(left) = machine.cut_until.get().checked_sub(sim.tasks.now()).filter(|left| !left.is_zero()) {
            sim.tasks.sleep(if machine.is_soft { left.min(ms(300)) } else { left }).await;
            if machine.is_soft {
                return Err(ErrorKind::TimedOut.into());
            }
        }
        Ok(())
    }

    fn handle(&self, dir: &str) -> io::Result<Handle> {
        let (server, mut handles) = (self.sim.server.borrow(), self.machine.handles.borrow_mut());
        match handles.get(dir) {
            _ if dir == "." => Ok(TOP),
            Some(&cached) if server.exists(cached) => Ok(cached),
            _ => Ok(server.find(dir).inspect(|&found| _ = handles.insert(dir.to_owned(), found))?),
        }
    }

    fn place(&self, path: &str) -> io::Result<Place> {
        let (dir, name) = path.split_once('/').unwrap_or((".", path));
        Ok((self.handle(dir)?, name.to_owned()))
    }

    /// As [`Process::place`], but for whichever file is in that directory.
    fn any_beside(&self, path: &str) -> io::Result<Place> {
        let (dir, name) = self.place(path)?;
        Ok((dir, self.sim.server.borrow().list(dir).pop().unwrap_or(name)))
    }

    async fn change(&self, change: io::Result<Change>) -> io::Result<()> {
        let sim = &self.sim;
        let is_lost = self.travel().await.is_err() || self.machine.is_soft && sim.strikes(2);
        let change = change?;
        // What was given up on, or sent twice, may arrive at any later time.
        if is_lost && sim.dice.one_in(2) || sim.strikes(4) {
            let (late, change) = (sim.clone(), change.clone());
            sim.tasks.spawn(0, async move {
                late.tasks.sleep(late.dice.time(ms(3_000))).await;
                let _ = late.apply(0, &change);
            });
        }
        if is_lost {
            return Err(ErrorKind::TimedOut.into());
        }
        let mut reply = match &change {
            Change::Create(_, bytes) if !bytes.is_empty() && sim.strikes(1) => Err(ErrorKind::StorageFull),
            _ => sim.apply(self.number, &change),
        };
        // The reply was lost, and the server has forgotten it when the call comes again.
        if sim.strikes(1) {
            self.travel().await?;
            reply = sim.apply(self.number, &change);
        }
        if reply.is_ok() {
            let (Change::Create((dir, _), _)
            | Change::Mkdir((dir, _))
            | Change::Rename((dir, _), _)
            | Change::Unlink((dir, _))
            | Change::Rmdir((dir, _))
            | Change::Touch(dir)) = &change;
            self.machine.listings.borrow_mut().remove(dir);
        }
        self.travel().await?;
        Ok(reply?)
    }

    /// The state that a participant that jumps the queue would write.
    fn spoil(&self, bytes: &[u8]) -> Option<Vec<u8>> {
        self.sim.flaw.filter(|&flaw| flaw == Flaw::JumpsTheQueue)?;
        let mut state = versioned::decode::<State>(bytes, "".as_ref()).ok()?;
        let holders = state.entries.iter().take_while(|entry| entry.token.is_some()).count();
        if state.entries.len() > holders {
            state.entries[holders..].rotate_right(1);
        }
        Some(versioned::encode(&state))
    }
}

impl Sim {
    fn apply(&self, caller: usize, change: &Change) -> Result<(), ErrorKind> {
        let reply = self.server.borrow_mut().apply(change, self.tasks.now());
        if self.traces {
            let shown = match change {
                Change::Create(place, bytes) => format!("Create({place:?}, {})", String::from_utf8_lossy(bytes).trim()),
                change => format!("{change:?}"),
            };
            println!("{:?} process {caller}: {shown} -> {reply:?}", self.tasks.now());
        }
        reply
    }
}

impl World for Process {
    async fn list(&self, name: &str) -> io::Result<Vec<String>> {
        self.travel().await?;
        let (sim, dir) = (&self.sim, self.handle(name)?);
        let stamp = sim.server.borrow().stamp(dir);
        let cached = self.machine.listings.borrow().get(&dir).filter(|(at, _)| *at == stamp || sim.strikes(1)).cloned();
        let (stamp, mut names) = cached.unwrap_or_else(|| (stamp, sim.server.borrow().list(dir)));
        self.machine.listings.borrow_mut().insert(dir, (stamp, names.clone()));
        // A listing can miss a name that is being renamed, as beats and heads are.
        if dir != TOP && sim.strikes(1) {
            names.clear();
        }
        self.travel().await.map(|()| names)
    }

    async fn read(&self, name: &str) -> io::Result<Vec<u8>> {
        self.travel().await?;
        let read = if self.sim.strikes(1) {
            Err(ErrorKind::StaleNetworkFileHandle)
        } else {
            self.sim.server.borrow().read(name)
        };
        self.travel().await?;
        Ok(read?)
    }

    async fn create(&self, name: &str, bytes: &[u8]) -> io::Result<()> {
        let bytes = self.spoil(bytes).unwrap_or_else(|| bytes.to_vec());
        self.change(self.place(name).map(|place| Change::Create(place, bytes))).await
    }

    async fn mkdir(&self, name: &str) -> io::Result<()> {
        self.change(self.place(name).map(Change::Mkdir)).await
    }

    async fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        let is_blind = self.sim.flaw == Some(Flaw::CommitsBlindly) && from.starts_with("head/");
        let from = if is_blind { self.any_beside(from) } else { self.place(from) };
        self.change(from.and_then(|from| Ok(Change::Rename(from, self.place(to)?)))).await
    }

    async fn unlink(&self, name: &str) -> io::Result<()> {
        let place = match self.sim.flaw.filter(|_| name.contains("/beat.") && !self.owns(name)) {
            Some(Flaw::RevokesAnyName) => self.travel().await.and_then(|()| self.any_beside(name)),
            Some(Flaw::NeverRevokes) => Err(ErrorKind::NotFound.into()),
            _ => self.place(name),
        };
        self.change(place.map(Change::Unlink)).await
    }

    async fn rmdir(&self, name: &str) -> io::Result<()> {
        if self.sim.flaw == Some(Flaw::TrustsListings) && !self.owns(name) && self.list(name).await?.is_empty() {
            return Ok(());
        }
        self.change(self.place(name).map(Change::Rmdir)).await
    }

    async fn touch(&self, name: &str) -> io::Result<()> {
        self.change(self.handle(name).map(Change::Touch)).await
    }

    async fn stamp(&self, name: &str) -> io::Result<Duration> {
        self.travel().await?;
        let stamp = self.sim.server.borrow().stamp(self.handle(name)?);
        self.travel().await.map(|()| stamp)
    }

    fn now(&self) -> Duration {
        self.machine.offset + self.sim.tasks.now() * self.machine.rate / 100
    }

    fn random(&self) -> u128 {
        u128::from(self.sim.dice.roll()) << 64 | u128::from(self.sim.dice.roll())
    }

    fn watches(&self) -> &Watches {
        &self.watches
    }

    fn has_died(&self, entry: &QueueEntry) -> bool {
        entry.owner.as_ref().is_some_and(|owner| self.machine.dead.borrow().contains(&owner.pid))
    }
}
