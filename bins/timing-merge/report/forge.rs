//! Where a commit can be seen in a browser.

use common::{checkout, secrets, settings};

/// The address of a commit's page, without the hash at its end.
pub fn commit_pages() -> Option<String> {
    let github = || Some(format!("{}/{}", settings::var("GITHUB_SERVER_URL")?, settings::var("GITHUB_REPOSITORY")?));
    let remote = || checkout::git(&["config", "--get", "remote.origin.url"]);
    let pages = match settings::var("CI_PROJECT_URL") {
        Some(gitlab) => project_of(&gitlab)? + "/-/commit/",
        None => pages_of(&project_of(&github().or_else(remote)?)?),
    };
    Some(pages).filter(|it| secrets::here().first_in(it).is_none())
}

fn pages_of(project: &str) -> String {
    let host = project.split('/').nth(2).unwrap_or_default();
    let path = match host {
        "bitbucket.org" => "commits",
        _ if host.contains("gitlab") => "-/commit",
        _ => "commit",
    };
    format!("{project}/{path}/")
}

/// The page of a remote's repository. It is made of a plain host and a plain path alone, so it has no credential.
fn project_of(remote: &str) -> Option<String> {
    let (scheme, rest) = remote.trim().split_once("://").unwrap_or(("", remote.trim()));
    let (before, after) = rest.rsplit_once('@').unwrap_or(("", rest));
    // The `@` may then be in a query, and what follows it a part of a token.
    let place = after.split(['?', '#']).next().filter(|_| !before.contains(['?', '#']))?;
    let (scheme, host, path) = match (scheme, place.split_once(if scheme.is_empty() { ':' } else { '/' })?) {
        ("http" | "https", (host, path)) => (scheme, host, path),
        ("" | "ssh" | "git", (host, path)) if !path.starts_with('/') => ("https", host.split(':').next()?, path),
        _ => return None,
    };
    let path = path.trim_end_matches('/').trim_end_matches(".git");
    let is_plain = |text: &str, also: &str| {
        !text.is_empty() && text.chars().all(|it| it.is_ascii_alphanumeric() || also.contains(it))
    };
    (is_plain(host, ".-:") && is_plain(path, "/._-~%")).then(|| match (host, path.rsplit_once('/')) {
        ("ssh.dev.azure.com", Some((project, name))) => {
            format!("https://dev.azure.com/{}/_git/{name}", project.trim_start_matches("v3/"))
        }
        _ => format!("{scheme}://{host}/{path}"),
    })
}

#[test]
fn a_remote_gives_its_commits_pages_and_never_its_credential() {
    for (remote, pages) in [
        ("git@github.com:soc/core.git\n", "https://github.com/soc/core/commit/"),
        ("ssh://git@gitlab.example:2222/a/b/c.git", "https://gitlab.example/a/b/c/-/commit/"),
        ("https://ci:s3/cr@et@git.example:8443/soc/", "https://git.example:8443/soc/commit/"),
        ("https://token@bitbucket.org/a/b.git?access_token=x", "https://bitbucket.org/a/b/commits/"),
        ("git@ssh.dev.azure.com:v3/org/soc/core", "https://dev.azure.com/org/soc/_git/core/commit/"),
        ("https://git.example/soc?token=a@b/c", ""),
        ("https://git.example/soc;token=a", ""),
        ("javascript://x/y", ""),
        ("file:///srv/soc.git", ""),
        ("host:/srv/soc.git", ""),
        ("../soc", ""),
    ] {
        assert_eq!(project_of(remote).map(|it| pages_of(&it)).unwrap_or_default(), pages, "{remote}");
    }
}
