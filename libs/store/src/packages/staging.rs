//! Writing into a build, and the parts that shards stage there.

use std::ffi::OsString;
use std::path::PathBuf;

use common::revision::Revision;
use common::settings::BuildId;
use common::{Error, IoContext, Result, names};
use sys::atomic::{Access, Draft};
use sys::{clock, host};

use super::build::{ORIGIN, Origin, names_in};
use super::contents::{self, PackageMembers, Part};
use super::{Build, BuildBranch, Job, Slot, Sources, archive, finn_links};
use crate::layout::{BUILDS, PACKAGES, STAGED};
use crate::planned::makers::Makers;
use crate::planned::mark;
use crate::{Root, in_use, record};

/// A build that this process adds to. `prune` leaves it alone meanwhile.
pub struct Writer {
    pub(super) root: Root,
    pub(super) build: Build,
    _in_use: lease::Held,
}

/// Who stages a part.
pub struct Stager {
    pub shard: String,
    /// Parts of one run of a shard add up; a later run replaces them all. `None` if nothing tells which this is.
    pub run: Option<String>,
    /// Whether `shard-plan run` named the shard and the run, so that a plan knows if they passed.
    pub planned: bool,
    pub revision: Revision,
    /// Of the files that its build has put back.
    pub makers: Makers,
}

impl Writer {
    pub fn open(root: &Root, id: &BuildId, mut branch: BuildBranch) -> Result<Self> {
        let relative = PathBuf::from(PACKAGES).join(id.relative_dir());
        let in_use = in_use::share(root, &relative)?;
        let dir = root.path().join(&relative);
        if finn_links::linked_job(&dir).is_some() {
            // Another shard may be quicker.
            let _ = std::fs::remove_file(&dir);
        }
        root.create_dir(&relative)?;
        let (job, name) = (Job::in_dir(root, &names::component(&id.job)), names::component(&id.build));
        if record::read::<Origin>(&dir.join(ORIGIN))?.is_none() {
            let created = match mark::created(&root.path().join(BUILDS).join(id.relative_dir()))? {
                Some(planned) => planned,
                None => clock::server_now(&dir).on("write in", &dir)?,
            };
            branch.is_default &= branch.is_known() || !job.has_trunk()?;
            let origin = Origin { job: id.job.clone(), build: id.build.clone(), created, branch: Some(branch.clone()) };
            record::write_new(&dir.join(ORIGIN), &origin)?;
        }
        let build = job.build(&name)?;
        let mut build =
            build.ok_or_else(|| Error::unavailable(format!("{dir:?} was removed just after it was made")))?;
        if let Ok(Some(origin)) = &build.origin
            && (origin.branch.as_ref()).map_or(branch.is_known(), |recorded| branch.corrects(recorded))
            && build.marked()?.is_empty()
        {
            record::write(&dir.join(ORIGIN), &Origin { branch: Some(branch.clone()), ..origin.clone() })?;
            build.branch = branch;
        }
        Ok(Self { root: root.clone(), build, _in_use: in_use })
    }

    /// Lets FINN's hardware job find this build, unless another job has that place: see [`finn_links`]. That job knows
    /// no branches, so it is shown only the default one.
    pub fn link_for_finn(&self) -> Result<()> {
        let id = self.build.id();
        let (ours, finns) = (names::component(&id.job), finn_links::finn_name(&id.job));
        let is_numbered = id.build.bytes().all(|byte| byte.is_ascii_digit());
        if ours == finns || finns.is_empty() || !is_numbered || !self.build.branch.is_default {
            return Ok(());
        }
        let dir = self.root.create_dir(PathBuf::from(PACKAGES).join(finns))?;
        let is_anothers = |name: &OsString| match finn_links::linked_job(&dir.join(name)) {
            Some(job) => job != ours,
            None => *name == *id.build || dir.join(name).join(ORIGIN).exists(),
        };
        if let Some(name) = sys::dir::list(&dir).on("list", &dir)?.into_iter().find(is_anothers) {
            return Err(Error::bad_input(format!("{:?} is another pipeline's", dir.join(name))));
        }
        let link = dir.join(&id.build);
        let made = std::os::unix::fs::symlink(finn_links::target_for(&self.build.dir), &link);
        made.or_else(|why| finn_links::linked_job(&link).map(drop).ok_or(why)).on("create", &link)
    }

