//! From a pattern to the paths of files, reading only the directories in which it can match.

use std::collections::{BTreeSet, HashMap};
use std::ffi::OsString;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use sys::dir;

use common::{Error, IoContext, Result};
use plan::glob::Globs;

/// For one pattern. Links between directories can multiply the paths without any loop.
const MOST_STEPS: usize = 2_000_000;
const MOST_ALTERNATIVES: usize = 1000;
const SPECIAL: [char; 6] = ['*', '?', '[', '{', '}', '\\'];
/// They differ between checkouts of the same sources, so they count only where a pattern spells them out.
const PASSED_OVER: [&str; 3] = [".git", "__pycache__", ".shardyard-run"];

/// What a pattern has between two slashes.
enum Part {
    Name(String),
    Glob { prefix: String, glob: Rc<Globs> },
    AnyDirectories,
}

/// By their text. A thousand tests' patterns may all end in `*.v`.
type CompiledGlobs = HashMap<String, Rc<Globs>>;

#[derive(Clone)]
struct Entry {
    name: OsString,
    /// After following links.
    is_directory: bool,
}

struct Listing {
    identity: (u64, u64),
    /// By name.
    entries: Vec<Entry>,
}

/// All below one directory, so that each further pattern with `**` there costs only what it may match.
#[derive(Default)]
struct Tree {
    directories: Vec<PathBuf>,
    /// By name, each with the place of its directory.
    entries: Vec<(Entry, usize)>,
    /// The links that lead back up.
    loops: Vec<PathBuf>,
}

impl Tree {
    /// Their places.
    fn directories_that_may_match(&self, part: &Part) -> BTreeSet<usize> {
        let (start, glob) = match part {
            Part::Name(name) if name != ".." && !PASSED_OVER.contains(&&**name) => (name.as_bytes(), None),
            Part::Glob { prefix, glob } => (prefix.as_bytes(), Some(glob)),
            _ => return (0..self.directories.len()).collect(),
        };
        let first = self.entries.partition_point(|(entry, _)| entry.name.as_encoded_bytes() < start);
        let near = self.entries[first..].iter().take_while(|(entry, _)| match glob {
            Some(_) => entry.name.as_encoded_bytes().starts_with(start),
            None => entry.name.as_encoded_bytes() == start,
        });
        near.filter(|(entry, _)| glob.is_none_or(|glob| glob.is_match(&entry.name))).map(|(_, at)| *at).collect()
    }
}

#[derive(Default)]
struct Walk {
    files: Vec<PathBuf>,
    steps: usize,
}

/// Reads each directory once, however many patterns ask. So take a new one to see what has changed.
pub struct Expander {
    top: PathBuf,
    listings: HashMap<OsString, Rc<Listing>>,
    trees: HashMap<OsString, Rc<Tree>>,
    globs: CompiledGlobs,
}

impl Expander {
    /// Relative patterns start at `top`.
    pub fn new(top: &Path) -> Self {
        Self { top: top.join("."), listings: HashMap::new(), trees: HashMap::new(), globs: HashMap::new() }
    }

    /// The files that `pattern` matches, sorted, and relative if it is. A directory stands for all below it. Links are
    /// followed; one that loops, or that dangles where a wildcard finds it, is given as if it were a file.
    pub fn expand(&mut self, pattern: &str) -> Result<Vec<PathBuf>> {
        let mut walk = Walk::default();
        let start = Path::new(if pattern.starts_with('/') { "/" } else { "" });
        // A file may really be called `bus[0].v`.
        let is_a_name = !pattern.contains(SPECIAL) || self.top.join(pattern).exists();
        if is_a_name && !pattern.is_empty() {
            let parts: Vec<Part> = components(pattern).map(|name| Part::Name(name.to_owned())).collect();
            self.visit(start, &parts, &mut walk)?;
        }
        if pattern.contains(SPECIAL) {
            let matched =
                alternatives(pattern).and_then(|all| all.iter().map(|one| parse(one, &mut self.globs)).collect());
            let matched: Vec<(&Path, Vec<Part>)> = match matched {
                Err(_) if is_a_name => Vec::new(),
                other => other.map_err(|why| Error::bad_input(format!("the pattern {pattern:?} is wrong: {why}")))?,
            };
            for (start, parts) in matched {
                self.visit(start, &parts, &mut walk)?;
            }
        }
        walk.files.sort_unstable_by(|one, other| one.as_os_str().cmp(other.as_os_str()));
        walk.files.dedup();
        Ok(walk.files)
    }

