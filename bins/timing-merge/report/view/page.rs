//! What a report for people says, and in which order: the verdict, what broke, what is doubtful, and then the times.

use std::collections::{HashMap, HashSet};

use common::output::count;
use common::revision::short;
use common::units::{show_seconds, show_size};
use results::verdict::Status;

pub use super::cause::Cause;
use super::cause::cause;
use super::clip::{LONGEST, clipped, left_out};
use super::svg::svg;
use crate::report::causes::Failure;
use crate::report::summary::{Agent, Counts, Mention, Peak, Reused, Shard, Summary};

/// How many of the tests that used the most memory are named.
const HIGHEST_PEAKS: usize = 5;

/// How much of each part a format has room for. What is left out is always counted.
#[derive(Clone, Copy)]
pub struct Limits {
    pub causes: usize,
    /// Tests named in one list.
    pub names: usize,
    /// Lines of one failure's text.
    pub lines: usize,
    pub shards: usize,
    pub has_pictures: bool,
}

pub enum Block {
    Heading(String),
    Sentence(String),
    /// Text to copy.
    Verbatim(String),
    Table(Table),
    /// HTML shows it when its label is clicked, and the other formats not at all.
    Folded(String, Table),
    Cause(Cause),
    /// In SVG, which only HTML shows.
    Picture(String),
    /// A small picture, which only HTML shows, with its title and what it says in words.
    Chart {
        title: String,
        svg: String,
        lines: Vec<String>,
    },
}

pub struct Table {
    pub head: Vec<&'static str>,
    pub rows: Vec<Vec<Cell>>,
}

pub enum Cell {
    Text(String),
    Number(String),
    Status(Status),
    /// With a remark below it.
    Noted(String, String),
    /// In SVG, which only HTML shows.
    Picture(String),
    /// A place among the summary's attachments, which only HTML shows.
    File(usize),
}

impl Cell {
    pub fn text(&self) -> String {
        match self {
            Self::Text(text) | Self::Number(text) | Self::Noted(text, _) => text.clone(),
            Self::Status(status) => status.to_string(),
            Self::Picture(_) | Self::File(_) => String::new(),
        }
    }
}

/// "120 tests: 117 passed (1 flaky), 2 failed, 1 missing".
fn tally(counts: Counts) -> String {
    let notes = numbered(&[(counts.flaky, "flaky"), (counts.reused, "reused")]);
    let passed = if notes.is_empty() { "passed".to_owned() } else { format!("passed ({notes})") };
    let failed = if counts.excused > 0 { format!("failed ({} excused)", counts.excused) } else { "failed".to_owned() };
    let parts = [
        (counts.passed, &*passed),
        (counts.failed, &*failed),
        (counts.skipped, "skipped"),
        (counts.missing, "missing"),
    ];
    match numbered(&parts) {
        parts if parts.is_empty() => "no tests".to_owned(),
        parts => format!("{}: {parts}", count(counts.tests, "test")),
    }
}

/// "2 failed, 1 missing", without those of which there are none.
pub fn numbered(parts: &[(usize, &str)]) -> String {
    let parts = parts.iter().filter(|(number, _)| *number > 0).map(|(number, word)| format!("{number} {word}"));
    parts.collect::<Vec<_>>().join(", ")
}

/// What follows the status on the first line: the counts, all that qualifies them, and what they are of.
pub fn headline(summary: &Summary) -> String {
    let build = summary.build.as_ref().filter(|_| !summary.is_at_desk);
    let build = build.map(|build| format!("{}, ", clipped(build, LONGEST))).unwrap_or_default();
    let edits = if summary.is_edited { " with uncommitted edits" } else { "" };
    let branch = summary.branch.as_ref().map(|branch| format!("branch {}", clipped(branch, 100)));
    let commit = summary.commit.as_ref().map(|commit| format!("commit {}{edits}", clipped(short(commit), 100)));
    let source = commit.into_iter().chain(branch).collect::<Vec<_>>().join(", ");
    let parts = [
        Some(format!("{build}{}", tally(summary.counts()))),
        reason_outside_tests(summary).map(|reason| clipped(&reason, 200)),
        failing_metrics(summary),
        (!summary.failed_audits.is_empty()).then(|| count(summary.failed_audits.len(), "failed audit")),
        Some(summary.reused.iter().filter(|it| it.is_step).count())
            .filter(|&steps| steps > 0)
            .map(|steps| format!("{} reused", count(steps, "step"))),
        (!summary.unlisted.is_empty()).then(|| format!("{} not planned", summary.unlisted.len())),
        Some(source).filter(|source| !source.is_empty()),
    ];
    parts.into_iter().flatten().collect::<Vec<_>>().join("; ")
}

