//! Zip files: writing a part, joining parts, and unpacking a package. All of it streams.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs::{File, Metadata};
use std::io::{self, BufReader, BufWriter, Read, Seek, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::Path;

use common::digest::Hasher;
use common::progress::Progress;
use common::{Error, IoContext, Result, versioned};
use zip::result::ZipError;
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, DateTime, ZipArchive, ZipWriter};

use super::contents::{Joined, MANIFEST, Manifest, PackageMember, PackageMembers};
use super::sources::{Source, Sources};
use crate::unpack::{Attributes, Failure, Links, Unpacker};

const BUFFER: usize = 256 << 10;
/// The lowest level that builds its own Huffman codes, which bitstreams need.
const LEVEL: u32 = 2;
/// The format is chosen before the file is written, and deflate can make it a little larger.
const ZIP64_FROM: u64 = 0xf000_0000;
const LONGEST_LINK: u64 = 4096;
const LARGEST_MANIFEST: u64 = 1 << 30;

type Zip<'a> = ZipWriter<BufWriter<&'a mut File>>;

/// 74 if the storage failed, and 65 if the zip is wrong.
fn failed<E: Into<ZipError>>(action: &str, path: &Path) -> impl Fn(E) -> Error + Copy {
    move |why| match why.into() {
        ZipError::Io(why) if why.raw_os_error().is_some() => Error::io(action, path, why),
        why => Error::bad_input(format!("cannot {action} {path:?}: {why}")),
    }
}

/// Every entry has the same time, so that the same files give the same zip.
fn options(mode: u32) -> SimpleFileOptions {
    SimpleFileOptions::default().last_modified_time(DateTime::default()).unix_permissions(mode)
}

fn add_special(zip: &mut Zip, name: &str, entry: &PackageMember) -> Result<(), ZipError> {
    match entry {
        PackageMember::Link { target } => zip.add_symlink(name, target, options(0o777)),
        PackageMember::Directory { mode } => zip.add_directory(format!("{name}/"), options(*mode)),
        PackageMember::File { .. } => Ok(()),
    }
}

/// Compresses the files of `sources` into `out`, which messages call `path`. Only files need a place in a part.
pub fn write_part(sources: &Sources, out: &mut File, path: &Path) -> Result<PackageMembers> {
    let mut zip = ZipWriter::new(BufWriter::with_capacity(BUFFER, out));
    let mut progress = Progress::bytes("staging", Some(sources.bytes()));
    let (mut entries, mut buffer) = (PackageMembers::new(), vec![0; BUFFER]);
    for (name, source) in &sources.entries {
        let entry = match source {
            Source::Directory { mode } => PackageMember::Directory { mode: *mode },
            Source::Link { target } => PackageMember::Link { target: target.clone() },
            Source::File(from, found) => {
                let mut file = File::open(from).on("read", from)?;
                let (mode, size) = (found.mode() & 0o777, found.len());
                let options = match is_worth_deflating(&file, size).on("read", from)? {
                    true => options(mode)
                        .compression_method(CompressionMethod::Deflated)
                        .compression_level(Some(LEVEL.into())),
                    false => options(mode).compression_method(CompressionMethod::Stored),
                };
                zip.start_file(name, options.large_file(size >= ZIP64_FROM)).map_err(failed("write", path))?;
                let (mut hasher, mut copied) = (Hasher::default(), 0);
                while let read @ 1.. = file.read(&mut buffer).on("read", from)? {
                    zip.write_all(&buffer[..read]).on("write", path)?;
                    hasher.update(&buffer[..read]);
                    progress.add(read as u64);
                    copied += read as u64;
                }
                check_unchanged(from, found, &file, copied)?;
                PackageMember::File { mode, size, sha256: hasher.hex() }
            }
        };
        entries.insert(name.clone(), entry);
    }
    zip.finish().map_err(failed("write", path))?.flush().on("write", path)?;
    Ok(entries)
}

/// Half of a bitstream that is still being written must not reach a board.
fn check_unchanged(path: &Path, before: &Metadata, file: &File, copied: u64) -> Result<()> {
    let after = file.metadata().on("read", path)?;
    if copied == before.len() && after.len() == before.len() && after.modified().ok() == before.modified().ok() {
        return Ok(());
    }
    Err(Error::bad_input(format!("{path:?} changed while it was being staged")).hint("stage it once it is complete"))
}

/// Deflate is slowest on what it cannot shrink: encrypted bitstreams and archives. Samples from all over a file tell.
fn is_worth_deflating(file: &File, size: u64) -> io::Result<bool> {
    const SAMPLE: u64 = 16 << 10;
    let samples = (size / (16 * SAMPLE)).min(64);
    if samples == 0 {
        return Ok(size > 0);
    }
    let mut encoder = flate2::write::DeflateEncoder::new(Vec::new(), flate2::Compression::new(LEVEL));
    let mut sample = [0; SAMPLE as usize];
    for at in 0..samples {
        let read = file.read_at(&mut sample, size / samples * at + size / samples / 2)?;
        encoder.write_all(&sample[..read])?;
    }
    Ok((encoder.finish()?.len() as u64) < samples * SAMPLE * 97 / 100)
}

