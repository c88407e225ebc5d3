//! What every CI system's pipeline has alike: the jobs, their machines and their shell text.

use std::path::Path;

use common::{Error, Result, escape};

use crate::jobs::{Group, Job, ReportJob};

/// The build directory where there is no shared storage, and the name of the artifact that carries it.
pub const ARTIFACT_DIR: &str = "shardyard-build";
/// What `timing-merge restore` puts there. It travels with the plan, and no shard sends it back.
pub const RESTORED_DIR: &str = "shardyard-build/history";
/// The history between builds, in the CI system's cache; and how the keys of that start.
pub const HISTORY_DIR: &str = "shardyard-history";

/// What a job has to be set up for.
#[derive(Clone, Copy)]
pub enum Purpose {
    Tests,
    Report,
}

pub struct Pipeline<'a> {
    /// What the plan's jobs are to run on, if that is known.
    pub commit: Option<&'a str>,
    pub groups: Vec<Group<'a>>,
    pub reports: Vec<ReportJob<'a>>,
    /// Whether it was made from a plan. If not, a build may leave any of its jobs without work.
    pub is_planned: bool,
    /// Whether it is part of a file of the user's, and not a whole one.
    pub is_block: bool,
    /// A shard with nothing to run, for CI systems that insist on one job.
    pub empty_shard: Option<&'a str>,
    /// The variables by which a job joins the build.
    pub variables: Vec<(&'static str, String)>,
    pub prepare: Option<&'a str>,
    /// A shell file that is sourced before `prepare`.
    pub setup: Option<&'a str>,
    pub trunk: Option<&'a str>,
    /// The id and name of the job that learns from the build.
    pub learner: String,
    /// Whether GitHub's `concurrency` may have `queue`.
    pub queues: bool,
    pub default_agent: Option<&'a str>,
    pub plan_job: Option<&'a str>,
    /// GitLab's id of the pipeline that has `plan_job`, if that is another.
    pub parent: Option<&'a str>,
    pub artifacts: bool,
}

impl<'a> Pipeline<'a> {
    pub fn jobs(&self) -> impl Iterator<Item = (&Group<'a>, &Job)> {
        self.groups.iter().flat_map(|group| group.jobs.iter().map(move |job| (group, job)))
    }

    pub fn groups_at<'p>(&'p self, places: &'p [usize]) -> impl Iterator<Item = &'p Group<'a>> {
        places.iter().map(|&at| &self.groups[at])
    }

    pub fn jobs_at<'p>(&'p self, places: &'p [usize]) -> impl Iterator<Item = &'p Job> {
        self.groups_at(places).flat_map(|group| &group.jobs)
    }

    pub fn label(&self, group: &Group<'a>) -> Option<&'a str> {
        group.label().or(self.default_agent)
    }

    /// Where every job has a label, a machine without one may not have the shared storage.
    pub fn report_label(&self, report: &ReportJob) -> Option<&'a str> {
        let all_labelled = !self.artifacts && self.groups.iter().all(|group| group.label().is_some());
        let like = self.groups_at(&report.needs).chain(&self.groups).next().filter(|_| all_labelled);
        self.default_agent.or_else(|| like?.label())
    }

    pub fn learner_label(&self) -> Option<&'a str> {
        self.reports.first().and_then(|report| self.report_label(report)).or(self.default_agent)
    }

    pub fn all_groups(&self) -> Vec<usize> {
        (0..self.groups.len()).collect()
    }

    /// `test` for each name that the trunk may have, for a condition in the CI system's own language.
    pub fn for_each_trunk(&self, test: fn(&str) -> String) -> Result<Vec<String>> {
        match self.trunk {
            None => Ok(vec![test("main"), test("master")]),
            Some(name) if name.chars().all(|c| c.is_alphanumeric() || "._-/+@".contains(c)) => Ok(vec![test(name)]),
            Some(name) => Err(Error::bad_input(format!("the trunk {name:?} cannot be named in a job's condition"))
                .hint("give it a name of letters, digits and . _ - / + @")),
        }
    }

    pub fn exports(&self) -> Vec<String> {
        self.variables.iter().map(|(name, value)| format!("export {name}={}", escape::shell(value))).collect()
    }

    /// Shell text that ends the job if `prepare` fails as a script of `bash -eo pipefail` would, whichever options the CI
    /// system's shell has. `-e` alone passes over a last line such as `cd tools && . ./env`.
    pub fn preparation(&self, purpose: Purpose) -> Option<String> {
        let prepare = self.prepare.map(|text| format!("{}\ncase $? in 0) ;; *) exit 1 ;; esac", text.trim()));
        let parts = Vec::from_iter(self.set_up(purpose).into_iter().chain(prepare));
        (!parts.is_empty()).then(|| format!("set -eo pipefail\n{}", parts.join("\n")))
    }

    pub fn set_up(&self, purpose: Purpose) -> Option<String> {
        let word = match purpose {
            Purpose::Tests => "tests",
            Purpose::Report => "report",
        };
        // A bare name would be looked for on PATH.
        self.setup.map(|file| format!(". {} {word}", escape::shell(&Path::new(".").join(file).to_string_lossy())))
    }

    /// A job's shell commands, which end with `last`.
    pub fn script(&self, last: impl IntoIterator<Item = String>) -> Vec<String> {
        self.script_for(Purpose::Tests, last)
    }

    fn script_for(&self, purpose: Purpose, last: impl IntoIterator<Item = String>) -> Vec<String> {
        self.exports().into_iter().chain(self.preparation(purpose)).chain(last).collect()
    }

    /// The commands of a job that plans. `history` is shell text: the arguments of `restore`.
    pub fn plan_script(&self, history: &str) -> Vec<String> {
        self.script(["shard-plan check".into(), format!("timing-merge restore {history}"), "shard-plan make".into()])
    }

    /// The commands of the job that learns. `history` is shell text: where that is kept if no storage is shared.
    pub fn learn_script(&self, history: &str) -> Vec<String> {
        let save = if self.artifacts { format!(" --save {history}") } else { String::new() };
        self.script_for(Purpose::Report, [format!("timing-merge update{save}")])
    }

    /// The commands of a report's job. `publish` makes more commands of one that prints the report and saves its files.
    pub fn report_script(&self, job: &ReportJob, publish: impl Fn(&str) -> Vec<String>) -> Vec<String> {
        let (flag, dir) = (if self.is_planned { "" } else { " --if-planned" }, job.dir());
        let report = format!("timing-merge report --platform {}{flag}", job.platform);
        // A workspace can outlive its build, and a directory that is missing cannot be published.
        let (clear, saving) = (format!("rm -rf {dir}; mkdir {dir}"), format!("{report} --save {dir}"));
        // Only the last command decides.
        let besides = publish(&saving).into_iter().map(|command| format!("{command} || true"));
        [clear].into_iter().chain(self.script_for(Purpose::Report, besides.chain([report]))).collect()
    }
}

pub fn within_limit(count: usize, limit: usize, what: &str) -> Result<()> {
    let error = || Error::bad_input(format!("the limit is {limit} {what}, and this needs {count}"));
    (count <= limit).then_some(()).ok_or_else(|| error().hint("use fewer shards with more workers, or --agents"))
}
