//! Which worker has which task: it takes in the crew's events, and gives out its orders.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::fs::{self, OpenOptions};
use std::io::Write;

use common::{Error, Exit, IoContext, Result};
use plan::Planned;
use results::Outcome;
use results::journal::{Doubt, Finished, JournalEntry};

use super::handler::{Answer, Crew, Ending};
use super::messages::{self, BELL, Event, ORDERS, Task, Told};
use crate::captured::Captured;
use crate::context::{Call, RunContext};
use crate::dispatcher::{Cut, Dispatcher};
use crate::limits::Limits;
use crate::patterns::Patterns;
use crate::pool;
use crate::watch::Watch;

/// A lone worker gets so many units at once, since no other could take them sooner.
const MOST_AHEAD: usize = 1000;

struct Given<'a> {
    tests: Vec<&'a Planned>,
    number: usize,
    worker: usize,
    peak_bytes: Option<u64>,
}

pub struct Roster<'a, 'c> {
    crew: &'c Crew<'c>,
    watch: Option<&'c mut Watch<'a>>,
    /// Those of the call's first tests that are reused, once that is known.
    reused: Option<HashSet<&'a str>>,
    call: Call<'a, 'c>,
    dispatcher: Dispatcher<'a, 'c>,
    patterns: Patterns,
    /// By the id of each task's first test.
    given: HashMap<&'a str, Given<'a>>,
    /// A test that is tried again is a new task.
    last_number: usize,
    running: BTreeMap<usize, &'a str>,
    /// Each with the bytes that it holds.
    free: BTreeMap<usize, u64>,
    /// Those that have appeared, and have not been sent home.
    at_work: BTreeSet<usize>,
    abandoned: BTreeSet<usize>,
    may_claim: bool,
    had_workers: bool,
    lacks_deputy: bool,
    has_had_enough: bool,
}

impl<'a, 'c> Roster<'a, 'c> {
    pub fn new(
        crew: &'c Crew,
        watch: Option<&'c mut Watch<'a>>,
        call: Call<'a, 'c>,
        cut: Cut<'a, 'c>,
        run: &dyn RunContext<'a>,
    ) -> Result<Self> {
        Ok(Self {
            crew,
            watch,
            reused: None,
            call,
            dispatcher: Dispatcher::new(call.stage, call.tests, crew.workers, cut, run),
            patterns: Patterns::of(&call.stage.recipe.rules)?,
            given: HashMap::new(),
            last_number: 0,
            running: BTreeMap::new(),
            free: BTreeMap::new(),
            at_work: BTreeSet::new(),
            abandoned: BTreeSet::new(),
            may_claim: crew.may_claim && !run.candidates().is_empty(),
            had_workers: false,
            lacks_deputy: false,
            has_had_enough: false,
        })
    }

    pub fn is_at_work(&self) -> bool {
        !self.at_work.is_empty()
    }

    pub fn ending(&self, exit: Exit) -> Ending {
        let is_our_doing = !self.abandoned.is_empty() && self.crew.workers == 1;
        Ending { exit: if is_our_doing { Exit::No } else { exit }, had_workers: self.had_workers }
    }

    pub fn take_in(&mut self, lines: &[u8], run: &mut dyn RunContext<'a>) {
        if let Some(watch) = self.watch.as_mut().filter(|_| !lines.is_empty()) {
            watch.take_in(run);
            self.has_had_enough |= watch.is_hindered();
            if self.reused.is_none() && run.reuse().is_some_and(|reuse| reuse.can_check()) {
                let left: HashSet<&str> = run.without_reusable(self.call.tests).iter().map(|test| &*test.id).collect();
                self.reused =
                    Some(self.call.tests.iter().map(|test| &*test.id).filter(|id| !left.contains(id)).collect());
            }
        }
        let mut entries = Vec::new();
        for line in lines.split(|&byte| byte == b'\n').filter(|line| !line.is_empty()) {
            match serde_json::from_slice(line) {
                Ok(event) => self.note(event, &mut entries),
                Err(_) => entries.extend(self.crew.handler.entries(line)),
            }
        }
        if run.is_stopped() {
            let is_good = |it: &Finished| it.outcome != Outcome::Failed;
            entries.retain(|entry| entry.finished().is_some_and(is_good) || matches!(entry, JournalEntry::Start(_)));
        }
        if !entries.is_empty() {
            run.record(entries);
        }
    }

