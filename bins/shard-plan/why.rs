//! `shard-plan why`: a test's shard, the build that it is reused from, or the rule that left it out.

use std::collections::BTreeSet;
use std::path::PathBuf;

use argh::{ArgsInfo, FromArgs};
use common::{Error, Exit, Result, names, output, settings, units};
use plan::{Plan, Planned, Stage};
use results::journal::{Finished, JournalEntry};
use serde::Serialize;
use store::builds::BuildDir;
use store::desk::Desk;

/// Say which shard has a test, which build it is reused from, or which rule left it out.
#[derive(FromArgs, ArgsInfo)]
#[argh(subcommand, name = "why")]
pub struct Args {
    /// the test's id, or a part that no other id has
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
    /// The build, for the first stage that reuses it, or is expected to.
    reused_from: Option<&'a str>,
    /// The paths in the checkout that its newest pass read.
    inputs: BTreeSet<String>,
    /// Why it is not recorded.
    unseen: Option<String>,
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
    let mut build = BuildDir::current_or_local(args.build_dir);
    if build.is_local() && settings::build().is_none() && build.created()?.is_none() {
        build = last_at_the_desk().unwrap_or(build);
    }
    let plans = build.required_plans()?;
    let reusing = plan::stages_of(&plans).into_iter().filter(|(_, stage)| stage.recipe.reuse.is_some());
    let reusing: BTreeSet<String> = reusing.map(|(_, stage)| stage.recipe.name.to_string()).collect();
    let mut facts = build.facts_to_show(plans, |stage| reusing.contains(stage))?;
    facts.runs.sort_by_key(|it| (it.run.round, it.run.attempt, it.run.sequence));
    let (plans, mut places, mut reused, mut reused_from) = (&facts.plans, Vec::new(), Vec::new(), None);
    let id = whole_id(plans, &args.test);
    let (mut inputs, mut unseen) = (BTreeSet::new(), None);
    for (plan, stage) in plan::stages_of(plans) {
        reused.extend(stage.reuse.reused.get(id).map(|it| (&stage.recipe.name, &*it.build)));
        let runs = || facts.runs.iter().filter(|it| it.run.stage == stage.recipe.name);
        let tasks_of_step = &*stage.tasks_of_step().leak();
        let tasks = stage.shards.iter().flat_map(|it| it.tests.iter().chain(tasks_of_step).map(move |test| (it, test)));
        for (shard, test) in tasks.filter(|(_, test)| *test.id == *id) {
            let of_step = runs().flat_map(|it| &it.run.end).flat_map(|end| &end.results_of_step);
            let results = runs().flat_map(|it| &it.entries).filter_map(JournalEntry::finished);
            let result = results.chain(of_step).rfind(|it| it.id == id);
            let explanation = reuse::explain(&build, plan, stage, runs().map(|it| &it.run), id);
            places.push(place(stage, &shard.name, test, result, explanation.unseen.as_deref()));
            let expected = stage.reuse.expected.get(id).map(|it| &*it.build);
            reused_from = reused_from.or(result.map_or(expected, |it| it.reused.as_deref()));
            inputs.extend(explanation.inputs);
            unseen = unseen.or(explanation.unseen);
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
        (true, None) => return Err(unknown(plans, id)),
    };
    let reused_from = reused_from.or(reused.first().map(|(_, build)| *build));
    let answer =
        Answer { id, shard: places.first().map(|place| place.shard), reason, places, reused_from, inputs, unseen };
    if args.json { output::json(&answer) } else { output::say(&answer.reason) }.map(|()| Exit::Done)
}

/// The last build of `shard-plan test` in this directory.
fn last_at_the_desk() -> Option<BuildDir> {
    let (desk, (config, _)) =
        (store::Root::existing_local().and_then(|_| Desk::here().ok())?, crate::configuration::read(None).ok()?);
    Some(desk.enter(desk.last_planned().ok()??, &store::history::name(config.name.as_deref())))
}

/// What has become of a test of a stage with `reuse`, or else what the plan expects.
fn about_reuse(stage: &Stage, id: &str, result: Option<&Finished>) -> Option<String> {
    match result {
        Some(Finished { reused: Some(build), .. }) => {
            Some(format!("it is reused, since it passed on the same inputs in {build}"))
        }
        Some(Finished { audit: Some(build), .. }) => {
            Some(format!("it is audited: it passed on the same inputs in {build}"))
        }
        Some(Finished { not_reused: Some(why), .. }) if stage.reuse.off.is_none() => {
            Some(format!("it is not reused: {why}"))
        }
        _ => stage.reuse.expectation(id),
    }
}

fn place<'a>(
    stage: &'a Stage,
    shard: &'a str,
    test: &'a Planned,
    result: Option<&Finished>,
    unseen: Option<&str>,
) -> Place<'a> {
    let reuse = about_reuse(stage, &test.id, result);
    let unseen = unseen.filter(|why| !reuse.as_ref().is_some_and(|said| said.contains(why)));
    let planned = if stage.recipe.step.is_some() { stage.bound } else { test.micros };
    let micros = stage.reuse.expected.get(&test.id).map_or(planned, |it| it.micros);
    let (recipe, seconds) = (&stage.recipe, plan::seconds(micros));
    let (group, setup) = (test.group.as_deref(), test.setup.as_deref());
    let clauses = [
        Some(format!("the stage {} of the platform {} takes {}", recipe.name, recipe.platform, stage.takes)),
        reuse,
        unseen.map(|why| format!("it is not recorded: {why}")),
        test.pinned.then(|| "it is pinned to this shard".to_owned()),
        group.map(|group| format!("it stays with its group {group}")),
        setup.map(|setup| format!("it needs the setup {setup}")),
        Some(format!("it is expected to take {}", units::show_seconds(seconds))),
    ];
    let is_reused = result.map_or(stage.reuse.expected.contains_key(&test.id), |it| it.reused.is_some());
    let verb = if is_reused { "belongs to" } else { "runs in" };
    let reason =
        format!("{} {verb} {shard}: {}.", test.id, clauses.into_iter().flatten().collect::<Vec<_>>().join("; "));
    Place { shard, stage: &recipe.name, platform: &recipe.platform, seconds, group, setup, pinned: test.pinned, reason }
}

