//! How a lock's state changes. The one empty file `head/<number>.<random>` names the current state, the immutable file
//! `state.<number>.<random>`. State 0 is empty and has no file.
//!
//! To commit, write the next state under a new name, and rename the head to match: of all who read one head, one can.
//! A crash leaves an unused state or `init.<random>/`, for the sweep. A state that is lost or damaged is made again from
//! the leases, which are the truth about who may be inside.

use std::io::{self, ErrorKind};
use std::path::Path;
use std::time::Duration;

use common::versioned::{self, Unreadable};
use sys::dir::is_absent;
use sys::host::is_random_id;

use super::state::State;
use super::world::{World, names, new_id, set_aside};
use super::{beat, watch};

/// The sweep leaves anything younger alone, so that it hardly depends on the server's clock.
const LITTER_AGE: Duration = Duration::from_secs(3600);

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Head {
    /// Rises by one with each commit.
    pub number: u64,
    random: String,
}

impl Head {
    fn parse(name: &str) -> Option<Self> {
        let (number, random) = name.split_once('.')?;
        let head = Self { number: number.parse().ok()?, random: random.to_owned() };
        (head.number < 1 << 53 && is_random_id(random) && head.name() == name).then_some(head)
    }

    fn of_state(name: &str) -> Option<Self> {
        Self::parse(name.strip_prefix("state.")?)
    }

    fn name(&self) -> String {
        format!("{}.{}", self.number, self.random)
    }

    fn path(&self) -> String {
        format!("head/{}", self.name())
    }

    pub fn state(&self) -> String {
        format!("state.{}", self.name())
    }
}

/// A head that was current at some time, and its state.
pub struct Snapshot {
    pub head: Head,
    pub state: State,
    /// The state was made again from the leases. Perhaps only the head is old: a commit will tell.
    pub is_remade: bool,
}

/// `None` if the state is missing or damaged.
async fn load(world: &impl World, head: &Head) -> io::Result<Option<State>> {
    let bytes = match world.read(&head.state()).await {
        Err(why) if is_absent(&why) || why.kind() == ErrorKind::IsADirectory => return Ok(None),
        read => read?,
    };
    match versioned::decode::<State>(&bytes, Path::new(&head.state())) {
        Ok(state) => Ok(state.entries.iter().all(|entry| is_random_id(&entry.lease)).then_some(state)),
        Err(Unreadable::Damaged(_)) => Ok(None),
        Err(Unreadable::Newer(error)) => Err(io::Error::other(error)),
    }
}

/// Makes our client forget what it has cached of the head and of the states.
pub async fn refresh(world: &impl World) {
    let _ = world.touch("head").await;
    let _ = world.touch(".").await;
}

/// The current state, or a recent one; `None` if the lock has no head. `tidy` allows changes to the storage.
pub async fn read(world: &impl World, tidy: bool) -> io::Result<Option<Snapshot>> {
    let mut misses = (None, 0);
    loop {
        let listed = names(world, "head").await?;
        let Some(head) = listed.iter().filter_map(|name| Head::parse(name)).max() else { return Ok(None) };
        // Normally the former name, seen during its rename. If it really exists, someone could commit on it.
        for older in listed.iter().filter_map(|name| Head::parse(name)).filter(|older| tidy && *older < head) {
            let _ = world.unlink(&older.path()).await;
        }
        let state = if head.number == 0 { Some(State::default()) } else { load(world, &head).await? };
        if let Some(state) = state {
            return Ok(Some(Snapshot { head, state, is_remade: false }));
        }
        // Normally a commit has come between our two calls.
        misses = (Some(head.clone()), if misses.0.as_ref() == Some(&head) { misses.1 + 1 } else { 1 });
        if tidy && misses.1 > 1 {
            world.touch(".").await?;
            let _ = world.touch("head").await;
        }
        if misses.1 == 4 {
            return Ok(Some(Snapshot { head, state: State::of_leases(world.list(".").await?), is_remade: true }));
        }
    }
}

