//! The web console: its files, and the JSON that they read.
//!
//! It shows what the API tells, to those whom the API admits. Rows come only from a worker, on
//! request, and are never stored here.

mod assets;
mod calls;
mod guard;
mod journal;
mod process;
mod recorder;

use std::sync::Arc;

use axum::Router;
use lockstep_proto::net::Token;

pub use self::assets::SHARED_STYLES;
pub(crate) use self::calls::calls;
pub use self::journal::Journal;
pub use self::recorder::Recorder;
use crate::Coordinator;

impl Coordinator {
    /// The console alone, for the runs that embedded coordinators have left in `journal`.
    pub fn journal_console(self: &Arc<Self>, journal: Journal, token: Option<Token>) -> Router {
        routes(calls(self.clone(), Some(journal)), token)
    }
}

/// The files hold nothing of any cluster, so only `calls` need the token.
pub(crate) fn routes(calls: Router, token: Option<Token>) -> Router {
    guard::add_security_headers(guard::admit(calls, token).merge(assets::routes()))
}
