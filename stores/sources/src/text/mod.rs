//! Values that arrive as text: which type holds them all, and parsing them as that type.

mod convert;
mod moment;
mod nested;
mod number;
mod number_format;
mod profile;

pub use convert::{InvalidValue, convert, convert_or_null};
pub(crate) use moment::DateOrder;
pub(crate) use number::DecimalMark;
pub(crate) use number_format::{NumberFormat, NumberHints};
pub use profile::Spelling;
pub(crate) use profile::{Profile, narrowest_type};
