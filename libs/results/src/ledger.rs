//! What a run was given, what came of it, and what to run next. Pure.

use std::collections::{BTreeSet, HashMap, HashSet};

use crate::Outcome;
use crate::excuse::FailedTries;
use crate::journal::{Doubt, Finished, JournalEntry, State};
use common::{Exit, output};
use plan::{Planned, Stage};

/// After this many starts in a row that a new test has crashed, the last test goes first. Neighbours often crash alike,
/// and this tells them from a runner that can run nothing.
const CRASHES_BEFORE_PROBE: u32 = 3;
const MOST_CRASHES: u32 = 6;

/// What is retried together: a group, or a test alone.
fn unit_of(test: &Planned) -> (bool, &str) {
    test.group.as_deref().map_or((false, &test.id), |group| (true, group))
}

/// One start of the runner.
#[derive(Default)]
struct Call<'a> {
    given: Vec<&'a Planned>,
    outcomes: HashMap<&'a str, Option<Outcome>>,
    running: BTreeSet<&'a str>,
    has_crash: bool,
    /// A test has crashed on its first try, and none has run to its end since.
    ends_in_new_crash: bool,
    has_problem: bool,
    /// A test has failed for which the plan has an excuse.
    has_excusable_failure: bool,
    /// The runner itself has said that it cannot run some of its tests here.
    is_unfit: bool,
    /// A watcher has hindered these, so what the call says of them counts for nothing. Or it has hindered the runner.
    taken_back: HashSet<&'a str>,
    is_void: bool,
}

#[derive(Default)]
pub struct Ledger<'a> {
    tests: HashMap<&'a str, (&'a Planned, State)>,
    /// Without it nothing is excused.
    stage: Option<&'a Stage>,
    failed_tries: HashMap<&'a str, FailedTries>,
    retried: HashMap<(bool, &'a str), u32>,
    audits: HashSet<&'a str>,
    pub reused: usize,
    call: Call<'a>,
    /// The calls that have ended in a new crash since a test last ran to its end.
    crashes: u32,
    pub problems: Vec<String>,
    /// Over the tests that have a time: their estimates, and their real seconds.
    pub estimated: f64,
    pub measured: f64,
}

/// How a call of the runner ended.
#[derive(Clone, Copy)]
pub enum Ending<'a> {
    /// With whether that is how this runner says that tests have failed.
    Exited(Exit, bool),
    /// After this long.
    TimedOut(&'a str),
}

impl<'a> Ledger<'a> {
    pub fn of(stage: &'a Stage) -> Self {
        Self { stage: Some(stage), ..Self::default() }
    }

