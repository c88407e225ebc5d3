//! A scratch directory, the real programs on PATH, and checks that print everything when they fail.

pub mod builds;
mod gtest;
mod machine;
mod process;
pub mod reproduce;
pub mod slurm_daemons;
pub mod terminal;
pub mod vunit;

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

pub use process::{Ran, Running, is_alive, send_signal};

/// How long any event may take. It only bounds a failing test, so it is generous.
pub const DEADLINE: Duration = Duration::from_secs(180);

/// Waits for an event, and fails the test with `what` if it does not come.
#[track_caller]
pub fn wait_until(what: &str, mut happened: impl FnMut() -> bool) {
    let start = Instant::now();
    while !happened() {
        assert!(start.elapsed() < DEADLINE, "gave up waiting until {what}");
        std::thread::sleep((start.elapsed() / 10).clamp(Duration::from_millis(1), Duration::from_millis(50)));
    }
}

/// The checkout.
pub fn project() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

/// The directory of the programs under test.
pub fn programs() -> PathBuf {
    std::env::current_exe().unwrap().ancestors().nth(2).unwrap().to_owned()
}

/// Says loudly that a test cannot run, and fails it in CI.
pub fn missing(what: &str) {
    assert!(std::env::var_os("CI").is_none(), "{what} is missing");
    say_not_tested(what);
}

fn say_not_tested(what: &str) {
    // Straight to stderr, past the test runner's capture.
    let _ = std::io::Write::write_all(&mut std::io::stderr(), format!("\nNOT TESTED: {what} is missing\n").as_bytes());
}

/// A directory below `SHARDYARD_DATA`, which holds other projects' timings and reports. A clone lacks them.
pub fn data(name: &str) -> Option<PathBuf> {
    let dir = std::env::var_os("SHARDYARD_DATA").map(|data| Path::new(&data).join(name)).filter(|dir| dir.is_dir());
    if dir.is_none() {
        say_not_tested(&format!("$SHARDYARD_DATA/{name}"));
    }
    dir
}

/// The Python that `scripts/test` names in `variable`; see [`missing`] if there is none.
pub fn python(variable: &str) -> Option<String> {
    std::env::var(variable).inspect_err(|_| missing(variable)).ok()
}

/// Tools, and the others that each calls, which installing it does not bring along.
const CALLS: [(&str, &[&str]); 1] = [("gitlab-ci-local", &["node", "rsync"])];

/// Whether `tool` is on PATH, with all that it calls; see [`missing`] if not. Use as `if !have("podman") { return; }`.
/// A test needs this for every tool that the README does not name as needed.
pub fn have(tool: &str) -> bool {
    let found = std::env::split_paths(&std::env::var_os("PATH").unwrap()).any(|dir| dir.join(tool).is_file());
    if !found {
        missing(tool);
    }
    found && CALLS.iter().filter(|(caller, _)| *caller == tool).flat_map(|(_, called)| *called).all(|it| have(it))
}

/// A small seeded generator, so that a failing round can be run again.
pub struct Random(pub u64);

impl Random {
    pub fn below(&mut self, limit: u64) -> u64 {
        self.0 = self.0.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (self.0 >> 33) % limit
    }
}

/// A working directory with `root/` (the `SHARDYARD_ROOT`), `home/`, and `bin/` first on PATH. Commands see no CI
/// system and none of the developer's settings.
pub struct Sandbox {
    dir: tempfile::TempDir,
    variables: Vec<(String, String)>,
    /// The words before every command.
    launcher: Vec<String>,
}

impl Sandbox {
    pub fn new() -> Self {
        let dir = tempfile::Builder::new().prefix("shardyard-").tempdir().unwrap();
        let ci = Self { dir, variables: Vec::new(), launcher: Vec::new() };
        fs::set_permissions(ci.dir(), fs::Permissions::from_mode(0o755)).unwrap();
        for name in ["root", "home", "bin"] {
            fs::create_dir(ci.path(name)).unwrap();
        }
        let path = format!("{}:{}:{}", ci.path("bin").display(), programs().display(), std::env::var("PATH").unwrap());
        let (root, home) = (ci.path("root"), ci.path("home"));
        ci.with("PATH", &path).with("SHARDYARD_ROOT", root.to_str().unwrap()).with("HOME", home.to_str().unwrap())
    }

