//! The loop that every participant to a lock runs: read the state, drop the entries whose lease is gone, join, and enter
//! when admitted. A free lock costs one commit, a wait two, and leaving none: the lease just goes.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::time::Duration;

use sys::dir::is_absent;

use super::beat::{self, Own};
use super::head::{self, Head, Snapshot};
use super::silence::Sign;
use super::state::{Mode, QueueEntry, State, admit};
use super::watch;
use super::world::World;

const SHORTEST_PAUSE: Duration = Duration::from_millis(1);
/// For the next in line; twice this for the others.
const LONGEST_PAUSE: Duration = Duration::from_millis(250);
/// With no more rivals than this, a waiter watches them all.
const SHORT_QUEUE: usize = 8;
/// Every so many commits, the committer sweeps.
const SWEEP_EVERY: u64 = 32;
/// So many failures in a row are no longer the luck of a race.
const MOST_FAILURES: u32 = 8;

/// A lease that something keeps renewing. Dropping it releases it.
pub trait Kept {
    fn id(&self) -> &str;
    /// As [`Own::renewed`]; `None` once the lease is gone.
    fn renewed(&self) -> Option<Duration>;
}

/// What waiting needs besides storage.
pub trait Waiter {
    type Kept: Kept;
    fn keep(&self, lease: Own) -> io::Result<Self::Kept>;
    /// Sleeps, and says whether to go on. `rivals` are those that we wait for; none if we only lost a race.
    async fn pause(&self, time: Duration, rivals: &[&QueueEntry]) -> bool;
    /// Which of the names that these entries ask for are out of service now. An error ends the wait.
    fn out_of_service(&self, _rivals: &[&QueueEntry]) -> io::Result<Vec<String>> {
        Ok(Vec::new())
    }
    /// Our names, in the order in which to take them now.
    fn preferred(&self, names: &[String]) -> Vec<String> {
        names.to_vec()
    }
}

pub enum QueueResult<K> {
    /// The entry has its token, and the lease was renewed less than half its length ago.
    Entered(K, Box<QueueEntry>),
    /// These were in the way.
    GaveUp(Vec<QueueEntry>),
}

/// Waits for the lock until `limit` on the world's clock. With a limit that has passed, it tries once and never queues.
pub async fn enter<W: Waiter>(
    world: &impl World,
    waiter: &W,
    request: &QueueEntry,
    length: Duration,
    limit: Duration,
) -> io::Result<QueueResult<W::Kept>> {
    let now = world.now();
    let mut turn = Turn {
        world,
        waiter,
        me: request.clone(),
        length,
        limit,
        lease: None,
        arrived: None,
        gone: BTreeMap::new(),
        out_of_service: Vec::new(),
        proposals: Vec::new(),
        races_lost: 0,
        probed: false,
        survey_at: now,
        moved_at: now,
    };
    let (mut known, mut failures) = (None, 0);
    loop {
        match turn.step(&mut known).await {
            Ok(Some(outcome)) => return Ok(outcome),
            Ok(None) => failures = 0,
            // Something vanished under us, or a call that was sent twice met its own work.
            Err(why) if failures < MOST_FAILURES && (is_absent(&why) || why.kind() == ErrorKind::AlreadyExists) => {
                (known, failures) = (None, failures + 1);
                head::refresh(world).await;
            }
            Err(why) => return Err(why),
        }
    }
}

struct Turn<'a, S, W: Waiter> {
    world: &'a S,
    waiter: &'a W,
    me: QueueEntry,
    length: Duration,
    limit: Duration,
    lease: Option<W::Kept>,
    /// When we made our lease, by the server's clock and by ours.
    arrived: Option<(Duration, Duration)>,
    /// The leases that are gone, each with whether its owner had joined. One that was only found in a listing may have
    /// been half made, and come back when its `mkdir` is sent again.
    gone: BTreeMap<String, bool>,
    out_of_service: Vec<String>,
    /// Our states whose commit did not report success, each with any error that a lost race does not explain.
    proposals: Vec<(Head, Option<io::Error>)>,
    races_lost: u32,
    /// Whether we have asked once which entries are gone.
    probed: bool,
    /// When next to look at the rivals' beats.
    survey_at: Duration,
    /// When the queue last moved.
    moved_at: Duration,
}

