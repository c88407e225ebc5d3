//! A command of a stage with `reuse`, and the trace that its watcher writes.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use common::exchange::Tail;
use common::{IoContext, Result};
use plan::Planned;
use reuse::WatchId;
use sys::child::Spec;

use crate::context::{Call, RunContext};

pub const DEPS: &str = "SHARDYARD_DEPS";

pub struct Watch<'a> {
    id: WatchId,
    trace: PathBuf,
    tail: Tail,
    /// By the number of their task. Those of the command itself have none.
    tests: HashMap<Option<usize>, Vec<&'a Planned>>,
    is_whole_call: bool,
    is_inside: bool,
    is_hindered: bool,
}

impl<'a> Watch<'a> {
    /// Of the process `number` of a call, whose watchers `dir` has been equipped for. `None` if `tests` run unwatched.
    pub fn of_process(
        dir: &Path,
        number: usize,
        tests: &[&'a Planned],
        run: &mut dyn RunContext<'a>,
    ) -> Result<Option<Self>> {
        let Some(reuse) = run.reuse().filter(|reuse| reuse.is_watched(tests[0])) else { return Ok(None) };
        let trace = std::path::absolute(dir.join(format!("trace-{number}.jsonl"))).on("find", dir)?;
        let (id, is_inside, tail) = (reuse.begin_watch(), reuse.is_inside(), Tail::new(trace.clone()));
        let mut watch =
            Self { id, trace, tail, tests: HashMap::new(), is_whole_call: number == 0, is_inside, is_hindered: false };
        if !watch.is_whole_call {
            watch.assign(None, tests, run);
        }
        Ok(Some(watch))
    }

    /// Of a runner that runs all of a call. `commands` are as for [`reuse::RunReuse::equip`].
    pub fn of_call(
        dir: &Path,
        call: Call<'a, '_>,
        commands: Vec<Vec<String>>,
        run: &mut dyn RunContext<'a>,
    ) -> Result<Option<Self>> {
        let may_come = [call.tests, &run.candidates()].concat();
        if let Some(reuse) = run.reuse().filter(|reuse| reuse.is_watched(call.tests[0])) {
            reuse.equip(dir, &may_come, commands)?;
        }
        Self::of_process(dir, 0, call.tests, run)
    }

    /// Puts our program in front of the command, if there is a `watch`. Call it before its streams are set.
    pub fn around(watch: Option<&Self>, spec: Spec) -> Spec {
        let Some(watch) = watch.filter(|watch| !watch.is_inside) else { return spec };
        // This name leads to our program even if that is replaced meanwhile.
        let spec = spec.behind("/proc/self/exe", [OsStr::new(sys::watch::FLAG), watch.trace.as_os_str()]);
        spec.env(DEPS, reuse::deps_of(&watch.trace))
    }

    /// Says that the command's task `number`, or else the whole of it, runs `tests`.
    pub fn assign(&mut self, number: Option<usize>, tests: &[&'a Planned], run: &mut dyn RunContext<'a>) {
        run.reuse().into_iter().for_each(|reuse| tests.iter().for_each(|test| reuse.assign(self.id, number, test)));
        self.tests.entry(number).or_default().extend(tests);
    }

    /// Reads what is new. Call it after results are read and before they are recorded, since a task that the watcher has
    /// hindered is taken back, and runs again.
    pub fn take_in(&mut self, run: &mut dyn RunContext<'a>) {
        let lines = self.tail.read();
        for (task, what) in run.reuse().map(|reuse| reuse.take_in(self.id, &lines)).unwrap_or_default() {
            self.is_hindered |= task.is_none();
            match (task, self.is_whole_call) {
                (None, true) => run.take_back(None, &what),
                (_, true) => run.take_back(Some(self.tests.get(&task).map_or(&[], Vec::as_slice)), &what),
                (_, false) => {
                    self.is_hindered = true;
                    run.take_back(Some(&self.tests[&None]), &what);
                }
            }
        }
    }

    pub fn note_printed(&self, printed: reuse::Printed, run: &mut dyn RunContext<'a>) {
        if let Some(reuse) = run.reuse() {
            reuse.note_printed(self.id, printed);
        }
    }

    /// Whether nothing that the command says counts any more.
    pub fn is_hindered(&self) -> bool {
        self.is_hindered
    }

    /// Call it once the command has ended. Gives [`Watch::is_hindered`].
    pub fn end(mut self, run: &mut dyn RunContext<'a>) -> bool {
        self.take_in(run);
        if let Some(reuse) = run.reuse().filter(|_| self.is_inside) {
            reuse.take_back_equipment(sys::dir::parent(&self.trace));
        }
        for file in [reuse::deps_of(&self.trace), self.trace] {
            let _ = std::fs::remove_file(file);
        }
        self.is_hindered
    }
}
