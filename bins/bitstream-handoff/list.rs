use argh::{ArgsInfo, FromArgs};
use common::names::Name;
use common::revision::RefKind;
use common::{Exit, Result, output, units};
use serde::Serialize;
use store::Root;
use store::packages::{Build, Choice, Job, Package, Resolved, Slot};

/// List the ready packages, each job's newest build first.
#[derive(FromArgs, ArgsInfo)]
#[argh(subcommand, name = "list")]
pub struct Args {
    /// only this job's (default: every job's)
    #[argh(option)]
    job: Option<String>,
    /// only this board's
    #[argh(option)]
    board: Option<Name>,
    /// only those of this kind
    #[argh(option)]
    kind: Option<Name>,
    /// print JSON
    #[argh(switch)]
    json: bool,
}

#[derive(Serialize)]
pub struct Row {
    job: String,
    build: String,
    kind: Name,
    board: Name,
    path: String,
    size: u64,
    sha256: Option<String>,
    commit: Option<String>,
    branch: Option<String>,
    branch_kind: RefKind,
    /// The newer build that finished without this package.
    outdated_by: Option<String>,
    /// Whether `resolve` gives this one by default. Only `list` says.
    #[serde(skip_serializing_if = "Option::is_none")]
    newest: Option<bool>,
}

impl Row {
    fn new(slot: &Slot, build: &Build, package: &Package) -> Self {
        let (id, marker) = (build.id(), package.marker.as_ref());
        Self {
            job: id.job,
            build: id.build,
            kind: slot.kind.clone(),
            board: slot.board.clone(),
            path: package.path.display().to_string(),
            size: package.size,
            sha256: marker.map(|marker| marker.sha256.clone()),
            commit: marker.and_then(|marker| marker.commit.clone()),
            branch: build.branch.branch.name.clone(),
            branch_kind: build.branch.branch.kind,
            outdated_by: None,
            newest: None,
        }
    }

    pub fn resolved(slot: &Slot, found: &Resolved) -> Self {
        Self { outdated_by: found.lacking.clone(), ..Self::new(slot, &found.build, &found.package) }
    }

    fn cells(&self) -> Vec<String> {
        let note = match (&self.outdated_by, self.newest) {
            (Some(by), _) => format!("newest, but build {by} lacks it"),
            (None, Some(true)) => "newest".to_owned(),
            _ => String::new(),
        };
        let commit = self.commit.as_deref().unwrap_or("-").chars().take(12).collect();
        let (kind, board) = (self.kind.to_string(), self.board.to_string());
        let branch = self.branch.as_deref().unwrap_or("-");
        let branch = match self.branch_kind {
            RefKind::Branch => branch.to_owned(),
            RefKind::Tag => format!("{branch} (tag)"),
            RefKind::PullRequest => format!("{branch} (pull request)"),
        };
        vec![self.job.clone(), self.build.clone(), kind, board, units::show_size(self.size), commit, branch, note]
    }
}

#[derive(Serialize)]
struct Listing {
    packages: Vec<Row>,
}

pub fn run(args: Args) -> Result<Exit> {
    let root = Root::open()?;
    let jobs = match &args.job {
        Some(job) => vec![Job::named(&root, job)?],
        None => Job::all(&root)?,
    };
    let is_wanted = |slot: &Slot| {
        args.board.iter().all(|board| *board == slot.board) && args.kind.iter().all(|kind| *kind == slot.kind)
    };
    let (mut packages, mut exit) = (Vec::new(), Exit::Done);
    for job in jobs {
        let builds = or_report(job.builds(), &mut exit);
        let mut newest = std::collections::BTreeMap::new();
        for build in &builds {
            for slot in or_report(build.marked(), &mut exit).into_iter().filter(is_wanted) {
                let Some(package) = or_report(build.package(&slot), &mut exit) else { continue };
                let found = newest
                    .entry(slot.clone())
                    .or_insert_with(|| Resolved::among(&builds, &slot, &Choice::Default).ok().flatten());
                packages.push(match found.as_ref().filter(|found| found.package == package) {
                    Some(found) => Row { newest: Some(true), ..Row::resolved(&slot, found) },
                    None => Row { newest: Some(false), ..Row::new(&slot, build, &package) },
                });
            }
        }
    }
    if args.json {
        output::json(&Listing { packages })?;
    } else if packages.is_empty() {
        log::info!("no packages in {:?}", root.path());
    } else {
        let head = ["JOB", "BUILD", "KIND", "BOARD", "SIZE", "COMMIT", "BRANCH"].map(str::to_owned).to_vec();
        output::say(&output::table(&[head].into_iter().chain(packages.iter().map(Row::cells)).collect::<Vec<_>>()))?;
    }
    Ok(exit)
}

/// One damaged package does not hide the others.
fn or_report<T: Default>(outcome: Result<T>, exit: &mut Exit) -> T {
    outcome.unwrap_or_else(|error| {
        error.log();
        *exit = error.exit;
        T::default()
    })
}
