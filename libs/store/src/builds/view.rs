//! One view of a build, which is refreshed without reading again what cannot change.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::Path;

use common::Result;
use plan::Plan;
use results::verdict::{Facts, LeaseHolder, OpenRun};

use super::dir::BuildDir;
use super::liveness::{LivenessWatch, WhenInDoubt};
use crate::record::visible_names;

/// The plans, the runs that have ended and the queues' events are each read once.
pub struct BuildView<'a> {
    build: &'a BuildDir,
    facts: Facts,
    leases: LivenessWatch<'a>,
}

impl<'a> BuildView<'a> {
    /// It has only the plans until it is refreshed.
    pub fn new(build: &'a BuildDir, plans: Vec<Plan>) -> Self {
        Self { build, facts: Facts { plans, ..Facts::default() }, leases: LivenessWatch::new(build) }
    }

    pub fn facts(&self) -> &Facts {
        &self.facts
    }

    pub fn refresh(&mut self) -> Result<()> {
        self.refresh_stages(&|_| true)
    }

    /// The results of other stages stay as they were. After an error, the next call makes up for it.
    pub fn refresh_stages(&mut self, is_wanted: &dyn Fn(&str) -> bool) -> Result<()> {
        self.facts.reruns = self.build.reruns()?;
        // A session's journal is complete before its closing event, so the log is read first.
        self.build.refresh_queue_logs(&mut self.facts.queues, is_wanted)?;
        self.refresh_runs(is_wanted)?;
        let recipes = self.facts.plans.iter().flat_map(|plan| &plan.stages).map(|stage| &stage.recipe);
        for recipe in recipes.filter(|recipe| recipe.max_failures.is_some() && is_wanted(&recipe.name)) {
            self.facts.failure_marks.insert(recipe.name.clone(), self.build.failure_marks(recipe)?);
        }
        self.facts.cancellations = self.build.cancellations()?;
        Ok(())
    }

    fn refresh_runs(&mut self, is_wanted: &dyn Fn(&str) -> bool) -> Result<()> {
        let runs = &mut self.facts.runs;
        let ended: BTreeMap<&Path, usize> =
            runs.iter().zip(0..).filter(|(it, _)| it.run.end.is_some()).map(|(it, at)| (&*it.logs, at)).collect();
        let (mut unchanged, mut read) = (HashSet::new(), Vec::new());
        for (name, id) in self.build.run_names(is_wanted)? {
            match ended.get(&*self.build.logs_of_run(&name, &id)) {
                Some(&at) => drop(unchanged.insert(at)),
                None => read.extend(self.build.recorded(&name, &id)?),
            }
        }
        // A stage's name can look like a shard's of another stage, so a run may be listed without being wanted.
        read.retain(|it| is_wanted(&it.run.stage));
        let earlier = std::mem::take(runs).into_iter().enumerate();
        runs.extend(earlier.filter(|(at, it)| unchanged.contains(at) || !is_wanted(&it.run.stage)).map(|(_, it)| it));
        runs.extend(read);
        runs.sort_by(|a, b| a.logs.cmp(&b.logs));
        Ok(())
    }

    /// Notes in the facts whether each of `holders` is alive. One that is not may just have ended: refresh before
    /// taking it for killed.
    pub fn look_at_leases(&mut self, holders: &[LeaseHolder], doubt: WhenInDoubt) -> Result<()> {
        self.facts.liveness.is_alive.extend(self.leases.look(holders, doubt)?);
        Ok(())
    }

    /// Refreshes, and notes which runs seem alive, without waiting: for showing a build. A lease that cannot be read
    /// stays unknown.
    pub fn refresh_with_leases(&mut self, is_wanted: &dyn Fn(&str) -> bool) -> Result<()> {
        // A run that seems dead may just have ended, so it is read once more.
        for _ in 0..2 {
            self.refresh_stages(is_wanted)?;
            let holders: Vec<_> = self.facts.open_runs().iter().map(|it| LeaseHolder::of(&it.recorded.run)).collect();
            self.facts.liveness.is_alive.clear();
            if !holders.is_empty() {
                self.look_at_leases(&holders, WhenInDoubt::CountAsDead).unwrap_or_else(|why| log::debug!("{why}"));
            }
            if !self.facts.open_runs().iter().any(OpenRun::is_dead) {
                break;
            }
        }
        Ok(())
    }

