//! The directories that count by their role, and not by their place; and what a path in each means to a task.

use std::collections::BTreeSet;
use std::fs;
use std::io;
use std::path::{Component, Path, PathBuf};

use plan::glob::Globs;
use store::layout;

use super::environment::Environment;
use super::harmless;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Zone {
    Checkout,
    /// A task may leave files there. So it may in the build's directory.
    Temporary,
    Build,
    /// As temporary, but only reading a file there counts: pytest and we look through those of other runs.
    Scratch,
    /// Nothing there counts.
    Harmless,
    Outside,
}

pub struct Places {
    /// The working directory, and the checkout that holds it.
    here: PathBuf,
    top: PathBuf,
    home: Option<PathBuf>,
    /// These two have the longest directory first. The checkout's role is the empty text.
    roles: Vec<(PathBuf, &'static str)>,
    zones: Vec<(PathBuf, Zone)>,
    /// The roles' directories as the variables spell them too.
    spellings: Vec<(PathBuf, &'static str)>,
    ignored: Option<Globs>,
    /// Those that a watched process has said are ours. Whoever checks a listing knows nothing of them.
    marked: Vec<PathBuf>,
}

pub fn physical(path: &Path) -> PathBuf {
    let absolute = std::path::absolute(path).unwrap_or_else(|_| path.to_owned());
    let resolved = |above: &Path| Some(above.canonicalize().ok()?.join(absolute.strip_prefix(above).ok()?));
    absolute.ancestors().find_map(resolved).map_or_else(|| absolute.clone(), |path| path.components().collect())
}

/// The rest of `path`, if it is `dir` or lies below it. Both are absolute, with no needless slash.
fn below<'p>(path: &'p Path, dir: &Path) -> Option<&'p Path> {
    let may_be = path.as_os_str().as_encoded_bytes().starts_with(dir.as_os_str().as_encoded_bytes());
    may_be.then(|| path.strip_prefix(dir).ok()).flatten()
}

fn longest_first<T>(mut list: Vec<(PathBuf, T)>) -> Vec<(PathBuf, T)> {
    list.sort_by_key(|(dir, _)| std::cmp::Reverse(dir.as_os_str().len()));
    list
}

fn relative(path: &Path, from: &Path) -> PathBuf {
    let shared = path.components().zip(from.components()).take_while(|(a, b)| a == b).count();
    from.components().skip(shared).map(|_| Component::ParentDir).chain(path.components().skip(shared)).collect()
}

/// `from` has no link in it, so `..` at the start of `path` is the directory above.
fn joined(from: &Path, path: &Path) -> PathBuf {
    let mut whole = from.to_owned();
    for part in path.components() {
        match part {
            Component::ParentDir => _ = whole.pop(),
            Component::CurDir => {}
            _ => whole.push(part),
        }
    }
    whole
}

impl Places {
    /// `ignored` are the patterns of `ignore.paths`.
    pub fn new(environment: &Environment, ignored: &[String]) -> Self {
        let (here, top) = (environment.dir.clone(), common::checkout::top_of(&environment.dir).to_owned());
        let given =
            |name| environment.get(name).filter(|value| !value.is_empty()).map(|value| joined(&here, value.as_ref()));
        let named = [
            (given("HOME"), "~", Zone::Outside),
            (given("TMPDIR").or_else(|| Some("/tmp".into())), "$TMPDIR", Zone::Temporary),
            (given("SHARDYARD_BUILD_DIR"), "$SHARDYARD_BUILD_DIR", Zone::Build),
            (given(common::delays::VARIABLE), "$SHARDYARD_RUN", Zone::Scratch),
            (given("SHARDYARD_INPUTS"), "$SHARDYARD_INPUTS", Zone::Build),
        ];
        let (mut roles, mut zones) = (vec![(top.clone(), "")], vec![(top.clone(), Zone::Checkout)]);
        let mut spellings = vec![(top.clone(), "")];
        // The shell's name for the working directory may lead through a link.
        let named_here = given("PWD").filter(|dir| physical(dir) == here);
        let named_top = named_here.iter().flat_map(|dir| dir.ancestors()).find(|dir| physical(dir) == top);
        spellings.extend(named_top.map(|dir| (dir.to_owned(), "")));
        for (dir, role, zone) in named {
            let Some(dir) = dir.filter(|dir| dir.parent().is_some()) else { continue };
            roles.push((physical(&dir), role));
            zones.push((physical(&dir), zone));
            spellings.extend([(physical(&dir), role), (dir, role)]);
        }
        let home = given("HOME").map(|dir| physical(&dir));
        let cache = given("XDG_CACHE_HOME").or_else(|| Some(home.as_ref()?.join(".cache")));
        let (root, own_root) = (given("SHARDYARD_ROOT"), cache.map(|dir| dir.join("shardyard")));
        let in_root = root.iter().flat_map(|root| layout::UNWATCHED.map(|dir| root.join(dir)));
        let ours = in_root.chain(given("SHARDYARD_LOCAL_CACHE")).chain(own_root.clone());
        zones.extend(own_root.map(|dir| (physical(&dir.join(layout::PACKAGES)), Zone::Outside)));
        zones.extend(ours.map(|dir| (physical(&dir), Zone::Harmless)));
        zones.extend(harmless::ON_THE_MACHINE.iter().map(|path| (path.into(), Zone::Harmless)));
        zones.extend(harmless::TEMPORARY.iter().map(|dir| (physical(dir.as_ref()), Zone::Temporary)));
        let (roles, zones, spellings) = (longest_first(roles), longest_first(zones), longest_first(spellings));
        Self { here, top, home, roles, zones, spellings, ignored: ignoring(ignored), marked: Vec::new() }
    }

