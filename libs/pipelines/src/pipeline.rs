//! What every CI system's pipeline has alike: the jobs, their machines and their shell text.

use common::{Error, Result, escape};

use crate::jobs::{Group, Job, ReportJob};

/// The build directory where there is no shared storage, and the name of the artifact that carries it.
pub const ARTIFACT_DIR: &str = "shardyard-build";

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

    pub fn exports(&self) -> Vec<String> {
        self.variables.iter().map(|(name, value)| format!("export {name}={}", escape::shell(value))).collect()
    }

    /// Shell text that ends the job if `prepare` fails as a script of `bash -eo pipefail` would, whichever options the CI
    /// system's shell has. `-e` alone passes over a last line such as `cd tools && . ./env`.
    pub fn preparation(&self) -> Option<String> {
        self.prepare.map(|text| format!("set -eo pipefail\n{}\ncase $? in 0) ;; *) exit 1 ;; esac", text.trim()))
    }

    /// A job's shell commands, which end with `last`.
    pub fn script(&self, last: impl IntoIterator<Item = String>) -> Vec<String> {
        self.exports().into_iter().chain(self.preparation()).chain(last).collect()
    }

    /// The commands of a report's job. `publish` makes more commands of one that prints the report and saves its files.
    pub fn report_script(&self, job: &ReportJob, publish: impl Fn(&str) -> Vec<String>) -> Vec<String> {
        let (flag, dir) = (if self.is_planned { "" } else { " --if-planned" }, job.dir());
        let report = format!("timing-merge report --platform {}{flag}", job.platform);
        // A workspace can outlive its build, and a directory that is missing cannot be published.
        let (clear, saving) = (format!("rm -rf {dir}; mkdir {dir}"), format!("{report} --save {dir}"));
        // Only the last command decides. Without shared storage, what `update` learned would be lost with the machine.
        let learn = (!self.artifacts).then(|| "timing-merge update".to_owned());
        let besides = learn.into_iter().chain(publish(&saving)).map(|command| format!("{command} || true"));
        [clear].into_iter().chain(self.script(besides.chain([report]))).collect()
    }
}

pub fn within_limit(count: usize, limit: usize, what: &str) -> Result<()> {
    let error = || Error::bad_input(format!("the limit is {limit} {what}, and this needs {count}"));
    (count <= limit).then_some(()).ok_or_else(|| error().hint("use fewer shards with more workers, or --agents"))
}
