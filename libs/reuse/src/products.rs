//! What watched tasks have left in a checkout, and from which inputs. Each host remembers it for each of its checkouts,
//! beside its digests. To lose it costs only misses.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use common::versioned::{self, Format};
use common::{IoContext, Result};
use serde::{Deserialize, Serialize};
use store::record;
use sys::atomic::{self, Access, Draft};

use crate::input::{Input, digest_of};
use crate::machine::{Found, Places, memory_dir};
use crate::records::{Copied, SetId, Table};
use crate::trace::Presence;

const PREFIX: &str = "products-";
/// The memory of a checkout goes when no task has run there for this long.
const KEPT_FOR: Duration = Duration::from_secs(60 * 86_400);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Product {
    pub presence: Presence,
    /// Its place in [`Products::makers`].
    pub maker: usize,
    /// It was absent before a watched task wrote it, so it is none of the user's files.
    pub is_new: bool,
    /// Its maker wrote all of it.
    pub is_whole: bool,
    /// Its maker found an earlier product there, and replaced that unread.
    pub has_replaced: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Maker {
    pub stage: String,
    /// Empty for what serves several tasks, such as a session's fixture.
    pub task: String,
    /// As [`crate::records::Subject::state`].
    pub state_of_task: String,
    /// A digest of the stage's keys and of the settings of its run.
    pub settings: String,
    /// `None` if it could not be recorded.
    pub seen: Option<Vec<SetId>>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Products {
    pub table: Table,
    pub makers: Vec<Maker>,
    /// By name.
    pub files: BTreeMap<String, Product>,
    /// The stages that the present one comes after. What they hand over counts as the user's own files do.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub needs: BTreeSet<String>,
    #[serde(default)]
    pub users: Users,
    /// What the present tasks leave is put back, over any product.
    #[serde(default)]
    pub is_remembering: bool,
    /// Set for a lone command, to its name as a stage. The products of all others count as the user's own files do.
    #[serde(skip)]
    pub only_stage: Option<String>,
}

/// Who may use the products of the present stage, and so must find none of other inputs.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Users {
    pub has_later_stage: bool,
    /// The products that a later stage has been seen to read.
    pub wanted: BTreeSet<String>,
    /// The tasks whose products another of the stage has used.
    pub of_tasks: BTreeSet<String>,
}

impl Format for Products {
    const NAME: &'static str = "memory of products";
    const VERSION: u32 = 1;
}

fn file_of(places: &Places) -> Option<PathBuf> {
    let digest = digest_of([places.here().as_os_str().as_encoded_bytes()]);
    Some(memory_dir()?.join(format!("{PREFIX}{digest}.json")))
}

/// Each hit writes it, and should not wait for the disk. One that a crash has damaged counts as empty.
fn write_unflushed(file: &Path, bytes: &[u8]) -> io::Result<()> {
    let mut draft = Draft::new(sys::dir::parent(file), Access::Shared)?;
    draft.file().write_all(bytes)?;
    atomic::rename(draft.path(), file)
}

impl Products {
    pub fn load(places: &Places, needs: BTreeSet<String>) -> Self {
        Self { needs, ..file_of(places).map(|file| Self::read(&file)).unwrap_or_default() }
    }

    /// Another run in this checkout may have ended meanwhile.
    pub fn reload(&mut self, places: &Places) {
        let Self { table, makers, files, .. } = Self::load(places, BTreeSet::new());
        (self.table, self.makers, self.files) = (table, makers, files);
    }

    fn read(file: &Path) -> Self {
        record::read::<Self>(file).ok().flatten().filter(Self::is_sound).unwrap_or_default()
    }

    fn is_sound(&self) -> bool {
        self.table.is_sound()
            && self.makers.iter().flat_map(|it| it.seen.iter().flatten()).all(|&set| self.table.has(set))
            && self.files.values().all(|it| it.maker < self.makers.len())
    }

    /// The product of that name, if listings leave it out.
    pub fn left_out(&self, name: &str) -> Option<&Product> {
        let is_ours = |stage: &String| self.only_stage.as_ref().map_or(!self.needs.contains(stage), |it| it == stage);
        self.files.get(name).filter(|it| it.is_new && is_ours(&self.maker_of(it).stage))
    }

    pub fn may_be_used(&self, task: &str) -> bool {
        self.users.has_later_stage || self.users.of_tasks.contains(task)
    }

    pub fn maker_of(&self, product: &Product) -> &Maker {
        &self.makers[product.maker]
    }

    pub fn inputs_of<'a>(&'a self, maker: &'a Maker) -> Option<impl Iterator<Item = &'a Input>> {
        Some(self.table.inputs_of(maker.seen.as_ref()?))
    }

    /// Takes in those of `other` that `keeps` accepts, in place of any of the same name.
    pub fn merge(&mut self, other: &Self, keeps: impl Fn(&str, &Product) -> bool) {
        let (mut copied, mut makers) = (Copied::default(), HashMap::new());
        for (name, product) in other.files.iter().filter(|(name, product)| keeps(name, product)) {
            let maker = *makers.entry(product.maker).or_insert_with(|| {
                let maker = other.maker_of(product);
                let seen = maker.seen.as_ref().map(|sets| self.table.copy_all(&other.table, sets, &mut copied));
                self.makers.push(Maker { seen, ..maker.clone() });
                self.makers.len() - 1
            });
            self.files.insert(name.clone(), Product { maker, ..product.clone() });
        }
    }

    /// Adds these to the memory, and drops from it what is no longer as it was made.
    pub fn remember(&self, places: &Places) -> Result<()> {
        let Some(file) = file_of(places).filter(|_| !self.files.is_empty()) else { return Ok(()) };
        let dir = sys::dir::parent(&file);
        // Only this host writes here. Where there is no such lock, two at once may lose some.
        let _held = std::fs::File::open(dir).and_then(|dir| dir.lock().map(|()| dir));
        let is_there = |name: &str, product: &Product| {
            places.path_of(name).is_some_and(|path| Found::at(&path).presence() == product.presence)
        };
        let mut all = Self::default();
        all.merge(self, is_there);
        let new: BTreeSet<String> = all.files.keys().cloned().collect();
        all.merge(&Self::read(&file), |name, product| !new.contains(name) && is_there(name, product));
        write_unflushed(&file, &versioned::encode(&all)).on("write", &file)?;
        for name in sys::dir::list(dir).unwrap_or_default().iter().filter(|it| it.to_string_lossy().starts_with(PREFIX))
        {
            let age = dir.join(name).metadata().ok().and_then(|it| it.modified().ok()?.elapsed().ok());
            age.filter(|age| *age > KEPT_FOR).map(|_| std::fs::remove_file(dir.join(name)));
        }
        Ok(())
    }
}
