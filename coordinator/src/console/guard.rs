//! Keeps other sites, and users' own text, from acting through the console.
//!
//! - Every call carries a header of ours. A browser lets another site send one only after asking
//!   the server, which never agrees. There are no cookies.
//! - Without a token, the port must be called by a name that no other site can own. Otherwise a
//!   site could point its own name at this machine, and become the console's origin.
//! - Pages run only the console's own files, cannot turn text into markup, and cannot be framed.

use std::net::IpAddr;

use axum::Router;
use axum::extract::Request;
use axum::http::uri::Authority;
use axum::http::{HeaderValue, header};
use axum::middleware::{Next, from_fn, map_response};
use axum::response::{IntoResponse, Response};
use lockstep_plan::Error;
use lockstep_proto::net::Token;
use lockstep_proto::status_of;
use tonic::{Code, Status};

use super::calls::HttpError;

const OWN_HEADER: &str = "lockstep-console";
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
    connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
    require-trusted-types-for 'script'; trusted-types 'none'";
const HEADERS: [(&str, &str); 6] = [
    ("content-security-policy", POLICY),
    ("cache-control", "no-store"),
    ("cross-origin-opener-policy", "same-origin"),
    ("cross-origin-resource-policy", "same-origin"),
    ("referrer-policy", "no-referrer"),
    ("x-content-type-options", "nosniff"),
];

pub fn admit(calls: Router, token: Option<Token>) -> Router {
    calls.route_layer(from_fn(move |request: Request, next: Next| {
        let refusal = refusal(&request, token.as_ref());
        async move {
            match refusal {
                Some(status) => HttpError::from(status).into_response(),
                None => next.run(request).await,
            }
        }
    }))
}

fn refusal(request: &Request, token: Option<&Token>) -> Option<Status> {
    let (code, error) = match token {
        _ if !request.headers().contains_key(OWN_HEADER) => (
            Code::PermissionDenied,
            Error::input("only the console's own pages may call this").hint("use the gRPC API"),
        ),
        Some(token) if !token.admits(request.headers()) => (
            Code::Unauthenticated,
            Error::input("the token is missing or wrong")
                .hint(format!("give the value of {}", Token::CLIENT)),
        ),
        None if !host(request).is_some_and(|host| is_localhost_or_ip(host.host())) => (
            Code::PermissionDenied,
            Error::input("without a token, the console answers only to localhost and IP addresses")
                .hint(format!("open it by one of those, or set {}", Token::CLIENT)),
        ),
        _ => return None,
    };
    Some(status_of(code, &error))
}

/// The host as the browser named it, also in a call that a follower passed on.
fn host(request: &Request) -> Option<Authority> {
    match request.headers().get(header::HOST) {
        Some(host) => host.as_bytes().try_into().ok(),
        None => request.uri().authority().cloned(),
    }
}

fn is_localhost_or_ip(host: &str) -> bool {
    host == "localhost" || host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok()
}

pub fn add_security_headers(routes: Router) -> Router {
    routes.route_layer(map_response(async |mut response: Response| {
        for (name, value) in HEADERS {
            response.headers_mut().insert(name, HeaderValue::from_static(value));
        }
        response
    }))
}
