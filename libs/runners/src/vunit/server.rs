//! The driver as a server. For each simulation the worker pool runs a small client, which asks for it and passes its
//! output on. So the pool's timeouts and patterns apply, and the server kills a simulation whose client is stopped.

use std::cell::Cell;
use std::fs::{self, OpenOptions};
use std::io::Write;
use std::process::Stdio;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use common::{Error, Exit, IoContext, Result};
use plan::Planned;
use plan::rules::TestRules;
use results::Outcome;
use results::journal::{Finished, JournalEntry};
use results::ledger::describe;
use serde_json::json;
use sys::child::{Child, Spec};

use super::{misfit, outcome};
use exec::Call;
use exec::RunContext;
use exec::exchange::Exchange;
use exec::patterns::{Matcher, Patterns};
use exec::pool::{self, Ended, Process, ProcessHandler};
use exec::process::halt;
use exec::relay::Relay;
use reuse::listed::{self, Paths};

const PAUSE: Duration = Duration::from_millis(10);
/// `$1` is the directory of the pipes, and `$2` the request's number.
const CLIENT: &str = r#"mkfifo "$1/$2" && echo "$2" >"$1/requests" && exec cat "$1/$2""#;

pub fn run_tests<'a>(
    driver: Spec,
    exchange: &Exchange,
    call: Call<'a, '_>,
    run: &mut dyn RunContext<'a>,
) -> Result<Exit> {
    let pipes = exchange.path("pipes");
    fs::create_dir(&pipes).on("create", &pipes)?;
    let (program, paths) = (driver.program().to_owned(), run.paths(&[])?);
    let (driver, relay) =
        Relay::capturing(run.with_run_environment(driver, &paths).stdin(Stdio::null()), Matcher::default())?;
    let mut server = driver.spawn().map_err(|why| Error::spawn(program, why))?;
    if let Some(exit) = wait_for_end(&mut server, run, || exchange.path("ready").exists()) {
        let output = relay.finish(|| run.is_stopped());
        if run.is_stopped() || run.was_stopped(exit, server.is_lost()) {
            return Ok(exit);
        }
        if let Some(refusal) = misfit::refusal(exchange) {
            return Err(refusal);
        }
        let (message, detail) = outcome::failure_to_start(exit, &output.text());
        let fingerprint = Some(output.fingerprint(&describe(exit)));
        let failed = |test: &&Planned| Finished {
            detail: detail.clone(),
            fingerprint: fingerprint.clone(),
            ..Finished::failed(&test.id, &message)
        };
        run.record(call.tests.iter().map(failed).map(JournalEntry::Result).collect());
        return Ok(Exit::No);
    }

    let (server_exit, is_pool_done) = (OnceLock::new(), AtomicBool::new(false));
    let status = std::thread::scope(|scope| {
        scope.spawn(|| release_clients_if_server_ends(&mut server, exchange, &server_exit, &is_pool_done));
        let clients = Clients {
            exchange,
            server_exit: &server_exit,
            requests: Cell::new(0),
            request_of_worker: vec![Cell::new(0); call.workers()],
        };
        let status = pool::run(&clients, call, run);
        is_pool_done.store(true, Ordering::Relaxed);
        status
    })?;

    // Opened for reading too, a pipe does not wait for a reader.
    let requests = pipes.join("requests");
    let pipe = OpenOptions::new().read(true).write(true).open(&requests);
    if !run.is_stopped() {
        pipe.and_then(|mut pipe| pipe.write_all(b"end\n")).on("write", &requests)?;
    }
    let exit = server_exit.get().copied().or_else(|| wait_for_end(&mut server, run, || false));
    relay.finish(|| run.is_stopped());
    Ok(exit.filter(|_| status == Exit::Done && !run.is_stopped()).unwrap_or(status))
}

/// Gives the server's status, unless `is_enough` holds before it ends. Stops it if the run must stop.
fn wait_for_end(server: &mut Child, run: &mut dyn RunContext, is_enough: impl Fn() -> bool) -> Option<Exit> {
    while !is_enough() {
        if let Some(status) = server.wait_for(PAUSE).or_else(|| run.must_stop().map(|stop| halt(server, &stop))) {
            return Some(status.into());
        }
    }
    None
}

