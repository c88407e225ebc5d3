//! The course of a run: its record, its calls of the runner, `after` and `cleanup`.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use common::storage::persist;
use common::{Exit, Result, output, settings, units};
use exec::Watching;
use exec::captured::Captured;
use exec::memory::{self, RunMemory};
use exec::process::supervise;
use exec::relay::Relay;
use exec::{Call, Program, RunContext, Stop};
use lease::Held;
use plan::Planned;
use results::journal::{End, Finished, JournalEntry, Run, State};
use results::ledger::Ending;
use reuse::{RunReuse, Start};
use runners::Runner;

use super::conclusion::{Breakdown, RunConclusion};
use super::failure_count::FailureCount;
use super::live_run::LiveRun;
use super::metrics::{self, MetricsReader};
use super::outputs::{self, Outputs};
use super::recorder::Recorder;
use super::supply::Supply;
use super::task::{GATHERED, LOGS, Task};
use super::watch::Watch;
use super::{cleanup, logs::ToolLogs};

pub struct Execution<'a, 's> {
    task: Task<'a>,
    runner: &'static dyn Runner,
    program: Program,
    run: Run,
    logs: PathBuf,
    tool_logs: ToolLogs,
    outputs: Outputs,
    /// The runs of its needs whose outputs it gets.
    gathered: Vec<Run>,
    live: LiveRun<'a, 's>,
    failure: Failure,
    began: Instant,
}

/// What has gone wrong, besides what the ledger knows.
struct Failure {
    /// The last status that was not 0.
    status: Exit,
    breakdown: Option<Breakdown>,
}

impl<'a, 's> Execution<'a, 's> {
    /// Records the start of the run `id`: of a `shard` whose lock we hold, or else of a session. It feeds the
    /// boards of the stage's shard at `shard_of_boards`.
    pub fn begin(
        task: Task<'a>,
        id: String,
        shard: Option<(&str, Held)>,
        shard_of_boards: usize,
        supply: &'s mut dyn Supply<'a>,
    ) -> Result<Self> {
        let (runner, program) = task.check()?;
        let recipe = &task.stage.recipe;
        let memory = RunMemory::begin(recipe)?;
        let (shard, lock) = shard.map(|(name, lock)| (name.to_owned(), lock)).unzip();
        let earlier = shard.as_ref().map(|shard| task.build.records_of(shard)).transpose()?.unwrap_or_default();
        let gathered = task.build.runs_to_gather(recipe)?;
        let run = Run {
            id,
            platform: recipe.platform.clone(),
            stage: recipe.name.clone(),
            shard,
            plan: task.plan.digest.clone(),
            build: task.plan.build.clone(),
            plan_revision: task.plan.revision.clone(),
            revision: common::checkout::revision().clone(),
            job: settings::ci_job(),
            round: task.round,
            // This run replaces the earlier ones, also if it is started by hand after the CI system's second attempt.
            attempt: earlier.iter().map(|run| run.attempt).fold(settings::attempt()?, u32::max),
            sequence: earlier.iter().map(|run| run.sequence + 1).max().unwrap_or(0),
            host: sys::host::name(),
            workers: recipe.workers,
            command: program.given(),
            started: sys::clock::wall().as_secs_f64(),
            gathered: gathered.iter().map(|run| run.id.clone()).collect(),
            end: None,
        };
        let (name, dir) = (run.name(), task.build.begin(&run)?);
        let (logs, watch) = (dir.dir(LOGS)?, Watch::new(task.build, recipe, &name, lock)?);
        let mut variables = task.variables(&name, &run.id, dir.path());
        let boards = task.stage.shards.get(shard_of_boards).map_or(&[][..], |it| it.fed_boards(recipe));
        variables.extend(recipe.handoff.as_ref().map(|_| ("SHARDYARD_BOARDS", boards.join(" ").into())));
        let outputs = Outputs::before_run(outputs::patterns(recipe, &variables, task.build.path())?);
        let tool_logs = ToolLogs::before_run(&recipe.logs, &variables, task.build.path());
        let live = LiveRun::new(
            Recorder::new(dir, task.stage),
            watch,
            FailureCount::new(task, &run),
            supply,
            variables,
            memory,
            MetricsReader::new(recipe, task.build.path()),
        );
        let failure = Failure { status: Exit::Done, breakdown: None };
        Ok(Self {
            task,
            runner,
            program,
            run,
            logs,
            tool_logs,
            outputs,
            gathered,
            live,
            failure,
            began: Instant::now(),
        })
    }

