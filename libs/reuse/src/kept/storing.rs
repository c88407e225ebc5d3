//! Puts what a bundle of tasks has left into the cache, or says why it cannot be remembered.

use std::collections::{BTreeSet, HashMap};
use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use common::exchange::Exchange;
use common::secrets;
use results::journal::NotReused;

use super::bundles::{self, Bundle, Change};
use super::entry::PRINTED;
use super::keeper::{Keeper, Trust};
use super::modes;
use super::printed::Printed;
use crate::input::{ABSENT, Input, Kind};
use crate::machine::{Found, Machine, Places, Zone, mode_of, scratch_dir};
use crate::records::{Left, LeftPath};
use crate::remedy::ignoring_path;
use crate::trace::{Presence, Unseen};

/// A path whose change lasts.
struct Lasting<'t> {
    name: &'t str,
    path: PathBuf,
    first: Change<'t>,
    now: Found,
}

/// As [`LeftPath::linked`].
type Linked = Option<(usize, u64)>;

fn cannot(what: impl Into<String>) -> NotReused {
    Unseen::Other(what.into()).explained()
}

fn cannot_put_back(name: &str, why: &str) -> NotReused {
    NotReused { remedy: Some(ignoring_path(name)), ..cannot(format!("leaves a change in {name}, {why}")) }
}

fn cannot_store(why: impl std::fmt::Display) -> NotReused {
    cannot(format!("leaves what cannot be stored: {why}"))
}

pub(super) fn is_in_git(path: &Path, places: &Places) -> bool {
    path.strip_prefix(places.top()).unwrap_or(path).iter().any(|name| name.eq_ignore_ascii_case(".git"))
}

impl Keeper {
    /// Also gives further inputs: the files of which the tasks have kept a part.
    pub fn store<'i>(
        &self,
        bundle: &Bundle,
        printed: Vec<Printed>,
        seen: impl Iterator<Item = &'i Input>,
        machine: &Machine,
    ) -> Result<(Left, Vec<Input>), NotReused> {
        let lasting = self.lasting(bundle, &machine.places)?;
        let mut all = Printed::default();
        printed.into_iter().for_each(|it| all.append(it));
        let printed = all.without(secrets::here()).map_err(cannot)?;
        let spellings = machine.places.spellings_of_checkout();
        let mut places = places_in(&lasting, &spellings)?;
        places.extend(spellings.iter().filter(|place| printed.is_bound_to(place)).cloned());
        let paths = lasting.iter().zip(links_among(&lasting)?);
        let paths = paths.map(|(it, linked)| described(it, linked, machine)).collect::<Result<Vec<_>, _>>()?;
        let partly_kept = lasting.iter().zip(&paths).filter(|(it, _)| !it.first.is_whole);
        let input = |(it, path): (&Lasting, &LeftPath)| {
            let state = path.found.as_ref().ok_or_else(|| Unseen::ChangedMeanwhile(it.name.to_owned()).explained())?;
            Ok(Input::new(Kind::Content, it.name, state))
        };
        let inputs = partly_kept.map(input).collect::<Result<_, NotReused>>()?;
        let earlier_makers = self.earlier_makers(&paths).map_err(cannot_store)?;
        let entry = self.pack(&lasting, &printed.encode(spellings.iter().rev()))?;
        let bytes = lasting.iter().map(|it| if let Found::File(version) = it.now { version.size } else { 0 }).sum();
        let (tasks, is_of_whole_shard, is_trunks) =
            (bundle.tasks.len(), bundle.is_of_whole_shard, *self.trust == Trust::Trunk);
        let (umask, unusual_modes) = (machine.umask, modes::unusual(seen, (&paths, machine.umask), machine));
        Ok((
            Left {
                entry,
                tasks,
                is_of_whole_shard,
                paths,
                bytes,
                is_trunks,
                places,
                earlier_makers,
                umask,
                unusual_modes,
            },
            inputs,
        ))
    }

    fn lasting<'t>(&self, bundle: &Bundle<'t>, places: &Places) -> Result<Vec<Lasting<'t>>, NotReused> {
        let mut lasting = Vec::new();
        for (&name, changes) in &bundle.changes {
            let Some(path) = places.path_of(name) else { continue };
            let (first, now) = (bundles::first(changes), Found::at(&path));
            if first.before == Presence::Absent && changes.last().is_some_and(|it| it.after == Presence::Absent) {
                continue;
            }
            if !places.may_hold_output(&path, &self.outputs) {
                self.allow_to_lose(name, &path, first, places)?;
            } else if is_in_git(&path, places) {
                return Err(cannot_put_back(name, "and nothing is put into .git"));
            } else if !changes.iter().any(|it| it.after == now.presence()) {
                return Err(Unseen::ChangedMeanwhile(name.to_owned()).explained());
            } else if !matches!(now, Found::Absent | Found::Directory | Found::File(_) | Found::Link(_)) {
                return Err(cannot_put_back(name, "which is no file, directory or link"));
            } else {
                lasting.push(Lasting { name, path, first, now });
            }
        }
        Ok(lasting)
    }

    /// Of a change in a temporary directory, or in our own.
    fn allow_to_lose(&self, name: &str, path: &Path, change: Change, places: &Places) -> Result<(), NotReused> {
        // An argument names an output. Shell text may also name a log, to which it adds.
        let text = path.to_string_lossy();
        let names = |word: &String| word.contains(&*text) && (change.is_whole || !word.contains(char::is_whitespace));
        let may_matter = match places.zone_of(path) {
            Zone::Build => name.starts_with("$SHARDYARD_BUILD_DIR"),
            Zone::Scratch if name.starts_with("$SHARDYARD_RUN") => {
                self.command.is_some() && !name.contains(common::delays::FILE_PREFIX)
            }
            Zone::Temporary | Zone::Scratch => {
                matches!(change.after, Presence::Other(_)) && self.command.iter().flatten().any(names)
            }
            _ => false,
        };
        // What is written for the run itself would be lost at each hit if it were ignored.
        let reason = cannot_put_back(name, "outside the checkout");
        let remedy = reason.remedy.clone().filter(|_| !name.starts_with("$SHARDYARD_"));
        if may_matter { Err(NotReused { remedy, ..reason }) } else { Ok(()) }
    }

    /// Gives the name of the new entry.
    fn pack(&self, lasting: &[Lasting], printed: &[u8]) -> Result<String, NotReused> {
        let scratch = Exchange::below(&scratch_dir()).map_err(cannot_store)?;
        let mut members = vec![(scratch.write(PRINTED, printed).map_err(cannot_store)?, PRINTED.to_owned())];
        let there = lasting.iter().enumerate().filter(|(_, it)| it.now != Found::Absent);
        members.extend(there.map(|(at, it)| (it.path.clone(), at.to_string())));
        let entry = sys::host::random_id();
        if !self.store_entry(&entry, &members).map_err(cannot_store)? {
            return Err(cannot_store("no cache takes it"));
        }
        match lasting.iter().find(|it| Found::at(&it.path) != it.now) {
            Some(it) => Err(Unseen::ChangedMeanwhile(it.name.to_owned()).explained()),
            None => Ok(entry),
        }
    }
}

