//! Running one command for as long as the run may go on.

use std::time::Duration;

use common::{Error, Exit, Result};
use plan::rules::TestRules;
use results::ledger;
use sys::child::{Child, Spec};
use sys::signal;

use crate::context::{RunContext, Stop};
use crate::limits::{Limits, Timer};
use crate::patterns::{Matcher, Patterns};
use crate::relay::Relay;

/// Runs a command to its end, or until the run must stop. `tick` is called every `pause`, and once more at the end.
pub fn supervise<'a>(
    run: &mut dyn RunContext<'a>,
    spec: Spec,
    pause: Duration,
    mut tick: impl FnMut(&mut dyn RunContext<'a>) -> Result<()>,
) -> Result<Exit> {
    supervise_within_limits(run, spec, pause, |run| tick(run).map(|()| false))
}

/// The same, but the command's tree is also stopped once `tick` says that it has overrun.
pub fn supervise_within_limits<'a>(
    run: &mut dyn RunContext<'a>,
    spec: Spec,
    pause: Duration,
    mut tick: impl FnMut(&mut dyn RunContext<'a>) -> Result<bool>,
) -> Result<Exit> {
    let program = spec.program().to_owned();
    let mut child = spec.spawn().map_err(|why| Error::spawn(program, why))?;
    let mut has_overrun = false;
    let status = loop {
        if let Some(status) = child.wait_for(pause) {
            break status;
        }
        if tick(run)? && !std::mem::replace(&mut has_overrun, true) {
            child.ask_to_stop(signal::TERM);
        }
        if let Some(stop) = run.must_stop() {
            break halt(&mut child, &stop);
        }
    };
    run.was_stopped(if has_overrun { Exit::Done } else { status.into() }, child.is_lost());
    tick(run).map(|_| status.into())
}

/// How shell text has failed.
pub struct ScriptFailure {
    /// Never 0.
    pub exit: Exit,
    /// Such as "exited with status 2".
    pub what: String,
    pub output: String,
}

/// Runs shell text that has no tests, under the limit of silence and the patterns of `rules`.
pub fn supervise_script(run: &mut dyn RunContext, text: &str, rules: &TestRules) -> Result<Option<ScriptFailure>> {
    let paths = run.paths(&[])?;
    let spec = run.with_run_environment(common::shell::strict(text), &paths);
    let (spec, relay) = Relay::capturing(spec, Patterns::of_bare_command(rules)?.matcher())?;
    let mut timer = Timer::start(Limits { timeout_seconds: None, silence_seconds: rules.silence_seconds });
    let mut overrun = None;
    let exit = supervise_within_limits(run, spec, Duration::from_millis(100), |_| {
        overrun = overrun.take().or_else(|| timer.overrun(relay.has_printed()));
        Ok(overrun.is_some())
    })?;
    let captured = relay.finish(|| run.is_stopped() || signal::received().is_some());
    let failure = match broken_rule(exit, overrun, &captured.matcher) {
        Some(what) => Some((Exit::No, what)),
        None => (exit != Exit::Done).then(|| (exit, ledger::describe(exit))),
    };
    Ok(failure.map(|(exit, what)| ScriptFailure { exit, what, output: captured.text() }))
}

/// The limit or the pattern that fails a command. A bad status explains more than a pass pattern that is missing.
pub fn broken_rule(exit: Exit, overrun: Option<String>, matcher: &Matcher) -> Option<String> {
    overrun.or_else(|| matcher.failure().filter(|_| exit == Exit::Done || matcher.failing_line().is_some()))
}

/// Stops a command's tree: TERM, and then KILL.
pub fn halt(child: &mut Child, stop: &Stop) -> std::process::ExitStatus {
    child.ask_to_stop(signal::TERM);
    child.wait_for(stop.grace()).unwrap_or_else(|| child.kill())
}
