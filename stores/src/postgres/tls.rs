//! libpq's `sslmode`, on rustls.
//!
//! `prefer` and `require` encrypt without checking who answers, unless a root certificate is
//! given. `verify-ca` checks the chain, and `verify-full` the host's name too.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use lockstep_plan::{Error, Result};
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{
    CryptoProvider, WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature,
};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme};
use tokio_postgres::config::SslMode;
use tokio_postgres_rustls::MakeRustlsConnect;

pub(super) struct Tls {
    mode: SslMode,
    config: ClientConfig,
}

impl Tls {
    /// `identity` is the client's certificate and key.
    pub fn new(
        mode: Option<&str>,
        authority: Option<PathBuf>,
        identity: Option<(PathBuf, PathBuf)>,
    ) -> Result<Self> {
        let system = authority.as_deref() == Some(Path::new("system"));
        let word = mode.unwrap_or(if system { "verify-full" } else { "prefer" });
        let (mode, checks_chain) = match word {
            "disable" => (SslMode::Disable, false),
            "allow" | "prefer" => (SslMode::Prefer, authority.is_some()),
            "require" => (SslMode::Require, authority.is_some()),
            "verify-ca" | "verify-full" => (SslMode::Require, true),
            other => {
                return Err(Error::input(format!("unknown sslmode `{other}`"))
                    .hint("use disable, prefer, require, verify-ca or verify-full"));
            }
        };
        let provider = CryptoProvider::get_default().cloned();
        let provider = provider.ok_or_else(|| Error::bug("no TLS provider is installed"))?;
        let authority = authority.filter(|_| !system);
        let verifier = Verifier {
            // Anybody can get a certificate from a public authority, so only its name means anything.
            checks_name: word == "verify-full" || (checks_chain && authority.is_none()),
            roots: checks_chain.then(|| roots(authority.as_deref())).transpose()?,
            algorithms: provider.signature_verification_algorithms,
        };
        let builder = ClientConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .map_err(Error::bug)?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(verifier));
        let mut config = match identity {
            None => builder.with_no_client_auth(),
            Some((chain, key)) => {
                let secret = PrivateKeyDer::from_pem_file(&key).map_err(|e| unreadable(&key, e))?;
                let built = builder.with_client_auth_cert(certificates(&chain)?, secret);
                built.map_err(|error| unreadable(&key, error))?
            }
        };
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

fn certificates(file: &Path) -> Result<Vec<CertificateDer<'static>>> {
    CertificateDer::pem_file_iter(file).and_then(Iterator::collect).map_err(|e| unreadable(file, e))
}

fn roots(file: Option<&Path>) -> Result<RootCertStore> {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(match file {
        Some(file) => certificates(file)?,
        None => rustls_native_certs::load_native_certs().certs,
    });
    Ok(roots)
}

fn unreadable(file: &Path, error: impl std::fmt::Display) -> Error {
    Error::input(format!("{}: {error}", file.display())).hint("give an unencrypted PEM file")
}

#[derive(Debug)]
struct Verifier {
    roots: Option<RootCertStore>,
    checks_name: bool,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer,
        intermediates: &[CertificateDer],
        name: &ServerName,
        _ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        if let Some(roots) = &self.roots {
            let (parsed, all) = (ParsedCertificate::try_from(certificate)?, self.algorithms.all);
            verify_server_cert_signed_by_trust_anchor(&parsed, roots, intermediates, now, all)?;
            if self.checks_name {
                verify_server_name(&parsed, name)?;
            }
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