    pub fn here(&self) -> &Path {
        &self.here
    }

    /// The working directory, from the top of its checkout.
    pub fn way_from_the_top(&self) -> String {
        relative(&self.here, &self.top).to_string_lossy().into_owned()
    }

    pub fn add_harmless(&mut self, dir: PathBuf) {
        if self.zone_of(&dir) != Zone::Harmless {
            self.marked.push(dir);
        }
    }

    pub fn zone_of(&self, path: &Path) -> Zone {
        if self.marked.iter().any(|dir| below(path, dir).is_some()) {
            Zone::Harmless
        } else {
            self.lasting_zone_of(path)
        }
    }

    fn lasting_zone_of(&self, path: &Path) -> Zone {
        let found = self.zones.iter().find_map(|(dir, zone)| Some((*zone, below(path, dir)?)));
        let (zone, rest) = found.unwrap_or((Zone::Outside, path));
        let is_ours = rest.iter().any(|name| harmless::OWN_DIRECTORIES.iter().any(|own| name == *own));
        let is_ignored =
            |globs: &Globs| globs.is_match(path) || self.name_of(path).is_some_and(|it| globs.is_match(it));
        if is_ours || self.is_a_tools_own(path) || self.ignored.as_ref().is_some_and(is_ignored) {
            return Zone::Harmless;
        }
        let is_pytests = rest.as_os_str().as_encoded_bytes().starts_with(b"pytest-of-");
        if zone == Zone::Temporary && is_pytests { Zone::Scratch } else { zone }
    }

    fn is_a_tools_own(&self, path: &Path) -> bool {
        let Some(rest) = self.home.as_ref().and_then(|home| below(path, home)) else { return false };
        let is_a_setting = |end: &&str| rest.as_os_str().as_encoded_bytes().ends_with(end.as_bytes());
        harmless::IN_THE_HOME.iter().any(|own| rest.starts_with(own))
            && !harmless::SETTINGS_IN_THE_HOME.iter().any(is_a_setting)
    }

    /// Whether it is a directory with a role, or one above that or above a tool's own. Those differ between machines.
    pub fn is_on_the_way(&self, path: &Path) -> bool {
        let in_the_home = self.home.as_ref().and_then(|home| below(path, home));
        below(&self.here, path).is_some()
            || self.roles.iter().any(|(dir, _)| below(dir, path).is_some())
            || in_the_home.is_some_and(|rest| harmless::IN_THE_HOME.iter().any(|own| Path::new(own).starts_with(rest)))
    }

    /// `outputs` are as [`crate::surroundings::Orders::outputs`].
    pub fn may_hold_output(&self, path: &Path, outputs: &[PathBuf]) -> bool {
        match self.zone_of(path) {
            Zone::Checkout => true,
            Zone::Outside | Zone::Temporary => outputs.iter().any(|dir| path.starts_with(dir) || dir.starts_with(path)),
            Zone::Build | Zone::Scratch | Zone::Harmless => false,
        }
    }

    /// The checkout's path, as the kernel and as the shell spell it.
    pub fn spellings_of_checkout(&self) -> BTreeSet<String> {
        let own = self.spellings.iter().filter(|(_, role)| role.is_empty());
        own.map(|(dir, _)| dir.to_string_lossy().into_owned()).collect()
    }

    /// With nothing left to count, every task would be reused for ever.
    pub fn refuse_ignored_checkout(&self) -> common::Result<()> {
        let any_file = self.here.join(sys::host::random_id());
        if self
            .ignored
            .as_ref()
            .is_some_and(|it| it.is_match(&any_file) || self.name_of(&any_file).is_some_and(|name| it.is_match(name)))
        {
            return Err(common::Error::bad_input("the ignored paths cover the whole working directory")
                .hint("name only what decides nothing"));
        }
        Ok(())
    }

    pub fn top(&self) -> &Path {
        &self.top
    }

    /// Whether it is one of the project's own files, in which a variable's name is meant. Installed packages name all.
    pub fn may_name_variables(&self, path: &Path) -> bool {
        let is_installed = path.iter().any(|name| name == "site-packages" || name == "node_modules");
        !is_installed && self.zone_of(path) == Zone::Checkout
    }

