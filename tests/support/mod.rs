//! What the end-to-end tests share.

mod certificates;
mod process;
mod sandbox;
mod servers;

pub use certificates::*;
pub use process::*;
pub use sandbox::*;
pub use servers::*;
