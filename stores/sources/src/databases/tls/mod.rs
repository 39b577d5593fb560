//! TLS to a database server, which accepts the certificates that the server's own client does.
//!
//! rustls judges a certificate first, by the web's rules. The databases' manuals make certificates
//! that those rules exclude, so one that fails them is judged again by OpenSSL's and libpq's.

mod certificate;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use lockstep_plan::{Error, Result};
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{
    CryptoProvider, WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature,
    verify_tls13_signature_with_raw_key,
};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme,
};

use self::certificate::{Certificate, Issuers};

/// How much of the server's certificate is checked.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Check {
    Nothing,
    Authority,
    AuthorityAndName,
}

/// `authority` is a file of root certificates, or else the system's. `identity` is the client's
/// certificate and key.
pub fn client_config(
    check: Check,
    authority: Option<&Path>,
    identity: Option<(PathBuf, PathBuf)>,
) -> Result<ClientConfig> {
    let provider = CryptoProvider::get_default().cloned();
    let provider = provider.ok_or_else(|| Error::bug("no TLS provider is installed"))?;
    let (check, roots) = match (check, authority) {
        (Check::Nothing, _) => (check, Vec::new()),
        (_, Some(file)) => (check, certificates(file)?),
        // Anybody can get a certificate from a public authority, so only its name means anything.
        (_, None) => (Check::AuthorityAndName, rustls_native_certs::load_native_certs().certs),
    };
    let mut anchors = RootCertStore::empty();
    anchors.add_parsable_certificates(roots.iter().cloned());
    let algorithms = provider.signature_verification_algorithms;
    let builder = ClientConfig::builder_with_provider(provider.clone())
        .with_safe_default_protocol_versions()
        .map_err(Error::bug)?
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(Verifier { check, roots, anchors, algorithms }));
    let Some((chain, key)) = identity else { return Ok(builder.with_no_client_auth()) };
    let secret = PrivateKeyDer::from_pem_file(&key).map_err(|error| unreadable(&key, error))?;
    let secret = provider.key_provider.load_private_key(secret).map_err(|e| unreadable(&key, e))?;
    // `with_client_auth_cert` would refuse a certificate of version 1.
    let identity = SingleCertAndKey::from(CertifiedKey::new(certificates(&chain)?, secret));
    Ok(builder.with_client_cert_resolver(Arc::new(identity)))
}

/// A PEM file's certificates, or a DER file's one.
fn certificates(file: &Path) -> Result<Vec<CertificateDer<'static>>> {
    let content = std::fs::read(file).map_err(|error| Error::io(file.display(), &error))?;
    if Certificate::parse(&content).is_some() {
        return Ok(vec![content.into()]);
    }
    match CertificateDer::pem_slice_iter(&content).collect::<Result<Vec<_>, _>>() {
        Ok(found) if found.is_empty() => Err(unreadable(file, "it holds no certificate")),
        found => found.map_err(|error| unreadable(file, error)),
    }
}

fn unreadable(file: &Path, error: impl std::fmt::Display) -> Error {
    Error::input(format!("{}: {error}", file.display())).hint("give an unencrypted PEM file")
}

#[derive(Debug)]
struct Verifier {
    check: Check,
    roots: Vec<CertificateDer<'static>>,
    /// The `roots`, as rustls takes them.
    anchors: RootCertStore,
    algorithms: WebPkiSupportedAlgorithms,
}

/// A certificate that rustls cannot parse, such as one of version 1.
fn unparsed_by_rustls(certificate: &CertificateDer) -> Option<Certificate> {
    ParsedCertificate::try_from(certificate).err().and_then(|_| Certificate::parse(certificate))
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
        if self.check == Check::Nothing {
            return Ok(ServerCertVerified::assertion());
        }
        let name = (self.check == Check::AuthorityAndName).then_some(name);
        let (anchors, all) = (&self.anchors, self.algorithms.all);
        let by_web_rules = ParsedCertificate::try_from(certificate).and_then(|parsed| {
            verify_server_cert_signed_by_trust_anchor(&parsed, anchors, intermediates, now, all)?;
            name.map_or(Ok(()), |name| verify_server_name(&parsed, name))
        });
        if let Err(error) = by_web_rules {
            let certificate = Certificate::parse(certificate).ok_or(error)?;
            Issuers::new(&self.roots, intermediates, all, now).verify(&certificate)?;
            name.map_or(Ok(()), |name| certificate.verify_name(name))?;
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        let Some(certificate) = unparsed_by_rustls(certificate) else {
            return verify_tls12_signature(message, certificate, signed, &self.algorithms);
        };
        let of_scheme = self.algorithms.mapping.iter().filter(|(it, _)| *it == signed.scheme);
        let mut algorithms = of_scheme.flat_map(|(_, algorithms)| *algorithms);
        match algorithms.any(|it| certificate.has_signed(message, signed.signature(), *it)) {
            true => Ok(HandshakeSignatureValid::assertion()),
            false => Err(CertificateError::BadSignature.into()),
        }
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        match unparsed_by_rustls(certificate).and_then(|certificate| certificate.public_key()) {
            Some(key) => {
                verify_tls13_signature_with_raw_key(message, &key, signed, &self.algorithms)
            }
            None => verify_tls13_signature(message, certificate, signed, &self.algorithms),
        }
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
