//! One leader's fenced reads and writes, within etcd's limits on a request.
//!
//! A large value is stored as parts, under keys that no other write uses, and then as a head that
//! names them. So it changes in one step, and goes with its key's prefix.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use async_trait::async_trait;
use etcd_client::{Compare, CompareOp, DeleteOptions, GetOptions, Txn, TxnOp};
use lockstep_plan::{Error, Result};
use parking_lot::Mutex;
use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;

use super::members::EtcdMembers;
use crate::scheduler::{StateRecords, StateWrite};
use crate::state::Term;

const PART_BYTES: usize = 256 << 10;
const MAX_REQUEST_BYTES: usize = 1 << 20;
const MAX_OPERATIONS: usize = 100;
const KEYS_PER_PAGE: i64 = 500;
/// This character separates a value's key from the name of one of its parts.
const PART: char = '#';
/// The first byte of a stored value.
const WHOLE: u8 = b'=';
const IN_PARTS: u8 = b'#';

pub struct Claim {
    pub members: Arc<EtcdMembers>,
    pub prefix: String,
    pub key: String,
    /// The revision that created `key`.
    pub revision: i64,
    pub lease: i64,
    pub length: Duration,
    /// A time no later than when etcd started to count the lease.
    pub asked: Instant,
}

pub struct EtcdTerm {
    claim: Arc<Claim>,
    deadline: Arc<Mutex<Instant>>,
    large_values: AtomicU64,
    _renewal: AbortOnDropHandle<()>,
}

impl EtcdTerm {
    pub fn begin(claim: Claim) -> Self {
        let deadline = Arc::new(Mutex::new(claim.asked + claim.length));
        let claim = Arc::new(claim);
        let renewal = AbortOnDropHandle::new(tokio::spawn(renew(claim.clone(), deadline.clone())));
        Self { claim, deadline, large_values: AtomicU64::new(0), _renewal: renewal }
    }

    /// Stores a large value's parts, then its head, and then removes the parts of earlier values.
    async fn put_in_parts(&self, key: &str, value: &[u8]) -> Result<()> {
        let number = self.large_values.fetch_add(1, Ordering::Relaxed);
        let name = format!("{PART}{}.{number}.", self.claim.revision);
        for (index, part) in value.chunks(PART_BYTES).enumerate() {
            self.commit(vec![TxnOp::put(format!("{key}{name}{index:06}"), part, None)]).await?;
        }
        let delete = |from: String, to: String| {
            TxnOp::delete(from, Some(DeleteOptions::new().with_range(to)))
        };
        let (all, own, last) = (format!("{key}{PART}"), format!("{key}{name}"), char::MAX);
        let later = delete(format!("{own}{last}"), format!("{all}{last}"));
        self.commit(vec![TxnOp::put(key, name, None), delete(all, own), later]).await
    }

    async fn commit(&self, operations: Vec<TxnOp>) -> Result<()> {
        if operations.is_empty() {
            return Ok(());
        }
        let Claim { members, key, revision, length, .. } = &*self.claim;
        let fence = Compare::create_revision(key.clone(), CompareOp::Equal, *revision);
        let transaction = Txn::new().when([fence]).and_then(operations);
        let answer =
            members.call(*length / 2, async |mut etcd| etcd.txn(transaction).await).await?;
        if answer.succeeded() { Ok(()) } else { Err(Error::retry("this is no longer the leader")) }
    }
}

async fn renew(claim: Arc<Claim>, deadline: Arc<Mutex<Instant>>) {
    let (lease, beat) = (claim.lease, claim.length / 10);
    loop {
        tokio::time::sleep(beat).await;
        let asked = Instant::now();
        // The client sends one renewal and checks its answer before it returns.
        let renewal =
            claim.members.call(beat * 3, async |mut etcd| etcd.lease_keep_alive(lease).await);
        match renewal.await {
            Ok(_) => *deadline.lock() = asked + claim.length,
            Err(error) => tracing::warn!(%error, "the leader's lease was not renewed"),
        }
    }
}

#[async_trait]
impl Term for EtcdTerm {
    async fn load(&self) -> Result<StateRecords> {
        let Claim { members, prefix, length, .. } = &*self.claim;
        let (mut stored, mut from) = (StateRecords::new(), prefix.clone());
        loop {
            let range = GetOptions::new().with_range(format!("{prefix}{}", char::MAX));
            let mut page = members
                .call(*length, async |etcd| {
                    let mut keys = etcd.kv_client().max_decoding_message_size(usize::MAX);
                    keys.get(from.clone(), Some(range.with_limit(KEYS_PER_PAGE))).await
                })
                .await?;
            for (key, value) in page.take_kvs().into_iter().map(|pair| pair.into_key_value()) {
                let key = String::from_utf8_lossy(&key);
                from = format!("{key}\0");
                stored.insert(key.get(prefix.len()..).unwrap_or_default().to_owned(), value);
            }
            if !page.more() {
                return Ok(join(&stored));
            }
        }
    }

    async fn write(&self, writes: Vec<StateWrite>) -> Result<()> {
        // A transaction may touch each key only once.
        let (mut operations, mut keys, mut bytes) = (Vec::new(), HashSet::new(), 0);
        let prefix = &self.claim.prefix;
        for write in writes {
            let joins_batch = matches!(&write, StateWrite::Put { key, value }
                if value.len() <= PART_BYTES && bytes + key.len() + value.len() <= MAX_REQUEST_BYTES
                    && operations.len() < MAX_OPERATIONS && !keys.contains(key));
            if !joins_batch {
                self.commit(std::mem::take(&mut operations)).await?;
                (keys, bytes) = (HashSet::new(), 0);
            }
            match write {
                // Compaction drops old revisions, and is a setting of the whole etcd cluster.
                StateWrite::Purge => {}
                StateWrite::Delete { prefix: start } => {
                    let all = DeleteOptions::new().with_prefix();
                    self.commit(vec![TxnOp::delete(format!("{prefix}{start}"), Some(all))]).await?;
                }
                StateWrite::Put { key, value } if value.len() > PART_BYTES => {
                    self.put_in_parts(&format!("{prefix}{key}"), &value).await?;
                }
                StateWrite::Put { key, value } => {
                    bytes += prefix.len() + key.len() + value.len();
                    let value = [&[WHOLE], &value[..]].concat();
                    operations.push(TxnOp::put(format!("{prefix}{key}"), value, None));
                    keys.insert(key);
                }
            }
        }
        self.commit(operations).await
    }

    fn holds(&self) -> bool {
        Instant::now() < *self.deadline.lock()
    }

    async fn resign(self: Box<Self>) {
        let Claim { members, lease, length, .. } = &*self.claim;
        // If this fails, the lease runs out.
        let _ = members.call(*length / 5, async |mut etcd| etcd.lease_revoke(*lease).await).await;
    }
}

/// Puts large values together again. Parts that no head names are left out.
fn join(stored: &StateRecords) -> StateRecords {
    let heads = stored.iter().filter(|(key, _)| !key.contains(PART));
    let values = heads.map(|(key, head)| match head.split_first() {
        Some((&IN_PARTS, _)) => {
            let name = format!("{key}{}", String::from_utf8_lossy(head));
            let parts = stored.range(name.clone()..).take_while(|(key, _)| key.starts_with(&name));
            (key.clone(), parts.flat_map(|(_, part)| part).copied().collect())
        }
        whole => (key.clone(), whole.map_or(Vec::new(), |(_, value)| value.to_vec())),
    });
    values.collect()
}
