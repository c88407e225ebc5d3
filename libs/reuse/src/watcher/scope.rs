//! What the processes that count for the same tasks have done with each path.
//!
//! A file is read for its digest only at the end, if it is still the one that they found. One that they are about to
//! change is read first.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::{Path, PathBuf};

use crate::input::{Input, Kind};
use crate::machine::{Content, Found, Places, Zone, mode_of};
use crate::surroundings::Surroundings;
use crate::trace::{Item, Need, Presence, Unseen};

/// Paths, and names in listings.
const MOST_PATHS: usize = 200_000;
/// Outside the checkout, a larger file that is only looked at counts by its size.
const LARGEST_LOOKED_AT: u64 = 1 << 20;
/// A larger one that is only added to is not read beforehand, in case they read it later.
const LARGEST_ADDED_TO: u64 = 16 << 20;

#[derive(Clone, Copy)]
pub struct Access {
    pub need: Need,
    /// If the path is set apart, this access counts for no task.
    pub is_separable: bool,
    /// It was reached by `..`.
    pub has_climbed: bool,
}

impl From<Need> for Access {
    fn from(need: Need) -> Self {
        Self { need, is_separable: false, has_climbed: false }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Change {
    None,
    /// By a watched process that counts for other tasks.
    ByOthers,
    Part,
    Whole,
}

#[derive(Clone)]
pub struct Note {
    /// Before any change.
    found: Found,
    before: Presence,
    need: Need,
    is_separable: bool,
    has_climbed: bool,
    /// Of `found`, if it has been read already.
    content: Option<Content>,
    /// Of `found`, once they are about to change it.
    mode: Option<u32>,
    change: Change,
    /// Somebody else has changed it meanwhile.
    has_moved: bool,
    /// It was absent, and somebody else has made it a directory.
    has_appeared: bool,
    /// A task has changed it since it was made here.
    is_lent: bool,
    /// As in [`Item::Found`].
    would_make: bool,
}

struct Listing {
    entries: BTreeSet<String>,
    passing: BTreeSet<String>,
    /// The directory's last change, if no other can fall into the same tick.
    changed: Option<(i64, i64)>,
}

#[derive(Default)]
pub struct Scope {
    notes: BTreeMap<PathBuf, Note>,
    listings: BTreeMap<PathBuf, Listing>,
    /// Those of jobs, and the reasons why it is not whole.
    other_items: HashSet<Item>,
    /// The names among them that were reached by `..`.
    pub climbed: HashSet<String>,
    size: usize,
}

impl Note {
    fn of(found: &Found) -> Self {
        Self {
            found: found.clone(),
            before: found.presence(),
            need: Need::Nothing,
            is_separable: true,
            has_climbed: false,
            content: None,
            mode: None,
            change: Change::None,
            has_moved: false,
            has_appeared: false,
            is_lent: false,
            would_make: false,
        }
    }

    /// Takes in what is there now.
    fn meet(&mut self, found: &Found) {
        match (&self.found, found) {
            _ if self.change != Change::None || self.found == *found => {}
            _ if self.need <= Need::Room => *self = Self::of(found),
            (Found::Absent, Found::Directory) => self.has_appeared = true,
            (Found::File(_), Found::File(_)) if self.need == Need::Type => self.found = found.clone(),
            _ => self.has_moved = true,
        }
    }

    /// Reads the file, unless it is no longer the one that was found.
    fn content_now(&self, path: &Path, around: &Surroundings) -> Option<Content> {
        let (version, content) = around.contents.of(path, around.places.may_name_variables(path)).ok()?;
        (Found::File(version) == self.found).then_some(content)
    }

    fn kind(&self, path: &Path, places: &Places) -> Kind {
        match (&self.found, self.need) {
            (Found::File(_), _) if path.starts_with("/sys") => Kind::Type,
            (Found::File(it), Need::Looked)
                if it.size > LARGEST_LOOKED_AT && places.zone_of(path) != Zone::Checkout =>
            {
                Kind::Size
            }
            (Found::File(_), Need::Looked | Need::Read) => Kind::Content,
            _ => Kind::Type,
        }
    }

    fn keep_content(&mut self, path: &Path, around: &Surroundings) {
        if self.content.is_none() && self.change == Change::None && matches!(self.found, Found::File(_)) {
            self.content = self.content_now(path, around);
        }
    }

    /// `None` if what was found is not known, or did not stay.
    fn input(&self, path: &Path, name: &str, around: &Surroundings) -> Option<(Input, Vec<String>)> {
        let kind = self.kind(path, &around.places);
        let (state, variables) = match (kind, &self.found) {
            _ if self.has_moved => return None,
            (Kind::Content, _) if self.change != Change::None => {
                self.content.clone().map(|it| (it.state, it.variables))?
            }
            (Kind::Content, _) => {
                let now =
                    self.content_now(path, around).filter(|now| self.content.as_ref().is_none_or(|it| it == now))?;
                (now.state, now.variables)
            }
            (Kind::Size, Found::File(version)) => (version.size.to_string(), Vec::new()),
            _ => (self.found.state()?, Vec::new()),
        };
        Some((Input::new(kind, name, state), variables))
    }
}

impl Scope {
    pub fn add(&mut self, item: Item) {
        if self.has_room(1) {
            self.other_items.insert(item);
        }
    }

    pub fn cannot_see(&mut self, unseen: Unseen) {
        self.add(Item::Unseen(unseen));
    }

    fn has_room(&mut self, more: usize) -> bool {
        self.size = self.size.saturating_add(more);
        if self.size > MOST_PATHS {
            *self = Self { size: self.size, ..Self::default() };
        }
        self.size <= MOST_PATHS
    }

    fn note_of(&mut self, path: &Path, found: &Found) -> Option<&mut Note> {
        if !self.notes.contains_key(path) && self.has_room(1) {
            self.notes.insert(path.to_owned(), Note::of(found));
        }
        let note = self.notes.get_mut(path)?;
        note.meet(found);
        Some(note)
    }

    /// Whether nothing that is at `path` was there before.
    pub fn has_made(&self, path: &Path) -> bool {
        self.notes.get(path).is_some_and(|it| it.change == Change::Whole && !it.is_lent)
    }

    pub fn has_changed(&self, path: &Path) -> bool {
        self.notes.get(path).is_some_and(|it| it.change >= Change::Part)
    }

    pub fn see(&mut self, path: &Path, found: &Found, access: Access, around: &Surroundings) {
        let Some(note) = self.note_of(path, found).filter(|it| it.change != Change::Whole) else { return };
        if note.change == Change::ByOthers && access.need == Need::Read && matches!(found, Found::File(_)) {
            // It has two contents now, and a note holds one.
            note.has_moved = true;
        }
        note.need = note.need.max(access.need);
        note.is_separable &= access.is_separable;
        note.has_climbed |= access.has_climbed;
        if matches!(found, Found::File(it) if it.is_young()) && note.kind(path, &around.places) == Kind::Content {
            note.keep_content(path, around);
        }
    }

    /// Whoever makes a directory is taken to make those above it too, as `mkdir -p` and `os.makedirs` do.
    pub fn would_make(&mut self, dir: &Path) {
        dir.ancestors().for_each(|dir| self.notes.get_mut(dir).into_iter().for_each(|it| it.would_make = true));
    }

    pub fn forget(&mut self, path: &Path) {
        self.notes.remove(path);
    }

    /// What was found absent a moment before the kernel found it.
    pub fn has_missed(&mut self, path: &Path) {
        self.notes.get_mut(path).into_iter().filter(|it| it.change == Change::None).for_each(|it| it.has_moved = true);
    }

    /// Call it before one of its processes changes `path`. `keeps` says that some of the content may stay.
    pub fn prepare_change(&mut self, path: &Path, found: &Found, keeps: bool, around: &Surroundings) {
        let Some(note) = self.note_of(path, found) else { return };
        if note.change == Change::None && *found != Found::Absent {
            note.mode = mode_of(path);
        }
        let may_be_read = keeps && matches!(found, Found::File(it) if it.size <= LARGEST_ADDED_TO);
        if may_be_read || around.may_put_back(path) || note.kind(path, &around.places) == Kind::Content {
            note.keep_content(path, around);
        }
    }

    pub fn changed(&mut self, path: &Path, is_whole: bool) {
        let Some(note) = self.notes.get_mut(path) else { return };
        // Unless its absence is an input, another run may find a file there, and keep what that holds.
        let is_new = note.found == Found::Absent && note.change == Change::None && note.need >= Need::Room;
        let is_whole = is_whole || is_new;
        note.change = note.change.max(if is_whole { Change::Whole } else { Change::Part });
    }

    /// A job may change any file that they have found, and tells only afterwards.
    pub fn prepare_for_job(&mut self, around: &Surroundings) {
        for (path, note) in self.notes.iter_mut().filter(|(path, _)| around.places.zone_of(path) == Zone::Checkout) {
            if note.kind(path, &around.places) == Kind::Content {
                note.keep_content(path, around);
            }
        }
    }

    pub fn changed_by_job(
        &mut self,
        path: &Path,
        before: Presence,
        (state, mode): (Option<String>, Option<u32>),
        is_whole: bool,
    ) {
        if !self.notes.contains_key(path) && self.has_room(1) {
            let found = match before {
                Presence::Absent => Found::Absent,
                Presence::Directory => Found::Directory,
                Presence::Other(_) => Found::Unknown,
            };
            let content = state.map(|state| Content { state, variables: Vec::new() });
            self.notes.insert(path.to_owned(), Note { before, content, mode, ..Note::of(&found) });
        }
        self.changed(path, is_whole);
    }

    /// Call it before a process that counts for some of its tasks changes `path`.
    pub fn give_way(&mut self, path: &Path, found: &Found, around: &Surroundings) {
        let Some(note) = self.notes.get_mut(path) else { return };
        note.meet(found);
        if note.kind(path, &around.places) == Kind::Content {
            note.keep_content(path, around);
        }
        (note.change, note.is_lent) = (note.change.max(Change::ByOthers), true);
    }

    pub fn list(&mut self, dir: &Path, places: &Places) {
        let version = dir.metadata().ok().map(|it| crate::machine::Version::of(&it));
        let changed = version.filter(|it| !it.is_young()).map(|it| it.changed);
        if self.listings.get(dir).is_some_and(|it| it.changed.is_some() && it.changed == changed) {
            return;
        }
        let Ok(mut entries) = places.entries(dir) else { return };
        // As it would be without their own changes.
        let within = self.notes.range(dir.to_owned()..).take_while(|(path, _)| path.starts_with(dir));
        for (path, note) in within.filter(|(path, it)| it.change == Change::Whole && path.parent() == Some(dir)) {
            let name = path.file_name().unwrap_or_default();
            [(false, false), (true, false), (false, true)]
                .iter()
                .for_each(|it| _ = entries.remove(&Places::entry(name, it.0, it.1)));
            let entry = Places::entry(name, note.found == Found::Directory, matches!(note.found, Found::Link(_)));
            entries.extend((note.found != Found::Absent).then_some(entry));
        }
        if let Some(listing) = self.listings.get_mut(dir) {
            listing.passing.extend(listing.entries.symmetric_difference(&entries).take(MOST_PATHS / 100).cloned());
            listing.changed = changed;
        } else if self.has_room(1 + entries.len()) {
            self.listings.insert(dir.to_owned(), Listing { entries, passing: BTreeSet::new(), changed });
        }
    }

    /// Takes over what `other` has found at `path`, as read. Says whether it had found anything.
    pub fn read_as(&mut self, other: &Self, path: &Path) -> bool {
        let Some(note) = other.notes.get(path).filter(|it| it.change == Change::None && it.need >= Need::Looked) else {
            return false;
        };
        if let Some(own) = self.note_of(path, &note.found) {
            (own.need, own.is_separable) = (Need::Read, false);
            own.has_moved |= note.has_moved;
            own.content = own.content.take().or_else(|| note.content.clone());
        }
        true
    }

    /// With absolute paths for names; and those of the names that were reached by `..`.
    pub fn into_items(self, apart: &HashSet<PathBuf>, around: &Surroundings) -> (Vec<Item>, HashSet<String>) {
        let (mut items, mut climbed) = (Vec::from_iter(self.other_items), self.climbed);
        let cannot = |what: String| Item::Unseen(Unseen::Other(what));
        if self.size > MOST_PATHS {
            items.push(cannot(format!("uses more than {MOST_PATHS} paths")));
        }
        let mut name_of = |path: &Path| {
            let name = path.to_str().map(str::to_owned);
            items.extend(name.is_none().then(|| cannot(format!("uses the path {path:?}, which is not UTF-8"))));
            name
        };
        let mut named = Vec::new();
        for (dir, Listing { entries, passing, .. }) in self.listings {
            let (entries, passing) = (Vec::from_iter(entries), Vec::from_iter(passing));
            named.extend(name_of(&dir).map(|name| Item::Listed { name, entries, passing }));
        }
        for (path, note) in self
            .notes
            .into_iter()
            .filter(|(path, it)| !(it.is_separable && apart.contains(path)) || it.change >= Change::Part)
        {
            let Some(name) = name_of(&path) else { continue };
            climbed.extend(note.has_climbed.then(|| name.clone()));
            named.extend(items_of(&path, name, note, around));
        }
        items.extend(named);
        (items, climbed)
    }
}

fn items_of(path: &Path, name: String, mut note: Note, around: &Surroundings) -> Vec<Item> {
    let (now, mut items) = (Found::at(path), Vec::new());
    let (before, after) = (note.before, now.presence());
    let was_passing = note.change >= Change::Part && (before, after) == (Presence::Absent, Presence::Absent);
    let is_temporary = || matches!(around.places.zone_of(path), Zone::Temporary | Zone::Scratch);
    if note.need > Need::Nothing {
        note.meet(&now);
        let (stamp, need, would_make) = (note.found.stamp(), note.need, note.would_make);
        items.push(match note.input(path, &name, around) {
            Some((input, variables)) => Item::Found { input, stamp, need, variables, would_make },
            None => Item::Unseen(Unseen::ChangedMeanwhile(name.clone())),
        });
        if note.has_appeared {
            let input = Input::new(Kind::Type, &name, crate::input::DIRECTORY);
            items.push(Item::Found { input, stamp: None, need, variables: Vec::new(), would_make });
        }
    }
    if was_passing && is_temporary() {
        return Vec::new();
    }
    if note.change >= Change::Part {
        let unread = || note.found.state().filter(|_| !matches!(note.found, Found::File(_)));
        let found = note.content.clone().map(|it| it.state).or_else(unread);
        items.push(Item::Changed {
            name,
            before,
            after,
            is_whole: note.change == Change::Whole,
            found,
            mode: note.mode,
        });
    }
    items
}