    /// From the working directory if it is in the checkout; else from a role, as in `~/x`; else whole. `None` if that is
    /// not UTF-8.
    pub fn name_of(&self, path: &Path) -> Option<String> {
        match self.roles.iter().find_map(|(dir, role)| Some((*role, below(path, dir)?))) {
            Some(("", _)) => self.relative_name_of(path),
            Some((role, rest)) => Some(format!("{role}/{}", rest.to_str()?).trim_end_matches('/').to_owned()),
            None => path.to_str().map(str::to_owned),
        }
    }

    pub fn relative_name_of(&self, path: &Path) -> Option<String> {
        let name = relative(path, &self.here).into_os_string().into_string().ok()?;
        Some(match name.chars().next() {
            None => ".".to_owned(),
            Some('~' | '$') => format!("./{name}"),
            Some(_) => name,
        })
    }

    /// `None` if the name's role has no place here.
    pub fn path_of(&self, name: &str) -> Option<PathBuf> {
        if !name.starts_with(['~', '$']) {
            return Some(joined(&self.here, name.as_ref()));
        }
        let (role, rest) = name.split_once('/').unwrap_or((name, ""));
        self.roles.iter().find(|(_, own)| *own == role).map(|(dir, _)| joined(dir, rest.as_ref()))
    }

    /// The working directory's own name, by any role but the checkout's.
    pub fn place(&self) -> String {
        let others = self.roles.iter().filter(|(dir, _)| !dir.starts_with(&self.top));
        let named =
            others.into_iter().find_map(|(dir, role)| Some(format!("{role}/{}", below(&self.here, dir)?.display())));
        named.unwrap_or_else(|| self.here.display().to_string())
    }

    /// Where a task here would look for what one in `place` found at `path`, if it goes by its own place.
    pub fn shifted(&self, path: &Path, place: &str) -> Option<PathBuf> {
        let there = self.path_of(place).filter(|there| *there != self.here)?;
        let is_near = path.iter().nth(1) == there.iter().nth(1);
        is_near.then(|| joined(&self.here, &relative(path, &there))).filter(|shifted| shifted != path)
    }

    /// `text` with the roles in place of their directories.
    pub fn without_places(&self, text: &[u8]) -> Vec<u8> {
        let (mut portable, mut rest) = (Vec::with_capacity(text.len()), text);
        while let Some((&first, after_first)) = rest.split_first() {
            let starts_here = |(dir, role): &(PathBuf, &'static str)| {
                let after = rest.strip_prefix(dir.as_os_str().as_encoded_bytes()).filter(|_| dir.parent().is_some())?;
                after
                    .first()
                    .is_none_or(|it| !it.is_ascii_alphanumeric() && !b"._-".contains(it))
                    .then_some((*role, after))
            };
            match self.spellings.iter().filter(|_| first == b'/').find_map(starts_here) {
                Some((role, after)) => {
                    portable.extend([b"\x01", role.as_bytes(), b"\x01"].concat());
                    rest = after;
                }
                None => {
                    portable.push(first);
                    rest = after_first;
                }
            }
        }
        portable
    }

    pub fn text_without_places(&self, text: &str) -> String {
        String::from_utf8_lossy(&self.without_places(text.as_bytes())).into_owned()
    }

    /// The names in `dir` that may count. Each has a last character that tells its type.
    pub fn entries(&self, dir: &Path) -> io::Result<BTreeSet<String>> {
        let mut entries = BTreeSet::new();
        for entry in fs::read_dir(dir)? {
            let entry = entry?;
            let (name, kind) = (entry.file_name(), entry.file_type()?);
            let is_ours = sys::atomic::is_temp(&name)
                || harmless::UNLISTED.iter().any(|it| name == *it)
                || (kind.is_dir() && layout::is_lock_state(name.as_ref()));
            if !is_ours && !matches!(self.lasting_zone_of(&entry.path()), Zone::Harmless | Zone::Scratch) {
                entries.insert(Self::entry(&name, kind.is_dir(), kind.is_symlink()));
            }
        }
        Ok(entries)
    }

    pub fn entry(name: &std::ffi::OsStr, is_dir: bool, is_link: bool) -> String {
        let name = name.to_str().map_or_else(|| format!("{name:?}"), str::to_owned);
        name + if is_dir {
            "/"
        } else if is_link {
            "@"
        } else {
            " "
        }
    }

    /// The name of what an entry of the directory `dir` stands for.
    pub fn name_of_entry(dir: &str, entry: &str) -> String {
        let name = &entry[..entry.len().saturating_sub(1)];
        match dir {
            "." if !name.starts_with(['~', '$']) => name.to_owned(),
            _ => format!("{}/{name}", dir.trim_end_matches('/')),
        }
    }
}

/// A pattern stands for all below what it matches, and `dir/**` for the directory too.
fn ignoring(patterns: &[String]) -> Option<Globs> {
    let stems = patterns.iter().map(|it| it.trim_start_matches("./").trim_end_matches("/**").trim_end_matches('/'));
    let patterns: Vec<String> = stems.flat_map(|stem| [stem.to_owned(), format!("{stem}/**")]).collect();
    Globs::for_files(&patterns).ok().filter(|_| !patterns.is_empty())
}