/// Writes the package into `out`. Files are copied as they were compressed, from the parts' zips in `staged`.
pub fn write_package(joined: &Joined, manifest: &Manifest, staged: &Path, out: &mut File, path: &Path) -> Result<()> {
    let mut zip = ZipWriter::new(BufWriter::with_capacity(BUFFER, out));
    let size = |entry: &PackageMember| if let PackageMember::File { size, .. } = entry { *size } else { 0 };
    let mut progress = Progress::bytes("publishing", Some(joined.values().map(|(entry, _)| size(entry)).sum()));
    let mut parts = BTreeMap::new();
    // Sorted names mostly stay with one part, so this many are seldom opened twice.
    const MOST_OPEN: usize = 64;
    for (&name, &(entry, part)) in joined {
        if !matches!(entry, PackageMember::File { .. }) {
            add_special(&mut zip, name, entry).map_err(failed("write", path))?;
            continue;
        }
        let from = staged.join(format!("{}.zip", part.id));
        if !parts.contains_key(&part.id) {
            if parts.len() == MOST_OPEN {
                parts.pop_first();
            }
            parts.insert(&part.id, open(File::open(&from).on("read", &from)?, &from)?);
        }
        let source = parts.get_mut(&part.id).expect("it was just opened");
        let file = source.get_raw_by_raw_name(name.as_bytes()).map_err(failed("read", &from))?;
        zip.raw_copy_file(file).map_err(failed("write", path))?;
        progress.add(size(entry));
    }
    zip.start_file(MANIFEST, options(0o644)).map_err(failed("write", path))?;
    zip.write_all(&versioned::encode(manifest)).on("write", path)?;
    zip.finish().map_err(failed("write", path))?.flush().on("write", path)
}

fn open<R: Read + Seek>(file: R, path: &Path) -> Result<ZipArchive<BufReader<R>>> {
    let zip = ZipArchive::new(BufReader::with_capacity(64 << 10, file)).map_err(failed("read the zip", path))?;
    // A zip that was cut short can end with another that it holds, which then seems to be the whole.
    if zip.offset() != 0 || zip.has_duplicate_names() {
        return Err(Error::bad_input(format!("{path:?} is damaged: it is cut short, or has two entries of one name")));
    }
    Ok(zip)
}

/// `None` for a zip that another tool made.
pub fn read_manifest(file: &File, path: &Path) -> Result<Option<Manifest>> {
    let mut zip = open(file, path)?;
    let Some(index) = zip.index_for_name(MANIFEST) else { return Ok(None) };
    let mut bytes = Vec::new();
    let entry = zip.by_index(index).map_err(failed("read the zip", path))?;
    entry.take(LARGEST_MANIFEST).read_to_end(&mut bytes).map_err(failed("read the zip", path))?;
    Ok(Some(versioned::decode(&bytes, path)?))
}

/// The size and the SHA-256 of a whole file.
pub fn measure(mut file: &File, path: &Path) -> Result<(u64, String)> {
    let mut progress = Progress::bytes("verifying", Some(file.metadata().on("read", path)?.len()));
    let mut hasher = Hasher::default();
    file.rewind().on("read", path)?;
    let size = io::copy(&mut BufReader::with_capacity(BUFFER, progress.reader(file)), &mut hasher).on("read", path)?;
    Ok((size, hasher.hex()))
}

/// Fails unless the file has the digest that `record` gives for it.
pub fn verify(file: &File, path: &Path, expected: &str, record: &str) -> Result<()> {
    match measure(file, path)? {
        (_, found) if found == expected => Ok(()),
        (_, found) => {
            Err(Error::bad_input(format!("{path:?} is damaged: its SHA-256 is {found}, and {record} says {expected}")))
        }
    }
}

/// Checks a package against `sha256`, and unpacks it into the new directory `top`, without our manifest. Each file's
/// CRC is checked too, which is all that a package with an empty marker has.
pub fn unpack(file: &File, path: &Path, sha256: Option<&str>, top: &Path) -> Result<()> {
    sha256.map_or(Ok(()), |expected| verify(file, path, expected, "its marker"))?;
    let mut zip = open(file, path)?;
    let mut progress = Progress::bytes("unpacking", zip.decompressed_size().and_then(|size| size.try_into().ok()));
    let mut tree = Unpacker::create(top, Links::Inside).map_err(|why| why.in_archive(path))?;
    for index in 0..zip.len() {
        let mut entry = zip.by_index(index).map_err(failed("read the zip", path))?;
        let name = OsStr::from_bytes(entry.name_raw()).to_owned();
        let attributes = Attributes { mode: entry.unix_mode().filter(|mode| mode & 0o777 != 0), modified: None };
        let written = if name == MANIFEST {
            Ok(())
        } else if name.as_bytes().ends_with(b"/") {
            tree.dir(name.as_ref(), attributes)
        } else if entry.is_symlink() {
            let mut target = Vec::new();
            let read = entry.take(LONGEST_LINK).read_to_end(&mut target).map_err(Failure::Read);
            read.and_then(|_| tree.symlink(name.as_ref(), OsStr::from_bytes(&target).as_ref(), None))
        } else {
            tree.file(name.as_ref(), attributes, &mut progress.reader(&mut entry))
        };
        written.map_err(|why| why.in_archive(path))?;
    }
    tree.finish().map_err(|why| why.in_archive(path))
}
