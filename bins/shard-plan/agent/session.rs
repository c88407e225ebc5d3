//! One agent's stint on a queue: from its first claim until it finds nothing more.

use std::time::Instant;

use common::{Error, Exit, Result, output, settings};
use lease::Lease;
use plan::Planned;
use results::queue::{self, Change, ClaimCriteria};
use store::builds::QueueView;
use sys::child::Spec;

use crate::execute::{Breakdown, ClaimRequest, Execution, RunConclusion, Supply, Task};
use common::storage::persist;
use exec::{Stop, memory};
use results::closing::Leaving;

/// What a claim costs besides its round trips: a worker's question and our answer each wait for a poll.
const LATENCY: f64 = 0.015;

pub struct Claims<'a, 'b> {
    view: &'b mut QueueView<'a>,
    lease: Lease,
    /// Only this shard's units, for a `run` that has joined the queue, and under `by_tag`.
    shard: Option<usize>,
    first: Vec<&'a Planned>,
    setup: Option<&'a str>,
    has_suspect: bool,
    seconds: f64,
    count: usize,
}

impl<'a> Claims<'a, '_> {
    /// `None` if there is nothing for us now. A step's claim has no tests.
    fn claim(&mut self, request: ClaimRequest) -> Result<Option<Vec<&'a Planned>>> {
        let began = Instant::now();
        let cost = request.start_up + LATENCY + self.seconds / self.count.max(1) as f64;
        let overhead = request.pace.map_or(0, |pace| plan::micros(cost * pace));
        let criteria = ClaimCriteria {
            setup: self.setup,
            idle: request.idle,
            overhead,
            has_suspect: self.has_suspect,
            shard: self.shard,
            room: request.room,
        };
        let id = self.lease.id();
        let claimed = persist(|| {
            self.view.publish(id, |queue| {
                let units = if QueueView::is_closed(queue, id) { Vec::new() } else { queue.pick(id, criteria) };
                Ok((!units.is_empty()).then(|| Change::Claim(queue::ranges(&units))))
            })
        })?;
        self.seconds += began.elapsed().as_secs_f64();
        let Some(Change::Claim(ranges)) = claimed else { return Ok(None) };
        let (queue, mut tests) = (&self.view.queue, Vec::new());
        for unit in queue.expand(&ranges) {
            self.has_suspect |= queue.is_suspect(unit);
            self.setup = queue.units[unit as usize].setup().or(self.setup);
            tests.extend(&queue.units[unit as usize].tests);
        }
        self.count += 1;
        Ok(Some(tests))
    }
}

impl<'a> Supply<'a> for Claims<'a, '_> {
    fn more(&mut self, request: ClaimRequest) -> Result<Vec<&'a Planned>> {
        if self.first.is_empty() {
            Ok(self.claim(request)?.unwrap_or_default())
        } else {
            Ok(std::mem::take(&mut self.first))
        }
    }

    fn candidates(&self) -> Vec<&'a Planned> {
        self.view.queue.units.iter().flat_map(|unit| unit.tests.iter().copied()).collect()
    }

    fn is_lost(&mut self) -> bool {
        let began = Instant::now();
        // Doubt is not death: storage that does not answer is asked again next time.
        let _ = self.view.refresh().and_then(|()| self.view.watch(Some(self.lease.id())));
        self.seconds += began.elapsed().as_secs_f64();
        self.lease.is_lost() || QueueView::is_closed(&self.view.queue, self.lease.id())
    }

    fn guard(&self, spec: Spec) -> Spec {
        self.lease.guard(spec)
    }

    fn coordination(&self) -> Option<f64> {
        Some(self.seconds)
    }

    fn close(&mut self, outcome: &RunConclusion) -> Result<()> {
        let leaving = match (&outcome.stop, outcome.breakdown) {
            (Some(Stop::TimedOut), _) => Leaving::TimedOut,
            (Some(_), _) | (None, Some(Breakdown::Unfit)) => Leaving::Stopped,
            (None, Some(Breakdown::Crashed)) => Leaving::Died,
            (None, None) => Leaving::Done,
        };
        match persist(|| self.view.close(self.lease.id(), leaving))? {
            true => Ok(()),
            false => {
                Err(Error::new(Exit::LeaseLost, "other agents took this one for dead, and have its unfinished tests"))
            }
        }
    }
}

/// Runs a session, if there is anything to claim.
pub fn work<'a>(task: Task<'a>, view: &mut QueueView<'a>, shard: Option<usize>) -> Result<Option<RunConclusion>> {
    let idle = task.stage.recipe.workers as usize;
    let next = view.queue.pick("", ClaimCriteria { idle, shard, ..ClaimCriteria::default() });
    let Some(first_shard) = next.first().map(|&unit| view.queue.units[unit as usize].shard) else { return Ok(None) };
    // A failure keeps `after` from running for the whole session, so other boards' tests must not be in it.
    let shard = task.stage.recipe.feeds_by_tag().then_some(first_shard).or(shard);
    task.check()?;
    let room = memory::whole_room(memory::budget(&task.stage.recipe)?, idle);
    let lease = Lease::create(&task.build.sessions()?, settings::lease(None)?)?;
    let id = lease.id().to_owned();
    task.build.own_session(&id)?;
    let mut claims =
        Claims { view, lease, shard, first: Vec::new(), setup: None, has_suspect: false, seconds: 0.0, count: 0 };
    let Some(first) = claims.claim(ClaimRequest { idle, room, ..ClaimRequest::default() })? else { return Ok(None) };
    claims.first = first;

    task.build.note_ahead(&task.stage.recipe, Default::default(), &task.stage.recipe.name, &id)?;
    let mut run = Execution::begin(task, id, None, first_shard, &mut claims)?;
    log::info!("{}: joining the queue, with {}", run.name(), output::count(idle, "worker"));
    let outcome = run.perform();
    run.end(&outcome).map(|()| Some(outcome))
}
