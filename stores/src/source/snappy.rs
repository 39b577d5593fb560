//! Decompresses Snappy, the usual codec of Parquet pages.
//!
//! That is the largest part of a Parquet diff. Column data makes short elements whose kinds follow
//! no pattern, so unlike `snap`, the decoder here has no branch on the kind.

use std::hint::select_unpredictable;

/// The bytes that a short element copies, whatever its length.
const COPIED: usize = 32;
/// The input whose element sizes are worked out at once.
const WINDOW: usize = 2048;
/// A window, and the rest of a short element that starts at its end.
type Window = [u8; WINDOW + COPIED];
/// Output is zeroed only this far ahead, so that it is still in cache when it is written.
const ROOM: usize = 8 << 10;
/// Three bytes give at most 64.
const MAX_RATIO: usize = 22;

const LITERAL: u8 = 0;

/// What an element's first byte says. A copy's distance is `next two bytes & mask | high`.
#[derive(Clone, Copy)]
struct Tag {
    length: u8,
    mask: u16,
    high: u16,
    /// With a smaller distance than this, the element is not a short one.
    least: u32,
}

static TAGS: [Tag; 256] = {
    let mut tags = [Tag { length: 0, mask: 0, high: 0, least: u32::MAX }; 256];
    let mut byte = 0;
    while byte < tags.len() {
        let (kind, rest) = (byte as u8 & 3, byte as u8 >> 2);
        let (length, mask, high) = match kind {
            LITERAL => (rest + 1, 0, 0),
            1 => ((rest & 7) + 4, 0xFF, (rest as u16 >> 3) << 8),
            _ => (rest + 1, 0xFFFF, 0),
        };
        let least = match kind {
            _ if kind == 3 || length as usize > COPIED => u32::MAX,
            LITERAL => 0,
            _ => length as u32,
        };
        tags[byte] = Tag { length, mask, high, least };
        byte += 1;
    }
    tags
};

/// `prefix`, and then what `input` stands for. `None` if that is no Snappy.
pub(super) fn decompress(prefix: &[u8], input: &[u8]) -> Option<Vec<u8>> {
    let digits = 1 + input.iter().take(5).position(|byte| *byte < 0x80)?;
    let (header, input) = input.split_at(digits);
    let length = header.iter().rfold(0, |sum, byte| sum << 7 | usize::from(byte & 0x7F));
    if length / MAX_RATIO > input.len() {
        return None;
    }
    let mut bytes = Vec::with_capacity(prefix.len() + length + COPIED);
    bytes.extend_from_slice(prefix);
    let mut output = Output { bytes, start: prefix.len(), written: 0, length };
    let mut rest = input;
    while !rest.is_empty() {
        let used = match rest.first_chunk() {
            Some(window) => output.window(window, rest)?,
            None => {
                let mut padded = [0; size_of::<Window>()];
                padded[..rest.len()].copy_from_slice(rest);
                output.window(&padded, rest)?
            }
        };
        rest = rest.get(used..)?;
    }
    output.bytes.truncate(prefix.len() + length);
    (output.written == length).then_some(output.bytes)
}

struct Output {
    bytes: Vec<u8>,
    start: usize,
    written: usize,
    length: usize,
}

impl Output {
    /// Decodes the elements that start in the first window of `input`, and returns their size.
    fn window(&mut self, window: &Window, input: &[u8]) -> Option<usize> {
        let mut sizes = [0; WINDOW];
        for (size, tag) in sizes.iter_mut().zip(window) {
            *size = if tag & 3 == LITERAL { (tag >> 2) + 2 } else { (tag & 3) + 1 };
        }
        let sizes = &sizes[..input.len().min(WINDOW)];
        let mut read = 0;
        while read < sizes.len() {
            let written = self.written;
            (read, self.written) = short_elements(window, sizes, read, self.room(ROOM), written);
            if read < sizes.len() {
                read += self.any_element(&input[read..])?;
            }
        }
        Some(read)
    }

    /// All the output, with room for `more` unless that would pass its end.
    #[inline]
    fn room(&mut self, more: usize) -> &mut [u8] {
        if self.bytes.len() < self.start + self.written + more {
            let end = (self.written + more + ROOM).min(self.length + COPIED);
            self.bytes.resize(self.start + end, 0);
        }
        &mut self.bytes[self.start..]
    }

    /// Returns its size.
    #[inline]
    fn any_element(&mut self, input: &[u8]) -> Option<usize> {
        let number = |bytes: usize| {
            Some(input.get(1..=bytes)?.iter().rfold(0, |sum, byte| sum << 8 | usize::from(*byte)))
        };
        let (kind, tag, at) = (input[0] & 3, TAGS[usize::from(input[0])], self.written);
        let length = usize::from(tag.length);
        if kind == LITERAL {
            let extra = length.saturating_sub(60);
            let length = if extra > 0 { number(extra)? + 1 } else { length };
            let literal = input.get(1 + extra..)?.get(..length)?;
            self.room(length).get_mut(at..at + length)?.copy_from_slice(literal);
            self.written += length;
            return Some(1 + extra + length);
        }
        let extra = 1 << (kind - 1);
        let distance = number(extra)? | usize::from(tag.high);
        let from = at.checked_sub(distance).filter(|_| distance > 0)?;
        let span = self.room(length).get_mut(from..at + length)?;
        // A copy that overlaps itself repeats, and each round doubles what there is to repeat.
        let mut filled = distance;
        while filled < span.len() {
            let more = filled.min(span.len() - filled);
            span.copy_within(..more, filled);
            filled += more;
        }
        self.written += length;
        Some(1 + extra)
    }
}

/// Decodes until an element is not short, and returns how far it has read and written.
#[inline]
fn short_elements(
    window: &Window,
    sizes: &[u8],
    mut read: usize,
    output: &mut [u8],
    mut written: usize,
) -> (usize, usize) {
    let Some(last) = output.len().checked_sub(COPIED) else { return (read, written) };
    while read < sizes.len().min(WINDOW) && written <= last {
        let tag = &TAGS[usize::from(window[read])];
        let trailer = u16::from_le_bytes([window[read + 1], window[read + 2]]);
        let distance = usize::from(trailer & tag.mask | tag.high);
        if distance < tag.least as usize || distance > written {
            break;
        }
        let from = written - distance;
        let (Some(literal), Some(copy)) =
            (window[read + 1..].first_chunk::<COPIED>(), output[from..].first_chunk())
        else {
            break;
        };
        let bytes = *select_unpredictable(distance == 0, literal, copy);
        output[written..written + COPIED].copy_from_slice(&bytes);
        written += usize::from(tag.length);
        read += usize::from(sizes[read]);
    }
    (read, written)
}
