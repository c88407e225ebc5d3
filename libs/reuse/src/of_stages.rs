//! What `make` reuses: the records are asked about each test of the stages that have `reuse`.

use std::collections::BTreeMap;

use common::Result;
use plan::Request;
use plan::inventory::Test;
use plan::reuse::{Candidate, Off, Reuse};

use crate::planner::Planner;
use crate::records::Standing;

/// For [`Request::reuse`]. `lot` chooses the audit. A mistake in the inputs is an error also with `no_reuse`.
pub fn of_stages(request: &Request, no_reuse: bool, lot: u64) -> Result<BTreeMap<usize, Reuse>> {
    let (mut planner, mut all) = (None, BTreeMap::new());
    for (at, stage) in request.config.stages.iter().enumerate().filter(|&(at, _)| request.choice.planned[at]) {
        let Some(rules) = &stage.recipe.reuse else { continue };
        let planner = planner.get_or_insert_with(|| Planner::new(&request.history));
        let tests: Vec<&Test> = request.selection.taken[at].iter().map(|&at| &request.tests[at as usize]).collect();
        let standings = planner.standings(stage, &tests)?;
        if let Some(off) = no_reuse.then_some(Off::ByFlag).or((!planner.has_shared_root()).then_some(Off::NoRoot)) {
            if off == Off::NoRoot {
                log::warn!("{}: with no shared root nothing is reused; set SHARDYARD_ROOT", stage.recipe.name);
            }
            all.insert(at, Reuse::switched_off(off));
            continue;
        }
        let candidates = tests.iter().zip(&request.estimates[at]).zip(standings).map(|((test, &micros), standing)| {
            let pass = match standing {
                Standing::Reusable { build } => Ok(build.map_or("an unnamed build".to_owned(), |it| it.to_string())),
                Standing::MustRun { why } => Err(why),
            };
            Candidate { id: &test.id, group: test.traits().group.as_deref(), micros, seed: test.traits().seed, pass }
        });
        all.insert(at, Reuse::decide(plan::units_of(candidates, |it| it.group), rules.audit, lot));
    }
    Ok(all)
}
