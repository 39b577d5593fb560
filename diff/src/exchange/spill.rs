//! An unnamed temporary file for shuffle blocks that do not fit in memory.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::FileExt;
use std::path::Path;

use arrow::buffer::Buffer;
use lockstep_plan::{Error, Result};

/// The most bytes that are written or read at once, unless one block is larger.
const EXTENT_BYTES: usize = 1 << 20;
/// Arrow copies what is not aligned for its widest values.
const ALIGNMENT: usize = 16;

/// Blocks that are adjacent in the file.
pub(super) struct SpillExtent {
    offset: u64,
    bytes: usize,
    lengths: Vec<usize>,
}

pub(super) struct SpillFile<'a> {
    folder: &'a Path,
    /// The file is created on first use.
    file: Option<BufWriter<File>>,
    len: u64,
}

impl<'a> SpillFile<'a> {
    pub fn new(folder: &'a Path) -> Self {
        Self { folder, file: None, len: 0 }
    }

    pub fn len(&self) -> u64 {
        self.len
    }

    /// Writes the blocks and adds their places to `extents`. Reading them needs a
    /// [`flush`](Self::flush).
    pub fn append(&mut self, blocks: &[Buffer], extents: &mut Vec<SpillExtent>) -> Result<()> {
        for block in blocks {
            let bytes = block.len().next_multiple_of(ALIGNMENT);
            self.write(block, bytes).map_err(|error| self.disk_error(&error))?;
            let has_room = |last: &&mut SpillExtent| {
                last.offset + last.bytes as u64 == self.len && last.bytes + bytes <= EXTENT_BYTES
            };
            if let Some(last) = extents.last_mut().filter(has_room) {
                last.bytes += bytes;
                last.lengths.push(block.len());
            } else {
                extents.push(SpillExtent { offset: self.len, bytes, lengths: vec![block.len()] });
            }
            self.len += bytes as u64;
        }
        Ok(())
    }

    fn write(&mut self, block: &[u8], padded: usize) -> io::Result<()> {
        let file = match &mut self.file {
            Some(file) => file,
            none => {
                std::fs::create_dir_all(self.folder)?;
                let file = tempfile::tempfile_in(self.folder)?;
                none.insert(BufWriter::with_capacity(EXTENT_BYTES / 4, file))
            }
        };
        file.write_all(block)?;
        file.write_all(&[0; ALIGNMENT][..padded - block.len()])
    }

    pub fn flush(&mut self) -> Result<()> {
        self.file.as_mut().map_or(Ok(()), Write::flush).map_err(|error| self.disk_error(&error))
    }

    pub fn read(&self, extent: SpillExtent) -> Result<impl Iterator<Item = Buffer> + use<>> {
        let file = self.file.as_ref().ok_or_else(|| Error::bug("a spilled block has no file"))?;
        let mut bytes = vec![0_u8; extent.bytes];
        let read = file.get_ref().read_exact_at(&mut bytes, extent.offset);
        read.map_err(|error| self.disk_error(&error))?;
        let (bytes, mut end) = (Buffer::from_vec(bytes), 0);
        Ok(extent.lengths.into_iter().map(move |length| {
            let start = end;
            end += length.next_multiple_of(ALIGNMENT);
            bytes.slice_with_length(start, length)
        }))
    }

    fn disk_error(&self, error: &io::Error) -> Error {
        Error::io(format_args!("spilling to {}", self.folder.display()), error)
    }
}
