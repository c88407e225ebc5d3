//! The working directory and the variables with which a task starts.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::{fs, io};

pub struct Environment {
    pub dir: PathBuf,
    variables: BTreeMap<OsString, OsString>,
}

impl Environment {
    /// This process's, and then `more`.
    pub fn with(more: impl IntoIterator<Item = (OsString, OsString)>) -> Self {
        Self { dir: std::env::current_dir().unwrap_or_default(), variables: std::env::vars_os().chain(more).collect() }
    }

    pub fn of_process(pid: u32) -> io::Result<Self> {
        let entries = fs::read(format!("/proc/{pid}/environ"))?;
        let variable = |entry: &[u8]| {
            let (name, value) = entry.split_at(entry.iter().position(|&byte| byte == b'=')?);
            Some((OsStr::from_bytes(name).to_owned(), OsStr::from_bytes(&value[1..]).to_owned()))
        };
        let variables = entries.split(|&byte| byte == 0).filter_map(variable).collect();
        Ok(Self { dir: fs::read_link(format!("/proc/{pid}/cwd"))?, variables })
    }

    pub fn get(&self, name: &str) -> Option<&OsStr> {
        self.variables.get(OsStr::new(name)).map(OsString::as_os_str)
    }

    pub fn variables(&self) -> impl Iterator<Item = (&OsString, &OsString)> {
        self.variables.iter()
    }
}