    /// Adds what `parts` match from `path`, which need not exist.
    fn visit(&mut self, path: &Path, parts: &[Part], walk: &mut Walk) -> Result<()> {
        if let [Part::Name(name), rest @ ..] = parts {
            return self.visit(&path.join(name), rest, walk);
        }
        let is_directory = self.listings.contains_key(path.as_os_str()) || {
            let Some(found) = dir::find(&self.top.join(path)).on("look at the input", path)? else { return Ok(()) };
            found.is_dir()
        };
        self.visit_existing(path, is_directory, parts, walk)
    }

    fn visit_existing(&mut self, path: &Path, is_directory: bool, parts: &[Part], walk: &mut Walk) -> Result<()> {
        walk.steps += 1;
        require_few(walk.steps, path)?;
        match parts {
            [] if !is_directory => walk.files.push(path.to_owned()),
            _ if !is_directory => {}
            [Part::Name(_), ..] => self.visit(path, parts, walk)?,
            [Part::Glob { prefix, glob }, rest @ ..] => {
                let (listing, prefix) = (self.list(path)?, prefix.as_bytes());
                let first = listing.entries.partition_point(|entry| entry.name.as_encoded_bytes() < prefix);
                let candidates = listing.entries[first..].iter();
                for entry in candidates.take_while(|entry| entry.name.as_encoded_bytes().starts_with(prefix)) {
                    if glob.is_match(&entry.name) {
                        self.visit_existing(&path.join(&entry.name), entry.is_directory, rest, walk)?;
                    }
                }
            }
            [] => {
                let tree = self.tree(path)?;
                walk.steps += tree.entries.len();
                walk.files.extend(tree.loops.iter().cloned());
                let files = tree.entries.iter().filter(|(entry, _)| !entry.is_directory);
                walk.files.extend(files.map(|(entry, at)| tree.directories[*at].join(&entry.name)));
            }
            [Part::AnyDirectories, rest @ ..] => {
                let tree = self.tree(path)?;
                walk.files.extend(tree.loops.iter().cloned());
                for at in tree.directories_that_may_match(&rest[0]) {
                    self.visit_existing(&tree.directories[at], true, rest, walk)?;
                }
            }
        }
        Ok(())
    }

    fn tree(&mut self, path: &Path) -> Result<Rc<Tree>> {
        if let Some(tree) = self.trees.get(path.as_os_str()) {
            return Ok(Rc::clone(tree));
        }
        let mut tree = Tree::default();
        self.add_to_tree(path, &mut Vec::new(), &mut tree)?;
        tree.entries.sort_by(|(one, _), (other, _)| one.name.cmp(&other.name));
        Ok(Rc::clone(self.trees.entry(path.as_os_str().to_owned()).or_insert(Rc::new(tree))))
    }

    /// `passed` are the directories on the way to `path`.
    fn add_to_tree(&mut self, path: &Path, passed: &mut Vec<(u64, u64)>, tree: &mut Tree) -> Result<()> {
        let listing = self.list(path)?;
        if passed.contains(&listing.identity) {
            // Only a link can stand for the loop. Any other directory is met again below one.
            tree.loops.extend(self.top.join(path).is_symlink().then(|| path.to_owned()));
            return Ok(());
        }
        tree.entries.extend(listing.entries.iter().map(|entry| (entry.clone(), tree.directories.len())));
        tree.directories.push(path.to_owned());
        require_few(tree.entries.len(), path)?;
        passed.push(listing.identity);
        for entry in listing.entries.iter().filter(|entry| entry.is_directory) {
            self.add_to_tree(&path.join(&entry.name), passed, tree)?;
        }
        passed.pop();
        Ok(())
    }

