//! A column as plain bytes, such that equal values have equal bytes.
//!
//! Hashing and comparing then need to know two shapes, not every Arrow type.

use arrow::buffer::{Buffer, NullBuffer};

use super::strings::Varying;

pub(crate) enum FlatCells {
    /// The width is 1, 2, 4, 8 or 16.
    Fixed {
        width: usize,
        bytes: Buffer,
    },
    Varying(Varying),
}

pub(crate) struct FlatColumn {
    pub len: usize,
    /// `None` if no cell is NULL. The bytes of a NULL cell mean nothing.
    pub nulls: Option<NullBuffer>,
    pub cells: FlatCells,
}

/// Calls `function::<WIDTH>(arguments)`.
macro_rules! by_width {
    ($width:expr, $function:ident($($argument:expr),*)) => {
        match $width {
            1 => $function::<1>($($argument),*),
            2 => $function::<2>($($argument),*),
            4 => $function::<4>($($argument),*),
            8 => $function::<8>($($argument),*),
            _ => $function::<16>($($argument),*),
        }
    };
}
pub(super) use by_width;

impl FlatColumn {
    /// Tells whether a row is not NULL.
    #[inline]
    pub fn validity(&self) -> impl Fn(usize) -> bool {
        let bits = self.nulls.as_ref().map(|nulls| (nulls.validity(), nulls.offset()));
        move |row| {
            bits.is_none_or(|(bits, first)| bits[(first + row) / 8] >> ((first + row) % 8) & 1 == 1)
        }
    }
}
