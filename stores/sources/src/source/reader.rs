//! A [`Pair`] as the differential algorithms read it.

use std::sync::atomic::{AtomicU64, Ordering};

use arrow::array::{BinaryArray, RecordBatch};
use arrow::datatypes::DataType;
use itertools::Itertools;
use lockstep_diff::{Block, Blocks, Fingerprints, Need, PairLayout, Position, Snapshots, Unpacked};
use lockstep_plan::{Error, Result};

use super::part::{Origin, Part, Pieces, Request, Wanted, csv_columns};
use super::{FingerprintFile, Pair, Side};
use crate::csv::Records;

pub struct PairReader<'a> {
    pair: &'a Pair,
    layout: PairLayout,
    /// For each side, all columns of the schema.
    rows: [Vec<Wanted>; 2],
    keys: [Vec<Wanted>; 2],
    bytes_read: AtomicU64,
}

impl<'a> PairReader<'a> {
    pub(super) fn new(pair: &'a Pair) -> Self {
        let layout = pair.layout();
        let rows = [0, 1].map(|side| {
            let columns = pair.columns.iter().enumerate().map(|(index, column)| Wanted {
                name: column.places[side]
                    .map(|place| pair.sources[side].columns[place].name.clone()),
                data_type: column.data_type.clone(),
                spelling: column.spellings[side].clone(),
                // The merge orders one side's keys against the other's, which takes one type.
                views: !layout.key.contains(&index),
            });
            columns.collect_vec()
        });
        let keys = rows.each_ref().map(|all| layout.key.iter().map(|&c| all[c].clone()).collect());
        Self { pair, layout, rows, keys, bytes_read: AtomicU64::new(0) }
    }

    pub fn bytes_read(&self) -> u64 {
        self.bytes_read.load(Ordering::Relaxed)
    }

    fn part(&self, side: Side, split: u32) -> (&'a Part, u32) {
        let source = &self.pair.sources[side as usize];
        let (part, split) = source.locate(split);
        (&source.parts[part], split)
    }

    fn pieces<'r>(
        &'r self,
        side: Side,
        split: u32,
        marks: Option<&[u32]>,
        wanted: &'r [Wanted],
        raw: bool,
    ) -> Result<Pieces<'r>> {
        let (part, split) = self.part(side, split);
        let null = self.pair.read.null.as_deref();
        part.read(split, marks, Request { wanted, null, raw, bytes_read: &self.bytes_read })
    }

    /// Some columns of a split, in up to `most` batches.
    pub(super) fn batches(
        &self,
        side: Side,
        split: u32,
        columns: &[usize],
        most: usize,
    ) -> Result<Vec<RecordBatch>> {
        let plain =
            |&column: &usize| Wanted { views: false, ..self.rows[side as usize][column].clone() };
        let wanted = columns.iter().map(plain).collect_vec();
        let schema = std::sync::Arc::new(self.layout.schema.project(columns).map_err(Error::bug)?);
        let pieces = self.pieces(side, split, None, &wanted, false)?;
        pieces
            .take(most)
            .map(|piece| RecordBatch::try_new(schema.clone(), piece?.1).map_err(Error::bug))
            .collect()
    }

    /// Whether most of the old snapshot need not be read.
    pub(super) fn has_stored_fingerprints(&self) -> Result<bool> {
        let stored = |part: &'a Part| match part {
            Part::Parquet(file) => file.input.fingerprints.as_ref(),
            Part::Csv(_) => None,
        };
        let parts = &self.pair.old().parts;
        let covered: u32 =
            parts.iter().filter(|part| stored(part).is_some()).map(Part::splits).sum();
        match parts.iter().find_map(stored) {
            Some(file) if 2 * covered > self.pair.old().splits() => {
                FingerprintFile::new(self.pair).matches(file)
            }
            _ => Ok(false),
        }
    }
}

impl Snapshots for PairReader<'_> {
    fn layout(&self) -> &PairLayout {
        &self.layout
    }

    fn splits(&self, side: Side) -> u32 {
        self.pair.sources[side as usize].splits()
    }

    fn read<'r>(&'r self, side: Side, split: u32, need: Need<'r>) -> Result<Blocks<'r>> {
        let (keys, rows) = (&self.keys[side as usize], &self.rows[side as usize]);
        let (wanted, raw) = match need {
            Need::Keys => (keys, false),
            _ if self.layout.raw_records => (keys, true),
            _ => (rows, false),
        };
        let marks = if let Need::Marked(marks) = need { Some(marks) } else { None };
        let pieces = self.pieces(side, split, marks, wanted, raw)?;
        Ok(Box::new(pieces.map_ok(move |(marks, columns)| Block { split, marks, columns })))
    }

    fn stored_fingerprints(&self, side: Side, split: u32) -> Result<Option<Fingerprints>> {
        let (Part::Parquet(file), local) = self.part(side, split) else { return Ok(None) };
        let Some(stored) = &file.input.fingerprints else { return Ok(None) };
        let extent = file.splits[local as usize];
        let rows = extent.first_row..extent.first_row + extent.rows as u64;
        let Some(entries) = FingerprintFile::new(self.pair).read(stored, rows)? else {
            return Ok(None);
        };
        self.bytes_read.fetch_add(entries.len() as u64, Ordering::Relaxed);
        let marks = match file.input.skip_where_set {
            Some(_) => self
                .pieces(side, split, None, &[], false)?
                .map_ok(|(marks, _)| marks)
                .flatten_ok()
                .try_collect()?,
            None => (0..extent.rows as u32).collect(),
        };
        Ok(Some(FingerprintFile::pick(&entries, marks)))
    }

    fn unpack(&self, side: Side, records: &BinaryArray, at: &[u64]) -> Result<Unpacked> {
        let (wanted, source) = (&self.rows[side as usize], &self.pair.sources[side as usize]);
        let Some(Part::Csv(csv)) = source.parts.first() else {
            return Err(Error::bug("raw records of no CSV file"));
        };
        let records = Records::rejoin(records.iter().flatten(), &csv.dialect, usize::MAX);
        let records = records.map_err(|fault| Error::bug(fault.error))?;
        let origins = Origin::of_each(wanted, &csv.names, &csv.input);
        let place = |row: usize| self.place(side, at[row].into());
        let typed = csv_columns(&records, &origins, wanted, place)?;
        // Text is spelled one way only, and a survey leaves nothing to doubt.
        let doubtful =
            wanted.iter().positions(|w| w.data_type != DataType::Utf8 && self.pair.is_guessed());
        let spelled = |column: usize| {
            let field = origins[column].field().unwrap_or_default();
            (
                column,
                records
                    .column(field)
                    .map(|cell| cell.map(|text| xxhash_rust::xxh3::xxh3_64(&text)))
                    .collect(),
            )
        };
        Ok(Unpacked { typed, spellings: doubtful.map(spelled).collect() })
    }

    fn place(&self, side: Side, at: Position) -> Result<String> {
        let (part, split) = self.part(side, at.split);
        part.place(split, at.mark)
    }
}
