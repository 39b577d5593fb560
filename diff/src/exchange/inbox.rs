//! Keeps a task's parcels until it has them all: in memory up to a budget, then on disk.

use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;

use arrow::buffer::Buffer;
use itertools::Itertools;
use lockstep_plan::{Error, Result};

use super::{Content, Parcel};

enum Kept {
    InMemory(Buffer),
    OnDisk { offset: u64, len: usize },
}

pub(crate) struct Inbox<'a> {
    folder: &'a Path,
    room: usize,
    kept: BTreeMap<(u32, Content), Vec<Kept>>,
    file: Option<File>,
    spilled: u64,
}

impl<'a> Inbox<'a> {
    pub fn new(folder: &'a Path, room: usize) -> Self {
        Self { folder, room, kept: BTreeMap::new(), file: None, spilled: 0 }
    }

    pub fn put(&mut self, Parcel { route, content, bytes }: Parcel) -> Result<()> {
        let kept = if let Some(room) = self.room.checked_sub(bytes.len()) {
            self.room = room;
            Kept::InMemory(bytes)
        } else {
            // Parcels may share one allocation, which a single small one would keep alive.
            self.room = 0;
            self.spill(&bytes).map_err(|error| self.disk_error(&error))?
        };
        self.kept.entry((route, content)).or_default().push(kept);
        Ok(())
    }

    fn spill(&mut self, bytes: &[u8]) -> io::Result<Kept> {
        let file = match &mut self.file {
            Some(file) => file,
            none => {
                std::fs::create_dir_all(self.folder)?;
                none.insert(tempfile::tempfile_in(self.folder)?)
            }
        };
        let offset = self.spilled;
        file.write_all_at(bytes, offset)?;
        self.spilled += bytes.len() as u64;
        Ok(Kept::OnDisk { offset, len: bytes.len() })
    }

    fn disk_error(&self, error: &io::Error) -> Error {
        Error::io(format_args!("spilling to {}", self.folder.display()), error)
    }

    pub fn spilled(&self) -> u64 {
        self.spilled
    }

    pub fn routes(&self) -> Vec<u32> {
        self.kept.keys().map(|(route, _)| *route).dedup().collect()
    }

    pub fn bytes(&self, route: u32, content: Content) -> usize {
        let len = |kept: &Kept| match kept {
            Kept::InMemory(bytes) => bytes.len(),
            Kept::OnDisk { len, .. } => *len,
        };
        self.kept.get(&(route, content)).map_or(0, |all| all.iter().map(len).sum())
    }

    /// Hands out these parcels one at a time, and forgets them.
    pub fn take(&mut self, route: u32, content: Content) -> impl Iterator<Item = Result<Buffer>> {
        let kept = self.kept.remove(&(route, content)).unwrap_or_default();
        kept.into_iter().map(|kept| match (kept, &self.file) {
            (Kept::InMemory(bytes), _) => Ok(bytes),
            (Kept::OnDisk { offset, len }, Some(file)) => {
                let mut bytes = vec![0_u8; len];
                file.read_exact_at(&mut bytes, offset).map_err(|error| self.disk_error(&error))?;
                Ok(Buffer::from_vec(bytes))
            }
            (Kept::OnDisk { .. }, None) => Err(Error::bug("a spilled parcel has no file")),
        })
    }

    /// All that a [`Tray`](super::Tray) sent for this route.
    pub fn take_entries<const N: usize>(
        &mut self,
        route: u32,
        content: Content,
    ) -> Result<Vec<[u8; N]>> {
        let mut entries = Vec::with_capacity(self.bytes(route, content) / N);
        for bytes in self.take(route, content) {
            entries.extend_from_slice(bytes?.as_chunks().0);
        }
        Ok(entries)
    }
}
