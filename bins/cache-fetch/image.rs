//! `cache-fetch image`: the key's image in this machine's engine, already there, loaded, or built once and saved.
//!
//! A tag says nothing about what it names, so the entry records the image's id. The callers of one engine take turns at
//! a tag from before the build until its id has been read; each then prints the id, which no later caller can move.

use std::fs;
use std::io::{self, BufRead, Write};
use std::path::PathBuf;
use std::time::Duration;

use argh::{ArgsInfo, FromArgs};
use common::cli::Tail;
use common::{Error, Exit, IoContext, Result, output, units};
use store::cache::locks::Patience;
use store::cache::obtain::{Goal, Obtained, obtain};
use store::cache::tiers;
use store::cache::tiers::Tier;
use store::cache::{CacheEntry, Key, Kind, Record, repository};
use sys::place::Staged;
use sys::readers::Readers;

use crate::engine::{Engine, Id, Identity};
use crate::key::KeyFiles;
use crate::{choose, command, kept, key};

/// Put a container image in the local engine, and print its id. On a miss one caller runs the command after --, which
/// builds or pulls TAG; the others wait and load it.
#[derive(FromArgs, ArgsInfo)]
#[argh(subcommand, name = "image")]
pub struct Args {
    /// the image's name, such as soc-tools:ci
    #[argh(positional, arg_name = "TAG", from_str_fn(parse_tag))]
    tag: String,
    /// a file or directory whose content is part of the key, such as the Dockerfile; may be repeated
    #[argh(option, arg_name = "F")]
    key_file: Vec<PathBuf>,
    /// docker or podman (default: the one that builds, else docker if it is installed)
    #[argh(option, arg_name = "E")]
    engine: Option<Engine>,
    /// exit 75 after waiting this long for another caller (default: no limit)
    #[argh(option, arg_name = "D", from_str_fn(units::parse_duration))]
    wait: Option<Duration>,
    /// how long silence means that this caller has died (default 5m)
    #[argh(option, arg_name = "D", from_str_fn(units::parse_duration))]
    lease: Option<Duration>,
}

/// Gives the tag with its version, so that no engine takes it for the start of an id.
fn parse_tag(text: &str) -> Result<String, String> {
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || "._-:/".contains(c);
    let name = repository(text).rsplit('/').next().unwrap_or_default();
    let is_name = name.starts_with(char::is_alphanumeric) && !name.contains(|c: char| c.is_uppercase() || c == ':');
    if !(is_name && text.starts_with(char::is_alphanumeric) && text.chars().all(is_allowed) && !text.ends_with(':')) {
        return Err("write an image's name like soc-tools:ci or registry.example/team/soc:1.2, in lower case".into());
    }
    Ok(if repository(text) == text { format!("{text}:latest") } else { text.to_owned() })
}

pub fn run(args: Args, build: Tail) -> Result<Exit> {
    let (patience, files) = (Patience::new(args.lease, args.wait)?, KeyFiles::read(args.key_file)?);
    let (engine, tiers) = (Engine::choose(args.engine, &build)?, tiers::available());
    let key = key::of_image(&args.tag, &files);
    let key = if build.is_empty() { choose::newest(&tiers, &key, patience)? } else { key::of_command(&key, &build) };
    let id = match already_tagged(engine, &args.tag, &key, &tiers)? {
        Some(id) => id,
        None => {
            let (identity, tag, key, tiers) = (engine.identity(), &args.tag, &key, &tiers);
            Image { engine, identity, tag, key, tiers, patience, build, found: None, has_warned: false }
                .bring(&files)?
        }
    };
    output::print(&format!("{}\n", id.as_str())).map(|()| Exit::Done)
}

