//! Counts a CI job's attempts where its CI system does not: each leaves its id under the job's name.

use common::{IoContext, Result, digest, settings};
use sys::atomic::{self, Access};

use super::dir::BuildDir;
use crate::record::visible_names;

/// Beside the locks, with a file `<job>/<id>` for each attempt.
const ATTEMPTS: &str = ".attempts";

impl BuildDir {
    /// Call it before anything asks [`settings::attempt`].
    pub fn count_attempt(&self) -> Result<()> {
        let Some((name, id)) = settings::ci().uncounted_try else { return Ok(()) };
        if self.created()?.is_none() {
            return Ok(());
        }
        let job = digest::of(format!("{:?}\0{name}", settings::build().map(|it| it.to_string())).as_bytes());
        let dir = self.dir(self.locks()?.join(ATTEMPTS).join(&job[..32]))?;
        atomic::write(&dir.join(id.to_string()), b"", Access::Shared).on("write in", &dir)?;
        let earlier = visible_names(&dir)?.iter().filter(|other| other.parse().is_ok_and(|it: u64| it < id)).count();
        settings::set_counted_attempt(1 + earlier as u32);
        Ok(())
    }
}
