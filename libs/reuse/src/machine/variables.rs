//! Which variables are inputs. Nobody can see a process read one, so all are, but for those that differ from job to job.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ffi::{OsStr, OsString};
use std::fs;
use std::sync::LazyLock;

use plan::glob::Globs;
use serde::{Deserialize, Serialize};

use super::environment::Environment;
use super::places::Places;
use crate::input::{Input, Kind, UNSET, digest_of};

/// They describe the job, build, commit, branch, machine, login, shell, terminal or worker, or hold a job's tokens and
/// files. Each counts only for a task that names it. A `*` stands for any end.
const INCIDENTAL: &[&str] = &[
    // Ours, and any CI system's.
    "SHARDYARD_* CI CI_* CONTINUOUS_INTEGRATION",
    // GitHub, GitLab, Buildkite, CircleCI, Travis, TeamCity and Bitbucket.
    "GITHUB_* RUNNER_* ACTIONS_* ImageOS ImageVersion GITLAB_* TRIGGER_PAYLOAD BUILDKITE \
     BUILDKITE_* CIRCLECI CIRCLE_* TRAVIS TRAVIS_* TEAMCITY_* BUILD_VCS_* BITBUCKET_*",
    // Jenkins.
    "JENKINS_* HUDSON_* BUILD_NUMBER BUILD_ID BUILD_URL BUILD_TAG BUILD_DISPLAY_NAME BUILD_TIMESTAMP BUILD_CAUSE* \
     BUILD_USER* ROOT_BUILD_CAUSE* JOB_NAME JOB_BASE_NAME JOB_URL JOB_DISPLAY_URL RUN_DISPLAY_URL RUN_CHANGES_DISPLAY_URL \
     RUN_ARTIFACTS_DISPLAY_URL RUN_TESTS_DISPLAY_URL EXECUTOR_NUMBER NODE_NAME NODE_LABELS STAGE_NAME WORKSPACE \
     WORKSPACE_TMP BRANCH_NAME BRANCH_IS_PRIMARY CHANGE_* TAG_NAME TAG_TIMESTAMP TAG_UNIXTIME TAG_DATE GERRIT_* GIT_COMMIT \
     GIT_PREVIOUS_* GIT_BRANCH GIT_LOCAL_BRANCH GIT_CHECKOUT_DIR GIT_URL* GIT_AUTHOR_* GIT_COMMITTER_* GIT_ASKPASS",
    // Azure.
    "TF_BUILD AZURE_HTTP_USER_AGENT MSDEPLOY_HTTP_USER_AGENT VSTS_* ENDPOINT_URL_* \
     TASK_DISPLAYNAME COMMON_TESTRESULTSDIRECTORY BUILD_BUILD* BUILD_SOURCE* BUILD_REPOSITORY_* \
     BUILD_REQUESTED* BUILD_QUEUED* BUILD_DEFINITION* BUILD_TRIGGEREDBY_* BUILD_REASON BUILD_CONTAINERID \
     BUILD_ARTIFACTSTAGINGDIRECTORY BUILD_BINARIESDIRECTORY BUILD_STAGINGDIRECTORY",
    // Schedulers, containers and services.
    "LSB_* LSF_* LS_JOBPID LS_EXEC_T LS_SUBCWD LSFUSER EGO_* SBD_KRB5CCNAME_VAL BINARY_TYPE_HPC SLURM_* SLURMD_* SRUN_* \
     PMI_* PMIX_* KUBERNETES_* INVOCATION_ID JOURNAL_STREAM SYSTEMD_EXEC_PID MEMORY_PRESSURE_*",
    // The machine and the login.
    "HOST HOSTNAME HOSTTYPE HOME USER USERNAME LOGNAME MAIL TMPDIR TMP TEMP KRB5CCNAME SSH_* SUDO_* XDG_SESSION_* \
     XDG_RUNTIME_DIR XDG_SEAT XDG_VTNR DBUS_SESSION_BUS_ADDRESS MOTD_SHOWN",
    // The shell and the terminal.
    "_ SHELL SHLVL PWD OLDPWD PS1 PS2 PS4 PROMPT_COMMAND HISTFILE HISTSIZE HISTFILESIZE HISTCONTROL EDITOR VISUAL PAGER \
     LESS LESSOPEN LESSCLOSE LS_COLORS TERM TERM_* COLORTERM COLORFGBG COLUMNS LINES NO_COLOR FORCE_COLOR CLICOLOR* TMUX \
     TMUX_* STY WINDOWID GPG_TTY VTE_VERSION VSCODE_*",
];

/// More of them, each under the system that sets the first variable. Elsewhere, these are likely to be the user's own.
const INCIDENTAL_UNDER: &[(&str, &str)] = &[
    ("TF_BUILD", "AGENT_* SYSTEM_* PIPELINE_* RESOURCES_*"),
    ("GITLAB_CI", "FF_* CHAT_*"),
    ("SLURM_JOB_ID", "ENVIRONMENT"),
];

