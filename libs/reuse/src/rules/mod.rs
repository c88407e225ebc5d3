//! From traces to inputs. Pure, but for what it asks of a [`Checkout`].
//!
//! What a task found is an input, as it found it. The exceptions are products, which differ between a fresh checkout and a
//! kept one, and from run to run:
//!
//! - A path that it found absent and then made, or a product that it replaced unread, may be absent or a product.
//! - A product of its own stage that it used stands for the inputs of its maker. If those are no longer as they were, it
//!   counts by its content, and they as they are now.
//! - A listing leaves products out.
//!
//! A task that is remembered must also leave what a run would, so its own earlier products stand for nothing.

mod made;
mod traces;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::rc::Rc;

use results::journal::NotReused;

pub use self::made::Made;
use self::traces::ItemId;
pub use self::traces::{PartId, Traces, WatchId};
use crate::input::{ABSENT, ANY_MAKER, DIRECTORY, FILE, Input, Kind, digest_of};
use crate::machine::Places;
use crate::products::{Maker, Product, Products};
use crate::records::{InputId, SetId, Table};
use crate::trace::{Item, Need, Owner, Presence, Unseen};

/// Over all tasks of a run. Where each uses the product of the one before, they grow with the square of their number.
const MOST_INHERITED: usize = 20_000_000;

/// The checkout after the run.
pub trait Checkout {
    fn is_product(&self, name: &str) -> bool;

    /// Whether a maker of an earlier run would find its inputs as they were, in a run with these settings.
    fn still_holds(&self, maker: &Maker, settings: &str) -> bool;

    fn state_of(&self, input: &Input) -> Option<String>;

    /// Whether a task that was not watched may have written it.
    fn is_of_unwatched(&self, input: &Input) -> bool;
}

type Inputs = Result<Rc<Vec<InputId>>, NotReused>;

pub struct Rules<'a> {
    pub traces: &'a Traces,
    pub made: &'a Made<'a>,
    /// From before the run.
    pub earlier: &'a Products,
    pub stage: &'a str,
    /// As [`crate::records::Subject::state`].
    pub tasks: &'a BTreeMap<String, String>,
    pub checkout: &'a dyn Checkout,
    pub table: &'a mut Table,
    pub known: Known,
}

#[derive(Default)]
pub struct Known {
    as_found: HashMap<ItemId, InputId>,
    /// `None` while they are being worked out.
    of_parts: HashMap<PartId, Option<Inputs>>,
    sets_of_parts: HashMap<PartId, Result<Vec<SetId>, NotReused>>,
    inherited: usize,
}

/// The part whose items are being turned into inputs.
struct Reader<'a> {
    part: PartId,
    task: &'a str,
    /// The names that it has changed, each with whether wholly.
    changed: HashMap<&'a str, bool>,
    /// Of a remembered task: the directories that come back with what it has left in them.
    filled: HashSet<&'a str>,
    inputs: Vec<InputId>,
}

fn unseen(what: impl Into<String>) -> NotReused {
    Unseen::Other(what.into()).explained()
}

impl<'a> Rules<'a> {
    /// For [`crate::records::Trial::seen`], of the last try of the test `id`.
    pub fn seen_by(&mut self, id: &str) -> Result<Vec<SetId>, NotReused> {
        let (parts, is_whole) = self.traces.parts_of(id);
        let sets = self.sets_of_all(&parts)?;
        if is_whole { Ok(sets) } else { Err(unseen("was not watched to its end")) }
    }

    /// For [`Maker::seen`].
    pub fn seen_by_maker(&mut self, part: PartId) -> Option<Vec<SetId>> {
        let of_all = &self.traces.watch(self.traces.parts[part].watch).of_all;
        self.sets_of_all(&[of_all, &[part][..]].concat()).ok().filter(|_| !of_all.is_empty())
    }

    fn sets_of_all(&mut self, parts: &[PartId]) -> Result<Vec<SetId>, NotReused> {
        let mut all = Vec::new();
        for &part in parts {
            all.extend(self.sets_of(part)?);
            if let (Owner::Task { .. }, Some(earlier)) =
                (self.traces.parts[part].owner, self.traces.parts[part].earlier)
            {
                all.extend(self.sets_of(earlier)?);
            }
        }
        all.sort_unstable();
        all.dedup();
        Ok(all)
    }

