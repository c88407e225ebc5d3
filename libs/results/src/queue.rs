//! The dynamic queue of one stage: a log of events, and the pure rules for the next one.
//!
//! An agent reads the log to its end, decides, and publishes its event under the next number; if another agent took that
//! number, it reads on and decides again. So every agent sees the same history, and no unit has two owners. Events name
//! their units outright, so agents of different releases agree even if they would decide differently.

use std::collections::{BTreeMap, BTreeSet};

use common::versioned::Format;
use serde::{Deserialize, Serialize};

use plan::{Micros, Planned, Round, Stage, units_of};

use crate::admission::{Demand, LOOKAHEAD, Room};

/// A unit that was running when this many agents died is not handed out again.
const MOST_STRIKES: u8 = 2;
/// Units that came back are claimed at most this many at a time, so that another death points at few of them.
const FEW: usize = 16;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Event {
    /// Names one agent's work on one stage, from its first claim until it leaves. It is also the id of its lease, and the name of its results.
    pub session: String,
    pub change: Change,
}

impl Format for Event {
    const NAME: &'static str = "queue event";
    const VERSION: u32 = 1;
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Change {
    /// The session takes these units, given as ranges with their ends left out.
    Claim(Vec<(u32, u32)>),
    /// The session is over. Whatever it writes afterwards counts for nothing.
    Close(Closing),
}

impl Change {
    pub fn closing(&self) -> Option<&Closing> {
        if let Self::Close(closing) = self { Some(closing) } else { None }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Closing {
    /// Whether what it keeps failed.
    pub failed: bool,
    /// Whether another agent found it dead.
    pub died: bool,
    /// The units that go back to the queue. Its results for them count for nothing.
    pub returned: Vec<(u32, u32)>,
    /// Those of them that may have killed it.
    pub struck: Vec<u32>,
    /// Tests among them that had failed, with their messages: only a pass may clear a failure.
    pub failures: Vec<(String, String)>,
    /// What failed outside any test.
    pub problems: Vec<String>,
}

pub fn ranges(units: &[u32]) -> Vec<(u32, u32)> {
    units.chunk_by(|a, b| a + 1 == *b).map(|run| (run[0], run[run.len() - 1] + 1)).collect()
}

/// A group or a test alone; or a step, which has no tests.
#[derive(Clone, Debug)]
pub struct Unit<'a> {
    pub shard: usize,
    pub tests: Vec<&'a Planned>,
    pub time: Micros,
}

impl<'a> Unit<'a> {
    pub fn setup(&self) -> Option<&'a str> {
        self.tests.first().and_then(|test| test.setup.as_deref())
    }

    /// Those that the plan puts first have the lowest.
    fn rank(&self) -> u32 {
        self.tests.first().and_then(|test| test.lead).unwrap_or(u32::MAX)
    }

    fn is_pinned(&self) -> bool {
        self.tests.first().is_some_and(|test| test.pinned)
    }
}

/// The units of one shard's `tests`, in running order.
pub fn units<'a>(stage: &Stage, shard: usize, tests: &[&'a Planned]) -> Vec<Unit<'a>> {
    if stage.recipe.step.is_some() {
        return vec![Unit { shard, tests: Vec::new(), time: stage.bound.max(1) }];
    }
    let unit = |tests: Vec<&'a Planned>| Unit { shard, time: tests.iter().map(|test| test.micros.max(1)).sum(), tests };
    units_of(tests.iter().copied(), |test| test.group.as_deref()).into_iter().map(unit).collect()
}

/// The queue of those `shards` of a round that agents share, after `events`.
pub fn replay<'a>(stage: &Stage, round: &Round<'a>, shards: &BTreeSet<String>, events: &[Event]) -> Queue<'a> {
    let shared = round.shards.iter().filter(|(at, _)| shards.contains(&stage.shards[*at].name));
    let mut queue = Queue::new(stage, shared.flat_map(|(at, tests)| units(stage, *at, tests)).collect());
    events.iter().for_each(|event| queue.apply(event));
    queue
}

#[derive(Clone, Debug, Default)]
pub struct Session {
    /// What it has claimed and not returned.
    pub units: Vec<u32>,
    pub claims: usize,
    pub closing: Option<Closing>,
    /// The number of its last claim, by which sessions that shared a unit are put in order.
    pub last_claim: usize,
    lane: usize,
}

/// The units of one setup.
struct Lane {
    /// Nothing before this is free.
    cursor: usize,
    end: usize,
    left: Micros,
}

#[derive(Clone, Copy, Default)]
struct Status {
    taken: bool,
    returns: u8,
    strikes: u8,
}

