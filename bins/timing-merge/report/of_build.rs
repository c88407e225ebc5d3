//! The summary of a build. The verdict has decided everything; this adds the evidence.

use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use history::outcomes::Outcomes;
use history::precedents::{Origin, Precedents};
use plan::Planned;
use plan::config::distinct;
use reports::spelling;
use results::Outcome;
use results::journal::{Finished, JournalEntry, NotReused, State};
use results::provenance;
use results::verdict::{Facts, Recorded, Session, ShardVerdict, Status, TestVerdict, Verdict};

use super::causes::Reported;
use super::changes::{self, Tested};
use super::logs::{self, Concerning, LogErrors};
use super::summary::{Agent, Counts, Mention, Peak, Platform, Reused, Shard, Summary, Test};

/// A shard is slow if it took this many times as long as the median of the others of its stage, and a second more.
const SLOW: f64 = 1.5;
/// Of a stage's reasons why tasks cannot be recorded.
const MOST_UNSEEN: usize = 3;

/// What is behind one of the summary's failures.
pub struct Failed<'a> {
    pub run: Option<&'a Recorded>,
    /// The task, and then those before it in its group, on which it may rely. Empty if it failed outside any.
    pub tasks: Vec<Box<str>>,
}

pub fn fill<'a>(summary: &mut Summary, facts: &Facts, verdict: &Verdict<'a>, record: &Outcomes) -> Vec<Failed<'a>> {
    summary.is_build = true;
    summary.build = facts.plans.iter().find_map(|plan| plan.build.as_ref()).map(ToString::to_string);
    let is_shown = |platform: &_| verdict.platforms.iter().any(|it| it.name == platform);
    if let Some(revision) = provenance::revision_of(&facts.plans) {
        (summary.commit, summary.branch) = (revision.commit.clone(), revision.branch.clone());
    }
    summary.is_edited = facts.plans.iter().any(|plan| plan.revision.is_edited());
    let stages = plan::stages_of(&facts.plans).into_iter().filter(|(plan, _)| is_shown(&plan.platform));
    summary.unlisted = unlisted(stages.map(|(_, stage)| stage));
    let (mut logs, mut failed) = (Logs::default(), Vec::new());
    let mut of_stages = HashMap::new();
    for shard in &verdict.shards {
        let of_stage = || Precedents::of_stage(record, shard.plan, shard.stage);
        let precedents = of_stages.entry(&shard.recipe.name).or_insert_with(of_stage);
        add_failures(summary, shard, precedents, &mut logs, &mut failed);
        for TestVerdict { planned, state, message, .. } in &shard.tests {
            let is_quarantined = shard.stage.excusable.get(&planned.id).is_some_and(|it| it.quarantined);
            let test = Tested { id: &planned.id, shard: shard.name, state: *state, message, is_quarantined };
            changes::note(summary, precedents, &test);
        }
        let counts = add_tests(summary, shard, &facts.runs);
        summary.reused.extend(reused_step(shard));
        if let bytes @ Some(_) = shard.runs.last().and_then(|it| it.run.end.as_ref()?.peak_bytes) {
            let (id, shard) = (shard.recipe.name.to_string(), shard.name.to_owned());
            summary.peaks.push(Peak { id, shard, bytes, out_of_memory: false });
        }
        summary.shards.push(Shard {
            name: shard.name.to_owned(),
            stage: shard.recipe.name.to_string(),
            platform: shard.recipe.platform.to_string(),
            status: shard.status,
            why: shard.why.clone(),
            reason: Some(shard.reason.clone()),
            predicted: Some(shard.predicted),
            seconds: shard.seconds,
            is_shared: shard.recipe.step.is_none() && shard.last_runs().any(|run| run.shard.is_none()),
            has_ended: shard.has_ended && shard.has_work(),
            slow: slowness(shard, verdict),
            hosts: distinct(shard.runs.iter().map(|it| it.run.host.clone())),
            running: shard.running().into_iter().map(str::to_owned).collect(),
            counts,
        });
    }
    for (plan, stage) in &verdict.reusing {
        add_reused(summary, stage, &Precedents::of_stage(record, plan, stage));
    }
    for platform in &verdict.platforms {
        let reused = summary.reused.iter().filter(|it| !it.is_in_a_shard && it.platform == **platform.name).count();
        let counts = Counts::total(summary.shards.iter().filter(|shard| shard.platform == **platform.name), reused);
        let why = if platform.has_plan { "" } else { "has no plan" }.to_owned();
        summary.platforms.push(Platform { name: platform.name.to_string(), status: platform.status, why, counts });
    }
    summary.cancellations = distinct(verdict.cancellations.iter().map(|it| {
        let what = it.platform.as_ref().map_or("The build".to_owned(), |name| format!("The platform {name}"));
        format!("{what} was cancelled: {}", it.reason)
    }));
    let stops = distinct(verdict.shards.iter().filter_map(|shard| shard.stopped.as_ref()));
    summary.cancellations.extend(stops.iter().map(|why| format!("Some tests did not run: {why}")));
    summary.peaks.sort_by_key(|it| std::cmp::Reverse((it.out_of_memory, it.bytes)));
    summary.agents = agents(facts, verdict);
    summary.not_reused = not_reused(verdict);
    let yardsticks =
        Vec::from_iter(facts.plans.iter().filter(|plan| is_shown(&plan.platform)).map(|plan| &plan.metrics));
    let is_whole = yardsticks.len() == facts.plans.len() && verdict.shards.iter().all(|it| it.status == Status::Passed);
    summary.metrics = super::metrics::MetricsShown::of(&verdict.metrics, &yardsticks, is_whole);
    failed
}

