//! The command that a runner's arguments are appended to.

use std::ffi::OsString;
use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::path::Path;
use std::process::Stdio;
use std::time::{Duration, Instant};

use common::exchange::Exchange;
use common::{Error, Exit, IoContext, Result, escape, secrets, shell, text, units};
use plan::config::{Recipe, Source};
use plan::inventory::LARGEST_FILE;
use sys::child::Spec;

use crate::watching::Watching;
use results::ledger::describe;

/// Of each stream of a listing that has failed.
const SHOWN_BYTES: u64 = 64 << 10;

#[derive(Clone, Debug)]
pub enum Program {
    /// The runner's own.
    Usual(&'static [&'static str]),
    /// After `--`.
    Words(Vec<OsString>),
    /// `command`.
    Shell(String),
}

impl Program {
    /// `usual` is the runner's own program, and `words` are those after `--`.
    pub fn of(recipe: &Recipe, usual: &'static [&'static str], words: &[OsString]) -> Result<Self> {
        let command = recipe.source.command.iter().filter(|_| words.is_empty());
        command.chain(&recipe.step).chain(&recipe.after).try_for_each(|text| shell::check(text))?;
        match (&recipe.step, Self::of_source(&recipe.source, usual)) {
            (Some(step), _) => Ok(Self::Shell(step.clone())),
            _ if !words.is_empty() => Ok(Self::Words(words.to_vec())),
            (None, Self::Usual([])) => {
                Err(Error::usage(format!("nothing says how to run the tests of {}", recipe.name))
                    .hint("add `-- COMMAND...`, or plan with a runner or a `command`"))
            }
            (None, program) => Ok(program),
        }
    }

    pub fn of_source(source: &Source, usual: &'static [&'static str]) -> Self {
        source.command.clone().map_or(Self::Usual(usual), Self::Shell)
    }

    /// As shell text that may be stored, if it was given after `--`.
    pub fn given(&self) -> Option<String> {
        let Self::Words(words) = self else { return None };
        Some(secrets::here().command(words))
    }

    /// How a runner that is written in Python is watched. Any other program than Python itself may lead into a container.
    pub fn watching_of_python(&self) -> Watching {
        let is_plain = |text: &&str| text.chars().all(|it| it.is_alphanumeric() || " _-+.,:=/".contains(it));
        let first = match self {
            Self::Usual(_) => return Watching::WholeCalls,
            Self::Words(words) => words.first().and_then(|word| word.to_str()),
            Self::Shell(text) => Some(text.trim()).filter(is_plain).and_then(|text| text.split(' ').next()),
        };
        let name = first.and_then(|path| path.rsplit('/').next()).unwrap_or_default();
        match name.trim_end_matches(|it: char| it.is_ascii_digit() || ".-".contains(it)) {
            "python" | "pytest" | "py.test" => Watching::WholeCalls,
            _ => Watching::Inside,
        }
    }

    pub fn with(&self, args: &[OsString]) -> Spec {
        let spec = match self {
            Self::Usual(words) => Spec::of_words(words),
            Self::Words(words) => Spec::of_words(words),
            Self::Shell(text) if args.is_empty() => Some(shell::strict(text)),
            Self::Shell(text) => Some(shell::strict(&format!("{} \"$@\"", text.trim_end())).arg("sh")),
        };
        spec.expect("Program::of refuses a program with no words").args(args)
    }
}

/// Runs a command that lists tests, and gives what it printed. Its diagnostics are shown only if it fails, which is any
/// status but 0 and those in `also_fine`.
pub fn listing(what: &str, spec: Spec, exchange: &Exchange, also_fine: &[u8]) -> Result<String> {
    let (out, err) = (exchange.path("stdout"), exchange.path("stderr"));
    let create = |path: &Path| File::create(path).on("create", path);
    let program = spec.program().to_owned();
    let spawned = spec.stdin(Stdio::null()).stdout(create(&out)?).stderr(create(&err)?).spawn();
    let missing = |why| Error::spawn(program, why).with_exit(Exit::Unavailable).hint("install it, or set `command`");
    let mut child = spawned.map_err(missing)?;
    let mut progress = common::progress::Progress::items(format!("seconds that {what} has taken"), None);
    let mut next_word = Instant::now();
    let exit = loop {
        let status = child.wait_for(Duration::from_millis(50));
        if exchange.largest_file() > LARGEST_FILE {
            let message = format!("{what} has written more than the limit of {}", units::show_size(LARGEST_FILE));
            child.kill();
            return Err(Error::bad_input(message).hint("it should give only the tests, one on a line"));
        }
        match status {
            Some(status) => break Exit::from(status),
            None if next_word.elapsed().as_secs() > 0 => {
                next_word = Instant::now();
                progress.add(1);
            }
            None => {}
        }
    };
    if let Some(signal) = sys::signal::received() {
        return Err(Error::new(Exit::Signal(signal), format!("{what} was interrupted")));
    }
    // A banner may be in any encoding.
    let end_of = |path: &Path, most: u64| {
        let (mut file, mut bytes) = (File::open(path)?, Vec::new());
        file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(most)))?;
        file.read_to_end(&mut bytes).map(|_| String::from_utf8_lossy(&bytes).into_owned())
    };
    if exit == Exit::Done || also_fine.contains(&exit.code()) {
        return text::read("the listing", &out, LARGEST_FILE).or_else(|_| end_of(&out, LARGEST_FILE).on("read", &out));
    }
    let said = end_of(&out, SHOWN_BYTES).on("read", &out)? + &end_of(&err, SHOWN_BYTES).on("read", &err)?;
    let lines: Vec<&str> = said.lines().collect();
    let last = common::output::some(&lines[lines.len().saturating_sub(60)..], 60);
    Err(Error::bad_input(format!(
        "{what} {}, so there is no plan{}{last}",
        describe(exit),
        if last.is_empty() { "" } else { ":" }
    )))
}

/// Ids as words of shell text, none of which can be taken for an option.
pub fn as_arguments(ids: &[&str]) -> String {
    let word =
        |id: &&str| escape::shell(&if id.starts_with('-') { format!("./{id}") } else { (*id).to_owned() }).into_owned();
    ids.iter().map(word).collect::<Vec<_>>().join(" ")
}
