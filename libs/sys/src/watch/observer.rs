//! What a watcher tells of.

use super::call::Call;
use super::tracee::Tracee;

/// Is told all that happens, while the process in question stands still.
pub trait Observer {
    /// `parent` may be unknown to the observer, if it has ended meanwhile.
    fn born(&mut self, process: u32, parent: u32);

    /// Before the kernel acts on the call. Says whether to be told how it went.
    fn asks(&mut self, caller: Tracee, call: &Call) -> bool;

    fn returned(&mut self, caller: Tracee, call: &Call, has_succeeded: bool);

    /// It has become another program.
    fn executed(&mut self, caller: Tracee);

    /// Its parent learns of it only afterwards.
    fn ended(&mut self, process: u32);
}