/// For each stage: why tasks cannot be recorded; and, if most ran, the one reason that holds for most of those.
fn not_reused(verdict: &Verdict) -> Vec<(String, NotReused)> {
    let mut all = Vec::new();
    for shards in verdict.shards.chunk_by(|a, b| a.recipe.name == b.recipe.name) {
        let (mut runs, mut reasons) = (HashSet::new(), Vec::<NotReused>::new());
        let ends = shards
            .iter()
            .flat_map(|it| &it.runs)
            .filter(|it| runs.insert(&it.run.id))
            .filter_map(|it| it.run.end.as_ref());
        for reason in ends.flat_map(|end| &end.not_reused) {
            match reasons.iter_mut().find(|it| (&it.why, it.is_unseen) == (&reason.why, reason.is_unseen)) {
                Some(known) => known.tasks += reason.tasks,
                None => reasons.push(reason.clone()),
            }
        }
        reasons.sort_by_key(|it| std::cmp::Reverse(it.tasks));
        let tests = || shards.iter().flat_map(|it| &it.tests);
        let reused = tests().filter(|it| it.last.is_some_and(|last| last.reused.is_some())).count();
        let is_little =
            (reused * 2 < tests().count() || shards[0].recipe.step.is_some()) && shards[0].stage.reuse.off.is_none();
        let (unseen, missed): (Vec<_>, Vec<_>) = reasons.into_iter().partition(|it| it.is_unseen);
        let shown = missed.into_iter().take(is_little.into()).chain(unseen.into_iter().take(MOST_UNSEEN));
        all.extend(shown.map(|reason| (shards[0].recipe.name.to_string(), reason)));
    }
    all
}

fn reused_step(shard: &ShardVerdict) -> Option<Reused> {
    let build = shard.runs.last()?.run.end.as_ref()?.step_reused_from()?.to_owned();
    let (stage, expected) = (shard.recipe.name.to_string(), &shard.stage.reuse.expected);
    let seconds = if expected.is_empty() { shard.predicted } else { plan::seconds(shard.stage.reuse.saved()) };
    let platform = shard.recipe.platform.to_string();
    Some(Reused { id: stage.clone(), build, stage, platform, seconds, is_in_a_shard: true, is_step: true })
}

fn add_reused(summary: &mut Summary, stage: &plan::Stage, precedents: &Precedents) {
    let (name, platform) = (&stage.recipe.name, &stage.recipe.platform);
    for (id, it) in &stage.reuse.reused {
        let test = Tested { id, shard: name, state: State::Passed, message: "", is_quarantined: false };
        changes::note(summary, precedents, &test);
        summary.note_pass(State::Passed, id, name, None, true);
        summary.reused.push(Reused {
            id: id.to_string(),
            build: it.build.clone(),
            stage: name.to_string(),
            platform: platform.to_string(),
            seconds: plan::seconds(it.micros),
            is_in_a_shard: false,
            is_step: false,
        });
    }
}

