//! What a watched command is measured against, and the files beside its trace that say so.

use std::io;
use std::path::{Path, PathBuf};

use plan::rules::Ignore;
use serde::{Deserialize, Serialize};

use crate::machine::streams::Streams;
use crate::machine::{Contents, Environment, Places};

/// The names of files beside the trace.
pub const ORDERS: &str = "watch.json";
/// If it is there, it stands for the host's memory of digests.
pub const DIGESTS: &str = "digests";

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Orders {
    pub ignore: Ignore,
    /// A child of ctest that executes one of these is the task of that number.
    pub commands: Vec<Vec<String>>,
    /// Set if what it leaves is to be put back: the directories outside the checkout that may hold its outputs.
    pub outputs: Option<Vec<PathBuf>>,
    /// It is a step or a lone command, which gets its caller's standard input and other descriptors.
    pub has_our_streams: bool,
}

/// The `$SHARDYARD_DEPS` of the command whose trace this is. A worker adds `-N` for its task N, and then `-shared` for
/// what serves later tasks too.
pub fn deps_of(trace: &Path) -> PathBuf {
    trace.with_extension("deps")
}

pub struct Surroundings {
    pub environment: Environment,
    pub places: Places,
    pub contents: Contents,
    pub streams: Streams,
    /// `None` for a job.
    pub orders: Option<Orders>,
}

impl Surroundings {
    pub fn of(process: u32, trace: &Path) -> io::Result<Self> {
        let orders = sys::dir::read_fresh(&trace.with_file_name(ORDERS))?;
        let orders: Option<Orders> = orders.map(|bytes| serde_json::from_slice(&bytes)).transpose()?;
        let environment = Environment::of_process(process)?;
        let places = Places::new(&environment, orders.as_ref().map_or(&[], |it| &it.ignore.paths));
        let digests = Some(trace.with_file_name(DIGESTS)).filter(|file| file.exists());
        let contents = if digests.is_some() { Contents::new(digests) } else { Contents::of_this_host() };
        let in_proc = PathBuf::from(format!("/proc/{process}"));
        let streams = match orders.as_ref().map(|it| it.has_our_streams) {
            Some(true) => Streams::of(&in_proc, &environment),
            Some(false) => Streams::default(),
            None => Streams::only_input(&in_proc),
        };
        Ok(Self { environment, places, contents, streams, orders })
    }

    /// Whether what the command leaves at `path` may have to be put back. A job's watcher cannot know.
    pub fn may_put_back(&self, path: &Path) -> bool {
        let outputs = self.orders.as_ref().map_or(Some(&[][..]), |it| it.outputs.as_deref());
        outputs.is_some_and(|outputs| self.places.may_hold_output(path, outputs))
    }
}
