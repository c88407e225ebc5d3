//! Which cases share a process. Pure.

use plan::Planned;

use super::naming;

/// An older GoogleTest holds each case against every pattern of the filter.
const MOST_CASES: usize = 1000;
/// Linux takes no argument above 128 KiB.
const MOST_BYTES: usize = 100_000;
/// A unit takes at most this part of one worker's share of what is left, so that the workers end together.
const PARTS_OF_A_SHARE: u64 = 4;

/// Cuts `tests` into units, which get smaller towards the end. A group is one unit.
pub fn units<'a>(tests: &[&'a Planned], workers: usize) -> Vec<Vec<&'a Planned>> {
    let weight = |test: &Planned| test.micros.max(1);
    let mut left: u64 = tests.iter().map(|test| weight(test)).sum();
    let parts = if workers > 1 { workers as u64 * PARTS_OF_A_SHARE } else { 1 };
    let mut units = Vec::new();
    for setup in tests.chunk_by(|a, b| a.setup == b.setup) {
        // A unit that has room, for each program: its place, and the weight that it may still take.
        let mut open = std::collections::HashMap::<&str, (usize, u64)>::new();
        for members in plan::units_of(setup.iter().copied(), |test| test.group.as_deref()) {
            let (first, own) = (members[0], members.iter().map(|test| weight(test)).sum::<u64>());
            let program = naming::parts(&first.id).0;
            match open.get_mut(program) {
                _ if is_alone(first) => units.push(members),
                Some((at, room)) if own <= *room && units[*at].len() < MOST_CASES => {
                    *room -= own;
                    units[*at].push(first);
                }
                _ => {
                    open.insert(program, (units.len(), (left / parts).saturating_sub(own)));
                    units.push(members);
                }
            }
            left -= own;
        }
    }
    units
}

/// A process has one seed; and it runs cases in an order of its own, which may not be a group's.
fn is_alone(test: &Planned) -> bool {
    test.seed.is_some() || test.group.is_some()
}

/// How many tests from the start of a unit's `rest` one process takes.
pub fn in_next_process(rest: &[&Planned]) -> usize {
    let mut bytes = 0;
    let fits = |test: &&&Planned| {
        bytes += test.id.len();
        !is_alone(test) && test.timeout_seconds == rest[0].timeout_seconds && bytes <= MOST_BYTES
    };
    rest.iter().take_while(fits).count().max(1)
}
