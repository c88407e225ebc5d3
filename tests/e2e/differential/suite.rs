//! What a differential test states.

/// A project whose files are written already, and what to expect of it. Lists of tests are separated by spaces.
#[derive(Clone, Copy, Default)]
pub struct Suite<'a> {
    pub name: &'a str,
    /// Shell text that comes before every command, such as `cd project; export PROFILE=ci`.
    pub prelude: &'a str,
    /// Shell text that runs the tests without shardyard.
    pub plain: &'a str,
    /// The top of `shardyard.toml`. The one stage follows it.
    pub config: &'a str,
    /// Further keys of that stage.
    pub stage: &'a str,
    /// The tests that the plain command runs, each as often as it does.
    pub runs: &'a str,
    /// Whether the plain command fails.
    pub is_red: bool,
    /// The tests that `retries` may run again: those that fail, and the rest of their groups.
    pub retried: &'a str,
    /// Its failures are real flakes, so `retries` makes it green, and the report must call a test flaky.
    pub flakes: bool,
    /// The tests that may run more or less often than plainly, as where the plain command stops at the first failure.
    /// Each still runs at most once, unless it is retried.
    pub may_differ: &'a str,
    /// It is red through shardyard even if it is green plainly, and the output has these words of why.
    pub refused: Option<&'a str>,
    /// Words that `make` and the report must both print, such as the id of a test that is not planned.
    pub says: &'a [&'a str],
    /// The tests that exist only where `$ON_AGENT` is set. A build that was planned without it must be red.
    pub only_on_agent: &'a str,
    /// The tests that a watcher hinders. Under `reuse` they run once more in the first build, and are never reused.
    pub hindered: &'a str,
    /// The other tests of a green suite that are not reused.
    pub not_reused: &'a str,
}
