//! When two values are the same.
//!
//! NULL equals NULL, NaN equals NaN, and 0.0 equals -0.0. Text compares by its bytes, and lists and
//! structs by element. Values of different types are first widened to a [`common_type`].

mod conform;
mod content;
mod encode;
mod equal;
mod flat;
mod flatten;
mod hash;
mod runs;
mod strings;
mod text;
mod types;

pub use conform::conform;
pub use content::content_hashes;
pub(crate) use encode::encode_rows;
pub(crate) use equal::differences;
pub use equal::differing;
pub(crate) use flat::{FlatCells, FlatColumn};
pub use hash::{fingerprints, key_value_hashes, record_hashes, value_hashes};
pub(crate) use hash::{key_hashes, row_hashes};
pub use text::{cell_text, type_name};
pub use types::{common_type, plain_type};
