//! Databases as sources: PostgreSQL, MySQL or MariaDB, and SQLite.
//!
//! A database is read once, under one snapshot, into scratch Parquet files. A column that holds a
//! value outside its Arrow type, such as an infinite date, arrives whole as text.

mod mysql;
mod mysql_tls;
mod mysql_values;
pub mod spool;
mod sqlite;
pub(crate) mod tls;
pub(crate) mod waiter;

use lockstep_plan::{Endpoint, Error, Reference, Result, closest_name, is_query, same_name};
use serde::{Deserialize, Serialize};

use crate::postgres;
use crate::source::Source;
use lockstep_storage::Location;

/// What a catalog says about one table.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CatalogTable {
    /// With its schema in front where the search path would not find it.
    pub name: String,
    /// The primary key, else the narrowest unique key without NULLs, else empty.
    pub key: Vec<String>,
    pub references: Vec<Reference>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Request {
    /// A table or a view.
    Table(String),
    /// One SELECT. Errors call it by `name`.
    Query { name: String, sql: String },
}

impl Request {
    pub(crate) fn name(&self) -> &str {
        let (Self::Table(name) | Self::Query { name, .. }) = self;
        name
    }
}

/// Text that is no valid address is none, and is refused when it is opened as files.
pub fn is_database(location: &str) -> bool {
    Endpoint::parse(location).is_ok_and(|endpoint| endpoint.is_database())
}

/// The tables that the user may read, in order of name.
pub fn catalog(url: &str) -> Result<Vec<CatalogTable>> {
    let mut tables = match Endpoint::parse(url)? {
        Endpoint::Postgres(url) => postgres::list_tables(&url),
        Endpoint::MySql(url) => mysql::catalog(&url),
        other => sqlite::catalog(sqlite_file(&other)?),
    }?;
    tables.sort_by(|a, b| a.name.cmp(&b.name));
    Ok(tables)
}

/// Copies every request to `scratch`, all as of one instant. Answers in the order asked.
pub fn extract(url: &str, requests: &[Request], scratch: &Location) -> Result<Vec<Source>> {
    match Endpoint::parse(url)? {
        Endpoint::Postgres(url) => postgres::extract_requests(&url, requests, scratch),
        Endpoint::MySql(url) => mysql::extract(&url, requests, scratch),
        other => sqlite::extract(sqlite_file(&other)?, requests, scratch),
    }
}

fn sqlite_file(endpoint: &Endpoint) -> Result<&str> {
    endpoint.sqlite_file().ok_or_else(|| {
        Error::input(format!("{endpoint} is not a database"))
            .hint("give a postgres:// or mysql:// URL, or a SQLite file")
    })
}

/// Extracts `URL#TABLE` or `URL#select ...`.
pub fn open(location: &str, scratch: &Location) -> Result<Source> {
    let (url, request) = request_in(location)?;
    extract(&url.reveal(), &[request], scratch)?
        .pop()
        .ok_or_else(|| Error::bug("nothing was extracted"))
}

/// The key of `URL#TABLE` in its catalog. Empty for a query, a view or a table without one.
pub fn key_of(location: &str) -> Result<Vec<String>> {
    let (url, Request::Table(name)) = request_in(location)? else {
        return Ok(Vec::new());
    };
    if let Endpoint::Postgres(url) = &url {
        return postgres::key_of(url, &name);
    }
    let tables = catalog(&url.reveal())?;
    Ok(pick(&name, &tables, |table| &table.name).map(|table| table.key.clone()).unwrap_or_default())
}

/// The URL, and what follows its `#`.
pub fn request_in(location: &str) -> Result<(Endpoint, Request)> {
    let endpoint = Endpoint::parse(location)?;
    let Some((url, fragment)) = endpoint.split_table() else {
        return Err(Error::input(format!("{endpoint}: no table is named"))
            .hint("end it with `#TABLE` or `#select ...`"));
    };
    let request = if is_query(&fragment) {
        Request::Query { name: "the query".to_owned(), sql: fragment }
    } else {
        Request::Table(fragment)
    };
    Ok((url, request))
}

/// The item of exactly that name, else the only one whose name differs just in case.
pub(crate) fn pick<'a, T>(
    name: &str,
    items: &'a [T],
    name_of: impl Fn(&T) -> &str,
) -> Option<&'a T> {
    use itertools::Itertools;
    let exact = items.iter().find(|item| name_of(item) == name);
    exact.or_else(|| items.iter().filter(|item| same_name(name_of(item), name)).exactly_one().ok())
}

pub fn no_such_table<'a>(
    database: impl std::fmt::Display,
    name: &str,
    known: impl IntoIterator<Item = &'a str>,
) -> Error {
    let error = Error::input(format!("{database} has no table `{name}`"));
    match closest_name(name, known) {
        Some(near) => error.hint(format!("did you mean `{near}`?")),
        None => error.hint("`lockstep init` lists the tables that you may read"),
    }
}

/// A query as it can stand inside another.
pub(crate) fn without_semicolon(sql: &str) -> &str {
    sql.trim_end_matches(|c: char| c == ';' || c.is_whitespace())
}
