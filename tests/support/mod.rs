//! What the end-to-end tests share.

mod process;
mod sandbox;
mod servers;

pub use process::*;
pub use sandbox::*;
pub use servers::*;
