//! Reads values of varying length without a branch.
//!
//! Their lengths and NULLs follow no pattern, so branches on them are what hashing, comparing and
//! copying would otherwise spend their time on. Callers work on a fixed number of bytes instead.

use std::hint::select_unpredictable;

use arrow::array::{Array, BinaryArray, BinaryViewArray, MAX_INLINE_VIEW_LEN};
use arrow::buffer::{Buffer, NullBuffer, ScalarBuffer};
use prefetch_index::prefetch_index;

/// Longer values are few, or long enough that a branch for each costs little.
pub(super) const SHORT: usize = 64;

/// Calls `function::<WIDTH>(arguments)` with a width that holds `longest` bytes, if one does.
macro_rules! by_length {
    ($longest:expr, $function:ident($($argument:expr),*)) => {
        match $longest {
            ..=16 => $function::<16>($($argument),*),
            17..=32 => $function::<32>($($argument),*),
            33..=48 => $function::<48>($($argument),*),
            _ => $function::<{ $crate::values::strings::SHORT }>($($argument),*),
        }
    };
}
pub(super) use by_length;

/// A value's length, or that it is NULL.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Length(u32);

impl Length {
    /// No Arrow buffer holds a value this long.
    const NULL: Self = Self(1 << 31);

    #[inline]
    pub fn bytes(self) -> usize {
        (self.0 & !Self::NULL.0) as usize
    }

    #[inline]
    pub fn is_valid(self) -> bool {
        self != Self::NULL
    }
}

pub(super) trait Strings: Copy {
    /// The bytes from a value's start to its buffer's end, and the value's length.
    fn tail(&self, row: usize) -> (&[u8], Length);

    /// Prefetches the offset or view of a value.
    fn prefetch(&self, row: usize);
}

/// A column of values of varying length.
pub(crate) struct Varying {
    /// An upper bound on the length of the values.
    pub(super) longest: usize,
    pub(super) places: Places,
}

pub(super) enum Places {
    /// Each value's start in one buffer. This layout is the fastest to read.
    Spans(Vec<(u32, Length)>, Buffer),
    Views(Views),
}

/// Evaluates `$body` with a column's [`Strings`].
macro_rules! with_strings {
    ($column:expr, |$strings:ident| $body:expr) => {
        match &$column.places {
            $crate::values::strings::Places::Spans(spans, bytes) => {
                let $strings = (&spans[..], bytes.as_slice());
                $body
            }
            $crate::values::strings::Places::Views($strings) => $body,
        }
    };
}
pub(super) use with_strings;

impl From<BinaryArray> for Varying {
    fn from(array: BinaryArray) -> Self {
        let offsets = array.value_offsets();
        let ranges = offsets.iter().zip(&offsets[1..]);
        let longest = ranges.clone().fold(0, |longest, (start, end)| longest.max(end - start));
        let spans = ranges.map(|(start, end)| (*start as u32, Length((end - start) as u32)));
        Self::spans(longest as usize, spans.collect(), array.values(), array.nulls())
    }
}

impl From<BinaryViewArray> for Varying {
    fn from(array: BinaryViewArray) -> Self {
        let is_inline = |view: &u128| (1..=MAX_INLINE_VIEW_LEN).contains(&(*view as u32));
        if let [bytes] = array.data_buffers()
            && !array.views().iter().take(8).any(is_inline)
        {
            let (mut longest, mut inline) = (0, false);
            let spans = array.views().iter().map(|view| {
                (longest, inline) = (longest.max(*view as u32), inline | is_inline(view));
                ((view >> 96) as u32, Length(*view as u32))
            });
            let spans = spans.collect();
            if !inline {
                return Self::spans(longest as usize, spans, bytes, array.nulls());
            }
        }
        let longest = array.views().iter().fold(0, |longest, &view| longest.max(view as u32));
        let buffers = std::iter::once(array.views().inner()).chain(array.data_buffers().iter());
        let (views, nulls) = (array.views().clone(), array.nulls().cloned());
        let views = Views { views, nulls, buffers: buffers.cloned().collect() };
        Self { longest: longest as usize, places: Places::Views(views) }
    }
}

impl Varying {
    fn spans(
        longest: usize,
        mut spans: Vec<(u32, Length)>,
        bytes: &Buffer,
        nulls: Option<&NullBuffer>,
    ) -> Self {
        if let Some(nulls) = nulls {
            (!nulls.inner()).set_indices().for_each(|row| spans[row].1 = Length::NULL);
        }
        Self { longest, places: Places::Spans(spans, bytes.clone()) }
    }

    /// The views, if each holds its whole value, padded with zeros.
    pub(super) fn inline(&self) -> Option<&[u8]> {
        match &self.places {
            Places::Views(Views { views, .. }) if self.longest <= MAX_INLINE_VIEW_LEN as usize => {
                Some(views.inner())
            }
            _ => None,
        }
    }
}

impl Strings for (&[(u32, Length)], &[u8]) {
    #[inline(always)]
    fn tail(&self, row: usize) -> (&[u8], Length) {
        let (start, length) = self.0[row];
        (&self.1[start as usize..], length)
    }

    #[inline]
    fn prefetch(&self, row: usize) {
        prefetch_index(self.0, row);
    }
}

pub(super) struct Views {
    views: ScalarBuffer<u128>,
    nulls: Option<NullBuffer>,
    /// The views themselves, which hold values of up to 12 bytes, and then the array's buffers.
    buffers: Vec<Buffer>,
}

impl Strings for &Views {
    #[inline(always)]
    fn tail(&self, row: usize) -> (&[u8], Length) {
        let view = self.views[row];
        let inline = view as u32 <= MAX_INLINE_VIEW_LEN;
        let buffer = select_unpredictable(inline, 0, 1 + (view >> 64) as u32 as usize);
        let start = select_unpredictable(inline, 16 * row + 4, (view >> 96) as usize);
        let valid = self.nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row));
        let length = select_unpredictable(valid, Length(view as u32), Length::NULL);
        (&self.buffers[buffer][start..], length)
    }

    #[inline]
    fn prefetch(&self, row: usize) {
        prefetch_index(&self.views[..], row);
    }
}
