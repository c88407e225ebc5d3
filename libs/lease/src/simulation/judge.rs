//! The promises, checked against the true state of the world, and with none of the protocol's own rules.

use std::cell::RefCell;
use std::time::Duration;

use super::conditions::Weather;
use super::server::Server;
use crate::Mode;
use crate::protocol::state::QueueEntry;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Promise {
    /// Commands run together only as their modes allow, each with a slot of its own.
    Exclusion,
    /// Nobody enters past a live participant that came earlier and that it cannot run beside.
    Order,
    /// A token is higher than that of every earlier holder of the same thing.
    RisingTokens,
    /// Once faults cease, everyone who survives gets in.
    Progress,
    /// An outage alone costs no lease that rides it out, and fair weather none at all.
    DoubtIsNotDeath,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Broken {
    pub promise: Promise,
    detail: String,
}

#[derive(Default)]
pub struct Judge {
    inside: RefCell<Vec<(usize, QueueEntry)>>,
    history: RefCell<Vec<QueueEntry>>,
    broken: RefCell<Option<Broken>>,
}

fn modes_clash(a: &Mode, b: &Mode) -> bool {
    *a == Mode::Exclusive || a != b && !matches!((a, b), (Mode::Pick(_), Mode::Pick(_)))
}

fn clash(a: &QueueEntry, b: &QueueEntry) -> bool {
    modes_clash(&a.mode, &b.mode) || a.mode != Mode::Shared && a.slot == b.slot
}

impl Judge {
    pub fn require(&self, holds: bool, promise: Promise, detail: impl FnOnce() -> String) {
        if !holds {
            self.broken.borrow_mut().get_or_insert_with(|| Broken { promise, detail: detail() });
        }
    }

    pub fn result(&self) -> Result<usize, Broken> {
        self.broken.borrow().clone().map_or(Ok(self.history.borrow().len()), Err)
    }

    pub fn enter(&self, server: &Server, weather: Weather, now: Duration, process: usize, entry: QueueEntry) {
        let lives = |lease: &str| server.has_lease(lease);
        let against = |other: &dyn std::fmt::Debug| format!("at {now:?}, {entry:?} entered against {other:?}");
        let is_own_slot = match (&entry.mode, &entry.slot) {
            (Mode::Slots(count), Some(slot)) => slot.parse().is_ok_and(|slot| (1..=*count).contains(&slot)),
            (Mode::Pick(names), Some(name)) => names.contains(name),
            (mode, slot) => matches!(mode, Mode::Exclusive | Mode::Shared) && slot.is_none(),
        };
        self.require(is_own_slot, Promise::Exclusion, || against(&"its own mode"));

        // One that rides out an outage may be revoked at any time, and overlap with its successor.
        let counts = |entry: &QueueEntry| !entry.rides_out || lives(&entry.lease);
        if !counts(&entry) {
            return;
        }
        for (_, other) in self.inside.borrow().iter().filter(|(_, other)| counts(other)) {
            self.require(!clash(&entry, other), Promise::Exclusion, || against(other));
        }
        if entry.mode == Mode::Exclusive && !server.was_vandalised {
            let passed = server.arrivals.iter().take_while(|lease| **lease != entry.lease).find(|lease| lives(lease));
            self.require(passed.is_none(), Promise::Order, || against(&passed));
        }
        for earlier in self.history.borrow().iter() {
            let place = |entry: &QueueEntry| server.arrivals.iter().position(|lease| *lease == entry.lease);
            let was_passed = modes_clash(&entry.mode, &earlier.mode) && place(&entry) < place(earlier);
            self.require(!was_passed || server.was_vandalised, Promise::Order, || against(earlier));
            let rises = if clash(&entry, earlier) { entry.token > earlier.token } else { entry.token != earlier.token };
            self.require(rises || weather == Weather::Retiring, Promise::RisingTokens, || against(earlier));
        }
        self.history.borrow_mut().push(entry.clone());
        self.inside.borrow_mut().push((process, entry));
    }

    /// The process's command has ended. Gives its lease, if it had one running.
    pub fn leave(&self, process: usize) -> Option<String> {
        self.inside.borrow_mut().extract_if(.., |(number, _)| *number == process).last().map(|(_, entry)| entry.lease)
    }
}
