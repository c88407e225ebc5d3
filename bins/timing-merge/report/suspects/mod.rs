//! The commits since a failure's last real pass that changed something that it read, then or now.
//!
//! Where a commit that changed none of that might be to blame, there is no answer: a wrong name is worse than none.

mod blame;
mod repository;

use std::collections::{BTreeSet, HashMap};

use common::{checkout, escape};
use results::verdict::Facts;
use reuse::hindsight::{Hindsight, mark_of_working_directory};
use store::builds::BuildDir;

use self::blame::Blamed;
use self::repository::{Between, Graph, Repository};
use super::causes::Failure;
use super::leads::Suspect;
use super::of_build::Failed;

/// More files than this are not named in the line that bisects.
const MOST_BISECTED_FILES: usize = 6;

/// `failed` has an item for each of `failures`. Only those that have kept their evidence get suspects.
pub fn add(failures: &mut [Failure], failed: &[Failed], build: &BuildDir, facts: &Facts) -> Option<()> {
    let hindsight = Hindsight::of(build, facts);
    let mut cases = Vec::new();
    for (failure, failed) in failures.iter_mut().zip(failed).filter(|(it, _)| it.evidence.reproduce.is_some()) {
        let run = failed.run.map(|it| &it.run).filter(|run| run.unedited_commit().is_some());
        let passes = run.zip(failed.tasks.first()).map(|(run, id)| (run, hindsight.commits_passed(&run.stage, id)));
        cases.extend(passes.filter(|it| !it.1.is_empty()).map(|(run, passes)| (failure, failed, run, passes)));
    }
    // All runs have one tree, but Jenkins merges a pull request anew in each workspace.
    let (own, here) = (&cases.first()?.2.revision, checkout::revision());
    let commit = if here.differs_from(own) { own.commit.as_deref() } else { here.commit.as_deref() }?;
    let (graph, way) = Graph::read(&cases.iter().flat_map(|it| &it.3).copied().chain([commit]).collect())?;
    let head = graph.number_of(commit)?;

    let mut betweens = HashMap::<&str, Option<Between>>::new();
    for (.., passes) in &mut cases {
        // No pass before the newest of an ancestor is of use.
        let is_of_ancestor = |&pass: &_| {
            let between = betweens.entry(pass).or_insert_with(|| graph.between(graph.number_of(pass)?, head));
            between.as_ref().is_some_and(|it| it.only_of_pass.is_empty())
        };
        passes.iter().position(is_of_ancestor).inspect(|newest| passes.truncate(newest + 1));
    }
    let commits = betweens.values().flatten().flat_map(|it| it.since_pass.iter().chain(&it.only_of_pass));
    let repository = Repository::read(&graph, way, head, &commits.copied().collect())?;
    let directories = repository.tracked.iter().filter(|(_, is_file)| !**is_file).map(|(path, _)| &**path).chain([""]);
    let marked = |dir| Some((mark_of_working_directory(&blame::joined(&repository.way, dir)?), dir));
    let directories: HashMap<String, &str> = directories.filter_map(marked).collect();

    for (failure, failed, run, passes) in cases {
        let is_read =
            |it: &Between| it.since_pass.iter().chain(&it.only_of_pass).all(|it| repository.subjects.contains_key(it));
        let mut passes = Vec::from_iter(
            passes.into_iter().filter_map(|it| Some((it, betweens[it].as_ref().filter(|it| is_read(it))?))),
        );
        passes.sort_by_key(|(_, between)| between.since_pass.len());
        let found = passes.into_iter().find_map(|(pass, between)| {
            let contrast = hindsight.contrast(&run.stage, &failed.tasks, pass)?;
            let dir = *directories.get(contrast.working_directory)?;
            Some((pass, between, dir, blame::blame(&contrast, dir, between, &repository)?, contrast))
        });
        let Some((mut pass, between, dir, mut blamed, contrast)) = found else { continue };
        // A pass at a second try is not among the records.
        let later = failure.origin.last_passed.as_ref().and_then(|it| graph.number_of(it));
        let later =
            later.filter(|it| between.since_pass.contains(it)).and_then(|it| Some((it, graph.between(it, head)?)));
        let since = later.as_ref().map_or(&between.since_pass, |(_, between)| &between.since_pass);
        later.iter().for_each(|(commit, _)| pass = &graph.hashes[*commit]);
        blamed.retain(|commit, _| since.contains(commit));
        (failure.leads.commits, failure.leads.also_changed) = (since.len(), contrast.outside.into_iter().collect());
        if contrast.has_other_files_outside && blamed.len() == 1 {
            continue;
        }

        let reproduce = failure.evidence.reproduce.as_deref().filter(|_| blamed.len() > 1);
        failure.leads.bisect = reproduce.map(|command| bisect(&graph.hashes[head], pass, &blamed, dir, command));
        let suspect = |(commit, files): (usize, BTreeSet<String>)| Suspect {
            commit: graph.hashes[commit].clone(),
            subject: repository.subjects[&commit].clone(),
            files: files.into_iter().collect(),
        };
        failure.leads.suspects = Some(blamed.into_iter().map(suspect).collect());
    }
    Some(())
}

/// Git runs its command at the top, and takes any status above 124 for something else than a failure.
fn bisect(bad: &str, good: &str, blamed: &Blamed, dir: &str, reproduce: &str) -> String {
    let files = BTreeSet::from_iter(blamed.values().flatten().filter_map(|name| blame::joined(dir, name)));
    let are_plain =
        files.len() <= MOST_BISECTED_FILES && files.iter().all(|it| escape::shell(it) == **it && !it.contains(':'));
    let only = if are_plain {
        format!(" --{}", String::from_iter(files.iter().map(|it| format!(" {it}"))))
    } else {
        String::new()
    };
    let (git, enter) = match dir {
        "" => ("git".to_owned(), String::new()),
        _ => (
            format!("git -C {}", vec![".."; dir.split('/').count()].join("/")),
            format!("cd ./{} && ", escape::shell(dir)),
        ),
    };
    let text = if reproduce.contains(['#', '\n']) {
        format!("eval {}", escape::shell(reproduce))
    } else {
        reproduce.to_owned()
    };
    let (bad, good, test) =
        (common::revision::short(bad), common::revision::short(good), format!("( {enter}{text} ) || exit 1"));
    format!("{git} bisect start {bad} {good}{only} && {git} bisect run bash -c {}", escape::shell(&test))
}
