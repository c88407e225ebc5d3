//! What all the machines of one schedule share.

use std::cell::{Cell, RefCell};

use super::conditions::{CALM_AT, Flaw, Weather};
use super::judge::Judge;
use super::server::Server;
use super::tasks::{Dice, Tasks};
use crate::Mode;

pub struct Sim {
    pub dice: Dice,
    pub tasks: Tasks,
    pub server: RefCell<Server>,
    pub judge: Judge,
    pub weather: Weather,
    pub flaw: Option<Flaw>,
    /// One call in so many meets each kind of fault.
    pub rarity: u64,
    pub unfinished: Cell<u32>,
    pub traces: bool,
}

impl Sim {
    /// Whether a fault strikes now. The odds are `1 : rarity * rarer`.
    pub fn strikes(&self, rarer: u64) -> bool {
        let is_stormy = !matches!(self.weather, Weather::Fair | Weather::Outage);
        is_stormy && self.tasks.now() < CALM_AT && self.dice.one_in(self.rarity * rarer)
    }

    pub fn mode(&self, family: u64) -> Mode {
        let pick = |names: &str| Mode::Pick(names.chars().map(String::from).collect());
        match (family, self.dice.below(5)) {
            (0, _) | (_, 0) => Mode::Exclusive,
            (1, _) => Mode::Shared,
            (2, _) => Mode::Slots(2),
            (3, _) => pick(self.dice.choose(&["a", "ab", "ba", "bc"])),
            (_, kind) => [Mode::Shared, Mode::Slots(2), Mode::Slots(3), pick("ab")][kind as usize - 1].clone(),
        }
    }
}
