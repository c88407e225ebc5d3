//! Keeps the root bounded, and never removes what somebody needs.

mod apply;
mod decide;
mod findings;
mod inspect;
mod leftovers;
mod locks;
mod policy;
mod report;
mod scan;

use std::collections::BTreeSet;
use std::fs;
use std::process::ExitCode;
use std::time::{Duration, SystemTime};

use argh::{ArgsInfo, FromArgs};
use common::{Error, Exit, IoContext, Result, cli, text};
use store::layout::{RETENTION_POLICY, Tree};
use store::{Root, trash};
use sys::{clock, dir};

use decide::{Decision, Item, What};
use policy::Policy;

const LARGEST_POLICY: u64 = 1 << 20;

/// Remove old builds, packages and cache entries from SHARDYARD_ROOT, and what crashes have left there.
#[derive(FromArgs, ArgsInfo)]
struct Args {
    /// remove nothing; print each decision, its reason and the bytes that it frees
    #[argh(switch)]
    dry_run: bool,
    /// print every decision as JSON
    #[argh(switch)]
    json: bool,
    /// only builds, artifacts, images, cache, agents or reuse; may be repeated
    #[argh(option)]
    tree: Vec<Tree>,
    /// keep this many of each job's newest builds, and of each image's versions
    #[argh(option, from_str_fn(policy::parse_keep))]
    keep: Option<usize>,
    /// keep what was changed or used within this many days
    #[argh(option, from_str_fn(policy::parse_days))]
    days: Option<Duration>,
    /// remove the least recently used of cache, images and agents until together they fit, such as 500G
    #[argh(option, from_str_fn(policy::parse_size))]
    max_size: Option<u64>,
}

fn main() -> ExitCode {
    cli::main("prune", cli::Command::None, run)
}

fn run(args: Args, _: cli::Tail) -> Result<Exit> {
    let is_selected = |tree: &Tree| args.tree.is_empty() || args.tree.contains(tree);
    let trees: Vec<Tree> = Tree::ALL.into_iter().filter(is_selected).collect();
    if args.max_size.is_some() && !trees.iter().any(|tree| tree.is_cache()) {
        return Err(Error::usage("--max-size limits cache, images and agents, and --tree names none of them"));
    }
    if args.keep.is_some() && !trees.iter().any(|tree| tree.has_series()) {
        log::warn!("--keep counts builds and images, so it changes nothing here");
    }
    let root = Root::open()?;
    let policy = read_policy(&root)?.with(args.keep, args.days, args.max_size);
    let now = server_now(&root, args.dry_run)?;

    let (items, mut errors) = scan::scan(&root, &trees, args.tree.is_empty(), now)?;
    let is_ours = items.iter().any(|item| matches!(item.what, What::Build { .. } | What::Entry { .. }));
    let mut rows = report::rows(decide_on_evidence(&root, items, &policy, now));
    if !args.dry_run {
        apply::apply(&root, &mut rows);
        if is_ours && let Err(why) = trash::keep_ballast(&root) {
            log::debug!("no space was set aside: {why}");
        }
    }
    errors.extend(rows.iter().filter_map(|row| row.failure.clone()));
    errors.iter().for_each(Error::log);
    report::Report { root: &root, policy: &policy, now, rows: &rows, dry_run: args.dry_run }.print(args.json)?;
    Ok(if errors.is_empty() { Exit::Done } else { Exit::Io })
}

/// A package of the right length can still be damaged, and then its board needs the one before it.
fn decide_on_evidence(root: &Root, mut items: Vec<Item>, policy: &Policy, now: SystemTime) -> Vec<(Item, Decision)> {
    let mut read = BTreeSet::new();
    loop {
        let decided = decide::decide(items.clone(), policy, now);
        let mut bad = decide::last_packages(&decided);
        bad.retain(|&(path, slot)| {
            read.insert((path.to_owned(), slot.clone())) && !inspect::is_intact(root, path, slot)
        });
        if bad.is_empty() {
            return decided;
        }
        for item in &mut items {
            if let What::Build { ready, damaged, .. } = &mut item.what {
                damaged.extend(ready.extract_if(.., |slot| bad.contains(&(&item.path, slot))));
            }
        }
    }
}

fn read_policy(root: &Root) -> Result<Policy> {
    let path = root.path().join(RETENTION_POLICY);
    dir::refresh(root.path());
    // A link to a file that is missing is an error, since the defaults may keep less than that file would.
    if fs::symlink_metadata(&path).is_err_and(|why| dir::is_absent(&why)) {
        return Ok(Policy::default());
    }
    let text = text::read("the policy", &path, LARGEST_POLICY)?;
    Policy::parse(&path.display().to_string(), &text)
}

fn server_now(root: &Root, dry_run: bool) -> Result<SystemTime> {
    // A full disk has no room for a new file, but can still stamp a directory.
    let stamp = |_| clock::touch(root.path()).and_then(|()| fs::File::open(root.path())?.metadata()?.modified());
    match clock::server_now(root.path()).or_else(stamp) {
        Err(why) if dry_run => {
            log::warn!("cannot write in {:?} ({why}), so ages come from this machine's clock", root.path());
            Ok(SystemTime::UNIX_EPOCH + clock::wall())
        }
        other => other.on("write in", root.path()),
    }
}
