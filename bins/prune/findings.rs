//! What a look through the root has found so far.

use std::path::{Path, PathBuf};

use common::{Error, IoContext, Result};
use store::Root;
use sys::{dir, remove};

use crate::decide::Item;

pub struct Findings<'a> {
    pub root: &'a Root,
    pub items: Vec<Item>,
    pub errors: Vec<Error>,
}

impl Findings<'_> {
    pub fn or_note<T: Default>(&mut self, outcome: Result<T>) -> T {
        outcome.unwrap_or_else(|error| {
            self.errors.push(error);
            T::default()
        })
    }

    /// The paths in a directory, from the root.
    pub fn list(&mut self, relative: &Path) -> Vec<PathBuf> {
        let dir = self.root.path().join(relative);
        self.or_note(dir::list(&dir).on("list", &dir)).iter().map(|name| relative.join(name)).collect()
    }

    /// Whether `relative` is a directory, with no link and no mount between the root and it.
    pub fn is_own(&self, relative: &Path) -> bool {
        let mut steps = relative.ancestors().filter(|step| !step.as_os_str().is_empty());
        steps.all(|step| remove::is_own_dir(&self.root.path().join(step)).unwrap_or(false))
    }
}
