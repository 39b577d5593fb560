//! Decompresses Snappy, the usual codec of Parquet pages.
//!
//! This is the largest part of a Parquet diff. Column data makes short elements whose kinds follow
//! no pattern, so unlike `snap`, the decoder here has no branch on the kind: each round takes a
//! literal, which may be empty, and then a copy.

use std::hint::cold_path;

/// This many bytes are moved at once. A short element is moved once or twice, whatever its length.
const MOVE: usize = 16;
/// An output buffer must be this much longer than the decompressed bytes.
pub const SLACK: usize = 4 * MOVE;
/// The sizes of literals are worked out for this much input at once.
const WINDOW: usize = 1024;
/// A window of input, with room for the longest short element that starts at its end.
type Window = [u8; WINDOW + 256 + MOVE];
/// Three bytes of input give at most 64 of output.
const MAX_RATIO: usize = 22;

const LITERAL: u8 = 0;

/// What an element's first byte says. A short copy's distance is `next two bytes & mask | high`.
/// For any other element that is less than its length.
#[derive(Clone, Copy)]
#[repr(align(8))]
struct ElementTag {
    length: u16,
    mask: u16,
    high: u16,
}

static TAGS: [ElementTag; 256] = {
    let mut tags = [ElementTag { length: 0, mask: 0, high: 0 }; 256];
    let mut byte = 0;
    while byte < tags.len() {
        let rest = byte as u16 >> 2;
        tags[byte] = match byte & 3 {
            1 => ElementTag { length: (rest & 7) + 4, mask: 0xFF, high: (rest >> 3) << 8 },
            2 if (rest as usize) < 2 * MOVE => {
                ElementTag { length: rest + 1, mask: 0xFFFF, high: 0 }
            }
            _ => ElementTag { length: rest + 1, mask: 0, high: 0 },
        };
        byte += 1;
    }
    tags
};

pub struct Snappy<'a> {
    elements: &'a [u8],
    /// The number of bytes after decompression.
    pub length: usize,
}

impl<'a> Snappy<'a> {
    pub fn new(input: &'a [u8]) -> Option<Self> {
        let digits = 1 + input.iter().take(5).position(|byte| *byte < 0x80)?;
        let (header, elements) = input.split_at(digits);
        let length = header.iter().rfold(0, |sum, byte| sum << 7 | usize::from(byte & 0x7F));
        (length / MAX_RATIO <= elements.len()).then_some(Self { elements, length })
    }

    /// Overwrites `output`, which is [`SLACK`] longer than the result. `None` if this is no Snappy.
    pub fn decompress(&self, output: &mut [u8]) -> Option<()> {
        let (mut rest, mut written) = (self.elements, 0);
        while !rest.is_empty() {
            let mut padded: Window;
            let window = match rest.first_chunk() {
                Some(window) => window,
                None => {
                    padded = [0; _];
                    padded[..rest.len()].copy_from_slice(rest);
                    &padded
                }
            };
            let mut sizes = [0; WINDOW];
            for (size, tag) in sizes.iter_mut().zip(window) {
                *size = if tag & 3 == LITERAL { (tag >> 2) + 2 } else { 0 };
            }
            let (sizes, mut read) = (&sizes[..rest.len().min(WINDOW)], 0);
            while read < sizes.len() {
                (read, written) = short_elements(window, sizes, read, output, written);
                if read < sizes.len() {
                    let (size, length) = any_element(&rest[read..], output, written)?;
                    (read, written) = (read + size, written + length);
                }
            }
            rest = rest.get(read..)?;
        }
        (written == self.length).then_some(())
    }
}

/// Decodes until an element is not short, and returns how far it has read and written.
#[inline(never)]
fn short_elements(
    window: &Window,
    literal_sizes: &[u8],
    mut read: usize,
    output: &mut [u8],
    mut written: usize,
) -> (usize, usize) {
    let Some(last) = output.len().checked_sub(SLACK) else { return (read, written) };
    while read < literal_sizes.len().min(WINDOW) && written <= last {
        let size = usize::from(literal_sizes[read]);
        output[written..][..MOVE].copy_from_slice(&window[read + 1..][..MOVE]);
        if size > 1 + MOVE {
            cold_path();
            if size > 1 + 2 * MOVE {
                break;
            }
            output[written + MOVE..][..MOVE].copy_from_slice(&window[read + 1 + MOVE..][..MOVE]);
        }
        (read, written) = (read + size, written + size.saturating_sub(1));

        let (byte, trailer) = (window[read], window[read + 1..].as_chunks().0[0]);
        let tag = &TAGS[usize::from(byte)];
        let distance = usize::from(u16::from_le_bytes(trailer) & tag.mask | tag.high);
        let length = usize::from(tag.length);
        if distance < length || distance > written {
            break;
        }
        copy_back(output, written, distance);
        if length > MOVE {
            copy_back(output, written + MOVE, distance);
        }
        (read, written) = (read + usize::from(byte & 3) + 1, written + length);
    }
    (read, written)
}

#[inline(always)]
fn copy_back(output: &mut [u8], to: usize, distance: usize) {
    let mut bytes = [0; MOVE];
    bytes.copy_from_slice(&output[to - distance..to - distance + MOVE]);
    output[to..to + MOVE].copy_from_slice(&bytes);
}

/// Returns how much it has read and written.
fn any_element(input: &[u8], output: &mut [u8], at: usize) -> Option<(usize, usize)> {
    let number = |bytes: usize| {
        Some(input.get(1..=bytes)?.iter().rfold(0, |sum, byte| sum << 8 | usize::from(*byte)))
    };
    let (kind, tag) = (input[0] & 3, TAGS[usize::from(input[0])]);
    let length = usize::from(tag.length);
    if kind == LITERAL {
        let extra = length.saturating_sub(60);
        let length = if extra > 0 { number(extra)? + 1 } else { length };
        output.get_mut(at..at + length)?.copy_from_slice(input.get(1 + extra..)?.get(..length)?);
        return Some((1 + extra + length, length));
    }
    let extra = 1 << (kind - 1);
    let distance = number(extra)? | usize::from(tag.high);
    let from = at.checked_sub(distance).filter(|_| distance > 0)?;
    let span = output.get_mut(from..at + length)?;
    // A copy that overlaps itself repeats, and each round doubles what there is to repeat.
    let mut filled = distance;
    while filled < span.len() {
        let more = filled.min(span.len() - filled);
        span.copy_within(..more, filled);
        filled += more;
    }
    Some((1 + extra, length))
}