/// Stages that share one listing have the same gaps, which are named once.
fn unlisted<'a>(stages: impl Iterator<Item = &'a plan::Stage>) -> Vec<Mention> {
    let (mut seen, mut mentions) = (HashSet::new(), Vec::new());
    for stage in stages {
        for it in &stage.unlisted {
            let (shard, message) = (stage.recipe.name.to_string(), &it.reason);
            let new = it.tests.iter().filter(|&id| seen.insert(id));
            mentions.extend(new.map(|id| Mention {
                id: id.to_string(),
                shard: shard.clone(),
                message: message.clone(),
            }));
        }
    }
    mentions
}

/// Each run's logs, read when a failure first needs them, and whether at most one of its tests failed.
#[derive(Default)]
struct Logs<'a>(HashMap<&'a str, (Vec<Rc<LogErrors>>, bool)>);

impl<'a> Logs<'a> {
    fn of(&mut self, run: Option<&'a Recorded>, test: Option<&Planned>) -> Concerning {
        let Some(run) = run else { return Concerning::default() };
        let (logs, has_one_failure) = self.0.entry(&run.run.id).or_insert_with(|| {
            let results = run.entries.iter().filter_map(JournalEntry::finished);
            let failed: HashSet<&str> = results.filter(|it| it.outcome == Outcome::Failed).map(|it| &*it.id).collect();
            (logs::scan(&run.logs), failed.len() <= 1)
        });
        logs::concerning(logs, test, *has_one_failure)
    }
}

fn add_failures<'a>(
    summary: &mut Summary,
    shard: &ShardVerdict<'a>,
    precedents: &Precedents,
    logs: &mut Logs<'a>,
    behind: &mut Vec<Failed<'a>>,
) {
    let failed: Vec<&TestVerdict> = shard.tests.iter().filter(|test| test.state == State::Failed).collect();
    let is_unexplained =
        shard.status == Status::Failed && failed.iter().all(|test| test.excuse.is_some()) && shard.problems.is_empty();
    for problem in shard.problems.iter().chain(is_unexplained.then_some(&shard.why)) {
        let (message, detail) = problem.split_once('\n').unwrap_or((problem, ""));
        let has_it = |run: &&&Recorded| run.entries.iter().any(|entry| entry.problem() == Some(problem));
        let run = shard.runs.iter().rfind(has_it).or(shard.runs.last()).copied();
        behind.push(Failed { run, tasks: Vec::from_iter(task_of_step(shard, message)) });
        let logs = logs.of(run, None);
        let failure = Reported {
            id: None,
            shard: shard.name,
            message,
            detail,
            seed: None,
            logs,
            origin: Origin::default(),
            excuse: None,
            is_audit: false,
        };
        summary.failures.add(failure, |seed| Some(runners::reproduce(shard, None, seed)));
    }
    for test in failed {
        let (id, seed, logs) = (Some(&*test.planned.id), test.planned.seed, logs.of(test.run, Some(test.planned)));
        let TestVerdict { message, detail, excuse, .. } = *test;
        let origin =
            changes::origin(precedents, &test.planned.id, test.last.and_then(|it| it.fingerprint.as_ref()), excuse);
        let is_audit = test.has_failed_audit;
        let failure = Reported { id, shard: shard.name, message, detail, seed, logs, origin, excuse, is_audit };
        summary.failures.add(failure, |seed| Some(runners::reproduce(shard, Some(test), seed)));
        let is_detailed = summary.failures.all.last().is_some_and(|it| it.evidence.reproduce.is_some());
        let mut tasks = vec![test.planned.id.clone()];
        if is_detailed && test.planned.group.is_some() {
            let before = shard.tests.iter().map(|it| it.planned).take_while(|it| it.id != test.planned.id);
            tasks.extend(before.filter(|it| it.group == test.planned.group).map(|it| it.id.clone()));
        }
        behind.push(Failed { run: test.run, tasks });
    }
}

/// The task of a step that has failed with `message`.
fn task_of_step(shard: &ShardVerdict, message: &str) -> Option<Box<str>> {
    let begins = |task: &Planned| match task.seed {
        Some(seed) => message.starts_with(&format!("the step with SHARDYARD_SEED={seed} ")),
        None => message.starts_with("the step "),
    };
    shard.stage.tasks_of_step().into_iter().find(begins).map(|task| task.id)
}

