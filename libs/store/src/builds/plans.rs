//! Plans, the lists made from them, and reruns.

use common::{Error, IoContext, Result, checkout, settings, versioned};
use plan::{Plan, Planned, Rerun, Shard};
use results::provenance;
use sys::atomic::{self, Access};
use sys::pool;

use super::dir::BuildDir;
use crate::planned::{PLANS, heads};
use crate::record;

impl BuildDir {
    pub fn plans(&self) -> Result<Vec<Plan>> {
        record::read_all(&self.path.join(PLANS))
    }

    /// Each plan with only the fields that are written before its stages, however large it is. `None` in any doubt.
    pub(crate) fn plan_heads(&self) -> Option<Vec<Plan>> {
        heads::read(&self.path)
    }

    /// This build's plans, of which there must be one.
    pub fn required_plans(&self) -> Result<Vec<Plan>> {
        let plans = self.plans()?;
        if plans.is_empty() {
            let hint = "run `shard-plan make` first; machines share its plan through SHARDYARD_ROOT, or as an artifact";
            return Err(Error::not_found(format!("there is no plan in {:?}", self.path)).hint(hint));
        }
        match self.other_build(&plans) {
            None => Ok(plans),
            Some(other) => Err(Error::bad_input(format!("the plan in {:?} is left from the build {other}", self.path))
                .hint("run `shard-plan make`; or, to join that build, set SHARDYARD_JOB and SHARDYARD_BUILD")),
        }
    }

    /// As [`BuildDir::required_plans`], for a verdict. Only the commit can tell that a kept directory is stale, where
    /// its plans are not known to be of this very build.
    pub fn plans_to_judge(&self) -> Result<Vec<Plan>> {
        let (plans, current) = (self.required_plans()?, settings::build());
        let is_doubtful = |plan: &&Plan| (current.is_none() || plan.build != current) && !self.is_named_for(plan);
        plans
            .iter()
            .filter(is_doubtful)
            .try_for_each(|plan| provenance::require_commit_of(plan, checkout::revision()))?;
        Ok(plans)
    }

    /// The build that left `plans` in a directory that outlives builds, if it is not the current one. Another job may
    /// share a directory that somebody named.
    pub fn other_build<'a>(&self, plans: &'a [Plan]) -> Option<&'a settings::BuildId> {
        let current = settings::build()?;
        let mut builds = plans.iter().filter(|plan| !self.is_named_for(plan)).filter_map(|plan| plan.build.as_ref());
        builds.find(|build| **build != current && (self.is_local() || build.job == current.job))
    }

    /// Whether its path says which build is meant.
    fn is_named_for(&self, plan: &Plan) -> bool {
        self.is_set_aside() || plan.build.as_ref().is_some_and(|build| self.path.ends_with(build.relative_dir()))
    }

    /// Stores `plan`, unless its platform has one, and says whether it did. Hold the planning lock.
    pub fn add_plan(&self, plan: &Plan) -> Result<bool> {
        let shards: Vec<&Shard> = plan.stages.iter().flat_map(|stage| &stage.shards).collect();
        let write = |shard: &&Shard| self.write_list(&shard.name, &shard.tests);
        // The plan is encoded while the lists are written, and shown only after them.
        let (encoded, lists) = std::thread::scope(|scope| {
            let lists = scope.spawn(|| pool::map(&shards, pool::threads_for(&self.path), write));
            (versioned::encode(plan), lists.join().expect("writing a list does not panic"))
        });
        lists.into_iter().collect::<Result<()>>()?;
        let path = self.dir(PLANS)?.join(format!("{}.json", plan.platform));
        atomic::write_new(&path, &encoded, Access::Shared).on("write the plan", &path)
    }

    pub fn write_list<'a>(&self, shard: &str, tests: impl IntoIterator<Item = &'a Planned>) -> Result<()> {
        let path = self.dir("shards")?.join(format!("{shard}.txt"));
        let text: String = tests.into_iter().flat_map(|test| [&*test.id, "\n"]).collect();
        atomic::write(&path, text.as_bytes(), Access::Shared).on("write", &path)
    }

    /// Where `make` leaves a stage's record of passes.
    pub fn passes_of(&self, stage: &str) -> std::path::PathBuf {
        self.path.join("shards").join(format!("{stage}.passes.json"))
    }

    pub fn reruns(&self) -> Result<Vec<Rerun>> {
        record::read_all(&self.path.join("reruns"))
    }

    /// Hold the planning lock.
    pub fn add_rerun(&self, rerun: &Rerun) -> Result<()> {
        record::write(&self.dir("reruns")?.join(format!("{}.{}.json", rerun.stage, rerun.round)), rerun)
    }
}