    fn note(&mut self, event: Event, entries: &mut Vec<JournalEntry>) {
        self.had_workers = true;
        match event {
            Event::Free { worker, held, has_deputy } => {
                self.dispatcher.release(worker);
                self.free.insert(worker, held);
                self.at_work.insert(worker);
                self.lacks_deputy |= !has_deputy;
            }
            Event::Start(id) => match self.given.get(&*id) {
                Some(given) => {
                    self.running.insert(given.worker, &given.tests[0].id);
                    entries.extend(given.tests.iter().map(|test| JournalEntry::Start(test.id.to_string())));
                }
                None => entries.push(JournalEntry::Start(id)),
            },
            Event::Peak(id, bytes) => self.given.get_mut(&*id).into_iter().for_each(|it| it.peak_bytes = Some(bytes)),
            Event::Result(told) => entries.extend(self.results(*told).into_iter().map(JournalEntry::Result)),
            Event::Gone { worker, has_crashed, of } => {
                self.dispatcher.release(worker);
                self.free.remove(&worker);
                self.at_work.remove(&worker);
                entries.extend(self.after_the_end_of(worker, has_crashed, &of));
            }
            Event::Enough(()) => self.has_had_enough = true,
            Event::Problem(problem) => entries.push(JournalEntry::Problem(problem)),
            Event::Cut(why) => entries.push(JournalEntry::Cut(why)),
        }
    }

    fn after_the_end_of(&mut self, worker: usize, has_crashed: bool, runner: &str) -> Vec<JournalEntry> {
        let Some(given) = self.running.remove(&worker).map(|id| &self.given[id]) else {
            let is_unexplained = has_crashed && !self.abandoned.contains(&worker);
            let problem = || JournalEntry::Problem(format!("a {runner} worker crashed outside any test"));
            return Vec::from_iter(is_unexplained.then(problem));
        };
        let message = match has_crashed {
            true => format!("its {runner} worker crashed"),
            false => format!("it ended its {runner} worker"),
        };
        let failed =
            |test: &&Planned| Finished { peak_bytes: given.peak_bytes, ..Finished::failed(&test.id, &message) };
        given.tests.iter().map(failed).map(JournalEntry::Result).collect()
    }

    fn results(&mut self, told: Told) -> Vec<Finished> {
        let Told { mut result, overrun, is_abandoned, has_output, more } = told;
        let Some(given) = self.given.get(&*result.id) else { return vec![result] };
        self.running.retain(|_, id| **id != *result.id);
        self.abandoned.extend(is_abandoned.then_some(given.worker));
        result.peak_bytes = result.peak_bytes.max(given.peak_bytes);

        let path = self.crew.dir.join(messages::output_of(given.number));
        let output = has_output.then(|| Captured::of_file(&path, self.patterns.matcher()));
        let broken_pattern = || match &output {
            Some(Ok(output)) => output.matcher.failure(),
            _ if self.patterns.is_empty() => None,
            _ => Some("its output cannot be read, to match the patterns".to_owned()),
        };
        let has_overrun = overrun.is_some();
        if let Some(message) = overrun.or_else(|| broken_pattern().filter(|_| result.outcome == Outcome::Passed)) {
            log::error!("{} failed: {message}", result.id);
            (result.outcome, result.message) = (Outcome::Failed, message);
            result.doubt = is_abandoned.then_some(Doubt::OtherCauses);
        }
        let output = output.and_then(|it| Some((it.ok()?, &*path)));
        let printed = output.as_ref().and_then(|(it, _)| it.printed());
        let answer = Answer { result, output, has_overrun, more };
        let mut results = self.crew.handler.results(&given.tests, answer);
        results.iter_mut().for_each(|it| it.printed.clone_from(&printed));
        if has_output {
            let _ = fs::remove_file(&path);
        }
        results
    }

