//! What the CI systems say about the job that we run in. Pure: the environment is an argument.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::revision::RefKind;

/// The variables in which one CI system says it.
struct System {
    detect: &'static str,
    /// Joined with `/`, so that two repositories with a pipeline of one name can share a root.
    job: &'static [&'static str],
    build: &'static str,
    /// A variable, and the number that it gives the first attempt.
    attempt: Option<(&'static str, u32)>,
    /// The variables with a parallel job's index and their count, and the index of the first.
    node: Option<(&'static str, &'static str, usize)>,
    commit: &'static str,
    /// Together they name this job among the build's. A retry has the same name.
    job_name: &'static [&'static str],
    namesakes: Namesakes,
    /// The first that is set names the branch or the tag.
    branch: &'static [&'static str],
    /// One of these is set for a pull request.
    pull_request: &'static [&'static str],
    /// A variable, and what it starts with for a tag.
    tag: (&'static str, &'static str),
}

/// What two jobs of one name and one attempt are to each other.
#[derive(Clone, Copy)]
enum Namesakes {
    AreRetries,
    /// They are legs of a matrix, and this variable tells them apart.
    DifferIn(&'static str),
    /// A retry has the same variables, and a leg has others. Jenkins counts no attempts, and names no legs.
    DifferInVariables,
}

/// How the names start of the variables that describe a machine, a login or a shell, and not the job that Jenkins runs.
const OF_A_JENKINS_AGENT: [&str; 18] = [
    "JENKINS_",
    "HUDSON_",
    "NODE_NAME",
    "NODE_LABELS",
    "EXECUTOR_",
    "HOSTNAME",
    "SSH_",
    "XDG_",
    "DBUS_",
    "SYSTEMD_",
    "INVOCATION_ID",
    "JOURNAL_STREAM",
    "KUBERNETES_",
    "SHLVL",
    "TMPDIR",
    "OLDPWD",
    "SHARDYARD_",
    "_",
];

const SYSTEMS: [System; 6] = [
    System {
        detect: "GITHUB_ACTIONS",
        job: &["GITHUB_REPOSITORY", "GITHUB_WORKFLOW"],
        build: "GITHUB_RUN_ID",
        attempt: Some(("GITHUB_RUN_ATTEMPT", 1)),
        node: None,
        commit: "GITHUB_SHA",
        job_name: &["GITHUB_JOB"],
        namesakes: Namesakes::DifferIn("RUNNER_TRACKING_ID"),
        branch: &["GITHUB_HEAD_REF", "GITHUB_REF_NAME"],
        pull_request: &["GITHUB_HEAD_REF"],
        tag: ("GITHUB_REF_TYPE", "tag"),
    },
    System {
        detect: "GITLAB_CI",
        job: &["CI_PROJECT_PATH"],
        build: "CI_PIPELINE_ID",
        attempt: Some(("CI_JOB_RETRY_COUNT", 0)),
        node: Some(("CI_NODE_INDEX", "CI_NODE_TOTAL", 1)),
        commit: "CI_COMMIT_SHA",
        job_name: &["CI_JOB_NAME"],
        namesakes: Namesakes::AreRetries,
        branch: &["CI_MERGE_REQUEST_SOURCE_BRANCH_NAME", "CI_COMMIT_REF_NAME", "CI_COMMIT_BRANCH"],
        pull_request: &["CI_MERGE_REQUEST_IID", "CI_MERGE_REQUEST_ID", "CI_EXTERNAL_PULL_REQUEST_IID"],
        tag: ("CI_COMMIT_TAG", ""),
    },
    System {
        detect: "TF_BUILD",
        job: &["BUILD_DEFINITIONNAME"],
        build: "BUILD_BUILDID",
        attempt: Some(("SYSTEM_JOBATTEMPT", 1)),
        node: Some(("SYSTEM_JOBPOSITIONINPHASE", "SYSTEM_TOTALJOBSINPHASE", 1)),
        commit: "BUILD_SOURCEVERSION",
        job_name: &["SYSTEM_STAGENAME", "SYSTEM_PHASENAME", "SYSTEM_JOBNAME"],
        namesakes: Namesakes::AreRetries,
        branch: &["SYSTEM_PULLREQUEST_SOURCEBRANCH", "BUILD_SOURCEBRANCH"],
        pull_request: &["SYSTEM_PULLREQUEST_PULLREQUESTID", "SYSTEM_PULLREQUEST_SOURCEBRANCH"],
        tag: ("BUILD_SOURCEBRANCH", "refs/tags/"),
    },
    System {
        detect: "BUILDKITE",
        job: &["BUILDKITE_PIPELINE_SLUG"],
        build: "BUILDKITE_BUILD_NUMBER",
        attempt: Some(("BUILDKITE_RETRY_COUNT", 0)),
        node: Some(("BUILDKITE_PARALLEL_JOB", "BUILDKITE_PARALLEL_JOB_COUNT", 0)),
        commit: "BUILDKITE_COMMIT",
        job_name: &["BUILDKITE_STEP_KEY", "BUILDKITE_LABEL"],
        namesakes: Namesakes::DifferIn("BUILDKITE_JOB_ID"),
        branch: &["BUILDKITE_BRANCH"],
        pull_request: &["BUILDKITE_PULL_REQUEST"],
        tag: ("BUILDKITE_TAG", ""),
    },
    System {
        detect: "CIRCLECI",
        job: &["CIRCLE_PROJECT_REPONAME"],
        build: "CIRCLE_WORKFLOW_ID",
        attempt: None,
        node: Some(("CIRCLE_NODE_INDEX", "CIRCLE_NODE_TOTAL", 0)),
        commit: "CIRCLE_SHA1",
        job_name: &["CIRCLE_JOB"],
        namesakes: Namesakes::AreRetries,
        branch: &["CIRCLE_BRANCH", "CIRCLE_TAG"],
        pull_request: &["CIRCLE_PULL_REQUEST", "CIRCLE_PR_NUMBER"],
        tag: ("CIRCLE_TAG", ""),
    },
    System {
        detect: "BUILD_TAG",
        job: &["JOB_NAME"],
        build: "BUILD_NUMBER",
        attempt: None,
        node: None,
        commit: "GIT_COMMIT",
        job_name: &["STAGE_NAME"],
        namesakes: Namesakes::DifferInVariables,
        branch: &["CHANGE_BRANCH", "BRANCH_NAME", "GIT_BRANCH"],
        pull_request: &["CHANGE_ID", "CHANGE_BRANCH", "GERRIT_CHANGE_NUMBER", "ghprbPullId", "gitlabMergeRequestId"],
        tag: ("TAG_NAME", ""),
    },
];

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Facts {
    pub job: Option<String>,
    pub build: Option<String>,
    /// From 1.
    pub attempt: Option<u32>,
    /// The job's name, and an id that each retry raises, from a GitLab before 19.3, which counts no attempts.
    pub uncounted_try: Option<(String, u64)>,
    pub node: Option<Node>,
    pub commit: Option<String>,
    pub branch: Option<String>,
    pub kind: RefKind,
    /// Whether this is a leg of GitLab's `parallel:matrix`, which has variables of its own.
    pub is_gitlab_leg: bool,
}

/// This job's place among the parallel ones.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Node {
    /// From 0.
    pub index: usize,
    pub total: usize,
}

