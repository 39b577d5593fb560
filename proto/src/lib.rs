//! The gRPC services: their messages, conversions to and from the plan's types, and the way that
//! every Lockstep process listens and connects.

mod convert;
mod json;
pub mod net;
pub mod session;

pub use convert::{instant, status_error, status_of, timestamp};

/// The public API.
#[allow(clippy::large_enum_variant, reason = "generated")]
pub mod v1 {
    tonic::include_proto!("lockstep.v1");

    /// The descriptors that gRPC reflection serves.
    pub const DESCRIPTORS: &[u8] = tonic::include_file_descriptor_set!("public");
}

/// The service through which workers get their stages.
pub mod dispatch {
    tonic::include_proto!("lockstep.dispatch.v1");
}

/// The largest request that the public API takes: a plan at its limit, and a little more.
pub const MAX_REQUEST_BYTES: usize = 5 << 20;
/// The largest other message. A commit is given the result of every load.
pub const MAX_MESSAGE_BYTES: usize = 128 << 20;
