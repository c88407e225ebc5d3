//! Who keeps and puts back files, and by which rules.

use std::path::PathBuf;
use std::sync::LazyLock;

use common::revision::RefKind;
use history::outcomes::Branch;
use plan::Plan;
use plan::config::Recipe;
use results::journal::Run;
use store::builds::BuildDir;
use store::cache::locks::Patience;
use store::cache::tiers::{self, Tier};

use crate::machine::{Places, physical};
use crate::records::{Left, Trial};

pub struct Keeper {
    pub tiers: Vec<Tier>,
    pub patience: Patience,
    /// The stage's name, or the command's program.
    pub label: String,
    /// As [`crate::products::Maker::stage`].
    pub stage: String,
    /// As [`crate::surroundings::Orders::outputs`].
    pub outputs: Vec<PathBuf>,
    /// To find it out may take a call of git, which a hit on the trunk's files can do without.
    pub trust: LazyLock<Trust, Box<dyn FnOnce() -> Trust + Send>>,
    /// The words of a lone command. What it prints is a result too, and all that it leaves may matter to its caller.
    pub command: Option<Vec<String>>,
    /// The directory of the run that this is part of.
    pub run_dir: Option<PathBuf>,
}

impl Keeper {
    /// `outputs` are what the stage's patterns name before their wildcards.
    pub fn of_stage(
        plan: &Plan,
        recipe: &Recipe,
        outputs: &[PathBuf],
        build: &BuildDir,
        run: &Run,
    ) -> common::Result<Self> {
        let mut tiers = tiers::available();
        tiers.iter_mut().for_each(|tier| tier.lender = tier.lender.take().or_else(|| build.restored_root()));
        let trust = Trust::of(&Branch::of(&plan.revision), plan.trunk.as_deref());
        Ok(Self {
            tiers,
            patience: Patience::new(None, None)?,
            label: recipe.name.to_string(),
            stage: recipe.name.to_string(),
            outputs: outputs.iter().filter(|base| base.is_absolute()).map(|base| physical(base)).collect(),
            trust: LazyLock::new(Box::new(move || trust)),
            command: None,
            run_dir: Some(build.dir_of(run)),
        })
    }
}

/// Whose files a build takes, and whose it makes.
#[derive(Clone, Copy, PartialEq)]
pub enum Trust {
    Trunk,
    Tag,
    Other,
}

impl Trust {
    /// `trunk` is the configuration's key.
    pub fn of(branch: &Branch, trunk: Option<&str>) -> Self {
        match branch.kind {
            _ if branch.is_trunk(trunk) => Self::Trunk,
            RefKind::Tag => Self::Tag,
            _ => Self::Other,
        }
    }

    /// Whether a build in this checkout may take `left` at all. What a lone command printed counts as a file. The error
    /// is a clause.
    pub fn admits(self, left: &Left, is_a_command: bool, places: &Places) -> Result<(), String> {
        if self != Self::Other && !left.is_trunks && (is_a_command || !left.paths.is_empty()) {
            return Err("the trunk and tags take only files that the trunk made".to_owned());
        }
        match left.places.difference(&places.spellings_of_checkout()).next() {
            Some(place) => Err(format!("what it left holds the path {place}, and is put back only there")),
            None => Ok(()),
        }
    }
}

/// The passes of the tasks that have left one entry, each with its task. The first has the paths.
pub type Passes<'p> = [(&'p str, &'p Trial)];