pub fn facts(var: impl Fn(&str) -> Option<String>) -> Facts {
    let Some(system) = system(&var) else { return Facts::default() };
    let job: Vec<String> = system.job.iter().filter_map(|name| var(name)).collect();
    let attempt = |(name, first): (&str, u32)| var(name)?.parse::<u32>().ok()?.checked_add(1 - first);
    let node = |(index, total, first): (&str, &str, usize)| {
        let total = var(total)?.parse().ok()?;
        // A job that is not parallel has a count of 1 and no index.
        let index =
            var(index).map_or((total == 1).then_some(0), |index| index.parse::<usize>().ok()?.checked_sub(first))?;
        (index < total).then_some(Node { index, total })
    };
    // Buildkite says "false" for no pull request, and "HEAD" for a commit that it has not resolved yet.
    let is_pull_request = system.pull_request.iter().any(|name| var(name).is_some_and(|value| value != "false"));
    let is_tag = var(system.tag.0).is_some_and(|value| value.starts_with(system.tag.1));
    let is_gitlab_leg = is_gitlab_leg(&var);
    let is_azure_leg = var("SYSTEM_PARALLELEXECUTIONTYPE").is_some_and(|kind| kind == "MultiConfiguration");
    Facts {
        job: (!job.is_empty()).then(|| job.join("/")),
        build: var(system.build),
        attempt: system.attempt.and_then(attempt),
        uncounted_try: (var("CI_JOB_NAME").zip(var("CI_JOB_ID").and_then(|id| id.parse().ok())))
            .filter(|_| system.detect == "GITLAB_CI" && var("CI_JOB_RETRY_COUNT").is_none()),
        // GitLab and Azure number the legs of a matrix as they do parallel nodes, though each is to run every test.
        node: system.node.filter(|_| !is_gitlab_leg && !is_azure_leg).and_then(node),
        is_gitlab_leg,
        commit: var(system.commit).filter(|commit| commit != "HEAD"),
        branch: system.branch.iter().find_map(|name| Some(bare_branch(name, &var(name)?).to_owned())),
        kind: match (is_pull_request, is_tag) {
            (true, _) => RefKind::PullRequest,
            (false, true) => RefKind::Tag,
            (false, false) => RefKind::Branch,
        },
    }
}

