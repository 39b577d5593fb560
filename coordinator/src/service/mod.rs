//! The coordinator's port: the public API, the console, the workers' sessions, probes and metrics.

mod api;
mod events;
mod forward;
mod sessions;

use std::sync::Arc;

use axum::Router;
use lockstep_plan::{Error, Result};
use lockstep_proto::dispatch::dispatch_service_server::DispatchServiceServer;
use lockstep_proto::net::{Dialer, Token, probes, require_token};
use lockstep_proto::v1::lockstep_service_server::{LockstepServiceServer, SERVICE_NAME};
use lockstep_proto::{MAX_MESSAGE_BYTES, MAX_REQUEST_BYTES, status_of, v1};
use tonic::service::Routes;
use tonic::{Code, Status};

use crate::{Coordinator, console};

pub struct Access {
    pub client_token: Option<Token>,
    pub worker_token: Option<Token>,
    /// Reaches the leader. It has no token: a forwarded call keeps its own.
    pub dialer: Dialer,
}

impl Coordinator {
    /// The two services alone, for a client and a worker in this process.
    pub fn embedded_routes(self: &Arc<Self>) -> Router {
        self.api().merge(self.sessions())
    }

    pub fn routes(self: &Arc<Self>, access: Access) -> Result<Router> {
        let describe = || {
            tonic_reflection::server::Builder::configure()
                .register_encoded_file_descriptor_set(v1::DESCRIPTORS)
                .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
                .register_encoded_file_descriptor_set(tonic_types::pb::FILE_DESCRIPTOR_SET)
        };
        let to_leader = forward::Forwarder::new(self.role.subscribe(), access.dialer);
        let public = Routes::from(to_leader.wrap(self.api()))
            .add_service(describe().build_v1().map_err(Error::bug)?)
            .add_service(describe().build_v1alpha().map_err(Error::bug)?);
        let calls = to_leader.wrap(console::calls(self.clone(), None));
        let console = console::routes(calls, access.client_token.clone());
        Ok(require_token(public.into_axum_router(), access.client_token, Token::CLIENT)
            .merge(console)
            .merge(require_token(
                to_leader.wrap(self.sessions()),
                access.worker_token,
                Token::WORKER,
            ))
            .merge(probes(SERVICE_NAME, self.ready.subscribe(), self.observer.registry())))
    }

    fn api(self: &Arc<Self>) -> Router {
        let api = LockstepServiceServer::new(api::Api { coordinator: self.clone() });
        let api = api.max_decoding_message_size(MAX_REQUEST_BYTES);
        Routes::from(Router::new()).add_service(api).into_axum_router()
    }

    fn sessions(self: &Arc<Self>) -> Router {
        let sessions = DispatchServiceServer::new(sessions::Sessions(self.clone()));
        let sessions = sessions.max_decoding_message_size(MAX_MESSAGE_BYTES);
        Routes::from(Router::new()).add_service(sessions).into_axum_router()
    }
}

fn invalid(error: Error) -> Status {
    status_of(Code::InvalidArgument, &error)
}
