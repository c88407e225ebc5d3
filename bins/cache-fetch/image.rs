//! `cache-fetch image`: the key's image in this machine's engine, already there, loaded, or built once and saved.
//!
//! A tag says nothing about what it names, so the entry records the image's id. On one machine, callers take turns at
//! a tag from before the build until its id has been read; each then prints the id, which no later caller can move.

use std::fs;
use std::io::{self, BufRead, Write};
use std::path::PathBuf;
use std::time::Duration;

use argh::{ArgsInfo, FromArgs};
use common::cli::Tail;
use common::{Error, Exit, IoContext, Result, output, units};
use store::cache::{Entry, Key, Kind, Record, repository};
use sys::place::Staged;

use crate::engine::{Engine, Id};
use crate::locks::{self, Patience};
use crate::obtain::{Goal, Outcome, obtain};
use crate::tiers::Tier;
use crate::{command, key, tiers};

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
    let (patience, key) = (Patience::new(args.lease, args.wait)?, key::of_image(&args.tag, &args.key_file)?);
    let (engine, tiers) = (Engine::choose(args.engine, &build)?, tiers::available());
    let mut image = Image { engine, tag: &args.tag, key: &key, build, id: None };
    let id = match image.already_tagged(&tiers)? {
        Some(id) => id,
        None => image.bring(&tiers, patience)?,
    };
    output::print(&format!("{}\n", id.as_str())).map(|()| Exit::Done)
}

struct Image<'a> {
    engine: Engine,
    tag: &'a str,
    key: &'a Key,
    build: Tail,
    /// The image, once the engine has it.
    id: Option<Id>,
}

fn id_in(record: &Record) -> Option<Id> {
    if let Kind::Image { id } = &record.kind { Id::parse(id) } else { None }
}

impl Image<'_> {
    /// The usual case, which needs no lock: the tag names the cached image.
    fn already_tagged(&self, tiers: &[Tier]) -> Result<Option<Id>> {
        let entries: Vec<Entry> = tiers.iter().map(|tier| Entry::at(&tier.root, self.key.relative())).collect();
        let tagged = self.engine.find(self.tag)?;
        let cached = entries.first().and_then(|entry| id_in(&entry.look().ok()??));
        Ok(tagged.filter(|id| Some(id) == cached.as_ref()).inspect(|_| entries.iter().for_each(Entry::mark_used)))
    }

    fn bring(&mut self, tiers: &[Tier], patience: Patience) -> Result<Id> {
        let _turn = locks::tag(tiers, self.tag, patience)?;
        match obtain(tiers, self.key, patience, self)? {
            Outcome::Hit(_) | Outcome::Miss => {}
            Outcome::Stored => log::info!("{} is cached now", self.tag),
            Outcome::Unstored(_) => log::warn!("{} was built, but could not be cached", self.tag),
            Outcome::Unpackable(error) => log::warn!("{} was built, but could not be cached: {error}", self.tag),
        }
        let id = self.id.take().ok_or_else(|| Error::new(Exit::No, format!("{} is not cached", self.tag)))?;
        if self.engine.find(self.tag)?.as_ref() != Some(&id) {
            self.engine.tag(&id, self.tag)?;
        }
        Ok(id)
    }

    /// Runs the build, and gives the id that it wrote to `SHARDYARD_OUT`, or else the one that it gave the tag.
    fn run_build(&self) -> Result<Id> {
        let temp = std::env::temp_dir();
        let scratch = Staged::beside(&temp.join("shardyard-image-id")).on("write in", &temp)?;
        let out = scratch.scratch().join("id");
        // Our standard output is the id alone.
        command::make(&self.build, self.key, &out, |spec| spec.stdout(io::stderr()).leave_daemons())?;
        let written = fs::read_to_string(out).ok().and_then(|text| Id::parse(&text));
        self.engine.find(written.as_ref().map_or(self.tag, Id::as_str))?.ok_or_else(|| {
            let (program, engine) = (&self.build[0], self.engine.name());
            Error::bad_input(format!("{program:?} succeeded, but gave {engine} no image {}", self.tag))
                .hint(format!("build with -t {}, in the engine that --engine names", self.tag))
        })
    }
}

impl Goal for Image<'_> {
    fn is_met_by(&mut self, record: &Record) -> Result<bool> {
        self.id = id_in(record).map(|id| self.engine.find(id.as_str())).transpose()?.flatten();
        Ok(self.id.is_some())
    }

    fn take(&mut self, record: &Record, content: &mut dyn BufRead) -> Result<()> {
        log::info!("loading {} ({})", self.tag, units::show_size(record.bytes));
        let reported = self.engine.load(content)?;
        // Docker's two image stores give one image different ids, so the engine's own word is the second choice.
        if !self.is_met_by(record)? {
            self.id = reported.map(|id| self.engine.find(id.as_str())).transpose()?.flatten();
        }
        self.id.as_ref().map(drop).ok_or_else(|| self.engine.failed("load", "the cached image is not there after it"))
    }

    fn can_make(&self) -> bool {
        !self.build.is_empty()
    }

    fn make(&mut self) -> Result<()> {
        // A build that sets no tag would leave a stale image under it, to be cached for every machine.
        let before = self.engine.find(self.tag)?;
        let is_untagged = before.as_ref().is_some_and(|id| self.engine.untag(id, self.tag));
        let built = self.run_build();
        match (&before, &built) {
            (Some(before), Err(_)) if is_untagged => drop(self.engine.tag(before, self.tag)),
            (Some(before), Ok(built)) if !is_untagged && before == built => {
                log::warn!("the build left {} as it was; check that the command sets this tag", self.tag);
            }
            _ => {}
        }
        built.map(|id| self.id = Some(id))
    }

    fn pack(&mut self, out: &mut dyn Write) -> Result<Kind> {
        let id = self.id.as_ref().expect("the image is made before it is packed");
        self.engine.save(id, self.tag, out).map(|()| Kind::Image { id: id.as_str().to_owned() })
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
