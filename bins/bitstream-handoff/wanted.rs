//! Which package `resolve` and `fetch` are asked for.

use common::revision::RefKind;
use common::settings::{self, BuildId};
use common::{Error, Exit, Result, names};
use store::Root;
use store::builds::BuildDir;
use store::packages::{Branch, Choice, Job, Resolved, Slot, describe};

use crate::origin;

pub struct Wanted {
    pub slot: Slot,
    pub job: Option<String>,
    pub build: Option<String>,
    pub branch: Option<String>,
    pub commit: Option<String>,
}

impl Wanted {
    pub fn find(&self, root: &Root) -> Result<Resolved> {
        let name = self.job.clone().or_else(settings::job).unwrap_or_else(|| "default".to_owned());
        let job = Job::named(root, &name)?;
        let own = settings::build().filter(|own| own.job == name);
        let choice = match (&self.branch, &own) {
            (Some(branch), _) => Choice::Of(job.branch_named(branch)?),
            _ if self.build.is_some() || self.commit.is_some() => Choice::Any,
            (None, Some(own)) => own_choice(&job, own)?,
            (None, None) => Choice::Default,
        };
        let found = match (&self.build, &self.commit, own) {
            (Some(build), ..) => job.of_build(&self.slot, &choice, build)?,
            (None, Some(commit), _) => job.of_commit(&self.slot, &choice, commit)?,
            // Two forks may call their branches alike, so a later build of this name may be another pull request's.
            (None, None, Some(own)) if matches!(choice, Choice::Of(Branch { kind: RefKind::PullRequest, .. })) => job
                .of_build(&self.slot, &choice, &own.build)?
                .map_or_else(|| job.newest(&self.slot, &choice), |it| Ok(Some(it)))?,
            (None, None, _) => job.newest(&self.slot, &choice)?,
        };
        let found = found.filter(|found| self.commit.iter().all(|commit| found.package.is_of(commit)));
        found.ok_or_else(|| self.not_found(&job, &name, &choice))
    }

    fn not_found(&self, job: &Job, name: &str, choice: &Choice) -> Error {
        let build = self.build.as_ref().map(|build| format!(" {build:?}")).unwrap_or_default();
        let commit = self.commit.as_ref().map(|commit| format!(" from the commit {commit:?}")).unwrap_or_default();
        let branch = match choice {
            Choice::Default => " on the trunk".to_owned(),
            Choice::Of(branch) if *branch != Branch::default() => format!(" for {}", describe(branch)),
            _ => String::new(),
        };
        let builds = format!("no build{build} of the job {name:?}{branch}");
        Error::not_found(format!("{builds} has a ready package for {}{commit}", self.slot)).hint(self.hint(job, choice))
    }

    fn hint(&self, job: &Job, choice: &Choice) -> String {
        let builds = job.builds().unwrap_or_default();
        let marked =
            builds.iter().flat_map(|build| build.marked().into_iter().flatten().map(move |slot| (slot, build)));
        let marked: Vec<_> = marked.collect();
        if let Some((_, other)) = marked.iter().find(|(slot, it)| *slot == self.slot && !choice.takes(&it.branch)) {
            let (build, branch) = (other.id().build, describe(&other.branch.branch));
            return format!(
                "build {build}, of {branch}, has one: choose with --branch or --build, or set `trunk` in shardyard.toml"
            );
        }
        let board = names::nearest(&self.slot.board, marked.iter().map(|(slot, _)| &*slot.board));
        match marked.iter().find(|(slot, _)| Some(&*slot.board) == board) {
            Some((near, _)) if marked.iter().all(|(slot, _)| *slot != self.slot) => {
                format!("did you mean --kind {} --board {}?", near.kind, near.board)
            }
            _ => "bitstream-handoff list shows what there is".to_owned(),
        }
    }

    pub fn verdict(&self, found: &Resolved, allow_older: bool) -> Exit {
        let Some(lacking) = &found.lacking else { return Exit::Done };
        log::warn!(
            "build {lacking} finished without a package for {} of this branch; this one is from {}",
            self.slot,
            found.build.id()
        );
        if allow_older { Exit::Done } else { Exit::Older }
    }
}

/// For a caller within a build of the job. A step that cannot tell its branch goes by what the build has recorded.
fn own_choice(job: &Job, own: &BuildId) -> Result<Choice> {
    let mut branch = origin::branch(own, &BuildDir::current(None)?)?;
    if !branch.is_known() {
        branch = job.build(&names::component(&own.build))?.map_or(branch, |build| build.branch);
    }
    Ok(if branch.is_known() && branch.is_default { Choice::Default } else { Choice::Of(branch.branch) })
}
