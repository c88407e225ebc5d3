//! Finds a recorded run of the command that holds here.

use std::fs::{self, File};

use results::journal::NotReused;

use super::remembered::{Command, NO_REUSE, TASK};
use crate::input::{Input, Kind};
use crate::kept::Refusal;
use crate::machine::Found;
use crate::records::{self, Question, Standing, Trial};

impl Command {
    /// Runs and changes nothing. Gives the build whose run would be put back, or else a clause that says why none would.
    pub fn why(&mut self) -> Result<String, String> {
        self.read_record();
        let try_out = |pass: &Trial| self.keeper.try_out(&[(TASK, pass)], &self.record, &self.machine);
        match self.first_pass(|pass| try_out(pass).map(|()| pass.name_of_build())) {
            Ok(build) => Ok(build),
            Err(Refusal::Miss(why)) => Err(why),
            Err(Refusal::Halfway(why)) => Err(why.message),
        }
    }

    pub(super) fn put_back(&mut self) -> Result<(), Refusal> {
        self.read_record();
        let products = self.first_pass(|pass| {
            let from = (&self.record, &*self.settings.digest);
            self.keeper.put_back(&[(TASK, pass)], from, &self.machine, || self.show_to_our_watcher(pass))
        });
        sys::watch::mark("aside", "");
        self.machine.learn_of(&products?);
        self.record_dir.iter().for_each(|dir| dir.touch());
        common::delays::note_cache_hit();
        Ok(())
    }

    /// Offers the passes that hold to `take`, the newest first, until one is no miss.
    fn first_pass<T>(&self, take: impl Fn(&Trial) -> Result<T, Refusal>) -> Result<T, Refusal> {
        if Self::is_reuse_off() {
            return Err(Refusal::Miss(format!("{} is set", NO_REUSE)));
        }
        let (question, now) = (Question { id: TASK.to_owned(), declared: Vec::new() }, self.machine.now(None));
        let standings =
            records::standings(&self.record, Some(self.settings.set), &[question], &|it| now.differences(it));
        let places = match &standings[0] {
            Standing::Holds(places) => places,
            Standing::Missed(NotReused { why, remedy: Some(remedy), .. }, 0) if remedy.contains("{ env =") => {
                return Err(Refusal::Miss(as_an_option(&format!("{why}; if that is harmless, add {remedy}"))));
            }
            missed => return Err(Refusal::Miss(as_an_option(&missed.why_missed().unwrap_or_default()))),
        };
        let mut first_refusal = None;
        for &place in places {
            match take(&self.record.trials(TASK)[place]) {
                Err(Refusal::Miss(why)) => _ = first_refusal.get_or_insert(why),
                outcome => return outcome,
            }
        }
        Err(Refusal::Miss(first_refusal.unwrap_or_default()))
    }

    /// Meets each input as the command did.
    fn show_to_our_watcher(&self, pass: &Trial) {
        sys::watch::mark("back", "");
        if !sys::watch::is_watched() {
            return;
        }
        for Input { kind, name, .. } in self.record.table.inputs_of(&pass.seen).filter(|it| it.kind.is_of_a_path()) {
            let Some(path) = self.machine.places.path_of(name) else { continue };
            match (kind, Found::at(&path)) {
                (Kind::Content, Found::File(_)) => drop(File::open(&path)),
                (Kind::Listing, Found::Directory) => drop(fs::read_dir(&path).map(Iterator::count)),
                _ => {}
            }
        }
    }
}

/// With the option that does for a command what the key `ignore` does for a stage.
pub(super) fn as_an_option(reason: &str) -> String {
    let keys = [("paths", "--ignore-path"), ("hosts", "--ignore-host"), ("env", "--ignore-env")];
    let with_option = |(list, option)| {
        let (before, rest) = reason.rsplit_once(&format!("ignore = {{ {list} = ["))?;
        let (value, after) = rest.rsplit_once("] }")?;
        let value: String = serde_json::from_str(value).ok()?;
        Some(format!("{before}{option} {}{after}", common::escape::shell(&value)))
    };
    keys.into_iter().find_map(with_option).unwrap_or_else(|| reason.to_owned())
}
