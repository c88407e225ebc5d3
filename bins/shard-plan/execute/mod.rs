//! One run from start to end: a shard, or an agent's session on a queue. Only where the tests come from differs.

pub mod call;
pub mod cleanup;
mod logs;
pub mod watch;

use std::path::PathBuf;
use std::time::Instant;

use ::runners::junit::weigh::FailedCases;
use common::{Exit, Result, output, settings, units};
use lease::Held;
use plan::config::OnFailure;
use plan::{Plan, Planned, Stage};
use results::journal::{Cancellation, End, JournalEntry, Run, State};
use store::builds::{BuildDir, Journal, RunDir};
use sys::child::Spec;

use crate::runners::{self, Program};
use results::ledger::{self, Ending, Ledger};
use watch::{Stop, Watch, persist};

/// What a free runner can say about its next claim.
#[derive(Clone, Copy, Default)]
pub struct Want {
    pub idle: usize,
    /// The seconds that starting the runner costs, if another claim needs that.
    pub start_up: f64,
    /// Estimated time over real time, so far.
    pub pace: Option<f64>,
}

/// Where a run's tests come from.
pub trait Supply<'a> {
    /// The next tests, in running order; none if there are no more for this run.
    fn more(&mut self, want: Want) -> Result<Vec<&'a Planned>>;

    /// All that [`Supply::more`] may yet give, for a runner that collects once.
    fn candidates(&self) -> Vec<&'a Planned> {
        Vec::new()
    }

    /// Called every so often. Says whether others have taken this run for dead.
    fn is_lost(&mut self) -> bool {
        false
    }

    fn guard(&self, spec: Spec) -> Spec {
        spec
    }

    /// The seconds spent on a queue.
    fn coordination(&self) -> Option<f64> {
        None
    }

    /// Called once the run's end is recorded.
    fn close(&mut self, _: &Outcome) -> Result<()> {
        Ok(())
    }
}

/// A fixed list.
impl<'a> Supply<'a> for Vec<&'a Planned> {
    fn more(&mut self, _: Want) -> Result<Vec<&'a Planned>> {
        Ok(std::mem::take(self))
    }
}

/// What to run, and as what.
#[derive(Clone, Copy)]
pub struct Task<'a> {
    pub build: &'a BuildDir,
    pub plan: &'a Plan,
    pub stage: &'a Stage,
    /// The words after `--`.
    pub command: &'a [std::ffi::OsString],
    pub round: u32,
}

pub struct Execution<'a, 's> {
    pub task: Task<'a>,
    pub program: Program,
    /// The shard's name, or the session's.
    pub name: String,
    run: Run,
    dir: RunDir,
    logs: PathBuf,
    watch: Watch<'a>,
    ledger: Ledger<'a>,
    pub failed_cases: FailedCases,
    /// The current call's journal and all its lines, and whether the runner writes that file itself.
    journal: Option<Journal>,
    lines: Vec<u8>,
    is_linked: bool,
    calls: usize,
    start_up: f64,
    /// The last status that was not 0.
    status: Exit,
    breakdown: Option<Breakdown>,
    began: Instant,
    pub supply: &'s mut dyn Supply<'a>,
}

/// How a run has come out.
pub struct Outcome {
    pub exit: Exit,
    pub stop: Option<Stop>,
    pub breakdown: Option<Breakdown>,
    pub passed: bool,
}

/// The runner has failed, and named no test for it.
#[derive(Clone, Copy, PartialEq)]
pub enum Breakdown {
    /// It ended early, perhaps because of a test.
    Crashed,
    /// It cannot run the tests on this machine.
    Unfit,
}

impl Task<'_> {
    /// Fails unless this machine can run the stage.
    pub fn check(&self) -> Result<Program> {
        crate::space::require(self.plan.min_free)?;
        Program::of(&self.stage.recipe, self.command)
    }

    /// Cancels what `on_failure` says, in the name of `cause`.
    pub fn on_failure(&self, cause: &str) -> Result<()> {
        let recipe = &self.stage.recipe;
        let platform = match recipe.on_failure {
            OnFailure::Continue => return Ok(()),
            OnFailure::CancelPlatform => Some(recipe.platform.clone()),
            OnFailure::CancelBuild => None,
        };
        log::warn!(
            "cancelling {}",
            platform.as_ref().map_or("the build".to_owned(), |it| format!("the platform {it}"))
        );
        let (id, attempt) = (sys::host::random_id(), settings::attempt()?);
        let cancellation =
            Cancellation { id, platform, reason: format!("{cause} failed"), cause: Some(cause.to_owned()), attempt };
        persist(|| self.build.cancel(&cancellation))
    }
}