    /// Sets a variable for every later command. An empty value unsets it.
    pub fn with(mut self, name: &str, value: &str) -> Self {
        self.variables.retain(|(known, _)| known != name);
        self.variables.extend((!value.is_empty()).then(|| (name.to_owned(), value.to_owned())));
        self
    }

    /// Every later command has only the network of this process.
    pub fn in_network_of(self, pid: u32) -> Self {
        Self { launcher: vec!["nsenter".to_owned(), format!("--net=/proc/{pid}/ns/net")], ..self }
    }

    /// Joins the build `build` of the job `job`.
    pub fn in_build(self, job: &str, build: &str) -> Self {
        self.with("SHARDYARD_JOB", job).with("SHARDYARD_BUILD", build)
    }

    pub fn var(&self, name: &str) -> &str {
        self.variables.iter().find(|(known, _)| known == name).map_or("", |(_, value)| value)
    }

    pub fn dir(&self) -> &Path {
        self.dir.path()
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.dir().join(name)
    }

    pub fn exists(&self, name: &str) -> bool {
        self.path(name).symlink_metadata().is_ok()
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content).unwrap();
    }

    /// Writes an executable shell script.
    pub fn script(&self, name: &str, body: &str) {
        // A shell makes the copy that is run. Another test's fork could inherit our descriptor, and give ETXTBSY.
        self.write(&format!("{name}.text"), format!("#!/bin/sh\n{body}\n"));
        self.run(&["sh", "-c", r#"install -m 755 "$0.text" "$0" && rm "$0.text""#, name]).succeeds();
    }

    /// Puts the pytest and coverage of the Python in `variable` on PATH, with xdist and no other plug-in.
    pub fn with_pytest(self, variable: &str) -> Option<Self> {
        let python = python(variable)?;
        self.script("bin/pytest", &format!(r#"exec '{python}' -m pytest "$@""#));
        self.script("bin/coverage", &format!(r#"PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 exec '{python}' -m coverage "$@""#));
        Some(self.with("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1").with("PYTEST_PLUGINS", "xdist.plugin"))
    }

    #[track_caller]
    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap_or_else(|why| panic!("cannot read {name}: {why}"))
    }

    /// The lines of a file; none if it is not there.
    pub fn lines(&self, name: &str) -> Vec<String> {
        fs::read_to_string(self.path(name)).unwrap_or_default().lines().map(str::to_owned).collect()
    }

    #[track_caller]
    pub fn wait_for(&self, name: &str) {
        wait_until(&format!("{name} exists"), || self.exists(name));
    }

    pub fn command(&self, words: &[&str]) -> Command {
        let words: Vec<&str> = self.launcher.iter().map(String::as_str).chain(words.iter().copied()).collect();
        let mut command = Command::new(words[0]);
        command.args(&words[1..]).current_dir(self.dir()).env_clear().env("LANG", "C.UTF-8");
        command.envs(self.variables.iter().map(|(name, value)| (name, value)));
        command
    }

    pub fn run(&self, words: &[&str]) -> Ran {
        self.start(words).wait()
    }

    /// The command ignores no signal, even if the tests were started under `nohup` or in a shell's background.
    pub fn start(&self, words: &[&str]) -> Running {
        Running::start(self.command(&[&["env", "--default-signal", "--"], words].concat()))
    }

    /// Runs shell text, which stops at its first failing command.
    pub fn sh(&self, text: &str) -> Ran {
        self.start_sh(text).wait()
    }

    /// Starts shell text. Write `exec` before a program whose own process is to get a signal.
    pub fn start_sh(&self, text: &str) -> Running {
        self.start(&["sh", "-ec", text])
    }
}
