//! XML for every format that uses it. No entity is expanded, and nothing is fetched.

mod read;
mod write;

pub use read::{Tag, Xml, child, children, decode, text_of};
pub use write::Element;
