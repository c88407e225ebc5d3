//! One stage's shards: each round's results are laid over those of the round before.

use std::collections::{HashMap, HashSet};

use crate::queue::{self, Queue};
use common::names::Name;
use plan::config::Recipe;
use plan::{Plan, Planned, Shard, Stage};

use super::facts::{Facts, QueueLog, Recorded};
use super::status::{Reason, Status};
use crate::excuse::{Excuse, FailedTries};
use crate::journal::{Finished, JournalEntry, Run, State};
use crate::{Outcome, failure_limit, provenance, reuse};

const GIVEN_UP: &str = "two agents died while they ran this, so it was not handed out again";
const NO_RECORD: &str = "the agent that took it has left no result of this build and commit";

#[derive(Debug)]
pub struct TestVerdict<'a> {
    pub planned: &'a plan::Planned,
    pub state: State,
    /// Only if its state is [`State::Failed`].
    pub excuse: Option<Excuse>,
    /// It has failed on inputs that it could have been reused on. A later run may have passed it since.
    pub has_failed_audit: bool,
    /// Of its last failure, if it has had one; otherwise why it was skipped.
    pub message: &'a str,
    pub detail: &'a str,
    /// The try that gave it its state, and the run that made it.
    pub last: Option<&'a Finished>,
    pub run: Option<&'a Recorded>,
}

impl TestVerdict<'_> {
    /// Whether its shard can pass with it.
    pub fn is_acceptable(&self) -> bool {
        self.state.is_good() || self.excuse.is_some()
    }
}

/// What the last round that has a shard says of it, besides its tests.
#[derive(Default)]
pub(super) struct LastRound {
    pub number: u32,
    pub begun: bool,
    pub ended: bool,
    failed: bool,
    cancelled: Option<String>,
    /// Why `max_failures` ends it, if the stage has had so many.
    pub stopped: Option<String>,
    pub problems: Vec<String>,
    /// How many of them only say that the runner ended early.
    pub cuts: usize,
    pub seconds: Option<f64>,
    /// Whether it has failed in another CI job than its last run's.
    pub has_failed_in_another_job: bool,
}

/// One shard's results, added up.
pub struct ShardTally<'a> {
    pub shard: &'a Shard,
    pub recipe: &'a Recipe,
    pub reason: Reason,
    /// The runs whose results count, oldest first.
    pub runs: Vec<&'a Recorded>,
    pub(super) plan: &'a Plan,
    pub(super) tests: Vec<TestVerdict<'a>>,
    pub(super) round: LastRound,
    pub(super) stage: &'a Stage,
    /// In the round that is being added.
    failed_tries: HashMap<&'a str, FailedTries>,
    places: HashMap<&'a str, usize>,
    /// The tests that a rerun has asked for and not heard of. An earlier pass does not serve for them.
    owed: HashSet<&'a str>,
}

fn missing(planned: &Planned) -> TestVerdict<'_> {
    TestVerdict {
        planned,
        state: State::Missing,
        excuse: None,
        has_failed_audit: false,
        message: "",
        detail: "",
        last: None,
        run: None,
    }
}

impl<'a> ShardTally<'a> {
    fn new(plan: &'a Plan, stage: &'a Stage, shard: &'a Shard) -> Self {
        Self {
            shard,
            recipe: &stage.recipe,
            stage,
            failed_tries: HashMap::new(),
            plan,
            reason: Reason::default(),
            runs: Vec::new(),
            tests: shard.tests.iter().map(missing).collect(),
            round: LastRound::default(),
            places: shard.tests.iter().map(|test| &*test.id).zip(0..).collect(),
            owed: HashSet::new(),
        }
    }

    pub fn status(&self) -> Status {
        self.reason.status()
    }

