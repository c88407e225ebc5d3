//! One build's packages, as a reader finds them.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::time::SystemTime;

use common::names::Name;
use common::revision::Revision;
use common::settings::BuildId;
use common::versioned::{self, Format};
use common::{Error, IoContext, Result};
use serde::{Deserialize, Serialize};
use sys::{atomic, dir};

use super::{BuildBranch, Rank, Slot, is_job_of};
use crate::layout::{FINISHED, PACKAGES, STAGED, ZIPS};
use crate::planned::progress::{self, FeedProgress};
use crate::planned::{heads, mark};
use crate::{Root, record};

pub(super) const ORIGIN: &str = "build.json";
const MARKER_SUFFIX: &str = ".zip.READY";
/// What FINN's pipeline puts in a build's directory.
const FINN_NAMES: [&str; 3] = ["BUILD_INFO.txt", "deployments", ZIPS];

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Origin {
    pub job: String,
    pub build: String,
    /// By the server's clock.
    pub created: SystemTime,
    #[serde(default)]
    pub branch: Option<BuildBranch>,
}

impl Format for Origin {
    const NAME: &'static str = "build record";
    const VERSION: u32 = 1;
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Marker {
    pub sha256: String,
    pub size: u64,
    pub job: String,
    pub build: String,
    pub commit: Option<String>,
}

impl Format for Marker {
    const NAME: &'static str = "package marker";
    const VERSION: u32 = 1;
}

/// A zip that has its marker.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Package {
    pub path: PathBuf,
    pub size: u64,
    /// `None` if it is empty, as FINN's are.
    pub marker: Option<Marker>,
}

impl Package {
    /// `commit` may be abbreviated.
    pub fn is_of(&self, commit: &str) -> bool {
        let stated = |commit: &str| Revision { commit: Some(commit.to_owned()), ..Revision::default() };
        let own = self.marker.as_ref().and_then(|marker| marker.commit.as_deref());
        own.is_some_and(|own| !stated(own).differs_from(&stated(commit)))
    }

    /// As its manifest says. `None` for a zip that another tool made.
    pub fn reused(&self) -> Result<Option<super::Reused>> {
        let zip = fs::File::open(&self.path).on("open", &self.path)?;
        Ok(super::archive::read_manifest(&zip, &self.path)?.map(|manifest| manifest.reused))
    }

    /// Reads it all, and fails unless it has its marker's digest. An empty marker has none to compare.
    pub fn verify(&self) -> Result<()> {
        let Some(marker) = &self.marker else { return Ok(()) };
        let zip = fs::File::open(&self.path).on("open", &self.path)?;
        super::archive::verify(&zip, &self.path, &marker.sha256, "its marker")
    }
}

/// A build that has a directory for packages, a plan, or both.
#[derive(Clone, Debug)]
pub struct Build {
    pub rank: Rank,
    pub branch: BuildBranch,
    /// From the root.
    pub relative: PathBuf,
    pub(super) dir: PathBuf,
    pub(super) origin: Result<Option<Origin>>,
    /// Where its plans and results are, if it has any.
    build_dir: PathBuf,
    progress: OnceLock<Result<Option<FeedProgress>>>,
}

