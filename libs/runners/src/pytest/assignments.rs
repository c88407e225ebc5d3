//! Under `memory`, xdist's workers do not help themselves. Each says when it is free, and is given its next unit.

use std::collections::BTreeMap;

use common::Result;
use serde::Deserialize;

use exec::RunContext;
use exec::dispatcher::{Dispatcher, Unit};

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Event {
    /// A worker's number, and the bytes that it holds while it waits.
    WorkerIsFree(usize, u64),
    WorkerIsGone(usize),
}

pub struct Assignments<'a, 'c> {
    pub dispatcher: Dispatcher<'a, 'c>,
    free: BTreeMap<usize, u64>,
}

impl<'a, 'c> Assignments<'a, 'c> {
    pub fn new(dispatcher: Dispatcher<'a, 'c>) -> Self {
        Self { dispatcher, free: BTreeMap::new() }
    }

    /// The units that are to start after the plug-in's new `lines`, each with its worker.
    pub fn after(&mut self, lines: &[u8], run: &mut dyn RunContext<'a>) -> Result<Vec<(usize, Unit<'a>)>> {
        let events = lines.split(|&byte| byte == b'\n').filter(|line| line.starts_with(b"{\"worker_is_"));
        for event in events.filter_map(|line| serde_json::from_slice(line).ok()) {
            let (Event::WorkerIsFree(worker, _) | Event::WorkerIsGone(worker)) = event;
            self.dispatcher.release(worker);
            match event {
                Event::WorkerIsFree(_, bytes) => self.free.insert(worker, bytes),
                Event::WorkerIsGone(_) => self.free.remove(&worker),
            };
        }
        let mut assigned = Vec::new();
        // The one that holds the most has the most fixtures at hand, and would waste the most by waiting.
        while let Some((&worker, _)) = self.free.iter().max_by_key(|(_, bytes)| **bytes) {
            let idle: Vec<u64> = self.free.values().copied().collect();
            let Some(unit) = self.dispatcher.next(worker, &idle, run)? else { break };
            self.free.remove(&worker);
            assigned.push((worker, unit));
        }
        Ok(assigned)
    }
}
