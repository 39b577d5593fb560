//! Values that arrive as text: which type holds them all, and reading them as that type.

mod convert;
mod marks;
mod moment;
mod nested;
mod number;
mod profile;

pub use convert::{Misfit, convert, convert_or_null};
pub use marks::{Mark, MarkClues, Marks};
pub use moment::DateOrder;
pub use profile::{Profile, Spelling, narrowest_type};
