//! Converts every stored row of a table to the types that a load is about to compare it in.
//!
//! A conversion is no change. So where tonight's snapshot has the same value for the same key, in
//! the narrower of the two types, the stored row takes the snapshot's spelling. The diff that
//! follows then finds the two equal.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, RecordBatch, StringArray};
use arrow::compute::{cast, filter_record_batch};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use itertools::Itertools;
use lockstep_diff::fingerprints;
use lockstep_diff::values::{cell_text, conform, type_name};
use lockstep_plan::{DecimalMark, Error, NameIndex, Result};

use super::profiling::date_pattern;
use super::retyping::Retyping;
use super::typing::PairColumn;
use super::{Pair, Side, TypedSource};
use crate::text::{DateOrder, Spelling, convert_or_null, is_null_word};
use lockstep_storage::parquet_io::ParquetWriter;
use lockstep_storage::{Location, PinnedFile};

/// The memory that one remembered spelling or key takes, in a hash table that has just doubled.
const BYTES_PER_CELL: u64 = 128;

/// A table's rows in their new types.
pub struct Conversion {
    pub schema: SchemaRef,
    pub file: PinnedFile,
    /// The columns whose type has changed, as the table spells them.
    pub columns: Vec<String>,
    /// The changes, in words for people.
    pub notes: Vec<String>,
}

/// A stored column that is converted.
struct ConvertedColumn<'a> {
    /// The column's place among the stored columns.
    stored: usize,
    /// The pair's column whose type it takes.
    column: &'a PairColumn,
    retyping: &'a Retyping,
    /// That column's place in the pair, unless this one only keeps its earlier values.
    supplied: Option<usize>,
}

struct TableConverter<'a> {
    pair: &'a Pair,
    stored: &'a TypedSource,
    targets: Vec<ConvertedColumn<'a>>,
    /// The place of each of the key's columns among the stored ones.
    stored_key: Vec<usize>,
    schema: SchemaRef,
}

/// Tonight's spelling of a value, by the hash of its key, its column and its normalized text.
type Spellings = HashMap<u128, Box<str>>;

impl Pair {
    /// Writes `stored`, which is every row of the table, to `file` in the types of this fully profiled
    /// pair. `copies` gives the column, if any, that keeps a column's earlier values. `None` if the
    /// rows are to stay as they are.
    pub fn convert(
        &self,
        stored: &TypedSource,
        copies: impl Fn(&str) -> Option<String>,
        file: &Location,
        memory: u64,
    ) -> Result<Option<Conversion>> {
        let converter = TableConverter::new(self, stored, copies)?;
        let cells = stored.rows.max(self.rows()) * (converter.targets.len() as u64 + 1);
        let passes = (cells * BYTES_PER_CELL).div_ceil(memory.max(1 << 20)).max(1);
        let mut writer = ParquetWriter::new(file, converter.schema.clone())?;
        let mut is_respelled = false;
        for pass in 0..passes {
            is_respelled |= converter.run(&|key| key % passes == pass, &mut writer)?;
        }
        let retyped =
            || converter.targets.iter().filter(|target| target.retyping.from != target.retyping.to);
        let name = |target: &ConvertedColumn| converter.schema.field(target.stored).name().clone();
        let notes = retyped().filter(|target| target.supplied.is_some()).map(|target| {
            let (from, to) = (type_name(&target.retyping.from), type_name(&target.retyping.to));
            format!("column `{}` went from {from} to {to}", name(target))
        });
        let (columns, notes) = (retyped().map(name).collect_vec(), notes.collect());
        if columns.is_empty() && !is_respelled {
            return Ok(None);
        }
        let file = writer.finish()?;
        Ok(Some(Conversion { schema: converter.schema, file, columns, notes }))
    }
}

