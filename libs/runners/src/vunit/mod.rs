//! VUnit, through `driver.py`, which loads and compiles the project once for a call, and forks for each simulation.

mod misfit;
mod outcome;
mod simulations;

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::Path;

use common::escape::shell;
use common::exchange::Exchange;
use common::{Error, Exit, Result, text};
use plan::Planned;
use plan::config::{Config, Source};
use plan::inventory::{self, Inventory};
use plan::rules::Feature;

use crate::runner::Runner;
use exec::Call;
use exec::RunContext;
use exec::Watching;
use exec::program::{Program, listing};

const PROGRAM: &[&str] = &["python3"];
const IMPORT_OF_PROTOCOL: &str =
    "from ..protocol import Link, Task, adopt_variables, is_watched, mark, start_again, tell\n";

pub struct Vunit;

impl Runner for Vunit {
    fn name(&self) -> &'static str {
        "vunit"
    }

    fn usual_program(&self) -> &'static [&'static str] {
        PROGRAM
    }

    fn collector(&self) -> Option<fn(&Source, &Config) -> Result<Inventory>> {
        Some(|source, config| collect(source, config.has_reuse()))
    }

    fn honours(&self) -> &'static [Feature] {
        Feature::ALL
    }

    fn takes_claims_while_running(&self) -> bool {
        true
    }

    fn watching(&self, program: &Program) -> Watching {
        program.watching_of_python()
    }

    /// A source is no input of the other tests only while a guard is there to compile it.
    fn premise(&self, stage: &plan::Stage) -> Option<(&'static str, String)> {
        let testbenches: BTreeSet<&str> = simulations::guards(stage).into_iter().map(testbench_of).collect();
        Some(("the list of testbenches", Vec::from_iter(testbenches).join("\n")))
    }

    fn run<'a>(&self, call: Call<'a, '_>, run: &mut dyn RunContext<'a>) -> Result<Exit> {
        let (exchange, args) = install("serve", &call.stage.recipe.source)?;
        simulations::run(call.program.with(&args), &exchange, call, run)
    }

    fn reproduce(&self, tests: &[&Planned], source: &Source, command: Option<&str>) -> Option<String> {
        let (script, options) = script_and_options(source);
        let start = format!("{} {}", command.unwrap_or(PROGRAM[0]), shell(script));
        let names = tests.iter().map(|test| pattern_for(test.test_id()));
        let words: String = names.chain(options.iter().cloned()).map(|word| format!(" {}", shell(&word))).collect();
        Some(match tests.first()?.seed {
            None => format!("{start}{words}"),
            // VUnit 4 refuses the option, and VUnit 5 needs it.
            Some(seed) => format!(
                "SHARDYARD_SEED={seed} {start}{words} $({start} --help | grep -q '^ *--seed ' && echo --seed={seed:016x})"
            ),
        })
    }
}

fn script_and_options(source: &Source) -> (&str, &[String]) {
    match source.targets.split_first() {
        Some((script, options)) if !script.starts_with('-') => (script, options),
        _ => ("run.py", &source.targets),
    }
}

/// A test's name begins with those of its library and its testbench.
fn testbench_of(name: &str) -> &str {
    name.match_indices('.').nth(1).map_or(name, |(at, _)| &name[..at])
}

/// The pattern of VUnit's command line that matches this name alone.
fn pattern_for(name: &str) -> String {
    name.chars().map(|it| if "[*?".contains(it) { format!("[{it}]") } else { it.to_string() }).collect()
}

/// Gives the driver's directory, and the arguments for Python.
fn install(mode: &str, source: &Source) -> Result<(Exchange, Vec<OsString>)> {
    let (script, options) = script_and_options(source);
    if !Path::new(script).is_file() {
        return Err(Error::bad_input(format!("VUnit's script {script:?} is not a file"))
            .hint("give the project's run.py first in `targets`, and then its options"));
    }
    let exchange = Exchange::here()?;
    let driver = exchange.write("driver.py", include_str!("driver.py").replace(IMPORT_OF_PROTOCOL, crate::PROTOCOL))?;
    exec::crew::pass_variables(exchange.dir(), &[])?;
    let args = [driver.into(), mode.into(), script.into()].into_iter().chain(options.iter().map(OsString::from));
    Ok((exchange, args.collect()))
}

fn collect(source: &Source, has_reuse: bool) -> Result<Inventory> {
    let (exchange, args) = install(if has_reuse { "define" } else { "list" }, source)?;
    listing("VUnit's listing", Program::of_source(source, PROGRAM).with(&args), &exchange, &[]).map_err(|error| {
        let lacks_vunit = error.message.contains("No module named 'vunit'");
        let error = if lacks_vunit { error.hint("set `command` to a Python that has vunit_hdl") } else { error };
        misfit::refusal(&exchange).unwrap_or(error)
    })?;
    let (list, script) = (exchange.path("inventory.jsonl"), script_and_options(source).0);
    if !list.exists() {
        return Err(Error::bad_input(format!("{script} ended without calling VUnit's main(), so there is no plan")));
    }
    let found = inventory::parse(&text::read("VUnit's listing", &list, inventory::LARGEST_FILE)?, "VUnit's listing")?;
    if found.tests.is_empty() {
        return Err(Error::bad_input(format!("{script} lists no tests"))
            .hint("a testbench needs the generic runner_cfg, and the options in `targets` must leave some test"));
    }
    Ok(found)
}

#[test]
fn a_pattern_has_no_wildcard_left() {
    assert_eq!(pattern_for("lib.tb.a[1] * b?"), "lib.tb.a[[]1] [*] b[?]");
}
