//! From stages to the jobs that run them, before any CI system's words.

use std::collections::{BTreeSet, HashSet};

use common::names::Name;
use plan::config::{self, Recipe};

/// For a stage's `cleanup`, and what a job does before and after shard-plan.
const SPARE_MINUTES: u64 = 15;
/// Azure's limit on an id is 100.
const LONGEST_ID: usize = 80;

/// A stage, as a plan or the configuration has it.
pub struct JobStage<'a> {
    pub recipe: &'a Recipe,
    /// Whether the command line asks for it.
    pub is_shown: bool,
    /// Those with something to run; `None` while their number is open.
    pub shards: Option<Vec<Shard>>,
}

pub struct Shard {
    pub name: String,
    pub load: Option<Load>,
}

/// What a plan says of a shard.
#[derive(Clone, Copy)]
pub struct Load {
    pub tests: usize,
    pub seconds: f64,
}

pub struct Job {
    /// For people. An agent's has a space in it, so it is no shard's.
    pub name: String,
    /// Letters, digits and `_`, and no other job's or group's.
    pub id: String,
    pub shard: Option<String>,
    pub command: String,
    pub load: Option<Load>,
}

/// Jobs that start together, on one kind of machine: a stage's shards, or the agents of one or more stages.
pub struct Group<'a> {
    pub name: String,
    pub id: String,
    /// They agree in platform and label.
    pub stages: Vec<&'a Recipe>,
    /// Places of earlier groups.
    pub needs: Vec<usize>,
    pub jobs: Vec<Job>,
    /// A time limit for the CI system that does not cut a stage's own `timeout` short.
    pub minutes: Option<u64>,
}

impl<'a> Group<'a> {
    pub fn platform(&self) -> &'a Name {
        &self.stages[0].platform
    }

    /// Whether its jobs run however their needs have ended. Its stages agree in that.
    pub fn is_always(&self) -> bool {
        self.stages[0].always
    }

    /// Whether its jobs read their needs' results.
    pub fn gathers(&self) -> bool {
        self.stages.iter().any(|stage| stage.gathers())
    }

    pub fn label(&self) -> Option<&'a str> {
        self.stages[0].agent.as_deref()
    }
}

/// The job that gives a platform its own status, and publishes its reports.
pub struct ReportJob<'a> {
    pub name: String,
    pub id: String,
    pub platform: &'a Name,
    /// The platform's groups.
    pub needs: Vec<usize>,
}

impl ReportJob<'_> {
    /// What `timing-merge report --save` fills, in the working directory; also the name of its artifact.
    pub fn dir(&self) -> String {
        format!("shardyard-{}", self.id)
    }
}

pub struct Jobs<'a> {
    /// Each after those that it needs.
    pub groups: Vec<Group<'a>>,
    pub reports: Vec<ReportJob<'a>>,
}

/// Stages that share their jobs.
struct Pool {
    stages: Vec<usize>,
    needs: BTreeSet<usize>,
    /// Whether its jobs are agents, which other stages may join.
    is_open: bool,
}

/// With `agents`, each pool of test stages gets that many. `flag` follows `run` and `work` in every command.
pub fn arrange<'a>(stages: &[JobStage<'a>], agents: Option<u32>, flag: &str) -> Jobs<'a> {
    let mut ids = Ids::default();
    let mut group_of = vec![0; stages.len()];
    let mut groups = Vec::new();
    for pool in pools(stages, agents.is_some()) {
        pool.stages.iter().for_each(|&at| group_of[at] = groups.len());
        let own: Vec<&JobStage> = pool.stages.iter().map(|&at| &stages[at]).collect();
        let names: Vec<&str> = own.iter().map(|stage| &*stage.recipe.name).collect();
        let name = if names.len() <= 3 { names.join("+") } else { format!("{}+{} more", names[0], names.len() - 1) };
        let fixed = own[0].shards.as_ref().filter(|_| agents.is_none() || own[0].recipe.step.is_some());
        let jobs = match fixed {
            Some(shards) => shards.iter().map(|shard| shard_job(shard, flag, &mut ids)).collect(),
            None => agent_jobs(&name, &own, agents.unwrap_or(1), flag, &mut ids),
        };
        groups.push(Group {
            id: ids.next(&format!("stage_{name}")),
            name,
            stages: own.iter().map(|stage| stage.recipe).collect(),
            needs: pool.needs.iter().map(|&need| group_of[need]).collect(),
            jobs,
            minutes: minutes(&own, fixed.is_some()),
        });
    }
    let platforms = config::distinct(stages.iter().filter(|it| it.is_shown).map(|it| &it.recipe.platform));
    let report = |platform: &'a Name| ReportJob {
        name: format!("report {platform}"),
        id: ids.next(&format!("report_{platform}")),
        platform,
        needs: (0..groups.len()).filter(|&at| groups[at].platform() == platform).collect(),
    };
    Jobs { reports: platforms.into_iter().map(report).collect(), groups }
}

