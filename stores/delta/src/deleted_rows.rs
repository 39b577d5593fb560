//! A data file's deletion vector: its file, and its name in the Delta log.

use deltalake_core::kernel::{DeletionVectorDescriptor, StorageType};
use lockstep_plan::Result;
use lockstep_storage::{DeletionVector, Location, RowSet, VectorExtent, VectorFile};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

/// The Delta protocol fixes how a vector's file is named.
pub const FILE_PREFIX: &str = "deletion_vector_";
const FILE_SUFFIX: &str = ".bin";
/// The length of a UUID in the Z85 encoding.
const ID_CHARACTERS: usize = 20;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DeletedRows {
    /// Relative to the table's folder.
    pub path: String,
    #[serde(flatten)]
    pub extent: VectorExtent,
}

fn path_of(folder: &str, id: Uuid) -> String {
    let slash = if folder.is_empty() { "" } else { "/" };
    format!("{folder}{slash}{FILE_PREFIX}{id}{FILE_SUFFIX}")
}

impl DeletedRows {
    /// Durably writes `rows` to a file of their own, in one of the table's folders.
    pub fn write(table: &Location, folder: &str, id: Uuid, rows: &RowSet) -> Result<Self> {
        let (mut file, path) = (VectorFile::default(), path_of(folder, id));
        let extent = file.add(rows)?;
        table.join(&path).replace(&file.0)?;
        Ok(Self { path, extent })
    }

    pub fn locate(&self, table: &Location) -> DeletionVector {
        DeletionVector { file: table.join(&self.path), extent: self.extent }
    }

    pub fn folder(&self) -> &str {
        self.path.rsplit_once('/').map_or("", |(folder, _)| folder)
    }

    /// `None` for a vector that lies in the log itself, or outside the table's folder.
    pub fn from_log(listed: &DeletionVectorDescriptor) -> Option<Self> {
        let name = &listed.path_or_inline_dv;
        let (folder, id) = name.split_at_checked(name.len().checked_sub(ID_CHARACTERS)?)?;
        let id = Uuid::from_slice(&z85::decode(id).ok()?).ok()?;
        let extent = VectorExtent {
            offset: listed.offset?.try_into().ok()?,
            bytes: listed.size_in_bytes.try_into().ok()?,
            rows: listed.cardinality.try_into().ok()?,
        };
        let is_relative = listed.storage_type == StorageType::UuidRelativePath;
        is_relative.then(|| Self { path: path_of(folder, id), extent })
    }

    pub fn to_log(&self) -> Option<DeletionVectorDescriptor> {
        let id = self.path.rsplit_once(FILE_PREFIX)?.1.strip_suffix(FILE_SUFFIX)?;
        let id = z85::encode(Uuid::parse_str(id).ok()?);
        Some(DeletionVectorDescriptor {
            storage_type: StorageType::UuidRelativePath,
            path_or_inline_dv: format!("{}{id}", self.folder()),
            offset: Some(self.extent.offset as i32),
            size_in_bytes: self.extent.bytes as i32,
            cardinality: self.extent.rows as i64,
        })
    }

    /// The same rows, as they are numbered in `copy`, which lacks the ascending rows `erased`. The
    /// new file's name follows from the old one's, so a repeated call writes the same file.
    pub fn renumbered(&self, table: &Location, copy: &str, erased: &[u64]) -> Result<Option<Self>> {
        let renumber =
            |row: u64| erased.binary_search(&row).err().map(|before| row - before as u64);
        let rows: RowSet = self.locate(table).read()?.iter().filter_map(renumber).collect();
        let name = format!("{copy} {} {}", self.path, self.extent.offset);
        let id = uuid::Builder::from_random_bytes(
            xxhash_rust::xxh3::xxh3_128(name.as_bytes()).to_le_bytes(),
        );
        (!rows.is_empty())
            .then(|| Self::write(table, self.folder(), id.into_uuid(), &rows))
            .transpose()
    }
}