    /// Those of its runs that belong to its last round.
    pub fn last_runs(&self) -> impl Iterator<Item = &'a Run> {
        self.runs.iter().map(|it| &it.run).filter(|run| run.round == self.round.number)
    }

    /// The run of `shard-plan run` that has begun it, and recorded no end.
    pub fn open_run(&self) -> Option<&'a Run> {
        self.last_runs().last().filter(|run| run.shard.is_some() && run.end.is_none())
    }

    pub fn has_ended(&self) -> bool {
        self.round.ended
    }

    pub fn has_work(&self) -> bool {
        self.recipe.step.is_some() || !self.tests.is_empty()
    }

    fn add(&mut self, finished: &'a Finished, run: &'a Recorded) {
        let Some(test) = self.places.get(&*finished.id).map(|&at| &mut self.tests[at]) else {
            return self.round.problems.push(format!("it ran {}, which is not its own", finished.id));
        };
        self.owed.remove(&*finished.id);
        if finished.outcome != Outcome::Skipped || test.state == State::Missing {
            (test.last, test.run) = (Some(finished), Some(run));
        }
        if finished.outcome == Outcome::Failed {
            let tries = self.failed_tries.entry(&finished.id).or_default();
            *tries = tries.after(self.stage, finished);
            test.excuse = tries.excuse();
        } else if self.failed_tries.contains_key(&*finished.id)
            && test.state == State::Failed
            && reuse::audited_from(self.stage, finished).is_some()
        {
            // As `reuse::state_after` says. A later round does clear it.
            return;
        } else if (test.state, finished.outcome) == (State::Failed, Outcome::Passed) {
            test.excuse = None;
        }
        test.state = test.state.after(finished.outcome);
        if finished.outcome == Outcome::Failed || !matches!(test.state, State::Failed | State::Flaky) {
            (test.message, test.detail) = (&finished.message, &finished.detail);
        }
    }

    /// A failure that the queue's log tells of, in the session `run`. Only a later try can be excused.
    fn fail(&mut self, id: &'a str, message: &'a str, run: Option<&'a Recorded>) {
        if let Some(test) = self.places.get(id).map(|&at| &mut self.tests[at]) {
            (test.state, test.message, test.detail) = (State::Failed, message, "");
            test.excuse = None;
            let own = run.iter().flat_map(|it| &it.entries).filter_map(JournalEntry::finished).filter(|it| it.id == id);
            if own.fold(FailedTries::None, |tries, it| tries.after(self.stage, it)).excuse().is_none() {
                self.failed_tries.insert(id, FailedTries::NotExcused);
            }
        }
    }

    fn add_run(&mut self, recorded: &'a Recorded) {
        recorded.entries.iter().filter_map(JournalEntry::finished).for_each(|finished| self.add(finished, recorded));
        self.runs.push(recorded);
        let (round, end) = (&mut self.round, recorded.run.end.as_ref());
        round.problems.extend(recorded.entries.iter().filter_map(JournalEntry::problem).map(str::to_owned));
        round.cuts = recorded.entries.iter().filter(|entry| matches!(entry, JournalEntry::Cut(_))).count();
        (round.begun, round.ended, round.seconds) = (true, end.is_some(), end.map(|end| end.seconds));
        round.cancelled = end.and_then(|end| end.cancelled.clone());
        round.failed = end.is_some_and(|end| !end.passed && end.cancelled.is_none());
    }

    /// What passed or never ran in `recorded` changes nothing.
    fn add_failures_of_another_job(&mut self, recorded: &'a Recorded) {
        let mut other = Self::new(self.plan, self.stage, self.shard);
        other.add_run(recorded);
        let is_failed = |test: &TestVerdict| test.state == State::Failed && test.excuse.is_none();
        let has_failed_test = other.tests.iter().any(is_failed);
        if other.round.failed && other.round.problems.is_empty() && !has_failed_test {
            other.round.problems.push(format!("its run on {} gave no result for some tests", recorded.run.host));
        }
        self.round.has_failed_in_another_job |= has_failed_test || !other.round.problems.is_empty();
        self.round.problems.extend(other.round.problems);
        for (own, failed) in self.tests.iter_mut().zip(other.tests).filter(|(_, test)| is_failed(test)) {
            *own = failed;
        }
    }

    fn find_reason(&self, cancelled: Option<&str>, failed_need: Option<&Name>) -> Reason {
        let count = |state| self.tests.iter().filter(|test| test.state == state && test.excuse.is_none()).count();
        let (round, failed, missing) = (&self.round, count(State::Failed), count(State::Missing));
        let cancelled = round.stopped.as_deref().or(cancelled);
        match round.cancelled.as_deref().or(cancelled.filter(|_| !round.ended)) {
            _ if !round.problems.is_empty() => Reason::FailedOutsideTests,
            _ if failed > 0 && round.begun => Reason::FailedTests(failed),
            Some(reason) => Reason::Cancelled(reason.to_owned()),
            _ if let Some(need) = failed_need.filter(|_| !round.begun && !round.ended) => {
                Reason::FailedNeed(need.clone())
            }
            _ if !round.begun && round.number > 0 => Reason::AwaitsRerun,
            _ if !round.begun => Reason::NeverStarted,
            _ if !round.ended => Reason::NotEnded,
            _ if missing > 0 => Reason::MissingResults(missing),
            _ if round.failed => Reason::DamagedJournal,
            _ => Reason::Passed,
        }
    }
}

