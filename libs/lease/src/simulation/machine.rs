//! A machine's clock, and its NFS client's caches.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::time::Duration;

use super::conditions::{Weather, ms};
use super::server::Handle;
use super::sim::Sim;

pub struct Machine {
    pub offset: Duration,
    /// Its clock's speed in per cent: up to 5 off.
    pub rate: u32,
    pub latency: Duration,
    /// A soft mount gives up on a call, which may still arrive. A hard one waits.
    pub is_soft: bool,
    pub cut_until: Cell<Duration>,
    /// Each listing with the directory's stamp at the time.
    pub listings: RefCell<BTreeMap<Handle, (Duration, Vec<String>)>>,
    /// A name goes on leading to its directory after another machine has renamed it.
    pub handles: RefCell<BTreeMap<String, Handle>>,
    /// The processes that are known here to have died with their trees.
    pub dead: RefCell<Vec<u32>>,
}

impl Machine {
    pub fn new(sim: &Sim) -> Self {
        Self {
            offset: sim.dice.time(Duration::from_secs(7200)),
            rate: sim.dice.choose(&[95, 100, 105]),
            latency: sim.dice.choose(&[ms(2), ms(8), ms(15)]),
            is_soft: !matches!(sim.weather, Weather::Fair | Weather::Outage) && sim.dice.one_in(2),
            cut_until: Cell::default(),
            listings: RefCell::default(),
            handles: RefCell::default(),
            dead: RefCell::default(),
        }
    }

    pub fn cut_until(&self, time: Duration) {
        self.cut_until.set(self.cut_until.get().max(time));
    }

    /// How long it really takes for this machine's clock to advance by `time`.
    pub fn really(&self, time: Duration) -> Duration {
        time * 100 / self.rate + Duration::from_nanos(2)
    }
}