/// Gives the lock a head, unless it has one: a directory cannot be renamed over another that holds a file.
pub async fn start(world: &impl World) -> io::Result<()> {
    world.touch(".").await?;
    let found = world.list(".").await?;
    if found.iter().any(|name| name == "head") {
        let _ = world.touch("head").await;
        let listed = names(world, "head").await?;
        if listed.iter().any(|name| Head::parse(name).is_some()) {
            return Ok(());
        }
        for junk in listed {
            set_aside(world, &format!("head/{junk}")).await;
        }
        // This can remove only a file.
        let _ = world.unlink("head").await;
    }
    // If the lock has been used, its head was lost. A number with no state has the state made again.
    let used = found
        .iter()
        .filter_map(|name| Head::of_state(name).map(|head| head.number).or(is_random_id(name).then_some(0)));
    let head = Head { number: used.max().map_or(0, |number| number + 1), random: new_id(world) };
    let draft = format!("init.{}", head.name());
    world.mkdir(&draft).await?;
    let shown = match put_head(world, &draft, &head).await {
        Ok(()) => world.rename(&draft, "head").await,
        failed => failed,
    };
    match shown {
        Ok(()) => Ok(()),
        Err(why) => {
            // Had the rename worked after all, a cache could lead us through the old name to the head.
            if why.kind() == ErrorKind::DirectoryNotEmpty || why.kind() == ErrorKind::AlreadyExists {
                discard_draft(world, &draft).await;
                return Ok(());
            }
            Err(why)
        }
    }
}

/// The file is created elsewhere, in a directory that is then removed. A call to create it could arrive a second time,
/// long after, and would otherwise bring back a head that someone has already committed on.
async fn put_head(world: &impl World, draft: &str, head: &Head) -> io::Result<()> {
    let other = Head { number: head.number, random: new_id(world) }.name();
    let (nursery, file) = (format!("init.{other}"), format!("init.{other}/{other}"));
    world.mkdir(&nursery).await?;
    world.create(&file, b"").await?;
    world.rename(&file, &format!("{draft}/{}", head.name())).await?;
    world.rmdir(&nursery).await
}

/// Renaming the draft first is the proof that it has not become the head, and never will.
async fn discard_draft(world: &impl World, draft: &str) {
    let Some(head) = draft.strip_prefix("init.").and_then(Head::parse) else { return };
    let discarded = format!("junk.{}", new_id(world));
    if world.rename(draft, &discarded).await.is_ok() {
        let _ = world.unlink(&format!("{discarded}/{}", head.name())).await;
        let _ = world.rmdir(&discarded).await;
    }
}

/// Writes the state that is to follow `head`.
pub async fn propose(world: &impl World, head: &Head, state: &State) -> io::Result<Head> {
    let next = Head { number: head.number + 1, random: new_id(world) };
    let written = world.create(&next.state(), &versioned::encode(state)).await;
    if written.is_err() {
        let _ = world.unlink(&next.state()).await;
    }
    written.map(|()| next)
}

/// An error does not mean that it failed: only a later head tells. So the proposal must stay until then.
pub async fn commit(world: &impl World, head: &Head, next: &Head) -> io::Result<()> {
    world.rename(&head.path(), &next.path()).await
}

/// Clears away what crashes have left. `current` has been committed.
pub async fn sweep(world: &impl World, current: &Snapshot) -> io::Result<()> {
    sweep_among(world, current, world.list(".").await?).await
}

async fn sweep_among(world: &impl World, current: &Snapshot, listed: Vec<String>) -> io::Result<()> {
    for name in listed {
        if Head::of_state(&name).is_some_and(|old| old.number <= current.head.number && old != current.head) {
            let _ = world.unlink(&name).await;
        } else if name.starts_with("init.") {
            discard_draft(world, &name).await;
        } else if is_random_id(&name) && current.state.find(&name).is_none() {
            sweep_lease(world, &name).await?;
        }
    }
    Ok(())
}

/// Removes a lease that never joined the queue, once it is old, and says whether it is gone.
async fn sweep_lease(world: &impl World, id: &str) -> io::Result<bool> {
    if beat::is_gone(world, id).await? {
        return Ok(true);
    }
    match beat::look(world, id).await? {
        Some(beat) if watch::age(world, id).await.is_some_and(|age| age >= LITTER_AGE.max(beat.length() * 2)) => {
            beat::revoke(world, id, beat).await
        }
        _ => Ok(false),
    }
}

/// Empties the directory of a lock that nobody holds or awaits. Unlinking the head is a commit like any other, so it
/// fails if someone has come meanwhile; one who comes later starts the lock afresh.
pub async fn retire(world: &impl World) -> io::Result<()> {
    if let Some(current) = read(world, true).await? {
        for entry in &current.state.entries {
            if !beat::is_gone(world, &entry.lease).await? {
                return Ok(());
            }
        }
        // Numbers start again with the lock, so only what was listed before the unlink is known to be old.
        let listed = world.list(".").await?;
        for stray in listed.iter().filter(|name| is_random_id(name)) {
            // With no head to say that it never joined, the next participant would take it for a holder's.
            if !sweep_lease(world, stray).await? {
                return Ok(());
            }
        }
        world.unlink(&current.head.path()).await?;
        let _ = world.unlink(&current.head.state()).await;
        sweep_among(world, &current, listed).await?;
    }
    world.rmdir("head").await
}