    fn list(&mut self, path: &Path) -> Result<Rc<Listing>> {
        if let Some(listing) = self.listings.get(path.as_os_str()) {
            return Ok(Rc::clone(listing));
        }
        let listing = Rc::new(read_listing(&self.top.join(path)).on("list the inputs in", &Path::new(".").join(path))?);
        self.listings.insert(path.as_os_str().to_owned(), Rc::clone(&listing));
        Ok(listing)
    }
}

fn require_few(steps: usize, path: &Path) -> Result<()> {
    if steps <= MOST_STEPS {
        return Ok(());
    }
    let message = format!("a pattern of inputs leads to more than {MOST_STEPS} paths, such as {path:?}");
    Err(Error::bad_input(message).hint("narrow it, or remove the links that lead out of it"))
}

fn read_listing(directory: &Path) -> std::io::Result<Listing> {
    let mut entries = Vec::new();
    for entry in fs::read_dir(directory)? {
        let entry = entry?;
        let (name, kind) = (entry.file_name(), entry.file_type()?);
        if !PASSED_OVER.iter().any(|passed_over| name == *passed_over) {
            let leads_to_directory = kind.is_symlink() && dir::find(&entry.path())?.is_some_and(|it| it.is_dir());
            entries.push(Entry { name, is_directory: kind.is_dir() || leads_to_directory });
        }
    }
    entries.sort_unstable_by(|one, other| one.name.cmp(&other.name));
    let found = fs::metadata(directory)?;
    Ok(Listing { identity: (found.dev(), found.ino()), entries })
}

fn components(pattern: &str) -> impl Iterator<Item = &str> {
    pattern.split('/').filter(|name| !matches!(*name, "" | "."))
}

/// Where a pattern without braces starts, and its parts.
fn parse(pattern: &str, globs: &mut CompiledGlobs) -> Result<(&'static Path, Vec<Part>), String> {
    let mut parts = Vec::new();
    for name in components(pattern) {
        parts.push(match name.find(SPECIAL) {
            None => Part::Name(name.to_owned()),
            Some(_) if name == "**" => Part::AnyDirectories,
            Some(at) => {
                if !globs.contains_key(name) {
                    globs.insert(name.to_owned(), Rc::new(Globs::for_files(&[name])?));
                }
                Part::Glob { prefix: name[..at].to_owned(), glob: Rc::clone(&globs[name]) }
            }
        });
    }
    // A directory already stands for all below it.
    while matches!(parts.last(), Some(Part::AnyDirectories)) {
        parts.pop();
    }
    Ok((Path::new(if pattern.starts_with('/') { "/" } else { "" }), parts))
}

/// The pattern with its braces multiplied out, since a choice may hold slashes.
fn alternatives(pattern: &str) -> Result<Vec<String>, String> {
    let (mut waiting, mut done) = (vec![pattern.to_owned()], Vec::new());
    while let Some(next) = waiting.pop() {
        match first_braces(&next).as_deref() {
            Some(marks @ [open, .., close]) => waiting.extend(
                marks.windows(2).map(|ends| [&next[..*open], &next[ends[0] + 1..ends[1]], &next[close + 1..]].concat()),
            ),
            _ => done.push(next),
        }
        if waiting.len() + done.len() > MOST_ALTERNATIVES {
            return Err(format!("its braces give more than {MOST_ALTERNATIVES} choices"));
        }
    }
    done.retain(|alternative| !alternative.is_empty());
    Ok(done)
}

/// The places of the first `{`, of its own commas and of its `}`.
fn first_braces(pattern: &str) -> Option<Vec<usize>> {
    let (bytes, mut marks, mut depth, mut at) = (pattern.as_bytes(), Vec::new(), 0_usize, 0);
    while let Some(&byte) = bytes.get(at) {
        if matches!((byte, depth), (b'{', 0) | (b',' | b'}', 1)) {
            marks.push(at);
        }
        match byte {
            b'\\' => at += 1,
            b'[' => {
                // The first member may be `]`.
                at += 2 + usize::from(matches!(bytes.get(at + 1), Some(b'!' | b'^')));
                at += memchr::memchr(b']', bytes.get(at..)?)?;
            }
            b'{' => depth += 1,
            b'}' if depth == 1 => return Some(marks),
            b'}' => depth = depth.checked_sub(1)?,
            _ => {}
        }
        at += 1;
    }
    None
}
