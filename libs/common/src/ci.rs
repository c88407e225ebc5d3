//! What the CI systems say about the job that we run in. Pure: the environment is an argument.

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
}

const SYSTEMS: [System; 6] = [
    System {
        detect: "GITHUB_ACTIONS",
        job: &["GITHUB_REPOSITORY", "GITHUB_WORKFLOW"],
        build: "GITHUB_RUN_ID",
        attempt: Some(("GITHUB_RUN_ATTEMPT", 1)),
        node: None,
        commit: "GITHUB_SHA",
    },
    System {
        detect: "GITLAB_CI",
        job: &["CI_PROJECT_PATH"],
        build: "CI_PIPELINE_ID",
        attempt: Some(("CI_JOB_RETRY_COUNT", 0)),
        node: Some(("CI_NODE_INDEX", "CI_NODE_TOTAL", 1)),
        commit: "CI_COMMIT_SHA",
    },
    System {
        detect: "TF_BUILD",
        job: &["BUILD_DEFINITIONNAME"],
        build: "BUILD_BUILDID",
        attempt: Some(("SYSTEM_JOBATTEMPT", 1)),
        node: Some(("SYSTEM_JOBPOSITIONINPHASE", "SYSTEM_TOTALJOBSINPHASE", 1)),
        commit: "BUILD_SOURCEVERSION",
    },
    System {
        detect: "BUILDKITE",
        job: &["BUILDKITE_PIPELINE_SLUG"],
        build: "BUILDKITE_BUILD_NUMBER",
        attempt: Some(("BUILDKITE_RETRY_COUNT", 0)),
        node: Some(("BUILDKITE_PARALLEL_JOB", "BUILDKITE_PARALLEL_JOB_COUNT", 0)),
        commit: "BUILDKITE_COMMIT",
    },
    System {
        detect: "CIRCLECI",
        job: &["CIRCLE_PROJECT_REPONAME"],
        build: "CIRCLE_WORKFLOW_ID",
        attempt: None,
        node: Some(("CIRCLE_NODE_INDEX", "CIRCLE_NODE_TOTAL", 0)),
        commit: "CIRCLE_SHA1",
    },
    System {
        detect: "BUILD_TAG",
        job: &["JOB_NAME"],
        build: "BUILD_NUMBER",
        attempt: None,
        node: None,
        commit: "GIT_COMMIT",
    },
];

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Facts {
    pub job: Option<String>,
    pub build: Option<String>,
    /// From 1.
    pub attempt: Option<u32>,
    pub node: Option<Node>,
    pub commit: Option<String>,
}

/// This job's place among the parallel ones.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Node {
    /// From 0.
    pub index: usize,
    pub total: usize,
}

pub fn facts(var: impl Fn(&str) -> Option<String>) -> Facts {
    let Some(system) = SYSTEMS.iter().find(|system| var(system.detect).is_some_and(|value| value != "false")) else {
        return Facts::default();
    };
    let job: Vec<String> = system.job.iter().filter_map(|name| var(name)).collect();
    let attempt = |(name, first): (&str, u32)| var(name)?.parse::<u32>().ok()?.checked_add(1 - first);
    let node = |(index, total, first): (&str, &str, usize)| {
        let total = var(total)?.parse().ok()?;
        // A job that is not parallel has a count of 1 and no index.
        let index =
            var(index).map_or((total == 1).then_some(0), |index| index.parse::<usize>().ok()?.checked_sub(first))?;
        (index < total).then_some(Node { index, total })
    };
    Facts {
        job: (!job.is_empty()).then(|| job.join("/")),
        build: var(system.build),
        attempt: system.attempt.and_then(attempt),
        node: system.node.and_then(node),
        commit: var(system.commit),
    }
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
