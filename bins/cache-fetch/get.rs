//! `cache-fetch get`: DEST from the cache, or from its source.

use std::fs;
use std::io::{self, BufRead, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use argh::{ArgsInfo, FromArgs};
use common::cli::Tail;
use common::{Error, Exit, IoContext, Result, units};
use store::cache::locks::Patience;
use store::cache::obtain::{Goal, Obtained, obtain};
use store::cache::tiers::Tier;
use store::cache::{Key, Kind, Record};
use store::cache::{archive, tiers};
use sys::place::Staged;
use sys::readers::Readers;

use crate::download::Download;
use crate::key::KeyFiles;
use crate::{choose, command, key};

/// Copy a cached file or tree to DEST. On a miss one caller downloads --url, or runs the command after --, which
/// writes $SHARDYARD_OUT; the others wait for it.
#[derive(FromArgs, ArgsInfo)]
#[argh(subcommand, name = "get")]
pub struct Args {
    /// any text that names the content
    #[argh(positional, arg_name = "KEY")]
    key: String,
    /// the file or directory to create, or to replace whole
    #[argh(positional, arg_name = "DEST")]
    dest: PathBuf,
    /// delete what DEST holds even if cache-fetch did not put it there
    #[argh(switch)]
    replace: bool,
    /// a file or directory whose content is part of the key; may be repeated
    #[argh(option, arg_name = "F")]
    key_file: Vec<PathBuf>,
    /// the digest that the file must have
    #[argh(option, arg_name = "HEX", from_str_fn(parse_digest))]
    sha256: Option<String>,
    /// where to download it from
    // A list, since argh would print a second value, password and all, in its refusal.
    #[argh(option, arg_name = "URL")]
    url: Vec<String>,
    /// how often to try again after a download fails without getting further (default 4)
    #[argh(option, arg_name = "N", default = "4")]
    retries: u32,
    /// exit 75 after waiting this long for another caller (default: no limit)
    #[argh(option, arg_name = "D", from_str_fn(units::parse_duration))]
    wait: Option<Duration>,
    /// how long silence means that this caller has died (default 5m)
    #[argh(option, arg_name = "D", from_str_fn(units::parse_duration))]
    lease: Option<Duration>,
}

fn parse_digest(text: &str) -> Result<String, String> {
    let lower = text.trim().to_ascii_lowercase();
    let hex = lower.strip_prefix("sha256:").unwrap_or(&lower);
    match hex.len() == 64 && hex.bytes().all(|byte| byte.is_ascii_hexdigit()) {
        true => Ok(hex.to_owned()),
        false => Err("give the 64 hexadecimal digits that sha256sum prints".to_owned()),
    }
}

enum Source {
    None,
    Download(Download),
    Command(Tail),
}

pub fn run(args: Args, words: Tail) -> Result<Exit> {
    let source = match (&args.url[..], words.is_empty()) {
        ([], true) => Source::None,
        ([], false) => Source::Command(words),
        ([url], true) => Source::Download(Download::new(url, args.retries)?),
        _ => return Err(Error::usage("give one source: one --url, or a command after --")),
    };
    let (patience, files) = (Patience::new(args.lease, args.wait)?, KeyFiles::read(args.key_file)?);
    let key = key::of_content(&args.key, &files)?;
    store::check_dest(&args.dest)?;
    let staged = Staged::beside(&args.dest).map_err(|why| dest_error(&args.dest, why))?.replacing(args.replace);
    let tiers = tiers::available();
    let key = match (args.sha256.as_ref().and_then(|sha256| choose::with_digest(&tiers, &key, sha256)), &source) {
        (Some(found), _) => found,
        (None, Source::None) => choose::newest(&tiers, &key, patience)?,
        (None, Source::Download(download)) => key::of_url(&key, download.url()),
        (None, Source::Command(words)) => key::of_command(&key, words),
    };
    let mut goal = Get { key: &key, tiers: &tiers, dest: &args.dest, staged, source, sha256: args.sha256 };
    match obtain(&tiers, &key, &|| files.changed(), patience, &mut goal)? {
        Obtained::Hit => log::debug!("{:?} is cached", key.label()),
        Obtained::Stored => log::info!("{:?} is cached now", key.label()),
        Obtained::Unstored(_) => log::warn!("{:?} was made, but could not be cached", key.label()),
        Obtained::Unpackable(error) => return Err(error),
        Obtained::Miss => return Err(Error::new(Exit::No, format!("{:?} is not cached", key.label()))),
    }
    if let Some(signal) = sys::signal::received() {
        return Ok(Exit::Signal(signal));
    }
    goal.staged.commit().map(|()| Exit::Done).map_err(|why| dest_error(&args.dest, why))
}

fn dest_error(dest: &Path, why: io::Error) -> Error {
    let exit = if why.kind() == io::ErrorKind::InvalidInput { Exit::Usage } else { Exit::Io };
    Error::io("write", dest, why).with_exit(exit)
}

struct Get<'a> {
    key: &'a Key,
    tiers: &'a [Tier],
    dest: &'a Path,
    staged: Staged,
    source: Source,
    sha256: Option<String>,
}