impl Build {
    /// The build whose directories are `<job>/<name>`; `None` if it has neither.
    pub(super) fn read(root: &Root, job: &str, name: &str) -> Result<Option<Self>> {
        let relative = Path::new(PACKAGES).join(job).join(name);
        let dir = root.path().join(&relative);
        if super::finn_links::linked_job(&dir).is_some() {
            return Ok(None);
        }
        let build_dir = root.path().join(crate::layout::build_dir(job, name));
        let origin = record::read::<Origin>(&dir.join(ORIGIN));
        let recorded = origin.as_ref().ok().and_then(|origin| Some(origin.as_ref()?.created));
        // A plan that cannot be read fails where it matters, in `ended_kinds`.
        let created = match recorded.or_else(|| mark::created(&build_dir).ok().flatten()) {
            Some(created) => created,
            None => match fs::metadata(&dir).and_then(|found| found.modified()) {
                Err(why) if dir::is_absent(&why) => return Ok(None),
                other => other.on("look at", &dir)?,
            },
        };
        let recorded = origin.as_ref().ok().and_then(Option::as_ref);
        let branch = recorded.and_then(|origin| origin.branch.clone()).unwrap_or_else(|| {
            let (branch, trunk) = heads::branch(&build_dir, None).ok().flatten().unwrap_or_default();
            let job_name = recorded.map_or("", |origin| &origin.job);
            let has_own_job = branch.name.as_ref().is_some_and(|name| is_job_of(job_name, name));
            BuildBranch::new(branch, trunk.as_deref(), has_own_job)
        });
        let rank = Rank { name: name.to_owned(), created };
        Ok(Some(Self { rank, branch, relative, dir, origin, build_dir, progress: OnceLock::new() }))
    }

    /// The names that users gave it, or else those of its directories.
    pub fn id(&self) -> BuildId {
        let job = || dir::parent(&self.dir).file_name().unwrap_or_default().to_string_lossy().into_owned();
        match &self.origin {
            Ok(Some(origin)) => BuildId { job: origin.job.clone(), build: origin.build.clone() },
            _ => BuildId { job: job(), build: self.rank.name.clone() },
        }
    }

    /// A package that recorded no branch has its plan's, and must keep it once that plan is gone.
    pub(super) fn keep_planned_branch(&self) -> Result<()> {
        let Ok(Some(origin @ Origin { branch: None, .. })) = &self.origin else { return Ok(()) };
        if !self.branch.is_known() {
            return Ok(());
        }
        let changed = fs::metadata(&self.dir).and_then(|found| found.modified()).on("look at", &self.dir)?;
        record::write(&self.dir.join(ORIGIN), &Origin { branch: Some(self.branch.clone()), ..origin.clone() })?;
        // That time is the build's age. Only its owner can put it back; otherwise it just stays longer.
        let _ = fs::File::open(&self.dir).and_then(|dir| dir.set_modified(changed));
        Ok(())
    }

    pub(super) fn is_foreign(&self) -> bool {
        matches!(self.origin, Ok(None))
    }

    /// Whether its directory is ours or FINN's, and not somebody's copy of one or anything else.
    pub fn is_recognised(&self) -> Result<bool> {
        if let Some(origin) = self.origin.as_ref().map_err(Error::clone)? {
            return Ok(common::names::component(&origin.build) == self.rank.name);
        }
        let names = dir::list(&self.dir).on("list", &self.dir)?;
        let is_finns = self.rank.is_numbered() && names.iter().any(|name| FINN_NAMES.iter().any(|finns| name == finns));
        // A writer that was killed before its first record leaves no more than this.
        Ok(is_finns || names.iter().all(|name| atomic::is_temp(name)))
    }

    pub(super) fn zip_path(&self, slot: &Slot) -> PathBuf {
        self.dir.join(ZIPS).join(&*slot.kind).join(format!("{}.zip", slot.board))
    }

    pub(super) fn marker_path(&self, slot: &Slot) -> PathBuf {
        self.zip_path(slot).with_added_extension("READY")
    }

