//! Looking at another's lease.

use std::io;
use std::time::Duration;

use super::beat;
use super::silence::Watch;
use super::world::{World, server_now};

/// Looks at a lease once more; `None` if the listing shows no beat. `tidy` allows changes to the storage.
pub async fn watch(world: &impl World, id: &str, tidy: bool) -> io::Result<Option<Watch>> {
    let asked = world.now();
    let seen = match if tidy { beat::tidy_look(world, id).await } else { beat::look(world, id).await } {
        // A listing can miss a name that is being renamed.
        Ok(None) => beat::look(world, id).await,
        seen => seen,
    };
    let seen = seen.inspect_err(|_| world.watches().doubt(id))?;
    Ok(seen.map(|beat| world.watches().note(id, beat, asked, world.now())))
}

/// The time since the last renewal, by the server's stamps. Ask *after* the listing: then the beat that it showed is at
/// least this old.
pub async fn age(world: &impl World, id: &str) -> Option<Duration> {
    let now = server_now(world).await?;
    Some(now.saturating_sub(world.stamp(id).await.ok()?))
}