/// The usual case, which needs no lock: the tag names the cached image.
fn already_tagged(engine: Engine, tag: &str, key: &Key, tiers: &[Tier]) -> Result<Option<Id>> {
    let entries: Vec<CacheEntry> = tiers.iter().map(|tier| CacheEntry::at(&tier.root, key.relative())).collect();
    let tagged = engine.find(tag)?;
    let Some(cached) = entries.first().and_then(|entry| id_in(&entry.look().ok()??)) else { return Ok(None) };
    let is_cached = |id: &Id| *id == cached || kept::find(engine, &cached).as_ref() == Some(id);
    Ok(tagged.filter(is_cached).inspect(|_| entries.iter().for_each(CacheEntry::mark_used)))
}

struct Image<'a> {
    engine: Engine,
    identity: Identity,
    tag: &'a str,
    key: &'a Key,
    tiers: &'a [Tier],
    patience: Patience,
    build: Tail,
    /// The image, once the engine has it.
    found: Option<Found>,
    /// That images cannot be kept.
    has_warned: bool,
}

/// Docker's classic store and Podman know an image by its configuration's digest, and Docker's containerd store by its
/// manifest's, so one image may have two ids.
struct Found {
    in_engine: Id,
    in_cache: Id,
}

fn id_in(record: &Record) -> Option<Id> {
    if let Kind::Image { id } = &record.kind { Id::parse(id) } else { None }
}

impl Image<'_> {
    fn bring(mut self, files: &KeyFiles) -> Result<Id> {
        let _turn = crate::tag_locks::tag(self.tiers, self.tag, &self.identity, self.patience)?;
        match obtain(self.tiers, self.key, &|| files.changed(), self.patience, &mut self)? {
            Obtained::Hit => {}
            // Whatever was loaded came from a damaged entry.
            Obtained::Miss => self.found = None,
            Obtained::Stored => log::info!("{} is cached now", self.tag),
            Obtained::Unstored(_) => log::warn!("{} was built, but could not be cached", self.tag),
            Obtained::Unpackable(error) => log::warn!("{} was built, but could not be cached: {error}", self.tag),
        }
        let found = self.found.take().ok_or_else(|| Error::new(Exit::No, format!("{} is not cached", self.tag)))?;
        self.keep(&found.in_engine, Some(&found.in_cache));
        if self.engine.find(self.tag)?.as_ref() != Some(&found.in_engine) {
            let _moving = crate::tag_locks::tag_move(self.tiers, self.tag, &self.identity, self.patience)?;
            self.keep_what_is_tagged()?;
            self.engine.tag(&found.in_engine, self.tag)?;
        }
        Ok(found.in_engine)
    }

    /// Keeps the image that is about to lose the tag, since its id may have been printed a moment ago. Gives it, and
    /// whether it is kept.
    fn keep_what_is_tagged(&mut self) -> Result<Option<(bool, Id)>> {
        Ok(self.engine.find(self.tag)?.map(|id| (self.keep(&id, None), id)))
    }

    fn keep(&mut self, image: &Id, cached: Option<&Id>) -> bool {
        let kept = kept::keep(self.engine, self.tag, image, cached);
        if let Err(error) = &kept
            && !std::mem::replace(&mut self.has_warned, true)
        {
            log::warn!("{error}; an image may be lost when {} is built for another key", self.tag);
        }
        kept.is_ok()
    }

    /// Runs the build, and gives the id that it wrote to `SHARDYARD_OUT`, or else the one that it gave the tag. `stale` is
    /// the image that has the tag as the build starts.
    fn run_build(&self, stale: Option<&Id>) -> Result<Id> {
        let temp = std::env::temp_dir();
        let scratch = Staged::beside(&temp.join("shardyard-image-id")).on("write in", &temp)?;
        let out = scratch.scratch().join("id");
        // Our standard output is the id alone.
        command::make(&self.build, self.key, &out, |spec| spec.stdout(io::stderr()).leave_daemons())?;
        let written = fs::read_to_string(out).ok().and_then(|text| Id::parse(&text));
        if let Some(id) = written.as_ref().map(|id| self.engine.find(id.as_str())).transpose()?.flatten() {
            return Ok(id);
        }
        let (program, engine, tag) = (&self.build[0], self.engine.name(), self.tag);
        let problem = match (self.engine.find(tag)?, written) {
            (None, _) => format!("gave {engine} no image {tag}"),
            // `--iidfile` may hold the configuration's digest, by which the containerd store finds nothing.
            (Some(tagged), Some(written)) if !self.engine.has_part(&tagged, &written, tag)? => {
                format!("{engine} has no image {}, and {tag} is another one", written.as_str())
            }
            (Some(tagged), None) if stale == Some(&tagged) => {
                format!("left {tag} as it was, and wrote no id to $SHARDYARD_OUT")
            }
            (Some(tagged), _) => return Ok(tagged),
        };
        Err(Error::bad_input(format!("{program:?} succeeded, but {problem}"))
            .hint(format!("build with -t {tag}, in the engine that --engine names")))
    }
}

