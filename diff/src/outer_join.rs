//! The full outer join of one partition's keys.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Int64Array};
use arrow::buffer::ScalarBuffer;
use arrow::datatypes::Int64Type;
use itertools::{EitherOrBoth, Itertools};
use lockstep_plan::Result;

use crate::values::{FlatCells, FlatColumn, encode_rows};

/// The numbers of the rows that a join did and did not match.
#[derive(Debug, Default)]
pub struct Joined {
    pub old_only: Vec<u32>,
    pub both: Vec<(u32, u32)>,
    pub new_only: Vec<u32>,
}

pub trait OuterJoin {
    /// Both arrays are `Int64`, or both `Binary`. Neither holds a NULL or a value twice.
    fn join(&self, old: ArrayRef, new: ArrayRef) -> Result<Joined>;
}

/// Encodes each side's keys as one column that any join gets right: no NULLs, floats or nesting.
pub(crate) fn keys(old: &[FlatColumn], new: &[FlatColumn]) -> Result<[ArrayRef; 2]> {
    let numbers = |key: &[FlatColumn]| match key {
        [FlatColumn { nulls: None, cells: FlatCells::Fixed { width: 8, bytes }, .. }] => {
            Some(Arc::new(Int64Array::new(ScalarBuffer::from(bytes.clone()), None)) as ArrayRef)
        }
        _ => None,
    };
    if let (Some(old), Some(new)) = (numbers(old), numbers(new)) {
        return Ok([old, new]);
    }
    let encoded =
        |key: &[FlatColumn]| -> Result<ArrayRef> { Ok(Arc::new(encode_rows(key, key[0].len)?)) };
    Ok([encoded(old)?, encoded(new)?])
}

pub struct SortMergeJoin;

impl OuterJoin for SortMergeJoin {
    fn join(&self, old: ArrayRef, new: ArrayRef) -> Result<Joined> {
        Ok(match (old.as_primitive_opt::<Int64Type>(), new.as_primitive_opt::<Int64Type>()) {
            (Some(old), Some(new)) => sort_merge(old.iter(), new.iter()),
            _ => sort_merge(old.as_binary::<i32>().iter(), new.as_binary::<i32>().iter()),
        })
    }
}

fn sort_merge<K: Ord, I: Iterator<Item = K>>(old: I, new: I) -> Joined {
    // The sort notices input that is in order already, and leaves it alone.
    let sorted = |keys: I| keys.zip(0_u32..).sorted_unstable();
    let mut joined = Joined::default();
    for step in sorted(old).merge_join_by(sorted(new), |a, b| a.0.cmp(&b.0)) {
        match step {
            EitherOrBoth::Left((_, old)) => joined.old_only.push(old),
            EitherOrBoth::Both((_, old), (_, new)) => joined.both.push((old, new)),
            EitherOrBoth::Right((_, new)) => joined.new_only.push(new),
        }
    }
    joined
}
