//! SQLite as a source. The file is opened read-only, and read in one transaction.
//!
//! SQLite lets any column hold any value, so a declared type is only the first guess: a column
//! widens from integers through floats and text to bytes until every value fits.

use arrow::datatypes::DataType;
use itertools::Itertools;
use lockstep_plan::{Error, Reference, Result};
use rusqlite::types::ValueRef;
use rusqlite::{Connection, ErrorCode, OpenFlags};

use super::spool::{self, Cells, Spool, Spooled};
use super::{CatalogTable, Request, no_such_table, pick, without_semicolon};
use crate::postgres::quoted;
use crate::source::{Source, Untyped};
use lockstep_storage::Location;

struct Database<'a> {
    path: &'a str,
    connection: Connection,
}

impl<'a> Database<'a> {
    fn open(path: &'a str) -> Result<Self> {
        std::fs::metadata(path).map_err(|error| Error::io(path, &error))?;
        let opened = Connection::open_with_flags(path, OpenFlags::SQLITE_OPEN_READ_ONLY)
            .and_then(|connection| connection.execute_batch("begin").map(|()| connection));
        Ok(Self { path, connection: opened.map_err(|error| failure(path, &error))? })
    }

    /// Rows of text, NULL as empty.
    fn rows<const N: usize>(&self, sql: &str, arguments: &[&str]) -> Result<Vec<[String; N]>> {
        let read = || -> rusqlite::Result<_> {
            let mut statement = self.connection.prepare(sql)?;
            let rows = statement.query_map(rusqlite::params_from_iter(arguments), |row| {
                Ok(std::array::from_fn(|column| row.get(column).unwrap_or_default()))
            })?;
            rows.collect()
        };
        read().map_err(|error| failure(self.path, &error))
    }

    fn list(&self, sql: &str, arguments: &[&str]) -> Result<Vec<String>> {
        Ok(self.rows(sql, arguments)?.into_iter().map(|[name]| name).collect())
    }

    fn names(&self, kinds: &str) -> Result<Vec<String>> {
        let sql = format!(
            "select name from pragma_table_list
             where schema = 'main' and type in ({kinds}) and name not glob 'sqlite_*'"
        );
        self.list(&sql, &[])
    }

    fn key(&self, table: &str) -> Result<Vec<String>> {
        let primary =
            self.list("select name from pragma_table_info(?) where pk > 0 order by pk", &[table])?;
        if !primary.is_empty() {
            return Ok(primary);
        }
        let narrowest_unique = r#"
            select name from pragma_index_info((
                select i.name from pragma_index_list(?1) i, pragma_index_info(i.name) c
                left join pragma_table_info(?1) t on t.cid = c.cid
                where i."unique" and not i.partial
                group by i.name having min(coalesce(t."notnull", 0)) order by count(*), i.name
            )) order by seqno"#;
        self.list(narrowest_unique, &[table])
    }

    fn references(&self, table: &str, tables: &[String]) -> Result<Vec<Reference>> {
        let sql = r#"select cast(id as text), "table", "from", "to"
                     from pragma_foreign_key_list(?) order by id, seq"#;
        let rows = self.rows::<4>(sql, &[table])?;
        let references = rows.chunk_by(|a, b| a[0] == b[0]).filter_map(|pairs| {
            Some(Reference {
                // SQLite enforces a foreign key only for the writers that ask it to.
                unchecked: true,
                parent: pick(&pairs[0][1], tables, String::as_str)?.clone(),
                columns: pairs.iter().map(|pair| pair[2].clone()).collect(),
                parent_columns: pairs
                    .iter()
                    .map(|pair| pair[3].clone())
                    .filter(|name| !name.is_empty())
                    .collect(),
            })
        });
        Ok(references.collect())
    }

    fn extract(&self, name: &str, sql: &str, scratch: &Location) -> Result<Source> {
        let failed = |error| failure(self.path, &error);
        let mut statement = self.connection.prepare(sql).map_err(failed)?;
        let (names, mut kinds): (Vec<_>, Vec<_>) = statement
            .columns()
            .map(|column| (column.name().to_owned(), Kind::declared(column.decl_type())))
            .unzip();
        loop {
            let types = kinds.iter().map(|kind| kind.data_type());
            let mut spool = Spool::new(scratch, names.iter().cloned().zip(types))?;
            let mut rows = statement.query([]).map_err(failed)?;
            while let Some(row) = rows.next().map_err(failed)? {
                for (column, kind) in kinds.iter().enumerate() {
                    if !kind.push(row.get_ref(column).map_err(failed)?, &mut spool.columns[column])
                    {
                        spool.misfit(column);
                    }
                }
                spool.end_row()?;
            }
            match spool.finish()? {
                Spooled::Misfits(columns) => {
                    columns.into_iter().for_each(|column| kinds[column] = kinds[column].wider());
                }
                Spooled::File(file) => {
                    let untyped = names.into_iter().zip(kinds);
                    let untyped = untyped.filter_map(|(name, kind)| Some((name, kind.untyped()?)));
                    let input = spool::input(file, name, untyped.collect());
                    return Source::parquet(name, vec![input], None);
                }
            }
        }
    }
}

