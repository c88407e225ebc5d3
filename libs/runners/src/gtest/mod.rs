//! GoogleTest. A process runs several cases of one program. If it dies in one, another takes the rest.

mod batches;
mod brief;
mod naming;
mod report;
mod transcript;

use std::collections::HashSet;
use std::ffi::OsString;
use std::path::Path;

use common::escape::shell;
use common::exchange::Exchange;
use common::{Error, Exit, IoContext, Result};
use plan::Planned;
use plan::config::{Config, Source};
use plan::inventory::{Inventory, Test, Traits};
use plan::rules::{Feature, TestRules};
use sys::child::Spec;

use self::transcript::Transcript;
use crate::runner::Runner;
use exec::Call;
use exec::RunContext;
use exec::follower::Follower;
use exec::limits::Limits;
use exec::patterns::Patterns;
use exec::pool::{self, Process, ProcessHandler};
use exec::program::{Program, listing};

/// With no `command` around it, a test program is started by itself.
const NO_WRAPPER: &[&str] = &["env"];
/// Variables, since an older GoogleTest runs nothing if it gets a flag that it does not know.
const SETTINGS: [(&str, &str); 3] = [("GTEST_COLOR", "no"), ("GTEST_BRIEF", "0"), ("GTEST_FAIL_FAST", "0")];

pub struct Gtest;

impl Runner for Gtest {
    fn name(&self) -> &'static str {
        "gtest"
    }

    fn usual_program(&self) -> &'static [&'static str] {
        NO_WRAPPER
    }

    fn collector(&self) -> Option<fn(&Source, &Config) -> Result<Inventory>> {
        Some(|source, _| collect(source))
    }

    fn honours(&self) -> &'static [Feature] {
        &[
            Feature::TestTimeout,
            Feature::SilenceTimeout,
            Feature::Patterns,
            Feature::Seeds,
            Feature::Reuse,
            Feature::Memory,
        ]
    }

    fn takes_claims_while_running(&self) -> bool {
        true
    }

    fn run<'a>(&self, call: Call<'a, '_>, run: &mut dyn RunContext<'a>) -> Result<Exit> {
        pool::run(&Programs { has_memory: run.memory().budget.is_some() }, call, run)
    }

    fn reproduce(&self, tests: &[&Planned], _: &Source, command: Option<&str>) -> Option<String> {
        let one = |test: &&Planned| {
            let words = words(&[test]).iter().map(|word| shell(word).into_owned()).collect::<Vec<_>>().join(" ");
            let text = command.map_or_else(|| words.clone(), |command| format!("{command} {words}"));
            match test.seed {
                Some(seed) if command.is_some() => format!("SHARDYARD_SEED={seed} sh -c {}", shell(&text)),
                Some(seed) => format!("SHARDYARD_SEED={seed} {text}"),
                None => text,
            }
        };
        Some(tests.iter().map(one).collect::<Vec<_>>().join(" && "))
    }
}

struct Programs {
    /// Each case then has a process of its own, so that its peak is known.
    has_memory: bool,
}

impl ProcessHandler for Programs {
    fn units<'a>(&self, tests: &[&'a Planned], workers: usize) -> Vec<Vec<&'a Planned>> {
        match self.has_memory {
            true => plan::units_of(tests.iter().copied(), |test| test.group.as_deref()),
            false => batches::units(tests, workers),
        }
    }

    fn tests_in_next_process(&self, rest_of_unit: &[&Planned]) -> usize {
        batches::in_next_process(rest_of_unit)
    }

    fn limits(&self, rules: &TestRules, process: &Process) -> Limits {
        Limits::of(rules, &process.tests[..1])
    }

    fn patterns(&self, rules: &TestRules) -> Result<Patterns> {
        Patterns::of(rules)
    }

    fn command(&self, call: Call, process: &Process) -> Result<Spec> {
        let mut words = words(&process.tests);
        words.extend(brief::flag(naming::parts(process.tests[0].test_id()).0));
        let request = std::env::var_os(report::VARIABLE).is_none().then(|| process.results.join(report::FILE));
        Ok(command(call.program, &words).envs(request.map(|file| (report::VARIABLE, report::request(&file)))))
    }

    fn follower(&self, process: &Process, patterns: &Patterns) -> Option<Box<dyn Follower>> {
        let program = naming::parts(process.tests[0].test_id()).0;
        let cases = process.tests.iter().map(|test| (&*test.id, naming::parts(test.test_id()).1));
        Some(Box::new(Transcript::new(
            program,
            cases,
            patterns.clone(),
            process.worker,
            process.results.join(report::FILE),
        )))
    }
}

/// The program and the arguments that run `tests`.
fn words(tests: &[&Planned]) -> Vec<String> {
    let filter = naming::filter(tests.iter().map(|test| naming::parts(test.test_id()).1));
    let mut words = vec![naming::path(naming::parts(tests[0].test_id()).0), filter];
    // Before 1.12, `UnitTest::random_seed` is 0 unless the cases are shuffled.
    words.extend(
        tests[0].seed.iter().flat_map(|seed| ["--gtest_shuffle".into(), format!("--gtest_random_seed={seed}")]),
    );
    words
}

fn command(wrapper: &Program, words: &[String]) -> Spec {
    let spec = match wrapper {
        Program::Usual(_) => Spec::new(&words[0]).args(&words[1..]),
        _ => wrapper.with(&words.iter().map(OsString::from).collect::<Vec<_>>()),
    };
    spec.envs(SETTINGS).env_remove("GTEST_TOTAL_SHARDS").env_remove("GTEST_SHARD_INDEX")
}

fn collect(source: &Source) -> Result<Inventory> {
    const REMEDY: &str = "build the GoogleTest programs, and name them in `targets`";
    if source.targets.is_empty() {
        return Err(Error::bad_input("the runner gtest has no test programs").hint(REMEDY));
    }
    let (wrapper, exchange) = (Program::of_source(source, NO_WRAPPER), Exchange::here()?);
    let (mut tests, mut ids) = (Vec::new(), HashSet::new());
    let file = std::path::absolute(exchange.path(report::FILE)).on("find", exchange.dir())?;
    for program in &source.targets {
        if program.contains(naming::SEPARATOR) {
            return Err(
                Error::bad_input(format!("the test program {program:?} has `::` in its path")).hint("rename it")
            );
        }
        if source.command.is_none() && !Path::new(program).is_file() {
            return Err(Error::bad_input(format!("the test program {program:?} is missing")).hint(REMEDY));
        }
        let spec = command(&wrapper, &[naming::path(program), "--gtest_list_tests".to_owned()]);
        let spec = spec.env(report::VARIABLE, report::request(&file));
        let printed = listing(&format!("the listing of {program}"), spec, &exchange, &[])?;
        let cases = match report::take(&file) {
            Some(cases) => cases.into_iter().filter_map(|case| case.name).collect(),
            None => naming::listed_cases(&printed),
        };
        if cases.is_empty() {
            return Err(Error::bad_input(format!("the test program {program:?} lists no cases")).hint(REMEDY));
        }
        let traits = Traits { tags: program.rsplit('/').take(1).map(str::to_owned).collect(), ..Traits::default() };
        let new = cases.iter().map(|case| naming::id(program, case)).filter(|id| ids.insert(id.clone()));
        tests.extend(new.map(|id| Test::new(&id, traits.clone())));
    }
    Ok(Inventory { tests, ..Inventory::default() })
}
