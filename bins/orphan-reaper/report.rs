//! What the reaper says: nothing if there was nothing to do, and otherwise one line for each action.

use std::sync::{Mutex, MutexGuard, PoisonError};

use common::settings::BuildId;
use common::{Error, Exit, Result, output};
use scheduler::{Force, JobId, Scheduler, State};
use serde::Serialize;
use store::jobs::Reason;

use crate::orphan::Orphan;

#[derive(Serialize)]
#[serde(untagged)]
pub enum Target {
    Job {
        #[serde(skip)]
        scheduler: &'static dyn Scheduler,
        id: JobId,
        name: String,
        state: State,
    },
    Tree {
        shard: String,
        pids: Vec<u32>,
    },
}

#[derive(Serialize)]
struct Action {
    action: &'static str,
    /// `tree`, or a scheduler's key.
    kind: &'static str,
    #[serde(flatten)]
    target: Target,
    #[serde(flatten)]
    build: Option<BuildId>,
    reason: Reason,
}

#[derive(Default)]
struct Recorded {
    actions: Vec<Action>,
    errors: Vec<Error>,
}

pub struct Report {
    pub is_dry_run: bool,
    is_json: bool,
    recorded: Mutex<Recorded>,
}

impl Report {
    pub fn new(is_dry_run: bool, is_json: bool) -> Self {
        Self { is_dry_run, is_json, recorded: Mutex::default() }
    }

    fn recorded(&self) -> MutexGuard<'_, Recorded> {
        self.recorded.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn action(&self, orphan: &Orphan, force: Force, target: Target) {
        let (action, done) = match force {
            Force::Ask => ("stop", "stopped"),
            Force::Kill => ("kill", "killed"),
            Force::Remove => ("remove", "removed"),
        };
        let kind = match target {
            Target::Job { scheduler, .. } => scheduler.description().key,
            Target::Tree { .. } => "tree",
        };
        let action = Action { action, kind, target, build: orphan.job.member.build.clone(), reason: orphan.reason };
        let line = format!("{} {}", if self.is_dry_run { "would stop" } else { done }, describe(&action));
        if !self.is_json {
            output::say(&line.replace('\n', " ")).unwrap_or_else(|error| self.fail(error));
        }
        self.recorded().actions.push(action);
    }

    /// Notes a failure, which does not keep us from the other orphans.
    pub fn fail(&self, error: Error) {
        let mut recorded = self.recorded();
        if !recorded.errors.contains(&error) {
            error.log();
            recorded.errors.push(error);
        }
    }

    pub fn finish(&self) -> Result<Exit> {
        let recorded = self.recorded();
        if self.is_json {
            let errors: Vec<&str> = recorded.errors.iter().map(|error| error.message.as_str()).collect();
            output::json(
                &serde_json::json!({ "dry_run": self.is_dry_run, "actions": recorded.actions, "errors": errors }),
            )?;
        }
        Ok(recorded.errors.iter().map(|error| error.exit).min_by_key(|exit| exit.code()).unwrap_or(Exit::Done))
    }
}

fn describe(action: &Action) -> String {
    let target = match &action.target {
        Target::Job { scheduler, id, name, .. } => format!("{scheduler} job {id} ({name})"),
        Target::Tree { shard, pids } => {
            let shown: Vec<String> = pids.iter().take(10).map(u32::to_string).collect();
            format!("shard {shard} (pid {}{})", shown.join(", "), if pids.len() > shown.len() { ", ..." } else { "" })
        }
    };
    let build = action.build.as_ref().map(|build| format!(" of {build}")).unwrap_or_default();
    let reason = match action.reason {
        Reason::OwnerGone => "its owner is gone",
        Reason::Cancelled => "its build was cancelled",
        Reason::Aborted => "its build was aborted",
    };
    format!("{target}{build}: {reason}")
}
