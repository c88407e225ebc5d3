//! How much memory each test will use: what it declares, else its own peak, else the highest of its function's cases.

use std::collections::HashMap;

use plan::Stage;

use crate::times::History;
use reports::spelling::kin;

/// Gives the tests of a stage with `memory` what has been learned of them.
pub fn expect(history: &History, stage: &mut Stage) {
    if stage.recipe.rules.memory.is_none() {
        return;
    }
    let sections = history.fallbacks(&stage.recipe.history_section());
    let mut of_function = HashMap::new();
    for (id, bytes) in sections.iter().flat_map(|(_, times)| times.peaks()) {
        let highest = of_function.entry(kin(id)[0]).or_insert(bytes);
        *highest = bytes.max(*highest);
    }
    let peak_of = |id: &str| sections.iter().find_map(|(_, times)| times.tests.get(id)?.peaks.estimate());
    stage.step_memory = stage.recipe.step.as_ref().and_then(|_| peak_of(&stage.recipe.name));
    for test in stage.shards.iter_mut().flat_map(|shard| &mut shard.tests).filter(|test| test.memory.is_none()) {
        let id = test.test_id();
        test.memory = peak_of(id).or_else(|| of_function.get(kin(id)[0]).copied());
    }
}
