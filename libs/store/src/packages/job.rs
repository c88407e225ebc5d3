//! One job's builds, and which of them serves a board.

use std::cmp::Ordering;
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use common::revision::RefKind;
use common::settings::compare_numbered;
use common::versioned::Format;
use common::{Error, Exit, IoContext, Result, names};
use serde::{Deserialize, Serialize};

use super::finn_links::finn_name;
use super::{Branch, Build, Choice, Package, Slot, describe, newest_first};
use crate::layout::{BUILDS, PACKAGES};
use crate::{Root, record};

/// How often a search starts over because builds came or went meanwhile.
const TRIES: usize = 10;

pub struct Job {
    root: Root,
    /// Its directory's name.
    name: String,
}

#[derive(Debug)]
pub struct Resolved {
    pub build: Build,
    pub package: Package,
    /// The newest finished build that should have had this package and lacks it.
    pub lacking: Option<String>,
}

/// Lies beside an old package once the build that shows it to be old has been pruned.
#[derive(Serialize, Deserialize)]
struct Outdated {
    by: String,
}

impl Format for Outdated {
    const NAME: &'static str = "note on an old package";
    const VERSION: u32 = 1;
}

/// The names in `dir` that a job or a build can have. FINN's may also start with `_` or `-`.
fn visible_names(dir: &Path) -> Result<Vec<String>> {
    let names = sys::dir::list(dir).on("list", dir)?.into_iter().filter_map(|name| name.into_string().ok());
    Ok(names.filter(|name| !name.starts_with('.')).collect())
}

fn is_dir(path: &Path) -> Result<bool> {
    sys::dir::is_dir(path).on("look at", path)
}

impl Job {
    /// The jobs that have a directory for packages.
    pub fn all(root: &Root) -> Result<Vec<Self>> {
        let mut jobs = Vec::new();
        for job in visible_names(&root.path().join(PACKAGES))?.iter().map(|name| Self::in_dir(root, name)) {
            jobs.extend(is_dir(&job.dir())?.then_some(job));
        }
        Ok(jobs)
    }

    /// The job whose directory has this name.
    pub fn in_dir(root: &Root, name: &str) -> Self {
        Self { root: root.clone(), name: name.to_owned() }
    }

    /// The job that users call `job`: ours, or else FINN's.
    pub fn named(root: &Root, job: &str) -> Result<Self> {
        let (ours, finns) = (Self::in_dir(root, &names::component(job)), Self::in_dir(root, &finn_name(job)));
        let exists = |job: &Self| Ok::<_, Error>(sys::dir::open_fresh(&job.dir()).on("open", &job.dir())?.is_some());
        if exists(&ours)? {
            return Ok(ours);
        }
        let jobs = Self::all(root)?;
        // Our own job `a_b` is not the job `a/b`.
        if jobs.iter().any(|job| job.name == finns.name) && finns.builds()?.iter().all(Build::is_foreign) {
            return Ok(finns);
        }
        let shown = |job: &Self| {
            job.builds().ok()?.iter().find(|build| build.dir.is_dir()).map(|build| format!("{:?}", build.id().job))
        };
        let known: Vec<String> = jobs.iter().take(20).filter_map(shown).collect();
        let error = Error::not_found(format!("the job {job:?} has no packages in {:?}", root.path().join(PACKAGES)));
        Err(match known.is_empty() {
            true => error,
            false => error.hint(format!("name the job that builds them with --job: {}", known.join(", "))),
        })
    }

    fn dir(&self) -> PathBuf {
        self.root.path().join(PACKAGES).join(&self.name)
    }

    fn plans_dir(&self) -> PathBuf {
        self.root.path().join(BUILDS).join(&self.name)
    }

    /// Of all that may be a build; see [`Job::listed_build`].
    fn build_names(&self) -> Result<BTreeSet<String>> {
        Ok(visible_names(&self.plans_dir())?.into_iter().chain(visible_names(&self.dir())?).collect())
    }

    /// The build whose directory has this name.
    pub fn build(&self, name: &str) -> Result<Option<Build>> {
        Build::read(&self.root, &self.name, name)
    }

    /// A file, a copy such as `12.bak` or a link such as `latest` is no build.
    fn listed_build(&self, name: &str) -> Result<Option<Build>> {
        if !is_dir(&self.dir().join(name))? && !is_dir(&self.plans_dir().join(name))? {
            return Ok(None);
        }
        Ok(self.build(name)?.filter(|build| match &build.origin {
            Ok(Some(origin)) => names::component(&origin.build) == name,
            Ok(None) => build.rank.is_numbered() || matches!(sys::dir::find(&build.dir), Ok(None)),
            Err(_) => true,
        }))
    }

