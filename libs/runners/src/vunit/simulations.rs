//! The driver as a crew. It compiles once, and forks the workers, which fork for each simulation.

use std::cell::Cell;
use std::process::Stdio;

use common::exchange::Exchange;
use common::{Exit, Result};
use exec::crew::{self, Answer, Crew, CrewHandler};
use exec::relay::Relay;
use exec::watch::Watch;
use exec::{Call, RunContext};
use plan::Planned;
use results::Outcome;
use results::journal::{Doubt, Finished, JournalEntry};
use results::ledger::describe;
use sys::child::Spec;

use super::{misfit, outcome};

pub fn run<'a>(driver: Spec, exchange: &Exchange, call: Call<'a, '_>, run: &mut dyn RunContext<'a>) -> Result<Exit> {
    let paths = run.paths(call.tests)?;
    crew::equip(exchange.dir(), &run.variables(&paths))?;
    let watch = Watch::of_call(exchange.dir(), call, Vec::new(), run)?;
    if watch.is_some() {
        exchange.write("guards.json", serde_json::json!(guards(call.stage)).to_string())?;
    }
    let driver = Watch::around(watch.as_ref(), run.with_run_environment(driver, &paths)).stdin(Stdio::null());
    let (driver, relay) = Relay::capturing(driver, Default::default())?;
    let handler = Simulations { has_failure: Cell::new(false) };
    let ending = Crew { dir: exchange.dir(), workers: call.workers(), may_claim: true, handler: &handler }
        .run(driver, watch, call, run)?;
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

/// The tests that make the build red if a source of theirs does not compile. Only such a source may count for them alone.
/// None, unless the plan knows every test's sources.
pub fn guards(stage: &plan::Stage) -> Vec<&str> {
    let tests = || stage.shards.iter().flat_map(|shard| &shard.tests);
    let are_defined = tests().all(|test| test.depends().definition.is_some());
    tests().filter(|test| are_defined && !stage.excusable.contains_key(&test.id)).map(Planned::test_id).collect()
}

struct Simulations {
    has_failure: Cell<bool>,
}

/// The listing names a group after its simulation, whose name begins each of its tests'. A seed adds `#N` to both.
fn simulation_of(test: &Planned) -> Option<&str> {
    let group = test.group.as_deref()?;
    let simulation = group.strip_suffix(&test.id[test.test_id().len()..])?;
    test.id.strip_prefix(simulation)?.starts_with('.').then_some(group)
}

impl CrewHandler for Simulations {
    fn tests_in_next_task(&self, rest_of_unit: &[&Planned]) -> usize {
        let first = simulation_of(rest_of_unit[0]);
        rest_of_unit.iter().take_while(|test| first.is_some() && simulation_of(test) == first).count()
    }

    fn results(&self, tests: &[&Planned], answer: Answer) -> Vec<Finished> {
        let Answer { mut result, output, has_overrun, more } = answer;
        if let Some((output, _)) = output {
            let ending = if has_overrun { result.message.clone() } else { describe(Exit::Done) };
            (result.detail, result.fingerprint) = (output.text(), Some(output.fingerprint(&ending)));
        }
        result.doubt = has_overrun.then_some(Doubt::OtherCauses);
        let simulation = serde_json::from_value(more.into()).ok().filter(|_| !has_overrun);
        let results = outcome::of_simulation(tests, &result, simulation.as_ref());
        self.has_failure.set(self.has_failure.get() || results.iter().any(|it| it.outcome == Outcome::Failed));
        results
    }
}
