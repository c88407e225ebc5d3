//! Between files and trees on disk, and the bytes that an entry stores.

use std::collections::HashMap;
use std::fs::{self, File, Metadata};
use std::io::{self, BufRead, BufReader, ErrorKind, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use common::progress::Progress;
use common::{Error, IoContext, Result};
use sys::readers::Readers;
use tar::{Builder, EntryType, Header};
use walkdir::WalkDir;

use super::record::Kind;
use crate::sparse::Sparse;
use crate::unpack::{Attributes, Failure, Links, Unpacker};

const BUFFER: usize = 256 << 10;
/// More threads than this outrun any network, and each needs about 10 MB.
const MOST_THREADS: usize = 8;
/// A tar header has only whole seconds. This pax record has the rest, and a reader that does not know it skips it.
const EXACT_TIME: &str = "mtime";

pub fn buffered<R: Read>(source: R) -> BufReader<R> {
    BufReader::with_capacity(BUFFER, source)
}

/// As `io::copy`, in the pieces that the source already has.
pub fn pour(from: &mut dyn BufRead, to: &mut dyn Write) -> io::Result<u64> {
    let mut total = 0;
    loop {
        let piece = from.fill_buf()?;
        let length = piece.len();
        if length == 0 {
            return Ok(total);
        }
        to.write_all(piece)?;
        from.consume(length);
        total += length as u64;
    }
}

pub fn compressor<W: Write>(out: W) -> io::Result<zstd::Encoder<'static, W>> {
    let mut encoder = zstd::Encoder::new(out, zstd::DEFAULT_COMPRESSION_LEVEL)?;
    encoder.multithread(std::thread::available_parallelism().map_or(1, usize::from).min(MOST_THREADS) as u32)?;
    Ok(encoder)
}

/// Every name in a tree, each directory before what it holds, in one order on every machine. The top is `.`; no
/// symbolic link below it is followed, and what we keep beside a DEST is left out.
pub fn walk(top: &Path) -> impl Iterator<Item = Result<(PathBuf, Metadata)>> {
    let entries = WalkDir::new(top.join(".")).sort_by_file_name().into_iter();
    entries.filter_entry(|entry| entry.depth() == 0 || !sys::place::is_ours(entry.file_name())).map(move |entry| {
        let entry = entry.map_err(|why| {
            let path = why.path().unwrap_or(top).to_owned();
            Error::io("read", &path, why.into_io_error().unwrap_or_else(|| ErrorKind::Other.into()))
        })?;
        let found = fs::symlink_metadata(entry.path()).on("read", entry.path())?;
        let below = entry.path().strip_prefix(top).unwrap_or(entry.path());
        Ok((Path::new(".").components().chain(below.components()).collect(), found))
    })
}

/// Writes the file or the tree at `source` as an entry stores it, and says who may read all of it.
pub fn pack(source: &Path, label: &str, out: &mut dyn Write) -> Result<(Kind, Readers)> {
    let found = fs::metadata(source).on("read", source)?;
    if found.is_dir() {
        let members = walk(source).map(|it| it.map(|(name, found)| Member { path: source.join(&name), name, found }));
        return pack_tree(members, label, out).map(|readers| (Kind::Tree, readers));
    }
    if !found.is_file() {
        return Err(special(source));
    }
    let mut progress = Progress::bytes(format!("storing {label:?}"), Some(found.len()));
    let stored = Unchanged::open(source, &found).and_then(|file| pour(&mut buffered(progress.reader(file)), out));
    stored.map(|_| (Kind::File { mode: found.mode() & 0o777 }, Readers::of(&found))).on("store", source)
}

/// What lies at `path`, to be stored as `name`.
pub struct Member {
    pub path: PathBuf,
    pub name: PathBuf,
    pub found: Metadata,
}

/// Writes the content of a [`Kind::Tree`], and says who may read all of it.
pub fn pack_tree(members: impl Iterator<Item = Result<Member>>, label: &str, out: &mut dyn Write) -> Result<Readers> {
    let (mut progress, whole) = (Progress::bytes(format!("storing {label:?}"), None), Path::new(label));
    let mut archive = Builder::new(compressor(out).on("store", whole)?);
    let (mut first_names, mut readers) = (HashMap::new(), Readers::All);
    for member in members {
        let Member { path, name, found } = member?;
        if !(found.is_file() || found.is_dir() || found.is_symlink()) {
            return Err(special(&path));
        }
        readers = readers.and(Readers::of(&found));
        let first = (found.is_file() && found.nlink() > 1)
            .then(|| first_names.entry((found.dev(), found.ino())).or_insert_with(|| name.clone()).as_path());
        let first = first.filter(|first| *first != name);
        append(&mut archive, &path, &name, &found, first, &mut progress).on("store", &path)?;
    }
    archive.into_inner().and_then(|encoder| encoder.finish()).map(|_| readers).on("store", whole)
}

pub fn special(path: &Path) -> Error {
    Error::bad_input(format!("cannot store {path:?}: it is not a file, a directory or a symbolic link"))
        .hint("leave sockets, pipes and devices out of what is cached")
}

