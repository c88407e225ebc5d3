//! Docker or Podman, through its command line.

use std::ffi::OsString;
use std::io::{self, BufRead, ErrorKind, Write};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::process::{Output, Stdio};
use std::str::FromStr;
use std::time::Duration;

use common::progress::Progress;
use common::{Error, Exit, Result, settings};
use store::cache::archive;
use sys::child::Spec;

/// An engine answers nothing while it loads another job's image.
const ANSWER_WITHIN: Duration = Duration::from_secs(30 * 60);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Engine {
    Docker,
    Podman,
}

impl FromStr for Engine {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        match name {
            "docker" => Ok(Self::Docker),
            "podman" => Ok(Self::Podman),
            _ => Err("the engine is docker or podman".to_owned()),
        }
    }
}

/// An image's id, as an engine prints it. Docker puts `sha256:` before it and Podman does not; each reads both.
#[derive(Clone, Debug)]
pub struct Id(String);

impl Id {
    pub fn parse(text: &str) -> Option<Self> {
        let id = Self(text.trim().to_owned());
        (!id.bare().is_empty() && id.bare().bytes().all(|byte| byte.is_ascii_alphanumeric())).then_some(id)
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn bare(&self) -> &str {
        self.0.strip_prefix("sha256:").unwrap_or(&self.0)
    }
}

impl PartialEq for Id {
    fn eq(&self, other: &Self) -> bool {
        self.bare() == other.bare()
    }
}

/// What "the same engine" means: two callers have it if their engines give one name here. Two engines that give one
/// name only wait for each other needlessly.
///
/// The caller's own host name says nothing, since containers share an engine. Nor does Docker's `ID`, which every
/// machine made from one disk image has.
pub enum Identity {
    /// The host that the engine says it runs on; for Podman, which needs no daemon, also its store on this kernel.
    Names(Vec<String>),
    /// It did not say, so it may be any other caller's engine.
    Unknown,
}

impl Engine {
    /// `--engine`, else `SHARDYARD_ENGINE`, else the one that the build command is, else Docker if it is installed.
    pub fn choose(flag: Option<Self>, build: &[OsString]) -> Result<Self> {
        let named = if flag.is_some() { flag } else { settings::parsed("SHARDYARD_ENGINE", str::parse)? };
        let builder = build.first().and_then(|program| Path::new(program).file_name()?.to_str());
        let builds = builder.and_then(|name| if name == "buildah" { Some(Self::Podman) } else { name.parse().ok() });
        let path = std::env::var_os("PATH").unwrap_or_default();
        let has_docker = || std::env::split_paths(&path).any(|dir| dir.join("docker").is_file());
        Ok(named.or(builds).unwrap_or_else(|| if has_docker() { Self::Docker } else { Self::Podman }))
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Docker => "docker",
            Self::Podman => "podman",
        }
    }

    pub fn identity(self) -> Identity {
        const OF_DOCKER: &str = "host={{.Name}} store=";
        const OF_PODMAN: &str = "host={{.Host.Hostname}} store={{.Store.GraphRoot}}";
        // Podman may be installed as `docker`.
        let formats = if self == Self::Docker { &[OF_DOCKER, OF_PODMAN][..] } else { &[OF_PODMAN] };
        let names = formats.iter().find_map(|format| {
            let printed = self.answer(&["info", "--format", format]).ok()?;
            let (host, store) = printed.lines().find_map(|line| line.strip_prefix("host=")?.split_once(" store="))?;
            // Containers with host names of their own can share a store, so only the kernel counts here.
            let boot = &sys::host::Machine::current().boot;
            let store = std::fs::metadata(store).ok().map(|it| format!("store {}:{} of {boot}", it.dev(), it.ino()));
            (!host.is_empty()).then(|| store.into_iter().chain([host.to_owned()]).collect())
        });
        names.map_or(Identity::Unknown, Identity::Names)
    }

    /// The versions that `repository` has, each with its image.
    pub fn versions(self, repository: &str) -> Result<Vec<(String, Id)>> {
        let printed =
            self.answer(&["images", "--no-trunc", "--format", "{{.Repository}}:{{.Tag}} {{.ID}}", repository])?;
        // Podman also lists the other names of these images.
        let rows = printed.lines().filter_map(|line| line.strip_prefix(repository)?.strip_prefix(':')?.split_once(' '));
        Ok(rows.filter_map(|(version, id)| Some((version.to_owned(), Id::parse(id)?))).collect())
    }

    /// The id of the image with this name or id, if the engine has it.
    pub fn find(self, name: &str) -> Result<Option<Id>> {
        let output = self.ask(&["image", "inspect", "--format", "{{.Id}}", name])?;
        if output.status.success() {
            let printed = String::from_utf8_lossy(&output.stdout);
            let id = printed.lines().rev().find_map(Id::parse);
            return id.map(Some).ok_or_else(|| self.failed("image inspect", &format!("it printed {printed:?}")));
        }
        // The status is the same for an image that is not there and a daemon that is not there.
        let said = String::from_utf8_lossy(&output.stderr);
        let absent = ["no such image", "no such object", "image not known", "failed to find image"];
        match said.trim().is_empty() || absent.iter().any(|words| said.to_lowercase().contains(words)) {
            true => Ok(None),
            false => Err(self.failed("image inspect", &said)),
        }
    }

