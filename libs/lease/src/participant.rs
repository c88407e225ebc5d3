//! A lock's holders and waiters, for people and for programs that only look.

use std::fmt::{self, Display};
use std::io;
use std::time::Duration;

use common::settings::BuildId;
use common::units::show_duration;
use sys::process::{Identity, Life};

use crate::disk::Disk;
use crate::protocol::silence::Sign;
use crate::protocol::state::{Mode, QueueEntry, State};
use crate::protocol::watch;
use crate::protocol::{World, head, server_now};

/// One who holds a lock, or waits for it.
#[derive(Clone, Debug)]
pub struct Participant {
    pub mode: Mode,
    /// `None` if the lock's state was lost, and only this participant's lease is known. It then counts as a holder.
    pub owner: Option<Identity>,
    pub build: Option<BuildId>,
    pub command: String,
    /// Set for a holder.
    pub token: Option<u64>,
    pub slot: Option<String>,
    /// How long it has held or waited, by the server's clock. Unknown to one who may not write.
    pub age: Option<Duration>,
    /// The time since its last renewal, likewise.
    pub silence: Option<Duration>,
    /// Its lease's length.
    pub length: Option<Duration>,
    /// Never `Gone`. One that has `Lapsed` stands in nobody's way.
    pub sign: Sign,
}

impl Participant {
    pub(crate) fn of(entry: &QueueEntry) -> Self {
        let QueueEntry { mode, owner, build, command, token, slot, .. } = entry.clone();
        Self { mode, owner, build, command, token, slot, age: None, silence: None, length: None, sign: Sign::Alive }
    }

    pub fn holds(&self) -> bool {
        self.token.is_some() || self.owner.is_none()
    }
}

impl Display for Participant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some(owner) = &self.owner else { return f.write_str("an unknown party (the lock's state was damaged)") };
        write!(f, "pid {} on {}", owner.pid, owner.host)?;
        if let Some(build) = &self.build {
            write!(f, " in {build}")?;
        }
        if let Some(age) = self.age {
            write!(f, " for {}", show_duration(age))?;
        }
        write!(f, " ({})", self.command)
    }
}

/// "held by A, B and 3 more, with 2 waiting ahead".
pub(crate) fn describe(participants: &[Participant]) -> String {
    let (holders, waiters): (Vec<&Participant>, Vec<&Participant>) =
        participants.iter().partition(|participant| participant.holds());
    let some = |participants: &[&Participant]| {
        let named =
            participants.iter().take(3).map(|participant| participant.to_string()).collect::<Vec<_>>().join(", ");
        if participants.len() > 3 { format!("{named} and {} more", participants.len() - 3) } else { named }
    };
    match (holders.len(), waiters.len()) {
        (0, 0) => "the storage does not answer".to_owned(),
        (0, _) => format!("passing to {}", some(&waiters)),
        (_, 0) => format!("held by {}", some(&holders)),
        (_, ahead) => format!("held by {}, with {ahead} waiting ahead", some(&holders)),
    }
}

/// The participants in order of arrival. Nothing is created or removed.
pub(crate) async fn read(disk: &Disk) -> io::Result<Vec<Participant>> {
    let state = match head::read(disk, false).await? {
        Some(current) => current.state,
        None => State::of_leases(disk.list(".").await?),
    };
    let mut live = Vec::new();
    for entry in &state.entries {
        if let Some(seen) = watch::watch(disk, &entry.lease, false).await?
            && !entry.owner.as_ref().is_some_and(|owner| owner.tree().life == Life::Gone)
        {
            live.push((entry, seen));
        }
    }
    let now = if live.is_empty() { None } else { server_now(disk).await };
    let since = |then: Option<Duration>| Some(now?.saturating_sub(then?));
    let mut participants = Vec::new();
    for (entry, seen) in live {
        let (age, silence) =
            (since(entry.since.map(Duration::from_millis)), since(disk.stamp(&entry.lease).await.ok()));
        let (length, sign) = (Some(seen.beat.length()), seen.sign(!entry.rides_out, silence));
        participants.push(Participant { age, silence, length, sign, ..Participant::of(entry) });
    }
    Ok(participants)
}
