//! Certificates as OpenSSL and libpq judge them. A server's may be of version 1, be its own root, and
//! give its name only as the common name.
//!
//! A chain with a restriction that is not checked here, such as a name constraint, is refused.

use std::net::IpAddr;
use std::time::Duration;

use rustls::CertificateError;
use rustls::pki_types::{
    CertificateDer, ServerName, SignatureVerificationAlgorithm, SubjectPublicKeyInfoDer, UnixTime,
};
use x509_cert::der::oid::AssociatedOid;
use x509_cert::der::oid::db::rfc4519::COMMON_NAME;
use x509_cert::der::oid::db::rfc5280::ID_KP_SERVER_AUTH;
use x509_cert::der::{Any, Decode, Encode};
use x509_cert::ext::pkix::name::GeneralName;
use x509_cert::ext::pkix::{
    BasicConstraints, ExtendedKeyUsage, KeyUsage, NameConstraints, SubjectAltName,
};
use x509_cert::spki::AlgorithmIdentifierOwned;
use x509_cert::{TbsCertificate, Version};

/// Bounds the search for a chain, whatever the server sends.
const MAX_INTERMEDIATES: usize = 8;

type Algorithms = &'static [&'static dyn SignatureVerificationAlgorithm];

#[derive(PartialEq)]
pub(super) struct Certificate(x509_cert::Certificate);

impl Certificate {
    pub fn parse(der: &[u8]) -> Option<Self> {
        x509_cert::Certificate::from_der(der).ok().map(Self)
    }

    fn fields(&self) -> &TbsCertificate {
        &self.0.tbs_certificate
    }

    fn extension<'a, T: Decode<'a> + AssociatedOid>(
        &'a self,
    ) -> Result<Option<T>, CertificateError> {
        let found = self.fields().get::<T>().map_err(|_| CertificateError::BadEncoding)?;
        Ok(found.map(|(_critical, extension)| extension))
    }

    pub fn public_key(&self) -> Option<SubjectPublicKeyInfoDer<'static>> {
        self.fields().subject_public_key_info.to_der().ok().map(Into::into)
    }

    pub fn has_signed(
        &self,
        message: &[u8],
        signature: &[u8],
        algorithm: &dyn SignatureVerificationAlgorithm,
    ) -> bool {
        let key = &self.fields().subject_public_key_info;
        let verifies = |key| algorithm.verify_signature(key, message, signature).is_ok();
        is_algorithm(&key.algorithm, &algorithm.public_key_alg_id())
            && key.subject_public_key.as_bytes().is_some_and(verifies)
    }

    fn has_issued(&self, other: &Self, algorithms: Algorithms) -> bool {
        if self.fields().subject != other.fields().issuer {
            return false;
        }
        let (Ok(message), Some(signature)) =
            (other.fields().to_der(), other.0.signature.as_bytes())
        else {
            return false;
        };
        algorithms.iter().any(|algorithm| {
            is_algorithm(&other.fields().signature, &algorithm.signature_alg_id())
                && self.has_signed(&message, signature, *algorithm)
        })
    }

    /// What holds for every certificate in a server's chain.
    fn check_usable(&self, now: UnixTime) -> Result<(), CertificateError> {
        let (validity, now) = (self.fields().validity, Duration::from_secs(now.as_secs()));
        let known =
            [BasicConstraints::OID, KeyUsage::OID, ExtendedKeyUsage::OID, SubjectAltName::OID];
        let is_unchecked = self.fields().extensions.iter().flatten().any(|it| {
            it.extn_id == NameConstraints::OID || (it.critical && !known.contains(&it.extn_id))
        });
        match self.extension::<ExtendedKeyUsage>()? {
            _ if now < validity.not_before.to_unix_duration() => Err(CertificateError::NotValidYet),
            _ if now > validity.not_after.to_unix_duration() => Err(CertificateError::Expired),
            _ if is_unchecked => Err(CertificateError::UnhandledCriticalExtension),
            Some(uses) if !uses.0.contains(&ID_KP_SERVER_AUTH) => {
                Err(CertificateError::InvalidPurpose)
            }
            _ => Ok(()),
        }
    }

    /// Whether it may stand above that many intermediate certificates.
    fn is_authority(&self, below: usize, is_root: bool) -> Result<bool, CertificateError> {
        let fields = self.fields();
        let signs = self.extension::<KeyUsage>()?.is_none_or(|uses| uses.key_cert_sign());
        Ok(match self.extension::<BasicConstraints>()? {
            Some(it) => {
                signs && it.ca && it.path_len_constraint.is_none_or(|max| below <= max.into())
            }
            // Version 1 cannot say that it is an authority, so only a root that signed itself is one.
            None => is_root && fields.version == Version::V1 && fields.subject == fields.issuer,
        })
    }

    /// As in libpq, the common name counts unless there is an alternative name of the host's kind.
    pub fn verify_name(&self, expected: &ServerName) -> Result<(), CertificateError> {
        let (host, is_address) = (expected.to_str(), matches!(expected, ServerName::IpAddress(_)));
        let (mut names, mut addresses) = (Vec::new(), Vec::new());
        for name in self.extension::<SubjectAltName>()?.into_iter().flat_map(|all| all.0) {
            match name {
                GeneralName::DnsName(name) => names.push(name.to_string()),
                GeneralName::IpAddress(octets) => addresses.push(address(octets.as_bytes())?),
                _ => {}
            }
        }
        let lacks_kind = if is_address { addresses.is_empty() } else { names.is_empty() };
        if lacks_kind {
            let mut subject = self.fields().subject.0.iter().flat_map(|part| part.0.iter());
            let common = subject.find(|attribute| attribute.oid == COMMON_NAME);
            names.extend(common.map(|it| String::from_utf8_lossy(it.value.value()).into_owned()));
        }
        names.extend(addresses.iter().map(IpAddr::to_string));
        if names.iter().any(|name| covers(name, &host)) {
            return Ok(());
        }
        let presented = names.iter().map(|name| format!("{name:?}")).collect();
        Err(CertificateError::NotValidForNameContext { expected: expected.to_owned(), presented })
    }
}

