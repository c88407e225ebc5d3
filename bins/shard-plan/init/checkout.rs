//! What git and the files say of the project: its name, its trunk and its CI system.

use std::path::Path;

use common::{Error, Result, checkout};
use pipelines::starter::{SYSTEMS, System};

fn git(args: &[&str]) -> Option<String> {
    checkout::git(args).map(|printed| printed.trim().to_owned()).filter(|it| !it.is_empty())
}

fn remote() -> Option<String> {
    git(&["config", "remote.origin.url"])
}

pub fn require_top() -> Result<()> {
    let Some(way) = git(&["rev-parse", "--show-cdup"]) else { return Ok(()) };
    Err(Error::usage("a CI system starts its jobs at the top of the checkout").hint(format!("run this in {way}")))
}

pub fn name() -> String {
    let place = remote().or_else(|| Some(std::env::current_dir().ok()?.to_str()?.to_owned())).unwrap_or_default();
    let last = place.trim_end_matches('/').trim_end_matches(".git").rsplit(['/', ':']).find(|it| !it.is_empty());
    last.unwrap_or("project").to_owned()
}

/// Whether it is the trunk of a configuration that names none.
pub fn is_usual(branch: &str) -> bool {
    history::outcomes::Branch::named(branch).is_trunk(None)
}

/// The remote's default branch; else a branch with a usual name; else the one that is checked out.
pub fn trunk() -> Option<String> {
    let of_remote = git(&["symbolic-ref", "refs/remotes/origin/HEAD"]);
    let exists = |name: &&str| {
        git(&["for-each-ref", &format!("refs/heads/{name}"), &format!("refs/remotes/origin/{name}")]).is_some()
    };
    (of_remote.and_then(|name| Some(name.strip_prefix("refs/remotes/origin/")?.to_owned())))
        .or_else(|| ["main", "master", "develop", "dev", "trunk"].into_iter().find(exists).map(str::to_owned))
        .or_else(|| git(&["symbolic-ref", "--short", "HEAD"]))
}

/// By the files; and by the remote where they show none, or several.
pub fn system() -> Result<System> {
    let remote = remote().unwrap_or_default().to_lowercase();
    let host = remote.split("://").last().and_then(|it| it.split('/').next()?.rsplit('@').next()?.split(':').next());
    let mut found = Vec::from_iter(SYSTEMS.into_iter().filter(|it| Path::new(it.sign).exists()));
    if found.len() != 1 {
        found = if found.is_empty() { SYSTEMS.into() } else { found };
        found.retain(|system| system.hosts.iter().any(|part| host.is_some_and(|host| host.contains(part))));
    }
    match found[..] {
        [system] => Ok(system),
        _ => Err(Error::usage("neither the files nor the remote show one CI system")
            .hint(format!("give --ci with one of {}", SYSTEMS.map(|it| it.name).join(", ")))),
    }
}