fn failing_metrics(summary: &Summary) -> Option<String> {
    let mut failing = summary.metrics.failing();
    let first = clipped(&summary.metrics.line(failing.next()?), 200);
    Some(match failing.count() {
        0 => first,
        more => format!("{first}, and {}", count(more, "more failing metric")),
    })
}

/// Why it has not passed, where no count of tests says so.
fn reason_outside_tests(summary: &Summary) -> Option<String> {
    let (counts, status) = (summary.counts(), summary.status());
    let has_failed_outside =
        |shard: &&Shard| summary.failures.all.iter().any(|it| !it.is_test && it.shard == shard.name);
    let mut worst = summary.shards.iter().filter(|shard| shard.status == status);
    let shard = match (status, counts.failed - counts.excused, counts.missing) {
        (Status::Passed, ..) | (_, 1.., _) => return None,
        (_, _, 0) => worst.next(),
        _ => Some(worst.find(has_failed_outside)?),
    };
    let platform =
        || summary.platforms.iter().find(|it| !it.why.is_empty()).map(|it| format!("{} {}", it.name, it.why));
    shard.map(|shard| format!("{} {}", shard.name, why(summary, shard))).or_else(platform)
}

/// Without an error line that it quotes, and that its failure will lead with.
fn why<'a>(summary: &Summary, shard: &'a Shard) -> &'a str {
    let failure = summary.failures.all.iter().find(|it| !it.is_test && it.shard == shard.name);
    let mut lines = failure.into_iter().flat_map(|it| it.evidence.cause_lines.first());
    let shorter = lines.find_map(|line| shard.why.strip_suffix(line)?.strip_suffix(": "));
    shorter.filter(|&it| it != "failed").unwrap_or(&shard.why)
}

pub fn blocks(summary: &Summary, limits: Limits) -> Vec<Block> {
    let mut page = Page { blocks: Vec::new(), summary, limits, is_brief: summary.is_at_desk && !limits.has_pictures };
    page.verdict();
    page.metrics();
    page.failures();
    let audits = summary.failed_audits.iter().collect();
    page.mentions("Failed audits: a flaky test, or an input that is ignored", ["shard", "on the same inputs"], audits);
    page.mentions("Flaky: failed, then passed", ["shard", "first failure"], summary.flaky.iter().collect());
    page.missing();
    page.mentions("Mended: failed before this build", ["shard", "before"], summary.mended.iter().collect());
    page.mentions("Skipped here, but run on the trunk", ["shard", "why"], summary.newly_skipped.iter().collect());
    page.mentions("In quarantine, but long passing", ["shard", "record"], summary.needless_quarantine.iter().collect());
    page.mentions("Not planned: the runner did not list it", ["stage", "why"], summary.unlisted.iter().collect());
    page.reused();
    if !page.is_brief {
        page.times();
        page.peaks();
    }
    page.blocks
}

struct Page<'a> {
    blocks: Vec<Block>,
    summary: &'a Summary,
    limits: Limits,
    /// At a desk, nothing that is as usual may push a failure off the screen.
    is_brief: bool,
}

pub fn text(text: &str) -> Cell {
    Cell::Text(clipped(&text.replace('\n', " "), LONGEST))
}

pub fn time(seconds: Option<f64>) -> Cell {
    Cell::Number(seconds.map_or("-".to_owned(), show_seconds))
}

pub fn table(head: Vec<&'static str>, rows: Vec<Vec<Cell>>) -> Block {
    Block::Table(narrowed(head, rows))
}