pub(super) fn catalog(path: &str) -> Result<Vec<CatalogTable>> {
    let database = Database::open(path)?;
    let names = database.names("'table'")?;
    let describe = |name: &String| {
        let (key, references) = (database.key(name)?, database.references(name, &names)?);
        Ok(CatalogTable { name: name.clone(), key, references })
    };
    names.iter().map(describe).collect()
}

pub(super) fn extract(path: &str, requests: &[Request], scratch: &Location) -> Result<Vec<Source>> {
    let database = Database::open(path)?;
    let names = database.names("'table', 'view', 'virtual'")?;
    let extract = |request: &Request| {
        let sql = match request {
            Request::Query { sql, .. } => without_semicolon(sql).to_owned(),
            Request::Table(name) => match pick(name, &names, String::as_str) {
                Some(table) => format!("select * from {}", quoted(table)),
                None => return Err(no_such_table(path, name, names.iter().map(String::as_str))),
            },
        };
        database.extract(request.name(), &sql, scratch).map_err(|e| e.within(request.name()))
    };
    requests.iter().map(extract).try_collect()
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Boolean,
    Integer,
    Float,
    /// Declared as a decimal, which SQLite stores as integers and floats.
    Decimal,
    /// Declared as a date or an instant, which SQLite stores as text.
    Instant,
    Text,
    Bytes,
}

impl Kind {
    fn declared(name: Option<&str>) -> Self {
        let name = name.unwrap_or_default().to_uppercase();
        let by_word = [
            ("INT", Self::Integer),
            ("CHAR", Self::Text),
            ("CLOB", Self::Text),
            ("TEXT", Self::Text),
            ("BLOB", Self::Bytes),
            ("REAL", Self::Float),
            ("FLOA", Self::Float),
            ("DOUB", Self::Float),
            ("BOOL", Self::Boolean),
            ("DEC", Self::Decimal),
            ("NUM", Self::Decimal),
            ("DATE", Self::Instant),
            ("TIME", Self::Instant),
        ];
        let otherwise = if ["", "ANY"].contains(&&*name) { Self::Integer } else { Self::Text };
        by_word.iter().find(|(word, _)| name.contains(word)).map_or(otherwise, |(_, kind)| *kind)
    }

    fn wider(self) -> Self {
        match self {
            Self::Boolean | Self::Instant => Self::Integer,
            Self::Integer => Self::Float,
            Self::Float | Self::Decimal => Self::Text,
            Self::Text | Self::Bytes => Self::Bytes,
        }
    }

    fn data_type(self) -> DataType {
        match self {
            Self::Boolean => DataType::Boolean,
            Self::Integer => DataType::Int64,
            Self::Float => DataType::Float64,
            Self::Decimal | Self::Instant | Self::Text => DataType::Utf8,
            Self::Bytes => DataType::Binary,
        }
    }

    fn untyped(self) -> Option<Untyped> {
        match self {
            Self::Decimal => Some(Untyped::Free),
            Self::Instant => Some(Untyped::Quoted),
            _ => None,
        }
    }

    /// Adds the value unless that would lose something.
    fn push(self, value: ValueRef, cells: &mut Cells) -> bool {
        use ValueRef::{Blob, Integer, Null, Real, Text};
        let spelled = matches!(self, Self::Decimal | Self::Text | Self::Bytes);
        match (self, value) {
            (_, Null) => cells.null(),
            (Self::Boolean, Integer(bit @ (0 | 1))) => cells.fixed(bit as u8),
            (Self::Integer, Integer(number)) => cells.fixed(number),
            (Self::Float, Integer(n)) if n.unsigned_abs() <= 1 << 53 => cells.fixed(n as f64),
            (Self::Float, Real(number)) => cells.fixed(number),
            (_, Integer(number)) if spelled => cells.bytes(number.to_string().as_bytes()),
            (_, Real(number)) if spelled => cells.bytes(number.to_string().as_bytes()),
            (Self::Instant | Self::Text, Text(text)) if str::from_utf8(text).is_ok() => {
                cells.bytes(text);
            }
            (Self::Bytes, Text(bytes) | Blob(bytes)) => cells.bytes(bytes),
            _ => return false,
        }
        true
    }
}

fn failure(path: &str, error: &rusqlite::Error) -> Error {
    let message = format!("{path}: {error}");
    match error.sqlite_error_code() {
        Some(ErrorCode::DatabaseBusy | ErrorCode::DatabaseLocked) => {
            Error::retry(message).hint("run again once the other program has committed")
        }
        Some(ErrorCode::NotADatabase | ErrorCode::DatabaseCorrupt) => {
            Error::input(message).hint("the file is damaged or is not SQLite's; copy it again")
        }
        Some(ErrorCode::CannotOpen) => Error::input(message).hint("check the permissions"),
        _ => Error::input(message).hint("give a table or one SELECT"),
    }
}
