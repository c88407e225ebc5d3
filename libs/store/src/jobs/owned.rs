//! A record as its owner holds it.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use common::{IoContext, Result};
use lease::Lease;
use sys::child::Spec;
use sys::process::Identity;
use sys::{dir, host};

use super::guarded::write_own;
use super::job_record::{DIR, Job, Kind, Member, Record};
use crate::Root;

/// While this lives, the reaper leaves the record's jobs and processes alone, unless their build is cancelled.
#[must_use = "the reaper may end the job once this is dropped"]
pub struct Owned {
    record: Record,
    lease: Mutex<Option<Lease>>,
    is_tree: bool,
}

impl Owned {
    /// For a scheduler's job, whose name `name` makes from the record's id and must end with it.
    pub fn for_scheduler(
        root: &Root,
        scheduler: &str,
        lease: Duration,
        name: impl FnOnce(&str) -> String,
    ) -> Result<Self> {
        Self::create(root, lease, Member::current()?, |id| Kind::Scheduled {
            scheduler: scheduler.to_owned(),
            name: name(id),
        })
    }

    /// For a shard's commands on this machine: pass each through [`Owned::guard`]. The reaper ends them if the build
    /// is cancelled, so `cleanup` should not be one of them. Dropping this removes the record.
    pub fn for_tree(root: &Root, lease: Duration, member: Member, shard: &str) -> Result<Self> {
        Self::create(root, lease, member, |_| Kind::Tree { shard: shard.to_owned() })
    }

    fn create(root: &Root, length: Duration, mut member: Member, kind: impl FnOnce(&str) -> Kind) -> Result<Self> {
        let id = host::random_id();
        let record = Record { path: root.create_dir(DIR)?.join(&id), id: id.clone() };
        // The reaper's machine may mount the root elsewhere.
        member.build_dir = member.build_dir.map(|dir| dir.strip_prefix(root.path()).unwrap_or(&dir).to_owned());
        dir::create_unique(&record.path).on("create", &record.path)?;
        let fill = || {
            let lease = Lease::create(&record.path, length)?;
            let owner = Identity::current().clone();
            let job = Job { kind: kind(&id), id, owner, lease: lease.id().to_owned(), member };
            write_own(&record.path.join("job.json"), &job)?;
            Ok((lease, matches!(job.kind, Kind::Tree { .. })))
        };
        let (lease, is_tree) = fill().inspect_err(|_: &common::Error| drop(record.remove()))?;
        Ok(Self { record, lease: Mutex::new(Some(lease)), is_tree })
    }

    fn lease(&self) -> MutexGuard<'_, Option<Lease>> {
        self.lease.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn record(&self) -> &Record {
        &self.record
    }

    /// Marks a command's tree for the reaper, and stops it if the lease is revoked: see `Child::is_lost`.
    pub fn guard(&self, spec: Spec) -> Spec {
        match self.lease().as_ref() {
            Some(lease) => lease.guard(spec),
            None => spec,
        }
    }

    /// Whether someone has taken us for dead. It never waits on the storage.
    pub fn is_lost(&self) -> bool {
        self.lease().as_ref().is_some_and(|lease| lease.is_lost())
    }

    /// Gives up the lease: a running job stops itself, and no other starts. Any thread may call this.
    pub fn release(&self) {
        let lease = self.lease().take();
        drop(lease);
    }

    /// Removes a record for which nothing is left.
    pub fn discard(&self) {
        self.release();
        let _ = self.record.remove();
    }
}

impl Drop for Owned {
    fn drop(&mut self) {
        if self.is_tree {
            self.discard();
        }
    }
}