fn described(it: &Lasting, linked: Linked, machine: &Machine) -> Result<LeftPath, NotReused> {
    let left = machine.now(None).state_at(Kind::Content, &it.path);
    let was_a_product = machine.products.left_out(it.name).is_some_and(|product| product.presence == it.first.before);
    Ok(LeftPath {
        name: it.name.to_owned(),
        found: it.first.found.map(str::to_owned),
        left: left.ok_or_else(|| cannot_store(format!("{} cannot be read", it.name)))?,
        found_mode: it.first.mode,
        left_mode: mode_of(&it.path),
        linked,
        is_new: it.first.found == Some(ABSENT) || was_a_product,
        is_whole: it.first.is_whole,
    })
}

/// Files that are linked are put back as one, so none may have a name besides.
fn links_among(lasting: &[Lasting]) -> Result<Vec<Linked>, NotReused> {
    let (mut files, mut links) = (HashMap::new(), vec![None; lasting.len()]);
    for (at, it) in lasting.iter().enumerate().filter(|(_, it)| matches!(it.now, Found::File(_))) {
        let found = fs::symlink_metadata(&it.path).map_err(cannot_store)?;
        let (first, other_names) = files.entry((found.dev(), found.ino())).or_insert((at, found.nlink()));
        *other_names = other_names.saturating_sub(1);
        links[at] = (found.nlink() > 1).then_some((*first, found.nlink()));
    }
    match files.into_values().filter(|(_, other_names)| *other_names > 0).min() {
        Some((first, _)) => Err(cannot_put_back(lasting[first].name, "which has another name too")),
        None => Ok(links),
    }
}

/// Those of `spellings` that any of the files or links holds. None may hold a secret.
fn places_in(lasting: &[Lasting], spellings: &BTreeSet<String>) -> Result<BTreeSet<String>, NotReused> {
    let secrets = Vec::from_iter(secrets::here().all());
    let words = Vec::from_iter(secrets.iter().map(|(_, value)| *value).chain(spellings.iter().map(String::as_str)));
    let mut places = BTreeSet::new();
    for it in lasting {
        let found = match &it.now {
            Found::File(_) => File::open(&it.path).and_then(|file| words_in(file, &words)),
            Found::Link(target) => words_in(target.as_os_str().as_encoded_bytes(), &words),
            _ => continue,
        };
        for at in found.map_err(|why| cannot_store(format!("{}: {why}", it.name)))? {
            if let Some((variable, _)) = secrets.get(at) {
                return Err(cannot(format!("leaves the value of {variable} in {}", it.name)));
            }
            places.insert(words[at].to_owned());
        }
    }
    Ok(places)
}

/// The places in `words` of those that `content` holds.
fn words_in(mut content: impl Read, words: &[&str]) -> io::Result<BTreeSet<usize>> {
    let (overlap, mut window, mut found) =
        (words.iter().map(|it| it.len()).max().unwrap_or(0), Vec::new(), BTreeSet::new());
    while content.by_ref().take(1 << 20).read_to_end(&mut window)? > 0 {
        found.extend((0..words.len()).filter(|&at| memchr::memmem::find(&window, words[at].as_bytes()).is_some()));
        window.drain(..window.len().saturating_sub(overlap));
    }
    Ok(found)
}

#[test]
fn a_word_is_found_across_the_pieces_in_which_a_file_is_read() {
    let content = [&vec![b'x'; (1 << 20) - 3][..], b"hunter2"].concat();
    assert_eq!(words_in(&content[..], &["absent", "hunter2"]).unwrap(), [1].into());
}
