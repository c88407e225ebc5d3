//! Text files as people really save them: with a byte order mark, in UTF-16, with CRLF.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek};
use std::path::Path;

use encoding_rs::{UTF_16BE, UTF_16LE};
use encoding_rs_io::DecodeReaderBytesBuilder;

use crate::{Error, IoContext, Result, units};

const MOST_IN_MEMORY: usize = 64 << 20;

/// Reads a whole text file of at most `limit` bytes; `-` is standard input. `what` reads like "the inventory".
pub fn read(what: &str, path: &Path, limit: u64) -> Result<String> {
    let action = format!("read {what}");
    if path == Path::new("-") {
        return read_stream(io::stdin().lock(), path, limit);
    }
    let file = File::open(path).on(&action, path)?;
    let found = file.metadata().on(&action, path)?;
    if found.is_dir() {
        return Err(Error::bad_input(format!("cannot {action} {path:?}: it is a directory")));
    }
    if found.is_file() { read_from(file, path, limit, found.len()) } else { read_stream(file, path, limit) }
}

/// A long stream waits on disk until its size is known, so that refusing it takes little memory.
fn read_stream(source: impl Read, path: &Path, limit: u64) -> Result<String> {
    let mut kept = tempfile::spooled_tempfile(MOST_IN_MEMORY);
    let size = io::copy(&mut source.take(limit + 1), &mut kept).on("read", path)?;
    kept.rewind().on("read", path)?;
    read_from(kept, path, limit, size)
}

/// As [`read`], from an open source of about `size` bytes that messages call `path`.
pub fn read_from(source: impl Read, path: &Path, limit: u64, size: u64) -> Result<String> {
    let too_large = || Error::bad_input(format!("{path:?} is larger than the limit of {}", units::show_size(limit)));
    if size > limit {
        return Err(too_large());
    }
    let mut bytes = Vec::with_capacity(size as usize + 1);
    utf8(source).and_then(|text| text.take(limit + 1).read_to_end(&mut bytes)).on("read", path)?;
    if bytes.len() as u64 > limit {
        return Err(too_large());
    }
    let not_text = |bytes: &[u8], at: usize| {
        Error::at(path.display(), line_of(bytes, at), "this is not UTF-8 or UTF-16 text").hint("save the file as UTF-8")
    };
    let mut text = String::from_utf8(bytes).map_err(|why| not_text(why.as_bytes(), why.utf8_error().valid_up_to()))?;
    // What the odd byte becomes that `echo >> file` adds to UTF-16.
    text.truncate(text.strip_suffix(char::REPLACEMENT_CHARACTER).unwrap_or(&text).len());
    if let Some(at) = text.find('\0') {
        return Err(not_text(text.as_bytes(), at));
    }
    Ok(if text.contains('\r') { text.replace("\r\n", "\n").replace('\r', "\n") } else { text })
}

/// The line, from 1, that holds the byte at `offset`.
pub fn line_of(text: &[u8], offset: usize) -> usize {
    1 + text[..offset.min(text.len())].iter().filter(|&&byte| byte == b'\n').count()
}

/// `source` as a stream of UTF-8 with no byte order mark.
pub fn utf8<'a>(mut source: impl Read + 'a) -> io::Result<Box<dyn BufRead + 'a>> {
    const BUFFER: usize = 1 << 17;
    let mut start = Vec::new();
    source.by_ref().take(4).read_to_end(&mut start)?;
    // UTF-16 with no byte order mark, which the library would take for UTF-8.
    let unmarked = match start[..] {
        [1..=127, 0, 1..=127, 0] => Some(UTF_16LE),
        [0, 1..=127, 0, 1..=127] => Some(UTF_16BE),
        _ => None,
    };
    let whole = io::Cursor::new(start).chain(source);
    let decoded = DecodeReaderBytesBuilder::new().encoding(unmarked).utf8_passthru(true).strip_bom(true).build(whole);
    Ok(Box::new(BufReader::with_capacity(BUFFER, decoded)))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn decode(bytes: &[u8]) -> Result<String> {
        read_from(bytes, Path::new("f"), 100, 0)
    }

    #[test]
    fn every_way_of_saving_reads_alike() {
        let utf16 = |text: &str, bytes: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(bytes).collect::<Vec<u8>>();
        for saved in [
            "ab\né🙂\n".into(),
            "\u{feff}ab\r\né🙂\r\n".into(),
            "ab\ré🙂\r".into(),
            utf16("\u{feff}ab\r\né🙂\r\n", u16::to_le_bytes),
            utf16("\u{feff}ab\né🙂\n", u16::to_be_bytes),
            utf16("ab\né🙂\n", u16::to_le_bytes),
            utf16("ab\né🙂\n", u16::to_be_bytes),
            // As after `echo >> file`.
            [utf16("\u{feff}ab\né🙂\n", u16::to_le_bytes), vec![b'\n']].concat(),
        ] {
            assert_eq!(decode(&saved).unwrap(), "ab\né🙂\n");
        }
    }

    #[test]
    fn utf16_of_any_length_is_read_to_its_end() {
        for text in (0..200).chain(4090..4100).map(|length| "é".repeat(length) + "🙂.") {
            let saved: Vec<u8> = format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect();
            assert_eq!(io::read_to_string(utf8(&saved[..]).unwrap()).unwrap(), text);
        }
    }

    #[test]
    fn other_bytes_and_too_many_are_refused() {
        assert!(decode(b"a\n\xe9\n").unwrap_err().message.starts_with("f:2:"));
        assert!(decode(&[b'a'; 101]).unwrap_err().message.contains("limit"));
    }
}
