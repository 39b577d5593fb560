//! Replaces personal data by keyed hashes. Equal values stay equal, so that joins and counts work.

use hmac::{Hmac, KeyInit, Mac};
use lockstep_plan::{Error, Result};
use sha2::Sha256;

pub(super) const VARIABLE: &str = "LOCKSTEP_MASK_KEY";
/// A shorter key could be guessed, and with it every value of a small range.
const SHORTEST_KEY: usize = 16;

/// HMAC-SHA-256. The key itself is never stored or sent: each worker has it in its environment.
pub(super) struct Mask(Hmac<Sha256>);

impl Mask {
    pub fn from_environment() -> Result<Self> {
        let key = std::env::var_os(VARIABLE).unwrap_or_default().into_encoded_bytes();
        if key.len() < SHORTEST_KEY {
            let problem =
                format!("`mask` needs a key of at least {SHORTEST_KEY} characters in {VARIABLE}");
            return Err(Error::input(problem).hint(
                "make one with `openssl rand -hex 32`, and keep it for good; on a cluster, \
                 every worker needs it",
            ));
        }
        Hmac::new_from_slice(&key).map(Self).map_err(Error::bug)
    }

    /// The mask of this process, which must be the one that gave `check`.
    pub fn with_check(check: &str) -> Result<Self> {
        let mask = Self::from_environment()?;
        if mask.check() == check {
            return Ok(mask);
        }
        Err(Error::input(format!("{VARIABLE} is not the key that the values were masked with"))
            .hint("set it to that key; on a cluster, every worker needs the same one"))
    }

    pub fn hash(&self, text: &str) -> String {
        hex::encode(self.0.clone().chain_update(text).finalize().into_bytes())
    }

    pub fn is_hash(text: &str) -> bool {
        hex::decode_to_slice(text, &mut [0; 32]).is_ok()
    }

    /// Tells this key from others, without giving it away.
    pub fn check(&self) -> String {
        self.hash("\0the key of Lockstep's mask")[..16].to_owned()
    }
}