    /// Newest first.
    pub fn builds(&self) -> Result<Vec<Build>> {
        self.builds_down_to(&self.build_names()?, |_| false)
    }

    /// Newest first, without those whose number is below that of one that `answers`. A build with no number is always
    /// read, since only its record tells its age.
    fn builds_down_to(&self, names: &BTreeSet<String>, answers: impl Fn(&Build) -> bool) -> Result<Vec<Build>> {
        let (mut numbered, named): (Vec<&String>, Vec<&String>) =
            names.iter().partition(|name| compare_numbered(name, name).is_some());
        numbered.sort_by(|a, b| compare_numbered(b, a).unwrap_or(Ordering::Equal));
        let mut builds = Vec::new();
        for equals in numbered.chunk_by(|a, b| compare_numbered(a, b) == Some(Ordering::Equal)) {
            let before = builds.len();
            for name in equals {
                builds.extend(self.listed_build(name)?);
            }
            if builds[before..].iter().any(&answers) {
                break;
            }
        }
        for name in named {
            builds.extend(self.listed_build(name)?);
        }
        Ok(newest_first(builds, |build| &build.rank))
    }

    /// Whether the newest build that it offers by default is of a known branch.
    pub(super) fn has_trunk(&self) -> Result<bool> {
        let is_offered = |build: &Build| build.branch.is_default && !build.is_foreign();
        let builds = self.builds_down_to(&self.build_names()?, is_offered)?;
        Ok(builds.into_iter().find(is_offered).is_some_and(|build| build.branch.is_known()))
    }

    /// What users mean by `name`: a branch that the job has built, else a tag, else the source of a pull request.
    pub fn branch_named(&self, name: &str) -> Result<Branch> {
        let named = Branch::named(name);
        let builds = self.builds_down_to(&self.build_names()?, |build| build.branch.branch == named)?;
        let choices =
            [RefKind::Branch, RefKind::Tag, RefKind::PullRequest].map(|kind| Branch { kind, ..named.clone() });
        let built = choices.into_iter().find(|choice| builds.iter().any(|build| build.branch.branch == *choice));
        Ok(built.filter(|_| !named.is_trunk(None)).unwrap_or(named))
    }

    /// The package of that very build, which is never old.
    pub fn of_build(&self, slot: &Slot, choice: &Choice, build: &str) -> Result<Option<Resolved>> {
        let build = self.build(&names::component(build))?.filter(|build| choice.takes(&build.branch));
        build.map_or(Ok(None), |build| Resolved::exactly(build, slot))
    }

    /// The newest package of that commit, which is never old.
    pub fn of_commit(&self, slot: &Slot, choice: &Choice, commit: &str) -> Result<Option<Resolved>> {
        let builds = self.builds()?.into_iter().filter(|build| choice.takes(&build.branch));
        let mut unreadable = None;
        for found in builds.filter_map(|build| Resolved::exactly(build, slot).transpose()) {
            match found {
                Ok(found) if found.package.is_of(commit) => return Ok(Some(found)),
                other => unreadable = unreadable.or(other.err()),
            }
        }
        unreadable.map_or(Ok(None), Err)
    }

    pub fn newest(&self, slot: &Slot, choice: &Choice) -> Result<Option<Resolved>> {
        // The package that a listing leads to can be pruned under us, but only after a newer one has appeared.
        let mut tries = 0;
        loop {
            let before = self.build_names()?;
            let builds = self.builds_down_to(&before, |build| may_have(build, slot, choice));
            let found = builds.and_then(|builds| Resolved::among(&builds, slot, choice));
            // The package at which the search stopped may have gone since, and an older one may serve.
            let found = match found {
                Ok(None) => self.builds().and_then(|builds| Resolved::among(&builds, slot, choice)),
                found => found,
            };
            tries += 1;
            if tries == TRIES || self.build_names()? == before {
                return found;
            }
        }
    }

