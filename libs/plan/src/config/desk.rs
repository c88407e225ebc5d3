//! The stages as `shard-plan test` runs them: on one machine, with all its cores.

use super::honoured::refusal;
use super::{Config, KnownRunner, Order, Shards, StageConfig};
use crate::rules::{Feature, ReuseRules};

impl Config {
    /// `workers` is the command line's. A stage's own `workers` may guard a board or its memory, so it is a limit.
    pub fn suit_to_a_desk(&mut self, workers: Option<u32>, cores: u32, runners: &[KnownRunner]) {
        for at in 0..self.stages.len() {
            let mut stage = self.stages[at].clone();
            let can = |feature| refusal(&self.stages[at], feature, runners).is_none();
            let rules = stage.may_reuse.take().filter(|_| can(Feature::Reuse));
            // Whoever has asked for reuse has also said which files matter.
            let is_needed = self.stages.iter().any(|other| other.recipe.needs.contains(&stage.recipe.name));
            let keeps_files = is_needed && stage.recipe.reuse.is_none();
            stage.recipe.reuse =
                rules.map(|rules| ReuseRules { audit: 0.0, keeps_files, ..rules }).or(stage.recipe.reuse);
            if can(Feature::Order) {
                stage.recipe.order = Order::Risk;
            }
            let own = stage.recipe.workers;
            if stage.recipe.step.is_none() || stage.recipe.rules.seeds.is_some() {
                // Files that count as a whole, such as coverage, may be right only from one process.
                let has_limit =
                    stage.key_lines.iter().any(|(key, _)| *key == "workers") || stage.recipe.leaves_output();
                stage.recipe.workers = workers.unwrap_or(if has_limit { own.min(cores) } else { cores });
            }
            if self.unclear_report(&stage).is_some() {
                stage.recipe.workers = own;
            }
            self.stages[at] = StageConfig { shards: Some(Shards::Fixed(1)), ..stage };
        }
    }
}

impl StageConfig {
    /// For a runner that runs one test at a time: a shard for each worker.
    pub fn trade_workers_for_shards(&mut self) {
        self.shards = Some(Shards::Fixed(std::mem::replace(&mut self.recipe.workers, 1)));
    }
}
