//! `--status`: who holds a lock, and who waits.

use std::path::Path;
use std::time::Duration;

use common::units::show_duration;
use common::{Exit, IoContext, Result, output};
use lease::{Lock, Mode, Participant, Sign};
use serde::Serialize;

#[derive(Serialize)]
struct Status<'a> {
    lock: &'a Path,
    holders: Vec<Row<'a>>,
    waiters: Vec<Row<'a>>,
}

/// Times are in seconds. What is unknown, or does not apply, is null.
#[derive(Serialize)]
struct Row<'a> {
    host: Option<&'a str>,
    pid: Option<u32>,
    uid: Option<u32>,
    job: Option<&'a str>,
    build: Option<&'a str>,
    command: &'a str,
    age: Option<f64>,
    mode: &'static str,
    slots: Option<u32>,
    pick: Option<&'a [String]>,
    slot: Option<&'a str>,
    token: Option<u64>,
    lease: Option<f64>,
    silence: Option<f64>,
    stale: bool,
}

pub fn show(path: &Path, json: bool) -> Result<Exit> {
    let lock = Lock::at(path);
    // A mistyped path or a failed mount must not read as a free lock.
    let parent = sys::dir::parent(lock.dir());
    std::fs::metadata(parent).on("find the directory", parent)?;
    let (holders, waiters): (Vec<Participant>, Vec<Participant>) =
        lock.participants()?.into_iter().partition(Participant::holds);
    if json {
        let (holders, waiters) = (holders.iter().map(row).collect(), waiters.iter().map(row).collect());
        output::json(&Status { lock: path, holders, waiters })?;
    } else if holders.is_empty() && waiters.is_empty() {
        output::say(&format!("{} is free", path.display()))?;
    } else {
        let heading = ["STATE", "MODE", "TOKEN", "HOST", "PID", "BUILD", "AGE", "COMMAND"].map(String::from).to_vec();
        let lines: Vec<Vec<String>> = [heading].into_iter().chain(holders.iter().chain(&waiters).map(line)).collect();
        output::say(&output::table(&lines))?;
    }
    Ok(Exit::Done)
}

fn row(participant: &Participant) -> Row<'_> {
    let seconds = |time: Option<Duration>| time.map(|time| time.as_millis() as f64 / 1000.0);
    let (owner, build) = (participant.owner.as_ref(), participant.build.as_ref());
    Row {
        host: owner.map(|owner| &*owner.host),
        pid: owner.map(|owner| owner.pid),
        uid: owner.map(|owner| owner.uid),
        job: build.map(|build| &*build.job),
        build: build.map(|build| &*build.build),
        command: &participant.command,
        age: seconds(participant.age),
        mode: participant.mode.name(),
        slots: if let Mode::Slots(count) = participant.mode { Some(count) } else { None },
        pick: if let Mode::Pick(names) = &participant.mode { Some(names) } else { None },
        slot: participant.slot.as_deref(),
        token: participant.token,
        lease: seconds(participant.length),
        silence: seconds(participant.silence),
        stale: participant.sign != Sign::Alive,
    }
}

fn line(participant: &Participant) -> Vec<String> {
    let mut state = if participant.holds() { "holding" } else { "waiting" }.to_owned();
    if let Some(silence) = participant.silence.filter(|_| participant.sign != Sign::Alive) {
        state += &format!(", silent for {}", show_duration(silence));
    }
    let mode = match (&participant.mode, &participant.slot) {
        (Mode::Slots(count), Some(slot)) => format!("slot {slot} of {count}"),
        (_, Some(name)) => format!("picked {name}"),
        (mode, None) => mode.to_string(),
    };
    let cells = [
        Some(state),
        Some(mode),
        participant.token.map(|token| token.to_string()),
        participant.owner.as_ref().map(|owner| owner.host.clone()),
        participant.owner.as_ref().map(|owner| owner.pid.to_string()),
        participant.build.as_ref().map(|build| build.to_string()),
        participant.age.map(show_duration),
        Some(
            if participant.owner.is_some() { &participant.command } else { "(unknown: the lock's state was damaged)" }
                .to_owned(),
        ),
    ];
    cells.map(|cell| cell.map_or_else(|| "-".to_owned(), |cell| cell.replace(['\n', '\t'], " "))).to_vec()
}