/// Of `runs`, also one that was replaced tells of an audit.
fn add_tests<'a>(summary: &mut Summary, shard: &ShardVerdict<'a>, runs: &'a [Recorded]) -> Counts {
    let mut counts = Counts::default();
    let tries = runs
        .iter()
        .filter(|it| it.run.stage == shard.recipe.name && shard.recipe.reuse.is_some())
        .flat_map(|it| &it.entries);
    let audit = |it: &'a Finished| Some((&*it.id, results::reuse::audited_from(shard.stage, it)?));
    let audits: HashMap<&str, &str> = tries.filter_map(JournalEntry::finished).filter_map(audit).collect();
    for &TestVerdict { planned, state, excuse, has_failed_audit, message, detail, last, .. } in &shard.tests {
        let seconds = last.and_then(|last| last.seconds);
        counts.add(state, seconds);
        counts.excused += usize::from(excuse.is_some());
        summary.note_time(seconds, || planned.id.to_string());
        summary.note_pass(state, &planned.id, shard.name, seconds, last.is_some_and(|it| it.reused.is_some()));
        let (peak_bytes, out_of_memory) = last.map_or((None, false), |last| (last.peak_bytes, last.out_of_memory));
        if peak_bytes.is_some() || out_of_memory {
            let (id, shard) = (planned.id.to_string(), shard.name.to_owned());
            summary.peaks.push(Peak { id, shard, bytes: peak_bytes, out_of_memory });
        }
        let mention = |message| Mention { id: planned.id.to_string(), shard: shard.name.to_owned(), message };
        if let Some(build) = last.and_then(|it| it.reused.clone()) {
            counts.reused += 1;
            let (stage, platform) = (shard.recipe.name.to_string(), shard.recipe.platform.to_string());
            let seconds =
                plan::seconds(shard.stage.reuse.expected.get(&planned.id).map_or(planned.micros, |it| it.micros));
            summary.reused.push(Reused {
                id: planned.id.to_string(),
                build,
                stage,
                platform,
                seconds,
                is_in_a_shard: true,
                is_step: false,
            });
            continue;
        }
        if let Some(build) = audits.get(&*planned.id) {
            counts.audited += 1;
            let has_passed_since = last.is_some_and(|it| it.outcome == Outcome::Passed);
            let verdict = if has_passed_since { "and on another try here" } else { "but not here" };
            summary.failed_audits.extend(has_failed_audit.then(|| mention(format!("passed in {build}, {verdict}"))));
        }
        match state {
            State::Flaky => summary.flaky.push(mention(message.to_owned())),
            State::Missing => summary.missing.push(mention(shard.status.to_string())),
            _ => {}
        }
        if let Some(tests) = &mut summary.tests {
            let (classname, name) = spelling::class_and_name(&planned.id);
            let (shard, message, detail) = (summary.shards.len(), message.to_owned(), detail.to_owned());
            tests.push(Test {
                shard,
                classname,
                name: name.to_owned(),
                file: None,
                state,
                seconds,
                peak_bytes,
                message,
                detail,
            });
        }
    }
    counts
}

fn slowness(shard: &ShardVerdict, verdict: &Verdict) -> Option<f64> {
    // A rerun has only a part of its shard, and agents that share a stage end together however long its shards are.
    let whole = |it: &ShardVerdict| {
        it.seconds.filter(|_| {
            it.round == 0 && it.status != Status::Cancelled && it.runs.iter().all(|run| run.run.shard.is_some())
        })
    };
    let own = whole(shard)?;
    let others = verdict.shards.iter().filter(|it| it.recipe.name == shard.recipe.name && it.name != shard.name);
    let is_spared =
        |it: &&ShardVerdict| it.tests.iter().any(|test| test.last.is_some_and(|last| last.reused.is_some()));
    let mut others: Vec<f64> = others.filter(|it| !is_spared(it)).filter_map(whole).collect();
    others.sort_by(f64::total_cmp);
    let usual = *others.get(others.len() / 2)?;
    (usual > 0.0 && own > usual * SLOW && own > usual + 1.0).then(|| own / usual)
}

fn agents(facts: &Facts, verdict: &Verdict) -> Vec<Agent> {
    let agent = |(session, tests): (Session, Vec<&str>)| Agent {
        name: session.run.name(),
        host: session.run.host.clone(),
        stage: session.run.stage.to_string(),
        state: session.state,
        seconds: session.seconds(),
        claims: session.claims,
        coordination_seconds: session.coordination_seconds(),
        tests: tests.into_iter().map(str::to_owned).collect(),
    };
    verdict.sessions(facts).into_iter().map(agent).collect()
}
