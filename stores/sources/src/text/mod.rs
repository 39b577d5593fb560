//! Values that arrive as text: which type holds them all, and parsing them as that type.

mod convert;
mod formatted;
mod moment;
mod nested;
mod number;
mod number_format;
mod profile;

pub use convert::{InvalidValue, convert, convert_or_null};
pub(crate) use formatted::{approximate_number, is_number};
pub(crate) use moment::{DateOrder, is_date_or_time};
pub(crate) use number::is_null_word;
pub(crate) use number_format::{NumberFormat, NumberHints, NumberMarks};
pub use profile::Spelling;
pub(crate) use profile::{Profile, narrowest_type};
