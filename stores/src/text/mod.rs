//! Values that arrive as text: which type holds them all, and reading them as that type.

mod convert;
mod marks;
mod moment;
mod nested;
mod number;
mod profile;

pub(crate) use convert::{Misfit, convert, convert_or_null};
pub(crate) use marks::{Mark, MarkClues, Marks};
pub(crate) use moment::DateOrder;
pub(crate) use profile::{Profile, Spelling, narrowest_type};
