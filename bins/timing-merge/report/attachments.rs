//! Finds the files that a build's page links to: what each failure printed, its logs, and the passed shards' outputs.

use std::collections::{HashMap, HashSet};
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use results::journal::State;
use results::verdict::{Recorded, Status, Verdict};
use store::builds::{BuildDir, RESTRICTED_LOGS};
use sys::readers::Readers;

use super::causes::Failure;
use super::leads::{Attachment, Content, Role};
use super::logs::words;
use super::of_build::Failed;
use super::summary::Summary;

/// Of all outputs together. A report is no way to carry a build's products.
const MOST_OUTPUTS: usize = 1000;
const MOST_OUTPUT_BYTES: u64 = 256 << 20;
const MOST_LOGS_OF_A_FAILURE: usize = 12;
const PRIVATE: &str = "private";

/// `failed` has an item for each of the summary's failures.
pub fn of_build(summary: &mut Summary, build: &BuildDir, verdict: &Verdict, failed: &[Failed]) {
    let logs = logs_of_failed_runs(summary, verdict);
    let detailed =
        Vec::from_iter((0..failed.len()).filter(|&at| summary.failures.all[at].evidence.reproduce.is_some()));
    let names = Vec::from_iter(detailed.iter().map(|&at| names_of(&summary.failures.all[at])));
    let is_named =
        |log: &[String], names: &[Vec<String>]| names.iter().any(|it| log.windows(it.len()).any(|run| run == it));
    let mut named_ones = HashMap::new();
    for (&at, own_names) in detailed.iter().zip(&names) {
        let Failed { run, tasks, .. } = &failed[at];
        let file = run.zip(tasks.first()).map(|(run, id)| build.printed_by(&run.run, id));
        add_printed(summary, at, file);
        let of_run = run.and_then(|it| logs.get(&*it.run.id)).map_or(&[][..], Vec::as_slice);
        let own = of_run.iter().filter(|(_, log)| is_named(log, own_names));
        let is_common = |(place, log): &&(usize, Vec<String>)| {
            !*named_ones.entry(*place).or_insert_with(|| names.iter().any(|names| is_named(log, names)))
        };
        let places = own.chain(of_run.iter().filter(is_common)).map(|(place, _)| *place);
        summary.failures.all[at].leads.attachments.extend(places.take(MOST_LOGS_OF_A_FAILURE));
    }
    add_outputs(summary, build, verdict);
}

/// A JUnit file has nothing but its failures' texts.
pub fn of_files(summary: &mut Summary) {
    (0..summary.failures.all.len()).for_each(|at| add_printed(summary, at, None));
}

/// The words by which a path may name it.
fn names_of(failure: &Failure) -> Vec<Vec<String>> {
    let name = failure.is_test.then(|| words(failure.id.rsplit("::").next().unwrap_or_default()));
    name.into_iter().chain(failure.seed.map(|seed| vec![seed.to_string()])).filter(|it| !it.is_empty()).collect()
}

fn add_printed(summary: &mut Summary, at: usize, file: Option<PathBuf>) {
    let failure = &mut summary.failures.all[at];
    let found = file.and_then(|path| Some((fs::symlink_metadata(&path).ok().filter(|it| it.is_file())?, path)));
    let (label, bytes, content) = match (found, &failure.evidence.detail) {
        (Some((found, path)), _) => ("whole output", found.len(), Content::File(path)),
        (None, detail) if detail.is_empty() => return,
        (None, detail) => ("output, as it was reported", detail.len() as u64, Content::Text(detail.clone())),
    };
    failure.leads.attachments.push(summary.attachments.len());
    let (saved, run) = (format!("printed/{}.txt", at + 1).into(), failure.shard.clone());
    let role = Role::Printed;
    summary.attachments.push(Attachment { label: label.to_owned(), run, role, bytes, content, saved, withheld: None });
}

/// By the run's id: each log's place among the attachments, and the words of its path.
fn logs_of_failed_runs<'a>(
    summary: &mut Summary,
    verdict: &Verdict<'a>,
) -> HashMap<&'a str, Vec<(usize, Vec<String>)>> {
    let shards = verdict.shards.iter();
    let failed = shards.filter(|it| it.status != Status::Passed || it.tests.iter().any(|it| it.state == State::Failed));
    let (mut logs, mut taken) = (HashMap::new(), HashSet::new());
    for Recorded { run, logs: dir, .. } in failed.flat_map(|shard| shard.runs.iter().rev().copied()) {
        logs.entry(&*run.id).or_insert_with(|| {
            let name = if taken.insert(run.name()) { run.name() } else { format!("{}.{:.8}", run.name(), run.id) };
            let first = summary.attachments.len();
            summary.attachments.extend(files_below(dir, &name, Role::Log));
            (first..).zip(summary.attachments[first..].iter().map(|it| words(&it.label))).collect()
        });
    }
    logs
}

fn add_outputs(summary: &mut Summary, build: &BuildDir, verdict: &Verdict) {
    let passed = verdict.shards.iter().filter(|it| it.status == Status::Passed && !it.recipe.outputs.is_empty());
    let (mut taken, mut files, mut bytes) = (HashSet::new(), 0, 0);
    for run in passed.flat_map(|shard| shard.last_runs()).filter(|run| taken.insert(&run.id)) {
        for mut output in files_below(&build.outputs_of(run), &run.name(), Role::Output) {
            if output.withheld.is_none() && (files == MOST_OUTPUTS || bytes + output.bytes > MOST_OUTPUT_BYTES) {
                output.withheld = Some("no room in the report");
            } else if output.withheld.is_none() {
                (files, bytes) = (files + 1, bytes + output.bytes);
            }
            summary.attachments.push(output);
        }
    }
}

/// Others can write to the root, so no link is followed to what only we may read.
fn files_below(dir: &Path, run: &str, role: Role) -> Vec<Attachment> {
    let attachment = |entry: walkdir::DirEntry| {
        let (found, name) =
            (fs::symlink_metadata(entry.path()).ok().filter(|it| it.is_file())?, entry.path().strip_prefix(dir).ok()?);
        let (top, withheld) = match role {
            Role::Output if Readers::of(&found) != Readers::All => ("outputs", Some(PRIVATE)),
            Role::Output => ("outputs", may_hold_a_secret(entry.path()).then_some("it holds a secret")),
            _ => ("logs", name.starts_with(RESTRICTED_LOGS).then_some(PRIVATE)),
        };
        let (label, saved) = (name.to_string_lossy().into_owned(), Path::new(top).join(run).join(name));
        let content = Content::File(entry.path().to_owned());
        Some(Attachment { label, run: run.to_owned(), role, bytes: found.len(), content, saved, withheld })
    };
    walkdir::WalkDir::new(dir)
        .follow_root_links(false)
        .sort_by_file_name()
        .into_iter()
        .flatten()
        .filter_map(attachment)
        .collect()
}

/// Logs have had theirs hidden, but outputs are kept as they were.
fn may_hold_a_secret(path: &Path) -> bool {
    let secrets = common::secrets::here();
    secrets.are_any() && File::open(path).and_then(|file| secrets.copy_hidden(file, io::sink())).unwrap_or(true)
}
