//! MySQL and MariaDB as sources.
//!
//! Their snapshots cannot be shared between connections, so one connection reads every table, in
//! one read-only transaction.

use itertools::Itertools;
use lockstep_plan::{Error, ErrorKind, Reference, Result, ServerUrl, same_name};
use mysql_async::prelude::{FromRow, Queryable};
use mysql_async::{Conn, Opts, OptsBuilder};

use super::mysql_tls::{Tls, is_tls_failure};
use super::mysql_values::Kind;
use super::spool::{self, Spool, Spooled};
use super::waiter::Waiter;
use super::{CatalogTable, Request, no_such_table, pick, without_semicolon};
use crate::source::Source;
use lockstep_storage::Location;

const CONNECT_TIMEOUT: std::time::Duration = std::time::Duration::from_secs(15);

/// Limits for interactive work. MySQL has the first, and MariaDB the others.
const TIME_LIMITS: [&str; 4] = [
    "max_execution_time",
    "max_statement_time",
    "idle_transaction_timeout",
    "idle_readonly_transaction_timeout",
];
const UNKNOWN_VARIABLE: u16 = 1193;

struct Database {
    connection: Conn,
    shown: String,
}

struct Column {
    table: String,
    name: String,
    /// `select *` leaves it out.
    is_invisible: bool,
    /// Its collation takes different texts for equal, if only those that differ in trailing spaces.
    is_collated: bool,
}

impl Database {
    async fn open(url: &ServerUrl) -> Result<Self> {
        let shown = url.to_string();
        let refused = |cause: &dyn std::fmt::Display| {
            Error::input(format!("cannot connect to {shown}: {cause}"))
                .hint("check the URL, and that the server is running; MYSQL_PWD gives the password")
        };
        let (options, tls) = options(url).map_err(|error| error.within(&shown))?;
        let connection = tokio::time::timeout(CONNECT_TIMEOUT, tls.connect(options))
            .await
            .map_err(|_| refused(&"no answer"))?
            .map_err(|error| match is_tls_failure(&error) {
                true => refused(&error).hint(
                    "check ssl-ca and the server's certificate; ssl-mode=disabled connects without TLS",
                ),
                false => refused(&error),
            })?;
        let mut database = Self { connection, shown };
        for limit in TIME_LIMITS {
            match database.connection.query_drop(format!("set session {limit} = 0")).await {
                Err(mysql_async::Error::Server(refusal)) if refusal.code == UNKNOWN_VARIABLE => {}
                outcome => outcome.map_err(|error| failure(&database.shown, &error))?,
            }
        }
        for setting in [
            "set names utf8mb4",
            "set time_zone = '+00:00', net_write_timeout = 600, sql_select_limit = 18446744073709551615",
            "set session transaction isolation level repeatable read",
        ] {
            database.rows::<mysql_async::Row>(setting).await?;
        }
        Ok(database)
    }

