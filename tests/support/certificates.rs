//! Certificates as the databases' manuals make them, with OpenSSL.

use std::path::PathBuf;
use std::process::Command;

use tempfile::TempDir;

use super::process::{output_of, tool};

/// Unlike `openssl x509 -req`, `openssl ca` takes any dates. Without extensions it makes version 1.
const CONFIGURATION: &str = "[ca]\ndefault_ca = own\n[own]\ndatabase = index\nnew_certs_dir = .
rand_serial = yes\nunique_subject = no\ndefault_md = sha256\npolicy = any\n[any]\ncommonName = supplied";

pub const AUTHORITY: &str = "basicConstraints = critical, CA:true";

/// A folder of `NAME.crt` and `NAME.key`.
pub struct Certificates(TempDir);

impl Certificates {
    pub fn new() -> Self {
        let certificates = Self(TempDir::new().unwrap());
        std::fs::write(certificates.path("ca.cnf"), CONFIGURATION).unwrap();
        std::fs::write(certificates.path("index"), "").unwrap();
        certificates
    }

    pub fn path(&self, file: &str) -> PathBuf {
        self.0.path().join(file)
    }

    pub fn read(&self, file: &str) -> String {
        std::fs::read_to_string(self.path(file)).unwrap()
    }

    /// A certificate whose `issuer` is its own `name` signs itself.
    pub fn make(&self, name: &str, common_name: &str, issuer: &str, extensions: &str) {
        self.make_until(2099, name, common_name, issuer, extensions);
    }

    pub fn make_until(
        &self,
        year: u32,
        name: &str,
        common_name: &str,
        issuer: &str,
        extensions: &str,
    ) {
        let openssl = |line: String| {
            output_of(
                Command::new(tool("openssl")).args(line.split_whitespace()).current_dir(&self.0),
            )
        };
        openssl(format!("req -new -nodes -out request -keyout {name}.key -subj /CN={common_name}"));
        std::fs::write(self.path("extensions"), extensions).unwrap();
        let signer =
            if issuer == name { "-selfsign".into() } else { format!("-cert {issuer}.crt") };
        let extensions = if extensions.is_empty() { "" } else { "-extfile extensions" };
        openssl(format!(
            "ca -batch -config ca.cnf -in request -out {name}.crt {signer} -keyfile {issuer}.key
             -startdate 20000101000000Z -enddate {year}0101000000Z {extensions}"
        ));
    }
}
