//! What a test has read, for `reuse`: what it lists in `$SHARDYARD_DEPS`, and what its runner has seen.

mod checkout;
mod syntax;

use std::collections::BTreeSet;
use std::io::Read;
use std::path::{Path, PathBuf};

use common::{IoContext, Result, text};
use plan::config::Config;
use plan::inventory::{Inventory, Test, Traits};
use results::Outcome;
use results::journal::{Finished, JournalEntry};

pub use self::checkout::{portable, without_place};

pub const VARIABLE: &str = "SHARDYARD_DEPS";
const LARGEST_FILE: u64 = 16 << 20;
/// The first line of a file that several tests share. If it is gone, so is what the others listed.
const SHARED_HEADING: &str = "# Several tests share this file: append to it.\n";

/// Some paths, or why they are not known.
pub type Paths = std::result::Result<Vec<String>, String>;

/// Whether a listing should find each test's known inputs.
pub fn are_wanted(config: &Config) -> bool {
    config.stages.iter().any(|stage| stage.recipe.reuse.is_some())
}

/// Respells the known inputs that a plug-in has listed.
pub fn with_portable_paths(mut inventory: Inventory) -> Inventory {
    for test in inventory.tests.iter_mut().filter(|test| !test.traits().known_inputs.is_empty()) {
        let known_inputs = test.traits().known_inputs.iter().map(|path| portable(path)).collect();
        *test = Test::new(&test.id, Traits { known_inputs, ..test.traits().clone() });
    }
    inventory
}

/// The paths in what a test wrote to `$SHARDYARD_DEPS`.
pub fn parse(content: impl Read) -> Paths {
    let text = text::read_from(content, Path::new("$SHARDYARD_DEPS"), LARGEST_FILE, 0).map_err(|why| why.message)?;
    syntax::paths(&text, |line| Path::new(line).is_file()).map_err(|why| format!("in ${VARIABLE}, {why}"))
}

/// A path that names no file was meant from another directory or machine, so that its changes would go unseen.
fn checked(paths: Vec<String>) -> Paths {
    let paths: BTreeSet<String> = BTreeSet::from_iter(paths).iter().map(|path| portable(path)).collect();
    match paths.iter().find(|path| !Path::new(path).is_file()) {
        Some(path) => Err(format!(
            "its input {path:?} is not a file; ${VARIABLE} takes absolute paths, or paths from the stage's working directory"
        )),
        None => Ok(paths.into_iter().collect()),
    }
}

/// The two lists of [`Finished`], or why they are not known.
pub struct Inputs(std::result::Result<(Vec<String>, Vec<String>), String>);

impl Inputs {
    pub fn new(listed: Paths, read: Paths) -> Self {
        Self(listed.and_then(checked).and_then(|listed| Ok((listed, checked(read?)?))))
    }

    pub fn add_to(&self, result: &mut Finished) {
        match &self.0 {
            Ok((listed, read)) => (result.listed, result.read) = (listed.clone(), read.clone()),
            Err(why) => {
                result.has_unreadable_deps = true;
                if result.outcome == Outcome::Passed {
                    log::warn!("{}: this pass will not be reused: {why}", result.id);
                }
            }
        }
    }
}

/// The `$SHARDYARD_DEPS` of one process. What it lists counts for all the tests of that process.
pub struct DepsFile {
    pub path: PathBuf,
    is_shared: bool,
    held: Vec<Finished>,
}

impl DepsFile {
    pub fn create(dir: &Path, number: usize, is_shared: bool) -> Result<Self> {
        let path = dir.join(format!("deps-{number}"));
        std::fs::write(&path, if is_shared { SHARED_HEADING } else { "" }).on("write", &path)?;
        Ok(Self { path: std::path::absolute(&path).on("find", &path)?, is_shared, held: Vec::new() })
    }

    /// Call it once the process has ended.
    pub fn listed(&self) -> Paths {
        let unreadable = |why| format!("${VARIABLE} cannot be read: {why}");
        let file = sys::dir::open_fresh(&self.path).map_err(unreadable)?;
        let mut file = file.ok_or(format!("${VARIABLE} was removed"))?;
        let mut heading = [0; SHARED_HEADING.len()];
        if self.is_shared && (file.read_exact(&mut heading).is_err() || heading != SHARED_HEADING.as_bytes()) {
            return Err(format!("a test overwrote ${VARIABLE}, which several share; append to it"));
        }
        parse(file)
    }

    /// Keeps back the passes among `entries`, since the file is whole only when the process has ended.
    pub fn hold_passes(&mut self, entries: &mut Vec<JournalEntry>) {
        entries.retain(|entry| {
            let Some(result) = entry.finished() else { return true };
            if result.outcome == Outcome::Passed {
                self.held.push(result.clone());
                return false;
            }
            // Of a test that is repeated, an earlier pass must not come after a failure, and clear it.
            self.held.retain(|pass| pass.id != result.id);
            true
        });
    }

    /// The passes that were kept back, with their inputs. A process that was cut short may not have written all.
    pub fn release(&mut self, is_cut_short: bool, read_by: impl Fn(&str) -> Paths) -> Vec<JournalEntry> {
        let listed = if is_cut_short { Err("its process was cut short".to_owned()) } else { self.listed() };
        let listed = listed.and_then(checked);
        let complete = |mut pass: Finished| {
            Inputs(listed.clone().and_then(|listed| Ok((listed, checked(read_by(&pass.id)?)?)))).add_to(&mut pass);
            JournalEntry::Result(pass)
        };
        self.held.drain(..).map(complete).collect()
    }
}

#[test]
fn a_pass_that_was_kept_back_clears_no_later_failure() {
    let mut file = DepsFile { path: PathBuf::new(), is_shared: true, held: Vec::new() };
    let pass = |id| Finished::new(id, Outcome::Passed, None);
    let mut entries =
        Vec::from([pass("a"), pass("b"), Finished::new("a", Outcome::Failed, None)].map(JournalEntry::Result));
    file.hold_passes(&mut entries);
    entries.extend(file.release(true, |_| Ok(Vec::new())));
    let results =
        entries.iter().filter_map(JournalEntry::finished).map(|it| (&*it.id, it.outcome, it.has_unreadable_deps));
    assert_eq!(Vec::from_iter(results), [("a", Outcome::Failed, false), ("b", Outcome::Passed, true)]);
}