    async fn rows<T: FromRow + Send + 'static>(&mut self, sql: &str) -> Result<Vec<T>> {
        self.connection.query(sql).await.map_err(|error| failure(&self.shown, &error))
    }

    async fn names(&mut self, condition: &str) -> Result<Vec<String>> {
        let sql =
            "select table_name from information_schema.tables where table_schema = database()";
        self.rows(&format!("{sql} and {condition}")).await
    }

    /// Every column of every table and view, in order.
    async fn columns(&mut self) -> Result<Vec<Column>> {
        let sql = "select table_name, column_name, coalesce(extra like '%INVISIBLE%', false),
                coalesce(collation_name not regexp '_(nopad|0900)_bin$', false)
            from information_schema.columns where table_schema = database() order by ordinal_position";
        let column = |(table, name, is_invisible, is_collated)| Column {
            table,
            name,
            is_invisible,
            is_collated,
        };
        Ok(self.rows(sql).await?.into_iter().map(column).collect())
    }

    /// Keeps the tables that `sql` reads from being truncated or replaced, which no snapshot does.
    async fn lock(&mut self, sql: &str) -> Result<()> {
        let nothing = format!("select 1 from ({sql}\n) selected limit 0");
        // Prepared, so that it can only be one statement.
        match self.connection.exec_drop(nothing, ()).await.map_err(|it| failure(&self.shown, &it)) {
            // Running the query itself gives the better message.
            Err(error) if error.kind == ErrorKind::Input => Ok(()),
            outcome => outcome,
        }
    }

    async fn catalog(&mut self) -> Result<Vec<CatalogTable>> {
        let names = self.names("table_type in ('BASE TABLE', 'SYSTEM VERSIONED')").await?;
        let unique = "select table_name, index_name, column_name, nullable
            from information_schema.statistics where table_schema = database() and non_unique = 0
            order by binary table_name, index_name, seq_in_index";
        let unique: Vec<(String, String, Option<String>, String)> = self.rows(unique).await?;
        let foreign = "select table_name, constraint_name, column_name,
                referenced_table_name, referenced_column_name
            from information_schema.key_column_usage
            where table_schema = database() and referenced_table_schema = database()
            order by binary table_name, constraint_name, ordinal_position";
        let foreign: Vec<(String, String, String, String, String)> = self.rows(foreign).await?;
        let columns = self.columns().await?;
        let is_collated = |table: &str, name: &str| {
            columns
                .iter()
                .any(|it| it.is_collated && it.table == table && same_name(&it.name, name))
        };
        let describe = |name: String| {
            let key = unique
                .chunk_by(|a, b| (&a.0, &a.1) == (&b.0, &b.1))
                .filter(|parts| parts.iter().all(|p| p.0 == name && p.2.is_some() && p.3 != "YES"))
                .min_by_key(|parts| (parts[0].1 != "PRIMARY", parts.len()))
                .map(|parts| parts.iter().filter_map(|part| part.2.clone()).collect());
            let references = foreign
                .chunk_by(|a, b| (&a.0, &a.1) == (&b.0, &b.1))
                .filter(|parts| parts[0].0 == name)
                .map(|parts| Reference {
                    unchecked: parts.iter().any(|part| is_collated(&part.0, &part.2)),
                    columns: parts.iter().map(|part| part.2.clone()).collect(),
                    parent: parts[0].3.clone(),
                    parent_columns: parts.iter().map(|part| part.4.clone()).collect(),
                })
                .collect();
            CatalogTable { name, key: key.unwrap_or_default(), references }
        };
        Ok(names.into_iter().map(describe).collect())
    }

    async fn extract(&mut self, name: &str, sql: &str, scratch: &Location) -> Result<Source> {
        let failed = |error| failure(&self.shown, &error);
        // Prepared, because the text protocol rounds floats to six digits.
        let statement = self.connection.prep(sql).await.map_err(failed)?;
        let mut as_text = std::collections::BTreeSet::new();
        loop {
            let mut rows = self.connection.exec_iter(&statement, ()).await.map_err(failed)?;
            let kinds = (rows.columns_ref().iter().enumerate())
                .map(
                    |(at, column)| {
                        if as_text.contains(&at) { Kind::Text } else { Kind::of(column) }
                    },
                )
                .collect_vec();
            let names = rows.columns_ref().iter().map(|column| column.name_str().into_owned());
            let mut spool = Spool::new(scratch, names.zip(kinds.iter().map(Kind::data_type)))?;
            while let Some(row) = rows.next().await.map_err(failed)? {
                for (at, (kind, column)) in kinds.iter().zip(row.columns_ref()).enumerate() {
                    let cells = &mut spool.columns[at];
                    if row.as_ref(at).and_then(|value| kind.push(value, column, cells)).is_none() {
                        spool.misfit(at);
                    }
                }
                spool.end_row()?;
            }
            match spool.finish()? {
                Spooled::Misfits(columns) => as_text.extend(columns),
                Spooled::File(file) => {
                    return Source::parquet(name, vec![spool::input(file, name, Vec::new())], None);
                }
            }
        }
    }

    async fn close(self) {
        // Everything has been read, so a failure to say goodbye loses nothing.
        let _ = self.connection.disconnect().await;
    }
}

