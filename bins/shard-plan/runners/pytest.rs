//! pytest, through the plug-in. Everything travels in files below the working directory, and in two arguments.

use std::ffi::OsString;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

use common::{Error, Exit, IoContext, Result, text};
use plan::Planned;
use plan::config::Source;
use plan::inventory::{self, Inventory};
use serde::Deserialize;
use serde_json::json;
use timing::Outcome;
use timing::results::{self, Entry};

use super::exchange::{Exchange, Tail};
use super::program::{Program, listing};
use crate::execute::Execution;

pub const PLUGIN: &str = include_str!("plugin.py");
const NO_TESTS: u8 = 5;
const OUR_FLAG: &str = "--shardyard-planned";
const WRAPPERS: &str = "`command` must pass its arguments on to pytest, and start it in this working directory";

/// A worker has run out, having read this many batches.
#[derive(Deserialize)]
struct Hunger {
    want: usize,
}

/// The directory from which pytest looks for its configuration. Ours is one more path, and must not move it.
fn common_ancestor(targets: &[String]) -> PathBuf {
    let paths = targets.iter().filter(|target| !target.starts_with('-'));
    let paths =
        paths.map(|target| Path::new(target.split("::").next().unwrap_or_default())).filter(|path| path.exists());
    let dirs = paths.map(|path| if path.is_dir() { path } else { path.parent().unwrap_or(path) }.to_owned());
    let shared = |a: PathBuf, b: PathBuf| a.iter().zip(&b).take_while(|(a, b)| a == b).map(|(part, _)| part).collect();
    dirs.reduce(shared).filter(|dir| dir.parent().is_some()).unwrap_or_default()
}

fn install(targets: &[String]) -> Result<(Exchange, Vec<OsString>)> {
    let exchange = Exchange::below(&common_ancestor(targets)).or_else(|_| Exchange::here())?;
    exchange.write("__init__.py", "")?;
    exchange.write("conftest.py", PLUGIN)?;
    // If root made this in a container, we could not empty it.
    std::fs::create_dir(exchange.path("__pycache__")).on("create", exchange.dir())?;
    let ours = [OUR_FLAG.into(), exchange.dir().into()];
    Ok((exchange, ours.into_iter().chain(targets.iter().map(OsString::from)).collect()))
}

pub fn collect(source: &Source) -> Result<Inventory> {
    let (exchange, mut args) = install(&source.targets)?;
    // The plug-in resolves this before a test module can change the working directory.
    let list = exchange.path("inventory.jsonl");
    exchange.write("shardyard-job.json", json!({ "inventory": list }).to_string())?;
    args.insert(0, "-qq".into());
    listing("pytest's collection", Program::of_source(source).with(&args), &exchange, &[NO_TESTS])
        .map_err(|error| if error.message.contains(OUR_FLAG) { error.hint(WRAPPERS) } else { error })?;
    if sys::dir::open_fresh(&list).on("read", &list)?.is_none() {
        return Err(Error::bad_input("pytest ended without listing its tests, so there is no plan").hint(WRAPPERS));
    }
    inventory::parse(&text::read("pytest's inventory", &list, inventory::LARGEST_FILE)?, "pytest's inventory")
}

pub fn call<'a>(run: &mut Execution<'a, '_>, tests: &[&'a Planned]) -> Result<Exit> {
    let stage = run.task.stage;
    let (exchange, args) = install(&stage.recipe.source.targets)?;
    let candidates = run.supply.candidates();
    let ids: Vec<&str> = tests.iter().chain(&candidates).map(|test| &*test.id).collect();
    let units = plan::units_of(tests, |test| test.group.as_deref()).len();
    let workers = run.workers().min(units + candidates.len());
    exchange.write(
        "shardyard-job.json",
        json!({ "tests": ids, "workers": workers, "by_file": !stage.collected }).to_string(),
    )?;

    let batches = exchange.write("batches.jsonl", "")?;
    let send = |tests: &[&Planned]| {
        let batch: Vec<_> = tests.iter().map(|test| (&test.id, &test.group)).collect();
        let line = format!("{}\n", json!(Some(batch).filter(|batch| !batch.is_empty())));
        let file = std::fs::OpenOptions::new().append(true).open(&batches);
        file.and_then(|mut file| file.write_all(line.as_bytes())).on("write", &batches)
    };
    send(tests)?;
    if candidates.is_empty() {
        send(&[])?;
    }

    let (paths, events) = (run.paths(tests)?, exchange.path("events.jsonl"));
    run.lend_journal(&events)?;
    let (mut events, mut sent) = (Tail::new(events), 1);
    // A free worker waits for us only where there may be another claim.
    let pause = Duration::from_millis(if candidates.is_empty() { 50 } else { 10 });
    let exit = run.supervise(run.dress(run.program.with(&args), &paths), pause, |run| {
        let lines = events.read();
        let is_stopped = run.is_stopped();
        // What fails while it is being stopped fails because of that.
        let counts = |entry: &Entry| {
            !is_stopped
                || entry.finished().is_some_and(|it| it.outcome != Outcome::Failed)
                || matches!(entry, Entry::Start(_))
        };
        run.record(results::entries(&lines).filter(counts));
        let hungers = lines.split(|&byte| byte == b'\n').filter(|line| line.starts_with(b"{\"want\""));
        let idle =
            hungers.filter(|line| serde_json::from_slice::<Hunger>(line).is_ok_and(|it| it.want == sent)).count();
        if idle > 0 {
            sent += 1;
            send(&run.more(idle)?)?;
        }
        Ok(())
    })?;
    // Every module may have skipped itself. A test with no result is noticed all the same.
    Ok(if exit.code() == NO_TESTS { Exit::Done } else { exit })
}