fn system(var: &impl Fn(&str) -> Option<String>) -> Option<&'static System> {
    SYSTEMS.iter().find(|system| var(system.detect).is_some_and(|value| value != "false"))
}

fn is_gitlab_leg(var: &impl Fn(&str) -> Option<String>) -> bool {
    // A leg is `test: [icarus, 2]`. A node is `test 2/3`, and under gitlab-ci-local `test: [2/3]`.
    let node = format!("{}/{}", var("CI_NODE_INDEX").unwrap_or_default(), var("CI_NODE_TOTAL").unwrap_or_default());
    let is_of_leg = |name: String| {
        name.strip_suffix(']').and_then(|it| it.rsplit_once(": [")).is_some_and(|(_, values)| values != node)
    };
    var("CI_JOB_NAME").is_some_and(is_of_leg)
}

/// One of a build's jobs. Its parts are digests, since some systems kill processes by the values.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Job {
    name: String,
    /// Tells it from the legs that share its name.
    leg: String,
}

impl Job {
    /// The job whose environment has these `variables`.
    pub fn of(variables: &BTreeMap<String, String>) -> Option<Self> {
        let var = |name: &str| variables.get(name).filter(|value| !value.is_empty()).cloned();
        let system = system(&var)?;
        let workspace = var("WORKSPACE").unwrap_or_else(|| "\0".to_owned());
        // Credentials lie beside the workspace, under a new name each time.
        let is_of_job = |(name, value): &(&String, &String)| {
            !OF_A_JENKINS_AGENT.iter().any(|start| name.starts_with(start)) && !value.contains(&format!("{workspace}@"))
        };
        let setting = |(name, value): (&String, &String)| format!("{name}={}", value.replace(&workspace, ""));
        let leg: Vec<String> = match system.namesakes {
            Namesakes::AreRetries => Vec::new(),
            Namesakes::DifferIn(name) => Vec::from_iter(var(name)),
            Namesakes::DifferInVariables => variables.iter().filter(is_of_job).map(setting).collect(),
        };
        let name: Vec<String> = system.job_name.iter().filter_map(|name| var(name)).collect();
        let digest = |parts: Vec<String>| crate::digest::of(parts.join("\0").as_bytes())[..32].to_owned();
        Some(Self { name: digest(name), leg: digest(leg) })
    }

    /// Whether this is `earlier` once more, and not another job with other settings.
    pub fn is_retry_of(&self, earlier: &Self, is_higher_attempt: bool) -> bool {
        self.name == earlier.name && (is_higher_attempt || self.leg == earlier.leg)
    }
}