pub(super) fn catalog(url: &ServerUrl) -> Result<Vec<CatalogTable>> {
    Waiter::new()?.wait(async {
        let mut database = Database::open(url).await?;
        let tables = database.catalog().await?;
        database.close().await;
        Ok(tables)
    })
}

pub(super) fn extract(
    url: &ServerUrl,
    requests: &[Request],
    scratch: &Location,
) -> Result<Vec<Source>> {
    Waiter::new()?.wait(async {
        let mut database = Database::open(url).await?;
        let names = database.names("true").await?;
        let columns = database.columns().await?;
        // The first row that is read takes the snapshot, so every lock comes before that.
        database.rows::<mysql_async::Row>("start transaction read only").await?;
        let mut selects = Vec::new();
        for request in requests {
            let sql = match request {
                Request::Query { sql, .. } => without_semicolon(sql).to_owned(),
                Request::Table(name) => match pick(name, &names, String::as_str) {
                    Some(table) => select_all(table, &columns),
                    None => return Err(no_such_table(url, name, names.iter().map(String::as_str))),
                },
            };
            database.lock(&sql).await.map_err(|error| error.within(request.name()))?;
            selects.push(sql);
        }
        let mut sources = Vec::new();
        for (request, sql) in requests.iter().zip(&selects) {
            let source = database.extract(request.name(), sql, scratch).await;
            sources.push(source.map_err(|error| error.within(request.name()))?);
        }
        database.close().await;
        Ok(sources)
    })
}

/// `*` is used where it can be, since the catalog leaves out the columns that a user may not read.
fn select_all(table: &str, columns: &[Column]) -> String {
    let quoted = |name: &str| format!("`{}`", name.replace('`', "``"));
    let own = columns.iter().filter(|column| column.table == table);
    let list = match own.clone().any(|column| column.is_invisible) {
        true => own.map(|column| quoted(&column.name)).join(", "),
        false => "*".to_owned(),
    };
    format!("select {list} from {}", quoted(table))
}

fn options(url: &ServerUrl) -> Result<(Opts, Tls)> {
    let malformed = || Error::input("malformed URL").hint("write mysql://USER@HOST:PORT/DATABASE");
    let [(host, port)] = &url.hosts[..] else { return Err(malformed()) };
    if host.is_empty() || url.database.is_empty() {
        return Err(malformed());
    }
    let mut password = url.password.clone().or_else(|| std::env::var("MYSQL_PWD").ok());
    let (mut mode, mut authority, mut socket) = (None, None, None);
    for (name, value) in &url.parameters {
        let slot = match name.replace('_', "-").as_str() {
            "ssl-mode" => &mut mode,
            "ssl-ca" => &mut authority,
            "socket" => &mut socket,
            "password" => &mut password,
            _ => {
                return Err(Error::input(format!("unknown parameter `{name}`"))
                    .hint("use ssl-mode, ssl-ca or socket"));
            }
        };
        *slot = Some(value.clone());
    }
    let options = OptsBuilder::default()
        .ip_or_hostname(host)
        .tcp_port(port.unwrap_or(3306))
        .user(Some(&url.user))
        .pass(password)
        .db_name(Some(&url.database))
        .prefer_socket(false)
        .socket(socket)
        .max_allowed_packet(Some(1 << 30));
    Ok((options.into(), Tls::new(mode, authority)?))
}

fn failure(shown: &str, error: &mysql_async::Error) -> Error {
    // Shutting down, a lock timeout, a deadlock, a killed query, an altered table, a killed session.
    const PASSING: [u16; 6] = [1053, 1205, 1213, 1317, 1412, 1927];
    match error {
        mysql_async::Error::Server(refusal) if PASSING.contains(&refusal.code) => {
            Error::retry(format!("{shown}: {}", refusal.message))
        }
        mysql_async::Error::Server(refusal) => {
            Error::input(format!("{shown}: {}", refusal.message))
                .hint("give a table that this user may read, or one SELECT")
        }
        other => Error::retry(format!("lost the connection to {shown}: {other}")),
    }
}
