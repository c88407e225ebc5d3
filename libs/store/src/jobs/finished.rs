//! Which records `prune` may remove.

use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use common::Result;
use sys::{atomic, dir, host};

use super::job_record::Record;
use super::polls;
use crate::Root;

/// A record that no reaper has closed counts as finished after this long without a sign of life.
const ABANDONED_AFTER: Duration = Duration::from_secs(30 * 86_400);

/// Something under `jobs/` that nothing needs any more, except people who want its logs.
#[derive(Clone, Debug)]
pub struct Finished {
    pub path: PathBuf,
    /// By the server's clock.
    pub changed: SystemTime,
}

/// For `prune`. `now` is the server's time.
pub fn finished(root: &Root, now: SystemTime) -> Result<Vec<Finished>> {
    let mut found = Vec::new();
    for record in Record::all(root)? {
        let stamp = |path: &Path| path.symlink_metadata().and_then(|found| found.modified()).ok();
        // A live lease's directory is stamped at each renewal.
        let Ok(names) = dir::list(&record.path) else {
            log::debug!("{:?} cannot be listed, so its job may still run", record.path);
            continue;
        };
        let stamps = names.iter().filter_map(|name| stamp(&record.path.join(name)));
        let Some(changed) = stamps.max().or_else(|| stamp(&record.path)) else { continue };
        let is_abandoned = now.duration_since(changed).is_ok_and(|idle| idle >= ABANDONED_AFTER);
        // An owner that died before its `job.json` left no more than this; anything else is somebody's own.
        let is_stub = || names.iter().all(|name| atomic::is_temp(name) || host::is_random_id(&name.to_string_lossy()));
        if record.is_closed() || (is_abandoned && record.job().is_ok_and(|job| job.is_some() || is_stub())) {
            found.push(Finished { path: record.path, changed });
        }
    }
    found.extend(polls::stale(root, now).into_iter().map(|(path, changed)| Finished { path, changed }));
    Ok(found)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::jobs::owned::Owned;

    #[test]
    fn prune_is_offered_closed_and_abandoned_records_but_no_live_one() {
        let dir = tempfile::tempdir().unwrap();
        let root = Root::at(dir.path()).unwrap();
        let new = || Owned::for_scheduler(&root, "lsf", Duration::from_secs(300), |id| format!("sy-{id}")).unwrap();
        let (closed, _live) = (new(), new());
        closed.record().close().unwrap();
        let offered = |later| finished(&root, SystemTime::now() + later).unwrap();
        let paths: Vec<PathBuf> = offered(ABANDONED_AFTER / 2).into_iter().map(|found| found.path).collect();
        assert_eq!(paths, [closed.record().path()]);
        assert_eq!(offered(ABANDONED_AFTER * 2).len(), 2);
    }
}
