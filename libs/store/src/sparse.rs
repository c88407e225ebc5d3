//! Writing a new file with holes where it has only zeros, so that a sparse file stays sparse.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::FileExt;

const BLOCK: usize = 4096;

/// Writes `bytes` where the file has nothing yet. Zeros at its end count only once its length is set.
pub(crate) fn write_at(file: &File, offset: u64, bytes: &[u8]) -> io::Result<()> {
    let (head, rest) = bytes.split_at(bytes.len().min(BLOCK - (offset % BLOCK as u64) as usize));
    let (mut unwritten, mut at) = (0, 0);
    for block in std::iter::once(head).chain(rest.chunks(BLOCK)) {
        if block == &[0; BLOCK][..block.len()] {
            file.write_all_at(&bytes[unwritten..at], offset + unwritten as u64)?;
            unwritten = at + block.len();
        }
        at += block.len();
    }
    file.write_all_at(&bytes[unwritten..], offset + unwritten as u64)
}

/// Fills an empty file from its start.
pub struct Sparse<'a> {
    file: &'a File,
    length: u64,
    may_end_in_hole: bool,
}

impl<'a> Sparse<'a> {
    pub fn new(file: &'a File) -> Self {
        Self { file, length: 0, may_end_in_hole: false }
    }

    /// Gives the file its whole length.
    pub fn finish(self) -> io::Result<()> {
        if self.may_end_in_hole { self.file.set_len(self.length) } else { Ok(()) }
    }
}

impl Write for Sparse<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        write_at(self.file, self.length, bytes)?;
        self.length += bytes.len() as u64;
        self.may_end_in_hole = bytes.last().map_or(self.may_end_in_hole, |&last| last == 0);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_content_is_the_same_however_it_is_cut() {
        let content = [&[0; 5000][..], &[1; 3], &[0; 3 * BLOCK], &[2; BLOCK + 1], &[0; 9000]].concat();
        for (length, piece) in [(0, 1), (5002, 1), (content.len(), 511), (content.len(), BLOCK), (22_000, 99_999)] {
            let file = tempfile::NamedTempFile::new().unwrap();
            let mut sparse = Sparse::new(file.as_file());
            content[..length].chunks(piece).for_each(|bytes| sparse.write_all(bytes).unwrap());
            sparse.finish().unwrap();
            assert!(std::fs::read(file.path()).unwrap() == content[..length], "{length} in pieces of {piece}");
        }
    }
}
