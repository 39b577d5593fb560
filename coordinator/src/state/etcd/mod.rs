//! The state in etcd, for several coordinators.
//!
//! The leader is whoever created the key `leader`, under a lease. Every write is a transaction that
//! first checks that key's revision. Nothing here relies on a watch or a stream staying alive.

mod members;
mod term;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use etcd_client::{Compare, CompareOp, ConnectOptions, PutOptions, Txn, TxnOp};
use lockstep_plan::{Error, Result};
use lockstep_proto::net::is_loopback;
use parking_lot::Mutex;
use tokio::time::Instant;
use tonic::transport::{Certificate, ClientTlsConfig, Identity, Uri};

use super::{Election, Store};
use members::EtcdMembers;
use term::EtcdTerm;

pub struct EtcdSettings {
    pub urls: Vec<String>,
    /// Lets several clusters share one etcd.
    pub prefix: String,
    /// How long the leader may be silent.
    pub lease: Duration,
    /// The authority's certificate, in PEM. Without it, the system's authorities are trusted.
    pub authority: Option<Vec<u8>>,
    pub identity: Option<Identity>,
    pub user_and_password: Option<(String, String)>,
    pub insecure: bool,
}

pub struct Etcd {
    members: Arc<EtcdMembers>,
    prefix: String,
    lease: Duration,
    /// The lease of this process's last try. If the key still has that lease, nobody is leading.
    last_lease: Mutex<Option<i64>>,
}

impl Etcd {
    /// Connects to nothing yet.
    pub fn new(settings: EtcdSettings) -> Result<Self> {
        let mut tls = match &settings.authority {
            Some(pem) => ClientTlsConfig::new().ca_certificate(Certificate::from_pem(pem)),
            None => ClientTlsConfig::new().with_native_roots(),
        };
        if let Some(identity) = settings.identity {
            tls = tls.identity(identity);
        }
        let mut options = ConnectOptions::new().with_require_leader(true);
        if let Some((user, password)) = settings.user_and_password {
            options = options.with_user(user, password);
        }
        let members = settings.urls.iter().map(|url| {
            let uri = url.parse::<Uri>().ok().filter(|_| !url.contains('@'));
            match uri.as_ref().map(|uri| (uri.scheme_str(), is_loopback(uri))) {
                Some((Some("https"), _)) => {
                    Ok((url.clone(), options.clone().with_tls(tls.clone())))
                }
                Some((Some("http"), loopback)) if loopback || settings.insecure => {
                    Ok((url.clone(), options.clone()))
                }
                Some((Some("http"), _)) => {
                    Err(Error::input(format!("etcd at {url} is off loopback and has no TLS"))
                        .hint("use https://, or --insecure on a network that you trust"))
                }
                _ => Err(Error::input("--etcd takes URLs, without a user or password")
                    .hint("give one like https://HOST:2379, or http://127.0.0.1:2379")),
            }
        });
        Ok(Self {
            members: Arc::new(EtcdMembers::new(members.collect::<Result<_>>()?)),
            prefix: format!("{}/", settings.prefix.trim_end_matches('/')),
            lease: settings.lease,
            last_lease: Mutex::new(None),
        })
    }
}

#[async_trait]
impl Store for Etcd {
    async fn campaign(&self, url: &str) -> Result<Election> {
        let (members, limit) = (&self.members, self.lease / 3);
        let key = format!("{}leader", self.prefix);
        let found = members.call(limit, async |mut etcd| etcd.get(key.clone(), None).await).await?;
        if let Some(held) = found.kvs().first() {
            let lease = held.lease();
            if Some(lease) != *self.last_lease.lock() {
                return Ok(Election::Lost { leader: String::from_utf8_lossy(held.value()).into() });
            }
            members.call(limit, async |mut etcd| etcd.lease_revoke(lease).await).await?;
        }
        let (asked, seconds) = (Instant::now(), self.lease.as_secs().max(1) as i64);
        let grant =
            members.call(limit, async |mut etcd| etcd.lease_grant(seconds, None).await).await?;
        *self.last_lease.lock() = Some(grant.id());
        let claim =
            Txn::new().when([Compare::create_revision(key.clone(), CompareOp::Equal, 0)]).and_then(
                [TxnOp::put(key.clone(), url, Some(PutOptions::new().with_lease(grant.id())))],
            );
        let answer = members.call(limit, async |mut etcd| etcd.txn(claim).await).await?;
        match answer.header().filter(|_| answer.succeeded()) {
            Some(header) => Ok(Election::Won(Box::new(EtcdTerm::begin(term::Claim {
                members: members.clone(),
                prefix: format!("{}records/", self.prefix),
                key,
                revision: header.revision(),
                lease: grant.id(),
                length: Duration::from_secs(grant.ttl().unsigned_abs()),
                asked,
            })))),
            None => Err(Error::retry("another coordinator won the election")),
        }
    }
}