impl<S: World, W: Waiter> Turn<'_, S, W> {
    /// `known` is a state to go on from, without reading. Nobody can join ahead of us, so it serves for waiting.
    async fn step(&mut self, known: &mut Option<Snapshot>) -> io::Result<Option<QueueResult<W::Kept>>> {
        let began = self.world.now();
        let is_fresh = known.is_none();
        if is_fresh {
            *known = self.read().await?;
        }
        let Some(Snapshot { head, state, is_remade }) = known else {
            return head::start(self.world).await.map(|()| None);
        };
        if *is_remade {
            *known = self.commit(head, state.clone()).await?;
            return Ok(None);
        }

        // A state that was made again from the leases counts ours as an unknown holder, and would wait for it for ever.
        let is_unknown = state.find(&self.me.lease).is_some_and(|entry| entry.owner.is_none());
        if self.lease.take_if(|lease| is_unknown || lease.renewed().is_none()).is_some() {
            self.me.lease.clear();
        }
        let joined = state.find(&self.me.lease).cloned();
        if let Some(granted) = joined.as_ref().filter(|entry| entry.token.is_some()) {
            return Ok(self.go_in(granted).await);
        }

        self.probe(state).await?;
        // After the probe, since a holder takes its name out of service before it leaves.
        self.out_of_service = self.waiter.out_of_service(&state.rivals(&self.me.lease))?;
        let is_over = self.world.now() >= self.limit;
        let is_admitted = self.may_pass(&state.rivals(&self.me.lease));
        if is_admitted || joined.is_none() && !is_over {
            if !is_fresh {
                *known = None;
            } else if self.lease.is_none() && !self.take_lease(state).await? {
                // Others have been busy meanwhile, so our head is probably old.
                *known = None;
            } else {
                *known = self.commit(head, self.with_us(head, state)).await?;
            }
            return Ok(None);
        }

        if is_over || self.world.now() >= self.survey_at {
            if !is_fresh {
                *known = None;
                return Ok(None);
            }
            if self.survey(state, is_over).await? {
                return Ok(None);
            }
        }
        let rivals = state.rivals(&self.me.lease);
        if is_over || !self.waiter.pause(self.pause(began, rivals.len()), &rivals).await {
            return Ok(Some(QueueResult::GaveUp(rivals.into_iter().cloned().collect())));
        }
        Ok(None)
    }

    /// Reads the state, and settles what became of our proposals.
    async fn read(&mut self) -> io::Result<Option<Snapshot>> {
        let Some(current) = head::read(self.world, true).await? else { return Ok(None) };
        for (proposal, _) in self.proposals.extract_if(.., |(ours, _)| ours.number <= current.head.number) {
            if proposal != current.head {
                let _ = self.world.unlink(&proposal.state()).await;
            }
        }
        // The head has not moved, so nobody beat us to it.
        if self.proposals.len() >= MOST_FAILURES as usize
            && let Some(why) = self.proposals.iter_mut().find_map(|(_, why)| why.take())
        {
            return Err(why);
        }
        if !self.proposals.is_empty() {
            head::refresh(self.world).await;
        }
        Ok(Some(current))
    }

    /// Makes our lease, and says whether the lock was quiet.
    async fn take_lease(&mut self, state: &State) -> io::Result<bool> {
        let lease = self.waiter.keep(Own::create(self.world, self.length).await?)?;
        self.me.lease = lease.id().to_owned();
        self.lease = Some(lease);
        self.arrived = self.world.stamp(&self.me.lease).await.ok().map(|stamp| (stamp, self.world.now()));
        Ok(state.entries.is_empty())
    }

    /// The state gives us a token. But if we have been frozen or cut off, we may have been revoked since.
    async fn go_in(&mut self, granted: &QueueEntry) -> Option<QueueResult<W::Kept>> {
        let is_recent = |renewed| self.world.now() < renewed + self.length / 2;
        if let Some(lease) = self.lease.take_if(|lease| lease.renewed().is_some_and(is_recent)) {
            return Some(QueueResult::Entered(lease, Box::new(granted.clone())));
        }
        let goes_on = self.world.now() < self.limit.saturating_add(self.length)
            && self.waiter.pause((self.length / 40).min(LONGEST_PAUSE), &[]).await;
        (!goes_on).then(|| QueueResult::GaveUp(Vec::new()))
    }

    fn may_pass(&self, rivals: &[&QueueEntry]) -> bool {
        admit(&self.me.mode, rivals, &self.out_of_service).is_some()
    }

    /// Drops entries that are gone, from the front until it is certain that we must wait. Only the first time does it
    /// look if we could enter anyway.
    async fn probe(&mut self, state: &mut State) -> io::Result<()> {
        self.drop_the_gone(state);
        let rivals = state.rivals(&self.me.lease);
        if !self.probed || !self.may_pass(&rivals) {
            let mut alive = Vec::new();
            for rival in rivals {
                if !self.is_gone(rival).await? {
                    alive.push(rival);
                    if (self.probed || alive.len() >= SHORT_QUEUE) && !self.may_pass(&alive) {
                        break;
                    }
                }
            }
        }
        self.probed = true;
        self.drop_the_gone(state);
        Ok(())
    }

    fn drop_the_gone(&self, state: &mut State) {
        state.entries.retain(|entry| self.gone.get(&entry.lease) != Some(&entry.owner.is_some()));
    }

    async fn is_gone(&mut self, entry: &QueueEntry) -> io::Result<bool> {
        let asked = self.world.now();
        let gone = beat::is_gone(self.world, &entry.lease).await?
            || self.world.has_died(entry) && beat::end(self.world, &entry.lease).await?;
        if self.world.now() - asked > Duration::from_secs(1).max(self.length / 4) {
            self.world.watches().doubt(&entry.lease);
        }
        Ok(self.note(entry, gone))
    }

    fn note(&mut self, entry: &QueueEntry, gone: bool) -> bool {
        if gone {
            self.gone.insert(entry.lease.clone(), entry.owner.is_some());
            self.moved_at = self.world.now();
        }
        gone
    }

    /// The rivals to watch. All of them, so that many dead cost one lease and not one each; but in a long queue, the
    /// waiter just ahead of us does that for those before it, for as long as it shows life.
    async fn to_watch<'a>(&self, rivals: Vec<&'a QueueEntry>) -> io::Result<Vec<&'a QueueEntry>> {
        let waits = |rival: &QueueEntry| rival.token.is_none() && rival.owner.is_some();
        let Some(nearest) = rivals.iter().rposition(|rival| waits(rival)).filter(|&at| at >= SHORT_QUEUE) else {
            return Ok(rivals);
        };
        let is_lively = watch::watch(self.world, &rivals[nearest].lease, true).await?.is_some_and(|it| it.is_lively());
        let is_ours = |at: usize, rival: &QueueEntry| !is_lively || at == nearest || !waits(rival);
        Ok(rivals.into_iter().enumerate().filter(|(at, rival)| is_ours(*at, rival)).map(|(_, rival)| rival).collect())
    }

    /// Looks at the rivals' beats, and revokes those that have lapsed. Says whether any has gone.
    async fn survey(&mut self, state: &State, is_last: bool) -> io::Result<bool> {
        let (mut any_gone, mut shortest) = (false, self.length);
        let rivals = state.rivals(&self.me.lease);
        for rival in if is_last { rivals } else { self.to_watch(rivals).await? } {
            if self.is_gone(rival).await? {
                any_gone = true;
                continue;
            }
            let Some(seen) = watch::watch(self.world, &rival.lease, true).await? else {
                any_gone |= self.is_gone(rival).await?;
                continue;
            };
            let length = seen.beat.length();
            shortest = shortest.min(length);
            // Stamps depend on the server's clock, so against a deadline they serve only those who cannot stay to watch.
            let needs_age = if rival.rides_out { seen.is_half_over() } else { self.limit < self.world.now() + length };
            let age = if needs_age { watch::age(self.world, &rival.lease).await } else { None };
            if seen.sign(!rival.rides_out, age) == Sign::Lapsed {
                let gone = beat::revoke(self.world, &rival.lease, seen.beat).await?;
                any_gone |= self.note(rival, gone);
            }
        }
        self.survey_at = self.world.now() + (shortest / 25).max(SHORTEST_PAUSE);
        Ok(any_gone)
    }

    /// The state in which we have joined, entered or both.
    fn with_us(&self, head: &Head, state: &State) -> State {
        let mut mine = self.me.clone();
        mine.since = self.arrived.map(|(stamp, at)| (stamp + (self.world.now() - at)).as_millis() as u64);
        let mode = match &mine.mode {
            Mode::Pick(names) => Mode::Pick(self.waiter.preferred(names)),
            other => other.clone(),
        };
        if let Some(slot) = admit(&mode, &state.rivals(&mine.lease), &self.out_of_service) {
            (mine.token, mine.slot) = (Some(head.number + 1), slot);
        }
        let mut state = state.clone();
        match state.entries.iter_mut().find(|entry| entry.lease == mine.lease) {
            Some(entry) => *entry = mine,
            None => state.entries.push(mine),
        }
        state
    }

    /// Gives the new state if the commit is known to have worked.
    async fn commit(&mut self, head: &Head, state: State) -> io::Result<Option<Snapshot>> {
        let began = self.world.now();
        let next = head::propose(self.world, head, &state).await?;
        if let Err(why) = head::commit(self.world, head, &next).await {
            self.proposals.push((next, Some(why).filter(|why| !is_absent(why))));
            // A crowd must thin out, or nearly every state that it writes is wasted.
            let spread = (self.world.now() - began) * (1 << self.races_lost.min(6));
            self.races_lost += 1;
            let goes_on = self.waiter.pause(self.jitter(spread.min(LONGEST_PAUSE * 4), 0), &[]).await;
            return if goes_on { Ok(None) } else { Err(ErrorKind::Interrupted.into()) };
        }
        self.races_lost = 0;
        let current = Snapshot { head: next, state, is_remade: false };
        if current.head.number.is_multiple_of(SWEEP_EVERY) {
            let _ = head::sweep(self.world, &current).await;
        } else if head.number > 0 {
            let _ = self.world.unlink(&head.state()).await;
        }
        Ok(Some(current))
    }

    /// Short when the queue has just moved and we are near its front; never so short that asking is most of our time.
    fn pause(&self, began: Duration, rivals: usize) -> Duration {
        let now = self.world.now();
        let base = ((now - self.moved_at) / 10).max((now - began) * 2).max(SHORTEST_PAUSE);
        let longest = if rivals > 1 { LONGEST_PAUSE * 2 } else { LONGEST_PAUSE };
        let pause = self.jitter((base * rivals as u32).min(longest), 75);
        pause.min(self.survey_at.min(self.limit).saturating_sub(now))
    }

    /// Between `least` and 100 per cent of `time`.
    fn jitter(&self, time: Duration, least: u32) -> Duration {
        time * (least + self.world.random() as u32 % (101 - least)) / 100
    }
}
