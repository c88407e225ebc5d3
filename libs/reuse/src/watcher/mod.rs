//! Our own program in front of a watched command: `PROGRAM __watch TRACE COMMAND...`. It executes the command, and leaves
//! a watcher, which adds [`Line`]s to the file TRACE. Its orders lie beside that file. With none, the command is a
//! scheduler's job, whose trace its submitter's watcher adopts.
//!
//! Under a watcher of ours no second one can work, so that one then follows the command for both.

mod bytecode;
mod calls;
mod interpreter;
mod jobs;
mod listed;
mod marks;
mod network;
mod portable;
mod resolve;
mod scope;
mod session;
mod streams;

use std::ffi::OsString;
use std::io;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, ExitCode};

use common::Error;
use sys::watch::{self, Call, Observer, Tracee};

use self::session::Session;
use crate::surroundings::Surroundings;
use crate::trace::{Item, Line, Owner, Unseen, write};

/// `None` unless this process was started to watch a command.
pub fn main() -> Option<ExitCode> {
    let mut words = std::env::args_os().skip(1);
    words.next().filter(|word| word == watch::FLAG)?;
    let (trace, command) = (words.next().and_then(|it| std::path::absolute(it).ok()), Vec::from_iter(words));
    // With no command, the caller only asks whether this program runs where it is.
    let (Some(trace), Some((program, args))) = (trace, command.split_first()) else { return Some(ExitCode::SUCCESS) };
    if let Err(why) = begin(&trace, &command) {
        let items = vec![Item::Unseen(Unseen::Other(format!("cannot be watched on {}: {why}", sys::host::name())))];
        write(&trace, &Line::Part { owner: Owner::All, items });
    }
    let error = Error::spawn(program, Command::new(program).args(args).exec());
    eprintln!("shardyard: {error}");
    Some(ExitCode::from(error.exit.code()))
}

fn begin(trace: &Path, command: &[OsString]) -> io::Result<()> {
    let around = Surroundings::of(std::process::id(), trace)?;
    if let Some(answer) = crate::inside::answer(trace, command, &around)? {
        write(trace, &answer);
    }
    let descriptors = around.streams.descriptors();
    if watch::is_watched() {
        watch::mark("watch", trace);
    } else {
        watch::start(|root| Watcher { sessions: vec![Session::new(root, trace, around)] })?;
    }
    if descriptors.is_empty() { Ok(()) } else { watch::follow_descriptors(&descriptors) }
}

struct Watcher {
    /// Each after those whose command has started it.
    sessions: Vec<Session>,
}

impl Observer for Watcher {
    fn born(&mut self, process: u32, parent: u32) {
        self.sessions.iter_mut().for_each(|session| session.born(process, parent));
        // An orphan is the first command's in any case.
        self.sessions.first_mut().into_iter().for_each(|session| session.adopt_orphan(process));
    }

    fn asks(&mut self, caller: Tracee, call: &Call) -> bool {
        let Call::Mark(verb, argument) = call else {
            return self
                .sessions
                .iter_mut()
                .fold(false, |wants_result, session| session.asks(caller, call) | wants_result);
        };
        if verb == "watch" {
            let around = Surroundings::of(caller.process, argument.as_ref());
            self.sessions.extend(around.map(|around| Session::new(caller.process, argument.as_ref(), around)));
            return false;
        }
        let own = self.sessions.iter_mut().rev().filter(|session| session.has(caller.process));
        own.enumerate().for_each(|(depth, session)| session.mark(caller, verb, argument, depth == 0));
        false
    }

    fn returned(&mut self, caller: Tracee, call: &Call, has_succeeded: bool) {
        self.sessions.iter_mut().for_each(|session| session.returned(caller, call, has_succeeded));
    }

    fn executed(&mut self, caller: Tracee) {
        self.sessions.iter_mut().for_each(|session| session.executed(caller));
    }

    fn ended(&mut self, process: u32) {
        self.sessions.retain_mut(|session| session.goes_on_without(process));
    }
}
