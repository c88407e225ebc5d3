//! From a board's staged parts to its zip, and then its marker.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::path::Path;

use common::names::Name;
use common::versioned::Format;
use common::{Error, IoContext, Result};
use serde::{Deserialize, Serialize};
use sys::atomic::{Access, Draft};
use sys::dir;
use sys::readers::Readers;

use super::build::{names_in, slots_in};
use super::contents::{self, Joined, Manifest, PackageMember};
use super::{Marker, Package, Progress, Slot, Writer, archive};
use crate::layout::{FINISHED, STAGED};
use crate::planned::progress::FeedProgress;
use crate::record;

pub struct Published {
    pub package: Package,
    /// False if an earlier call had done all of it.
    pub is_new: bool,
}

/// Says that `publish` has run for every board of one kind.
#[derive(Serialize, Deserialize)]
struct Finished {
    kind: Name,
}

impl Format for Finished {
    const NAME: &'static str = "record of a finished build";
    const VERSION: u32 = 1;
}

impl Writer {
    /// The packages that the plan names, or for which a shard has staged or begun to.
    pub fn expected(&self, plan: Option<&FeedProgress>) -> Result<BTreeSet<Slot>> {
        let feeds = plan.iter().flat_map(|plan| &plan.feeds);
        let planned = feeds.flat_map(|feed| feed.named.clone()).map(|(kind, board)| Slot { kind, board });
        Ok(planned.chain(slots_in(&self.build.dir.join(STAGED), "")?).collect())
    }

    /// Records that no more packages of `kinds` are to come.
    pub fn finish(&self, kinds: &BTreeSet<Name>) -> Result<()> {
        let dir = self.root.create_dir(self.build.dir.join(FINISHED))?;
        let known = names_in(&dir, ".json")?;
        for kind in kinds.iter().filter(|kind| !known.contains(kind)) {
            record::write_new(&dir.join(format!("{kind}.json")), &Finished { kind: kind.clone() })?;
        }
        Ok(())
    }

    /// `commit` is recorded if the shards knew of none.
    pub fn publish(&self, slot: &Slot, progress: &Progress, commit: Option<&str>) -> Result<Published> {
        let staged = self.parts(slot)?;
        let (parts, built) = progress.whole_parts(slot, &staged)?;
        let joined = contents::join(&parts).map_err(|why| Error { message: format!("{slot}: {why}"), ..why })?;
        let id = self.build.id();
        let manifest = Manifest {
            job: id.job,
            build: id.build,
            commit: built.or(commit.map(str::to_owned)),
            kind: slot.kind.to_string(),
            board: slot.board.to_string(),
            entries: joined.iter().map(|(&path, &(entry, _))| (path.to_owned(), entry.clone())).collect(),
            reused: joined
                .iter()
                .filter_map(|(&path, (_, part))| Some((path.to_owned(), part.reused.get(path)?.clone())))
                .collect(),
        };

        let path = self.build.zip_path(slot);
        let there = || dir::open_fresh(&path).on("open", &path);
        if there()?.is_none() {
            progress.check_runs_known(slot, &parts)?;
            // A rival that wins clears the parts away under us, and that is no failure.
            self.link_zip(slot, &joined, &manifest).or_else(|why| there()?.map(drop).ok_or(why))?;
        }
        let zip = there()?.ok_or_else(|| Error::unavailable(format!("{path:?} was removed just after it was made")))?;
        let found = archive::read_manifest(&zip, &path)?;
        let found =
            found.ok_or_else(|| Error::bad_input(format!("{slot} is not published: another tool wrote {path:?}")))?;
        let published = self.mark(slot, &zip, &found)?;
        self.clear_staged_zips(slot);
        match contents::difference(&found.entries, &manifest.entries) {
            None => Ok(published),
            Some(differs) => Err(contents::already_published(slot, differs)),
        }
    }

    fn link_zip(&self, slot: &Slot, joined: &Joined, manifest: &Manifest) -> Result<()> {
        let (staged, path) = (self.staged_dir(slot), self.build.zip_path(slot));
        let files = joined.values().filter(|(entry, _)| matches!(entry, PackageMember::File { .. }));
        let mut readers = Readers::All;
        for part in files.map(|&(_, part)| (&part.id, part)).collect::<BTreeMap<_, _>>().values() {
            let from = staged.join(format!("{}.zip", part.id));
            let checked = File::open(&from)
                .on("read", &from)
                .and_then(|zip| archive::verify(&zip, &from, &part.sha256, "its record"));
            checked.map_err(|why| why.hint(format!("run {:?} again", part.shard)))?;
            // Any other part's zip has only the bounds of its directory, which the package gets from its own.
            if part.entries.values().any(PackageMember::is_private) {
                readers = readers.and(Readers::of(&fs::metadata(&from).on("read", &from)?));
            }
        }
        let dir = self.root.create_dir(dir::parent(&path))?;
        let mut draft = Draft::new(&dir, Access::Mode(0o600)).on("write in", &dir)?;
        archive::write_package(joined, manifest, &staged, draft.file(), &path)?;
        draft.open_to(readers).on("publish", &path)?;
        self.touch()?;
        draft.publish(&path).map(drop).on("publish", &path)
    }

    /// The marker describes the zip that is there, whoever made it, so anyone can finish the job.
    fn mark(&self, slot: &Slot, zip: &File, manifest: &Manifest) -> Result<Published> {
        if let Some(package) = self.build.package(slot)? {
            return Ok(Published { package, is_new: false });
        }
        let path = self.build.zip_path(slot);
        let (size, sha256) = archive::measure(zip, &path)?;
        let (job, build, commit) = (manifest.job.clone(), manifest.build.clone(), manifest.commit.clone());
        let marker = Marker { sha256, size, job, build, commit };
        let is_new = record::write_new(&self.build.marker_path(slot), &marker)?;
        Ok(Published { package: Package { path, size, marker: Some(marker) }, is_new })
    }

    /// Nothing needs the staged files once the package exists. Their records stay, for a later `publish` to compare.
    fn clear_staged_zips(&self, slot: &Slot) {
        let dir: &Path = &self.staged_dir(slot);
        for id in names_in(dir, ".zip").unwrap_or_default() {
            let _ = fs::remove_file(dir.join(format!("{id}.zip")));
        }
    }
}