/// rustls identifies an algorithm by the content of its DER sequence.
fn is_algorithm(identifier: &AlgorithmIdentifierOwned, content: &[u8]) -> bool {
    Any::encode_from(identifier).is_ok_and(|encoded| encoded.value() == content)
}

fn address(octets: &[u8]) -> Result<IpAddr, CertificateError> {
    let short = <[u8; 4]>::try_from(octets).map(IpAddr::from);
    let either = short.or_else(|_| <[u8; 16]>::try_from(octets).map(IpAddr::from));
    either.map_err(|_| CertificateError::BadEncoding)
}

/// A leading `*` stands for exactly one label.
fn covers(name: &str, host: &str) -> bool {
    match name.strip_prefix("*.").zip(host.split_once('.')) {
        Some((domain, (_, rest))) => domain.eq_ignore_ascii_case(rest),
        None => name.eq_ignore_ascii_case(host),
    }
}

/// The certificates from which a chain may be built.
pub(super) struct Issuers {
    roots: Vec<Certificate>,
    intermediates: Vec<Certificate>,
    algorithms: Algorithms,
    now: UnixTime,
}

impl Issuers {
    pub fn new(
        roots: &[CertificateDer],
        intermediates: &[CertificateDer],
        algorithms: Algorithms,
        now: UnixTime,
    ) -> Self {
        let parse = |der: &CertificateDer| Certificate::parse(der);
        let roots = roots.iter().filter_map(parse).collect();
        let intermediates =
            intermediates.iter().take(MAX_INTERMEDIATES).filter_map(parse).collect();
        Self { roots, intermediates, algorithms, now }
    }

    /// Refuses unless `server` is a root, or a chain of authorities leads from it to one.
    pub fn verify(&self, server: &Certificate) -> Result<(), CertificateError> {
        server.check_usable(self.now)?;
        let mut refusal = CertificateError::UnknownIssuer;
        let mut reached = vec![server];
        for below in 0..=MAX_INTERMEDIATES + 1 {
            if reached.iter().any(|certificate| self.roots.contains(certificate)) {
                return Ok(());
            }
            let mut above = Vec::new();
            for issuer in self.roots.iter().chain(&self.intermediates) {
                if reached.iter().any(|it| issuer.has_issued(it, self.algorithms))
                    && issuer.is_authority(below, self.roots.contains(issuer))?
                {
                    match issuer.check_usable(self.now) {
                        Ok(()) => above.push(issuer),
                        Err(error) => refusal = error,
                    }
                }
            }
            reached = above;
        }
        Err(refusal)
    }
}