/// These never count as variables. They are a task's own settings, places that count by role, or chosen after the check.
const NEVER_COUNTED: &str = "_ SHARDYARD_TEST SHARDYARD_SEED SHARDYARD_SETUP SHARDYARD_WORKER SHARDYARD_TASK SHARDYARD_TREE \
    SHARDYARD_TESTS SHARDYARD_RESULTS SHARDYARD_LOGS SHARDYARD_DEPS SHARDYARD_DELAYS SHARDYARD_INPUTS SHARDYARD_BUILD_DIR \
    SHARDYARD_METRICS SHARDYARD_NO_REUSE HOME PWD TMPDIR";
const LONGEST_NAME: usize = 80;

fn first_word(name: &str) -> &str {
    name.split(['_', '*']).next().unwrap_or_default()
}

/// `is_set` is asked about the variable that tells a system.
fn is_incidental(name: &str, is_set: impl Fn(&str) -> bool) -> bool {
    type Pattern = (Option<&'static str>, &'static str);
    static BY_FIRST_WORD: LazyLock<HashMap<&str, Vec<Pattern>>> = LazyLock::new(|| {
        let under = INCIDENTAL_UNDER.iter().map(|&(system, list)| (Some(system), list));
        let mut all = HashMap::<_, Vec<_>>::new();
        for (system, list) in INCIDENTAL.iter().map(|&list| (None, list)).chain(under) {
            list.split_whitespace().for_each(|it| all.entry(first_word(it)).or_default().push((system, it)));
        }
        all
    });
    let matches = |&(system, pattern): &Pattern| {
        pattern.strip_suffix('*').map_or(pattern == name, |start| name.starts_with(start)) && system.is_none_or(&is_set)
    };
    BY_FIRST_WORD.get(first_word(name)).is_some_and(|patterns| patterns.iter().any(matches))
}

/// Finds the incidental variables that a text names, a piece at a time.
#[derive(Default)]
pub struct NameFinder {
    word: Vec<u8>,
    found: BTreeSet<String>,
}

impl NameFinder {
    pub fn read(&mut self, bytes: &[u8]) {
        for &byte in bytes {
            match byte {
                b'A'..=b'Z' | b'a'..=b'z' | b'0'..=b'9' | b'_' if self.word.len() < LONGEST_NAME => {
                    self.word.push(byte)
                }
                _ if self.word.is_empty() => {}
                _ => self.end_word(),
            }
        }
    }

    fn end_word(&mut self) {
        let name = str::from_utf8(&self.word).ok().filter(|name| name.starts_with(|it: char| it.is_ascii_uppercase()));
        let counts =
            |name: &&str| is_incidental(name, |_| true) && !NEVER_COUNTED.split_whitespace().any(|it| it == *name);
        self.found.extend(name.filter(counts).map(str::to_owned));
        self.word.clear();
    }

    pub fn finish(mut self) -> Vec<String> {
        self.end_word();
        self.found.into_iter().collect()
    }
}

pub fn names_in(text: &[u8]) -> Vec<String> {
    let mut finder = NameFinder::default();
    finder.read(text);
    finder.finish()
}

/// Those of this process by which a task may fail. They count as variables do.
fn limits() -> Vec<(OsString, OsString)> {
    let table = fs::read_to_string("/proc/self/limits").unwrap_or_default();
    let soft = |row: &str| table.lines().find_map(|line| line.strip_prefix(row)?.split_whitespace().next());
    let rows = [('d', "Max data size"), ('n', "Max open files"), ('s', "Max stack size"), ('v', "Max address space")];
    rows.iter().filter_map(|(flag, row)| Some((format!("ulimit -{flag}").into(), soft(row)?.into()))).collect()
}

/// By name, a digest of each value. The ignored are not among them.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Variables(BTreeMap<String, String>);

impl Variables {
    pub fn of(environment: &Environment, places: &Places, ignored: &[String]) -> Self {
        let ignored = Globs::for_names(ignored).ok();
        let limits = limits();
        let all = environment.variables().chain(limits.iter().map(|(name, value)| (name, value)));
        let counted = all.filter(|(name, _)| !ignored.as_ref().is_some_and(|it| it.is_match(name)));
        let state = |name: &OsStr, value: &OsStr| {
            digest_of([name.as_encoded_bytes(), &places.without_places(value.as_encoded_bytes())])
        };
        Self(counted.map(|(name, value)| (name.to_string_lossy().into_owned(), state(name, value))).collect())
    }

    /// Those that count for every task.
    pub fn of_every_task(&self) -> impl Iterator<Item = Input> {
        self.0
            .keys()
            .filter(|name| !is_incidental(name, |system| self.0.contains_key(system)))
            .map(|name| self.input(name))
    }

    pub fn input(&self, name: &str) -> Input {
        Input::new(Kind::Variable, name, self.0.get(name).map_or(UNSET, String::as_str))
    }
}

#[test]
fn a_name_is_found_as_a_whole_word_and_across_pieces() {
    let mut finder = NameFinder::default();
    finder.read(b"[ $BUILD_TYPE = $USER_WIDTH ] && echo ${GITHUB_REF} $SHARDYARD_TEST my_CI >$BUILD_NUM");
    finder.read(b"BER");
    assert_eq!(finder.finish(), ["BUILD_NUMBER", "GITHUB_REF"]);
}