    /// Reads the results of `stages`, and forgets all others.
    pub(super) fn narrow_to(&mut self, stages: &BTreeSet<String>) -> Result<()> {
        self.facts.runs.retain(|it| stages.contains(&*it.run.stage));
        self.facts.queues.retain(|log| stages.contains(&*log.stage));
        self.refresh_stages(&|stage| stages.contains(stage))
    }
}

impl BuildDir {
    /// All that the verdict needs. With no plan the error is 66.
    pub fn facts(&self) -> Result<Facts> {
        self.facts_of(self.required_plans()?, |_| true)
    }

    /// As [`BuildDir::facts`], with the results of some stages only.
    pub fn facts_of(&self, plans: Vec<Plan>, is_wanted: impl Fn(&str) -> bool) -> Result<Facts> {
        let mut view = BuildView::new(self, plans);
        view.refresh_stages(&is_wanted).map(|()| view.facts)
    }

    /// As [`BuildDir::facts_of`], with which of the runs seem alive: see [`BuildView::refresh_with_leases`].
    pub fn facts_to_show(&self, plans: Vec<Plan>, is_wanted: impl Fn(&str) -> bool) -> Result<Facts> {
        let mut view = BuildView::new(self, plans);
        view.refresh_with_leases(&is_wanted).map(|()| view.facts)
    }

    /// Whether any shard of `plans` or any agent is at work. It reads no results, which may be damaged.
    pub fn is_running(&self, plans: &[Plan]) -> Result<bool> {
        let begun = self.names("results")?;
        let shards = plans.iter().flat_map(|plan| &plan.stages).flat_map(|stage| &stage.shards);
        let shards =
            shards.filter(|it| begun.binary_search(&it.name).is_ok()).map(|it| LeaseHolder::Shard(it.name.clone()));
        let sessions = visible_names(&self.sessions()?)?.into_iter().filter(|id| sys::host::is_random_id(id));
        let holders: Vec<LeaseHolder> = shards.chain(sessions.map(LeaseHolder::Session)).collect();
        Ok(LivenessWatch::new(self).look(&holders, WhenInDoubt::Wait)?.iter().any(|(_, is_alive)| *is_alive))
    }
}

#[cfg(test)]
mod tests {
    use results::journal::{End, Run};
    use results::queue::{Change, Event};

    use super::*;

    #[test]
    fn a_refresh_reads_only_what_can_have_changed() {
        let dir = tempfile::tempdir().unwrap();
        let (build, id) = (BuildDir::at(dir.path()), sys::host::random_id());
        let run = serde_json::json!({"id": id, "platform": "p", "stage": "s", "shard": "s-1", "plan": "", "round": 0,
            "attempt": 1, "sequence": 1, "host": "h", "workers": 1, "started": 0.0});
        let mut run: Run = serde_json::from_value(run).unwrap();
        let (run_dir, queue) = (build.begin(&run).unwrap(), build.queue(&run.stage, 0).unwrap());
        let event = Event { session: id.clone(), change: Change::Claim(vec![(0, 1)]) };
        queue.publish(0, &event).unwrap();
        let mut view = BuildView::new(&build, Vec::new());
        view.refresh().unwrap();
        assert!(view.facts().runs[0].run.end.is_none());

        run.end = Some(End { seconds: 1.0, passed: true, cancelled: None, ..End::default() });
        run_dir.save(&run).unwrap();
        view.refresh().unwrap();
        for path in [format!("results/s-1/{id}/run.json"), "queue/s/0/events/0.json".to_owned()] {
            std::fs::write(dir.path().join(path), "damaged").unwrap();
        }
        queue.publish(1, &event).unwrap();
        view.refresh().unwrap();
        view.refresh_stages(&|_| false).unwrap();
        let facts = view.facts();
        assert!(facts.runs.len() == 1 && facts.runs[0].run.end.is_some() && facts.queues[0].events.len() == 2);
    }
}