/// A client would wait for ever for a dead server to open its pipe.
fn release_clients_if_server_ends(
    server: &mut Child,
    exchange: &Exchange,
    exit: &OnceLock<Exit>,
    is_done: &AtomicBool,
) {
    while !is_done.load(Ordering::Relaxed) {
        if exit.get().is_some() {
            let pipes = exchange.path("pipes");
            for name in sys::dir::list(&pipes).unwrap_or_default() {
                let _ = OpenOptions::new().read(true).write(true).open(pipes.join(name));
            }
            std::thread::sleep(PAUSE);
        } else if let Some(status) = server.wait_for(5 * PAUSE) {
            exit.get_or_init(|| status.into());
        }
    }
}

struct Clients<'e> {
    exchange: &'e Exchange,
    server_exit: &'e OnceLock<Exit>,
    requests: Cell<usize>,
    request_of_worker: Vec<Cell<usize>>,
}

/// The listing names a group after its simulation, whose name begins each of its tests'. A seed adds `#N` to both.
fn simulation_of(test: &Planned) -> Option<&str> {
    let group = test.group.as_deref()?;
    let simulation = group.strip_suffix(&test.id[test.test_id().len()..])?;
    test.id.strip_prefix(simulation)?.starts_with('.').then_some(group)
}

impl ProcessHandler for Clients<'_> {
    fn units<'a>(&self, tests: &[&'a Planned], _workers: usize) -> Vec<Vec<&'a Planned>> {
        plan::units_of(tests.iter().copied(), |test| test.group.as_deref())
    }

    fn tests_in_next_process(&self, rest_of_unit: &[&Planned]) -> usize {
        let first = simulation_of(rest_of_unit[0]);
        rest_of_unit.iter().take_while(|test| first.is_some() && simulation_of(test) == first).count()
    }

    fn patterns(&self, rules: &TestRules) -> Result<Patterns> {
        Patterns::of(rules)
    }

    fn command(&self, _call: Call, process: &Process) -> Result<Spec> {
        if let Some(&exit) = self.server_exit.get() {
            return Err(Error::new(Exit::Unavailable, format!("VUnit {} with tests still to run", describe(exit))));
        }
        let (number, first) = (self.requests.get() + 1, process.tests[0]);
        self.requests.set(number);
        self.request_of_worker[process.worker].set(number);
        let mut environment = json!({
            "SHARDYARD_TEST": first.test_id(),
            "SHARDYARD_RESULTS": process.results.to_string_lossy(),
            "SHARDYARD_WORKER": process.worker.to_string(),
            "SHARDYARD_SETUP": first.setup.as_deref().unwrap_or_default(),
        });
        if let Some(seed) = first.seed {
            environment["SHARDYARD_SEED"] = seed.to_string().into();
        }
        if let Some(path) = &process.deps {
            environment[listed::VARIABLE] = path.to_string_lossy().into();
        }
        let tests: Vec<&str> = process.tests.iter().map(|test| test.test_id()).collect();
        let request = json!({ "tests": tests, "environment": environment });
        self.exchange.write(&format!("{number}.request"), request.to_string())?;
        Ok(Spec::shell(CLIENT).arg("sh").arg(self.exchange.path("pipes")).arg(number.to_string()))
    }

    /// The sources are among the plan's known inputs.
    fn read_by(&self, _: Call, process: &Process) -> Paths {
        if process.tests.iter().any(|test| test.depends().known_inputs.is_empty()) {
            return Err("the plan lacks its sources; let the runner vunit list the tests".to_owned());
        }
        Ok(Vec::new())
    }

    fn record(&self, process: &Process, ended: &Ended, run: &mut dyn RunContext) -> Result<bool> {
        let request = self.request_of_worker[process.worker].get();
        let result = fs::read(self.exchange.path(&format!("{request}.result"))).ok();
        let result = result.and_then(|bytes| serde_json::from_slice(&bytes).ok());
        let of_client = ended.result_by_exit_status(&process.tests[0].id);
        let results = outcome::of_simulation(&process.tests, &of_client, result.as_ref());
        let is_good = results.iter().all(|it| it.outcome != Outcome::Failed);
        run.record(results.into_iter().map(JournalEntry::Result).collect());
        Ok(is_good)
    }
}
