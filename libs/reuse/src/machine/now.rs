//! The state that an input has on this machine now. Take a new one to see what has changed.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;
use std::sync::Mutex;

use super::contents::Contents;
use super::found::Found;
use super::places::Places;
use super::variables::Variables;
use crate::input::{ABSENT, ANY_MAKER, Input, Kind, UNSET, digest_of};
use crate::products::{Maker, Products};

const LEFT_OVER: &str = "is left from another run";

pub struct Now<'a> {
    pub places: &'a Places,
    pub contents: &'a Contents,
    pub variables: &'a Variables,
    pub products: &'a Products,
    /// As [`crate::records::Subject::state`], for each task of the stage.
    pub tasks: &'a BTreeMap<String, String>,
    /// As [`Maker::settings`]; `None` where that is not known.
    pub settings: Option<&'a str>,
    pub known: Known,
}

#[derive(Default)]
pub struct Known {
    listings: Mutex<HashMap<String, Option<String>>>,
    products: Mutex<HashMap<String, bool>>,
    /// By address.
    makers: Mutex<HashMap<usize, bool>>,
}

fn remembered<K: std::hash::Hash + Eq, V: Clone>(known: &Mutex<HashMap<K, V>>, key: K, find: impl FnOnce() -> V) -> V {
    let known = || known.lock().expect("nothing panics with this lock");
    let earlier = known().get(&key).cloned();
    earlier.unwrap_or_else(|| {
        let found = find();
        known().insert(key, found.clone());
        found
    })
}

impl Now<'_> {
    /// As [`Now::difference`], on all cores.
    pub fn differences(&self, inputs: &[(&Input, &str)]) -> Vec<Option<&'static str>> {
        let threads = sys::pool::threads_for(self.places.here());
        sys::pool::map(inputs, threads, |(input, place)| self.difference(input, place))
    }

    /// How it differs from `input`, as the end of a sentence. `place` is where the task ran.
    pub fn difference(&self, input: &Input, place: &str) -> Option<&'static str> {
        let state = match input.kind {
            Kind::Setting => return None,
            Kind::Product => return (!self.is_fit(input)).then_some(LEFT_OVER),
            Kind::Stream => super::streams::standard_input("/proc/self".as_ref(), 0).map(|it| it.state),
            Kind::Room => return self.lack_of_room(input),
            Kind::Task => self.tasks.get(&input.name).cloned(),
            Kind::Variable => Some(self.variables.input(&input.name).state),
            _ => self.state_of(input),
        };
        match state.as_deref() {
            Some(state) if state == input.state => self.differs_beside(input, place).then_some("is another here"),
            Some(ABSENT | UNSET) => Some("is gone"),
            _ if input.state == ABSENT || input.state == UNSET => Some("is new"),
            _ => Some("changed"),
        }
    }

    /// A task may have reached a path outside the checkout from the checkout's own place, and would reach another here.
    fn differs_beside(&self, input: &Input, place: &str) -> bool {
        let path = self.places.path_of(&input.name).filter(|_| input.kind.is_of_a_path() && !input.is_relative());
        let shifted = path.and_then(|path| self.places.shifted(&path, place));
        let differs = |path: &Path| {
            Found::at(path) != Found::Absent && self.state_at(input.kind, path).as_ref() != Some(&input.state)
        };
        shifted.is_some_and(|path| differs(&path))
    }

    /// Of the path that `input` is of; `None` if that cannot be told.
    pub fn state_of(&self, input: &Input) -> Option<String> {
        self.state_at(input.kind, &self.places.path_of(&input.name)?)
    }

    pub fn state_at(&self, kind: Kind, path: &Path) -> Option<String> {
        match (kind, Found::at(path)) {
            (Kind::Content, Found::File(_)) => {
                Some(self.contents.of(path, self.places.may_name_variables(path)).ok()?.1.state)
            }
            (Kind::Size, Found::File(version)) => Some(version.size.to_string()),
            (Kind::Listing, Found::Directory) => {
                let name = self.places.name_of(path)?;
                remembered(&self.known.listings, name.clone(), || {
                    let mut entries = self.places.entries(path).ok()?;
                    entries.retain(|entry| !self.is_product(&Places::name_of_entry(&name, entry)));
                    Some(digest_of(entries))
                })
            }
            // The task made the directory, or else its absence is an input too.
            (Kind::Listing, Found::Absent) => Some(digest_of([""; 0])),
            (_, found) => found.state().map(|state| self.places.text_without_places(&state)),
        }
    }

    /// Whether a watched task has created it, and nobody else has touched it or put anything into it.
    pub fn is_product(&self, name: &str) -> bool {
        let Some(product) = self.products.left_out(name) else { return false };
        remembered(&self.known.products, name.to_owned(), || {
            let Some(path) = self.places.path_of(name) else { return false };
            let found = Found::at(&path);
            found.presence() == product.presence
                && (found != Found::Directory || self.all_within(name, |name| self.is_product(name)))
        })
    }

    fn all_within(&self, dir: &str, holds: impl Fn(&str) -> bool) -> bool {
        let entries = self.places.path_of(dir).and_then(|path| self.places.entries(&path).ok());
        entries.is_some_and(|all| all.iter().all(|entry| holds(&Places::name_of_entry(dir, entry))))
    }

    /// Of a [`Kind::Product`].
    fn is_fit(&self, input: &Input) -> bool {
        let takes_any = input.state == ANY_MAKER || self.products.is_remembering;
        let is_absent = self.places.path_of(&input.name).is_none_or(|path| Found::at(&path) == Found::Absent);
        is_absent || (self.is_product(&input.name) && (takes_any || self.is_fresh(&input.name, &input.state)))
    }

    fn lack_of_room(&self, Input { name, state: task, .. }: &Input) -> Option<&'static str> {
        let found = Found::at(&self.places.path_of(name)?);
        let product = self.products.files.get(name).filter(|it| it.presence == found.presence());
        let is_up_to_date = |maker: &Maker| maker.task != *task || self.still_holds(maker, self.products);
        match found {
            Found::Absent => self.products.users.wanted.contains(name).then_some("is gone, and a later stage reads it"),
            Found::File(_) | Found::Link(_) if self.products.may_be_used(task) => {
                (!product.is_some_and(|it| is_up_to_date(self.products.maker_of(it)))).then_some(LEFT_OVER)
            }
            Found::File(_) => None,
            Found::Link(_) if product.is_some() => None,
            _ => Some("is in its way"),
        }
    }

    /// A task that finds its own product of other inputs might use it as it is, unless it has been seen to replace one.
    fn is_fresh(&self, name: &str, task: &str) -> bool {
        let Some(product) = self.products.left_out(name) else { return false };
        if product.presence == crate::trace::Presence::Directory {
            return self.all_within(name, |name| self.is_fresh(name, task));
        }
        let maker = self.products.maker_of(product);
        maker.task != task || product.has_replaced || self.still_holds(maker, self.products)
    }

    /// Whether the maker would find in the checkout what it found then. It is one of those of `products`.
    pub fn still_holds(&self, maker: &Maker, products: &Products) -> bool {
        remembered(&self.known.makers, std::ptr::from_ref(maker).addr(), || {
            let Some(inputs) = products.inputs_of(maker) else { return false };
            let mut near = inputs.filter(|input| input.is_relative() && !input.kind.is_of_a_product());
            self.settings.is_none_or(|settings| settings == maker.settings)
                && near.all(|input| self.state_of(input).as_ref() == Some(&input.state))
        })
    }
}
