//! Who ran what, and when: a row for each run, a lane for each worker, a bar for each try of a test.
//!
//! Each host stamps its own runs, so a wrong clock shifts a row. Nothing is decided by these times.

use std::collections::HashSet;

use common::delays;
use results::Outcome;
use results::journal::{Finished, JournalEntry};
use results::verdict::{Facts, Recorded, SessionState, ShardVerdict, Status, Verdict};

/// More workers than this share lanes.
const MOST_LANES: usize = 256;

#[derive(Default)]
pub struct Timeline {
    pub rows: Vec<Row>,
    /// Where a time in which nothing ran was cut out, and how long it was.
    pub pauses: Vec<(f64, f64)>,
}

pub struct Row {
    pub name: String,
    pub host: String,
    pub status: Status,
    /// A word for how it ended, if it did not simply pass.
    pub note: String,
    /// Seconds from the timeline's start; `None` if it never began.
    pub start: Option<f64>,
    pub seconds: f64,
    pub predicted: Option<f64>,
    /// A later run replaced it.
    pub is_replaced: bool,
    pub lanes: Vec<Vec<Bar>>,
    pub waits: Vec<Wait>,
}

/// A time in which a worker waited for a lock, a cache or a queue.
pub struct Wait {
    /// `None` if the worker is not known.
    pub lane: Option<usize>,
    /// Seconds from its row's start.
    pub start: f64,
    pub seconds: f64,
    pub what: String,
}

pub struct Bar {
    pub id: String,
    /// Seconds from its row's start.
    pub start: f64,
    pub seconds: f64,
    pub kind: Kind,
    pub peak_bytes: Option<u64>,
    pub out_of_memory: bool,
}

/// In rising order of how much a reader needs to see it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Skipped,
    Passed,
    /// A pass after a failure.
    Flaky,
    Failed,
}

pub fn of(facts: &Facts, verdict: &Verdict) -> Timeline {
    let mut rows = Vec::new();
    let mut runs: Vec<&Recorded> = facts.runs.iter().collect();
    runs.sort_by(|a, b| a.run.started.total_cmp(&b.run.started));
    for shards in verdict.shards.chunk_by(|a, b| a.recipe.name == b.recipe.name) {
        let stage = &shards[0].recipe.name;
        let sessions: Vec<_> = runs.iter().filter(|it| it.run.shard.is_none() && it.run.stage == *stage).collect();
        for shard in shards {
            let own = runs.iter().filter(|it| it.run.shard.as_deref() == Some(shard.name));
            rows.extend(own.map(|recorded| shard_row(shard, recorded)));
            if !shard.has_begun && sessions.is_empty() {
                rows.push(idle_row(shard));
            }
        }
        rows.extend(sessions.into_iter().map(|recorded| session_row(facts, recorded, shards[0].recipe.step.is_some())));
    }
    let pauses = close_up(&mut rows);
    Timeline { rows, pauses }
}

fn row(name: String, recorded: &Recorded, is_step: bool) -> Row {
    let (run, mut lanes) = (&recorded.run, lanes(recorded));
    let last = lanes.iter().flatten().map(|bar| bar.start + bar.seconds).fold(0.0, f64::max);
    let status = match &run.end {
        None => Status::Unfinished,
        Some(end) if end.cancelled.is_some() => Status::Cancelled,
        Some(end) if end.passed => Status::Passed,
        Some(_) => Status::Failed,
    };
    let seconds = run.end.as_ref().map_or(last, |end| end.seconds.max(last));
    if is_step && matches!(status, Status::Passed | Status::Failed) {
        let kind = if status == Status::Passed { Kind::Passed } else { Kind::Failed };
        lanes = vec![vec![Bar {
            id: run.stage.to_string(),
            start: 0.0,
            seconds,
            kind,
            peak_bytes: None,
            out_of_memory: false,
        }]];
    }
    let note = if status == Status::Passed { String::new() } else { status.to_string() };
    let (host, start) = (run.host.clone(), Some(run.started));
    let waits = waits(recorded, lanes.len(), seconds);
    Row { name, host, status, note, start, seconds, predicted: None, is_replaced: false, lanes, waits }
}

