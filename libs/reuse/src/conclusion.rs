//! What the traces of a run say, once it is over: each task's inputs, and what has been made.

use std::collections::HashMap;

use results::journal::NotReused;

use crate::input::{Input, Kind};
use crate::machine::{Found, Machine, Now};
use crate::products::{Maker, Product, Products};
use crate::records::{Copied, SetId, Table};
use crate::rules::{Checkout, Made, PartId, Rules, Traces};

/// For [`crate::records::Trial::seen`].
pub type Seen = Result<Vec<SetId>, NotReused>;

#[derive(Clone, Copy)]
pub struct Ended<'a> {
    pub traces: &'a Traces,
    /// As [`Maker::stage`].
    pub stage: &'a str,
    /// When the run began, in seconds and nanoseconds, if it had a task that was not watched.
    pub unwatched_since: Option<(i64, i64)>,
}

impl Ended<'_> {
    /// It also brings this host's memory of products up to date. The `machine` goes on knowing those from before the run.
    pub fn seen_by<'i>(&self, ids: &[&'i str], machine: &mut Machine, table: &mut Table) -> HashMap<&'i str, Seen> {
        machine.products.reload(&machine.places);
        let (Self { traces, stage, unwatched_since: since }, machine) = (*self, &*machine);
        let made = Made::by(traces, &machine.products);
        let (mut own, parts) = self.products_of(&made, machine);
        let mut all = machine.products.clone();
        all.merge(&own, |_, _| true);
        let checkout = &After { now: Now { products: &all, ..machine.now(None) }, machine, since };
        let (earlier, tasks) = (&machine.products, &machine.tasks);
        let mut rules =
            Rules { traces, made: &made, earlier, stage, tasks, checkout, table, known: Default::default() };
        let seen = ids.iter().map(|&id| (id, rules.seen_by(id))).collect();
        // Only the tasks of a stage use each other's products.
        let parts = parts.iter().filter(|_| earlier.only_stage.is_none());
        let (of_makers, mut copied) = (Vec::from_iter(parts.map(|&part| rules.seen_by_maker(part))), Copied::default());
        for (maker, sets) in own.makers.iter_mut().zip(of_makers) {
            maker.seen = sets.map(|sets| own.table.copy_all(rules.table, &sets, &mut copied));
        }
        own.remember(&machine.places).unwrap_or_else(|why| log::debug!("{why}"));
        seen
    }

    /// What the run has left, with no maker's inputs yet; and each maker's part.
    fn products_of(&self, made: &Made, machine: &Machine) -> (Products, Vec<PartId>) {
        let (mut products, mut parts, mut places) = (Products::default(), Vec::new(), HashMap::new());
        for ((name, presence), product) in &made.versions {
            if machine.places.path_of(name).is_none_or(|path| Found::at(&path).presence() != *presence) {
                continue;
            }
            let maker = *places.entry(product.maker).or_insert_with(|| {
                let (task, watch) = (self.traces.task_of(product.maker), self.traces.parts[product.maker].watch);
                parts.push(product.maker);
                products.makers.push(Maker {
                    stage: self.stage.to_owned(),
                    task: task.to_owned(),
                    state_of_task: machine.tasks.get(task).cloned().unwrap_or_default(),
                    settings: self
                        .traces
                        .watch(watch)
                        .settings
                        .as_ref()
                        .map(|it| it.digest.clone())
                        .unwrap_or_default(),
                    seen: None,
                });
                parts.len() - 1
            });
            products.files.insert((*name).to_owned(), Product { maker, ..product.clone() });
        }
        (products, parts)
    }
}

struct After<'a> {
    machine: &'a Machine,
    /// It knows this run's products too.
    now: Now<'a>,
    /// When the run began, if it had a task that was not watched.
    since: Option<(i64, i64)>,
}

impl Checkout for After<'_> {
    fn is_product(&self, name: &str) -> bool {
        self.now.is_product(name)
    }

    fn still_holds(&self, maker: &Maker, settings: &str) -> bool {
        maker.settings == settings && self.now.still_holds(maker, &self.machine.products)
    }

    fn state_of(&self, input: &Input) -> Option<String> {
        self.now.state_of(input)
    }

    fn is_of_unwatched(&self, input: &Input) -> bool {
        let Some(since) = self.since.filter(|_| input.kind == Kind::Content && input.is_relative()) else {
            return false;
        };
        let found = self.machine.places.path_of(&input.name).map(|path| Found::at(&path));
        matches!(found, Some(Found::File(version)) if version.changed > since)
    }
}
