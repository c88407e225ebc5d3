//! A download through curl, which knows the site's proxy and certificates. The retries are ours: curl's own start
//! again from the first byte, and it cannot tell that a file has changed since the part that we hold.

mod reply;

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{ErrorKind, Write};
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use common::progress::Progress;
use common::{Error, Exit, IoContext, Result, units};
use sys::child::Spec;

use crate::url;
use reply::{Next, Reply, Version};

const FIRST_PAUSE: Duration = Duration::from_millis(500);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);
/// With `--fail`, curl before 7.75 would not dump an error's headers. The last four end a transfer that hangs, which would otherwise keep every waiter waiting.
const OPTIONS: &str = "--silent --show-error --no-fail --location --globoff --netrc-optional --retry 0 \
    --connect-timeout 30 --speed-limit 1 --speed-time 120";

pub struct Download {
    url: String,
    /// The URL without its credentials.
    shown: String,
    retries: u32,
}

impl Download {
    pub fn new(url: &str, retries: u32) -> Result<Self> {
        let url = url.trim();
        let is_scheme = |scheme: &str| !scheme.is_empty() && scheme.chars().all(|c| c.is_ascii_alphanumeric());
        if !url.split_once("://").is_some_and(|(scheme, _)| is_scheme(scheme)) || url.contains(char::is_control) {
            return Err(Error::usage("--url needs one URL with its scheme, such as https://host/file"));
        }
        // curl would give an empty file, or a listing.
        if url.strip_prefix("file://").is_some_and(|path| Path::new(path).is_dir()) {
            return Err(
                Error::usage(format!("--url {url:?} is a directory")).hint("store a tree with `cache-fetch put`")
            );
        }
        Ok(Self { url: url.replace(' ', "%20"), shown: url::redact(url), retries })
    }

    pub fn url(&self) -> &str {
        &self.url
    }

    /// For a `file:` URL, the file on this machine.
    pub fn local_file(&self) -> Option<PathBuf> {
        let (_, rest) = self.url.split_once("://").filter(|(scheme, _)| scheme.eq_ignore_ascii_case("file"))?;
        let mut pieces = rest[rest.find('/')?..].split(['?', '#']).next()?.split('%');
        let mut path = pieces.next()?.as_bytes().to_vec();
        for piece in pieces {
            match piece.get(..2).and_then(|digits| u8::from_str_radix(digits, 16).ok()) {
                Some(byte) => path.extend([&[byte], &piece.as_bytes()[2..]].concat()),
                None => path.extend([b"%", piece.as_bytes()].concat()),
            }
        }
        Some(OsString::from_vec(path).into())
    }

    /// Creates `file`. `check` judges it once it is whole, and is told what to call it.
    pub fn run(&self, file: &Path, scratch: &Path, check: &dyn Fn(&str) -> Result<()>) -> Result<()> {
        log::info!("downloading {}", self.shown);
        let (mut held, mut may_resume) = (None::<Version>, true);
        let (mut failures, mut furthest) = (0, 0);
        loop {
            let from = if held.is_some() { size_of(file) } else { 0 };
            if from == 0 {
                held = None;
                File::create(file).on("create", file)?;
            }
            let reply = self.request(file, scratch, held.as_ref())?;
            if reply.is_error_page() {
                File::options().write(true).open(file).and_then(|it| it.set_len(from)).on("write", file)?;
            }
            let size = size_of(file);
            let why = match reply.judge(held.as_ref(), size) {
                Next::Done => match check(&format!("the download of {}", self.shown)) {
                    Err(error) if from > 0 && error.exit == Exit::BadInput => None,
                    verdict => return verdict,
                },
                Next::StartOver => None,
                Next::Retry(why) => Some(why),
                Next::GiveUp(exit, why) => return Err(self.error(exit, &why)),
            };
            let Some(why) = why else {
                log::info!("{} cannot be resumed; starting again", self.shown);
                (held, may_resume) = (None, false);
                continue;
            };
            held = held.or_else(|| reply.version()).filter(|_| may_resume);
            // A large file on a bad line arrives in many pieces, so a try that got further costs nothing.
            if held.is_some() && size > furthest && self.retries > 0 {
                (failures, furthest) = (0, size);
            }
            if failures >= self.retries {
                return Err(self.error(Exit::Unavailable, &why));
            }
            let pause = reply.retry_after.unwrap_or(FIRST_PAUSE * (1 << failures.min(8))).min(LONGEST_PAUSE);
            failures += 1;
            log::warn!("{}; trying again in {}", self.error(Exit::Unavailable, &why), units::show_duration(pause));
            stop_if(sys::signal::sleep(pause))?;
        }
    }

    fn error(&self, exit: Exit, why: &str) -> Error {
        Error::new(exit, format!("cannot download {}: {why}", self.shown))
    }

    /// One run of curl, which adds to what we hold.
    fn request(&self, file: &Path, scratch: &Path, held: Option<&Version>) -> Result<Reply> {
        let (headers, (errors, to_errors)) = (scratch.join("headers"), std::io::pipe().on("run curl in", scratch)?);
        File::create(&headers).on("create", &headers)?;
        let mut curl = Spec::new("curl").args(OPTIONS.split(' ')).args(["--config", "-", "--dump-header"]);
        curl = curl.arg(&headers).arg("--output").arg(file);
        if let Some(held) = held {
            curl = curl.args(["--continue-at", &size_of(file).to_string()]);
            curl = curl.args(held.validator.iter().flat_map(|tag| ["--header".to_owned(), format!("If-Range: {tag}")]));
        }
        let started = curl.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(to_errors).spawn();
        let mut curl = started.map_err(|why| match why.kind() {
            ErrorKind::NotFound => Error::unavailable("curl is not on PATH").hint("install curl, which --url needs"),
            _ => Error::spawn("curl", why),
        })?;
        // Through a pipe, so that curl's own command line shows no credentials.
        if let Some(mut config) = curl.stdin.take() {
            let _ = writeln!(config, "url = \"{}\"", self.url.replace('\\', r"\\").replace('"', "\\\""));
        }
        let read_headers = || String::from_utf8_lossy(&fs::read(&headers).unwrap_or_default()).into_owned();
        let (status, said) = std::thread::scope(|scope| {
            let said = scope.spawn(|| std::io::read_to_string(errors).unwrap_or_default());
            let mut progress = None;
            loop {
                if let Some(status) = curl.wait_for(Duration::from_millis(250)) {
                    return (status, said.join().unwrap_or_default());
                }
                if progress.is_none() && size_of(file) > 0 {
                    let total = Reply::read(&read_headers(), 0, "").total;
                    progress = Some(Progress::bytes(format!("downloading {}", self.shown), total));
                }
                progress.iter_mut().for_each(|progress| progress.set(size_of(file)));
            }
        });
        stop_if(sys::signal::received())?;
        let said = said.lines().rfind(|line| line.starts_with("curl: (")).unwrap_or_default();
        let said = url::safe_message(said, &self.url).unwrap_or_default();
        Ok(Reply::read(&read_headers(), Exit::from(status).code(), said))
    }
}

fn size_of(file: &Path) -> u64 {
    fs::metadata(file).map_or(0, |found| found.len())
}

fn stop_if(signal: Option<i32>) -> Result<()> {
    signal.map_or(Ok(()), |signal| Err(Error::new(Exit::Signal(signal), "stopped by a signal")))
}