fn ids(plans: &[Plan]) -> impl Iterator<Item = &str> {
    let stages = || plans.iter().flat_map(|plan| &plan.stages);
    let planned = stages().flat_map(|stage| &stage.shards).flat_map(|shard| &shard.tests).map(|test| &*test.id);
    let left_out = plans.iter().flat_map(|plan| &plan.left_out).flat_map(|it| &it.tests);
    let reused = stages().flat_map(|stage| stage.reuse.reused.keys());
    let steps = stages().filter(|stage| stage.recipe.step.is_some()).map(|stage| &*stage.recipe.name);
    planned.chain(left_out.chain(reused).map(|test| &**test)).chain(steps)
}

fn ids_with<'a>(plans: &'a [Plan], part: &str) -> Vec<&'a str> {
    plan::config::distinct(ids(plans).filter(|id| id.contains(part)))
}

/// The only id that has `part` in it; or else `part` itself.
fn whole_id<'a>(plans: &'a [Plan], part: &'a str) -> &'a str {
    match ids_with(plans, part)[..] {
        [only] => only,
        _ => part,
    }
}

fn unknown(plans: &[Plan], id: &str) -> Error {
    let mut similar = ids_with(plans, id);
    if similar.is_empty() {
        similar.extend(names::nearest(id, ids(plans).take(100_000)));
    }
    let error = Error::not_found(format!("the inventory had no test {id:?}"));
    if similar.is_empty() { error } else { error.hint(format!("did you mean:{}", output::some(&similar, 5))) }
}
