//! A process that takes the lock a few times. Its keeper and its guardian are modelled here; the rest is the real code.

use std::cell::{Cell, RefCell};
use std::io;
use std::rc::Rc;
use std::time::Duration;

use sys::process::Identity;

use super::conditions::{Flaw, Weather, ms};
use super::judge::Promise;
use super::machine::Machine;
use super::sim::Sim;
use crate::protocol::beat::{self, Own};
use crate::protocol::queue::{self, Kept, QueueResult, Waiter};
use crate::protocol::silence::Watches;
use crate::protocol::state::QueueEntry;
use crate::protocol::{World, head};

pub struct Process {
    pub sim: Rc<Sim>,
    pub machine: Rc<Machine>,
    pub number: usize,
    pub watches: Watches,
    length: Duration,
    rides_out: bool,
    leases: RefCell<Vec<String>>,
    is_over: Cell<bool>,
}

#[derive(Default)]
struct RenewalState {
    renewed: Cell<Duration>,
    gone: Cell<bool>,
    ending: Cell<bool>,
}

pub struct Keeper {
    process: Rc<Process>,
    id: String,
    renewal_state: Rc<RenewalState>,
}

impl Process {
    fn new(sim: &Rc<Sim>, number: usize, machine: &Rc<Machine>) -> Rc<Self> {
        let (length, rides_out) = (sim.dice.choose(&[ms(1_000), ms(2_000)]), sim.dice.one_in(5));
        let (sim, machine, watches) = (sim.clone(), machine.clone(), Watches::new());
        Rc::new(Self {
            sim,
            machine,
            number,
            watches,
            length,
            rides_out,
            leases: RefCell::default(),
            is_over: false.into(),
        })
    }

    pub fn start(sim: &Rc<Sim>, number: usize, machine: &Rc<Machine>, family: u64) {
        sim.unfinished.set(sim.unfinished.get() + 1);
        sim.tasks.spawn(number, Self::new(sim, number, machine).live(family));
    }

    pub fn owns(&self, path: &str) -> bool {
        self.leases.borrow().iter().any(|id| path.starts_with(id))
    }

    fn finish(&self) {
        if !self.is_over.replace(true) {
            self.sim.unfinished.set(self.sim.unfinished.get() - 1);
        }
    }

    /// The machine's plug is pulled, or the wrapper is killed and its guardian, if it has one, clears up.
    pub fn crash(&self) {
        if self.number == 0 {
            return;
        }
        self.sim.tasks.kill(self.number);
        self.finish();
        let lease = self.sim.judge.leave(self.number);
        if self.sim.dice.one_in(2) {
            self.machine.dead.borrow_mut().push(self.number as u32);
            let guardian = Self::new(&self.sim, 0, &self.machine);
            if let Some(lease) = lease {
                self.sim.tasks.spawn(0, async move { drop(beat::end(&*guardian, &lease).await) });
            }
        }
    }

    async fn sleep(&self, time: Duration) {
        self.sim.tasks.sleep(self.machine.really(time)).await;
    }

    async fn live(self: Rc<Self>, family: u64) {
        let (sim, dice) = (&self.sim, &self.sim.dice);
        let owner = Some(Identity { pid: self.number as u32, ..Identity::default() });
        let mut turns = 1 + dice.below(3);
        while turns > 0 {
            self.sleep(dice.time(dice.choose(&[ms(5), ms(1_000)]))).await;
            let request = QueueEntry {
                mode: sim.mode(family),
                rides_out: self.rides_out,
                owner: owner.clone(),
                ..QueueEntry::default()
            };
            let limit =
                dice.choose(&[Duration::ZERO, self.now() + ms(700), Duration::MAX, Duration::MAX, Duration::MAX]);
            match queue::enter(&*self, &self, &request, self.length, limit).await {
                Ok(QueueResult::Entered(keeper, entry)) => {
                    self.hold(&keeper, *entry).await;
                    turns -= 1;
                }
                Ok(QueueResult::GaveUp(_)) => {
                    sim.judge.require(limit != Duration::MAX, Promise::Progress, || "gave up".into())
                }
                Err(why) => sim.judge.require(sim.weather != Weather::Fair, Promise::Progress, || why.to_string()),
            }
            if sim.weather == Weather::Retiring {
                self.sleep(ms(100)).await;
                let _ = head::retire(&*self).await;
            }
        }
        self.finish();
    }

    /// Runs a command that ignores TERM, so it lives until its work is done or until KILL.
    async fn hold(&self, keeper: &Keeper, mut entry: QueueEntry) {
        let sim = &self.sim;
        if sim.flaw == Some(Flaw::TakesTokensFromItsClock) {
            entry.token = Some(self.now().as_nanos() as u64);
        }
        sim.judge.enter(&sim.server.borrow(), sim.weather, sim.tasks.now(), self.number, entry);
        let mut end = self.now() + sim.dice.time(sim.dice.choose(&[ms(20), ms(300), ms(4_000)]));
        while self.now() < end {
            let (term_at, kill_at) = beat::deadlines(keeper.renewal_state.renewed.get(), self.length);
            let has_deadline = !self.rides_out && sim.flaw != Some(Flaw::HasNoDeadline);
            if has_deadline && self.now() >= term_at {
                end = end.min(kill_at);
            }
            let next = if has_deadline && self.now() < term_at { end.min(term_at) } else { end };
            self.sleep(next.saturating_sub(self.now())).await;
        }
        sim.judge.leave(self.number);
    }

    async fn renew(self: Rc<Self>, mut lease: Own, renewal_state: Rc<RenewalState>) {
        let (sim, mut failing) = (&self.sim, false);
        loop {
            sim.tasks.sleep_unless(self.machine.really(lease.pause(failing)), || renewal_state.ending.get()).await;
            if renewal_state.ending.get() || renewal_state.gone.get() {
                break;
            }
            let renewal = lease.renew(&*self).await;
            failing = renewal.is_err();
            renewal_state.gone.set(matches!(renewal, Ok(false)));
            let from_reply = sim.flaw == Some(Flaw::TimesFromTheReply) && matches!(renewal, Ok(true));
            renewal_state.renewed.set(if from_reply { self.now() } else { lease.renewed });
            let may_lose = sim.weather != Weather::Fair && !(sim.weather == Weather::Outage && self.rides_out);
            sim.judge.require(may_lose || !renewal_state.gone.get(), Promise::DoubtIsNotDeath, || lease.id.clone());
        }
        let _ = lease.release(&*self).await;
    }
}

impl Waiter for Rc<Process> {
    type Kept = Keeper;

    fn keep(&self, lease: Own) -> io::Result<Keeper> {
        let (id, renewal_state) =
            (lease.id.clone(), Rc::new(RenewalState { renewed: lease.renewed.into(), ..RenewalState::default() }));
        self.leases.borrow_mut().push(id.clone());
        self.sim.tasks.spawn(self.number, self.clone().renew(lease, renewal_state.clone()));
        Ok(Keeper { process: self.clone(), id, renewal_state })
    }

    async fn pause(&self, time: Duration, _: &[&QueueEntry]) -> bool {
        self.sleep(time).await;
        true
    }
}

impl Kept for Keeper {
    fn id(&self) -> &str {
        &self.id
    }

    fn renewed(&self) -> Option<Duration> {
        (!self.renewal_state.gone.get()).then(|| self.renewal_state.renewed.get())
    }
}

impl Drop for Keeper {
    fn drop(&mut self) {
        self.renewal_state.ending.set(true);
        self.process.sim.tasks.nudge(self.process.number);
    }
}
