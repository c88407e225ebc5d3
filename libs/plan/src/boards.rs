//! `by_tag`: a test feeds the boards that it is tagged with, and all of them if it is tagged with none.

use common::{Error, names};

use crate::config::{Config, Handoff, StageConfig};
use crate::inventory::Test;

/// The boards that some of `tests` feed, in the order of `handoff`.
pub fn fed_by<'t>(handoff: &Handoff, tests: impl Iterator<Item = &'t Test> + Clone) -> Vec<String> {
    let is_for_all = tests.clone().any(|test| !handoff.boards.iter().any(|board| test.has_tag(board)));
    let is_fed = |board: &&String| is_for_all || tests.clone().any(|test| test.has_tag(board));
    handoff.boards.iter().filter(is_fed).cloned().collect()
}

/// An error for a board that none of the stage's `tests` is tagged with.
pub fn untagged<'t>(
    config: &Config,
    stage: &StageConfig,
    tests: impl Iterator<Item = &'t Test> + Clone,
) -> Option<Error> {
    let handoff = stage.recipe.handoff.as_ref().filter(|it| it.by_tag && tests.clone().next().is_some())?;
    let board = handoff.boards.iter().find(|board| !tests.clone().any(|test| test.has_tag(board)))?;
    let meant = names::nearest(board, tests.flat_map(|test| &test.traits().tags).map(String::as_str));
    let meant = meant.map(|tag| format!(" (some have {tag})")).unwrap_or_default();
    let message = format!("handoff: no test of the stage {} has the tag {board}{meant}", stage.recipe.name);
    let error = Error::at(&config.file, stage.line_of("handoff"), message);
    Some(error.hint("with by_tag, tag each board's tests with its name; or take the board out of boards"))
}
