//! A table's read, diff and apply as messages, and back.

use std::str::FromStr;

use lockstep_plan::{
    Apply, CompareOptions, DeleteLimit, Deletes, Duplicates, Error, History, Origin, Read,
    ReadOptions, Reference, Result,
};

use crate::v1;
use crate::v1::apply::MaxDeletes;
use crate::v1::read::Selection;

fn parse<T: FromStr<Err = Error>>(word: Option<String>) -> Result<Option<T>> {
    word.as_deref().map(str::parse).transpose()
}

impl From<Read> for v1::Read {
    fn from(Read { origin, options }: Read) -> Self {
        let (location, selection) = match origin {
            Origin::Files(location) => (location, None),
            Origin::Named { source, name } => (source, Some(Selection::Name(name))),
            Origin::Query { source, sql } => (source, Some(Selection::Query(sql))),
        };
        let types = options.types.into_iter();
        Self {
            location,
            selection,
            format: options.format.map(|format| format.to_string()),
            delimiter: options.delimiter.map(String::from),
            encoding: options.encoding,
            null_text: options.null,
            date_format: options.date_format,
            text: options.text,
            types: types.map(|(column, kind)| (column, kind.to_string())).collect(),
            sheet: options.sheet,
            record: options.record,
            version: options.version,
        }
    }
}

impl TryFrom<v1::Read> for Read {
    type Error = Error;

    fn try_from(read: v1::Read) -> Result<Self> {
        let origin = match read.selection {
            None => Origin::Files(read.location),
            Some(Selection::Name(name)) => Origin::Named { source: read.location, name },
            Some(Selection::Query(sql)) => Origin::Query { source: read.location, sql },
        };
        let delimiter = read.delimiter.as_deref().map(str::parse).transpose();
        let types = read.types.into_iter().map(|(column, kind)| Ok((column, kind.parse()?)));
        let options = ReadOptions {
            format: parse(read.format)?,
            delimiter: delimiter.map_err(|_| Error::input("the delimiter is not one character"))?,
            encoding: read.encoding,
            null: read.null_text,
            date_format: read.date_format,
            text: read.text,
            types: types.collect::<Result<_>>()?,
            sheet: read.sheet,
            record: read.record,
            version: read.version,
        };
        Ok(Self { origin, options })
    }
}

impl From<CompareOptions> for v1::Diff {
    fn from(
        CompareOptions { key, ignore, tolerance, duplicates, algorithm }: CompareOptions,
    ) -> Self {
        let latest_by = match duplicates {
            Duplicates::Refuse => None,
            Duplicates::LatestBy(column) => Some(column),
        };
        Self { key, ignore, tolerance, latest_by, algorithm: Some(algorithm.to_string()) }
    }
}

impl TryFrom<v1::Diff> for CompareOptions {
    type Error = Error;

    fn try_from(
        v1::Diff { key, ignore, tolerance, latest_by, algorithm }: v1::Diff,
    ) -> Result<Self> {
        let duplicates = latest_by.map_or(Duplicates::Refuse, Duplicates::LatestBy);
        let algorithm = parse(algorithm)?.unwrap_or_default();
        Ok(Self { key, ignore, tolerance, duplicates, algorithm })
    }
}

impl From<Apply> for v1::Apply {
    fn from(apply: Apply) -> Self {
        let reference = |Reference { columns, parent, parent_columns, unchecked }| v1::Reference {
            columns,
            parent,
            parent_columns,
            unchecked,
        };
        Self {
            table: apply.table,
            references: apply.references.into_iter().map(reference).collect(),
            history_all: apply.history == History::All,
            history_columns: match apply.history {
                History::Columns(columns) => columns,
                History::None | History::All => Vec::new(),
            },
            previous: apply.previous,
            surrogate_key: apply.surrogate_key,
            soft_deletes: apply.deletes == Deletes::Soft,
            max_deletes: apply.max_deletes.map(|limit| match limit {
                DeleteLimit::Rows(rows) => MaxDeletes::MaxDeletedRows(rows),
                DeleteLimit::Percent(share) => MaxDeletes::MaxDeletedPercent(share),
            }),
            covers: apply.covers,
            allow_missing_columns: apply.allow_missing_columns,
        }
    }
}

impl TryFrom<v1::Apply> for Apply {
    type Error = Error;

    fn try_from(apply: v1::Apply) -> Result<Self> {
        let reference = |v1::Reference { columns, parent, parent_columns, unchecked }| Reference {
            columns,
            parent,
            parent_columns,
            unchecked,
        };
        let history = match (apply.history_all, apply.history_columns.is_empty()) {
            (false, true) => History::None,
            (true, true) => History::All,
            (false, false) => History::Columns(apply.history_columns),
            (true, false) => {
                return Err(Error::input("set history_all or history_columns, not both"));
            }
        };
        Ok(Self {
            table: apply.table,
            references: apply.references.into_iter().map(reference).collect(),
            history,
            previous: apply.previous,
            surrogate_key: apply.surrogate_key,
            deletes: if apply.soft_deletes { Deletes::Soft } else { Deletes::Hard },
            max_deletes: apply.max_deletes.map(|limit| match limit {
                MaxDeletes::MaxDeletedRows(rows) => DeleteLimit::Rows(rows),
                MaxDeletes::MaxDeletedPercent(share) => DeleteLimit::Percent(share),
            }),
            covers: apply.covers,
            allow_missing_columns: apply.allow_missing_columns,
        })
    }
}
