//! The driver as a crew. It compiles once, and forks the workers, which fork for each simulation.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::process::Stdio;

use common::{Exit, Result};
use exec::crew::{self, Answer, Crew, CrewHandler};
use exec::exchange::Exchange;
use exec::patterns::Matcher;
use exec::relay::Relay;
use exec::{Call, RunContext};
use plan::Planned;
use results::Outcome;
use results::journal::{Doubt, Finished, JournalEntry};
use results::ledger::describe;
use reuse::listed::{self, DepsFile, Inputs};
use sys::child::Spec;

use super::{misfit, outcome};

pub fn run<'a>(driver: Spec, exchange: &Exchange, call: Call<'a, '_>, run: &mut dyn RunContext<'a>) -> Result<Exit> {
    let paths = run.paths(call.tests)?;
    crew::equip(exchange.dir(), &run.variables(&paths))?;
    let driver = run.with_run_environment(driver, &paths).stdin(Stdio::null());
    let (driver, relay) = Relay::capturing(driver, Matcher::default())?;
    let has_reuse = call.stage.recipe.reuse.is_some();
    let handler = Simulations { exchange, has_reuse, deps: RefCell::default(), has_failure: Cell::new(false) };
    let ending = Crew { dir: exchange.dir(), workers: call.workers(), may_claim: true, handler: &handler }
        .run(driver, call, run)?;
    let output = relay.finish(|| run.is_stopped());
    if ending.had_workers || run.is_stopped() {
        return Ok(if handler.has_failure.get() && ending.exit == Exit::Done { Exit::No } else { ending.exit });
    }
    if let Some(refusal) = misfit::refusal(exchange) {
        return Err(refusal);
    }
    let (message, detail) = outcome::failure_to_start(ending.exit, &output.text());
    let fingerprint = Some(output.fingerprint(&describe(ending.exit)));
    let failed = |test: &&Planned| Finished {
        detail: detail.clone(),
        fingerprint: fingerprint.clone(),
        ..Finished::failed(&test.id, &message)
    };
    run.record(call.tests.iter().map(failed).map(JournalEntry::Result).collect());
    Ok(Exit::No)
}

struct Simulations<'e> {
    exchange: &'e Exchange,
    has_reuse: bool,
    /// By the task's number.
    deps: RefCell<HashMap<usize, DepsFile>>,
    has_failure: Cell<bool>,
}

/// The listing names a group after its simulation, whose name begins each of its tests'. A seed adds `#N` to both.
fn simulation_of(test: &Planned) -> Option<&str> {
    let group = test.group.as_deref()?;
    let simulation = group.strip_suffix(&test.id[test.test_id().len()..])?;
    test.id.strip_prefix(simulation)?.starts_with('.').then_some(group)
}

impl CrewHandler for Simulations<'_> {
    fn tests_in_next_task(&self, rest_of_unit: &[&Planned]) -> usize {
        let first = simulation_of(rest_of_unit[0]);
        rest_of_unit.iter().take_while(|test| first.is_some() && simulation_of(test) == first).count()
    }

    fn variables(&self, number: usize, _: &Planned) -> Result<Vec<(&'static str, String)>> {
        if !self.has_reuse {
            return Ok(Vec::new());
        }
        let file = DepsFile::create(self.exchange.dir(), number, false)?;
        let variable = (listed::VARIABLE, file.path.to_string_lossy().into_owned());
        self.deps.borrow_mut().insert(number, file);
        Ok(vec![variable])
    }

    fn results(&self, tests: &[&Planned], answer: Answer) -> Vec<Finished> {
        let Answer { mut result, number, output, has_overrun, more } = answer;
        if let Some((output, _)) = output {
            let ending = if has_overrun { result.message.clone() } else { describe(Exit::Done) };
            (result.detail, result.fingerprint) = (output.text(), Some(output.fingerprint(&ending)));
        }
        result.doubt = has_overrun.then_some(Doubt::OtherCauses);
        if let Some(file) = self.deps.borrow_mut().remove(&number) {
            // The sources are among the plan's known inputs.
            let read = match tests.iter().any(|test| test.depends().known_inputs.is_empty()) {
                true => Err("the plan lacks its sources; let the runner vunit list the tests".to_owned()),
                false => Ok(Vec::new()),
            };
            Inputs::new(file.listed(), read).add_to(&mut result);
        }
        let simulation = serde_json::from_value(more.into()).ok().filter(|_| !has_overrun);
        let results = outcome::of_simulation(tests, &result, simulation.as_ref());
        self.has_failure.set(self.has_failure.get() || results.iter().any(|it| it.outcome == Outcome::Failed));
        results
    }
}
