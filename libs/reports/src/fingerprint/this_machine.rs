//! The names and places of this machine, which a fingerprint leaves out.

use std::path::PathBuf;
use std::sync::LazyLock;

use super::paths::Machine;

pub static MACHINE: LazyLock<Machine> = LazyLock::new(|| {
    let here = std::env::current_dir().unwrap_or_default();
    let top = common::checkout::top_of(&here);
    // The shell may have come here through a link.
    let as_entered =
        std::env::var_os("PWD").map(PathBuf::from).filter(|it| it.canonicalize().is_ok_and(|it| it == here));
    let depth = here.components().count() - top.components().count();
    let checkouts = [Some(top), as_entered.as_deref().and_then(|it| it.ancestors().nth(depth))];
    let temporary_dirs = [std::env::temp_dir(), "/tmp".into(), "/var/tmp".into()];
    Machine {
        host: sys::host::name(),
        checkouts: checkouts.into_iter().flatten().map(|dir| dir.display().to_string()).collect(),
        home: std::env::var("HOME").ok(),
        temporary_dirs: temporary_dirs.iter().map(|dir| dir.display().to_string()).collect(),
    }
});
