//! The problems and warnings so far. Each is logged as it is found.

use common::{Error, Exit, Result};

#[derive(Default)]
pub struct Findings {
    pub problems: Vec<Exit>,
    pub warnings: usize,
}

impl Findings {
    pub fn fail(&mut self, error: Error) {
        error.log();
        self.problems.push(error.exit);
    }

    pub fn note(&mut self, outcome: Result<()>) {
        outcome.unwrap_or_else(|error| self.fail(error));
    }

    pub fn warn(&mut self, message: impl std::fmt::Display) {
        log::warn!("{message}");
        self.warnings += 1;
    }

    /// What only a change to the project can mend comes before what another try might.
    pub fn exit(&self) -> Option<Exit> {
        let first = [Exit::BadInput, Exit::Usage, Exit::NotFound, Exit::No];
        first.into_iter().find(|exit| self.problems.contains(exit)).or(self.problems.first().copied())
    }
}
