//! Chooses the rows of a table with history that were valid at some time.

use arrow::array::{ArrayRef, BooleanArray, TimestampMicrosecondArray};
use arrow::buffer::BooleanBuffer;
use arrow::compute::kernels::cmp::{gt, lt_eq};
use arrow::datatypes::{DataType, TimeUnit};
use chrono::{DateTime, Utc};
use lockstep_diff::values::conform;
use lockstep_plan::{Error, Result};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ValidAt {
    /// The columns in which a version starts and ends. NULL means no limit.
    pub columns: [String; 2],
    pub time: DateTime<Utc>,
}

impl ValidAt {
    /// The valid ones of `count` rows, given those two columns where the rows have them.
    pub fn rows(
        &self,
        [starts, ends]: [Option<ArrayRef>; 2],
        count: usize,
    ) -> Result<BooleanBuffer> {
        let instant = DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into()));
        let time = TimestampMicrosecondArray::from_value(self.time.timestamp_micros(), 1);
        let time = arrow::array::Scalar::new(time.with_data_type(instant.clone()));
        let or_null = |holds: BooleanArray| match holds.into_parts() {
            (values, Some(nulls)) => &values | &!nulls.inner(),
            (values, None) => values,
        };
        let mut valid = BooleanBuffer::new_set(count);
        if let Some(starts) = starts {
            valid &= &or_null(lt_eq(&conform(&starts, &instant)?, &time).map_err(Error::bug)?);
        }
        if let Some(ends) = ends {
            valid &= &or_null(gt(&conform(&ends, &instant)?, &time).map_err(Error::bug)?);
        }
        Ok(valid)
    }
}