impl<'a> TableConverter<'a> {
    fn new(
        pair: &'a Pair,
        stored: &'a TypedSource,
        copies: impl Fn(&str) -> Option<String>,
    ) -> Result<Self> {
        let mut fields = stored.schema().fields().iter().map(|it| (**it).clone()).collect_vec();
        let names = NameIndex::new(fields.iter().map(Field::name));
        let place = |name: &str| names.position(name);
        let mut targets = Vec::new();
        for (index, column) in pair.columns.iter().enumerate() {
            let Some(retyping) = &column.retyping else { continue };
            let copy = copies(&column.name).map(|name| (name, None));
            for (name, supplied) in [(column.name.clone(), Some(index))].into_iter().chain(copy) {
                targets.extend(place(&name).map(|stored| ConvertedColumn {
                    stored,
                    column,
                    retyping,
                    supplied,
                }));
            }
        }
        let stored_key = pair.key().iter().map(|&key| place(&pair.columns[key].name));
        let stored_key =
            stored_key.collect::<Option<_>>().ok_or_else(|| Error::bug("a table lacks its key"))?;
        for ConvertedColumn { stored, retyping, .. } in &targets {
            fields[*stored] = Field::new(fields[*stored].name(), retyping.to.clone(), true);
        }
        Ok(Self { pair, stored, targets, stored_key, schema: Arc::new(Schema::new(fields)) })
    }

    /// Converts the rows whose key's hash is `in_pass`. Tells whether any took a new spelling.
    fn run(&self, in_pass: &dyn Fn(u64) -> bool, writer: &mut ParquetWriter) -> Result<bool> {
        let (spellings, mut is_respelled) = (self.spellings(in_pass)?, false);
        let (all, mut keys) = ((0..self.schema.fields().len()).collect_vec(), HashMap::new());
        for split in 0..self.stored.splits() {
            self.stored.read(split, &all, false, |_, columns| {
                let rows = RecordBatch::try_new(self.stored.schema().clone(), columns)
                    .map_err(Error::bug)?;
                let chosen =
                    fingerprints(&self.stored_key(&rows)?, &[])?.0.into_iter().map(in_pass);
                let rows = filter_record_batch(&rows, &BooleanArray::from(chosen.collect_vec()))
                    .map_err(Error::bug)?;
                let (key, mut columns) = (self.stored_key(&rows)?, rows.columns().to_vec());
                for target in &self.targets {
                    let converted = self.converted(target, &rows, &key, &spellings)?;
                    is_respelled |= *converted != *columns[target.stored];
                    columns[target.stored] = converted;
                }
                let converted =
                    RecordBatch::try_new(self.schema.clone(), columns).map_err(Error::bug)?;
                self.check_keys(&rows, &converted, &mut keys)?;
                writer.write(&converted)
            })?;
        }
        Ok(is_respelled)
    }

    /// The spellings that tonight's snapshot has for the converted columns.
    fn spellings(&self, in_pass: &dyn Fn(u64) -> bool) -> Result<Spellings> {
        let targets =
            self.targets.iter().filter(|target| target.retyping.narrow != target.retyping.to);
        let supplied = targets.filter_map(|target| target.supplied).collect_vec();
        let (read, mut spellings) = ([self.pair.key(), &supplied].concat(), Spellings::new());
        for batch in self.pair.scan(Side::New, &read).take_while(|_| !supplied.is_empty()) {
            let texts: Vec<_> = batch?.columns().iter().map(as_text).try_collect()?;
            let with_guess = |guess| {
                let normalize_column = |(&index, text): (&usize, &StringArray)| {
                    let column = &self.pair.columns[index];
                    let Some(retyping) = &column.retyping else {
                        return Ok(Arc::new(text.clone()) as ArrayRef);
                    };
                    normalize(text, &retyping.narrow, &self.last_spelling(column, &guess))
                };
                read.iter().zip(&texts).map(normalize_column).collect::<Result<Vec<_>>>()
            };
            let guesses = [
                (DecimalMark::Point, DateOrder::DayFirst),
                (DecimalMark::Comma, DateOrder::MonthFirst),
            ];
            for normalized in guesses.map(with_guess) {
                let (normalized, width) = (normalized?, self.pair.key().len());
                let (key, values) = normalized.split_at(width);
                for ((&index, value), text) in supplied.iter().zip(values).zip(&texts[width..]) {
                    let (keys, cells) = cell_hashes(key, index, value)?;
                    for ((key, cell), text) in keys.into_iter().zip(cells).zip(text) {
                        if let Some(text) = text.filter(|_| in_pass(key)) {
                            spellings.entry(cell).or_insert_with(|| text.into());
                        }
                    }
                }
            }
        }
        Ok(spellings)
    }

