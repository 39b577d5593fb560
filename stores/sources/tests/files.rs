//! Small files to read, and what comes out of them.

use lockstep_diff::values::{cell_text, type_name};
use lockstep_plan::{CompareOptions, ReadOptions, Result};
use lockstep_sources::source::{Pair, Side, Source};
use lockstep_sources::{Expected, inputs};
use lockstep_storage::Location;
use tempfile::TempDir;

pub struct Folder(TempDir);

pub type Row = Vec<Option<String>>;

impl Default for Folder {
    fn default() -> Self {
        Self(tempfile::tempdir().unwrap())
    }
}

impl Folder {
    pub fn location(&self, name: &str) -> Location {
        self.0.path().join(name).into()
    }

    pub fn csv(&self, name: &str, text: impl AsRef<[u8]>, options: &ReadOptions) -> Result<Source> {
        std::fs::write(self.0.path().join(name), text).unwrap();
        let (file, key) = (self.location(name), by_id().key);
        inputs::open(file.as_str(), Expected::key(&key), options, &self.location("scratch"))
    }

    /// The file against nothing, with every guess checked.
    pub fn alone(&self, text: impl AsRef<[u8]>, options: &ReadOptions) -> Result<Pair> {
        Pair::new(Source::empty("old"), self.csv("new.csv", text, options)?, options, &by_id())?
            .fully_profiled()
    }
}

pub fn by_id() -> CompareOptions {
    CompareOptions { key: vec!["id".to_owned()], ..CompareOptions::default() }
}

pub fn types(pair: &Pair) -> Vec<String> {
    pair.schema().fields().iter().map(|field| type_name(field.data_type())).collect()
}

pub fn rows(pair: &Pair, side: Side) -> Result<Vec<Row>> {
    let mut rows = Vec::new();
    for batch in pair.scan(side, &(0..pair.schema().fields().len()).collect::<Vec<_>>()) {
        let batch = batch?;
        let row = |row| batch.columns().iter().map(|column| cell_text(column, row)).collect();
        rows.extend((0..batch.num_rows()).map(row));
    }
    Ok(rows)
}