impl Get<'_> {
    /// `found` is `None` for a tree.
    fn check_digest(&self, what: &str, found: Option<&str>) -> Result<()> {
        let why = match (&self.sha256, found) {
            (Some(wanted), Some(found)) if wanted != found => format!("has the SHA-256 {found}, not {wanted}"),
            (Some(_), None) => "is a directory, and --sha256 checks only files".to_owned(),
            _ => return Ok(()),
        };
        Err(Error::bad_input(format!("{what} {why}")))
    }

    fn run_command(&self, words: &Tail) -> Result<()> {
        // Under DEST's own name, since tools such as `tar -a` and `zip` go by the extension.
        let dir = self.staged.scratch().join("out");
        let out = dir.join(self.dest.file_name().unwrap_or_default());
        fs::create_dir(&dir).on("create", &dir)?;
        command::make(words, self.key, &out, |spec| spec)?;
        fs::symlink_metadata(&out).ok().filter(|made| made.is_file() || made.is_dir()).ok_or_else(|| {
            Error::bad_input(format!("{:?} left no file or directory at $SHARDYARD_OUT; nothing was cached", words[0]))
                .hint("let the command expand the variable itself, as in: -- sh -c 'make && cp out \"$SHARDYARD_OUT\"'")
        })?;
        self.staged.adopt(&out).map_err(|why| dest_error(self.dest, why))
    }
}

impl Goal for Get<'_> {
    fn is_met_by(&mut self, record: &Record) -> Result<bool> {
        let found = matches!(record.kind, Kind::File { .. }).then_some(&record.sha256[..]);
        self.check_digest(&format!("the cached {:?}", record.key), found).map(|()| false).map_err(|error| {
            let copies = self.tiers.iter().map(|tier| format!("{:?}", tier.root.path().join(self.key.relative())));
            error.hint(format!("use a new key for new content, or remove {}", copies.collect::<Vec<_>>().join(" and ")))
        })
    }

    fn take(&mut self, record: &Record, content: &mut dyn BufRead) -> Result<()> {
        let (path, failed) = (self.staged.path(), |why| dest_error(self.dest, why));
        self.staged.clear().map_err(failed)?;
        match record.kind {
            Kind::File { mode } => archive::unpack_file(content, mode, path).map_err(failed),
            _ => archive::unpack_tree(content, path).map_err(|failure| failure.in_archive(self.key.relative())),
        }
    }

    fn can_make(&self) -> bool {
        !matches!(self.source, Source::None)
    }

    fn make(&mut self) -> Result<()> {
        let path = self.staged.path();
        self.staged.clear().and_then(|()| self.staged.refuse_loss()).map_err(|why| dest_error(self.dest, why))?;
        let check = |what: &str| {
            let found = (self.sha256.is_some() && path.is_file()).then(|| common::digest::of_file(path));
            self.check_digest(what, found.transpose().on("read", path)?.as_deref())
        };
        match &self.source {
            Source::None => Ok(()),
            Source::Command(words) => self.run_command(words).and_then(|()| check("what the command made")),
            Source::Download(download) => {
                if let Some(Ok(found)) = download.local_file().map(fs::metadata) {
                    let mode = found.mode() & 0o066 | 0o600;
                    fs::File::options().write(true).create_new(true).mode(mode).open(path).on("create", path)?;
                }
                download.run(path, self.staged.scratch(), &check)
            }
        }
    }

    fn pack(&mut self, out: &mut dyn Write) -> Result<(Kind, Readers)> {
        let (kind, readers) = archive::pack(self.staged.path(), self.key.label(), out)?;
        // A download's own mode comes from the umask, and says nothing of its source.
        let Source::Download(download) = &self.source else { return Ok((kind, readers)) };
        let of_file = |file| fs::metadata(file).map_or(Readers::Owner, |found| Readers::of(&found));
        Ok((kind, download.local_file().map_or(Readers::All, of_file)))
    }
}