    /// Answers the workers that are free, as far as memory allows.
    pub fn give_orders(&mut self, run: &mut dyn RunContext<'a>) -> Result<()> {
        // The one that holds the most has the most fixtures at hand, and would waste the most by waiting.
        while let Some((&worker, _)) = self.free.iter().max_by_key(|(_, bytes)| **bytes) {
            let (mut orders, idle) = (Vec::new(), Vec::from_iter(self.free.values().copied()));
            while !self.has_had_enough
                && (self.may_claim || self.dispatcher.has_waiting())
                && (orders.is_empty() || self.may_give_ahead(orders.len()))
                && let Some(mut unit) = self.dispatcher.next(worker, &idle, run)?
            {
                unit.retain(|test| !self.reused.as_ref().is_some_and(|reused| reused.contains(&*test.id)));
                orders.extend((!unit.is_empty()).then(|| self.order(worker, &unit, run)).transpose()?);
                if self.crew.workers == 1 || unit.is_empty() {
                    self.dispatcher.release(worker);
                }
            }
            let is_last = self.dispatcher.is_drained() || (!self.may_claim && !self.dispatcher.has_waiting());
            if is_last || self.has_had_enough {
                orders.push("null\n".to_owned());
                self.at_work.remove(&worker);
            } else if orders.is_empty() {
                break;
            }
            self.free.remove(&worker);
            let path = self.crew.dir.join(format!("{ORDERS}-{worker}"));
            let file = OpenOptions::new().create(true).append(true).open(&path);
            file.and_then(|mut file| file.write_all(orders.concat().as_bytes())).on("write", &path)?;
            sys::bell::ring(&self.crew.dir.join(format!("{BELL}-{worker}")));
        }
        Ok(())
    }

    fn may_give_ahead(&self, given: usize) -> bool {
        self.crew.workers == 1 && given < MOST_AHEAD && self.dispatcher.has_waiting()
    }

    fn order(&mut self, worker: usize, mut unit: &[&'a Planned], run: &mut dyn RunContext<'a>) -> Result<String> {
        let (mut tasks, handler) = (Vec::new(), self.crew.handler);
        while !unit.is_empty() {
            let tests;
            (tests, unit) = unit.split_at(handler.tests_in_next_task(unit).clamp(1, unit.len()));
            self.last_number += 1;
            let (first, number) = (tests[0], self.last_number);
            let limits = Some(Limits::of(&self.call.stage.recipe.rules, tests)).filter(|it| *it != Limits::default());
            if self.lacks_deputy && (limits.is_some() || run.memory().budget.is_some()) {
                let message = "shard-plan's own program cannot run where the tests do, so nothing could hold them to \
                               their timeouts or to `memory`";
                return Err(Error::unavailable(message)
                    .hint("use the static programs, and let that place run files of the working directory"));
            }
            let variables = pool::task_variables(first, worker).into_iter().chain(handler.variables(first));
            for (at, test) in tests.iter().enumerate() {
                let own = pool::task_variables(test, worker).into_iter().map(|(name, value)| (name, value.into()));
                run.expect_metrics(
                    test,
                    own.collect(),
                    (at == 0).then(|| self.crew.dir.join(messages::metrics_of(number))),
                );
            }
            self.watch.iter_mut().for_each(|watch| watch.assign(Some(number), tests, run));
            tasks.push(Task {
                id: &first.id,
                number,
                tests: tests.iter().map(|test| test.test_id()).collect(),
                is_grouped: first.group.is_some(),
                variables: variables.collect(),
                limits,
            });
            self.given.insert(&first.id, Given { tests: tests.to_vec(), number, worker, peak_bytes: None });
        }
        Ok(serde_json::to_string(&tasks).expect("an order is JSON") + "\n")
    }
}