/// `runs` are the stage's. `cancelled` says why unfinished shards will not go on, and `failed_need` why those not begun
/// will not start.
pub(super) fn of_stage<'a>(
    facts: &'a Facts,
    (plan, stage): (&'a Plan, &'a Stage),
    runs: &[&'a Recorded],
    cancelled: Option<&str>,
    failed_need: Option<&Name>,
) -> Vec<ShardTally<'a>> {
    let name = &stage.recipe.name;
    let mut tallies: Vec<ShardTally> = stage.shards.iter().map(|shard| ShardTally::new(plan, stage, shard)).collect();
    let overtaken: Vec<&Recorded> = runs.iter().copied().filter(|it| it.overtaken_by.is_some()).collect();
    let counts = |it: &&Recorded| provenance::why_void(it, plan).is_none();
    let runs: Vec<&Recorded> = runs.iter().copied().filter(counts).collect();
    let attempt = runs.iter().map(|it| it.run.attempt).max().unwrap_or(0);
    let marks = facts.failure_marks.get(name).map_or(&[][..], Vec::as_slice);
    for round in stage.rounds(&facts.reruns) {
        let stopped = failure_limit::reason_to_stop(&stage.recipe, failure_limit::count(marks, round.number, attempt));
        let log = facts.queues.iter().find(|log| log.stage == *name && log.round == round.number);
        for (at, tests) in &round.shards {
            let (tally, shard) = (&mut tallies[*at], &stage.shards[*at].name);
            let is_empty = tests.is_empty() && stage.recipe.step.is_none();
            tally.round = LastRound { number: round.number, begun: is_empty, ended: is_empty, ..LastRound::default() };
            tally.failed_tries.clear();
            tally.round.stopped.clone_from(&stopped);
            tally.owed.extend(tests.iter().filter(|_| round.number > 0).map(|test| &*test.id));
            let own = runs.iter().filter(|it| it.run.shard.as_ref() == Some(shard) && it.run.round == round.number);
            let mut own: Vec<&Recorded> = own.copied().collect();
            own.sort_by_key(|it| it.run.rank());
            let Some((last, earlier)) = own.split_last() else { continue };
            tally.add_run(last);
            for other in earlier.iter().filter(|it| !own.iter().any(|later| provenance::replaces(&later.run, &it.run)))
            {
                tally.add_failures_of_another_job(other);
            }
        }
        if let Some(log) = log {
            add_queue(&mut tallies, queue::replay(stage, &round, &log.shards, &log.events), log, &runs);
        }
    }
    let failed_audits = failed_audits(stage, &runs);
    for tally in &mut tallies {
        for test in tally.tests.iter_mut().filter(|test| test.is_acceptable() && tally.owed.contains(&*test.planned.id))
        {
            *test = missing(test.planned);
        }
        for test in tally.tests.iter_mut().filter(|_| !failed_audits.is_empty()) {
            test.has_failed_audit = failed_audits.contains(&*test.planned.id);
        }
        let own = overtaken.iter().find(|it| it.run.shard.as_ref() == Some(&tally.shard.name));
        tally.reason = match (tally.find_reason(cancelled, failed_need), own.and_then(|it| it.overtaken_by.clone())) {
            (Reason::NeverStarted, Some(need)) => Reason::Outdated(need),
            (reason, _) => reason,
        };
    }
    tallies
}

/// Also those of runs that were replaced, so that running a shard again hides none.
fn failed_audits<'a>(stage: &Stage, runs: &[&'a Recorded]) -> HashSet<&'a str> {
    let runs = runs.iter().filter(|_| stage.recipe.reuse.is_some());
    let tries = runs.flat_map(|it| &it.entries).filter_map(JournalEntry::finished);
    tries
        .filter(|it| it.outcome == Outcome::Failed && reuse::audited_from(stage, it).is_some())
        .map(|it| &*it.id)
        .collect()
}

