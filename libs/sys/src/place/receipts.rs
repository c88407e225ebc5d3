//! What we put at a DEST, so that it can be told from what the user put there.
//!
//! A receipt lists each name in a tree, with its size and time. It lies beside DEST, as `.shardyard.placed/DEST/X`, so it
//! lasts as long as the workspace does, on any file system, and DEST holds only its content. `X` ends the name of the caller's
//! hidden directory. A caller writes its receipt before it shows its tree, and afterwards removes those of callers that had
//! already ended. So whichever tree is at DEST has a receipt, through crashes and races.

use std::collections::HashSet;
use std::fs::{self, File, Metadata};
use std::io::{self, BufRead, BufReader};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use crate::atomic::{self, Access};
use crate::dir;

pub const DIR: &str = ".shardyard.placed";
/// Names that hold nobody's work. Python writes its cache into any tree of tools that is used.
const NOBODYS: [&str; 2] = [DIR, "__pycache__"];

fn shelf(dest: &Path) -> PathBuf {
    dest.with_file_name(DIR).join(dest.file_name().unwrap_or_default())
}

/// Records `tree`, which the caller whose hidden directory is `prefix` and `own` will show at `dest`. Gives the receipts that it
/// then outdates.
pub fn write(dest: &Path, prefix: &str, own: &str, tree: &Path) -> io::Result<Vec<PathBuf>> {
    let (shelf, mut lines) = (shelf(dest), Vec::new());
    search(tree, Path::new(""), &mut |name, found| {
        lines.extend(line(name, found).into_iter().chain([0]));
        false
    })?;
    dir::create_below(dir::parent(dest), &shelf)?;
    let ignore = shelf.with_file_name(".gitignore");
    if !ignore.exists() {
        atomic::write_new(&ignore, b"*\n", Access::Shared)?;
    }
    let ended = dir::list(&shelf)?.into_iter().filter(|name| !atomic::is_temp(name));
    let ended =
        ended.filter(|name| matches!(dir::find(&dest.with_file_name(format!("{prefix}{}", name.display()))), Ok(None)));
    let outdated = ended.map(|name| shelf.join(name)).collect();
    let access = Access::Mode(fs::metadata(tree)?.mode() & 0o044 | 0o600);
    atomic::write(&shelf.join(own), &lines, access)?;
    Ok(outdated)
}

/// A name in the directory `dest` that we did not put there as it is now, and that `new` does not bring again.
pub fn stranger(dest: &Path, new: &Path) -> io::Result<Option<PathBuf>> {
    let shelf = shelf(dest);
    loop {
        let receipts = dir::list(&shelf)?;
        let texts = Vec::from_iter(receipts.iter().filter_map(|name| fs::read(shelf.join(name)).ok()));
        let ours: HashSet<&[u8]> = texts.iter().flat_map(|text| text.split(|&byte| byte == 0)).collect();
        let found = search(dest, Path::new(""), &mut |name, found| {
            !ours.contains(&line(name, found)[..])
                && !is_same(&dest.join(name), found, &new.join(name)).unwrap_or(false)
        })?;
        // Otherwise another caller has replaced DEST meanwhile.
        if found.is_none() || dir::list(&shelf)? == receipts {
            return Ok(found);
        }
    }
}

fn line(name: &Path, found: &Metadata) -> Vec<u8> {
    let state = match found.is_dir() {
        true => "directory ".to_owned(),
        false => format!("{} {}.{:09} ", found.len(), found.mtime(), found.mtime_nsec()),
    };
    [state.as_bytes(), name.as_os_str().as_bytes()].concat()
}

/// The first name below `top/below` that is `wanted`. No link is followed.
fn search(top: &Path, below: &Path, wanted: &mut dyn FnMut(&Path, &Metadata) -> bool) -> io::Result<Option<PathBuf>> {
    for name in dir::list(&top.join(below))?
        .into_iter()
        .filter(|name| !NOBODYS.iter().any(|it| name == it))
        .map(|name| below.join(name))
    {
        let found = match fs::symlink_metadata(top.join(&name)) {
            Err(why) if dir::is_absent(&why) => continue,
            other => other?,
        };
        if wanted(&name, &found) {
            return Ok(Some(name));
        }
        if found.is_dir()
            && let Some(name) = search(top, &name, wanted)?
        {
            return Ok(Some(name));
        }
    }
    Ok(None)
}

fn is_same(old: &Path, found: &Metadata, new: &Path) -> io::Result<bool> {
    let other = fs::symlink_metadata(new)?;
    if found.is_symlink() {
        return Ok(fs::read_link(old)? == fs::read_link(new)?);
    }
    if !(found.is_file() && other.is_file() && found.len() == other.len()) {
        return Ok(found.is_dir() && other.is_dir());
    }
    let (mut old, mut new) = (BufReader::new(File::open(old)?), BufReader::new(File::open(new)?));
    loop {
        let (ours, theirs) = (old.fill_buf()?, new.fill_buf()?);
        let length = ours.len().min(theirs.len());
        if length == 0 || ours[..length] != theirs[..length] {
            return Ok(ours.is_empty() && theirs.is_empty());
        }
        old.consume(length);
        new.consume(length);
    }
}
