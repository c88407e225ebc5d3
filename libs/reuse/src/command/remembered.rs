//! What tells a command from another, and where its runs are recorded.

use std::ffi::OsString;
use std::path::Path;
use std::rc::Rc;
use std::sync::LazyLock;

use common::revision::Revision;
use common::{Result, checkout, settings};
use history::outcomes::Branch;
use plan::rules::Ignore;
use store::cache::locks::Patience;
use store::cache::tiers;

use crate::input::digest_of;
use crate::kept::{Keeper, Trust};
use crate::machine::{Environment, Machine};
use crate::record_dir::RecordDir;
use crate::records::Record;
use crate::settings::{Given, Settings};

/// While this variable is set, no command is put back. A build that reuses nothing sets it.
pub const NO_REUSE: &str = "SHARDYARD_NO_REUSE";
/// A record is of tasks, and this is the only one.
pub(super) const TASK: &str = "the command";
pub(super) static REVISION: LazyLock<Revision> = LazyLock::new(checkout::revision_whatever_its_edits);

pub struct Command {
    pub(super) words: Vec<OsString>,
    pub(super) ignore: Ignore,
    pub(super) machine: Machine,
    pub(super) keeper: Keeper,
    /// `None` if no cache is there.
    pub(super) record_dir: Option<RecordDir>,
    /// As it was last read, and the settings in its table.
    pub(super) record: Record,
    pub(super) settings: Rc<Settings>,
    given: Given,
}

impl Command {
    /// `words` is not empty.
    pub fn new(words: Vec<OsString>, ignore: Ignore, patience: Patience) -> Result<Self> {
        sys::watch::mark("aside", "");
        let mut machine = Machine::new(&Environment::with([]), &ignore, Default::default());
        let places = &machine.places;
        places.refuse_ignored_checkout()?;
        let portable = words.iter().map(|word| places.without_places(word.as_encoded_bytes()));
        let digest = digest_of(
            [places.way_from_the_top(), format!("{ignore:?}")].map(String::into_bytes).into_iter().chain(portable),
        );
        let mut label = Path::new(&words[0]).file_name().unwrap_or_default().to_string_lossy().into_owned();
        common::secrets::here().hide(&mut label);
        let (stage, texts) =
            (format!("command {digest}"), Vec::from_iter(words.iter().map(|it| it.to_string_lossy().into_owned())));
        (machine.products.only_stage, machine.products.is_remembering) = (Some(stage.clone()), true);
        let (tiers, trunk) = (tiers::available(), store::history::trunk()?);
        let record_dir = tiers.first().map(|tier| RecordDir::of_command(&tier.root, &label, &digest));
        let trust = LazyLock::new(Box::new(move || Trust::of(&Branch::of(&REVISION), trunk.as_deref())) as _);
        let (given, mut record) = (Given::of_command(&texts, &digest), Record::default());
        let settings = Rc::new(given.with(machine.variables.clone(), None, places.place(), &mut record.table));
        let run_dir = settings::path(common::delays::VARIABLE);
        let keeper =
            Keeper { tiers, patience, label, stage, outputs: Vec::new(), trust, command: Some(texts), run_dir };
        Ok(Self { words, ignore, machine, keeper, record_dir, record, settings, given })
    }

    pub(super) fn read_record(&mut self) {
        let read = self.record_dir.iter().find_map(|dir| dir.read().inspect_err(|why| log::warn!("{why}")).ok());
        let (machine, mut record) = (&mut self.machine, read.unwrap_or_default());
        let settings = self.given.with(machine.variables.clone(), None, machine.places.place(), &mut record.table);
        machine.products.reload(&machine.places);
        self.keeper.adopt_what_runs_have_left(&record, machine);
        (self.record, self.settings) = (record, Rc::new(settings));
    }

    pub(super) fn is_reuse_off() -> bool {
        settings::var(NO_REUSE).is_some_and(|value| value != "0")
    }
}
