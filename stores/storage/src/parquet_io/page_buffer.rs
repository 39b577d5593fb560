//! Memory for decompressed pages. It is used again, since new memory would have to be zeroed.

use std::cell::RefCell;
use std::collections::VecDeque;

use bytes::Bytes;

/// The most that a thread keeps unused.
const SPARE_BYTES: usize = 16 << 20;
const SPARE_BUFFERS: usize = 64;

thread_local! {
    static SPARE: RefCell<VecDeque<Vec<u8>>> = RefCell::default();
}

pub(super) struct PageBuffer(Vec<u8>);

impl PageBuffer {
    /// A page of `length` bytes. `fill` gets `slack` more, and finds an earlier page in them.
    pub fn filled(
        length: usize,
        slack: usize,
        fill: impl FnOnce(&mut [u8]) -> Option<()>,
    ) -> Option<Bytes> {
        let needed = length + slack;
        let spare = SPARE.with_borrow_mut(|spare| {
            let fits = |bytes: &Vec<u8>| (needed..=needed + needed / 4).contains(&bytes.len());
            spare.remove(spare.iter().rposition(fits)?)
        });
        // A column's next page is seldom exactly as long.
        let mut buffer = Self(spare.unwrap_or_else(|| vec![0; needed + needed / 32]));
        fill(&mut buffer.0[..needed])?;
        Some(Bytes::from_owner(buffer).slice(..length))
    }
}

impl AsRef<[u8]> for PageBuffer {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

impl Drop for PageBuffer {
    fn drop(&mut self) {
        let keep = |spare: &RefCell<VecDeque<Vec<u8>>>| {
            let mut spare = spare.borrow_mut();
            spare.push_back(std::mem::take(&mut self.0));
            while spare.len() > SPARE_BUFFERS
                || spare.iter().map(Vec::len).sum::<usize>() > SPARE_BYTES
            {
                spare.pop_front();
            }
        };
        // A thread that is ending has no use for it.
        SPARE.try_with(keep).ok();
    }
}