    /// The shard's name, or the session's.
    pub fn name(&self) -> String {
        self.run.name()
    }

    /// Runs the step or the tests, and `after`. Follow it with [`Execution::end`].
    pub fn perform(&mut self) -> RunConclusion {
        if let Err(error) = self.work() {
            error.log();
            (self.failure.status, self.failure.breakdown) = (error.exit, Some(Breakdown::Unfit));
            self.live.record(vec![JournalEntry::Cut(error.message)]);
            self.live.recorder.seal().unwrap_or_else(|error| error.log());
        }
        if let Err(error) = self.keep_outputs().and_then(|()| self.refuse_metrics_of_no_task()) {
            error.log();
            self.failure.status = if self.failure.status == Exit::Done { error.exit } else { self.failure.status };
            self.live.record(vec![JournalEntry::Problem(error.message)]);
            self.live.recorder.seal().unwrap_or_else(|error| error.log());
        }
        let stop = self.live.watch.stop.clone();
        let passed = stop.is_none() && self.live.recorder.ledger.has_passed();
        let is_unreported = self.live.recorder.ledger.is_blank()
            && self.live.recorder.ledger.problems.is_empty()
            && self.task.stage.recipe.source.runner.is_none();
        let exit = match (&stop, self.failure.status) {
            (Some(_), _) if self.live.failures.is_to_blame => Exit::No,
            (Some(stop), _) => stop.exit(),
            _ if passed => Exit::Done,
            // The command is the user's own, and may be meant only to take its list; the report will not be green.
            (None, Exit::Done) if is_unreported => Exit::Done,
            (None, Exit::Done) => Exit::No,
            // We were not signalled ourselves, so we do not die of it.
            (None, status) => Exit::Code(status.code()),
        };
        RunConclusion { exit, stop, breakdown: self.failure.breakdown, passed }
    }

    /// After a signal there is no time for it, and after a lost lease the work is another's.
    fn keep_outputs(&self) -> Result<()> {
        let must_go = matches!(self.live.watch.stop, Some(Stop::Signal(_) | Stop::Lost));
        if must_go || self.task.stage.recipe.outputs.is_empty() {
            return Ok(());
        }
        let has_passed = self.live.watch.stop.is_none() && self.live.recorder.ledger.has_passed();
        let mut files = self.outputs.written(&self.task.stage.recipe, has_passed)?;
        let strays = self.live.reuse.as_ref().map(RunReuse::strays).unwrap_or_default();
        files.retain(|_, path| strays.is_empty() || !path.canonicalize().is_ok_and(|path| strays.contains(&path)));
        self.live.recorder.dir.keep_outputs(&files)
    }

    fn refuse_metrics_of_no_task(&self) -> Result<()> {
        if self.live.recorder.dir.path().join(metrics::OF_NO_TASK).metadata().is_ok_and(|found| found.len() > 0) {
            return Err(common::Error::bad_input(format!("${} was written by no single test or step", exec::METRICS))
                .hint("write it in a step, or in a test of `each`, pytest or VUnit"));
        }
        Ok(())
    }

    /// Fills `$SHARDYARD_INPUTS`.
    fn gather(&self) -> Result<()> {
        if self.task.stage.recipe.needs.is_empty() {
            return Ok(());
        }
        self.task.build.gather(&self.gathered, &self.live.recorder.dir.dir(GATHERED)?)
    }