    /// A worker's part is one set, which extends that of its earlier parts.
    fn sets_of(&mut self, part: PartId) -> Result<Vec<SetId>, NotReused> {
        let parts = &self.traces.parts;
        let earlier = |&part: &PartId| parts[part].earlier.filter(|_| matches!(parts[part].owner, Owner::Worker(_)));
        let new =
            std::iter::successors(Some(part), earlier).take_while(|it| !self.known.sets_of_parts.contains_key(it));
        for part in Vec::from_iter(new).into_iter().rev() {
            let sets = self.inputs_of(part).and_then(|inputs| match parts[part].owner {
                Owner::Worker(_) => {
                    let before = earlier(&part).map(|it| self.known.sets_of_parts[&it].clone()).transpose()?;
                    Ok(vec![self.table.extend(before.map(|sets| sets[0]), inputs.to_vec())])
                }
                _ => Ok(self.table.add_in_pieces(inputs.to_vec())),
            });
            self.known.sets_of_parts.insert(part, sets);
        }
        self.known.sets_of_parts[&part].clone()
    }

    fn inputs_of(&mut self, part: PartId) -> Inputs {
        if let Some(known) = self.known.of_parts.get(&part) {
            return known.clone().unwrap_or_else(|| Err(unseen("and another task use each other's products")));
        }
        self.known.of_parts.insert(part, None);
        let traces = self.traces;
        let change = |item: &'a Item| {
            if let Item::Changed { name, is_whole, .. } = item { Some((&**name, *is_whole)) } else { None }
        };
        let changed = traces.items_of(part).filter_map(change).collect();
        let left = traces.items_of(part).filter_map(|item| match item {
            Item::Changed { name, after, .. } if self.earlier.is_remembering && *after != Presence::Absent => {
                Some(name)
            }
            _ => None,
        });
        let filled = left.flat_map(|name| name.match_indices('/').map(|(at, _)| &name[..at])).collect();
        let mut reader = Reader { part, task: traces.task_of(part), changed, filled, inputs: Vec::new() };
        let read = traces.parts[part].items.iter().try_for_each(|&item| self.read(item, &mut reader));
        reader.inputs.sort_unstable();
        reader.inputs.dedup();
        let inputs = read.map(|()| Rc::new(reader.inputs));
        self.known.of_parts.insert(part, Some(inputs.clone()));
        inputs
    }

    fn read(&mut self, id: ItemId, reader: &mut Reader<'a>) -> Result<(), NotReused> {
        let traces = self.traces;
        match traces.item(id) {
            Item::Unseen(unseen) => return Err(unseen.explained()),
            Item::Changed { name, before, after: Presence::Other(_), is_whole: true, .. } => {
                let room = Input::new(Kind::Room, name, reader.task);
                if room.is_relative() && *before != Presence::Directory && !self.earlier.is_remembering {
                    reader.inputs.push(self.table.id_of(room));
                }
            }
            // A run would remove whatever is there, and a hit would not.
            Item::Changed { name, before: Presence::Absent, after: Presence::Absent, .. } => {
                let absence = Input::new(Kind::Type, name, ABSENT);
                if absence.is_relative() && self.earlier.is_remembering {
                    reader.inputs.push(self.table.id_of(absence));
                }
            }
            Item::Changed { .. } => {}
            Item::Listed { name, entries, passing } => {
                let is_left_out = |entry: &&String| {
                    let name = Places::name_of_entry(name, entry);
                    self.made.new.contains_key(&*name) || self.checkout.is_product(&name)
                };
                if let Some(entry) = passing.iter().find(|entry| !is_left_out(entry)) {
                    return Err(Unseen::ChangedMeanwhile(Places::name_of_entry(name, entry)).explained());
                }
                let names =
                    entries.iter().filter(|_| self.earlier.is_remembering).map(|it| Places::name_of_entry(name, it));
                for name in Vec::from_iter(names.filter(|name| self.is_own_leftover(name, reader))) {
                    let input = Input::new(Kind::Type, name, "");
                    let state = self.checkout.state_of(&input).unwrap_or_default();
                    reader.inputs.push(self.table.id_of(Input { state, ..input }));
                }
                let listing =
                    || Input::new(Kind::Listing, name, digest_of(entries.iter().filter(|it| !is_left_out(it))));
                reader.inputs.push(*self.known.as_found.entry(id).or_insert_with(|| self.table.id_of(listing())));
            }
            Item::Found { input, need: Need::Room, .. } if self.needs_only_a_directory(input, reader) => {}
            Item::Found { input, stamp, need, .. } if self.only_replaces(input, *stamp, *need, reader) => {
                reader.inputs.push(self.table.id_of(Input::new(Kind::Type, &input.name, FILE)));
            }
            Item::Found { input, stamp, need, variables, would_make } => {
                let stand_in = match stamp {
                    // What it would have read there might decide what it leaves.
                    None if self.earlier.is_remembering && *need == Need::Read && input.state == ABSENT => None,
                    None => self.stand_in_for_path(input, *would_make, reader),
                    Some(stamp) => {
                        self.stand_in_for_file(input, Presence::Other(*stamp), *need == Need::Read, reader)?
                    }
                };
                if let Some(maker) = stand_in {
                    reader.inputs.push(self.table.id_of(Input::new(Kind::Product, &input.name, maker)));
                } else if self.checkout.is_of_unwatched(input) {
                    return Err(Unseen::ChangedMeanwhile(input.name.clone()).explained());
                } else {
                    reader
                        .inputs
                        .push(*self.known.as_found.entry(id).or_insert_with(|| self.table.id_of(input.clone())));
                }
                let settings = traces.watch(traces.parts[reader.part].watch).settings.iter();
                let named = settings.flat_map(|it| variables.iter().map(|name| it.variables.input(name)));
                reader.inputs.extend(named.map(|variable| self.table.id_of(variable)));
            }
        }
        Ok(())
    }

    /// Of a remembered task that has made a directory without asking whether there is one, as `mkdir -p` does.
    fn needs_only_a_directory(&self, input: &Input, reader: &Reader) -> bool {
        let is_made = reader.changed.contains_key(&*input.name);
        self.earlier.is_remembering && is_made && self.made.versions.contains_key(&(&input.name, Presence::Directory))
    }

    /// Of a remembered task that has looked at a file which is no product, and replaced it unread.
    fn only_replaces(&self, input: &Input, stamp: Option<u64>, need: Need, reader: &Reader) -> bool {
        let (name, presence) = (&*input.name, stamp.map(Presence::Other));
        let is_a_product = self.earlier.left_out(name).is_some_and(|it| Some(it.presence) == presence)
            || presence.is_some_and(|presence| self.made.versions.contains_key(&(name, presence)));
        let is_replaced = input.kind == Kind::Content && need < Need::Read && reader.changed.get(name) == Some(&true);
        self.earlier.is_remembering && is_replaced && !is_a_product
    }

    /// Whether an earlier run of the same task has made it, and this one has left it alone. A hit would not put it back.
    fn is_own_leftover(&self, name: &str, reader: &Reader) -> bool {
        let maker = self.earlier.left_out(name).map(|product| self.earlier.maker_of(product));
        maker.is_some_and(|it| it.stage == self.stage && (it.task == reader.task || it.task.is_empty()))
            && !self.made.new.contains_key(name)
    }

    /// Of what was absent or a directory: the state of the [`Kind::Product`] that takes its place, if one does.
    fn stand_in_for_path(&self, input: &Input, would_make: bool, reader: &Reader<'a>) -> Option<&'a str> {
        let (name, part) = (&*input.name, &self.traces.parts[reader.part]);
        let is_made_beside = reader.task.is_empty() && self.made.new.get(name) == Some(&part.watch);
        let is_a_directory = self.made.versions.contains_key(&(name, Presence::Directory));
        match &*input.state {
            ABSENT if reader.changed.contains_key(name) || is_made_beside => Some(reader.task),
            ABSENT if is_a_directory && self.checkout.is_product(name) => Some(ANY_MAKER),
            DIRECTORY if !would_make && self.is_a_leftover(name, reader) => None,
            DIRECTORY if self.would_not_come_back(name, would_make, reader) => None,
            DIRECTORY if self.checkout.is_product(name) => Some(ANY_MAKER),
            DIRECTORY
                if self.made.new.contains_key(name) && self.checkout.state_of(input).as_deref() == Some(ABSENT) =>
            {
                Some(ANY_MAKER)
            }
            _ => None,
        }
    }

    /// Whether a remembered task might have made the directory in a fresh checkout, where a hit would not.
    fn would_not_come_back(&self, name: &str, would_make: bool, reader: &Reader) -> bool {
        let comes_back = reader.filled.contains(name) || self.made.new.contains_key(name);
        self.earlier.is_remembering && !comes_back && (would_make || self.is_own_leftover(name, reader))
    }

    /// Whether the directory is from an earlier run, and nothing says that a fresh checkout would still get it.
    fn is_a_leftover(&self, name: &str, reader: &Reader) -> bool {
        let Some(product) = self.earlier.files.get(name).filter(|_| !self.made.new.contains_key(name)) else {
            return false;
        };
        let maker = self.earlier.maker_of(product);
        let is_of_another = maker.task != reader.task && self.tasks.contains_key(&maker.task);
        !is_of_another && !self.still_holds(maker, reader)
    }

    fn still_holds(&self, maker: &Maker, reader: &Reader) -> bool {
        let settings = self.traces.watch(self.traces.parts[reader.part].watch).settings.as_ref();
        settings.is_some_and(|it| self.checkout.still_holds(maker, &it.digest))
    }

    /// As [`Rules::stand_in_for_path`], of a file or a link. It adds to the reader what the product's maker depended on.
    fn stand_in_for_file(
        &mut self,
        input: &'a Input,
        presence: Presence,
        is_read: bool,
        reader: &mut Reader<'a>,
    ) -> Result<Option<&'a str>, NotReused> {
        let (name, made, earlier) = (&*input.name, self.made, self.earlier);
        let is_unused = input.state == FILE || (!is_read && reader.changed.get(name) == Some(&true));
        let can_stand = |product: &Product| product.is_new && product.is_whole;
        if let Some(product) = made.versions.get(&(name, presence)).filter(|it| it.maker != reader.part) {
            if is_unused && product.is_new {
                return Ok(Some(ANY_MAKER));
            }
            let task = self.traces.task_of(product.maker);
            let inherited = self.inputs_of_maker(product.maker, reader.part).map_err(|reason| NotReused {
                why: format!("it uses {name}, whose maker is not recorded: {}", reason.why),
                ..reason
            })?;
            self.inherit(inherited, task, reader)?;
            return Ok(can_stand(product).then_some(task));
        }
        let Some(product) = earlier.files.get(name).filter(|it| it.presence == presence) else { return Ok(None) };
        let maker = earlier.maker_of(product);
        if earlier.is_remembering && self.is_own_leftover(name, reader) {
            return Ok(None);
        }
        if is_unused && earlier.left_out(name).is_some() {
            return Ok(Some(ANY_MAKER));
        }
        let (true, inputs) = (maker.stage == self.stage, earlier.inputs_of(maker)) else { return Ok(None) };
        let Some(inputs) = inputs else {
            // It runs in every build, and may write it anew after our check.
            let is_another = maker.task != reader.task && self.tasks.contains_key(&maker.task);
            return if is_another {
                Err(unseen(format!("uses {name}, whose maker is not recorded")))
            } else {
                Ok(None)
            };
        };
        let stands = can_stand(product)
            && !(earlier.is_remembering && reader.changed.contains_key(name))
            && (maker.task.is_empty() || self.tasks.get(&maker.task) == Some(&maker.state_of_task))
            && self.still_holds(maker, reader);
        let checkout = self.checkout;
        let as_it_is = |input: &Input| {
            let is_a_source = input.is_relative() && !input.kind.is_of_a_product() && !checkout.is_product(&input.name);
            Some(Input { state: is_a_source.then(|| checkout.state_of(input))??, ..input.clone() })
        };
        let inputs: Vec<Input> = if stands { inputs.cloned().collect() } else { inputs.filter_map(as_it_is).collect() };
        let inherited = inputs.into_iter().map(|input| self.table.id_of(input)).collect();
        self.inherit(inherited, if stands { &maker.task } else { "" }, reader)?;
        Ok(stands.then_some(&maker.task))
    }

    /// Without what all tasks of the `reader`'s own command have anyway.
    fn inputs_of_maker(&mut self, maker: PartId, reader: PartId) -> Result<Vec<InputId>, NotReused> {
        let traces = self.traces;
        let of_all = &traces.watch(traces.parts[maker].watch).of_all;
        if of_all.is_empty() {
            return Err(unseen("was not watched to its end"));
        }
        let chain = std::iter::successors(Some(maker), |&part| traces.parts[part].earlier);
        let is_shared =
            |part: &PartId| traces.parts[*part].watch == traces.parts[reader].watch && of_all.contains(part);
        let mut all = HashSet::new();
        for part in chain.chain(of_all.iter().copied()).filter(|part| !is_shared(part) && *part != reader) {
            all.extend(self.inputs_of(part)?.iter());
        }
        Ok(all.into_iter().collect())
    }

    fn inherit(&mut self, inputs: Vec<InputId>, maker: &str, reader: &mut Reader) -> Result<(), NotReused> {
        self.known.inherited += inputs.len();
        if self.known.inherited > MOST_INHERITED {
            return Err(unseen("is one of too many tasks that use each other's products"));
        }
        reader.inputs.extend(inputs);
        let state = self.tasks.get(maker).filter(|_| maker != reader.task);
        reader.inputs.extend(state.map(|state| self.table.id_of(Input::new(Kind::Task, maker, state))));
        Ok(())
    }
}
