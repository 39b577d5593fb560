//! Zip archives. A member is only ever matched by its name, and unpacked under a name of our own.

use std::io::{self, Read, Seek, SeekFrom};

use bytes::Bytes;
use lockstep_plan::{Error, Result};
use lockstep_storage::damage::damaged;
use lockstep_storage::{Location, OpenFile, PinnedFile};
use zip::ZipArchive;

const MAX_MEMBERS: usize = 10_000;
const MAX_UNPACKED_BYTES: u64 = 64 << 30;
/// Past the first GiB, an archive may unpack to this many times its size. Exports reach about 20.
const MAX_RATIO: u64 = 200;
const READ_BYTES: u64 = 1 << 20;

#[derive(Clone)]
pub struct Archive {
    pub file: PinnedFile,
    zip: ZipArchive<SeekableFile>,
}

pub fn is_archive(name: &str) -> bool {
    name.rsplit_once('.').is_some_and(|(_, extension)| extension.eq_ignore_ascii_case("zip"))
}

impl Archive {
    /// The archive that `location` names or lies in, and the path inside it, which may be empty.
    pub fn holding(location: &str) -> Result<Option<(Self, &str)>> {
        let ends = location.match_indices('/').map(|(slash, _)| slash).chain([location.len()]);
        for end in ends.filter(|&end| is_archive(&location[..end])) {
            if let Some(file) = Location::new(&location[..end]).pin()? {
                return Ok(Some((Self::open(file)?, location[end..].trim_matches('/'))));
            }
        }
        Ok(None)
    }

    pub fn open(file: PinnedFile) -> Result<Self> {
        let label = file.location.clone();
        let reader = SeekableFile { file: file.open()?, position: 0, buffered: (0, Bytes::new()) };
        let mut zip = ZipArchive::new(reader).map_err(|error| damaged(label.as_str(), error))?;
        let refuse = |limit: String| {
            Error::input(format!("{label} {limit}")).hint("unpack it, and name the folder")
        };
        if zip.len() > MAX_MEMBERS {
            return Err(refuse(format!("has more than the limit of {MAX_MEMBERS} members")));
        }
        let limit = MAX_UNPACKED_BYTES.min(file.size.saturating_mul(MAX_RATIO).max(1 << 30));
        if unpacked_size(&mut zip, label.as_str())? > limit {
            let limits = format!("{} GiB, or {MAX_RATIO} times its size", MAX_UNPACKED_BYTES >> 30);
            return Err(refuse(format!("unpacks to more than the limit of {limits}")));
        }
        Ok(Self { file, zip })
    }

    /// The index and the path of each member that is a file.
    pub fn members(&self) -> Vec<(usize, String)> {
        let named =
            (0..self.zip.len()).filter_map(|at| Some((at, self.zip.name_for_index(at)?.ok()?)));
        let paths = named.map(|(at, name)| (at, name.replace('\\', "/")));
        let mut files: Vec<_> = paths.filter(|(_, path)| !path.ends_with('/')).collect();
        files.sort_by(|a, b| a.1.cmp(&b.1));
        files
    }

    /// Gives `read` a member's bytes.
    pub fn read<T>(
        &self,
        index: usize,
        label: &str,
        read: impl FnOnce(&mut dyn Read) -> Result<T>,
    ) -> Result<T> {
        let mut zip = self.zip.clone();
        let member = zip.by_index(index).map_err(|error| {
            Error::input(format!("{label} cannot be unpacked: {error}"))
                .hint("zip it again with no password and with Deflate, or unpack it")
        })?;
        let stated = member.size();
        // One byte more reaches the member's end, where its checksum is verified.
        let mut limited = member.take(stated.saturating_add(1));
        let outcome = read(&mut limited)?;
        if limited.limit() != 1 {
            return Err(damaged(label, "it does not have the size that the archive states"));
        }
        Ok(outcome)
    }
}

/// The sum of the sizes that an archive states for its members.
pub(super) fn unpacked_size(zip: &mut ZipArchive<impl Read + Seek>, label: &str) -> Result<u64> {
    (0..zip.len()).try_fold(0_u64, |total, index| {
        let member = zip.by_index_raw(index).map_err(|error| damaged(label, error))?;
        Ok(total.saturating_add(member.size()))
    })
}

#[derive(Clone)]
struct SeekableFile {
    file: OpenFile,
    position: u64,
    /// The bytes that were read last, and where they start.
    buffered: (u64, Bytes),
}

impl Read for SeekableFile {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let (start, bytes) = &self.buffered;
        if !(*start..start + bytes.len() as u64).contains(&self.position) {
            let range = self.position..self.position.saturating_add(READ_BYTES);
            self.buffered = (self.position, self.file.read(range).map_err(io::Error::other)?);
        }
        let (start, bytes) = &self.buffered;
        let count = (&bytes[(self.position - start) as usize..]).read(buffer)?;
        self.position += count as u64;
        Ok(count)
    }
}

impl Seek for SeekableFile {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let position = match to {
            SeekFrom::Start(offset) => Some(offset),
            SeekFrom::End(offset) => self.file.pinned().size.checked_add_signed(offset),
            SeekFrom::Current(offset) => self.position.checked_add_signed(offset),
        };
        self.position = position.ok_or(io::ErrorKind::InvalidInput)?;
        Ok(self.position)
    }
}
