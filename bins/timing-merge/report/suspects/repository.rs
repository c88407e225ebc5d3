//! What git says of the commits between passes and a failure. It takes four calls, however many tests have failed.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::Path;

use common::checkout::{self, git};
use common::revision::is_hash;

/// The newest so many commits are known.
const MOST_KNOWN: &str = "--max-count=100000";
/// Between one pass and the failure; and of all passes together, which must fit a command line.
const MOST_BETWEEN: usize = 5000;
const MOST_READ: usize = 20_000;
const TREE: &str = "040000";
const SUBMODULE: &str = "160000";
const LINK: &str = "120000";

/// Commits are numbered, each before its parents.
pub struct Graph {
    pub hashes: Vec<String>,
    numbers: HashMap<String, usize>,
    /// `None` for one that is too old to be known.
    parents: Vec<Vec<Option<usize>>>,
}

/// The commits that only one of a failure and a pass descends from.
pub struct Between {
    pub since_pass: BTreeSet<usize>,
    /// There are some if the pass is of another branch, or of the trunk after the failure's branch left it.
    pub only_of_pass: BTreeSet<usize>,
}

/// One commit's change to one path.
pub struct Change {
    pub commit: usize,
    /// From the top.
    pub path: String,
    /// It came, went, or is another kind of thing.
    pub is_of_presence: bool,
    pub is_directory: bool,
    pub is_submodule: bool,
}

#[derive(Default)]
pub struct Repository {
    /// The top's way from that of the outermost checkout, which is empty unless this is a submodule.
    pub way: String,
    pub subjects: HashMap<usize, String>,
    pub changes: Vec<Change>,
    /// Places in `changes`, by their path and by its directory.
    pub of_path: HashMap<String, Vec<usize>>,
    pub in_directory: HashMap<String, Vec<usize>>,
    /// The failing commit's paths, each with whether it is a file.
    pub tracked: HashMap<String, bool>,
    pub submodules: HashSet<String>,
}

impl Graph {
    /// Of `commits` and their ancestors, as far as this clone has them. `None` if it is shallow.
    pub fn read(commits: &BTreeSet<&str>) -> Option<(Self, String)> {
        let facts = git(&["rev-parse", "--is-shallow-repository", "--show-toplevel"])?;
        let top = Path::new(facts.strip_prefix("false\n")?.trim_end_matches('\n'));
        let way = top.strip_prefix(checkout::top_of(top)).ok()?.to_str()?.to_owned();
        let mut args = vec!["rev-list", "--ignore-missing", "--date-order", "--parents", MOST_KNOWN];
        args.extend(commits.iter().copied().filter(|it| is_hash(it)).take(MOST_READ).chain(["--"]));
        let listed = git(&args)?;
        let hashes = Vec::from_iter(listed.lines().filter_map(|line| Some(line.split(' ').next()?.to_owned())));
        let numbers: HashMap<String, usize> = hashes.iter().cloned().zip(0..).collect();
        let parents = |line: &str| line.split(' ').skip(1).map(|it| numbers.get(it).copied()).collect();
        Some((Self { parents: listed.lines().map(parents).collect(), hashes, numbers }, way))
    }

    pub fn number_of(&self, commit: &str) -> Option<usize> {
        let abbreviated = || self.hashes.iter().position(|it| common::revision::names_one_commit(it, commit));
        self.numbers.get(commit).copied().or_else(|| (commit.len() < 40).then(abbreviated)?)
    }

    /// `None` if they are too many, or not all known.
    pub fn between(&self, pass: usize, failure: usize) -> Option<Between> {
        const OF_PASS: u8 = 1;
        const OF_FAILURE: u8 = 2;
        let mut between = Between { since_pass: BTreeSet::new(), only_of_pass: BTreeSet::new() };
        let mut waiting = std::collections::BTreeMap::from([(pass, OF_PASS)]);
        *waiting.entry(failure).or_default() |= OF_FAILURE;
        while waiting.values().any(|&sides| sides != OF_PASS | OF_FAILURE) {
            let (commit, sides) = waiting.pop_first()?;
            let is_of_one = match sides {
                OF_PASS => between.only_of_pass.insert(commit),
                OF_FAILURE => between.since_pass.insert(commit),
                _ => false,
            };
            let is_too_far = between.since_pass.len() + between.only_of_pass.len() > MOST_BETWEEN;
            if is_too_far || (is_of_one && self.parents[commit].contains(&None)) {
                return None;
            }
            self.parents[commit].iter().flatten().for_each(|&parent| *waiting.entry(parent).or_default() |= sides);
        }
        Some(between)
    }
}

impl Repository {
    /// With the changes of `commits`. A merge has changed only what it took from none of its parents.
    pub fn read(graph: &Graph, way: String, failure: usize, commits: &BTreeSet<usize>) -> Option<Self> {
        let mut repository = Self { way, ..Self::default() };
        for entry in git(&["ls-tree", "-r", "-t", "-z", "--full-tree", &graph.hashes[failure]])?.split_terminator('\0')
        {
            let (mode, path) = (entry.split(' ').next()?, entry.split_once('\t')?.1);
            repository.tracked.insert(path.to_owned(), mode != TREE && mode != SUBMODULE);
            repository.submodules.extend((mode == SUBMODULE).then(|| path.to_owned()));
        }
        let options = "-c diff.relative=false -c log.showSignature=false log --no-walk --no-color --root --raw -t -c -z \
                       --no-renames --ignore-submodules=none --encoding=UTF-8";
        let mut args = Vec::from_iter(options.split(' ').chain(["--format=%H %s"]));
        args.extend(commits.iter().take(MOST_READ).map(|&it| &*graph.hashes[it]).chain(["--"]));
        let log = if commits.is_empty() { String::new() } else { git(&args)? };
        let (mut fields, mut commit) = (log.split('\0').map(|it| it.trim_start_matches('\n')), 0);
        while let Some(field) = fields.next() {
            if field.starts_with(':') {
                repository.add(commit, field, fields.next()?);
            } else if let Some((hash, subject)) = field.split_once(' ') {
                commit = graph.number_of(hash)?;
                repository.subjects.insert(commit, subject.to_owned());
            }
        }
        Some(repository)
    }

    /// `raw` has a colon for each parent, a mode for each and for the commit, as many hashes, and a letter for each parent.
    fn add(&mut self, commit: usize, raw: &str, path: &str) {
        let words = Vec::from_iter(raw.trim_start_matches(':').split(' '));
        let (modes, letters) = (&words[..words.len() / 2], words[words.len() - 1]);
        let is_of_presence = letters.contains(['A', 'D', 'T']) || modes.contains(&LINK);
        let (is_directory, is_submodule) = (modes.contains(&TREE), modes.contains(&SUBMODULE));
        if is_of_presence || !is_directory {
            let directory = path.rsplit_once('/').map_or("", |(directory, _)| directory);
            self.of_path.entry(path.to_owned()).or_default().push(self.changes.len());
            self.in_directory.entry(directory.to_owned()).or_default().push(self.changes.len());
            self.changes.push(Change { commit, path: path.to_owned(), is_of_presence, is_directory, is_submodule });
        }
    }
}
