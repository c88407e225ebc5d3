//! Reuse. `make` calls [`predict`], a run keeps its [`RunReuse`], and `update` calls [`learn`].
//!
//! A [`watcher`] writes a `trace`. The `rules` turn that into inputs, which `records` keep. `machine` says what state an
//! input has now. `kept` stores what a remembered task has left, and puts it back; a lone [`command`] is such a task.

pub mod command;
mod conclusion;
mod declared;
mod explain;
pub mod hindsight;
mod input;
mod inside;
mod kept;
mod learn;
mod machine;
mod prediction;
mod products;
mod record_dir;
mod records;
mod remedy;
mod rules;
mod run;
mod settings;
mod surroundings;
mod trace;
pub mod watcher;

pub use explain::{Explanation, explain};
pub use kept::Printed;
pub use learn::{StageTrials, forget, learn};
pub use prediction::{Prediction, Seeds, predict};
pub use run::{RunReuse, Start, WatchId};
pub use surroundings::deps_of;

/// `text` with a fixed word in place of the checkout's path, and of the home's.
pub fn without_places(text: &str) -> String {
    static PLACES: std::sync::LazyLock<machine::Places> =
        std::sync::LazyLock::new(|| machine::Places::new(&machine::Environment::with([]), &[]));
    PLACES.text_without_places(text)
}
