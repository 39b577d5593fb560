//! Channels to other processes, or to a service in this one.

use std::error::Error as _;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use lockstep_plan::{Error, ErrorKind, Result};
use tonic::Status;
use tonic::body::Body;
use tonic::service::Routes;
use tonic::transport::{Certificate, ClientTlsConfig, Endpoint};
use tower::ServiceExt;
use tower::util::BoxCloneSyncService;

use super::{Token, is_loopback};
use crate::status_error;

pub type Channel =
    BoxCloneSyncService<http::Request<Body>, http::Response<Body>, tonic::transport::Error>;

#[derive(Clone)]
pub struct Dialer {
    /// The certificate authority, in PEM. Without it, the system's authorities are trusted.
    pub authority: Option<Vec<u8>>,
    /// The name that certificates must hold, in place of each URL's host.
    pub server_name: Option<String>,
    pub token: Option<Token>,
    pub insecure: bool,
    /// How long the other end may be silent before its connection counts as lost.
    pub patience: Duration,
}

impl Dialer {
    /// Connects at the first call, and again after a failure.
    pub fn dial(&self, url: &str) -> Result<Channel> {
        let endpoint = self.endpoint(url)?;
        let token = self.token.clone();
        Ok(Channel::new(endpoint.connect_lazy().map_request(
            move |mut request: http::Request<_>| {
                if let Some(token) = &token {
                    token.sign(request.headers_mut());
                }
                request
            },
        )))
    }

    /// Tells whether [`Dialer::dial`] would take this URL.
    pub fn check(&self, url: &str) -> Result<()> {
        self.endpoint(url).map(drop)
    }

    fn endpoint(&self, url: &str) -> Result<Endpoint> {
        let hint = "give one like https://HOST:7400, or http://127.0.0.1:7400";
        if url.contains('@') {
            return Err(Error::input("a Lockstep URL takes no user or password").hint(hint));
        }
        let uri = url.parse::<http::Uri>().ok();
        let uri = uri.filter(|uri| matches!(uri.scheme_str(), Some("http" | "https")));
        let uri = uri.ok_or_else(|| Error::input(format!("`{url}` is not a URL")).hint(hint))?;
        let encrypted = uri.scheme_str() == Some("https");
        if !encrypted && !self.insecure && !is_loopback(&uri) {
            return Err(Error::input(format!("{url} is off loopback and has no TLS"))
                .hint("use https://, or --insecure on a network that you trust"));
        }
        let endpoint = Endpoint::from(uri)
            .connect_timeout(self.patience)
            .http2_keep_alive_interval(self.patience / 3)
            .keep_alive_timeout(self.patience * 2 / 3)
            .initial_stream_window_size(super::serve::STREAM_WINDOW)
            .initial_connection_window_size(super::serve::CONNECTION_WINDOW);
        if !encrypted {
            return Ok(endpoint);
        }
        let mut tls = ClientTlsConfig::new().timeout(self.patience);
        tls = match &self.authority {
            Some(pem) => tls.ca_certificate(Certificate::from_pem(pem)),
            None => tls.with_native_roots(),
        };
        if let Some(name) = &self.server_name {
            tls = tls.domain_name(name);
        }
        endpoint.tls_config(tls).map_err(|error| {
            let cause = error.source().map_or(error.to_string(), ToString::to_string);
            Error::input(format!("TLS to {url}: {cause}"))
                .hint("check --tls-ca and --tls-name")
                .caused_by(error)
        })
    }
}

/// Builds a channel that calls `routes` directly.
pub fn in_process(routes: axum::Router) -> Channel {
    Channel::new(ServiceExt::<http::Request<Body>>::map_err(Routes::from(routes), |never| {
        match never {}
    }))
}

/// The listed coordinators, of which one is in use. Any of them passes calls on to the leader.
#[derive(Clone)]
pub struct Coordinators {
    listed: Arc<[(String, Channel)]>,
    turns: Arc<AtomicUsize>,
}

impl Coordinators {
    pub fn dial(urls: &[String], dialer: &Dialer) -> Result<Self> {
        let listed = urls.iter().map(|url| Ok((url.clone(), dialer.dial(url.trim())?)));
        let listed: Arc<[_]> = listed.collect::<Result<_>>()?;
        if listed.is_empty() {
            return Err(Error::input("no coordinator is named").hint("give --coordinator URL"));
        }
        Ok(Self { listed, turns: Arc::default() })
    }

    pub fn embedded(channel: Channel) -> Self {
        Self { listed: [("embedded".to_owned(), channel)].into(), turns: Arc::default() }
    }

    /// Returns the URL of the coordinator in use, and a channel to it.
    pub fn current(&self) -> (&str, Channel) {
        let (url, channel) = &self.listed[self.turns.load(Ordering::Relaxed) % self.listed.len()];
        (url, channel.clone())
    }

    /// Turns to the next coordinator, and pauses once all have been tried.
    pub async fn fail_over(&self) {
        let turns = self.turns.fetch_add(1, Ordering::Relaxed) + 1;
        if turns.is_multiple_of(self.listed.len()) {
            tokio::time::sleep(Duration::from_millis(200)).await;
        }
    }
}

/// Tells whether the same call may succeed later, or at another coordinator.
pub fn is_transient(status: &Status) -> bool {
    let bad_handshake = std::iter::successors(status.source(), |&cause| cause.source())
        .filter_map(|cause| cause.downcast_ref::<std::io::Error>())
        .any(|cause| cause.kind() == std::io::ErrorKind::InvalidData);
    let refused =
        matches!(status.code(), tonic::Code::ResourceExhausted | tonic::Code::FailedPrecondition);
    !bad_handshake && !refused && status_error(status).kind == ErrorKind::Retry
}