    /// How the column was spelled while it had its narrower type. `guess` stands in for what the
    /// ledger does not say.
    fn last_spelling(
        &self,
        column: &PairColumn,
        (mark, order): &(DecimalMark, DateOrder),
    ) -> Spelling {
        let known = self.pair.prior_load.as_ref().and_then(|it| it.reading.column(&column.name));
        let known = known.cloned().unwrap_or_default();
        let decimal = known.mark().unwrap_or(*mark);
        Spelling {
            decimal,
            thousands: known.mark().is_some(),
            date_order: date_pattern(&self.pair.read)
                .or(known.date_order())
                .unwrap_or(order.clone()),
            declared: known.declared,
            ..exact()
        }
    }

    /// The key of stored rows, as text that is the same for the same key in the snapshot.
    fn stored_key(&self, rows: &RecordBatch) -> Result<Vec<ArrayRef>> {
        let part = |(&index, &stored): (&usize, &usize)| {
            let (column, values) = (&self.pair.columns[index], rows.column(stored));
            let (text, narrow) = (as_text(values)?, column.retyping.as_ref().map(|it| &it.narrow));
            normalize(&text, narrow.unwrap_or(&column.data_type), &self.stored_spelling(column))
        };
        self.pair.key().iter().zip(&self.stored_key).map(part).collect()
    }

    /// Stored text came from the same exports as tonight's. Other values have Lockstep's spelling.
    fn stored_spelling(&self, column: &PairColumn) -> Spelling {
        match &column.retyping {
            Some(Retyping { from: DataType::Utf8, is_declared, .. }) => {
                Spelling { declared: *is_declared, flags: true, ..column.spellings[1].clone() }
            }
            _ => Spelling { declared: true, ..exact() },
        }
    }

    fn converted(
        &self,
        target: &ConvertedColumn,
        rows: &RecordBatch,
        key: &[ArrayRef],
        spellings: &Spellings,
    ) -> Result<ArrayRef> {
        let (Retyping { from, to, narrow, .. }, stored) =
            (target.retyping, rows.column(target.stored));
        let spelling = self.stored_spelling(target.column);
        let mut text = match from {
            DataType::Boolean if to.is_numeric() => {
                as_text(&cast(stored, &DataType::Int8).map_err(Error::bug)?)?
            }
            _ => as_text(stored)?,
        };
        if let Some(index) = target.supplied.filter(|_| !spellings.is_empty()) {
            let (_, cells) =
                cell_hashes(key, index, &normalize(&as_text(stored)?, narrow, &spelling)?)?;
            let respelled = cells
                .iter()
                .zip(&text)
                .map(|(cell, own)| spellings.get(cell).map(|it| &**it).or(own));
            text = respelled.collect();
        }
        if *to == DataType::Utf8 {
            return Ok(Arc::new(text));
        }
        let is_value = |text: &&str| {
            !text.is_empty() && !is_null_word(text.as_bytes()) && !self.pair.read.null.matches(text)
        };
        let text: StringArray = text.iter().map(|cell| cell.filter(is_value)).collect();
        let values = read_as(&text, to, &spelling)?;
        let Some(row) = (0..text.len()).find(|&row| text.is_valid(row) && values.is_null(row))
        else {
            return Ok(values);
        };
        let (name, value) = (self.schema.field(target.stored).name(), text.value(row));
        let (from, to, key) = (type_name(from), type_name(to), self.describe_key(rows, row));
        let error = Error::input(format!(
            "column `{name}` cannot go from {from} to {to}: the stored row with {key} has {value:?}"
        ));
        Err(error.hint(
            "declare a type that holds it, such as text, with --type; \
             or, if it stands for NULL, say so with --null",
        ))
    }

