//! Merges two ranges that are sorted by key.
//!
//! The order is not relied on: a row that is out of order finds no partner, and goes to the join.

use lockstep_plan::Result;

use super::Scanner;
use crate::Side;
use crate::align::KeyOrder;

pub(super) fn scan(scanner: &mut Scanner) -> Result<()> {
    let mut readers = Side::BOTH.map(|side| scanner.reader(side));
    let mut blocks =
        [scanner.next_pending(&mut readers[0])?, scanner.next_pending(&mut readers[1])?];
    let mut next_row = [0, 0];
    let mut pairs = Vec::new();
    while blocks.iter().any(Option::is_some) {
        if let [Some(old), Some(new)] = &mut blocks {
            let columns = scanner.key.iter().map(|&c| (&old.rows.columns[c], &new.rows.columns[c]));
            let order = KeyOrder::new(columns)?;
            let (old_hashes, new_hashes) = (&old.rows.hashes[..], &new.rows.hashes[..]);
            let [mut i, mut j] = next_row;
            pairs.clear();
            while i < old_hashes.len() && j < new_hashes.len() {
                if old_hashes[i] == new_hashes[j] {
                    pairs.push((i as u32, j as u32));
                    (i, j) = (i + 1, j + 1);
                } else if order.compare(i, j).is_lt() {
                    i += 1;
                } else {
                    j += 1;
                }
            }
            next_row = [i, j];
            scanner.match_pairs(Side::Old, old, new, &pairs)?;
        }
        let alone = blocks.iter().any(Option::is_none);
        for (index, side) in Side::BOTH.into_iter().enumerate() {
            if let Some(done) = blocks[index].take_if(|b| alone || next_row[index] == b.rows.len())
            {
                scanner.release(side, &done)?;
                (blocks[index], next_row[index]) = (scanner.next_pending(&mut readers[index])?, 0);
            }
        }
    }
    Ok(())
}
