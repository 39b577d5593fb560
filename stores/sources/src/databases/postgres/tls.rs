//! libpq's `sslmode`.
//!
//! `prefer` and `require` encrypt without checking who answers, unless a root certificate is
//! given. `verify-ca` checks the chain, and `verify-full` the host's name too.

use std::path::{Path, PathBuf};

use lockstep_plan::{Error, Result};
use rustls::ClientConfig;
use tokio_postgres::config::SslMode;
use tokio_postgres_rustls::MakeRustlsConnect;

use crate::databases::tls::{Check, client_config};

pub struct PostgresTls {
    mode: SslMode,
    config: ClientConfig,
}

impl PostgresTls {
    /// `identity` is the client's certificate and key.
    pub fn new(
        mode: Option<&str>,
        authority: Option<PathBuf>,
        identity: Option<(PathBuf, PathBuf)>,
    ) -> Result<Self> {
        let system = authority.as_deref() == Some(Path::new("system"));
        let if_given = if authority.is_some() { Check::Authority } else { Check::Nothing };
        let (mode, check) = match mode.unwrap_or(if system { "verify-full" } else { "prefer" }) {
            "disable" => (SslMode::Disable, Check::Nothing),
            "allow" | "prefer" => (SslMode::Prefer, if_given),
            "require" => (SslMode::Require, if_given),
            "verify-ca" => (SslMode::Require, Check::Authority),
            "verify-full" => (SslMode::Require, Check::AuthorityAndName),
            other => {
                return Err(Error::input(format!("unknown sslmode `{other}`"))
                    .hint("use disable, prefer, require, verify-ca or verify-full"));
            }
        };
        let mut config = client_config(check, authority.as_deref().filter(|_| !system), identity)?;
        config.alpn_protocols = vec![b"postgresql".to_vec()];
        Ok(Self { mode, config })
    }

    pub fn mode(&self) -> SslMode {
        self.mode
    }

    pub fn connector(self) -> MakeRustlsConnect {
        MakeRustlsConnect::new(self.config)
    }
}
