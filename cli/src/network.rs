//! The flags by which Lockstep's processes listen, find each other and trust each other.

use std::net::{SocketAddr, ToSocketAddrs};
use std::path::{Path, PathBuf};
use std::time::Duration;

use lockstep_plan::{Error, Result};
use lockstep_proto::net::{Dialer, Listener, Token};
use tonic::transport::Identity;

/// How long a coordinator may be silent before the next one is tried.
const DIAL_TIMEOUT: Duration = Duration::from_secs(3);

#[derive(clap::Args)]
pub struct TrustArgs {
    /// The authority that signed the cluster's certificates, in PEM [default: the system's]
    #[arg(long, env = "LOCKSTEP_TLS_CA", value_name = "FILE")]
    tls_ca: Option<PathBuf>,
    /// The name that the cluster's certificates hold [default: each URL's host]
    #[arg(long, env = "LOCKSTEP_TLS_NAME", value_name = "NAME")]
    tls_name: Option<String>,
    /// Do without TLS and tokens off loopback
    #[arg(long, env = "LOCKSTEP_INSECURE")]
    pub insecure: bool,
}

impl TrustArgs {
    pub fn dialer(&self, token: Option<Token>) -> Result<Dialer> {
        Ok(Dialer {
            authority: self.tls_ca.as_deref().map(read).transpose()?,
            server_name: self.tls_name.clone(),
            token,
            insecure: self.insecure,
            patience: DIAL_TIMEOUT,
        })
    }
}

#[derive(clap::Args)]
pub struct ServerArgs {
    /// Where the rest of the cluster reaches this process [default: the address it listens on]
    #[arg(long, env = "LOCKSTEP_ADVERTISE", value_name = "URL")]
    advertise: Option<String>,
    /// This server's certificate chain, in PEM
    #[arg(long, env = "LOCKSTEP_TLS_CERT", value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// Its private key, in PEM
    #[arg(long, env = "LOCKSTEP_TLS_KEY", value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
    #[command(flatten)]
    pub trust: TrustArgs,
}

pub struct Server {
    pub listener: Listener,
    pub url: String,
    /// Whether other machines can reach the server.
    pub exposed: bool,
}

impl ServerArgs {
    /// `tokens` are those that the server asks of its callers, each with its variable.
    pub fn listen(&self, address: SocketAddr, tokens: &[(&str, &Option<Token>)]) -> Result<Server> {
        let identity = identity(self.tls_cert.as_deref(), self.tls_key.as_deref())?;
        let exposed = !address.ip().is_loopback();
        let unset = tokens.iter().filter(|(_, token)| token.is_none()).map(|(name, _)| *name);
        let missing: Vec<_> = identity
            .is_none()
            .then_some("--tls-cert and --tls-key")
            .into_iter()
            .chain(unset)
            .collect();
        if exposed && !self.trust.insecure && !missing.is_empty() {
            return Err(Error::input(format!(
                "{address} is off loopback, so it needs TLS and tokens"
            ))
            .hint(format!(
                "set {}; or give --insecure on a network that you trust",
                missing.join(", ")
            )));
        }
        if self.advertise.is_none() && address.ip().is_unspecified() {
            return Err(Error::input(format!("others cannot reach this process as {address}"))
                .hint("give --advertise URL, or listen on one address"));
        }
        let listener = Listener::bind(address, identity)?;
        let scheme = if listener.encrypted { "https" } else { "http" };
        let url = self.advertise.clone().unwrap_or(format!("{scheme}://{}", listener.address));
        if !url.starts_with(&format!("{scheme}://")) {
            return Err(Error::input(format!("--advertise does not start with {scheme}://"))
                .hint("it is https:// with --tls-cert, and http:// without"));
        }
        self.trust.dialer(None)?.check(&url)?;
        tracing::info!(address = %listener.address, url, build = crate::BUILD, "listening");
        Ok(Server { listener, url, exposed })
    }
}

pub fn identity(certificate: Option<&Path>, key: Option<&Path>) -> Result<Option<Identity>> {
    let pair = certificate.zip(key);
    pair.map(|(certificate, key)| Ok(Identity::from_pem(read(certificate)?, read(key)?)))
        .transpose()
}

pub fn read(path: &Path) -> Result<Vec<u8>> {
    std::fs::read(path).map_err(|error| Error::io(path.display(), &error))
}

pub fn address(text: &str) -> Result<SocketAddr, String> {
    let found = text.to_socket_addrs().ok().and_then(|mut addresses| addresses.next());
    found.ok_or_else(|| "give a host and a port, such as 127.0.0.1:7400".to_owned())
}

/// A length of time from one second to a year.
pub fn duration(text: &str) -> Result<Duration, String> {
    let allowed = Duration::from_secs(1)..=Duration::from_secs(366 * 86_400);
    let length = humantime::parse_duration(text).ok().filter(|length| allowed.contains(length));
    length.ok_or_else(|| "give a length of time from 1s up, such as 30s or 5min".to_owned())
}