/// What an agent asks for.
#[derive(Clone, Copy, Debug, Default)]
pub struct ClaimCriteria<'a> {
    /// The setup that it has loaded.
    pub setup: Option<&'a str>,
    /// How many of its workers are free.
    pub idle: usize,
    /// What one more claim costs it, in the plan's time: the round trips, and starting the runner if that must be done.
    pub overhead: Micros,
    /// It runs a unit that has a strike. Two of those never run together, or the innocent one would be blamed too.
    pub has_suspect: bool,
    /// It takes only this shard's units.
    pub shard: Option<usize>,
    /// If the stage has `memory`.
    pub room: Option<Room>,
}

pub struct Queue<'a> {
    /// Numbered for good by this order: by setup; then the plan's lead; then long ones, longest first; then short ones by id.
    pub units: Vec<Unit<'a>>,
    pub sessions: BTreeMap<String, Session>,
    /// How many events have been applied, and so the number of the next.
    pub length: usize,
    status: Vec<Status>,
    lanes: Vec<Lane>,
    total: Micros,
    planned_shards: usize,
    workers: usize,
}

impl<'a> Queue<'a> {
    pub fn new(stage: &Stage, mut units: Vec<Unit<'a>>) -> Self {
        let total: Micros = units.iter().map(|unit| unit.time).sum();
        let workers = stage.recipe.workers as usize;
        // Neighbours by id share fixtures, which is worth more than the order of units this short.
        let short = (total / (stage.shards.len().max(16) * workers) as Micros / 500).min(1_000_000);
        units.sort_by_cached_key(|unit| {
            (
                unit.setup(),
                unit.rank(),
                !if unit.time > short { unit.time } else { 0 },
                unit.tests.first().map(|test| &test.id),
            )
        });
        let mut end = 0;
        let lane = |run: &[Unit]| {
            end += run.len();
            Lane { cursor: end - run.len(), end, left: run.iter().map(|unit| unit.time).sum() }
        };
        let lanes = units.chunk_by(|a, b| a.setup() == b.setup()).map(lane).collect();
        let (status, planned_shards) = (vec![Status::default(); units.len()], stage.shards.len());
        Self { units, sessions: BTreeMap::new(), length: 0, status, lanes, total, planned_shards, workers }
    }

    fn lane_of(&self, unit: usize) -> usize {
        self.lanes.partition_point(|lane| lane.end <= unit)
    }

    /// The units in `ranges` that exist.
    pub fn expand(&self, ranges: &[(u32, u32)]) -> Vec<u32> {
        ranges.iter().flat_map(|&(start, end)| start..end.min(self.units.len() as u32)).collect()
    }

    pub fn apply(&mut self, event: &Event) {
        self.length += 1;
        let mut session = self.sessions.remove(&event.session).unwrap_or_default();
        match &event.change {
            _ if session.closing.is_some() => {}
            Change::Claim(ranges) => {
                for unit in self.expand(ranges) {
                    if !self.status[unit as usize].taken {
                        session.lane = self.set_taken(unit as usize, true);
                        session.units.push(unit);
                    }
                }
                (session.claims, session.last_claim) = (session.claims + 1, self.length);
            }
            Change::Close(closing) => {
                let returned: BTreeSet<u32> = self.expand(&closing.returned).into_iter().collect();
                for unit in session.units.extract_if(.., |unit| returned.contains(unit)) {
                    let status = &mut self.status[unit as usize];
                    status.returns = status.returns.saturating_add(closing.died.into());
                    status.strikes += u8::from(closing.struck.contains(&unit));
                    if status.strikes < MOST_STRIKES {
                        self.set_taken(unit as usize, false);
                    }
                }
                session.closing = Some(closing.clone());
            }
        }
        self.sessions.insert(event.session.clone(), session);
    }

    fn set_taken(&mut self, unit: usize, taken: bool) -> usize {
        let at = self.lane_of(unit);
        let lane = &mut self.lanes[at];
        self.status[unit].taken = taken;
        lane.left = if taken { lane.left - self.units[unit].time } else { lane.left + self.units[unit].time };
        lane.cursor = if taken { lane.cursor } else { lane.cursor.min(unit) };
        while lane.cursor < lane.end && self.status[lane.cursor].taken {
            lane.cursor += 1;
        }
        at
    }

    /// The estimated time of everything that nobody holds.
    pub fn left(&self) -> Micros {
        self.lanes.iter().map(|lane| lane.left).sum()
    }

    pub fn open_sessions(&self) -> impl Iterator<Item = (&String, &Session)> {
        self.sessions.iter().filter(|(_, session)| session.closing.is_none())
    }

    /// Whether anything is left to claim; of `shard`, if one is given.
    pub fn has_free(&self, shard: Option<usize>) -> bool {
        self.units
            .iter()
            .zip(&self.status)
            .any(|(unit, status)| !status.taken && shard.is_none_or(|it| it == unit.shard))
    }

