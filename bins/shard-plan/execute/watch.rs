//! Everything that can stop a run from outside.

use std::time::{Duration, Instant};

use common::{Error, Result, settings};
use exec::Stop;
use lease::Held;
use plan::config::Recipe;
use store::Root;
use store::builds::BuildDir;
use store::jobs::{Member, Owned};
use sys::child::Spec;

/// With the time from TERM to KILL, this has a cancelled tree gone within three seconds.
const LOOK_EVERY: Duration = Duration::from_millis(400);

pub struct Watch<'a> {
    build: &'a BuildDir,
    pub recipe: &'a Recipe,
    attempt: u32,
    lock: Option<Held>,
    /// What the reaper knows us by.
    tree: Option<Owned>,
    since: Instant,
    next_look: Instant,
    pub stop: Option<Stop>,
}

impl<'a> Watch<'a> {
    pub fn new(build: &'a BuildDir, recipe: &'a Recipe, name: &str, lock: Option<Held>) -> Result<Self> {
        let (attempt, lease) = (settings::attempt()?, settings::lease(None)?);
        let (build_dir, platform) = (Some(build.path().to_owned()), Some(recipe.platform.to_string()));
        let member = Member { build: settings::build(), build_dir, platform, attempt };
        let tree = Root::of_records().and_then(|root| Owned::for_tree(&root, lease, member, name));
        let tree = tree.inspect_err(|error: &Error| log::warn!("{error}; orphan-reaper will not know of {name}")).ok();
        Ok(Self { build, recipe, attempt, lock, tree, since: Instant::now(), next_look: Instant::now(), stop: None })
    }

    pub fn guard(&self, spec: Spec) -> Spec {
        let spec = if let Some(lock) = &self.lock { lock.guard(spec) } else { spec };
        if let Some(tree) = &self.tree { tree.guard(spec) } else { spec }
    }

    pub fn restart_timeout(&mut self) {
        self.since = Instant::now();
    }

    /// Whether it is time to look at the shared storage again.
    pub fn is_due(&self) -> bool {
        Instant::now() >= self.next_look
    }

    /// Sets [`Watch::stop`] if there is a reason. `storage` also looks there.
    pub fn look(&mut self, storage: bool) {
        let is_late = self.recipe.timeout_seconds.is_some_and(|limit| self.since.elapsed().as_secs_f64() >= limit);
        let is_lost = self.lock.as_ref().is_some_and(Held::is_lost) || self.tree.as_ref().is_some_and(Owned::is_lost);
        if self.stop.is_none() {
            let cancelled = if storage || is_lost { self.cancelled() } else { None };
            let signal = sys::signal::received().map(Stop::Signal);
            self.stop = cancelled.or(signal).or(is_lost.then_some(Stop::Lost)).or(is_late.then_some(Stop::TimedOut));
        }
    }

    /// Storage that does not answer cancels nothing.
    fn cancelled(&mut self) -> Option<Stop> {
        let cancellation = self.build.cancellation(Some(&self.recipe.platform), self.attempt).ok().flatten();
        let reaped = || self.tree.as_ref()?.record().stopped().map(|_| "orphan-reaper ended it".to_owned());
        let reason = cancellation.map(|it| it.reason).or_else(reaped);
        self.next_look = Instant::now() + LOOK_EVERY;
        reason.map(Stop::Cancelled)
    }
}
