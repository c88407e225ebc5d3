//! How a runner's tests are watched.

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Watching {
    /// One process may be watched, and the next not.
    EachProcess,
    /// A call is watched whole, or not at all.
    WholeCalls,
    /// The same, and the runner asks for the check itself, once it knows its tests' definitions.
    WholeCallsOnceDefined,
    /// The same, but the runner starts its own watcher, behind a wrapper. That also makes the check.
    Inside,
}
