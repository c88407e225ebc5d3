//! What `resolve` and `fetch` say of the package that they have found.

use std::collections::BTreeMap;

use common::output;
use serde::Serialize;
use store::packages::{Resolved, Reused, Slot};

use crate::list::Row;

/// How many of one build's files a message names.
const MOST_NAMED: usize = 3;

#[derive(Serialize)]
pub struct Found {
    #[serde(flatten)]
    row: Row,
    /// `None` if the package has no manifest that can be read.
    reused: Option<Reused>,
}

impl Found {
    pub fn new(slot: &Slot, found: &Resolved) -> Self {
        let reused = found.package.reused().inspect_err(|why| log::debug!("{why}")).ok().flatten();
        Self { row: Row::resolved(slot, found), reused }
    }

    pub fn tell_of_reused_files(&self) {
        let mut by_maker = BTreeMap::<String, Vec<&String>>::new();
        for (path, made_by) in self.reused.iter().flatten() {
            let maker = made_by.as_ref().map_or("outside any build".to_owned(), |build| format!("by {build}"));
            by_maker.entry(maker).or_default().push(path);
        }
        for (maker, paths) in by_maker {
            let named = Vec::from_iter(paths.iter().take(MOST_NAMED).map(|path| format!("{path:?}"))).join(", ");
            let more = if paths.len() > MOST_NAMED { ", ..." } else { "" };
            log::info!("it reuses {} made {maker}: {named}{more}", output::count(paths.len(), "file"));
        }
    }
}
