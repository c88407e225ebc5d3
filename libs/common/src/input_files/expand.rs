//! From a pattern to the paths of files, reading only the directories in which it can match.

use std::collections::HashMap;
use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use sys::dir;

use super::measure::identity;
use crate::glob::Globs;
use crate::{Error, IoContext, Result};

/// For one pattern. Links between directories can multiply the paths without any loop.
const MOST_STEPS: usize = 2_000_000;
const MOST_ALTERNATIVES: usize = 1000;
const SPECIAL: [char; 6] = ['*', '?', '[', '{', '}', '\\'];
/// They differ between checkouts of the same sources, so they count only where a pattern spells them out.
const PASSED_OVER: [&str; 3] = [".git", "__pycache__", ".shardyard-run"];

/// What a pattern has between two slashes.
enum Part {
    Name(String),
    Glob { prefix: String, glob: Globs },
    AnyDirectories,
}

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

#[derive(Default)]
struct Walk {
    files: Vec<PathBuf>,
    /// The directories that `**` has gone through to get here.
    passed: Vec<(u64, u64)>,
    steps: usize,
}

/// Reads each directory once, however many patterns ask. So take a new one to see what has changed.
pub struct Expander {
    top: PathBuf,
    listings: HashMap<OsString, Rc<Listing>>,
}

impl Expander {
    /// Relative patterns start at `top`.
    pub fn new(top: &Path) -> Self {
        Self { top: top.join("."), listings: HashMap::new() }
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
            let matched = alternatives(pattern).and_then(|all| all.iter().map(|one| parse(one)).collect());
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
        if walk.steps > MOST_STEPS {
            let message = format!("a pattern of inputs leads to more than {MOST_STEPS} paths, such as {path:?}");
            return Err(Error::bad_input(message).hint("narrow it, or remove the links that lead out of it"));
        }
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
            [] | [Part::AnyDirectories, ..] => {
                let listing = self.list(path)?;
                if walk.passed.contains(&listing.identity) {
                    // Only a link can stand for the loop. Any other directory is met again below one.
                    walk.files.extend(self.top.join(path).is_symlink().then(|| path.to_owned()));
                    return Ok(());
                }
                if let [_, rest @ ..] = parts {
                    // What the rest matches starts afresh, or it would take this directory for a loop.
                    let passed = std::mem::take(&mut walk.passed);
                    self.visit_existing(path, true, rest, walk)?;
                    walk.passed = passed;
                }
                walk.passed.push(listing.identity);
                for entry in listing.entries.iter().filter(|entry| entry.is_directory || parts.is_empty()) {
                    self.visit_existing(&path.join(&entry.name), entry.is_directory, parts, walk)?;
                }
                walk.passed.pop();
            }
        }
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
    Ok(Listing { identity: identity(&fs::metadata(directory)?), entries })
}

fn components(pattern: &str) -> impl Iterator<Item = &str> {
    pattern.split('/').filter(|name| !matches!(*name, "" | "."))
}

/// Where a pattern without braces starts, and its parts.
fn parse(pattern: &str) -> Result<(&'static Path, Vec<Part>), String> {
    let mut parts = Vec::new();
    for name in components(pattern) {
        parts.push(match name.find(SPECIAL) {
            None => Part::Name(name.to_owned()),
            Some(_) if name == "**" => Part::AnyDirectories,
            Some(at) => Part::Glob { prefix: name[..at].to_owned(), glob: Globs::for_files(&[name])? },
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
