//! Callers that would make the same take turns, so that the first one's run serves them all.
//!
//! What a command will read is not known beforehand. So a turn is for those whose files are alike as far as earlier runs
//! have read them, or else whose commits are. Others do not wait.

use std::collections::BTreeSet;

use common::{Exit, Result};
use lease::{Held, Lock};
use store::cache::locks;
use store::{in_use, layout};

use super::remembered::{Command, REVISION, TASK};
use crate::input::{Kind, digest_of};
use crate::kept::Refusal;

struct Turn {
    held: Option<Held>,
    lock: Lock,
}

impl Drop for Turn {
    fn drop(&mut self) {
        self.held = None;
        self.lock.retire();
    }
}

impl Command {
    /// Puts back a recorded run, or else runs the command and gives its status.
    pub fn run(mut self) -> Result<Exit> {
        // The name of the turn that we have waited for, and how the record was before.
        let mut waited: Option<(Turn, String, _)> = None;
        loop {
            let edition = self.record_dir.as_ref().map(|dir| dir.edition());
            let why = match self.put_back() {
                Ok(()) => return Ok(Exit::Done),
                Err(Refusal::Halfway(why)) => return Err(why.hint("the command's files are only partly put back")),
                Err(Refusal::Miss(why)) => why,
            };
            if let Some(signal) = sys::signal::received() {
                return Ok(Exit::Signal(signal));
            }
            let name = self.name_of_turn();
            let turn = match waited.take().filter(|(_, earlier, _)| Some(earlier) == name.as_ref()) {
                // If the run that we have waited for is of no use to us, ours will be of none to the next.
                Some((turn, _, earlier)) => Some(turn).filter(|_| earlier == edition),
                None => {
                    waited = name
                        .map(|name| Ok::<_, common::Error>(self.wait_for(&name)?.map(|turn| (turn, name, edition))))
                        .transpose()?
                        .flatten();
                    if waited.is_some() {
                        continue;
                    }
                    None
                }
            };
            log::info!("running {:?}: {why}", self.keeper.label);
            let exit = self.run_and_record();
            drop(turn);
            return exit;
        }
    }

    /// `None` if no other caller could use our run.
    fn name_of_turn(&self) -> Option<String> {
        if Self::is_reuse_off() || self.record.unrecorded(TASK).is_some() {
            return None;
        }
        let left = self.record.remembered().flat_map(|(.., left)| &left.paths).map(|it| &*it.name);
        let (left, now) = (BTreeSet::from_iter(left), self.machine.now(None));
        let read = self.record.trials(TASK).iter().flat_map(|pass| self.record.table.inputs_of(&pass.seen));
        let read = read.filter(|it| it.kind == Kind::Content && it.is_relative() && !left.contains(&*it.name));
        let read = Vec::from_iter(std::collections::BTreeMap::from_iter(read.map(|it| (&it.name, it))).into_values());
        let tree = REVISION.tree.clone().filter(|_| read.is_empty());
        let states = read.into_iter().map(|input| now.state_of(input).unwrap_or_default());
        Some(digest_of(states.chain(tree).chain([self.settings.digest.clone()])))
    }

    /// `None` if the storage gives no lock.
    fn wait_for(&self, name: &str) -> Result<Option<Turn>> {
        let Some(root) = self.record_dir.as_ref().map(|dir| dir.root()) else { return Ok(None) };
        let lock = in_use::prepared(root, layout::turn_at_a_command(name));
        let lock = lock.map(|lock| lock.named(format!("the run of {:?}", self.keeper.label)));
        match lock.and_then(|lock| Ok(Turn { held: Some(self.keeper.patience.take(lock.clone())?), lock })) {
            Ok(turn) => Ok(Some(turn)),
            Err(why) if locks::is_final(why.exit) => Err(why),
            Err(_) => Ok(None),
        }
    }
}
