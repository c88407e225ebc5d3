//! What the executor, a worker and its deputy say to each other, and where.

use std::collections::BTreeMap;

use results::journal::Finished;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::limits::Limits;

pub const EVENTS: &str = "events.jsonl";
pub const ORDERS: &str = ".orders";
pub const BELL: &str = ".bell";
pub const STOP: &str = ".stop";
/// With a task's number, the file of what it has printed.
const OUTPUT: &str = ".output";

/// The same of its `$SHARDYARD_METRICS`. `protocol.py` has it too.
const METRICS: &str = ".metrics";

pub fn metrics_of(task: usize) -> String {
    format!("{METRICS}-{task}")
}

pub fn output_of(task: usize) -> String {
    format!("{OUTPUT}-{task}")
}

/// Whether a file of this name is of no use once the crew has ended.
pub fn is_ours(name: &str) -> bool {
    [ORDERS, BELL, STOP, OUTPUT, METRICS].contains(&name.split('-').next().unwrap_or_default())
}

/// One entry of an order.
#[derive(Serialize)]
pub struct Task<'a> {
    /// Of its first test.
    pub id: &'a str,
    pub number: usize,
    /// As their runner calls them.
    pub tests: Vec<&'a str>,
    pub is_grouped: bool,
    pub variables: BTreeMap<&'static str, String>,
    pub limits: Option<Limits>,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Event {
    /// It has read all its orders. While it waits, it holds so many bytes.
    Free {
        worker: usize,
        held: u64,
        has_deputy: bool,
    },
    Start(String),
    /// From a deputy: the processes of the task with this id have held so many bytes.
    Peak(String, u64),
    Result(Box<Told>),
    /// From the launcher, which may start another.
    Gone {
        worker: usize,
        has_crashed: bool,
        of: String,
    },
    /// The runner wants no more tests, as after `--maxfail`.
    Enough(()),
    Problem(String),
    Cut(String),
}

#[derive(Deserialize)]
pub struct Told {
    #[serde(flatten)]
    pub result: Finished,
    /// Its deputy has stopped it for this limit.
    pub overrun: Option<String>,
    /// Its deputy has ended the worker too.
    #[serde(default)]
    pub is_abandoned: bool,
    #[serde(default)]
    pub has_output: bool,
    #[serde(default)]
    pub more: Map<String, Value>,
}

/// From a worker to its deputy. Where the line begins with `?`, the worker waits for a [`Reply`].
#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Request {
    /// The worker's end of this line, as /proc shows it. Only the children that it forks have that too.
    Socket(String),
    /// `mark` is a variable that the task's processes inherit, as `NAME=value`.
    Begin { id: String, number: usize, limits: Option<Limits>, mark: String },
    /// While the worker waits for us, the task's time stands still.
    Waiting(bool),
    /// What the worker starts meanwhile serves later tasks too, and is spared.
    Sharing(bool),
    /// The task has ended but for clearing up, which may take longer than obeying an interruption.
    ClearingUp(()),
    /// With whether to stop what the task has left running.
    End(bool),
    /// Asks for [`Reply::held`].
    Held(()),
}

#[derive(Default, Serialize)]
pub struct Reply {
    pub overrun: Option<String>,
    /// By the processes below the worker.
    pub held: u64,
}
