//! Where a failure leads: to the commits that may have caused it, and to the files that it has left.

use std::path::PathBuf;

use serde::Serialize;

#[derive(Default, Serialize)]
pub struct Leads {
    /// The newest first. `None` if they are not known.
    pub suspects: Option<Vec<Suspect>>,
    /// How many commits they are among.
    #[serde(skip)]
    pub commits: usize,
    /// What else differs from its last real pass, such as its seed or a tool.
    pub also_changed: Vec<String>,
    /// Shell text that chooses among several suspects.
    pub bisect: Option<String>,
    /// Places in [`super::summary::Summary::attachments`].
    #[serde(skip)]
    pub attachments: Vec<usize>,
}

#[derive(Serialize)]
pub struct Suspect {
    pub commit: String,
    pub subject: String,
    /// Those of its files that matter, from the working directory.
    pub files: Vec<String>,
}

/// A file that a page links to.
pub struct Attachment {
    pub label: String,
    /// The run that has left it.
    pub run: String,
    pub role: Role,
    pub bytes: u64,
    pub content: Content,
    /// Its path in a saved report.
    pub saved: PathBuf,
    /// Why a saved report lacks it.
    pub withheld: Option<&'static str>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    /// What a failure printed.
    Printed,
    Log,
    Output,
}

pub enum Content {
    File(PathBuf),
    /// No file has it.
    Text(String),
}
