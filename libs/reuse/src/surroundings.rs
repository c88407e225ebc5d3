//! What a watched command is measured against, and the files beside its trace that say so.

use std::io;
use std::path::{Path, PathBuf};

use plan::rules::Ignore;
use serde::{Deserialize, Serialize};

use crate::machine::{Contents, Environment, Places};

/// The names of files beside the trace.
pub const ORDERS: &str = "watch.json";
/// If it is there, it stands for the host's memory of digests.
pub const DIGESTS: &str = "digests";

#[derive(Default, Serialize, Deserialize)]
pub struct Orders {
    pub ignore: Ignore,
    /// A child of ctest that executes one of these is the task of that number.
    pub commands: Vec<Vec<String>>,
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
        Ok(Self { environment, places, contents, orders })
    }
}