    /// The units that took down too many agents.
    pub fn given_up(&self) -> impl Iterator<Item = &Unit<'a>> {
        self.units.iter().zip(&self.status).filter(|(_, status)| status.strikes >= MOST_STRIKES).map(|(unit, _)| unit)
    }

    pub fn is_given_up(&self, unit: u32) -> bool {
        self.status[unit as usize].strikes >= MOST_STRIKES
    }

    pub fn is_suspect(&self, unit: u32) -> bool {
        self.status[unit as usize].strikes > 0
    }

    /// Which of a dead session's `unfinished` units to blame, given those that were seen `running`. A machine can die
    /// before it records a start, so a unit that keeps coming back is blamed whatever was seen.
    pub fn blame(&self, unfinished: &[u32], running: &[u32]) -> Vec<u32> {
        let blind = running.is_empty() && unfinished.len() <= FEW;
        let is_blamed =
            |unit: &u32| blind || running.contains(unit) || self.status[*unit as usize].returns >= MOST_STRIKES;
        unfinished.iter().copied().filter(is_blamed).collect()
    }

    /// The units that `session` should claim next, in running order; none if there is nothing for it now.
    pub fn pick(&self, session: &str, criteria: ClaimCriteria) -> Vec<u32> {
        let suits = |&unit: &usize| {
            let status = self.status[unit];
            !status.taken
                && (!criteria.has_suspect || status.strikes == 0)
                && criteria.shard.is_none_or(|it| it == self.units[unit].shard)
        };
        let free_in = |lane: usize| (self.lanes[lane].cursor..self.lanes[lane].end).filter(suits);
        let others = || self.open_sessions().filter(|(id, _)| *id != session);
        let agents = (others().count() + 1).max(self.planned_shards) as Micros;

        // Each lane's first unit. One that will end the stage comes first, then the loaded setup, then the plan's lead,
        // then the setup with the most work for each agent on it.
        let heads = (0..self.lanes.len()).filter_map(|lane| Some((lane, free_in(lane).next()?)));
        let Some((lane, head)) = heads.max_by_key(|&(lane, head)| {
            let unit = &self.units[head];
            let is_critical = unit.time > self.total / (agents * self.workers as Micros) / 2;
            let crowd = others().filter(|(_, other)| other.lane == lane).count() as Micros;
            let is_loaded = unit.setup().is_some() && unit.setup() == criteria.setup;
            (if is_critical { unit.time } else { 0 }, is_loaded, !unit.rank(), self.lanes[lane].left / (crowd + 1))
        }) else {
            return Vec::new();
        };
        let mut room = criteria.room;
        if room.is_some_and(|it| !it.has_empty_line) && (self.units[head].is_pinned() || self.status[head].strikes > 0)
        {
            return Vec::new();
        }
        if self.units[head].is_pinned() {
            // What is pinned to one shard runs on one agent.
            let is_fellow = |&unit: &usize| {
                !self.status[unit].taken
                    && self.units[unit].is_pinned()
                    && self.units[unit].shard == self.units[head].shard
            };
            return (0..self.units.len()).filter(is_fellow).map(|unit| unit as u32).collect();
        }
        if self.status[head].strikes > 0 {
            return vec![head as u32];
        }

        let budget = self.budget(agents, criteria.overhead * self.workers as Micros);
        let most = if self.status[head].returns > 0 { FEW } else { usize::MAX };
        let (mut picked, mut time, mut passed_over) = (Vec::new(), 0, 0);
        for unit in
            free_in(lane).filter(|&unit| !self.units[unit].is_pinned() && self.status[unit].strikes == 0).take(most)
        {
            let is_much = time + self.units[unit].time > budget;
            if (picked.len() >= criteria.idle.max(1) && is_much) || passed_over == LOOKAHEAD {
                break;
            }
            if let Some(room) = &mut room {
                let bytes = Demand::of(&self.units[unit].tests, room.share, |test| test.memory).bytes;
                let may_wait = if picked.is_empty() { room.has_empty_line } else { !is_much };
                if bytes > room.free_bytes && !may_wait {
                    passed_over += 1;
                    continue;
                }
                // What is left may serve while a unit that does not fit waits.
                room.free_bytes = room.free_bytes.checked_sub(bytes).unwrap_or(room.free_bytes);
            }
            time += self.units[unit].time;
            picked.push(unit as u32);
        }
        picked
    }

    /// How much work one claim should hold.
    fn budget(&self, agents: Micros, overhead: Micros) -> Micros {
        let share = self.left() / agents;
        // A small part of a fair share, so that a slow agent or a low estimate is made up for. The second limit is for
        // the start, when most agents have not shown themselves.
        let even = (share / 5).min(self.total / 256);
        // Costly claims are larger: enough to keep the cost to a fortieth, while that leaves others their share.
        let worthwhile = overhead.saturating_mul(40).min(share / 2).max(overhead.saturating_mul(2));
        even.max(worthwhile)
    }
}