    pub fn give(&mut self, tests: &[&'a Planned]) {
        for &test in tests {
            self.tests.entry(&test.id).or_insert((test, State::Missing));
            self.call.outcomes.insert(&test.id, None);
        }
        self.call.given.extend(tests);
    }

    /// Makes `tests`, or else all of the call, run again at no cost in retries. One that has failed already stays so.
    /// Gives those that it has taken back.
    pub fn take_back(&mut self, tests: Option<&[&'a Planned]>) -> Vec<&'a Planned> {
        let Call { given, outcomes, running, taken_back, is_void, .. } = &mut self.call;
        *is_void |= tests.is_none();
        let mut tests = tests.unwrap_or(given).to_vec();
        tests.retain(|test| {
            outcomes.get(&*test.id).is_some_and(|it| *it != Some(Outcome::Failed)) && taken_back.insert(&test.id)
        });
        for test in &tests {
            outcomes.insert(&test.id, None);
            running.remove(&*test.id);
        }
        tests
    }

    pub fn is_void(&self) -> bool {
        self.call.is_void
    }

    /// Takes in an entry, and gives what the journal is to hold for it.
    pub fn note(&mut self, mut entry: JournalEntry) -> Option<JournalEntry> {
        let id = if let JournalEntry::Start(id) = &entry { Some(&**id) } else { entry.finished().map(|it| &*it.id) };
        if self.call.is_void || id.is_some_and(|id| self.call.taken_back.contains(id)) {
            return None;
        }
        self.call.is_unfit |= matches!(entry, JournalEntry::Cut(_));
        match &mut entry {
            JournalEntry::Start(id) => {
                self.call.running.extend(self.call.outcomes.get_key_value(id.as_str()).map(|(id, _)| *id))
            }
            JournalEntry::Result(finished) => {
                let id = finished.id.as_str();
                let (Some(outcome), Some((test, state))) = (self.call.outcomes.get_mut(id), self.tests.get_mut(id))
                else {
                    return self.note(JournalEntry::Problem(format!("it ran {id}, which it was not given")));
                };
                if finished.reused.is_some() {
                    (*state, self.reused) = (State::Passed, self.reused + 1);
                    self.call.outcomes.remove(id);
                    return Some(entry);
                }
                self.audits.extend(finished.audit.as_ref().map(|_| &*test.id));
                if finished.is_left_out() && self.call.has_excusable_failure {
                    // As a skip, it would let the build pass.
                    self.call.running.remove(id);
                    return None;
                }
                if self.call.running.remove(id) && finished.seconds.is_none() {
                    self.call.has_crash = true;
                    self.call.ends_in_new_crash |= *state == State::Missing;
                } else if finished.outcome != Outcome::Skipped {
                    (self.crashes, self.call.ends_in_new_crash) = (0, false);
                }
                *outcome = Some(finished.outcome);
                *state = match self.stage {
                    Some(stage) => crate::reuse::state_after(stage, *state, finished),
                    None => state.after(finished.outcome),
                };
                if let Some(stage) = self.stage.filter(|_| finished.outcome == Outcome::Failed) {
                    let tries = self.failed_tries.entry(&test.id).or_default();
                    *tries = tries.after(stage, finished);
                    if stage.excusable.contains_key(id) {
                        self.call.has_excusable_failure = true;
                        if finished.doubt == Some(Doubt::RunnerEnded) {
                            finished.message += "\nIt is not excused: the runner ended there, so cases may be missing.";
                        }
                    }
                }
                finished.seconds = finished.seconds.and_then(|seconds| crate::check_seconds(seconds).ok());
                if let Some(seconds) = finished.seconds {
                    (self.estimated, self.measured) =
                        (self.estimated + plan::seconds(test.micros), self.measured + seconds);
                }
            }
            JournalEntry::Problem(problem) | JournalEntry::Cut(problem) => {
                self.call.has_problem = true;
                // Each of xdist's workers reports a module that cannot be imported.
                if self.problems.contains(problem) {
                    return None;
                }
                self.problems.push(problem.clone());
            }
        }
        Some(entry)
    }

    /// What the ending says that the runner did not. Pass each to [`Ledger::note`].
    pub fn findings(&self, ending: Ending) -> Vec<JournalEntry> {
        let Call { outcomes, running, has_problem, taken_back, .. } = &self.call;
        let blame = |message: String| {
            let failure =
                move |id| Finished { doubt: Some(Doubt::RunnerEnded), ..Finished::failed(id, message.clone()) };
            running.iter().copied().map(failure).map(JournalEntry::Result)
        };
        let missing = outcomes.values().filter(|outcome| outcome.is_none()).count();
        let has_failure = !taken_back.is_empty() || outcomes.values().any(|&outcome| outcome == Some(Outcome::Failed));
        match ending {
            Ending::Exited(..) if self.call.is_void => Vec::new(),
            Ending::TimedOut(limit) => blame(format!("it was still running at the timeout of {limit}"))
                .chain([JournalEntry::Cut(format!("timed out after {limit}"))])
                .collect(),
            Ending::Exited(exit, _) if !running.is_empty() => {
                blame(format!("the runner {} while it ran", describe(exit))).collect()
            }
            // Its earlier result would hide that a test was left out of its group's retry.
            Ending::Exited(Exit::Done, _) => (outcomes.iter())
                .filter(|(id, outcome)| outcome.is_none() && self.tests[**id].1.is_good() && !taken_back.contains(**id))
                .map(|(id, _)| id)
                .min()
                .map(|id| JournalEntry::Problem(format!("the retry of its group gave no result for {id}")))
                .into_iter()
                .collect(),
            Ending::Exited(_, is_usual) if *has_problem || (has_failure && is_usual) => Vec::new(),
            Ending::Exited(exit, _) if missing > 0 => {
                let tests = output::count(missing, "test");
                vec![JournalEntry::Cut(format!("the command {}, with no result for {tests}", describe(exit)))]
            }
            Ending::Exited(exit, _) => {
                let doubt = if has_failure { "which no failed test explains" } else { "although no test failed" };
                vec![JournalEntry::Problem(format!("the command {}, {doubt}", describe(exit)))]
            }
        }
    }

    /// Whether the runner has said, in this call, that it cannot run some of its tests here.
    pub fn is_unfit(&self) -> bool {
        self.call.is_unfit
    }

    /// Follows a call's findings. Says why the runner is not to be started again, if it keeps crashing.
    pub fn count_crashes(&mut self) -> Option<String> {
        self.crashes += u32::from(std::mem::take(&mut self.call.ends_in_new_crash));
        (self.crashes >= MOST_CRASHES)
            .then(|| format!("giving up, since the runner crashed in {MOST_CRASHES} tests in a row and finished none"))
    }

    /// Ends the call, and gives the tests for another: failed units that have retries left, and what a crash or a retried
    /// failure kept from running. Each such call has fewer tests or fewer retries left, so they come to an end.
    pub fn again(&mut self, retries: u32) -> Vec<&'a Planned> {
        let Call { mut given, outcomes, has_crash, taken_back, .. } = std::mem::take(&mut self.call);
        given.retain(|test| outcomes.contains_key(&*test.id));
        if self.crashes >= MOST_CRASHES {
            return Vec::new();
        }
        let failed: HashSet<_> = given
            .iter()
            .filter(|test| outcomes[&*test.id] == Some(Outcome::Failed))
            .map(|test| unit_of(test))
            .collect();
        let mut has_retry = |unit: &(bool, &'a str)| {
            let used = self.retried.entry(*unit).or_default();
            *used += 1;
            *used <= retries
        };
        let retried: HashSet<_> = failed.into_iter().filter(&mut has_retry).collect();
        let hindered: HashSet<_> =
            given.iter().filter(|test| taken_back.contains(&*test.id)).map(|it| unit_of(it)).collect();
        let is_hindered =
            |test: &Planned| hindered.contains(&unit_of(test)) && outcomes[&*test.id] != Some(Outcome::Failed);
        let goes_on = has_crash || !retried.is_empty() || !hindered.is_empty();
        let is_unrun = |test: &Planned| outcomes[&*test.id].is_none();
        let mut again: Vec<&Planned> = given
            .into_iter()
            .filter(|test| retried.contains(&unit_of(test)) || is_hindered(test) || (goes_on && is_unrun(test)))
            .collect();
        if self.crashes >= CRASHES_BEFORE_PROBE {
            let probe = again.iter().copied().rfind(|test| is_unrun(test)).map(unit_of);
            again.sort_by_key(|test| Some(unit_of(test)) != probe);
        }
        again
    }

    /// Sorted.
    pub fn with_state(&self, wanted: State) -> Vec<&'a str> {
        let mut ids: Vec<&str> =
            self.tests.iter().filter(|(_, (_, state))| *state == wanted).map(|(id, _)| *id).collect();
        ids.sort_unstable();
        ids
    }

    /// The tests that have passed, at whichever try.
    pub fn passed(&self) -> Vec<&'a Planned> {
        [State::Passed, State::Flaky]
            .into_iter()
            .flat_map(|state| self.with_state(state))
            .map(|id| self.tests[id].0)
            .collect()
    }

