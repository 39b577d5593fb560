//! The one error type. It is plain data, so its kind survives gRPC and DataFusion.

use std::fmt::Display;
use std::io;

use serde::{Deserialize, Serialize};

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What the caller should do about an error.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ErrorKind {
    /// A person must fix the data, the plan or the machine. Never retried.
    Input,
    /// The same stage may succeed on another attempt.
    Retry,
    /// Something that the run pinned has moved: inspect again.
    Conflict,
    /// Somebody asked the run to stop.
    Cancelled,
    /// A fault in Lockstep.
    Bug,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    pub kind: ErrorKind,
    /// What went wrong and where: the file or table, the line, the column, the value.
    pub message: String,
    /// The way out.
    pub hint: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub offenders: Option<Box<Offenders>>,
}

/// A few of the rows that caused an error, as short text. `None` is NULL.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Offenders {
    pub columns: Vec<String>,
    pub rows: Vec<Vec<Option<String>>>,
}

impl Offenders {
    pub const MAX_ROWS: usize = 10;
    const MAX_COLUMNS: usize = 12;
    const MAX_CHARACTERS: usize = 80;
}

impl Error {
    pub fn new(kind: ErrorKind, message: impl Display) -> Self {
        Self { kind, message: message.to_string(), hint: None, offenders: None }
    }

    pub fn input(message: impl Display) -> Self {
        Self::new(ErrorKind::Input, message)
    }

    pub fn retry(message: impl Display) -> Self {
        Self::new(ErrorKind::Retry, message)
    }

    pub fn conflict(message: impl Display) -> Self {
        Self::new(ErrorKind::Conflict, message)
    }

    pub fn cancelled() -> Self {
        Self::new(ErrorKind::Cancelled, "cancelled")
    }

    pub fn bug(message: impl Display) -> Self {
        Self::new(ErrorKind::Bug, message).hint("this is a fault in Lockstep; please report it")
    }

    /// A failed read or write of `place`. An [`Error`] that passed through `Read` or `Write`
    /// comes out as it went in.
    pub fn io(place: impl Display, error: &io::Error) -> Self {
        use io::ErrorKind::*;
        if let Some(original) = error.get_ref().and_then(|inner| inner.downcast_ref::<Self>()) {
            return original.clone();
        }
        let message = format!("{place}: {error}");
        match error.kind() {
            NotFound | NotADirectory | IsADirectory => Self::input(message).hint("check the path"),
            PermissionDenied | ReadOnlyFilesystem => {
                Self::input(message).hint("check the permissions")
            }
            StorageFull | QuotaExceeded | FileTooLarge => Self::input(message)
                .hint("free some space; LOCKSTEP_STATE moves scratch files to another disk"),
            InvalidData | InvalidInput | UnexpectedEof => {
                Self::input(message).hint("the file is damaged or cut off; export it again")
            }
            _ => Self::retry(message),
        }
    }

    #[must_use]
    pub fn hint(mut self, hint: impl Display) -> Self {
        self.hint = Some(hint.to_string());
        self
    }

    /// Keeps the first few rows and columns, since an error is stored with its run.
    #[must_use]
    pub fn offenders(
        mut self,
        columns: impl IntoIterator<Item = String>,
        rows: impl IntoIterator<Item = Vec<Option<String>>>,
    ) -> Self {
        let clip = |text: String| match text.char_indices().nth(Offenders::MAX_CHARACTERS) {
            Some((end, _)) => format!("{}…", &text[..end]),
            None => text,
        };
        let rows = rows.into_iter().take(Offenders::MAX_ROWS).map(|row| {
            row.into_iter().take(Offenders::MAX_COLUMNS).map(|cell| cell.map(clip)).collect()
        });
        let columns = columns.into_iter().take(Offenders::MAX_COLUMNS).map(clip).collect();
        self.offenders = Some(Box::new(Offenders { columns, rows: rows.collect() }));
        self
    }

    /// Names the larger thing, such as a table, in which the error happened.
    #[must_use]
    pub fn within(mut self, place: impl Display) -> Self {
        self.message = format!("{place}: {}", self.message);
        self
    }
}