impl<'a, 's> Execution<'a, 's> {
    /// Records the start of the run `id`: of a `shard` whose lock we hold, or else of a session.
    pub fn begin(
        task: Task<'a>,
        id: String,
        shard: Option<(&str, Held)>,
        supply: &'s mut dyn Supply<'a>,
    ) -> Result<Self> {
        let (program, recipe) = (task.check()?, &task.stage.recipe);
        let (shard, lock) = shard.map(|(name, lock)| (name.to_owned(), lock)).unzip();
        let earlier = shard.as_ref().map(|shard| task.build.records_of(shard)).transpose()?.unwrap_or_default();
        let run = Run {
            id,
            platform: recipe.platform.clone(),
            stage: recipe.name.clone(),
            shard,
            plan: task.plan.digest.clone(),
            build: task.plan.build.clone(),
            plan_revision: task.plan.revision.clone(),
            revision: common::checkout::revision().clone(),
            ci_job: settings::ci().job_digest,
            round: task.round,
            // This run replaces the earlier ones, also if it is started by hand after the CI system's second attempt.
            attempt: earlier.iter().map(|run| run.attempt).fold(settings::attempt()?, u32::max),
            sequence: earlier.iter().map(|run| run.sequence + 1).max().unwrap_or(0),
            host: sys::host::name(),
            workers: recipe.workers,
            command: program.given(),
            started: sys::clock::wall().as_secs_f64(),
            end: None,
        };
        let (name, dir) = (run.name(), task.build.begin(&run)?);
        let (logs, watch) = (dir.dir("logs")?, Watch::new(task.build, recipe, &name, lock)?);
        let (ledger, failed_cases, journal, lines) = Default::default();
        let (is_linked, calls, start_up, status, breakdown, began) = (false, 0, 0.0, Exit::Done, None, Instant::now());
        Ok(Self {
            task,
            program,
            name,
            supply,
            run,
            dir,
            logs,
            watch,
            ledger,
            failed_cases,
            journal,
            lines,
            is_linked,
            calls,
            start_up,
            status,
            breakdown,
            began,
        })
    }

    /// Runs the step or the tests, and `after`. Follow it with [`Execution::end`].
    pub fn perform(&mut self) -> Outcome {
        if let Err(error) = self.work() {
            error.log();
            (self.status, self.breakdown) = (error.exit, Some(Breakdown::Unfit));
            self.record([JournalEntry::Cut(error.message)]);
            self.seal().unwrap_or_else(|error| error.log());
        }
        let stop = self.watch.stop.clone();
        let passed = stop.is_none() && self.ledger.has_passed();
        let is_unreported =
            self.ledger.is_blank() && self.ledger.problems.is_empty() && self.task.stage.recipe.source.runner.is_none();
        let exit = match (&stop, self.status) {
            (Some(stop), _) => stop.exit(),
            _ if passed => Exit::Done,
            // The command is the user's own, and may be meant only to take its list; the report will not be green.
            (None, Exit::Done) if is_unreported => Exit::Done,
            (None, Exit::Done) => Exit::No,
            // We were not signalled ourselves, so we do not die of it.
            (None, status) => Exit::Code(status.code()),
        };
        Outcome { exit, stop, breakdown: self.breakdown, passed }
    }

    fn work(&mut self) -> Result<()> {
        let recipe = &self.task.stage.recipe;
        if let Some(step) = &recipe.step {
            self.script("the step", step, recipe.retries)?;
        }
        let mut again = Vec::new();
        // A broken agent must not swallow the whole queue.
        while recipe.step.is_none() && self.must_stop().is_none() && (!again.is_empty() || self.breakdown.is_none()) {
            let tests =
                if again.is_empty() { self.claim(recipe.workers as usize)? } else { std::mem::take(&mut again) };
            if tests.is_empty() {
                break;
            }
            for part in runners::calls(recipe.source.runner, tests) {
                again.extend(self.call(&part)?);
            }
            if !again.is_empty() && self.must_stop().is_none() {
                log::info!("{}: starting the runner again, for {}", self.name, output::count(again.len(), "test"));
            }
        }
        match &recipe.after {
            Some(after) if self.must_stop().is_none() && self.ledger.has_passed() => self.script("`after`", after, 0),
            _ => self.settle_timeout(),
        }
    }

