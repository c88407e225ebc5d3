//! Runs schedules, and tests the promises on them.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use super::client::Process;
use super::conditions::{CALM_AT, END, Flaw, Weather, ms};
use super::judge::{Broken, Judge, Promise};
use super::machine::Machine;
use super::server::Server;
use super::sim::Sim;
use super::tasks::{Dice, Tasks};

impl Sim {
    /// What befalls the machines and the server from outside.
    async fn fate(self: Rc<Self>, machines: Vec<Rc<Machine>>) {
        let (dice, tasks) = (&self.dice, &self.tasks);
        for _ in 0..if self.weather == Weather::Outage { 1 } else { dice.below(4) } {
            tasks.sleep(dice.time(CALM_AT / 4)).await;
            let until = tasks.now() + dice.time(ms(4_000));
            match self.weather {
                Weather::Fair => {}
                Weather::Outage => machines.iter().for_each(|machine| machine.cut_until(until + dice.time(ms(100)))),
                Weather::Vandals if dice.one_in(2) => self.server.borrow_mut().vandalise(dice, tasks.now()),
                _ if dice.one_in(4) => machines.iter().for_each(|machine| machine.cut_until(until)),
                _ => machines[dice.below(machines.len() as u64) as usize].cut_until(until),
            }
        }
    }
}

/// Runs one schedule, and gives the number of entries.
fn run(seed: u64, flaw: Option<Flaw>, traces: bool) -> Result<usize, Broken> {
    use Weather::*;
    let dice = Dice::new(seed);
    let weather = dice.choose(&[Fair, Outage, Storm, Storm, Storm, Storm, Vandals, Retiring]);
    let (server, rarity) = (RefCell::new(Server::new(&dice)), dice.choose(&[15, 50, 200]));
    let (tasks, judge, unfinished) = (Tasks::default(), Judge::default(), Cell::new(0));
    let sim = Rc::new(Sim { dice, tasks, server, judge, weather, flaw, rarity, unfinished, traces });

    let machines: Vec<Rc<Machine>> = (0..2 + sim.dice.below(3)).map(|_| Rc::new(Machine::new(&sim))).collect();
    let family = sim.dice.below(5);
    for number in 0..2 + sim.dice.below(4) as usize {
        Process::start(&sim, number + 1, &machines[number % machines.len()], family);
    }
    sim.tasks.spawn(0, sim.clone().fate(machines));
    while sim.unfinished.get() > 0 && sim.judge.result().is_ok() {
        if !sim.tasks.step() || sim.tasks.now() > END {
            sim.judge.require(false, Promise::Progress, || format!("{} never finished", sim.unfinished.get()));
        }
    }
    sim.tasks.clear();
    sim.judge.result()
}

fn setting(name: &str) -> Option<u64> {
    common::settings::parsed(name, str::parse).unwrap()
}

#[test]
fn every_schedule_keeps_every_promise() {
    let only = setting("SHARDYARD_SEED");
    let seeds = only.map_or(0..setting("SHARDYARD_SCHEDULES").unwrap_or(500), |seed| seed..seed + 1);
    let (mut entries, mut failures) = (0, Vec::new());
    for seed in seeds.clone() {
        match run(seed, None, only.is_some()) {
            Ok(count) => entries += count,
            Err(broken) => failures.push(format!("SHARDYARD_SEED={seed}: {broken:?}")),
        }
    }
    assert!(failures.is_empty(), "{} failed:\n{}", failures.len(), failures[..failures.len().min(20)].join("\n"));
    println!("{} schedules, {entries} entries", seeds.clone().count());
    assert!(only.is_some() || entries > seeds.count() * 3, "too few got in for the checks to mean anything");
}

#[test]
fn a_schedule_is_the_same_every_time() {
    assert!(
        (0..10)
            .all(|seed| run(seed, Some(Flaw::CommitsBlindly), false) == run(seed, Some(Flaw::CommitsBlindly), false))
    );
}

#[test]
fn every_broken_variant_is_caught() {
    for (flaw, promise) in [
        (Flaw::TrustsListings, Promise::Exclusion),
        (Flaw::RevokesAnyName, Promise::Exclusion),
        (Flaw::TimesFromTheReply, Promise::Exclusion),
        (Flaw::CommitsBlindly, Promise::Exclusion),
        (Flaw::HasNoDeadline, Promise::Exclusion),
        (Flaw::JumpsTheQueue, Promise::Order),
        (Flaw::TakesTokensFromItsClock, Promise::RisingTokens),
        (Flaw::NeverRevokes, Promise::Progress),
    ] {
        let caught =
            (0..5_000).find(|&seed| run(seed, Some(flaw), false).is_err_and(|broken| broken.promise == promise));
        println!(
            "{flaw:?} breaks {promise:?} with the seed {}",
            caught.unwrap_or_else(|| panic!("{flaw:?} was missed"))
        );
    }
}