/// The stages that have jobs, in order of their needs. One with no job hands its own needs to those that need it,
/// and so does one with `always`, which passes their failure on.
fn pools(stages: &[JobStage], with_agents: bool) -> Vec<Pool> {
    let recipes: Vec<&Recipe> = stages.iter().map(|stage| stage.recipe).collect();
    let has_jobs = |at: usize| stages[at].is_shown && stages[at].shards.as_ref().is_none_or(|it| !it.is_empty());
    // Plans that were made from different configurations can need each other; a need that points ahead is dropped.
    let order = config::all_in_order_of_needs(&recipes);
    let mut needs = vec![BTreeSet::new(); stages.len()];
    for (done, &at) in order.iter().enumerate() {
        for &need in order[..done].iter().filter(|&&need| recipes[at].needs.contains(&recipes[need].name)) {
            let inherited = if has_jobs(need) && !recipes[need].always { BTreeSet::new() } else { needs[need].clone() };
            needs[at].extend(inherited.into_iter().chain(has_jobs(need).then_some(need)));
        }
    }
    let mut pools: Vec<Pool> = Vec::new();
    for at in order.into_iter().filter(|&at| has_jobs(at)) {
        // A stage that is needed keeps its own agents: a failure beside it must not stop the stages after it.
        let is_open = with_agents && recipes[at].step.is_none() && !needs.iter().any(|needs| needs.contains(&at));
        let place = |at: usize| (&recipes[at].platform, &recipes[at].agent, recipes[at].always);
        let suits = |pool: &&mut Pool| pool.is_open && pool.needs == needs[at] && place(pool.stages[0]) == place(at);
        match pools.iter_mut().find(suits).filter(|_| is_open) {
            Some(pool) => pool.stages.push(at),
            None => pools.push(Pool { stages: vec![at], needs: needs[at].clone(), is_open }),
        }
    }
    pools
}

fn shard_job(Shard { name, load }: &Shard, flag: &str, ids: &mut Ids) -> Job {
    let command = format!("shard-plan run{flag} {name}");
    Job { name: name.clone(), id: ids.next(name), shard: Some(name.clone()), command, load: *load }
}

fn agent_jobs(pool: &str, stages: &[&JobStage], agents: u32, flag: &str, ids: &mut Ids) -> Vec<Job> {
    let tests = |stage: &&JobStage| stage.shards.as_ref()?.iter().map(|it| Some(it.load?.tests)).sum::<Option<usize>>();
    let useful = stages.iter().map(tests).sum::<Option<usize>>().unwrap_or(usize::MAX);
    let options: String = stages.iter().map(|stage| format!(" --stage {}", stage.recipe.name)).collect();
    let job = |number: usize| {
        let name = format!("{pool} agent {number}");
        Job { id: ids.next(&name), name, shard: None, command: format!("shard-plan work{flag}{options}"), load: None }
    };
    (1..=useful.min(agents as usize)).map(job).collect()
}

/// One agent may be left with every shard of its stages.
fn minutes(stages: &[&JobStage], is_one_shard: bool) -> Option<u64> {
    let seconds = |stage: &&JobStage| {
        let shards = if is_one_shard { 1 } else { stage.shards.as_ref()?.len() };
        Some(stage.recipe.timeout_seconds? * f64::from(stage.recipe.retries + 1) * shards as f64)
    };
    Some((stages.iter().map(seconds).sum::<Option<f64>>()? / 60.0).ceil() as u64 + SPARE_MINUTES)
}