    /// One start of the runner. Gives the tests that need another.
    fn call(&mut self, tests: &[&'a Planned]) -> Result<Vec<&'a Planned>> {
        self.ledger.give(tests);
        if self.must_stop().is_some() {
            return Ok(Vec::new());
        }
        let (began, measured) = (Instant::now(), self.ledger.measured);
        let exit = runners::call(self, tests)?;
        let recipe = &self.task.stage.recipe;
        if !runners::takes_claims_while_running(recipe.source.runner) {
            let busy = (self.ledger.measured - measured) / f64::from(recipe.workers).min(tests.len() as f64);
            let idle = (began.elapsed().as_secs_f64() - busy).max(0.0);
            self.start_up = if self.start_up > 0.0 { (self.start_up + idle) / 2.0 } else { idle };
        }
        if self.watch.stop.is_none() {
            let is_usual = runners::means_failed_tests(recipe.source.runner, exit);
            let findings = self.ledger.findings(Ending::Exited(exit, is_usual));
            let is_cut = findings.iter().any(|entry| matches!(entry, JournalEntry::Cut(_)));
            if self.ledger.is_unfit() || (is_cut && matches!(exit.code(), 126 | 127)) {
                self.breakdown = Some(Breakdown::Unfit);
            } else if is_cut {
                self.breakdown = Some(Breakdown::Crashed);
            }
            self.status = if exit == Exit::Done { self.status } else { exit };
            self.record(findings);
            if let Some(why) = self.ledger.count_crashes() {
                self.breakdown = Some(Breakdown::Crashed);
                self.record([JournalEntry::Cut(why)]);
            }
        }
        self.settle_timeout()?;
        self.seal()?;
        Ok(self.ledger.again(recipe.retries))
    }

    fn settle_timeout(&mut self) -> Result<()> {
        if self.watch.stop == Some(Stop::TimedOut) {
            let limit = units::show_seconds(self.task.stage.recipe.timeout_seconds.unwrap_or_default());
            self.record(self.ledger.findings(Ending::TimedOut(&limit)));
        }
        self.seal()
    }

    /// Runs shell text that has no tests.
    fn script(&mut self, what: &str, text: &str, retries: u32) -> Result<()> {
        for left in (0..=retries).rev() {
            let (exit, last_words) = self.supervise_script(text)?;
            if exit == Exit::Done || self.watch.stop.is_some() {
                break;
            }
            let failure = format!("{what} {}", ledger::describe(exit));
            if left > 0 {
                log::warn!("{}: {failure}; trying again", self.name);
            } else {
                self.status = exit;
                self.record([JournalEntry::Problem(format!("{failure}\n{last_words}").trim_end().to_owned())]);
            }
        }
        self.settle_timeout()
    }

    /// Keeps the logs of a failure, says how it went, records the end, and cleans up.
    pub fn end(mut self, outcome: &Outcome) -> Result<()> {
        let cancelled = outcome.stop.as_ref().and_then(Stop::reason);
        if outcome.passed {
            let _ = std::fs::remove_dir(&self.logs);
        } else if cancelled.is_none() {
            logs::keep(&self.task.stage.recipe.logs, &self.logs, self.task.build.path())
                .unwrap_or_else(|error| error.log());
        }
        self.dir.share();
        let seconds = self.began.elapsed().as_secs_f64();
        self.tell(outcome, cancelled.as_deref(), seconds);
        self.run.end =
            Some(End { seconds, passed: outcome.passed, cancelled, coordination_seconds: self.supply.coordination() });
        let ended = persist(|| self.dir.save(&self.run)).and_then(|()| self.supply.close(outcome));
        self.clean_up();
        ended
    }

    fn tell(&self, outcome: &Outcome, cancelled: Option<&str>, seconds: f64) {
        let name = &self.name;
        let mut counts = Vec::new();
        let states = [
            (State::Passed, "passed"),
            (State::Skipped, "skipped"),
            (State::Flaky, "flaky"),
            (State::Failed, "failed"),
        ];
        for (state, word) in states.into_iter().chain([(State::Missing, "with no result")]) {
            let ids = self.ledger.with_state(state);
            counts.extend((!ids.is_empty()).then(|| format!(", {} {word}", ids.len())));
            if !ids.is_empty()
                && (state == State::Failed
                    || (state == State::Missing && outcome.stop.is_none() && !self.ledger.is_blank()))
            {
                log::error!("{name}: {} {word}:{}", output::count(ids.len(), "test"), output::some(&ids, 20));
            }
        }
        self.ledger
            .problems
            .iter()
            .for_each(|problem| log::error!("{name}: {}", problem.lines().next().unwrap_or_default()));
        let verdict = match cancelled {
            Some(reason) => format!("was cancelled ({reason})"),
            None if outcome.passed => "passed".to_owned(),
            None if outcome.exit == Exit::Done => {
                log::warn!(
                    "{name}: the command wrote no JUnit file (*.xml) to $SHARDYARD_RESULTS, so the report will count its tests as missing"
                );
                "ended".to_owned()
            }
            None => "failed".to_owned(),
        };
        log::info!("{name} {verdict} after {}{}", units::show_seconds(seconds), counts.concat());
    }

    /// Runs `cleanup`, whatever has happened. Its failure is only a warning: there may have been nothing to clear.
    fn clean_up(&self) {
        let Some(cleanup) = &self.task.stage.recipe.cleanup else { return };
        let spec = Spec::shell(cleanup).envs(self.variables());
        if let Err(what) = cleanup::run(spec, self.task.stage.recipe.timeout_seconds) {
            log::warn!("{}: `cleanup` {what}", self.name);
        }
        self.dir.share();
    }
}