/// A session's results count only for the units that the log says it kept, so one that woke up late changes nothing.
fn add_queue<'a>(tallies: &mut [ShardTally<'a>], queue: Queue<'a>, log: &'a QueueLog, runs: &[&'a Recorded]) {
    let shard_of: HashMap<&str, usize> =
        queue.units.iter().flat_map(|unit| unit.tests.iter().map(|test| (&*test.id, unit.shard))).collect();
    let mut unsettled = vec![0usize; tallies.len()];
    queue.units.iter().for_each(|unit| unsettled[unit.shard] += 1);
    let shared: Vec<usize> = (0..tallies.len()).filter(|&shard| unsettled[shard] > 0).collect();

    // A unit that came back had its failures before the results of whoever took it next.
    let recorded = |id: &str| runs.iter().find(|it| it.run.id == id).copied();
    for event in &log.events {
        for (id, message) in event.change.closing().iter().flat_map(|closing| &closing.failures) {
            if let Some(&shard) = shard_of.get(id.as_str()) {
                tallies[shard].fail(id, message, recorded(&event.session));
                tallies[shard].round.begun = true;
            }
        }
    }
    for (id, session) in &queue.sessions {
        let recorded = recorded(id);
        let units = || session.units.iter().map(|&unit| &queue.units[unit as usize]);
        let kept: HashMap<&str, usize> =
            units().flat_map(|unit| unit.tests.iter().map(|test| (&*test.id, unit.shard))).collect();
        for (finished, recorded) in
            recorded.iter().flat_map(|&it| it.entries.iter().filter_map(move |entry| Some((entry.finished()?, it))))
        {
            if let Some(&shard) = kept.get(&*finished.id) {
                tallies[shard].add(finished, recorded);
            }
        }
        let problems = session.closing.iter().flat_map(|closing| &closing.problems);
        let mut touched: Vec<usize> = units().map(|unit| unit.shard).collect();
        touched.iter().filter(|_| session.closing.is_some()).for_each(|&shard| unsettled[shard] -= 1);
        // A problem must show somewhere, even if its session kept nothing.
        touched.extend(shared.first().filter(|_| touched.is_empty() && problems.clone().next().is_some()));
        touched.sort_unstable();
        touched.dedup();
        for shard in touched {
            let tally = &mut tallies[shard];
            tally.round.begun = true;
            tally.round.problems.extend(problems.clone().cloned());
            tally.runs.extend(recorded);
            // Tests show by themselves that they have no result, and a step does not.
            tally.round.problems.extend(
                (recorded.is_none() && tally.tests.is_empty() && session.closing.is_some())
                    .then(|| NO_RECORD.to_owned()),
            );
        }
    }
    let last_claimer = queue.sessions.iter().max_by_key(|(_, it)| it.last_claim).and_then(|(id, _)| recorded(id));
    for unit in queue.given_up() {
        let tally = &mut tallies[unit.shard];
        unit.tests.iter().for_each(|test| tally.fail(&test.id, GIVEN_UP, last_claimer));
        tally.round.problems.extend(unit.tests.is_empty().then(|| GIVEN_UP.to_owned()));
        tally.round.begun = true;
        unsettled[unit.shard] -= 1;
    }
    // Where every agent has left, one whose runner broke is the reason why tests are left too.
    let last = last_claimer.filter(|_| queue.open_sessions().next().is_none());
    let cut = last.into_iter().flat_map(|it| &it.entries).find(|entry| matches!(entry, JournalEntry::Cut(_)));
    for shard in shared {
        if let Some(cut) = cut.and_then(JournalEntry::problem).filter(|_| unsettled[shard] > 0) {
            let round = &mut tallies[shard].round;
            round.problems.push(cut.to_owned());
            (round.cuts, round.begun) = (round.cuts + 1, true);
        }
        let ShardTally { tests, round, runs, .. } = &mut tallies[shard];
        let step = runs.last().and_then(|it| it.run.end.as_ref()).filter(|_| tests.is_empty()).map(|end| end.seconds);
        round.ended = unsettled[shard] == 0;
        if !round.ended && round.stopped.is_some() && queue.open_sessions().next().is_none() {
            (round.ended, round.cancelled) = (true, round.stopped.clone());
        }
        round.seconds = step.filter(|_| round.ended);
    }
}
