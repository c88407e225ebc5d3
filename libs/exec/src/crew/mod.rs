//! Long-lived workers, such as pytest's. One command launches them all, perhaps behind a wrapper, in a container or on
//! another machine. They share a directory with us, and nothing else.
//!
//! ```text
//! events.jsonl   from workers and deputies: "I am free", "this has started", "this is its result"
//! .orders-N      to worker N, a line for each unit: run these tasks, with these variables and limits; then `null`
//! .bell, .bell-N wake the reader of either at once, if it is on the same machine
//! deputy         our own program. Each worker starts it beside itself, to do what takes seeing its processes
//! .stop          the run must stop
//! watch.json     the workers are watched, and tell the watcher of their tasks. With `check.json` they start it too
//! ```
//!
//! The workers' side is `protocol.py` in the runners' library.

pub mod deputy;
mod handler;
mod messages;
mod roster;

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::time::Duration;

use common::exchange::Tail;
use common::{Error, IoContext, Result};
use plan::Planned;
use sys::bell::Bell;
use sys::child::Spec;

pub use self::handler::{Answer, Crew, CrewHandler, Ending};
use self::messages::{BELL, EVENTS, STOP};
use self::roster::Roster;
use crate::context::{Call, RunContext};
use crate::process::halt;
use crate::watch::Watch;

const PAUSE: Duration = Duration::from_millis(50);

/// Puts the deputy into `dir`, and those of our variables that a wrapper might not pass on.
pub fn equip(dir: &Path, run_variables: &[(&'static str, std::ffi::OsString)]) -> Result<()> {
    pass_variables(dir, run_variables)?;
    let (us, copy) = (std::env::current_exe().unwrap_or_default(), dir.join(deputy::NAME));
    if let Err(why) = fs::hard_link(us, &copy).or_else(|_| fs::copy("/proc/self/exe", &copy).map(drop)) {
        log::debug!("cannot put our program at {copy:?}: {why}");
    }
    Ok(())
}

/// The second half of [`equip`], which is all that a listing needs.
pub fn pass_variables(dir: &Path, run_variables: &[(&'static str, std::ffi::OsString)]) -> Result<()> {
    let own = run_variables.iter().map(|(name, value)| (name.into(), value.clone()));
    let text = std::env::vars_os()
        .chain(own)
        .filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
    let mut ours: BTreeMap<_, _> =
        text.filter(|(name, _)| name.starts_with("SHARDYARD_") && name != sys::process::MARKS).collect();
    // Nothing reads the run's own file, and a container may lack its directory.
    ours.entry(crate::watch::DEPS.to_owned()).and_modify(|path| *path = "/dev/null".to_owned());
    let path = dir.join("variables.json");
    fs::write(&path, serde_json::json!(ours).to_string()).on("write", &path)
}

impl Crew<'_> {
    /// Where the workers tell of themselves.
    pub fn events(&self) -> std::path::PathBuf {
        self.dir.join(EVENTS)
    }

    /// Runs the call's tests, and claims more while there are any.
    pub fn run<'a>(
        &self,
        launcher: Spec,
        mut watch: Option<Watch<'a>>,
        call: Call<'a, '_>,
        run: &mut dyn RunContext<'a>,
    ) -> Result<Ending> {
        let ending = self.keep_workers_busy(launcher, watch.as_mut(), call, run);
        watch.map(|watch| watch.end(run));
        let names = sys::dir::list(self.dir).unwrap_or_default();
        for name in names.iter().filter(|name| messages::is_ours(&name.to_string_lossy())) {
            let _ = fs::remove_file(self.dir.join(name));
        }
        ending
    }

    fn keep_workers_busy<'a>(
        &self,
        launcher: Spec,
        watch: Option<&mut Watch<'a>>,
        call: Call<'a, '_>,
        run: &mut dyn RunContext<'a>,
    ) -> Result<Ending> {
        let cut_into_units = |tests: &[&'a Planned]| self.handler.units(tests);
        let mut roster = Roster::new(self, watch, call, &cut_into_units, run)?;
        let program = launcher.program().to_owned();
        let mut child = launcher.spawn().map_err(|why| Error::spawn(program, why))?;
        let (mut events, mut bell) = (Tail::new(self.events()), None);
        let status = loop {
            if roster.is_at_work() {
                // A command of one's own may never have a worker, and gets no pipe among its reports.
                bell.get_or_insert_with(|| Bell::create(&self.dir.join(BELL)).ok());
            }
            let ringing = bell.as_ref().and_then(Option::as_ref).filter(|_| roster.is_at_work());
            ringing.inspect(|bell| bell.wait(PAUSE));
            if let Some(status) = child.wait_for(if ringing.is_some() { Duration::ZERO } else { PAUSE / 2 }) {
                break status;
            }
            // What fails while it is being stopped fails because of that, so this comes before the events are read.
            if let Some(stop) = run.must_stop() {
                let _ = fs::write(self.dir.join(STOP), "");
                break halt(&mut child, &stop);
            }
            roster.take_in(&events.read(), run);
            roster.give_orders(run)?;
        };
        run.was_stopped(status.into(), child.is_lost());
        roster.take_in(&events.read(), run);
        Ok(roster.ending(status.into()))
    }
}