    pub fn tag(self, id: &Id, tag: &str) -> Result<()> {
        self.answer(&["tag", id.as_str(), tag]).map(drop)
    }

    /// Takes a name from an image. Docker deletes one that has no other, and refuses that while a container uses it.
    pub fn release(self, id: &Id, tag: &str) -> Result<()> {
        match self {
            Self::Docker => self.answer(&["rmi", tag]).map(drop),
            Self::Podman => self.answer(&["untag", id.as_str(), tag]).map(drop),
        }
    }

    /// Writes the image, compressed. It is saved by id, so the stream holds no tag, and loading it moves none.
    pub fn save(self, id: &Id, label: &str, out: &mut dyn Write) -> Result<()> {
        self.read_saved(id, format!("saving {label}"), |stream| {
            let mut out = archive::compressor(out)?;
            let bytes = archive::pour(stream, &mut out)?;
            out.finish().map(|_| bytes)
        })
    }

    /// Whether `digest` is that of a part of the image, such as its configuration. Only the saved image says so.
    pub fn has_part(self, id: &Id, digest: &Id, label: &str) -> Result<bool> {
        let mut has_it = false;
        self.read_saved(id, format!("checking {label}"), |stream| {
            let mut members = tar::Archive::new(stream);
            let mut bytes = 0;
            for member in members.entries()? {
                let member = member?;
                has_it |= member.path()?.file_stem().is_some_and(|name| name == digest.bare());
                bytes += member.size();
            }
            Ok(bytes + members.into_inner().read_to_end(&mut Vec::new())? as u64)
        })?;
        Ok(has_it)
    }

    /// Gives what `save` writes to `consume`, which says how many bytes it read.
    fn read_saved(
        self,
        id: &Id,
        doing: String,
        consume: impl FnOnce(&mut dyn BufRead) -> io::Result<u64>,
    ) -> Result<()> {
        let started = self.spec(&["save", id.as_str()]).stdin(Stdio::null()).stdout(Stdio::piped()).spawn();
        let mut child = started.map_err(|why| self.unreachable(why))?;
        let stream = child.stdout.take().expect("the output is piped");
        let mut progress = Progress::bytes(doing, None);
        let consumed = consume(&mut archive::buffered(progress.reader(stream)));
        let bytes = consumed.map_err(|why| self.failed("save", &why.to_string()))?;
        match Exit::from(child.wait()) {
            Exit::Done if bytes > 0 => Ok(()),
            exit => Err(self.failed("save", &format!("it wrote {bytes} bytes and exited {}", exit.code()))),
        }
    }

    /// Loads what [`Engine::save`] wrote, and gives the id that the engine says it has.
    pub fn load(self, content: &mut dyn BufRead) -> Result<Option<Id>> {
        let (stream, mut to_engine) = io::pipe().map_err(|why| self.unreachable(why))?;
        let load = self.spec(&["load"]).stdin(stream);
        let (output, poured) = std::thread::scope(|scope| {
            let output = scope.spawn(|| load.capture_with_stdin(Duration::MAX));
            let poured = zstd::Decoder::with_buffer(content)
                .and_then(|stream| archive::pour(&mut archive::buffered(stream), &mut to_engine));
            drop(to_engine);
            (output.join().expect("running a command does not panic"), poured)
        });
        let output = output.map_err(|why| self.unreachable(why))?;
        if !output.status.success() {
            return Err(self.failed("load", &String::from_utf8_lossy(&output.stderr)));
        }
        // An engine may stop reading at the archive's end mark, before its padding.
        if let Some(why) = poured.err().filter(|why| why.kind() != ErrorKind::BrokenPipe) {
            return Err(self.failed("load", &why.to_string()));
        }
        let printed = String::from_utf8_lossy(&output.stdout);
        Ok(printed.split_whitespace().rfind(|word| word.starts_with("sha256:")).and_then(Id::parse))
    }

    fn spec(self, args: &[&str]) -> Spec {
        Spec::new(self.name()).args(args).leave_daemons()
    }

    fn ask(self, args: &[&str]) -> Result<Output> {
        self.spec(args).capture(ANSWER_WITHIN).map_err(|why| self.unreachable(why))
    }

    /// What a command printed, if it succeeded.
    fn answer(self, args: &[&str]) -> Result<String> {
        let output = self.ask(args)?;
        if !output.status.success() {
            return Err(self.failed(args[0], &String::from_utf8_lossy(&output.stderr)));
        }
        Ok(String::from_utf8_lossy(&output.stdout).into_owned())
    }

    fn unreachable(self, why: io::Error) -> Error {
        Error::unavailable(format!("cannot run {}: {why}", self.name())).hint("--engine chooses docker or podman")
    }

    pub fn failed(self, action: &str, said: &str) -> Error {
        Error::unavailable(format!("{} {action} failed: {}", self.name(), said.trim()))
    }
}
