//! What a watched process can say to its watcher.
//!
//! ```text
//! begin N, end          this process, a worker, runs the task N meanwhile
//! share, unshare        what it does and starts meanwhile serves its later tasks too
//! apart PATH            this file counts only for the tasks that read it, or say so with
//! reads PATH
//! usual, strict, loading PATH, bulk, search, muted      its [`Mode`]
//! exiting               it is about to
//!
//! ours DIR              a lock keeps its state there, or VUnit its libraries
//! job, adopt TRACE      it submits a job, and here is what that did
//! input                 it takes in its standard input for that job, whether the job reads it or not
//! deputy                it and its children are ours
//! aside, back           they are meanwhile
//! ```
//!
//! The last six hold for every command that the process is part of, and the others for the innermost.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use sys::watch::{Spelled, Tracee};

use super::resolve::Resolved;
use super::session::{Mode, Seat, Session};
use crate::machine::Found;
use crate::trace::{Need, Unseen};

const LARGEST_LIST: u64 = 16 << 20;

impl Session {
    pub fn mark(&mut self, caller: Tracee, verb: &str, argument: &OsStr, is_innermost: bool) {
        let (process, path) = (caller.process, Path::new(argument));
        let Some(seat) = self.members.get(&process).map(|member| member.seat) else { return };
        let mode = match verb {
            "ours" => {
                let Some(dir) = self.named(caller, path) else { return };
                self.scope(seat).0.forget(&dir.path);
                return self.around.places.add_harmless(dir.path);
            }
            "job" => {
                let (scope, around) = self.scope(seat);
                scope.prepare_for_job(around);
                Mode::Submitting
            }
            "adopt" => {
                self.adopt_job(seat, caller, path);
                Mode::Muted
            }
            "input" => return self.use_descriptor(seat, caller, 0),
            "deputy" => Mode::Muted,
            "aside" | "back" => {
                return self.members.get_mut(&process).into_iter().for_each(|it| it.is_aside = verb == "aside");
            }
            _ if !is_innermost => return,
            "usual" => Mode::Usual,
            "strict" => Mode::Strict,
            "loading" => self.named(caller, path).map_or(Mode::Usual, |it| Mode::Loading(it.path)),
            "bulk" => Mode::Bulk,
            "search" => Mode::Search,
            "muted" => Mode::Muted,
            _ => return self.mark_of_tasks(caller, seat, verb, argument),
        };
        self.members.get_mut(&process).into_iter().for_each(|member| member.mode = mode.clone());
    }

    fn mark_of_tasks(&mut self, caller: Tracee, seat: Seat, verb: &str, argument: &OsStr) {
        let process = caller.process;
        let move_to = |session: &mut Self, seat| {
            let member = session.members.get_mut(&process).filter(|_| session.tasks.contains_key(&process));
            member.into_iter().for_each(|member| member.seat = seat);
        };
        match (verb, argument.to_str().and_then(|number| number.parse().ok())) {
            ("begin", Some(number)) => {
                self.workers.entry(process).or_default();
                self.begin_task(process, number);
            }
            ("end", _) => self.end_task(process),
            ("share", _) => move_to(self, Seat::Worker(process)),
            ("unshare", _) => move_to(self, Seat::Task(process)),
            ("apart", _) => {
                let file = self.named(caller, argument.as_ref());
                self.apart.extend(file.map(|it| it.path));
            }
            ("reads", _) => {
                self.named(caller, argument.as_ref()).into_iter().for_each(|it| self.count_as_read(seat, &it))
            }
            ("exiting", _) => self.finish_if_doomed(process),
            _ => {
                self.cannot_see(seat, Unseen::Other(format!("says {verb:?} to its watcher, which does not know that")))
            }
        }
    }

    fn named(&mut self, caller: Tracee, path: &Path) -> Option<Resolved> {
        let base = if path.is_absolute() { "/".into() } else { std::fs::read_link(caller.dir().join("cwd")).ok()? };
        self.resolver.resolve(caller, &Spelled { base, path: path.to_owned(), follows: true })
    }

    /// As it was when it was loaded, if that was before the task began.
    fn count_as_read(&mut self, seat: Seat, file: &Resolved) {
        if let Seat::Task(first) = seat
            && let Some(task) = self.tasks.get_mut(&first)
        {
            task.scope.read_as(&self.all, &file.path);
        }
        for (path, found) in file.passed.iter().map(|(path, found)| (path, found)).chain([(&file.path, &file.found)]) {
            self.see_for(seat, path, found, Need::Read.into());
        }
    }

    /// Adds what is listed in the `$SHARDYARD_DEPS` whose name has this end.
    pub fn add_listed(&mut self, seat: Seat, end: &str) {
        let mut file = crate::surroundings::deps_of(&self.trace).into_os_string();
        file.push(end);
        let (file, here) = (PathBuf::from(file), self.around.places.here().to_owned());
        let paths = match sys::dir::open_fresh(&file) {
            Ok(None) => return,
            Ok(Some(opened)) => common::text::read_from(opened, Path::new("it"), LARGEST_LIST, 0)
                .map_err(|why| why.message)
                .and_then(|text| super::listed::paths(&text, |line| here.join(line).is_file())),
            Err(why) => Err(why.to_string()),
        };
        let mut wrong = paths.as_ref().err().cloned();
        for path in paths.unwrap_or_default() {
            let (us, spelled) =
                (std::process::id(), Spelled { base: here.clone(), path: path.clone().into(), follows: true });
            match self.resolver.resolve(Tracee { process: us, thread: us }, &spelled) {
                Some(it) if matches!(it.found, Found::File(_)) || self.is_own(seat, &it.path) => {
                    self.count_as_read(seat, &it)
                }
                // It was meant from another directory or machine, so that its changes would go unseen.
                _ => wrong = Some(format!("{path:?} is no file, from the stage's working directory")),
            }
        }
        wrong
            .into_iter()
            .for_each(|why| self.cannot_see(seat, Unseen::Other(format!("has a wrong $SHARDYARD_DEPS: {why}"))));
    }
}
