//! A bearer token. It comes from the environment, so that no process list shows it.

use http::header::AUTHORIZATION;
use http::{HeaderMap, HeaderValue};
use lockstep_plan::{Error, Result};
use subtle::ConstantTimeEq;

const MIN_LENGTH: usize = 16;

#[derive(Clone, PartialEq)]
pub struct Token(HeaderValue);

impl Token {
    pub const CLIENT: &str = "LOCKSTEP_CLIENT_TOKEN";
    pub const WORKER: &str = "LOCKSTEP_WORKER_TOKEN";

    pub fn from_variable(name: &str) -> Result<Option<Self>> {
        let value = std::env::var_os(name).unwrap_or_default();
        let value = value.to_string_lossy();
        let token = value.trim();
        if token.is_empty() {
            return Ok(None);
        }
        match HeaderValue::try_from(format!("Bearer {token}")) {
            Ok(mut header) if token.len() >= MIN_LENGTH && token.is_ascii() => {
                header.set_sensitive(true);
                Ok(Some(Self(header)))
            }
            _ => Err(Error::input(format!("{name} is not {MIN_LENGTH} or more ASCII characters"))
                .hint("`openssl rand -hex 24` makes a good token")),
        }
    }

    pub(super) fn sign(&self, headers: &mut HeaderMap) {
        headers.insert(AUTHORIZATION, self.0.clone());
    }

    pub fn admits(&self, headers: &HeaderMap) -> bool {
        let given = headers.get(AUTHORIZATION);
        given.is_some_and(|given| given.as_bytes().ct_eq(self.0.as_bytes()).into())
    }
}
