//! Copies one core's changes to an unlogged table of its own, in the snapshot's types.
//!
//! A row holds `gone` (a delete, with only its key), `changed` (a bit for each column that the
//! diff found changed; NULL in an insert), `ends` (the `_valid_to` of the stored version that it is
//! about) and the supplied columns, named by their place in the pair.

use std::collections::BTreeSet;

use arrow::array::{Array, RecordBatch};
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::SchemaRef;
use itertools::Itertools;
use lockstep_diff::Changes;
use lockstep_diff::values::conform;
use lockstep_plan::{NameIndex, Result, ServerUrl};
use serde::{Deserialize, Serialize};

use crate::encode::{Encoder, NULL, field};
use crate::ledger;
use lockstep_sources::postgres::connection::Connection;
use lockstep_sources::postgres::decode::{SIGNATURE, WireType};
use lockstep_warehouse::{
    ChangeWriter, Target, VALID_TO, crash_point, has, instant_type, position,
};

const COPY_BYTES: usize = 8 << 20;

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct StagingReceipt {
    /// `None` if there were no changes.
    pub table: Option<String>,
    pub rows: u64,
    /// The pair's columns in which a staged row has NULL.
    pub with_nulls: BTreeSet<usize>,
    /// A staged row is about a closed version.
    pub has_ends: bool,
}

pub struct StagingWriter {
    url: ServerUrl,
    target: Target,
    schema: SchemaRef,
    /// The supplied columns among the pair's, and whether each is in the key.
    columns: Vec<(usize, bool)>,
    /// The position of `_valid_to` in the pair.
    valid_to: Option<usize>,
    /// Opened with the first COPY.
    open: Option<(Connection, String)>,
    pending: Vec<u8>,
    receipt: StagingReceipt,
}

impl StagingWriter {
    pub fn new(url: &ServerUrl, target: &Target, schema: SchemaRef) -> Self {
        let names = schema.fields().iter().map(|field| field.name()).enumerate();
        let index = NameIndex::new(&target.supplied);
        let supplied = names.filter(|(_, name)| index.contains(name));
        Self {
            url: url.clone(),
            columns: supplied.map(|(at, name)| (at, has(&target.layout.key, name))).collect(),
            valid_to: position(&schema, VALID_TO).filter(|_| target.layout.versioned),
            target: target.clone(),
            schema,
            open: None,
            pending: Vec::new(),
            receipt: StagingReceipt::default(),
        }
    }

    fn add(
        &mut self,
        rows: &RecordBatch,
        old: Option<&RecordBatch>,
        changed: &[BooleanBuffer],
    ) -> Result<()> {
        let gone = old.is_some() && changed.is_empty();
        let ends = old.zip(self.valid_to).map(|(old, at)| old.column(at));
        let ends = ends.filter(|ends| ends.logical_null_count() < ends.len());
        let ends = ends.map(|ends| Encoder::new(&conform(ends, &instant_type())?)).transpose()?;
        self.receipt.has_ends |= ends.is_some();
        let mut encoders = vec![ends];
        for &(at, is_key) in &self.columns {
            let array = (is_key || !gone).then(|| rows.column(at));
            if array.is_some_and(|array| array.logical_null_count() > 0) {
                self.receipt.with_nulls.insert(at);
            }
            let place = |error: lockstep_plan::Error| {
                error.within(format!("column `{}`", self.schema.field(at).name()))
            };
            encoders.push(array.map(Encoder::new).transpose().map_err(place)?);
        }
        let mut bits = vec![0u8; changed.len().div_ceil(8)];
        for row in 0..rows.num_rows() {
            let out = &mut self.pending;
            if out.is_empty() {
                out.extend(SIGNATURE);
            }
            out.extend((encoders.len() as u16 + 2).to_be_bytes());
            field(&[gone.into()], out);
            bits.fill(0);
            for (at, column) in changed.iter().enumerate() {
                bits[at / 8] |= u8::from(column.value(row)) << (at % 8);
            }
            if bits.is_empty() {
                out.extend(NULL)
            } else {
                field(&bits, out)
            }
            for encoder in &encoders {
                match encoder {
                    Some(encoder) => encoder.write(row, out),
                    None => out.extend(NULL),
                }
            }
            if out.len() >= COPY_BYTES {
                self.send()?;
            }
        }
        Ok(())
    }

    fn send(&mut self) -> Result<()> {
        if self.pending.is_empty() {
            return Ok(());
        }
        let (connection, table) = match self.open.take() {
            Some(open) => open,
            None => self.create()?,
        };
        let mut data = std::mem::take(&mut self.pending);
        data.extend([0xff; 2]);
        let copied =
            connection.copy_in(&format!("copy {table} from stdin (format binary)"), data.into());
        self.receipt.rows += ledger::unless_overtaken(&connection, self.target.entry, copied)?;
        self.open = Some((connection, table));
        Ok(())
    }

    fn create(&self) -> Result<(Connection, String)> {
        let connection = Connection::open(&self.url)?;
        let table = ledger::staging_table(self.target.entry, &self.target.run);
        let mut columns = self.columns.iter().map(|(at, _)| {
            format!("c{at} {}", WireType::holding(self.schema.field(*at).data_type()).sql())
        });
        let create = format!(
            "create unlogged table {table} (gone boolean, changed bytea, ends timestamptz, {})
             with (autovacuum_enabled = false)",
            columns.join(", ")
        );
        crash_point("before creating a staging table");
        ledger::create_beside(&connection, &create)?;
        crash_point("after creating a staging table");
        Ok((connection, table))
    }
}

impl ChangeWriter for StagingWriter {
    type Receipt = StagingReceipt;

    fn write(&mut self, changes: Changes) -> Result<()> {
        match changes {
            Changes::Inserted { new } => self.add(&new, None, &[]),
            Changes::Updated { old, new, changed, .. } => self.add(&new, Some(&old), &changed),
            Changes::Deleted { old, .. } => self.add(&old, Some(&old), &[]),
        }
    }

    fn finish(mut self) -> Result<StagingReceipt> {
        self.send()?;
        Ok(StagingReceipt { table: self.open.map(|(_, table)| table), ..self.receipt })
    }
}
