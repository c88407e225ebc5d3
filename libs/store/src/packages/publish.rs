//! From a board's staged parts to its zip, and then its marker.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::path::Path;

use common::names::Name;
use common::versioned::Format;
use common::{Error, Exit, IoContext, Result};
use plan::Feeder;
use serde::{Deserialize, Serialize};
use sys::atomic::{Access, Draft};
use sys::dir;

use super::build::{names_in, slots_in};
use super::contents::{self, Counted, Joined, Manifest, PackageMember, Part};
use super::{Marker, Package, Slot, Writer, archive};
use crate::builds::{Feed, FeedProgress};
use crate::layout::{FINISHED, STAGED};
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
        let planned = feeds.map(|feed| Slot { kind: feed.kind.clone(), board: feed.board.clone() });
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
    pub fn publish(
        &self,
        slot: &Slot,
        plan: Option<&FeedProgress>,
        unplanned: &[&Feeder],
        commit: Option<&str>,
    ) -> Result<Published> {
        check_whole(slot, unplanned)?;
        let feeds = plan.iter().flat_map(|plan| &plan.feeds);
        let mut feeds: Vec<&Feed> = feeds.filter(|feed| feed.kind == slot.kind && feed.board == slot.board).collect();
        let parts = self.parts(slot)?;
        feeds.retain(|feed| feed.is_expected || parts.iter().any(|part| feed.runs.contains(&part.run)));
        check_passed(slot, &feeds)?;
        check_one_commit(slot, &feeds)?;
        let counted = Counted {
            shards: feeds.iter().map(|feed| &*feed.shard).collect(),
            runs: feeds.iter().flat_map(|feed| feed.runs.iter()).map(String::as_str).collect(),
            replaced: plan.iter().flat_map(|plan| &plan.replaced).map(String::as_str).collect(),
        };
        let parts = contents::current(&parts, &counted);
        let joined = contents::join(&parts).map_err(|why| Error { message: format!("{slot}: {why}"), ..why })?;
        if joined.values().all(|(entry, _)| entry.is_directory()) {
            return Err(Error::not_found(format!("{slot} is not published: no file was staged for it")).hint(format!(
                "a shard stages with: bitstream-handoff stage --kind {} --board {} SOURCE",
                slot.kind, slot.board
            )));
        }
        let id = self.build.id();
        let manifest = Manifest {
            job: id.job,
            build: id.build,
            commit: commit_of(slot, &parts).or(commit).map(str::to_owned),
            kind: slot.kind.to_string(),
            board: slot.board.to_string(),
            entries: joined.iter().map(|(&path, &(entry, _))| (path.to_owned(), entry.clone())).collect(),
        };

        let path = self.build.zip_path(slot);
        let there = || dir::open_fresh(&path).on("open", &path);
        if there()?.is_none() {
            check_planned(slot, &parts, plan)?;
            warn_of_idle(slot, &feeds, &parts);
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
            Some(differs) => Err(Error::bad_input(format!("{slot} is already published, and {differs:?} differs now"))
                .hint("a published package never changes; start a new build")),
        }
    }

    fn link_zip(&self, slot: &Slot, joined: &Joined, manifest: &Manifest) -> Result<()> {
        let (staged, path) = (self.staged_dir(slot), self.build.zip_path(slot));
        let files = joined.values().filter(|(entry, _)| matches!(entry, PackageMember::File { .. }));
        for part in files.map(|&(_, part)| (&part.id, part)).collect::<BTreeMap<_, _>>().values() {
            let from = staged.join(format!("{}.zip", part.id));
            let checked = File::open(&from)
                .on("read", &from)
                .and_then(|zip| archive::verify(&zip, &from, &part.sha256, "its record"));
            checked.map_err(|why| why.hint(format!("run {:?} again", part.shard)))?;
        }
        let dir = self.root.create_dir(dir::parent(&path))?;
        let mut draft = Draft::new(&dir, Access::Shared).on("write in", &dir)?;
        archive::write_package(joined, manifest, &staged, draft.file(), &path)?;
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

fn check_whole(slot: &Slot, unplanned: &[&Feeder]) -> Result<()> {
    let absent = unplanned.iter().filter(|feeder| feeder.handoff.feeds(&slot.kind, &slot.board));
    let absent: Vec<String> = absent.map(|it| format!("the stage {} (platform {})", it.stage, it.platform)).collect();
    if absent.is_empty() {
        return Ok(());
    }
    let message =
        format!("{slot} is not published: it is also fed by what this build has not planned: {}", absent.join(", "));
    Err(Error::new(Exit::No, message).hint("plan and run every stage that feeds it; only --set may leave one out"))
}

fn check_passed(slot: &Slot, feeds: &[&Feed]) -> Result<()> {
    let failed: Vec<&str> = feeds.iter().filter(|feed| !feed.passed).map(|feed| &*feed.shard).collect();
    if failed.is_empty() {
        return Ok(());
    }
    Err(Error::new(Exit::No, format!("{slot} is not published: {} did not pass", failed.join(", "))))
}

fn check_one_commit(slot: &Slot, feeds: &[&Feed]) -> Result<()> {
    let all = || feeds.iter().flat_map(|feed| feed.revisions.iter().map(|revision| (&feed.shard, revision)));
    let mut pairs = all().flat_map(|one| all().map(move |other| (one, other)));
    let Some(((shard, a), (other, b))) = pairs.find(|((_, a), (_, b))| a.differs_from(b)) else {
        return Ok(());
    };
    let (a, b) = (a.short_commit(), b.short_commit());
    let message = format!("{slot} is not published: {shard} and {other} ran on different commits, {a} and {b}");
    Err(Error::new(Exit::No, message).hint("`shard-plan rerun`, on the commit that you want, plans them again"))
}

/// Without the plan, a shard that failed after staging would look like one that passed.
fn check_planned(slot: &Slot, parts: &[&Part], plan: Option<&FeedProgress>) -> Result<()> {
    match parts.iter().find(|part| part.planned && plan.is_none()) {
        None => Ok(()),
        Some(part) => {
            Err(Error::not_found(format!("{slot} is not published: the plan that ran {:?} is not here", part.shard))
                .hint("name the shards' build directory with --build-dir"))
        }
    }
}

/// A shard may well have no test that makes a bitstream, so this is no error.
fn warn_of_idle(slot: &Slot, feeds: &[&Feed], parts: &[&Part]) {
    for feed in
        feeds.iter().filter(|feed| parts.iter().all(|part| part.shard != feed.shard && !feed.runs.contains(&part.run)))
    {
        log::warn!("{slot}: {} passed, and staged nothing", feed.shard);
    }
}

fn commit_of<'a>(slot: &Slot, parts: &[&'a Part]) -> Option<&'a str> {
    let commits: BTreeSet<&str> = parts.iter().filter_map(|part| part.commit.as_deref()).collect();
    if commits.len() > 1 {
        log::warn!("{slot}: its shards built different commits: {commits:?}");
    }
    commits.first().copied()
}
