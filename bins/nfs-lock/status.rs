//! `--status`: who holds a lock, who waits, and which names are out of service.

use std::path::Path;
use std::time::Duration;

use common::units::show_duration;
use common::{Exit, Result, output};
use lease::{Disabled, Mode, Participant, Sign};
use serde::Serialize;

use crate::service;

#[derive(Serialize)]
struct Status<'a> {
    lock: &'a Path,
    holders: Vec<Row<'a>>,
    waiters: Vec<Row<'a>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    disabled: Vec<DisabledRow<'a>>,
}

#[derive(Serialize)]
struct DisabledRow<'a> {
    name: &'a str,
    reason: Option<&'a str>,
    host: Option<&'a str>,
    uid: Option<u32>,
    job: Option<&'a str>,
    build: Option<&'a str>,
    age: Option<f64>,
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
    let lock = service::existing_place(path)?;
    let disabled = lock.names().disabled()?;
    let (holders, waiters): (Vec<Participant>, Vec<Participant>) =
        lock.participants()?.into_iter().partition(Participant::holds);
    if json {
        let (holders, waiters) = (holders.iter().map(row).collect(), waiters.iter().map(row).collect());
        let disabled = disabled.iter().map(disabled_row).collect();
        output::json(&Status { lock: path, holders, waiters, disabled })?;
        return Ok(Exit::Done);
    }
    if holders.is_empty() && waiters.is_empty() {
        output::say(&format!("{} is free", path.display()))?;
    } else {
        let heading = ["STATE", "MODE", "TOKEN", "HOST", "PID", "BUILD", "AGE", "COMMAND"].map(String::from).to_vec();
        let lines: Vec<Vec<String>> = [heading].into_iter().chain(holders.iter().chain(&waiters).map(line)).collect();
        output::say(&output::table(&lines))?;
    }
    for name in &disabled {
        output::say(&disabled_line(name))?;
    }
    Ok(Exit::Done)
}

fn seconds(time: Option<Duration>) -> Option<f64> {
    time.map(|time| time.as_millis() as f64 / 1000.0)
}

fn disabled_row(disabled: &Disabled) -> DisabledRow<'_> {
    DisabledRow {
        name: &disabled.name,
        reason: disabled.reason.as_deref(),
        host: disabled.host.as_deref(),
        uid: disabled.uid,
        job: disabled.build.as_ref().map(|build| &*build.job),
        build: disabled.build.as_ref().map(|build| &*build.build),
        age: seconds(disabled.age),
    }
}

fn disabled_line(disabled: &Disabled) -> String {
    let parts = [
        disabled.age.map(|age| format!(" for {}", show_duration(age))),
        disabled.host.as_ref().map(|host| format!(", from {host}")),
        disabled.build.as_ref().map(|build| format!(" in {build}")),
        disabled.reason.as_ref().map(|reason| format!(": {reason}")),
    ];
    let line = format!("{} is out of service{}", disabled.name, parts.into_iter().flatten().collect::<String>());
    line.replace(['\n', '\t'], " ")
}

fn row(participant: &Participant) -> Row<'_> {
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