/// Azure gives a whole ref, and Jenkins's git plug-in puts the remote first.
fn bare_branch<'a>(variable: &str, value: &'a str) -> &'a str {
    let prefixes: &[&str] = match variable {
        "GIT_BRANCH" => &["refs/heads/", "refs/remotes/origin/", "origin/"],
        _ => &["refs/heads/", "refs/tags/"],
    };
    prefixes.iter().find_map(|prefix| value.strip_prefix(prefix)).unwrap_or(value)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(variables: &str) -> Facts {
        facts(|name| {
            variables.split(' ').find_map(|pair| pair.strip_prefix(name)?.strip_prefix('=')).map(str::to_owned)
        })
    }

    #[test]
    fn the_second_of_three_nodes_is_the_same_in_every_system() {
        for variables in [
            "GITLAB_CI=true CI_NODE_INDEX=2 CI_NODE_TOTAL=3",
            "TF_BUILD=True SYSTEM_JOBPOSITIONINPHASE=2 SYSTEM_TOTALJOBSINPHASE=3",
            "BUILDKITE=true BUILDKITE_PARALLEL_JOB=1 BUILDKITE_PARALLEL_JOB_COUNT=3",
            "CIRCLECI=true CIRCLE_NODE_INDEX=1 CIRCLE_NODE_TOTAL=3",
        ] {
            assert_eq!(read(variables).node, Some(Node { index: 1, total: 3 }), "{variables}");
        }
    }

    #[test]
    fn a_branch_a_tag_and_a_pull_request_of_one_name_are_told_apart() {
        use RefKind::*;
        for (variables, kind) in [
            ("GITHUB_ACTIONS=true GITHUB_REF_NAME=main GITHUB_REF_TYPE=branch", Branch),
            ("GITHUB_ACTIONS=true GITHUB_REF_NAME=main GITHUB_REF_TYPE=tag", Tag),
            ("GITHUB_ACTIONS=true GITHUB_REF_NAME=4/merge GITHUB_HEAD_REF=main", PullRequest),
            ("GITLAB_CI=true CI_COMMIT_REF_NAME=main CI_COMMIT_TAG=main", Tag),
            ("GITLAB_CI=true CI_COMMIT_REF_NAME=main CI_MERGE_REQUEST_IID=4", PullRequest),
            ("TF_BUILD=True BUILD_SOURCEBRANCH=refs/heads/main", Branch),
            ("TF_BUILD=True BUILD_SOURCEBRANCH=refs/tags/main", Tag),
            ("TF_BUILD=True BUILD_SOURCEBRANCH=refs/pull/4/merge SYSTEM_PULLREQUEST_SOURCEBRANCH=main", PullRequest),
            ("BUILDKITE=true BUILDKITE_BRANCH=main BUILDKITE_PULL_REQUEST=false", Branch),
            ("BUILDKITE=true BUILDKITE_BRANCH=main BUILDKITE_PULL_REQUEST=4", PullRequest),
            ("CIRCLECI=true CIRCLE_TAG=main", Tag),
            ("BUILD_TAG=x GIT_BRANCH=origin/main", Branch),
            ("BUILD_TAG=x BRANCH_NAME=PR-4 CHANGE_ID=4 CHANGE_BRANCH=main", PullRequest),
        ] {
            let facts = read(variables);
            assert_eq!((facts.branch.as_deref(), facts.kind), (Some("main"), kind), "{variables}");
        }
    }

    #[test]
    fn a_leg_of_a_matrix_is_no_node() {
        let gitlab = |job: &str| {
            let variables =
                [("GITLAB_CI", "true"), ("CI_NODE_INDEX", "2"), ("CI_NODE_TOTAL", "3"), ("CI_JOB_NAME", job)];
            facts(|name| variables.iter().find(|it| it.0 == name).map(|it| it.1.to_owned())).node.is_some()
        };
        let names = ["t 2/3", "t: [2/3]", "t: [a] 2/3", "t: [icarus]", "t: [a, 2]", "t: [1/2]"];
        assert_eq!(names.map(gitlab), [true, true, true, false, false, false]);
        let azure = "TF_BUILD=True SYSTEM_JOBPOSITIONINPHASE=2 SYSTEM_TOTALJOBSINPHASE=3 SYSTEM_PARALLELEXECUTIONTYPE";
        assert_eq!(read(&format!("{azure}=MultiConfiguration")).node, None);
        assert!(read(&format!("{azure}=MultiMachine")).node.is_some());
    }

    #[test]
    fn attempts_count_from_one() {
        assert_eq!(read("BUILDKITE=true BUILDKITE_RETRY_COUNT=0").attempt, Some(1));
        assert_eq!(read("GITHUB_ACTIONS=true GITHUB_RUN_ATTEMPT=2").attempt, Some(2));
    }

    #[test]
    fn variables_count_only_inside_their_system() {
        assert_eq!(read("JOB_NAME=a BUILD_NUMBER=7"), Facts::default());
        assert_eq!(read("BUILD_TAG=x JOB_NAME=a BUILD_NUMBER=7").build.as_deref(), Some("7"));
    }
}
