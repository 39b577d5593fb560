//! The state in a SQLite file, for one machine. The leader is whoever locks the file beside it.

use std::fs::{File, TryLockError};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use async_trait::async_trait;
use lockstep_plan::{Error, Result};
use parking_lot::Mutex;
use rusqlite::{Connection, ErrorCode};

use super::{Election, Store, Term};
use crate::scheduler::{StateRecords, StateWrite};

const SCHEMA: &str =
    "create table if not exists records (key text primary key, value blob not null)";

pub struct Sqlite {
    /// The database file, or `None` to keep the state in memory.
    path: Option<PathBuf>,
    durable: bool,
}

impl Sqlite {
    /// Every write reaches the disk before the leader acts on it.
    pub fn durable(path: PathBuf) -> Self {
        Self { path: Some(path), durable: true }
    }

    /// For runs that end with their process. While another process has the file, this one keeps
    /// its state in memory.
    pub fn embedded(path: PathBuf) -> Self {
        Self { path: Some(path), durable: false }
    }

    /// Keeps nothing past the process.
    pub fn in_memory() -> Self {
        Self { path: None, durable: false }
    }

    fn begin(&self, lock: Option<File>) -> Result<Election> {
        let path = self.path.clone().unwrap_or(":memory:".into());
        let synchronous = if self.durable { "full" } else { "normal" };
        let open = || {
            let connection = Connection::open(&path)?;
            connection.execute_batch(&format!(
                "pragma locking_mode = exclusive; pragma journal_mode = wal;
                 pragma synchronous = {synchronous}; {SCHEMA}"
            ))?;
            Ok(connection)
        };
        let connection = Mutex::new(open().map_err(|error| failure(&path, &error))?);
        Ok(Election::Won(Box::new(SqliteTerm(Arc::new(OpenDatabase {
            path,
            connection,
            _lock: lock,
        })))))
    }
}

#[async_trait]
impl Store for Sqlite {
    async fn campaign(&self, url: &str) -> Result<Election> {
        let Some(path) = &self.path else { return self.begin(None) };
        let lock_path = path.with_extension("lock");
        let failed = |error| Error::io(lock_path.display(), &error);
        std::fs::create_dir_all(path.parent().unwrap_or(path)).map_err(failed)?;
        let lock = open_private(&lock_path).map_err(failed)?;
        match lock.try_lock() {
            Ok(()) => {
                std::fs::write(&lock_path, url).map_err(failed)?;
                // SQLite gives its log the permissions of the database.
                open_private(path).map_err(|error| Error::io(path.display(), &error))?;
                self.begin(Some(lock))
            }
            Err(TryLockError::WouldBlock) if self.durable => {
                Ok(Election::Lost { leader: std::fs::read_to_string(&lock_path).map_err(failed)? })
            }
            Err(TryLockError::WouldBlock) => Self::in_memory().begin(None),
            Err(TryLockError::Error(error)) => Err(failed(error)),
        }
    }
}

fn open_private(path: &Path) -> std::io::Result<File> {
    File::options().create(true).append(true).mode(0o600).open(path)
}

struct SqliteTerm(Arc<OpenDatabase>);

/// The fields drop in this order, so the database is closed before the lock is given up.
struct OpenDatabase {
    path: PathBuf,
    connection: Mutex<Connection>,
    _lock: Option<File>,
}

impl SqliteTerm {
    async fn with<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Connection) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<T> {
        let open = self.0.clone();
        let work = move || work(&mut open.connection.lock()).map_err(|e| failure(&open.path, &e));
        tokio::task::spawn_blocking(work).await.map_err(Error::bug)?
    }
}

#[async_trait]
impl Term for SqliteTerm {
    async fn load(&self) -> Result<StateRecords> {
        self.with(|connection| {
            let mut select = connection.prepare("select key, value from records")?;
            select.query_map([], |row| Ok((row.get(0)?, row.get(1)?)))?.collect()
        })
        .await
    }

    async fn write(&self, writes: Vec<StateWrite>) -> Result<()> {
        self.with(|connection| {
            let (transaction, purges) =
                (connection.transaction()?, writes.contains(&StateWrite::Purge));
            for write in writes {
                match write {
                    StateWrite::Put { key, value } => transaction
                        .prepare_cached("insert or replace into records values (?1, ?2)")?
                        .execute((key, value))?,
                    StateWrite::Delete { prefix } => transaction
                        .prepare_cached("delete from records where key >= ?1 and key < ?2")?
                        .execute((&prefix, format!("{prefix}{}", char::MAX)))?,
                    StateWrite::Purge => 0,
                };
            }
            transaction.commit()?;
            if purges {
                // Old values stay in free pages and in the write-ahead log.
                connection.execute_batch("vacuum; pragma wal_checkpoint(truncate)")?;
            }
            Ok(())
        })
        .await
    }

    fn holds(&self) -> bool {
        true
    }

    async fn resign(self: Box<Self>) {}
}

fn failure(path: &Path, error: &rusqlite::Error) -> Error {
    let hint = match error.sqlite_error_code() {
        Some(ErrorCode::NotADatabase | ErrorCode::DatabaseCorrupt) => {
            "remove it; no warehouse depends on it, but schedules must be added again"
        }
        _ => "check its disk's space and permissions, or move it with LOCKSTEP_STATE",
    };
    Error::input(format!("{}: {error}", path.display())).hint(hint)
}
