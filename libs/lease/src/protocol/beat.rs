//! A lease is a directory `<id>/` with one empty file, the beat: `beat.<count>.<length in ms>`.
//!
//! | Step | How | A crash or a lost reply leaves |
//! |---|---|---|
//! | create | `mkdir`, then make beat 0; on any error take a new id | a lease that nobody names, swept later |
//! | renew | rename the beat to a count never tried before | one beat, under either name |
//! | revoke | unlink the very name that was watched: it fails if the owner has renewed | an empty directory |
//! | release | unlink the beat, then `rmdir` | a lease that lapses, or an empty directory |
//! | is it gone? | `rmdir`: only success or "no such directory" means yes, and then for ever | nothing |
//!
//! A beat is never opened: NFS would keep it after an unlink, and `rmdir` would fail.

use std::io::{self, ErrorKind};
use std::time::Duration;

use sys::dir::is_absent;

use super::beat_name::Beat;
use super::world::{World, names, new_id, set_aside};

/// When a lock's holder sends TERM and KILL. The rest of the lease allows for clocks that run at different rates.
pub fn deadlines(renewed: Duration, length: Duration) -> (Duration, Duration) {
    (renewed + length * 75 / 100, renewed + length * 85 / 100)
}

/// A lease, for its owner.
pub struct Own {
    pub id: String,
    /// The time *before* the last call that is known to have made a new beat. No watcher can have seen it earlier.
    pub renewed: Duration,
    beat: Beat,
    tried: u64,
}

impl Own {
    pub async fn create(world: &impl World, length: Duration) -> io::Result<Self> {
        let beat = Beat { count: 0, millis: length.as_nanos().div_ceil(1_000_000) as u64 };
        let mut tries = 0;
        loop {
            let (id, renewed) = (new_id(world), world.now());
            let made = match world.mkdir(&id).await {
                Ok(()) => world.create(&beat.path(&id), b"").await,
                failed => failed,
            };
            let Err(why) = made else { return Ok(Self { id, renewed, beat, tried: 0 }) };
            let _ = end(world, &id).await;
            tries += 1;
            // A sweep took the directory while it was empty, or a call was sent twice.
            if tries == 5 || !(is_absent(&why) || why.kind() == ErrorKind::AlreadyExists) {
                return Err(why);
            }
        }
    }

    pub fn length(&self) -> Duration {
        self.beat.length()
    }

    /// The pause before the next renewal.
    pub fn pause(&self, after_error: bool) -> Duration {
        self.length() / if after_error { 40 } else { 10 }
    }

    /// `false` if the lease is gone. An error is only doubt.
    pub async fn renew(&mut self, world: &impl World) -> io::Result<bool> {
        if self.advance(world).await.is_ok() {
            return Ok(true);
        }
        if is_gone(world, &self.id).await? {
            return Ok(false);
        }
        let _ = world.touch(&self.id).await;
        self.beat =
            tidy_look(world, &self.id).await?.filter(|beat| beat.millis == self.beat.millis).unwrap_or(self.beat);
        self.advance(world).await.map(|()| true)
    }

    async fn advance(&mut self, world: &impl World) -> io::Result<()> {
        self.tried += 1;
        let (next, before) = (Beat { count: self.tried, ..self.beat }, world.now());
        world.rename(&self.beat.path(&self.id), &next.path(&self.id)).await?;
        (self.beat, self.renewed) = (next, before);
        Ok(())
    }

    /// Whether the lease is known to be gone.
    pub async fn release(&self, world: &impl World) -> io::Result<bool> {
        Ok(revoke(world, &self.id, self.beat).await.unwrap_or(false) || end(world, &self.id).await?)
    }
}

pub async fn is_gone(world: &impl World, id: &str) -> io::Result<bool> {
    match world.rmdir(id).await {
        Err(why) if why.kind() == ErrorKind::DirectoryNotEmpty => Ok(false),
        Err(why) if !matches!(why.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => Err(why),
        _ => {
            world.watches().forget(id);
            Ok(true)
        }
    }
}

/// The newest beat in a listing. `None` proves nothing.
pub async fn look(world: &impl World, id: &str) -> io::Result<Option<Beat>> {
    Ok(names(world, id).await?.iter().filter_map(|name| Beat::parse(name)).max())
}

/// As [`look`], for those who may write: junk must not keep a lease alive.
pub async fn tidy_look(world: &impl World, id: &str) -> io::Result<Option<Beat>> {
    let listed = names(world, id).await?;
    for junk in listed.iter().filter(|name| Beat::parse(name).is_none()) {
        set_aside(world, &format!("{id}/{junk}")).await;
    }
    if listed.is_empty() {
        let _ = world.touch(id).await;
    }
    Ok(listed.iter().filter_map(|name| Beat::parse(name)).max())
}

/// Takes the lease away unless it has been renewed since `beat`, and says whether it is gone.
pub async fn revoke(world: &impl World, id: &str, beat: Beat) -> io::Result<bool> {
    match world.unlink(&beat.path(id)).await {
        // With coarse time stamps, the listing that showed this beat could stay cached for ever.
        Err(why) if is_absent(&why) => drop(world.touch(id).await),
        // Junk under a beat's name.
        Err(why) if why.kind() == ErrorKind::IsADirectory => set_aside(world, &beat.path(id)).await,
        unlinked => unlinked?,
    }
    is_gone(world, id).await
}

/// Takes the lease away whatever its beat, and says whether it is gone. Only for an owner that is finished or dead.
pub async fn end(world: &impl World, id: &str) -> io::Result<bool> {
    for _ in 0..3 {
        let gone = match tidy_look(world, id).await? {
            Some(beat) => revoke(world, id, beat).await?,
            None => is_gone(world, id).await?,
        };
        if gone {
            return Ok(true);
        }
    }
    Ok(false)
}