    fn work(&mut self) -> Result<()> {
        let recipe = &self.task.stage.recipe;
        self.gather()?;
        let (Task { build, plan, stage, .. }, watching) = (self.task, self.runner.watching(&self.program));
        let (run, variables, is_inside) = (&self.run, &self.live.variables, watching == Watching::Inside);
        let premise = self.runner.premise(stage);
        // Tests live as long as the plan, and so must these.
        let (tasks_of_step, outputs) = (&*stage.tasks_of_step().leak(), self.outputs.bases());
        let start = Start { build, plan, stage, tasks_of_step, run, outputs, variables, is_inside, premise };
        (self.live.reuse, self.live.watching) = (RunReuse::begin(start), watching);
        let mut again = self.live.without_reusable(&Vec::from_iter(tasks_of_step));
        // A broken agent must not swallow the whole queue.
        while self.live.must_stop().is_none()
            && (!again.is_empty() || (self.failure.breakdown.is_none() && recipe.step.is_none()))
        {
            let tests = if again.is_empty() {
                let workers = recipe.workers as usize;
                self.live.claim(workers, memory::whole_room(self.live.memory().budget, workers))?
            } else {
                std::mem::take(&mut again)
            };
            if tests.is_empty() {
                break;
            }
            let is_apart = |test: &&Planned| watching != Watching::EachProcess && self.live.is_watched(test);
            let (watched, others): (Vec<_>, Vec<_>) = tests.into_iter().partition(is_apart);
            let runner = self.runner;
            for part in
                [watched, others].into_iter().filter(|it| !it.is_empty()).flat_map(|it| runner.split_into_calls(it))
            {
                again.extend(self.call(&part)?);
                again.append(&mut self.live.deferred);
            }
            if again.is_empty() || self.live.must_stop().is_some() {
                continue;
            }
            if recipe.step.is_some() {
                log::warn!("{}: {}; trying again", self.name(), self.live.recorder.failure_of_step());
                self.gather()?;
            } else {
                log::info!("{}: starting the runner again, for {}", self.name(), output::count(again.len(), "test"));
            }
        }
        if !self.live.is_stopped() {
            self.live.recorder.record_failures_of_step();
        }
        match &recipe.after {
            Some(after) if self.live.must_stop().is_none() && self.live.recorder.ledger.has_passed() => {
                self.live.recorder.seal()?;
                self.live.reuse.iter_mut().for_each(|reuse| reuse.conclude(&self.live.recorder.results_of_step));
                self.run_after(after)
            }
            _ => self.settle_timeout(),
        }
    }