/// Gives out ids that every CI system accepts. Some of them ignore case.
#[derive(Default)]
struct Ids(HashSet<String>);

impl Ids {
    fn next(&mut self, name: &str) -> String {
        let start = if name.starts_with(|c: char| c.is_ascii_alphabetic()) { "" } else { "shard_" };
        let plain = name.chars().map(|c| if c.is_ascii_alphanumeric() { c } else { '_' });
        let stem: String = start.chars().chain(plain).take(LONGEST_ID).collect();
        let mut choices = std::iter::once(stem.clone()).chain((self.0.len()..).map(|n| format!("{stem}_{n}")));
        choices.find(|id| self.0.insert(id.to_ascii_lowercase())).expect("the choices never end")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each group as `job, job <- need need`. A stage whose name starts with `empty` has nothing to run.
    fn arranged(stages: &[&str], agents: Option<u32>) -> Vec<String> {
        let text = format!("stage = [{}]", stages.iter().map(|it| format!("{{ {it} }},")).collect::<String>());
        let (config, problems) = config::parse(&text, "test", &[]);
        assert_eq!(problems, []);
        let stages = config.stages.iter().map(|stage| {
            let shard = Shard { name: stage.recipe.shard_name(0), load: Some(Load { tests: 2, seconds: 1.0 }) };
            let shards = if stage.recipe.name.starts_with("empty") { vec![] } else { vec![shard] };
            JobStage { recipe: &stage.recipe, is_shown: true, shards: Some(shards) }
        });
        let Jobs { groups, .. } = arrange(&stages.collect::<Vec<_>>(), agents, "");
        let show = |group: &Group| {
            let jobs: Vec<&str> = group.jobs.iter().map(|job| &*job.name).collect();
            let needs: String = group.needs.iter().map(|&at| format!(" <- {}", groups[at].name)).collect();
            jobs.join(", ") + &needs
        };
        groups.iter().map(show).collect()
    }

    #[test]
    fn needs_come_first_and_reach_through_an_empty_stage() {
        let stages = ["name='sim', needs=['empty']", "name='empty', needs=['lint']", "name='lint', step='true'"];
        assert_eq!(arranged(&stages, None), ["lint-1", "sim-1 <- lint"]);
    }

    #[test]
    fn agents_are_shared_only_by_stages_that_are_alike_and_that_nothing_needs() {
        let stages = [
            "name='lint', step='true'",
            "name='a'",
            "name='b'",
            "name='c'",
            "name='d', agent='gpu'",
            "name='e', needs=['b']",
            "name='f', platform='arm'",
        ];
        let expected = ["lint-1", "a+c agent 1", "b agent 1", "d agent 1", "e agent 1 <- b", "f agent 1"];
        assert_eq!(arranged(&stages, Some(1)), expected);
    }

    #[test]
    fn what_follows_a_stage_with_always_also_needs_its_needs() {
        let stages = ["name='a'", "name='all', needs=['a'], always=true", "name='ship', needs=['all']"];
        assert_eq!(arranged(&stages, None), ["a-1", "all-1 <- a", "ship-1 <- a <- all"]);
    }

    #[test]
    fn there_are_no_more_agents_than_tests() {
        assert_eq!(arranged(&["name='a'"], Some(9)), ["a agent 1, a agent 2"]);
    }

    #[test]
    fn names_that_look_alike_get_ids_that_differ() {
        let (mut ids, long) = (Ids::default(), "x".repeat(200));
        let names = ["a.b-1", "a_b-1", "A-b-1", "a_b_1_8", "7nm-1", &long, &long, &long, &long];
        let given: BTreeSet<String> = names.iter().map(|name| ids.next(name).to_lowercase()).collect();
        assert_eq!(given.len(), names.len());
        assert!(given.iter().all(|id| id.len() <= 100 && id.starts_with(char::is_alphabetic)));
    }
}
