//! Reaches values of varying length without a branch.
//!
//! Their lengths and NULLs follow no pattern, so branches on them are what hashing and comparing
//! would otherwise spend their time on. Callers work on a fixed number of bytes where they can.

use std::hint::select_unpredictable;

use arrow::array::{BinaryArray, BinaryViewArray};
use prefetch_index::prefetch_index;

/// Most values are no longer than this.
pub(super) const SHORT: usize = 48;

pub(super) trait Strings {
    /// The bytes from a value's start to its buffer's end, and the value's length.
    fn tail(&self, row: usize) -> (&[u8], usize);

    fn length(&self, row: usize) -> usize;

    /// Asks for the memory that says where a value is.
    fn prefetch(&self, row: usize);
}

pub(super) struct Offsets<'a> {
    offsets: &'a [i32],
    bytes: &'a [u8],
}

impl<'a> Offsets<'a> {
    pub fn new(array: &'a BinaryArray) -> Self {
        Self { offsets: array.value_offsets(), bytes: array.value_data() }
    }
}

impl Strings for Offsets<'_> {
    #[inline]
    fn tail(&self, row: usize) -> (&[u8], usize) {
        (&self.bytes[self.offsets[row] as usize..], self.length(row))
    }

    #[inline]
    fn length(&self, row: usize) -> usize {
        (self.offsets[row + 1] - self.offsets[row]) as usize
    }

    #[inline]
    fn prefetch(&self, row: usize) {
        prefetch_index(self.offsets, row);
    }
}

pub(super) struct Views<'a> {
    views: &'a [u128],
    /// The views themselves, which hold values of up to 12 bytes, and then the array's buffers.
    buffers: Vec<&'a [u8]>,
}

impl<'a> Views<'a> {
    pub fn new(array: &'a BinaryViewArray) -> Self {
        let buffers = std::iter::once(array.views().inner()).chain(array.data_buffers().iter());
        Self { views: array.views(), buffers: buffers.map(|buffer| buffer.as_slice()).collect() }
    }
}

impl Strings for Views<'_> {
    #[inline]
    fn tail(&self, row: usize) -> (&[u8], usize) {
        let view = self.views[row];
        let (length, inline) = (view as u32 as usize, view as u32 <= 12);
        let buffer = select_unpredictable(inline, 0, 1 + (view >> 64) as u32 as usize);
        let start = select_unpredictable(inline, 16 * row + 4, (view >> 96) as usize);
        (&self.buffers[buffer][start..], length)
    }

    #[inline]
    fn length(&self, row: usize) -> usize {
        self.views[row] as u32 as usize
    }

    #[inline]
    fn prefetch(&self, row: usize) {
        prefetch_index(self.views, row);
    }
}
