//! Drift: the files that `generated` lists, against what the configuration gives.

use std::fs;
use std::io::Read;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use common::{Error, Exit, IoContext, Result, output, text};
use pipelines::drift::{self, Drift};
use plan::config::Config;
use sys::atomic::{self, Access};

use super::findings::Findings;

const LARGEST_FILE: u64 = 16 << 20;

/// Without a `config`, which has errors then, only the markers are checked.
pub fn check(path: &Path, config: Option<&Config>, fix: bool, findings: &mut Findings) -> Result<()> {
    let (saved, name) = (Saved::read(path)?, path.display().to_string());
    let Drift { fixed, changes, errors, warnings } = drift::compare(&saved.text, &name, config);
    warnings.iter().for_each(|warning| findings.warn(warning));
    let can_fix = fix && errors.is_empty();
    errors.into_iter().for_each(|error| findings.fail(error));
    match changes.is_empty() {
        true => Ok(()),
        false if can_fix => saved.replace(path, &fixed).and_then(|()| output::say(&format!("rewrote {name}"))),
        false => {
            output::say(&format!("diff {name}\n{}", changes.join("\n")))?;
            let error = Error::new(Exit::No, format!("{name} does not match the configuration"));
            Err(error.hint("run `shard-plan check --fix`, and commit the result"))
        }
    }
}

/// A file's text with its line ends as they are, and the way to save it again.
struct Saved {
    text: String,
    encoding: Encoding,
}

/// Whether there is a byte order mark; and for UTF-16, the order.
type Encoding = (bool, Option<ByteOrder>);
type ByteOrder = fn(u16) -> [u8; 2];

fn encode(text: &str, (has_mark, order): Encoding) -> Vec<u8> {
    let text = format!("{}{text}", if has_mark { "\u{feff}" } else { "" });
    order.map_or_else(|| text.clone().into_bytes(), |order| text.encode_utf16().flat_map(order).collect())
}

impl Saved {
    fn read(path: &Path) -> Result<Self> {
        text::read("the generated file", path, LARGEST_FILE)?;
        let (bytes, mut text) = (fs::read(path).on("read", path)?, String::new());
        text::utf8(&bytes[..]).and_then(|mut decoded| decoded.read_to_string(&mut text)).on("read", path)?;
        let orders: [Option<ByteOrder>; 3] = [None, Some(u16::to_le_bytes), Some(u16::to_be_bytes)];
        let mut encodings = orders.into_iter().flat_map(|order| [(false, order), (true, order)]);
        let encoding = encodings.find(|&encoding| encode(&text, encoding) == bytes);
        let damaged = || Error::bad_input(format!("{path:?} is not whole UTF-16")).hint("save the file as UTF-8");
        Ok(Self { encoding: encoding.ok_or_else(damaged)?, text })
    }

    /// A symbolic link stays one, and the mode stays as it is.
    fn replace(&self, path: &Path, text: &str) -> Result<()> {
        let write = || {
            let real = fs::canonicalize(path)?;
            atomic::write(&real, &encode(text, self.encoding), Access::Mode(fs::metadata(&real)?.mode() & 0o7777))
        };
        write().on("rewrite", path)
    }
}
