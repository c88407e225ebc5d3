//! One thing that decides a task, in one state.

use common::digest::Hasher;
use serde::{Deserialize, Serialize};

/// The states that are no digest.
pub const ABSENT: &str = "absent";
pub const DIRECTORY: &str = "directory";
pub const FILE: &str = "file";
pub const UNSET: &str = "unset";
/// The state of a [`Kind::Product`] that its task replaces unread.
pub const ANY_MAKER: &str = "*";

/// What a state is of.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    Variable,
    /// The name is what a sentence calls it.
    Setting,
    /// All that standard input holds.
    Stream,
    /// A file's bytes, and whether it is executable.
    Content,
    Size,
    /// What is at a path: nothing, a file, a directory, or a link with its target.
    Type,
    /// The names in a directory, each with its type, but for what watched tasks made.
    Listing,
    /// A path that the task, or the one that the state names, makes if it is absent. It may be, or be a product.
    Product,
    /// A path at which the task that the state names leaves a file of its own, in place of any other.
    Room,
    /// Another task of the stage, whose product this one has used. The state is of that task's own settings.
    Task,
}

impl Kind {
    pub fn is_of_a_path(self) -> bool {
        self.is_of_a_product() || matches!(self, Self::Content | Self::Size | Self::Type | Self::Listing)
    }

    /// Its state names a task, and several states of the path will do.
    pub fn is_of_a_product(self) -> bool {
        matches!(self, Self::Product | Self::Room)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(from = "(Kind, String, String)", into = "(Kind, String, String)")]
pub struct Input {
    pub kind: Kind,
    /// Of a path: as [`crate::machine::Places::name_of`] spells it.
    pub name: String,
    pub state: String,
}

impl From<(Kind, String, String)> for Input {
    fn from((kind, name, state): (Kind, String, String)) -> Self {
        Self { kind, name, state }
    }
}

impl From<Input> for (Kind, String, String) {
    fn from(Input { kind, name, state }: Input) -> Self {
        (kind, name, state)
    }
}

impl Input {
    pub fn new(kind: Kind, name: impl Into<String>, state: impl Into<String>) -> Self {
        Self { kind, name: name.into(), state: state.into() }
    }

    /// Only a digest of `values` is kept, since they may be secret.
    pub fn setting(name: impl Into<String>, values: &[&[u8]]) -> Self {
        let name = name.into();
        Self { kind: Kind::Setting, state: digest_of([name.as_bytes()].iter().chain(values)), name }
    }

    /// Whether it is found from the working directory, as all that is in the checkout.
    pub fn is_relative(&self) -> bool {
        self.kind.is_of_a_path() && !self.name.starts_with(['/', '~', '$'])
    }

    /// Whether no machine can have both. They have one name.
    pub fn excludes(&self, other: &Self) -> bool {
        let is_no_file = |it: &Self| it.kind == Kind::Type && it.state != FILE;
        let is_a_file = |it: &Self| matches!(it.kind, Kind::Content | Kind::Size);
        match self.kind == other.kind {
            true => !self.kind.is_of_a_product() && self.state != other.state,
            false => (is_no_file(self) && is_a_file(other)) || (is_a_file(self) && is_no_file(other)),
        }
    }
}

/// Half of a SHA-256, since a record holds so many.
pub fn shortened(hasher: Hasher) -> String {
    let mut hex = hasher.hex();
    hex.truncate(32);
    hex
}

pub fn digest_of(fields: impl IntoIterator<Item = impl AsRef<[u8]>>) -> String {
    let mut hasher = Hasher::default();
    fields.into_iter().for_each(|field| hasher.field(field.as_ref()));
    shortened(hasher)
}
