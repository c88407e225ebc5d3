//! One watcher follows ctest, and knows each test's processes by the command with which ctest starts them.

use std::collections::{HashMap, HashSet};

use common::Result;
use common::exchange::Exchange;
use exec::watch::Watch;
use exec::{Call, RunContext};
use plan::Planned;

use super::listing::Described;

/// `described` is what ctest will run. A fixture that it has added to the call's tests counts for them all.
pub fn begin<'a>(
    described: &[Described],
    exchange: &Exchange,
    call: Call<'a, '_>,
    run: &mut dyn RunContext<'a>,
) -> Result<Option<Watch<'a>>> {
    let tests: HashMap<&str, &Planned> = call.tests.iter().map(|&test| (&*test.id, test)).collect();
    let (own, added): (Vec<_>, Vec<_>) = described.iter().partition(|it| tests.contains_key(&*it.name));
    let added: HashSet<&Vec<String>> = added.iter().map(|it| &it.command).collect();
    let commands =
        common::distinct(own.iter().map(|it| &it.command).filter(|it| !it.is_empty() && !added.contains(it)));
    let numbers: HashMap<&Vec<String>, usize> = commands.iter().copied().zip(0..).collect();
    let mut watch = Watch::of_call(exchange.dir(), call, commands.into_iter().cloned().collect(), run)?;
    if let Some(watch) = &mut watch {
        own.iter().for_each(|it| watch.assign(numbers.get(&it.command).copied(), &[tests[&*it.name]], run));
    }
    Ok(watch)
}
