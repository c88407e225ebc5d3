//! `shard-plan why`: a test's shard, the build that it is reused from, or the rule that left it out.

use std::path::PathBuf;

use argh::{ArgsInfo, FromArgs};
use common::{Error, Exit, Result, names, output, units};
use plan::{Plan, Planned, Stage};
use serde::Serialize;
use store::builds::BuildDir;

/// Say which shard has a test, which build it is reused from, or which rule left it out.
#[derive(FromArgs, ArgsInfo)]
#[argh(subcommand, name = "why")]
pub struct Args {
    /// the test's id
    #[argh(positional, arg_name = "TEST")]
    test: String,
    /// print JSON
    #[argh(switch)]
    json: bool,
    /// the build's directory
    #[argh(option, arg_name = "DIR")]
    build_dir: Option<PathBuf>,
}

#[derive(Serialize)]
struct Answer<'a> {
    id: &'a str,
    /// The first of `places`.
    shard: Option<&'a str>,
    reason: String,
    places: Vec<Place<'a>>,
    /// The build, for the first stage that reuses it.
    reused_from: Option<&'a str>,
}

#[derive(Serialize)]
struct Place<'a> {
    shard: &'a str,
    stage: &'a str,
    platform: &'a str,
    seconds: f64,
    group: Option<&'a str>,
    setup: Option<&'a str>,
    pinned: bool,
    reason: String,
}

pub fn run(args: Args) -> Result<Exit> {
    let (plans, id) = (BuildDir::current_or_local(args.build_dir).required_plans()?, &*args.test);
    let (mut places, mut reused) = (Vec::new(), Vec::new());
    for (_, stage) in plan::stages_of(&plans) {
        reused.extend(stage.reuse.reused.get(id).map(|it| (&stage.recipe.name, &*it.build)));
        for shard in &stage.shards {
            places
                .extend(shard.tests.iter().filter(|test| *test.id == *id).map(|test| place(stage, &shard.name, test)));
        }
    }
    // What a runner did not list may be a whole file or directory.
    let holds = |name: &str| {
        id.strip_prefix(name).is_some_and(|rest| rest.is_empty() || rest.starts_with("::") || rest.starts_with('/'))
    };
    let mut unlisted = plans.iter().flat_map(|plan| &plan.stages).flat_map(|stage| &stage.unlisted);
    let left_out = plans.iter().flat_map(|plan| &plan.left_out).find(|it| it.tests.iter().any(|test| **test == *id));
    let left_out = left_out.or_else(|| unlisted.find(|it| it.tests.iter().any(|name| holds(name))));
    let tell = |(stage, build): &(_, _)| format!("{id} is reused in {stage}: it passed on the same inputs in {build}.");
    let reasons: Vec<String> = places.iter().map(|place| place.reason.clone()).chain(reused.iter().map(tell)).collect();
    let reason = match (reasons.is_empty(), left_out) {
        (false, _) => reasons.join("\n"),
        (true, Some(left_out)) => format!("{id} does not run: {}.", left_out.reason),
        (true, None) => return Err(unknown(&plans, id)),
    };
    let reused_from = reused.first().map(|(_, build)| *build);
    let answer = Answer { id, shard: places.first().map(|place| place.shard), reason, places, reused_from };
    if args.json { output::json(&answer) } else { output::say(&answer.reason) }.map(|()| Exit::Done)
}

fn place<'a>(stage: &'a Stage, shard: &'a str, test: &'a Planned) -> Place<'a> {
    let (recipe, seconds) = (&stage.recipe, plan::seconds(test.micros));
    let (group, setup) = (test.group.as_deref(), test.setup.as_deref());
    let clauses = [
        Some(format!("the stage {} of the platform {} takes {}", recipe.name, recipe.platform, stage.takes)),
        stage.reuse.why_it_runs(&test.id),
        test.pinned.then(|| "it is pinned to this shard".to_owned()),
        group.map(|group| format!("it stays with its group {group}")),
        setup.map(|setup| format!("it needs the setup {setup}")),
        Some(format!("it is expected to take {}", units::show_seconds(seconds))),
    ];
    let reason =
        format!("{} runs in {shard}: {}.", test.id, clauses.into_iter().flatten().collect::<Vec<_>>().join("; "));
    Place { shard, stage: &recipe.name, platform: &recipe.platform, seconds, group, setup, pinned: test.pinned, reason }
}

fn unknown(plans: &[Plan], id: &str) -> Error {
    let planned =
        plans.iter().flat_map(|plan| &plan.stages).flat_map(|stage| &stage.shards).flat_map(|shard| &shard.tests);
    let left_out = plans.iter().flat_map(|plan| &plan.left_out).flat_map(|it| &it.tests);
    let reused = plans.iter().flat_map(|plan| &plan.stages).flat_map(|stage| stage.reuse.reused.keys());
    let left_out = left_out.chain(reused);
    let ids = || planned.clone().map(|test| &*test.id).chain(left_out.clone().map(|test| &**test));
    let mut similar: Vec<&str> = ids().filter(|other| other.contains(id)).collect();
    if similar.is_empty() {
        similar.extend(names::nearest(id, ids().take(100_000)));
    }
    let error = Error::not_found(format!("the inventory had no test {id:?}"));
    if similar.is_empty() { error } else { error.hint(format!("did you mean:{}", output::some(&similar, 5))) }
}
