//! The builds of `shard-plan test`. Each directory that it is run in is a job of its own, under the user's own root.

use std::ffi::OsStr;
use std::io::ErrorKind;
use std::path::Path;

use common::settings::{self, BuildId};
use common::{Error, IoContext, Result, checkout, digest, names};
use lease::Lock;

use crate::builds::BuildDir;
use crate::{Root, in_use, layout, record};

/// The reports of these still lead to their logs.
const KEPT_BUILDS: u64 = 5;
const PREFIX: &str = "desk.";

pub fn is_its(build: &BuildId) -> bool {
    build.job.starts_with(PREFIX)
}

pub struct Desk {
    root: Root,
    job: String,
    digest_of_checkout: String,
}

impl Desk {
    /// That of the working directory.
    pub fn here() -> Result<Self> {
        let here = std::env::current_dir().on("find", Path::new("."))?;
        let digest_of = |dir: &Path| digest::of(dir.as_os_str().as_encoded_bytes())[..8].to_owned();
        let name = names::component(&here.file_name().unwrap_or_default().to_string_lossy());
        let job = format!("{PREFIX}{name:.40}.{}", digest_of(&here));
        Ok(Self { root: Root::local()?, job, digest_of_checkout: digest_of(checkout::top_of(&here)) })
    }

    /// Whether one of its builds has started this process.
    pub fn is_entered(&self) -> bool {
        settings::is_at_desk() && settings::job().is_some_and(|job| job == self.job)
    }

    fn id(&self, number: u64) -> BuildId {
        BuildId { job: self.job.clone(), build: number.to_string() }
    }

    fn dir(&self, number: u64) -> BuildDir {
        BuildDir::under(&self.root, &self.id(number))
    }

    /// In rising order.
    fn numbers(&self) -> Result<Vec<u64>> {
        let names = record::visible_names(sys::dir::parent(self.dir(0).path()))?;
        let mut numbers: Vec<u64> = names.iter().filter_map(|name| name.parse().ok()).collect();
        numbers.sort_unstable();
        Ok(numbers)
    }

    /// The number of the last build that has a plan.
    pub fn last_planned(&self) -> Result<Option<u64>> {
        Ok(self.numbers()?.into_iter().rfind(|&number| self.dir(number).plan_heads().is_some_and(|it| !it.is_empty())))
    }

    /// A number that no other command has.
    pub fn next_number(&self) -> Result<u64> {
        self.root.create_dir(sys::dir::parent(self.dir(0).path()))?;
        let mut number = self.numbers()?.last().copied().unwrap_or(0);
        loop {
            number += 1;
            match std::fs::create_dir(self.dir(number).path()) {
                Err(why) if why.kind() == ErrorKind::AlreadyExists => {}
                made => return made.map(|()| number).on("create", self.dir(number).path()),
            }
        }
    }

    /// Makes this process and its commands part of the build `number`. CI calls the project's history `name_in_ci`.
    /// Call it before any thread is started.
    pub fn enter(&self, number: u64, name_in_ci: &str) -> BuildDir {
        let (id, build) = (self.id(number), self.dir(number));
        let named = [(settings::DESK, name_in_ci), ("SHARDYARD_JOB", &id.job), ("SHARDYARD_BUILD", &id.build)];
        let unset = ["SHARDYARD_ATTEMPT", "SHARDYARD_COMMIT", "SHARDYARD_BRANCH"].map(|name| (name, ""));
        let texts = named.into_iter().chain(unset).map(|(name, value)| (name, OsStr::new(value)));
        sys::host::set_variables(texts.chain([("SHARDYARD_BUILD_DIR", build.path().as_os_str())]));
        build
    }

    /// Builds of one checkout share its files, so they take turns.
    pub fn turn(&self) -> Result<Lock> {
        let lock = in_use::prepared(&self.root, layout::turn_at_a_desk(&self.digest_of_checkout))?;
        Ok(lock.named("this checkout, in which another `shard-plan test` runs"))
    }

    /// Removes the oldest builds before `number`, and the last one if it was killed. Hold the turn.
    pub fn tidy_before(&self, number: u64) -> Result<()> {
        let killed = self.last_planned()?.filter(|&last| self.dir(last).has_ended().is_ok_and(|it| !it));
        for old in self.numbers()?.into_iter().filter(|&old| old + KEPT_BUILDS <= number || Some(old) == killed) {
            let tree = Path::new(layout::BUILDS).join(self.id(old).relative_dir());
            if let Ok(held) = in_use::try_exclusive(&self.root, &tree)? {
                sys::remove::tree(self.dir(old).path()).map_err(|why| Error::io("remove", &tree, why))?;
                drop(held);
                in_use::lock(&self.root, &tree).retire();
            }
        }
        Ok(())
    }
}