    /// `None` unless both the marker and the zip are there.
    pub fn package(&self, slot: &Slot) -> Result<Option<Package>> {
        let (path, marker_path) = (self.zip_path(slot), self.marker_path(slot));
        let Some(bytes) = dir::read_fresh(&marker_path).on("read the marker", &marker_path)? else { return Ok(None) };
        let size = match dir::open_fresh(&path).and_then(|zip| zip.map(|zip| zip.metadata()).transpose()) {
            Ok(Some(found)) if found.is_file() => found.len(),
            Err(why) if why.kind() == std::io::ErrorKind::PermissionDenied => {
                return Err(
                    Error::io("open", &path, why).hint("a package is only as readable as the files that were staged")
                );
            }
            Err(why) if !dir::is_absent(&why) => return Err(Error::io("open", &path, why)),
            _ => return Ok(None),
        };
        let marker: Option<Marker> = match bytes.trim_ascii() {
            [] => None,
            _ => Some(versioned::decode(&bytes, &marker_path)?),
        };
        match marker.as_ref().map(|marker| marker.size) {
            Some(expected) if expected != size => Err(Error::bad_input(format!(
                "{path:?} is damaged: it has {size} bytes, and its marker says {expected}"
            ))
            .hint("remove the marker, and the board falls back on an older package")),
            _ => Ok(Some(Package { path, size, marker })),
        }
    }

    /// The packages that have a marker.
    pub fn marked(&self) -> Result<Vec<Slot>> {
        slots_in(&self.dir.join(ZIPS), MARKER_SUFFIX)
    }

    /// `None` unless it was planned and has ended. This is asked once; read the build again for a newer answer.
    fn progress_if_ended(&self) -> Result<Option<&FeedProgress>> {
        let progress = self.progress.get_or_init(|| progress::ask(&self.build_dir)).as_ref().map_err(Error::clone)?;
        Ok(progress.as_ref().filter(|progress| progress.has_ended))
    }

    /// Whether nothing more is expected of it. FINN records no end, but publishes all of its boards at the end.
    pub fn is_finished(&self) -> Result<bool> {
        let finished = self.dir.join(FINISHED);
        if dir::open_fresh(&finished).on("open", &finished)?.is_some()
            || (self.is_foreign() && !self.marked()?.is_empty())
        {
            return Ok(true);
        }
        let Some(progress) = self.progress_if_ended()? else { return Ok(false) };
        // Its last shard has ended, but `publish` may be next in the CI system's queue.
        let (staged, marked) = (slots_in(&self.dir.join(STAGED), "")?, self.marked()?);
        let has_failed =
            |slot: &Slot| progress.feeds.iter().any(|feed| feed.names(&slot.kind, &slot.board) && !feed.passed);
        Ok(staged.iter().all(|slot| marked.contains(slot) || has_failed(slot)))
    }

    /// The kinds that it planned or published, and of which no more packages are expected.
    pub(super) fn ended_kinds(&self) -> Result<BTreeSet<Name>> {
        self.origin.as_ref().map_err(Error::clone)?;
        let mut kinds: BTreeSet<Name> = names_in(&self.dir.join(FINISHED), ".json")?.into_iter().collect();
        let ended = self.progress_if_ended()?;
        if ended.is_some() || self.is_foreign() {
            kinds.extend(self.marked()?.into_iter().map(|slot| slot.kind));
        }
        let named = ended.iter().flat_map(|progress| &progress.feeds).flat_map(|feed| &feed.named);
        kinds.extend(named.map(|(kind, _)| kind.clone()));
        Ok(kinds)
    }
}

/// The plain names in `dir` that end in `suffix`, without it.
pub(super) fn names_in(dir: &Path, suffix: &str) -> Result<Vec<Name>> {
    let names = match dir::list(dir) {
        Err(why) if why.kind() == std::io::ErrorKind::NotADirectory => Vec::new(),
        other => other.on("list", dir)?,
    };
    Ok(names.iter().filter_map(|name| name.to_str()?.strip_suffix(suffix)?.parse().ok()).collect())
}

/// The slots that `dir` has as `<kind>/<board><suffix>`.
pub(super) fn slots_in(dir: &Path, suffix: &str) -> Result<Vec<Slot>> {
    let mut slots = Vec::new();
    for kind in names_in(dir, "")? {
        slots.extend(names_in(&dir.join(&*kind), suffix)?.into_iter().map(|board| Slot { kind: kind.clone(), board }));
    }
    Ok(slots)
}