fn waits(recorded: &Recorded, lanes: usize, row_seconds: f64) -> Vec<Wait> {
    let wait = |delay: &delays::Delay| {
        let delays::Kind::Wait(what) = &delay.kind else { return None };
        let start = (delay.started - recorded.run.started).min(row_seconds).max(0.0);
        let lane = recorded.worker_of(delay).map(|worker| worker as usize).filter(|&lane| lane < lanes);
        Some(Wait { lane, start, seconds: delay.seconds.min(row_seconds - start), what: what.clone() })
    };
    recorded.delays.iter().filter_map(wait).collect()
}

fn shard_row(shard: &ShardVerdict, recorded: &Recorded) -> Row {
    let run = &recorded.run;
    let name = if run.round == 0 { shard.name.to_owned() } else { format!("{} rerun {}", shard.name, run.round) };
    let mut row = row(name, recorded, shard.recipe.step.is_some());
    row.is_replaced = shard.runs.iter().all(|it| it.run.id != run.id);
    row.predicted = (run.round == 0 && !row.is_replaced).then_some(shard.predicted);
    if row.is_replaced {
        row.note = "replaced".to_owned();
    }
    row
}

fn session_row(facts: &Facts, recorded: &Recorded, is_step: bool) -> Row {
    let row = row(format!("{} agent", recorded.run.stage), recorded, is_step);
    match facts.session(recorded).state {
        SessionState::Died => Row { status: Status::Failed, note: "died".to_owned(), ..row },
        _ => row,
    }
}

fn idle_row(shard: &ShardVerdict) -> Row {
    Row {
        name: shard.name.to_owned(),
        host: String::new(),
        status: shard.status,
        note: if shard.status == Status::Cancelled { "cancelled" } else { "not started" }.to_owned(),
        start: None,
        seconds: 0.0,
        predicted: None,
        is_replaced: false,
        lanes: vec![Vec::new()],
        waits: Vec::new(),
    }
}

/// Where the runner does not say when or on which worker, a test takes the worker that is free first.
fn lanes(recorded: &Recorded) -> Vec<Vec<Bar>> {
    let mut tries: Vec<&Finished> = recorded.entries.iter().filter_map(JournalEntry::finished).collect();
    if tries.iter().all(|it| it.started.is_some()) {
        tries.sort_by(|a, b| a.started.unwrap_or(0.0).total_cmp(&b.started.unwrap_or(0.0)));
    }
    let count = (recorded.run.workers as usize).clamp(1, MOST_LANES);
    let mut lanes: Vec<Vec<Bar>> = (0..count).map(|_| Vec::new()).collect();
    let mut failed = HashSet::new();
    for finished in tries {
        let end = |lane: usize| lanes[lane].last().map_or(0.0, |bar| bar.start + bar.seconds);
        let free = || (0..count).min_by(|&a, &b| end(a).total_cmp(&end(b))).unwrap_or(0);
        // xdist gives the successor of a crashed worker a new number.
        let lane = finished.worker.map(|worker| worker as usize).filter(|&worker| worker < count).unwrap_or_else(free);
        let start = finished.started.map_or(end(lane), |started| (started - recorded.run.started).max(0.0));
        let kind = match finished.outcome {
            Outcome::Passed if failed.contains(&*finished.id) => Kind::Flaky,
            Outcome::Passed => Kind::Passed,
            Outcome::Skipped => Kind::Skipped,
            Outcome::Failed => Kind::Failed,
        };
        failed.extend((kind == Kind::Failed).then_some(&*finished.id));
        let Finished { seconds, peak_bytes, out_of_memory, .. } = *finished;
        lanes[lane].push(Bar {
            id: finished.id.clone(),
            start,
            seconds: seconds.unwrap_or(0.0),
            kind,
            peak_bytes,
            out_of_memory,
        });
    }
    lanes
}

/// Counts time from the first start, and cuts out long pauses, such as the night before a rerun.
fn close_up(rows: &mut [Row]) -> Vec<(f64, f64)> {
    let longest = rows.iter().map(|row| row.seconds).fold(0.0, f64::max);
    let mut begun: Vec<(&mut f64, f64)> =
        rows.iter_mut().filter_map(|row| Some((row.start.as_mut()?, row.seconds))).collect();
    begun.sort_by(|a, b| a.0.total_cmp(b.0));
    let (mut origin, mut end, mut pauses) = (begun.first().map_or(0.0, |first| *first.0), 0.0, Vec::new());
    for (start, seconds) in begun {
        let pause = *start - origin - end;
        if pause > longest.max(1.0) {
            pauses.push((end, pause));
            origin += pause;
        }
        *start -= origin;
        end = f64::max(end, *start + seconds);
    }
    pauses
}
