//! What `make` was asked for, as far as `shard-plan test` needs it to plan the same tests in another checkout.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Asked {
    /// What the tests' seeds follow from.
    pub seed: u64,
    /// Options of `shard-plan test`, each with its value.
    pub options: Vec<(String, String)>,
    /// The value of `--tests`, and the stages that it has served.
    pub inventory: Option<(String, Vec<String>)>,
    /// The stages that name their own runner or command, which `--command` may not replace.
    pub with_own_command: Vec<String>,
    /// Whether the configuration looks at tags, which a plan does not keep.
    pub uses_tags: bool,
}