/// Leaves out the columns that are empty in every row.
pub fn narrowed(mut head: Vec<&'static str>, mut rows: Vec<Vec<Cell>>) -> Table {
    let is_empty = |cell: &Cell| !matches!(cell, Cell::Picture(_) | Cell::File(_)) && matches!(&*cell.text(), "" | "-");
    for column in (0..head.len()).rev() {
        if rows.iter().all(|row| is_empty(&row[column])) {
            head.remove(column);
            rows.iter_mut().for_each(|row| drop(row.remove(column)));
        }
    }
    Table { head, rows }
}

impl Page<'_> {
    fn say(&mut self, sentence: &str) {
        self.blocks.push(Block::Sentence(clipped(sentence, LONGEST)));
    }

    fn say_left_out(&mut self, all: usize, shown: usize, noun: &str) {
        self.blocks.extend(left_out(all, shown, noun).map(Block::Sentence));
    }

    fn table(&mut self, head: Vec<&'static str>, rows: Vec<Vec<Cell>>) {
        self.blocks.push(table(head, rows));
    }

    fn verdict(&mut self) {
        let summary = self.summary;
        if summary.is_build && !(self.is_brief && summary.platforms.len() == 1) {
            let row = |it: &crate::report::summary::Platform| {
                let failing = summary.metrics.failing().filter(|metric| metric.platform == it.name).count();
                let results = match (it.counts.tests, failing) {
                    _ if !it.why.is_empty() => it.why.clone(),
                    (_, 0) => tally(it.counts),
                    (0, _) => count(failing, "failing metric"),
                    _ => format!("{}; {}", tally(it.counts), count(failing, "failing metric")),
                };
                vec![text(&it.name), Cell::Status(it.status), Cell::Text(results)]
            };
            self.table(vec!["platform", "status", "results"], summary.platforms.iter().map(row).collect());
        }
        let counts = summary.counts();
        if summary.is_build && counts.tests > 0 && summary.shards.iter().any(|shard| shard.status == Status::Unfinished)
        {
            let (done, ended) = (counts.tests - counts.missing, summary.shards.iter().filter(|it| it.has_ended));
            let (tests, shards) = (count(counts.tests, "test"), count(summary.shards.len(), "shard"));
            self.say(&format!(
                "So far {done} of {tests} ({}%) and {} of {shards} have ended.",
                done * 100 / counts.tests,
                ended.count()
            ));
        }
        // Causes come before what followed from them, and shards with one fate share a sentence.
        let mut troubled: Vec<&Shard> = summary.shards.iter().filter(|shard| shard.status != Status::Passed).collect();
        troubled.sort_by_key(|shard| (shard.status != Status::Failed, shard.status));
        let fates: Vec<&[&Shard]> = troubled.chunk_by(|a, b| a.status != Status::Failed && a.why == b.why).collect();
        let in_headline = reason_outside_tests(summary).map(|reason| clipped(&reason, 200));
        for shards in fates.iter().take(self.limits.names) {
            let names: Vec<&str> = shards.iter().take(8).map(|shard| &*shard.name).collect();
            let more = if shards.len() > names.len() {
                format!(" and {} more", shards.len() - names.len())
            } else {
                String::new()
            };
            let each = if shards.len() > 1 { "Each of " } else { "" };
            let sentence = format!("{each}{}{more} {}", names.join(", "), why(summary, shards[0]));
            if in_headline.as_ref() != Some(&sentence) || shards[0].status != Status::Failed {
                self.say(&sentence);
            }
        }
        let shown = fates.iter().take(self.limits.names).map(|shards| shards.len()).sum();
        self.say_left_out(troubled.len(), shown, if summary.is_build { "shard" } else { "report" });
        if !troubled.iter().any(|shard| matches!(shard.reason, Some(results::verdict::Reason::Cancelled(_))))
            && summary.status() != Status::Passed
        {
            summary.cancellations.iter().take(self.limits.names).for_each(|sentence| self.say(sentence));
        }
    }

    fn failures(&mut self) {
        let failures = &self.summary.failures;
        if failures.all.is_empty() {
            return;
        }
        let (all, causes) = (failures.all.len(), failures.causes.len());
        let folded = if causes < all { format!(" with {}", count(causes, "cause")) } else { String::new() };
        self.blocks.push(Block::Heading(format!("{}{folded}", count(all, "failure"))));
        let mut groups: Vec<Vec<&Failure>> = Vec::new();
        for places in &failures.causes {
            let mut members: Vec<&Failure> = places.iter().map(|&place| &failures.all[place]).collect();
            members.sort_by_key(|it| it.rank());
            groups.extend(members.chunk_by(|a, b| a.rank() == b.rank()).map(<[_]>::to_vec));
        }
        groups.sort_by_key(|members| (members[0].is_test, members[0].rank(), std::cmp::Reverse(members.len())));
        let mut shown_logs = HashSet::new();
        for members in groups.iter().take(self.limits.causes) {
            self.blocks.push(Block::Cause(cause(members, self.limits.names, self.limits.lines, &mut shown_logs)));
        }
        self.say_left_out(groups.len(), self.limits.causes, "cause");
    }

    fn mentions(&mut self, heading: &str, [place, remark]: [&'static str; 2], tests: Vec<&Mention>) {
        if !tests.is_empty() {
            self.blocks.push(Block::Heading(heading.to_owned()));
            let row = |it: &&Mention| vec![text(&it.id), text(&it.shard), Cell::Text(clipped(&it.message, 120))];
            self.table(vec!["test", place, remark], tests.iter().take(self.limits.names).map(row).collect());
            self.say_left_out(tests.len(), self.limits.names, "test");
        }
    }

    /// Tests that were running, or that a finished shard passed over, say more than those that are only waiting.
    fn missing(&mut self) {
        let shards: HashMap<&str, &Shard> = self.summary.shards.iter().map(|shard| (&*shard.name, shard)).collect();
        let explain = |it: &Mention| {
            let (rank, message) = match shards[&*it.shard] {
                shard if shard.status == Status::Cancelled => return None,
                shard if shard.running.contains(&it.id) => (0, "started, and has not ended"),
                shard if shard.has_ended => (1, "its shard ended without it"),
                _ => (2, "not started"),
            };
            Some((rank, Mention { id: it.id.clone(), shard: it.shard.clone(), message: message.to_owned() }))
        };
        let mut tests: Vec<(u8, Mention)> = self.summary.missing.iter().filter_map(explain).collect();
        tests.sort_by_key(|(rank, _)| *rank);
        self.mentions(
            "Missing: planned, with no result",
            ["shard", "state"],
            tests.iter().map(|(_, test)| test).collect(),
        );
    }

    fn metrics(&mut self) {
        let Some(section) = super::metrics::section(&self.summary.metrics, self.limits.names) else { return };
        self.blocks.push(Block::Heading("Metrics".to_owned()));
        section.lines.iter().for_each(|line| self.say(line));
        if let Some(tables) = section.accepting {
            self.say("If that is meant, add this to the end of shardyard.toml:");
            self.blocks.push(Block::Verbatim(tables));
        }
        section.remarks.iter().for_each(|remark| self.say(remark));
    }

    fn reused(&mut self) {
        let (reused, most) = (&self.summary.reused, self.limits.names);
        if !reused.is_empty() && !self.is_brief {
            self.blocks.push(Block::Heading("Reused: passed before, on the same inputs".to_owned()));
            let saved = show_seconds(reused.iter().map(|it| it.seconds).sum());
            let (steps, audited) = (reused.iter().filter(|it| it.is_step).count(), self.summary.counts().audited);
            let kinds = [(reused.len() - steps, "test"), (steps, "step")].into_iter().filter(|it| it.0 > 0);
            let tests = Vec::from_iter(kinds.map(|(number, kind)| count(number, kind))).join(" and ");
            self.say(&format!("{tests} did not run, which saved about {saved}; {audited} more ran as an audit."));
            let row = |it: &Reused| vec![text(&it.id), text(&it.stage), text(&it.build)];
            self.table(vec!["test", "stage", "passed in"], reused.iter().take(most).map(row).collect());
            self.say_left_out(reused.len(), most, "test");
        }
        let not_reused =
            Vec::from_iter(self.summary.not_reused.iter().filter(|(_, it)| it.is_unseen || !self.is_brief));
        if !not_reused.is_empty() {
            self.blocks.push(Block::Heading("Not reused".to_owned()));
        }
        for (stage, reason) in not_reused.into_iter().take(most) {
            let (tasks, why) = (count(reason.tasks, "task"), clipped(&reason.why, LONGEST));
            let what = if reason.is_unseen { "cannot be recorded" } else { "had to run" };
            let remedy = reason
                .remedy
                .as_ref()
                .map(|key| format!(" Only if that can decide no result, add {}", clipped(key, LONGEST)));
            self.say(&format!("{stage}: {tasks} {what}: {why}.{}", remedy.unwrap_or_default()));
        }
    }

    fn times(&mut self) {
        let summary = self.summary;
        if let Some(timeline) = summary.timeline.as_ref().filter(|_| self.limits.has_pictures) {
            self.blocks.extend([Block::Heading("Timeline".to_owned()), Block::Picture(svg(timeline))]);
        }
        if summary.shards.len() > usize::from(!summary.is_build) {
            self.shards();
        }
        if !summary.agents.is_empty() {
            self.blocks.push(Block::Heading("Agents".to_owned()));
            let row = |it: &Agent| {
                let number = |number: usize| Cell::Number(number.to_string());
                vec![
                    text(&it.name),
                    text(&it.host),
                    text(&it.state.to_string()),
                    number(it.tests.len()),
                    number(it.claims),
                    time(it.seconds),
                ]
            };
            let rows = summary.agents.iter().take(self.limits.shards).map(row).collect();
            self.table(vec!["agent", "host", "state", "tests", "claims", "time"], rows);
            self.say_left_out(summary.agents.len(), self.limits.shards, "agent");
        }
    }

    fn peaks(&mut self) {
        let peaks = &self.summary.peaks;
        if !peaks.is_empty() {
            self.blocks.push(Block::Heading("Highest peaks of memory".to_owned()));
            let row = |it: &Peak| {
                let note = if it.out_of_memory { "killed for lack of memory" } else { "" };
                vec![
                    Cell::Number(it.bytes.map_or("-".to_owned(), show_size)),
                    text(&it.id),
                    text(&it.shard),
                    text(note),
                ]
            };
            let shown = (peaks.partition_point(|it| it.out_of_memory) + HIGHEST_PEAKS).min(self.limits.names);
            self.table(vec!["peak", "test", "shard", "note"], peaks.iter().take(shown).map(row).collect());
        }
    }

    fn shards(&mut self) {
        let (summary, most) = (self.summary, self.limits.shards);
        let (heading, noun) = if summary.is_build { ("Shards", "shard") } else { ("Reports", "report") };
        self.blocks.push(Block::Heading(heading.to_owned()));
        let mut shards: Vec<&Shard> = summary.shards.iter().collect();
        if shards.len() > most {
            shards.sort_by_key(|shard| (std::cmp::Reverse(shard.status), shard.slow.is_none()));
        }
        let row = |shard: &&Shard| {
            let Counts { tests, missing, .. } = shard.counts;
            let tests = if missing > 0 { format!("{} of {tests}", tests - missing) } else { tests.to_string() };
            let hosts = if shard.hosts.len() > 3 { count(shard.hosts.len(), "host") } else { shard.hosts.join(", ") };
            let slow =
                shard.slow.map(|factor| format!("slow: {factor:.1} times its stage's median")).unwrap_or_default();
            let (name, status) = (text(&shard.name), Cell::Status(shard.status));
            vec![
                name,
                status,
                Cell::Number(tests),
                time(shard.predicted.filter(|_| !shard.is_shared)),
                time(shard.seconds),
                text(&hosts),
                Cell::Text(slow),
            ]
        };
        let head = vec![noun, "status", "tests", "predicted", "actual", "host", "note"];
        self.table(head, shards.iter().take(most).map(row).collect());
        self.say_left_out(shards.len(), most, noun);
    }
}
