//! Fuzzes our Snappy decoder against the `snap` crate. `LOCKSTEP_TEST_SEEDS` makes it run longer.

use fastrand::Rng;
use lockstep_storage::parquet_io::snappy::{SLACK, Snappy};

/// Whether the input is valid. Both decoders must refuse it, or give the same bytes.
fn decoders_agree(input: &[u8], seed: u64) -> bool {
    let ours = Snappy::new(input).and_then(|snappy| {
        // A reused buffer holds an earlier page.
        let mut output = vec![0xAA; snappy.length + SLACK];
        snappy.decompress(&mut output)?;
        output.truncate(snappy.length);
        Some(output)
    });
    // `snap` would first allocate whatever length a damaged header states.
    let is_plausible = snap::raw::decompress_len(input).is_ok_and(|it| it <= 64 * input.len());
    let theirs = is_plausible.then(|| snap::raw::Decoder::new().decompress_vec(input).ok());
    assert!(ours == theirs.flatten(), "seed {seed}");
    ours.is_some()
}

/// A valid stream with elements of every kind, including those that no encoder would choose.
fn random_stream(random: &mut Rng) -> Vec<u8> {
    let (mut elements, mut length) = (Vec::new(), 0);
    let most = random.choice([3, 30, 600]).unwrap();
    for _ in 0..random.usize(..most) {
        let reach = random.choice([4, 40, 2047, 65_535]).unwrap().min(length).max(1);
        let distance = random.usize(1..=reach);
        let longest = random.choice([4, 18, 36, 64]).unwrap();
        let mut size = random.usize(1..=longest);
        match if length == 0 { 0 } else { random.u8(0..4) } {
            0 => {
                size *= random.choice([1, 1, 1, 40]).unwrap();
                let extra = if size > 60 || random.u8(..8) == 0 { random.usize(2..=4) } else { 0 };
                elements.push((if extra == 0 { size - 1 } else { 59 + extra } as u8) << 2);
                elements.extend(&(size - 1).to_le_bytes()[..extra]);
                elements.extend((0..size).map(|_| random.u8(..)));
            }
            1 if distance < 2048 => {
                size = size.clamp(4, 11);
                elements
                    .extend([((distance >> 8) << 5 | (size - 4) << 2 | 1) as u8, distance as u8]);
            }
            kind => {
                elements.push(((size - 1) << 2) as u8 | kind.max(2));
                elements.extend(&distance.to_le_bytes()[..if kind == 3 { 4 } else { 2 }]);
            }
        }
        length += size;
    }
    let mut stream = Vec::new();
    while length >= 0x80 {
        stream.push(length as u8 | 0x80);
        length >>= 7;
    }
    [stream, vec![length as u8], elements].concat()
}

#[test]
fn any_stream_decodes_as_snap_decodes_it() {
    let seeds = std::env::var("LOCKSTEP_TEST_SEEDS").map_or(500, |count| count.parse().unwrap());
    let mut refused = 0;
    for seed in 0..seeds {
        let mut random = Rng::with_seed(seed);
        let valid = random_stream(&mut random);
        assert!(decoders_agree(&valid, seed));
        let text = snap::raw::Decoder::new().decompress_vec(&valid).unwrap();
        let encoded = snap::raw::Encoder::new().compress_vec(&text).unwrap();
        assert!(decoders_agree(&encoded, seed));
        for mut damaged in [&valid, &encoded].repeat(4).into_iter().cloned() {
            let at = random.usize(..damaged.len());
            match random.u8(0..4) {
                0 => damaged.truncate(at + 1),
                1 => damaged.insert(at, random.u8(..)),
                _ => damaged[at] ^= random.u8(1..),
            }
            refused += u64::from(!decoders_agree(&damaged, seed));
        }
    }
    assert!(refused > seeds);
}