fn append(
    archive: &mut Builder<impl Write>,
    path: &Path,
    name: &Path,
    found: &Metadata,
    first_name: Option<&Path>,
    progress: &mut Progress,
) -> io::Result<()> {
    let mut header = Header::new_gnu();
    header.set_mode(found.mode() & 0o777);
    header.set_mtime(found.mtime().max(0) as u64);
    header.set_size(0);
    if first_name.is_none() && (found.mtime_nsec() != 0 || found.mtime() < 0) {
        archive.append_pax_extensions([(EXACT_TIME, show_time(found.modified()?).as_bytes())])?;
    }
    if let Some(first_name) = first_name {
        header.set_entry_type(EntryType::Link);
        archive.append_link(&mut header, name, first_name)
    } else if found.is_symlink() {
        header.set_entry_type(EntryType::Symlink);
        let target = fs::read_link(path)?;
        // `append_link` tidies a target that fits the header, such as `a//b`.
        match header.set_link_name_literal(target.as_os_str().as_bytes()) {
            Ok(()) => archive.append_data(&mut header, name, io::empty()),
            Err(_) => archive.append_link(&mut header, name, target),
        }
    } else if found.is_dir() {
        header.set_entry_type(EntryType::Directory);
        archive.append_data(&mut header, name, io::empty())
    } else {
        header.set_entry_type(EntryType::Regular);
        header.set_size(found.len());
        archive.append_data(&mut header, name, progress.reader(Unchanged::open(path, found)?))
    }
}

/// Seconds from 1970, with nine decimals.
fn show_time(time: SystemTime) -> String {
    let (sign, span) =
        time.duration_since(UNIX_EPOCH).map_or_else(|before| ("-", before.duration()), |span| ("", span));
    format!("{sign}{}.{:09}", span.as_secs(), span.subsec_nanos())
}

fn parse_time(text: &str) -> Option<SystemTime> {
    let (seconds, decimals) = text.trim_start_matches('-').split_once('.')?;
    let nanoseconds = Duration::from_nanos(format!("{decimals:0<9.9}").parse().ok()?);
    let span = Duration::from_secs(seconds.parse().ok()?).checked_add(nanoseconds)?;
    if text.starts_with('-') { UNIX_EPOCH.checked_sub(span) } else { UNIX_EPOCH.checked_add(span) }
}

fn modified(entry: &mut tar::Entry<impl Read>) -> io::Result<Option<SystemTime>> {
    let record = entry.pax_extensions()?.into_iter().flatten().flatten().find(|record| record.key() == Ok(EXACT_TIME));
    let exact = record.and_then(|record| parse_time(record.value().ok()?));
    Ok(exact.or_else(|| UNIX_EPOCH.checked_add(Duration::from_secs(entry.header().mtime().ok()?))))
}

/// A file whose last read fails if somebody wrote to it meanwhile: a torn copy would be served for ever.
struct Unchanged<'a> {
    file: File,
    before: &'a Metadata,
    read: u64,
}

impl<'a> Unchanged<'a> {
    fn open(path: &Path, before: &'a Metadata) -> io::Result<Self> {
        Ok(Self { file: File::open(path)?, before, read: 0 })
    }
}

impl Read for Unchanged<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let read = self.file.read(buffer)?;
        self.read += read as u64;
        let changed = match read {
            0 => self.read != self.before.len() || self.file.metadata()?.modified()? != self.before.modified()?,
            _ => self.read > self.before.len(),
        };
        if changed { Err(io::Error::other("it changed while it was read")) } else { Ok(read) }
    }
}

pub fn unpack_file(content: &mut dyn BufRead, mode: u32, path: &Path) -> io::Result<()> {
    let file = File::options().write(true).create_new(true).mode(mode & 0o777).open(path)?;
    // Some file systems have no modes.
    let _ = file.set_permissions(fs::Permissions::from_mode(mode & 0o777));
    let mut out = Sparse::new(&file);
    pour(content, &mut out)?;
    out.finish()?;
    sys::place::close(file)
}

pub fn unpack_tree(content: &mut dyn BufRead, top: &Path) -> Result<(), Failure> {
    let mut archive = tar::Archive::new(buffered(zstd::Decoder::with_buffer(content).map_err(Failure::Read)?));
    let mut tree = Unpacker::create(top, Links::Anywhere)?;
    for entry in archive.entries().map_err(Failure::Read)? {
        let mut entry = entry.map_err(Failure::Read)?;
        let modified = modified(&mut entry).map_err(Failure::Read)?;
        let (header, name) = (entry.header(), entry.path().map_err(Failure::Read)?.into_owned());
        let attributes = Attributes { mode: header.mode().ok(), modified };
        let target = || entry.link_name().and_then(|to| to.ok_or(ErrorKind::InvalidData.into())).map_err(Failure::Read);
        match header.entry_type() {
            EntryType::Directory => tree.dir(&name, attributes)?,
            EntryType::Symlink => tree.symlink(&name, &target()?, modified)?,
            EntryType::Link => tree.hard_link(&name, &target()?)?,
            EntryType::Regular => tree.file(&name, attributes, &mut entry)?,
            _ => return Err(Failure::Refused(format!("the entry {name:?} is not a file, a directory or a link"))),
        }
    }
    tree.finish()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Stored keys are digests of these names, in this order.
    #[test]
    fn a_walk_spells_and_orders_names_one_way() {
        let scratch = tempfile::tempdir().unwrap();
        let path = |name: &str| scratch.path().join(name);
        fs::create_dir_all(path("top/a/z")).unwrap();
        ["top/a.b", "top/B"].iter().for_each(|name| fs::write(path(name), "").unwrap());
        std::os::unix::fs::symlink("a", path("top/link")).unwrap();
        std::os::unix::fs::symlink("top", path("alias")).unwrap();
        for top in ["top", "top/", "top/.", "alias"] {
            let names: Vec<_> = walk(&path(top)).map(|found| found.unwrap().0.into_os_string()).collect();
            assert_eq!(names, [".", "./B", "./a", "./a/z", "./a.b", "./link"]);
        }
        assert_eq!(walk(&path("nothing")).next().unwrap().unwrap_err().exit, common::Exit::NotFound);
    }
}