    /// A build is as old as the last change to its directory.
    pub(super) fn touch(&self) -> Result<()> {
        clock::touch(&self.build.dir).on("touch", &self.build.dir)
    }

    pub(super) fn staged_dir(&self, slot: &Slot) -> PathBuf {
        self.build.dir.join(STAGED).join(&*slot.kind).join(&*slot.board)
    }

    pub(super) fn parts(&self, slot: &Slot) -> Result<Vec<Part>> {
        let (dir, mut parts) = (self.staged_dir(slot), Vec::new());
        for id in names_in(&dir, ".json")? {
            // The file's own name is the one that is safe to join to a directory.
            parts
                .extend(record::read(&dir.join(format!("{id}.json")))?.map(|part| Part { id: id.to_string(), ..part }));
        }
        Ok(parts)
    }

    /// Adds `sources` to a package.
    pub fn stage(&self, slot: &Slot, stager: Stager, sources: &Sources) -> Result<()> {
        let dir = self.root.create_dir(self.staged_dir(slot))?;
        self.touch()?;
        let earlier = self.parts(slot)?;
        let mut draft = Draft::new(&dir, Access::Mode(0o600)).on("write in", &dir)?;
        let id = host::random_id();
        let zip = dir.join(format!("{id}.zip"));
        let entries = archive::write_part(sources, draft.file(), &zip)?;
        self.check_not_published(slot, &entries)?;
        let Stager { shard, run, planned, revision, makers } = stager;
        let is_run_known = run.is_some();
        if !is_run_known && let Some(path) = contents::first_dropped(&earlier, &shard, &entries) {
            return Err(unknown_run(format!("{shard:?} has staged {path:?} for {slot}, and this call does not")));
        }
        let (_, sha256) = archive::measure(draft.file(), &zip)?;
        draft.open_to(sources.readers).and_then(|()| draft.replace(&zip)).on("write", &zip)?;

        let sequence = earlier.iter().map(|part| part.sequence.saturating_add(1)).max().unwrap_or(1);
        let run = run.unwrap_or_else(host::random_id);
        let reused = contents::reused(&entries, &makers, &self.build.id());
        let part = Part { id, sequence, shard, run, planned, revision, sha256, entries, reused };
        record::write(&zip.with_extension("json"), &part)?;

        // Of two calls that overlap, at least one sees the other now.
        let overlaps =
            |other: &Part| other.shard == part.shard && !earlier.iter().chain([&part]).any(|it| it.id == other.id);
        if !is_run_known && self.parts(slot)?.iter().any(overlaps) {
            return Err(unknown_run(format!("two calls of {:?} staged for {slot} at once", part.shard)));
        }
        Ok(())
    }

    /// Files that would never reach the board must not seem to have been handed over.
    fn check_not_published(&self, slot: &Slot, entries: &PackageMembers) -> Result<()> {
        let path = self.build.zip_path(slot);
        let Some(zip) = sys::dir::open_fresh(&path).on("open", &path)? else { return Ok(()) };
        let published = archive::read_manifest(&zip, &path)?.map(|manifest| manifest.entries).unwrap_or_default();
        let differing =
            entries.iter().find(|(name, entry)| !published.get(*name).is_some_and(|it| it.has_content_of(entry)));
        differing.map_or(Ok(()), |(name, _)| Err(contents::already_published(slot, name)))
    }
}

fn unknown_run(what: String) -> Error {
    Error::usage(format!("{what}; nothing tells a further call from a retry"))
        .hint("set SHARDYARD_RUN: calls with one value add up, and a new value replaces their files")
}
