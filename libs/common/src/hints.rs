//! Commands that messages give, for people to paste.

use crate::escape;

/// With its whole path, since Graphviz has a `prune` too.
pub fn our_prune() -> String {
    let beside = Some(sys::host::sibling("prune")).filter(|path| path.is_absolute());
    beside.map_or("/PATH/TO/SHARDYARD/prune".into(), |path| escape::shell(&path.to_string_lossy()).into_owned())
}