    /// Whether the test has failed, and that is excused.
    pub fn is_excused(&self, id: &str) -> bool {
        self.failed_tries.get(id).is_some_and(|tries| tries.excuse().is_some()) && self.tests[id].1 == State::Failed
    }

    /// Sorted.
    pub fn failed_audits(&self) -> Vec<&'a str> {
        self.with_state(State::Failed).into_iter().filter(|id| self.audits.contains(id)).collect()
    }

    pub fn has_passed(&self) -> bool {
        self.problems.is_empty() && self.tests.iter().all(|(id, (_, state))| state.is_good() || self.is_excused(id))
    }

    /// How many tests have failed with no excuse: for good, and in this call with a retry to come.
    pub fn count_failures(&self, retries: u32) -> (usize, usize) {
        let (mut for_good, mut to_retry) = (0, 0);
        for id in self.failed_tries.keys().filter(|id| self.tests[*id].1 == State::Failed && !self.is_excused(id)) {
            let used = self.retried.get(&unit_of(self.tests[id].0)).copied().unwrap_or(0);
            let is_of_this_call = self.call.outcomes.get(id) == Some(&Some(Outcome::Failed));
            for_good += usize::from(used + u32::from(is_of_this_call) > retries);
            to_retry += usize::from(is_of_this_call && used < retries);
        }
        (for_good, to_retry)
    }

    /// Whether it had tests, and heard of none of them.
    pub fn is_blank(&self) -> bool {
        !self.tests.is_empty() && self.tests.values().all(|(_, state)| *state == State::Missing)
    }
}

/// The end of a sentence about a command.
pub fn describe(exit: Exit) -> String {
    const BROKEN_PIPE: &str =
        " (SIGPIPE: in a pipe, a reader such as `grep -q` or `head` ended before its writer; write to a file first)";
    let hint = if exit.code() == 141 { BROKEN_PIPE } else { "" };
    match exit {
        Exit::Signal(signal) => format!("was killed by signal {signal}{hint}"),
        other => format!("exited with status {}{hint}", other.code()),
    }
}
