//! A follower passes calls on to the leader, so that one address serves a whole cluster.
//!
//! A call is forwarded at most once, as it came, with its own token.

use std::sync::Arc;

use axum::Router;
use axum::extract::Request;
use axum::middleware::{Next, from_fn};
use axum::response::{IntoResponse, Response};
use lockstep_plan::{Error, Result};
use lockstep_proto::net::{Channel, Dialer};
use lockstep_proto::status_of;
use parking_lot::Mutex;
use tokio::sync::watch;
use tonic::Code;
use tower::ServiceExt;

use crate::leader::Leadership;

const FORWARDED: &str = "lockstep-forwarded";

#[derive(Clone)]
pub struct Forwarder {
    role: watch::Receiver<Leadership>,
    dialer: Dialer,
    last_leader: Arc<Mutex<Option<(String, Channel)>>>,
}

impl Forwarder {
    pub fn new(role: watch::Receiver<Leadership>, dialer: Dialer) -> Self {
        Self { role, dialer, last_leader: Arc::default() }
    }

    pub fn wrap(&self, service: Router) -> Router {
        let forwarder = self.clone();
        service.route_layer(from_fn(move |request, next| forwarder.clone().handle(request, next)))
    }

    async fn handle(mut self, mut request: Request, next: Next) -> Response {
        let role = self.role.borrow_and_update().clone();
        let (Leadership::Following(leader), false) =
            (role, request.headers().contains_key(FORWARDED))
        else {
            return next.run(request).await;
        };
        request.headers_mut().insert(FORWARDED, 1.into());
        let channel = self.channel(&leader);
        let forwarding = async {
            let answer = channel?.oneshot(request.map(tonic::body::Body::new)).await;
            answer.map_err(|error| {
                lockstep_proto::status_error(&tonic::Status::from_error(error.into()))
            })
        };
        let answer = tokio::select! {
            answer = forwarding => answer,
            _ = self.role.changed() => Err(Error::retry("it no longer leads")),
        };
        answer.map(IntoResponse::into_response).unwrap_or_else(|error| {
            let error = Error::retry(format!("the leader at {leader}: {error}"));
            status_of(Code::Unavailable, &error).into_http()
        })
    }

    fn channel(&self, leader: &str) -> Result<Channel> {
        let mut last = self.last_leader.lock();
        match &*last {
            Some((url, channel)) if url == leader => Ok(channel.clone()),
            _ => Ok(last.insert((leader.to_owned(), self.dialer.dial(leader)?)).1.clone()),
        }
    }
}
