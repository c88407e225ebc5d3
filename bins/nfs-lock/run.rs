//! Take the lock, run the command, let go.

use common::{Error, Exit, Result, settings, units};
use lease::{Lock, Mode};
use sys::child::Spec;
use sys::{clock, signal};

use crate::args::{Command, Request};

pub fn run(request: Request) -> Result<Exit> {
    let (spec, shown) = spec_of(&request.command);
    let picks = matches!(request.mode, Mode::Pick(_));
    let lock =
        Lock::at(&request.lock).mode(request.mode).rotate(request.rotates).lease(settings::lease(request.lease)?);
    let names = lock.names();

    signal::catch();
    let asked = clock::monotonic();
    let held = match lock.doing(&shown).only_wrapping().acquire(request.wait)? {
        Ok(held) => held,
        Err(busy) => return Err(Error::from(busy).with_exit(request.conflict.map_or(Exit::Busy, Exit::Code))),
    };
    if let Some(signal) = signal::received() {
        return Ok(Exit::Signal(signal));
    }
    if request.verbose {
        let slot = held.slot().map(|slot| format!(", slot {slot}")).unwrap_or_default();
        log::info!(
            "got the lock after {}: token {}{slot}",
            units::show_duration(clock::monotonic() - asked),
            held.token()
        );
    }

    let spec = spec.grace(request.grace).env("SHARDYARD_FENCE", held.token().to_string());
    // Only --pick sets it, so that a licence taken inside a board's lock leaves the board's name alone.
    let Some(name) = held.slot().filter(|_| picks) else { return held.run(spec) };
    // Also before the command, in case we are killed.
    names.note_use(name, held.token());
    let exit = held.run(spec.env("SHARDYARD_SLOT", name))?;
    names.note_use(name, held.token());
    // A command that we were told to stop says nothing of its board.
    if request.disable_on.contains(&exit.code()) && signal::received().is_none() {
        let reason = request.reason.unwrap_or_else(|| format!("the command exited {}", exit.code()));
        match names.disable(name, Some(reason.clone())) {
            Ok(()) => log::warn!("{name} is out of service until it is enabled again: {reason}"),
            Err(error) => error.log(),
        }
    }
    Ok(exit)
}

/// The command, and how others are shown it.
fn spec_of(command: &Command) -> (Spec, String) {
    match command {
        Command::Shell(text) => {
            let shell = settings::path("SHELL").unwrap_or_else(|| "/bin/sh".into());
            (Spec::new(shell).arg("-c").arg(text), program_in(text).unwrap_or("a shell").to_owned())
        }
        Command::Words(words) => {
            let shown = program_in(&words[0].to_string_lossy()).unwrap_or("a command").to_owned();
            (Spec::new(&words[0]).args(&words[1..]), shown)
        }
    }
}

/// The name of the program that `text` starts with. All else may be a secret, and so may a first word like `TOKEN=x`.
fn program_in(text: &str) -> Option<&str> {
    let is_plain = |word: &&str| word.chars().all(|c| c.is_alphanumeric() || "/._-+".contains(c));
    text.split_whitespace().next().filter(is_plain)?.rsplit('/').next()
}
