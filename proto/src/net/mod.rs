//! How every Lockstep process listens and connects.
//!
//! Off loopback nothing travels without TLS, and no call is served without a token, unless the
//! operator says `--insecure`.

mod dial;
mod serve;
mod token;

use std::net::IpAddr;

pub use dial::{Channel, Coordinators, Dialer, in_process, is_transient};
pub use serve::{Listener, probes, require_token};
pub use token::Token;

/// Tells whether a URL's host is this machine.
pub fn is_loopback(url: &http::Uri) -> bool {
    let host = url.host().unwrap_or_default().trim_matches(['[', ']']);
    host == "localhost" || host.parse::<IpAddr>().is_ok_and(|address| address.is_loopback())
}
