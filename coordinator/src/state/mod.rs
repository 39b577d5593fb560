//! Where the scheduler's records are kept, and who may write them.
//!
//! One coordinator at a time holds a [`Term`]. Once another has begun, no write of an earlier term
//! lands, however late it arrives.

#[cfg(feature = "etcd")]
mod etcd;
mod sqlite;

use async_trait::async_trait;
use lockstep_plan::Result;

#[cfg(feature = "etcd")]
pub use etcd::{Etcd, EtcdSettings};
pub use sqlite::Sqlite;

use crate::scheduler::{StateRecords, StateWrite};

#[async_trait]
pub trait Store: Send + Sync {
    /// Tries once to become the leader, which others then reach at `url`.
    async fn campaign(&self, url: &str) -> Result<Election>;
}

pub enum Election {
    Won(Box<dyn Term>),
    Lost { leader: String },
}

#[async_trait]
pub trait Term: Send + Sync {
    async fn load(&self) -> Result<StateRecords>;

    /// After an error, some of the first writes may have landed, or all; the term is then over.
    async fn write(&self, writes: Vec<StateWrite>) -> Result<()>;

    /// False as soon as another coordinator could be the leader.
    fn holds(&self) -> bool;

    /// Lets another take over without waiting.
    async fn resign(self: Box<Self>);
}