    /// Refuses two stored keys that become one. `seen` has the hashes of those met so far.
    fn check_keys(
        &self,
        before: &RecordBatch,
        after: &RecordBatch,
        seen: &mut HashMap<u128, u128>,
    ) -> Result<()> {
        if !self.targets.iter().any(|target| self.stored_key.contains(&target.stored)) {
            return Ok(());
        }
        let hashes = |rows: &RecordBatch| {
            let key = self.stored_key.iter().map(|&at| rows.column(at).clone()).collect_vec();
            fingerprints(&key, &[]).map(|(_, hashes)| hashes)
        };
        for (row, (old, new)) in hashes(before)?.into_iter().zip(hashes(after)?).enumerate() {
            if *seen.entry(new).or_insert(old) != old {
                let (old, new) = (self.describe_key(before, row), self.describe_key(after, row));
                return Err(Error::input(format!(
                    "two stored keys would both become {new}; one of them is {old}"
                ))
                .hint(
                    "declare the key's type as it is stored, or load into a table of another name",
                ));
            }
        }
        Ok(())
    }

    fn describe_key(&self, rows: &RecordBatch, row: usize) -> String {
        let part = |&at: &usize| {
            let value = cell_text(rows.column(at), row).unwrap_or_else(|| "NULL".to_owned());
            format!("{} = {value}", self.schema.field(at).name())
        };
        self.stored_key.iter().map(part).join(", ")
    }
}

/// Lockstep's own spelling of values, in which nothing is rounded.
fn exact() -> Spelling {
    Spelling { flags: true, exact_floats: true, ..Spelling::default() }
}

fn as_text(values: &ArrayRef) -> Result<StringArray> {
    Ok(conform(values, &DataType::Utf8)?.as_string().clone())
}

/// Parses text, and gives NULL where it is no value of the type. A column that was once widened to
/// text holds Lockstep's spelling beside the file's, so both are tried.
fn read_as(text: &StringArray, to: &DataType, spelling: &Spelling) -> Result<ArrayRef> {
    let spelled = convert_or_null(text, to, spelling)?;
    if spelled.null_count() == text.null_count() {
        return Ok(spelled);
    }
    let own = Spelling { decimal: DecimalMark::Point, thousands: false, ..spelling.clone() };
    let is_read = arrow::compute::is_not_null(&spelled).map_err(Error::bug)?;
    arrow::compute::kernels::zip::zip(&is_read, &spelled, &convert_or_null(text, to, &own)?)
        .map_err(Error::bug)
}

/// Gives all spellings of one value of the type `narrow` the same text. Other text stays as it is.
fn normalize(text: &StringArray, narrow: &DataType, spelling: &Spelling) -> Result<ArrayRef> {
    if narrow.is_nested() || matches!(narrow, DataType::Null | DataType::Binary) {
        return Ok(Arc::new(text.clone()));
    }
    let values = as_text(&read_as(text, narrow, spelling)?)?;
    Ok(Arc::new(
        values.iter().zip(text).map(|(value, text)| value.or(text)).collect::<StringArray>(),
    ))
}

/// Each row's hash of its key, and that of its key with its value in the pair's column `index`.
fn cell_hashes(key: &[ArrayRef], index: usize, values: &ArrayRef) -> Result<(Vec<u64>, Vec<u128>)> {
    let (keys, cells) = fingerprints(key, std::slice::from_ref(values))?;
    Ok((keys, cells.into_iter().map(|cell| cell ^ index as u128).collect()))
}
