//! What the working directory is a checkout of, by the settings, git and the CI system.

use std::path::Path;
use std::sync::OnceLock;
use std::time::Duration;

use sys::child::Spec;

use crate::revision::{self, RefKind, Revision};
use crate::settings;

const GIT_LIMIT: Duration = Duration::from_secs(20);

/// As it was when this process first asked.
pub fn revision() -> &'static Revision {
    static FOUND: OnceLock<Revision> = OnceLock::new();
    FOUND.get_or_init(|| look(settings::build().is_some()))
}

/// Sooner known, since it never says that there are edits.
pub fn revision_whatever_its_edits() -> Revision {
    look(false)
}

fn look(seeks_edits: bool) -> Revision {
    let printed = git(&["rev-parse", "HEAD", "HEAD^{tree}", "--symbolic-full-name", "HEAD"]).unwrap_or_default();
    let mut lines = printed.lines().map(str::to_owned);
    let (head, tree) = (lines.next(), lines.next());
    let checked_out = lines.next().and_then(|name| Some(name.strip_prefix("refs/heads/")?.to_owned()));
    let (ci, stated, branch) = (settings::ci(), settings::var("SHARDYARD_COMMIT"), settings::var("SHARDYARD_BRANCH"));
    // A job that a comment has started is told of the trunk, and then checks out a pull request.
    let has_left = head.as_ref().zip(ci.commit.as_ref()).is_some_and(|(head, started_for)| {
        revision::is_hash(started_for) && !revision::names_one_commit(head, started_for)
    });
    let (branch, kind) = match (branch, ci.kind) {
        (Some(branch), RefKind::Tag) => (Some(branch), RefKind::Branch),
        (Some(branch), kind) => (Some(branch), kind),
        (None, RefKind::Branch) if has_left => (checked_out.or(ci.branch), RefKind::PullRequest),
        (None, kind) => (ci.branch.or(checked_out), kind),
    };
    // What has not been pushed is a proposal, whatever its branch is called.
    let kind = if settings::is_at_desk() { RefKind::PullRequest } else { kind };
    Revision {
        has_edits: head.is_some() && seeks_edits && has_edits_besides(&[]),
        edits: None,
        is_stated: stated.is_some(),
        commit: stated.or(head).or(ci.commit),
        tree,
        branch,
        kind,
    }
}

/// Whether tracked files other than `files` differ from the commit's. If git does not say, they may.
pub fn has_edits_besides(files: &[&Path]) -> bool {
    let top = (!files.is_empty()).then(|| git(&["rev-parse", "--show-toplevel"])).flatten();
    let excluded = |file: &&Path| {
        let below = file.canonicalize().ok()?.strip_prefix(top.as_ref()?.trim_end_matches('\n')).ok()?.to_owned();
        Some(format!(":(top,literal,exclude){}", below.to_str()?))
    };
    let excluded: Vec<String> = files.iter().filter_map(excluded).collect();
    let mut args = vec!["--no-optional-locks", "status", "--porcelain", "-uno", "--ignore-submodules=untracked"];
    args.extend(["--", ":/"].into_iter().chain(excluded.iter().map(String::as_str)));
    git(&args).is_none_or(|changed| !changed.is_empty())
}

/// The files below the working directory that git neither tracks nor ignores.
pub fn untracked() -> std::collections::HashSet<String> {
    let listed = git(&["ls-files", "-z", "--others", "--exclude-standard"]).unwrap_or_default();
    listed.split_terminator('\0').map(str::to_owned).collect()
}

/// Of how tracked files differ from the commit's; `None` outside a checkout.
pub fn digest_of_edits() -> Option<String> {
    let diff = git(&[
        "--no-optional-locks",
        "diff-index",
        "--patch",
        "--full-index",
        "--ignore-submodules=untracked",
        "HEAD",
    ])?;
    Some(crate::digest::of(diff.as_bytes())[..32].to_owned())
}

/// `commit` and those that it descends from, the nearest first; and whether they are all. `None` if git does not know it.
pub fn ancestors(commit: &str) -> Option<(Vec<String>, bool)> {
    const MOST: usize = 100_000;
    let most = format!("--max-count={MOST}");
    let listed = revision::is_hash(commit).then(|| git(&["rev-list", "--date-order", &most, commit, "--"]))??;
    let commits = Vec::from_iter(listed.lines().map(str::to_owned));
    let is_whole = commits.len() < MOST && git(&["rev-parse", "--is-shallow-repository"])?.trim() == "false";
    Some((commits, is_whole))
}

/// The outermost checkout that holds the directory `here`; or else itself again.
pub fn top_of(here: &Path) -> &Path {
    here.ancestors().filter(|dir| dir.parent().is_some() && dir.join(".git").exists()).last().unwrap_or(here)
}

/// What git prints; `None` if it is missing or fails, as outside a checkout.
pub fn git(args: &[&str]) -> Option<String> {
    let output = Spec::new("git").args(args).capture(GIT_LIMIT).ok()?;
    output.status.success().then(|| String::from_utf8_lossy(&output.stdout).into_owned())
}
