//! Running one command for as long as the run may go on.

use std::time::Duration;

use common::{Error, Exit, Result};
use sys::child::{Child, Spec};
use sys::signal;

use crate::context::{RunContext, Stop};

/// Runs a command to its end, or until the run must stop. `tick` is called every `pause`, and once more at the end.
pub fn supervise<'a>(
    run: &mut dyn RunContext<'a>,
    spec: Spec,
    pause: Duration,
    mut tick: impl FnMut(&mut dyn RunContext<'a>) -> Result<()>,
) -> Result<Exit> {
    let program = spec.program().to_owned();
    let mut child = spec.spawn().map_err(|why| Error::spawn(program, why))?;
    let status = loop {
        if let Some(status) = child.wait_for(pause) {
            break status;
        }
        tick(run)?;
        if let Some(stop) = run.must_stop() {
            break halt(&mut child, &stop);
        }
    };
    run.was_stopped(status.into(), child.is_lost());
    tick(run).map(|()| status.into())
}

/// Stops a command's tree: TERM, and then KILL.
pub fn halt(child: &mut Child, stop: &Stop) -> std::process::ExitStatus {
    child.ask_to_stop(signal::TERM);
    child.wait_for(stop.grace()).unwrap_or_else(|| child.kill())
}
