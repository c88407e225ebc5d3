//! Runs the command under a watcher, and records it if it succeeds.

use std::ffi::OsStr;
use std::io::{self, Write};

use common::exchange::Exchange;
use common::{Error, Exit, Result, settings};
use results::journal::NotReused;
use sys::child::{Spec, Stream};

use super::lookup::as_an_option;
use super::remembered::{Command, TASK};
use crate::conclusion::Ended;
use crate::input::Kind;
use crate::kept::{self, Printed};
use crate::machine::{scratch_dir, streams};
use crate::records::{Copied, Record, Trial, Unrecorded};
use crate::rules::Traces;
use crate::surroundings::{ORDERS, Orders};
use crate::trace::{self, Line, Unseen};

struct Ran {
    exit: Exit,
    printed: Printed,
    traces: Traces,
    /// What it has tried that a watcher forbids.
    hindered: Option<String>,
}

impl Command {
    pub(super) fn run_and_record(&mut self) -> Result<Exit> {
        let scratch = Exchange::below(&scratch_dir()).inspect_err(|why| log::warn!("{why}; nothing is remembered"));
        let Some(scratch) = scratch.ok().filter(|_| !self.record.is_hindered(TASK) && self.record_dir.is_some()) else {
            return self.run_unwatched();
        };
        // Another branch may be checked out by the time that it ends.
        std::sync::LazyLock::force(&self.keeper.trust);
        let Ran { mut exit, printed, traces, hindered } = self.run_watched(&scratch)?;
        if sys::signal::received().is_some() {
            return Ok(exit);
        }
        let outcome = match &hindered {
            Some(what) => Some(Err(Unseen::Other(format!("{what}, so it runs unwatched")).explained())),
            None => self.pass(exit, printed, &traces),
        };
        self.record(outcome, hindered.is_some());
        if let Some(what) = hindered.filter(|_| exit != Exit::Done) {
            log::warn!("{:?} runs again unwatched, since it {what}", self.keeper.label);
            exit = self.run_unwatched()?;
        }
        Ok(exit)
    }

    fn spec(&self) -> Spec {
        Spec::of_words(&self.words).expect("a command has words").leave_daemons()
    }

    fn run_unwatched(&self) -> Result<Exit> {
        sys::watch::mark("back", "");
        let status = self.spec().spawn().map_err(|why| Error::spawn(&self.words[0], why))?.wait();
        sys::watch::mark("aside", "");
        Ok(sys::signal::received().map_or(status.into(), Exit::Signal))
    }

    fn run_watched(&self, scratch: &Exchange) -> Result<Ran> {
        let orders = Orders {
            ignore: self.ignore.clone(),
            outputs: Some(Vec::new()),
            has_our_streams: true,
            ..Orders::default()
        };
        scratch.write(ORDERS, serde_json::to_vec(&orders).expect("orders are JSON"))?;
        let (trace, mut printed) = (scratch.path("trace.jsonl"), Printed::default());
        let spec = self.spec().behind("/proc/self/exe", [OsStr::new(sys::watch::FLAG), trace.as_os_str()]);
        sys::watch::mark("back", "");
        let status = spec.pass_output(|stream, bytes| {
            printed.push(stream, bytes);
            let _ = match stream {
                Stream::Out => io::stdout().write_all(bytes).and_then(|()| io::stdout().flush()),
                Stream::Err => io::stderr().write_all(bytes),
            };
        });
        sys::watch::mark("aside", "");
        let status = status.map_err(|why| Error::spawn(&self.words[0], why))?;
        let (mut traces, mut hindered) = (Traces::default(), None);
        let watch = traces.begin(Some(self.settings.clone()));
        traces.assign(watch, None, TASK);
        for line in trace::lines(&std::fs::read(trace).unwrap_or_default()) {
            match line {
                Line::Hindered { what, .. } => hindered = Some(what),
                Line::Part { owner, items } => traces.add(watch, owner, items),
                Line::Inside { .. } | Line::Climbed(_) => {}
            }
        }
        // A command that catches TERM may exit 0 with half of its work done.
        Ok(Ran { exit: sys::signal::received().map_or(status.into(), Exit::Signal), printed, traces, hindered })
    }

    /// `None` if it has failed. What it has made is noted in any case.
    fn pass(&mut self, exit: Exit, printed: Printed, traces: &Traces) -> Option<Result<Trial, NotReused>> {
        let ended = Ended { traces, stage: &self.keeper.stage, unwatched_since: None };
        let seen = ended.seen_by(&[TASK], &mut self.machine, &mut self.record.table).remove(TASK)?;
        let table = &mut self.record.table;
        let pass = |mut seen: Vec<_>| {
            if table.inputs_of(&seen).any(|it| it.kind == Kind::Stream) && !streams::is_input_used_up() {
                return Err(Unseen::Other("reads a part of its standard input".to_owned()).explained());
            }
            let bundles = kept::bundles(traces, &[(TASK, None)], |_| true);
            let (left, inputs) =
                self.keeper.store(&bundles[0], vec![printed], table.inputs_of(&seen), &self.machine)?;
            seen.push(table.add(inputs));
            let (settings, place, left) = (Some(self.settings.set), self.settings.place.clone(), Some(Box::new(left)));
            Ok(Trial { has_passed: true, settings, seen, place, build: settings::build(), left, ..Trial::default() })
        };
        (exit == Exit::Done).then(|| seen.and_then(pass))
    }

    /// It writes after a failure too, by which those who have waited know that the run has ended.
    fn record(&self, outcome: Option<Result<Trial, NotReused>>, is_hindered: bool) {
        let (Some(record_dir), label, mut new) = (&self.record_dir, &self.keeper.label, Record::default()) else {
            return;
        };
        let added = record_dir.now().and_then(|at| {
            match outcome {
                Some(Ok(pass)) => {
                    let pass = Trial { at, ..pass.copied(&self.record.table, &mut new.table, &mut Copied::default()) };
                    new.add(TASK, pass);
                }
                Some(Err(reason)) => {
                    log::warn!("{label:?} is not remembered: {}", as_an_option(&reason.to_string()));
                    new.note_unrecorded(TASK, Unrecorded { reason, is_hindered, at });
                }
                None => {}
            }
            record_dir.add(&new)
        });
        added.unwrap_or_else(|why| log::warn!("{why}; {label:?} is not remembered"));
    }
}