impl Goal for Image<'_> {
    fn is_met_by(&mut self, record: &Record) -> Result<bool> {
        self.found = None;
        let Some(in_cache) = id_in(record) else { return Ok(false) };
        let in_engine = self.engine.find(in_cache.as_str())?.or_else(|| kept::find(self.engine, &in_cache));
        self.found = in_engine.map(|in_engine| Found { in_engine, in_cache });
        Ok(self.found.is_some())
    }

    fn take(&mut self, record: &Record, content: &mut dyn BufRead) -> Result<()> {
        log::info!("loading {} ({})", self.tag, units::show_size(record.bytes));
        let reported = self.engine.load(content)?;
        // In another kind of store, only the engine's own word gives the id.
        if !self.is_met_by(record)? {
            let in_engine = reported.map(|id| self.engine.find(id.as_str())).transpose()?.flatten();
            self.found = in_engine.zip(id_in(record)).map(|(in_engine, in_cache)| Found { in_engine, in_cache });
        }
        let missing = || self.engine.failed("load", "the cached image is not there after it");
        self.found.as_ref().map(drop).ok_or_else(missing)
    }

    fn can_make(&self) -> bool {
        !self.build.is_empty()
    }

    fn make(&mut self) -> Result<()> {
        let mut moving = crate::tag_locks::tag_move(self.tiers, self.tag, &self.identity, self.patience)?;
        if let Some(error) = moving.failure.take() {
            return Err(
                error.hint("without a lock, another's build could be taken for ours; make HOME or the root writable")
            );
        }
        // A build that sets no tag would leave a stale image under it, to be cached for every machine. Docker deletes an
        // image with its last tag, so it must have been kept.
        let (is_untagged, before) = match self.keep_what_is_tagged()? {
            Some((is_kept, id)) => {
                ((is_kept || self.engine == Engine::Podman) && self.engine.release(&id, self.tag).is_ok(), Some(id))
            }
            None => (false, None),
        };
        let built = self.run_build(before.as_ref().filter(|_| !is_untagged));
        if let Some(before) = before.filter(|_| is_untagged && built.is_err()) {
            let _ = self.engine.tag(&before, self.tag);
        }
        let id = built?;
        self.keep(&id, Some(&id));
        self.found = Some(Found { in_engine: id.clone(), in_cache: id });
        Ok(())
    }

    fn pack(&mut self, out: &mut dyn Write) -> Result<(Kind, Readers)> {
        let id = &self.found.as_ref().expect("the image is made before it is packed").in_engine;
        self.engine.save(id, self.tag, out).map(|()| (Kind::Image { id: id.as_str().to_owned() }, Readers::All))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tags_get_a_version_and_nothing_else_passes_for_one() {
        assert_eq!(parse_tag("host:5000/soc").unwrap(), "host:5000/soc:latest");
        assert_eq!(parse_tag("team/soc:V1.2").unwrap(), "team/soc:V1.2");
        for text in ["", "-f", "a b", "Soc", "soc:", "soc/", "a:b:c", "soc@sha256:1", "é", "../a"] {
            assert!(parse_tag(text).is_err(), "{text}");
        }
    }
}
