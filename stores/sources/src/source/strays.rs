//! Finds the value that would turn a column of numbers, dates or booleans into text.

use std::sync::atomic::AtomicU64;

use arrow::array::AsArray;
use arrow::datatypes::DataType;
use lockstep_diff::values::type_name;
use lockstep_plan::{Error, ReadOptions, Result};

use super::Source;
use super::part::{Request, Wanted};
use super::profiling::date_pattern;
use crate::text::{DateOrder, MarkClues, Marks, Profile, narrowest_type};

/// A column of one snapshot that does not fit the type that it had.
pub(super) struct Stray<'a> {
    pub source: &'a Source,
    pub column: usize,
    pub stored: &'a DataType,
    /// The type in the snapshot's files that give it one, widened to `stored`.
    pub typed: &'a DataType,
    pub clues: MarkClues,
    pub usual_order: Option<DateOrder>,
    /// What all of its values leave open.
    pub marks: Marks,
}

impl Stray<'_> {
    /// The refusal, with the first such value and its place. The source must have been surveyed.
    pub fn find(&self, options: &ReadOptions) -> Result<Option<Error>> {
        let (source, pattern) = (self.source, date_pattern(options));
        let column = &source.columns[self.column];
        let wanted = [Wanted::text(&column.name)];
        let mut seen = Profile::new(column.is_quoted(), source.delimiter());
        for split in 0..source.splits() {
            let (part, split) = source.locate(split);
            let (part, bytes_read) = (&source.parts[part], &AtomicU64::new(0));
            let request =
                Request { wanted: &wanted, null: options.null.as_deref(), raw: false, bytes_read };
            for piece in part.read(split, None, request)? {
                let (marks, texts) = piece?;
                for (mark, cell) in marks.into_iter().zip(texts[0].as_string::<i32>()) {
                    let Some(value) = cell.filter(|cell| Some(*cell) != column.null.as_deref())
                    else {
                        continue;
                    };
                    seen.observe(value.as_bytes(), pattern.as_ref());
                    seen.settle(&self.clues, self.usual_order.as_ref());
                    // A later value may yet show what an earlier one's mark means.
                    let is_open =
                        matches!(seen.marks(), Marks::Open(_)) && seen.marks() != self.marks;
                    if !is_open && narrowest_type(self.typed, &[&seen]) == DataType::Utf8 {
                        let refusal = wanted[0].within(self.refusal(&column.name, value));
                        return Ok(Some(refusal.within(part.place(split, mark)?)));
                    }
                }
            }
        }
        Ok(None)
    }

    fn refusal(&self, column: &str, value: &str) -> Error {
        let value: String = value.chars().take(200).collect();
        let declare =
            format!("under `types:` in a plan, or with `sync --type TABLE.{column}=TYPE`");
        if matches!(self.marks, Marks::Open(_)) && self.stored.is_numeric() {
            return Error::input(format!("{value:?} may be thousands, or a fraction"))
                .hint(format!("declare the column as integer or as decimal(18,3), {declare}"));
        }
        let stored = type_name(self.stored);
        Error::input(format!("{value:?} does not fit {stored}, the type that the column has had"))
            .hint(format!(
                "correct the export; or, if that stands for NULL, say so with `null:` or --null; \
                 or declare the column as text, {declare}"
            ))
    }
}
