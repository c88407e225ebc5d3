//! What sets one runner apart from the others.

use common::{Exit, Result};
use plan::Planned;
use plan::config::{Config, Source};
use plan::inventory::{Inventory, NumberedLine};
use plan::rules::Feature;

use exec::Call;
use exec::Watching;
use exec::{Program, RunContext};
use results::weigh;

pub trait Runner: Sync {
    /// As the configuration, `--runner` and the plan spell it.
    fn name(&self) -> &'static str;

    /// The words that start it, unless `command` replaces them.
    fn usual_program(&self) -> &'static [&'static str] {
        &[]
    }

    /// What `check` looks for on this machine.
    fn executable(&self) -> Option<&'static str> {
        self.usual_program().first().copied()
    }

    /// How it lists its own tests, if it can.
    fn collector(&self) -> Option<fn(&Source, &Config) -> Result<Inventory>> {
        None
    }

    /// The ids in an inventory that a user made with this runner's own listing. `None` if `text` is not one.
    fn read_own_listing<'t>(&self, _text: &'t str, _file: &str) -> Result<Option<Vec<NumberedLine<'t>>>> {
        Ok(None)
    }

    /// The tag of the tests that it runs only if the targets name them.
    fn only_if_named_tag(&self) -> Option<&'static str> {
        None
    }

    /// `check` and `make` refuse a key that needs anything else.
    fn honours(&self) -> &'static [Feature] {
        &[]
    }

    /// Cuts `tests` into the calls that keep the plan's order, groups and setups.
    fn split_into_calls<'a>(&self, tests: Vec<&'a Planned>) -> Vec<Vec<&'a Planned>> {
        vec![tests]
    }

    /// Whether a call asks for [`RunContext::more`] tests, so that another claim needs no new start.
    fn takes_claims_while_running(&self) -> bool {
        false
    }

    /// In a stage with `reuse`.
    fn watching(&self, _program: &Program) -> Watching {
        Watching::EachProcess
    }

    /// What its tests' traces take for granted of the stage, as a name and a state. A pass holds only while that does.
    fn premise(&self, _stage: &plan::Stage) -> Option<(&'static str, String)> {
        None
    }

    /// Runs the tests, records what it learns of them, and gives the runner's status.
    fn run<'a>(&self, call: Call<'a, '_>, run: &mut dyn RunContext<'a>) -> Result<Exit>;

    /// Whether `exit` is how it says that tests have failed, and no more than that.
    fn means_failed_tests(&self, exit: Exit) -> bool {
        !weigh::is_crash(exit)
    }

    /// Shell text that runs `tests` on a workstation, each with its seed, with the runner alone.
    fn reproduce(&self, _tests: &[&Planned], _source: &Source, _command: Option<&str>) -> Option<String> {
        None
    }

    /// Its plug-in, for a project that wants to carry it.
    fn adapter(&self) -> Option<String> {
        None
    }
}
