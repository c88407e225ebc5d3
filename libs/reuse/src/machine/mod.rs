//! This machine as a task meets it: its places, its variables, its files, and what earlier tasks made.

mod contents;
mod environment;
mod found;
mod harmless;
mod hosts;
mod now;
mod places;
pub mod streams;
mod variables;

pub use contents::{Content, Contents, memory_dir, scratch_dir};
pub use environment::Environment;
pub use found::{Found, Version, mode_of};
pub use hosts::HarmlessHosts;
pub use now::Now;
pub use places::{Places, Zone, physical};
pub use variables::{Variables, names_in};

use std::collections::BTreeMap;

use plan::rules::Ignore;

use crate::products::Products;

pub struct Machine {
    pub places: Places,
    pub contents: Contents,
    pub variables: Variables,
    pub umask: u32,
    pub products: Products,
    /// As [`crate::records::Subject::state`], for each task of the stage.
    pub tasks: BTreeMap<String, String>,
}

/// The system call would change it for a moment, for all threads.
fn umask() -> u32 {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let digits = status.lines().find_map(|line| line.strip_prefix("Umask:"));
    digits.and_then(|it| u32::from_str_radix(it.trim(), 8).ok()).unwrap_or(0o022)
}

impl Machine {
    /// For the tasks of a stage, which comes after the stages `needs`.
    pub fn new(environment: &Environment, ignore: &Ignore, needs: std::collections::BTreeSet<String>) -> Self {
        let places = Places::new(environment, &ignore.paths);
        let (variables, products) = (Variables::of(environment, &places, &ignore.env), Products::load(&places, needs));
        Self { places, contents: Contents::of_this_host(), variables, umask: umask(), products, tasks: BTreeMap::new() }
    }

    /// Takes in `new` products, and has this host remember them.
    pub fn learn_of(&mut self, new: &Products) {
        self.products.merge(new, |_, _| true);
        new.remember(&self.places).unwrap_or_else(|why| log::debug!("{why}"));
    }

    /// `settings` is as [`Now::settings`].
    pub fn now<'a>(&'a self, settings: Option<&'a str>) -> Now<'a> {
        let Self { places, contents, variables, products, tasks, .. } = self;
        Now { places, contents, variables, products, tasks, settings, known: Default::default() }
    }
}
