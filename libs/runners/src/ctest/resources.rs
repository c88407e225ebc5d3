//! Keeps the ctests of one machine from handing out the same device. Each takes all of its resource specification for
//! its own, so only one at a time may run tests that ask for a type of resource.

use std::collections::{BTreeSet, HashSet};
use std::time::Duration;

use common::Result;
use lease::{Held, Lock, Wait};
use plan::Planned;

use super::listing::Described;
use exec::RunContext;

/// Not `TMPDIR`, of which each job may have its own.
const LOCKS: &str = "/tmp";
const PAUSE: Duration = Duration::from_millis(100);

pub fn types(tests: &[Described]) -> BTreeSet<&str> {
    tests.iter().flat_map(Described::resource_types).collect()
}

/// The locks of all `types`, or of none if one is taken.
pub fn try_to_take(types: &BTreeSet<&str>) -> Result<Option<Vec<Held>>> {
    let mut held = Vec::new();
    for name in types {
        let lock = Lock::at(format!("{LOCKS}/shardyard-ctest-{name}")).named(format!("ctest's resource {name}"));
        let Ok(one) = lock.acquire(Wait::No)? else { return Ok(None) };
        held.push(one);
    }
    Ok(Some(held))
}

/// `None` if the run must stop first.
pub fn wait_for(types: &BTreeSet<&str>, run: &mut dyn RunContext) -> Result<Option<Vec<Held>>> {
    let names = Vec::from_iter(types.iter().copied()).join(", ");
    log::info!("waiting for another shard on this machine, whose ctest has the resources of: {names}");
    while run.must_stop().is_none() {
        if let Some(held) = try_to_take(types)? {
            return Ok(Some(held));
        }
        std::thread::sleep(PAUSE);
    }
    Ok(None)
}

/// Parts `tests` into those that need no resource and the rest, with each group whole. `described` has them, and the
/// fixtures that ctest adds.
pub fn free_and_needy<'a>(tests: &[&'a Planned], described: &[Described]) -> [Vec<&'a Planned>; 2] {
    let asks = |test: &Described| test.resource_types().next().is_some();
    let has_needy_fixture = described.iter().any(|test| test.is_of_a_fixture() && asks(test));
    let is_needy =
        |test: &&Described| asks(test) || (has_needy_fixture && test.list("FIXTURES_REQUIRED").next().is_some());
    let needy: HashSet<&str> = described.iter().filter(is_needy).map(|test| &*test.name).collect();
    let mut parts = [Vec::new(), Vec::new()];
    for unit in plan::units_of(tests.iter().copied(), |test| test.group.as_deref()) {
        parts[usize::from(unit.iter().any(|test| needy.contains(&*test.id)))].extend(unit);
    }
    parts
}