    /// To be called before `going`, the names of builds, lose a directory: an old package must still count as old
    /// when the build that failed to replace it is gone. Gives those that must stay, since that could not be recorded.
    pub fn remember_outdated<'a>(&self, going: &BTreeSet<&'a str>) -> Vec<(&'a str, Error)> {
        let builds = match self.builds() {
            Ok(builds) => builds,
            Err(why) => return going.iter().map(|&name| (name, why.clone())).collect(),
        };
        let mut staying = Vec::new();
        // Damage stops every reader, so there is no answer to keep. But another user may see what we cannot.
        let is_unknown = |why: &Error| why.exit != Exit::BadInput;
        let mut sought: BTreeMap<Slot, Vec<Choice>> = BTreeMap::new();
        for (newer, build) in builds.iter().enumerate() {
            let name = going.get(&*build.rank.name);
            staying.extend(name.and_then(|&name| Some((name, build.keep_planned_branch().err()?))));
            match build.marked() {
                Ok(marked) => {
                    let choices = [Choice::Default, Choice::Of(build.branch.branch.clone())];
                    for (slot, choice) in marked.iter().flat_map(|slot| choices.iter().map(move |it| (slot, it))) {
                        let known = sought.entry(slot.clone()).or_default();
                        known.extend((!known.contains(choice)).then(|| choice.clone()));
                    }
                }
                Err(why) if is_unknown(&why) => staying.extend(last_witnesses(&builds[..newer], going, &why)),
                Err(_) => {}
            }
        }
        for (slot, choice) in sought.iter().flat_map(|(slot, choices)| choices.iter().map(move |it| (slot, it))) {
            match Resolved::among(&builds, slot, choice) {
                Ok(Some(Resolved { build, lacking: Some(by), .. })) => {
                    if let Some(&name) = going.get(&*names::component(&by)).or(going.get(&*by))
                        && let Err(why) = record::write(&outdated_path(&build, slot), &Outdated { by })
                    {
                        staying.push((name, why));
                    }
                }
                Err(why) if is_unknown(&why) => staying.extend(last_witnesses(&builds, going, &why)),
                _ => {}
            }
        }
        staying
    }
}

/// Those of `going` that are the newest of `builds` to have ended some kind on their branch. They may be all that shows a package that
/// we cannot see to be outdated.
fn last_witnesses<'a>(builds: &[Build], going: &BTreeSet<&'a str>, why: &Error) -> Vec<(&'a str, Error)> {
    let mut kinds = BTreeSet::new();
    let witnesses = builds.iter().filter(|build| {
        let before = kinds.len();
        build
            .ended_kinds()
            .map(|ended| kinds.extend(ended.into_iter().map(|kind| (kind, describe(&build.branch.branch)))))
            .is_err()
            || kinds.len() > before
    });
    witnesses.filter_map(|build| Some((*going.get(&*build.rank.name)?, why.clone()))).collect()
}

/// A package that cannot be read is not passed over.
fn may_have(build: &Build, slot: &Slot, choice: &Choice) -> bool {
    choice.takes(&build.branch) && !matches!(build.package(slot), Ok(None))
}

fn outdated_path(build: &Build, slot: &Slot) -> PathBuf {
    build.zip_path(slot).with_added_extension("OUTDATED")
}

impl Resolved {
    fn exactly(build: Build, slot: &Slot) -> Result<Option<Self>> {
        Ok(build.package(slot)?.map(|package| Self { build, package, lacking: None }))
    }

    /// The newest package for `slot` in `builds`, which are newest first.
    pub fn among(builds: &[Build], slot: &Slot, choice: &Choice) -> Result<Option<Self>> {
        let mut marked: Vec<&Build> = Vec::new();
        // Only the first of each sort can be the newest, so older builds are not even looked at.
        let sorts =
            [true, false].map(|numbered| builds.iter().filter(move |build| build.rank.is_numbered() == numbered));
        for mut sort in sorts {
            marked.extend(sort.find(|build| may_have(build, slot, choice)));
        }
        let Some(&build) = newest_first(marked.clone(), |build| &build.rank).first() else { return Ok(None) };
        let Some(package) = build.package(slot)? else { return Ok(None) };
        for newer in builds.iter().filter(|other| marked.iter().all(|first| other.rank.is_newer_than(&first.rank))) {
            if choice.may_outdate(&newer.branch, &build.branch) && newer.ended_kinds()?.contains(&slot.kind) {
                // It may have published and finished since we looked.
                return match choice.takes(&newer.branch).then(|| newer.package(slot)).transpose()?.flatten() {
                    Some(package) => Ok(Some(Self { build: newer.clone(), package, lacking: None })),
                    None => Ok(Some(Self { build: build.clone(), package, lacking: Some(newer.id().build) })),
                };
            }
        }
        let lacking = record::read::<Outdated>(&outdated_path(build, slot))?.map(|note| note.by);
        Ok(Some(Self { build: build.clone(), package, lacking }))
    }
}
