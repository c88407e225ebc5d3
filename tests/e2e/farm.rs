//! A sandbox with a cluster: the double in tests/lsf-double.

use std::ops::Deref;
use std::path::PathBuf;

use serde::Deserialize;

use crate::harness::{Running, Sandbox, project, wait_until};

/// A command that writes its pid to `<$0>.pid`, counts its starts in `<$0>.runs`, and waits for the file `go`.
pub const HOLD: &str = r#"echo run >>"$0.runs"; echo $$ >"$0.tmp"; mv "$0.tmp" "$0.pid"
    until [ -e go ]; do sleep 0.2; done; echo finished"#;

pub struct Farm(Sandbox);

#[derive(Debug, Deserialize)]
pub struct Job {
    pub id: u32,
    pub name: String,
    pub state: String,
    pub options: serde_json::Value,
}

#[derive(Deserialize)]
pub struct Shown {
    pub jobs: Vec<Job>,
    calls: Vec<Vec<String>>,
    /// The jobs that are not over, or whose hooks still run.
    pub busy: usize,
}

impl Job {
    pub fn is_over(&self) -> bool {
        matches!(self.state.as_str(), "DONE" | "EXIT")
    }
}

impl Farm {
    pub fn new() -> Self {
        Self::on(Sandbox::new())
    }

    pub fn on(ci: Sandbox) -> Self {
        let path = format!("{}:{}", ci.var("PATH"), project().join("tests/lsf-double/bin").display());
        let state = ci.path("lsf").display().to_string();
        let farm = Self(ci.with("PATH", &path).with("LSF_DOUBLE", &state).with("SHARDYARD_LSF_POLL", "0.5s"));
        farm.double("start");
        farm
    }

    /// Steers the cluster; see the double's README.
    #[track_caller]
    pub fn double(&self, words: &str) {
        self.sh(&format!("lsf-double {words}")).succeeds();
    }

    pub fn show(&self) -> Shown {
        serde_json::from_value(self.run(&["lsf-double", "show"]).succeeds().json()).unwrap()
    }

    /// The arguments of each call of `program` so far.
    pub fn calls(&self, program: &str) -> Vec<Vec<String>> {
        self.show().calls.into_iter().filter(|call| call[0] == program).map(|call| call[1..].to_vec()).collect()
    }

    /// The state of the latest job with this id; empty if there is none.
    pub fn state(&self, id: u32) -> String {
        self.show().jobs.into_iter().rfind(|job| job.id == id).map(|job| job.state).unwrap_or_default()
    }

    /// Each look starts Python, so they are not made often.
    #[track_caller]
    pub fn wait_until(&self, what: &str, mut happened: impl FnMut(Shown) -> bool) {
        wait_until(what, || {
            let has_happened = happened(self.show());
            std::thread::sleep(std::time::Duration::from_millis(if has_happened { 0 } else { 150 }));
            has_happened
        });
    }

    #[track_caller]
    pub fn wait_for_state(&self, id: u32, state: &str) {
        let is_so = |shown: Shown| shown.jobs.iter().rfind(|job| job.id == id).is_some_and(|job| job.state == state);
        self.wait_until(&format!("job {id} is {state}"), is_so);
    }

    #[track_caller]
    pub fn wait_until_idle(&self) {
        self.wait_until("the cluster is idle", |shown| shown.busy == 0);
    }

    /// Waits until bjobs has been called so many more times.
    pub fn wait_for_polls(&self, more: usize) {
        let count = |shown: &Shown| shown.calls.iter().filter(|call| call[0] == "bjobs").count();
        let wanted = count(&self.show()) + more;
        self.wait_until("bjobs is called again", |shown| count(&shown) >= wanted);
    }
}

/// For any scheduler.
impl Sandbox {
    /// Submits [`HOLD`] under `name`. `before` and `options` are shell text: variables, and options for `run`.
    pub fn submit(&self, before: &str, options: &str, name: &str) -> Running {
        self.start_sh(&format!("{before} exec lsf-submit run --name {name} {options} -- sh -c '{HOLD}' {name}"))
    }

    /// As [`Sandbox::submit`], but waits until the command runs, and gives its pid too.
    pub fn hold(&self, options: &str, name: &str) -> (Running, u32) {
        (self.submit("", options, name), self.pid_of(name))
    }

    pub fn pid_of(&self, name: &str) -> u32 {
        self.wait_for(&format!("{name}.pid"));
        self.read(&format!("{name}.pid")).trim().parse().unwrap()
    }

    pub fn records(&self) -> Vec<PathBuf> {
        let entries = std::fs::read_dir(self.path("root/jobs")).into_iter().flatten();
        entries.map(|entry| entry.unwrap().path()).filter(|path| !path.ends_with("polls")).collect()
    }
}

impl Deref for Farm {
    type Target = Sandbox;

    fn deref(&self) -> &Sandbox {
        &self.0
    }
}

impl Drop for Farm {
    fn drop(&mut self) {
        // To bkill, each of these means more than one job.
        let is_explicit = |call: &Vec<String>| {
            let ids: Vec<_> = call.iter().filter(|word| !["-s", "KILL", "-r"].contains(&word.as_str())).collect();
            !ids.is_empty() && ids.iter().all(|id| id.parse::<u32>().is_ok_and(|id| id > 0))
        };
        let kills = if std::thread::panicking() { Vec::new() } else { self.calls("bkill") };
        self.run(&["lsf-double", "stop"]);
        assert!(kills.iter().all(is_explicit), "bkill was given more than ids: {kills:?}");
    }
}