    /// One start of the runner. Gives the tests that need another.
    fn call(&mut self, tests: &[&'a Planned]) -> Result<Vec<&'a Planned>> {
        self.live.recorder.ledger.give(tests);
        self.live.is_call_watched = self.live.is_watched(tests[0]);
        if self.live.must_stop().is_some() {
            return Ok(Vec::new());
        }
        let (began, measured) = (Instant::now(), self.live.recorder.ledger.measured);
        let exit = self.runner.run(Call { stage: self.task.stage, program: &self.program, tests }, &mut self.live)?;
        let recipe = &self.task.stage.recipe;
        if !self.runner.takes_claims_while_running() {
            let busy =
                (self.live.recorder.ledger.measured - measured) / f64::from(recipe.workers).min(tests.len() as f64);
            let idle = (began.elapsed().as_secs_f64() - busy).max(0.0);
            self.live.note_start_up(idle);
        }
        if !self.live.is_stopped() {
            let is_usual = self.runner.means_failed_tests(exit);
            let findings = self.live.recorder.ledger.findings(Ending::Exited(exit, is_usual));
            let is_cut = findings.iter().any(|entry| matches!(entry, JournalEntry::Cut(_)));
            if self.live.recorder.ledger.is_unfit() || (is_cut && matches!(exit.code(), 126 | 127)) {
                self.failure.breakdown = Some(Breakdown::Unfit);
            } else if is_cut {
                self.failure.breakdown = Some(Breakdown::Crashed);
            }
            self.failure.status = if exit == Exit::Done { self.failure.status } else { exit };
            self.live.record(findings);
            if let Some(why) = self.live.recorder.ledger.count_crashes() {
                self.failure.breakdown = Some(Breakdown::Crashed);
                self.live.record(vec![JournalEntry::Cut(why)]);
            }
        }
        self.settle_timeout()?;
        self.live.recorder.seal()?;
        Ok(self.live.recorder.ledger.again(recipe.retries))
    }

    fn settle_timeout(&mut self) -> Result<()> {
        if self.live.watch.stop == Some(Stop::TimedOut) {
            let limit = units::show_seconds(self.task.stage.recipe.timeout_seconds.unwrap_or_default());
            let findings = self.live.recorder.ledger.findings(Ending::TimedOut(&limit));
            self.live.record(findings);
        }
        self.live.recorder.seal()
    }

    /// It is held to none of the stage's rules.
    fn run_after(&mut self, text: &str) -> Result<()> {
        let passed = self.live.recorder.ledger.passed();
        let paths = self.live.paths(&passed)?;
        let spec = self.live.with_run_environment(common::shell::strict(text), &paths);
        let (spec, relay) = Relay::capturing(spec, Captured::default())?;
        let exit = supervise(&mut self.live, spec, Duration::from_millis(100), |_| Ok(()))?;
        let output = relay.finish(|| self.live.is_stopped() || sys::signal::received().is_some()).text();
        if exit != Exit::Done && !self.live.is_stopped() {
            self.failure.status = exit;
            let problem = format!("`after` {}\n{output}", results::ledger::describe(exit));
            self.live.record(vec![JournalEntry::Problem(problem.trim_end().to_owned())]);
        }
        self.settle_timeout()
    }

    /// Keeps the logs of a failure, says how it went, records the end, and cleans up.
    pub fn end(mut self, conclusion: &RunConclusion) -> Result<()> {
        let cancelled = conclusion.why_cancelled();
        if conclusion.passed && self.live.recorder.ledger.with_state(State::Failed).is_empty() {
            let _ = std::fs::remove_dir(&self.logs);
        } else if cancelled.is_none() || self.live.failures.is_to_blame {
            self.tool_logs.keep(&self.logs);
        }
        let mut results_of_step = std::mem::take(&mut self.live.recorder.results_of_step);
        let says_something = |it: &Finished| !it.metrics.is_empty() || !it.unread_reports.is_empty();
        if self.live.reuse.is_none() && !results_of_step.iter().any(says_something) {
            results_of_step.clear();
        }
        let reuse = self.live.reuse.take();
        let not_reused = reuse.map(|it| it.end(&results_of_step, conclusion.stop.is_some())).unwrap_or_default();
        let _ = sys::remove::tree(&self.logs.with_file_name(GATHERED));
        self.share_files();
        let seconds = self.began.elapsed().as_secs_f64();
        conclusion.log(&self.name(), &self.live.recorder.ledger, self.task.stage.recipe.step.is_none(), seconds);
        self.run.end = Some(End {
            seconds,
            passed: conclusion.passed,
            cancelled,
            coordination_seconds: self.live.supply.coordination(),
            peak_bytes: self.live.recorder.peak_of_step,
            not_reused,
            results_of_step,
        });
        let ended = persist(|| self.task.build.overtake_runs_ahead_of(&self.run.stage))
            .and_then(|()| persist(|| self.live.recorder.dir.save(&self.run)))
            .and_then(|()| self.live.supply.close(conclusion));
        self.clean_up();
        ended
    }

    /// Runs `cleanup`, whatever has happened. Its failure is only a warning: there may have been nothing to clear.
    fn clean_up(&self) {
        let Some(cleanup) = &self.task.stage.recipe.cleanup else { return };
        // One thing that cannot be cleared must not keep the next from being cleared.
        let spec = common::shell::plain().args(["-c", "--", cleanup]).envs(self.live.variables.clone());
        if let Err(what) = cleanup::run(spec, self.task.stage.recipe.timeout_seconds) {
            log::warn!("{}: `cleanup` {what}", self.name());
        }
        self.share_files();
    }

    fn share_files(&self) {
        super::secrets::hide_in_files(self.live.recorder.dir.path());
        self.live.recorder.dir.share();
    }
}
