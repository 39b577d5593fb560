//! DataFusion's full outer hash join, over one partition's keys and row numbers.
//!
//! That join cannot spill, and is slow on wide rows. Partitions are cut to fit in memory, and the
//! rows themselves stay out of it.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch, UInt32Array};
use arrow::datatypes::UInt32Type;
use datafusion::common::{JoinType, NullEquality};
use datafusion::datasource::memory::MemorySourceConfig;
use datafusion::execution::TaskContext;
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_plan::joins::{HashJoinExec, PartitionMode};
use datafusion::physical_plan::{ExecutionPlan, collect};
use lockstep_diff::{Joined, OuterJoin};
use lockstep_plan::{Error, Result};
use tokio::runtime::Handle;

pub(super) struct HashJoin(Arc<TaskContext>);

impl HashJoin {
    pub fn new() -> Self {
        Self(Arc::default())
    }

    fn row_numbers(
        &self,
        old: ArrayRef,
        new: ArrayRef,
    ) -> datafusion::common::Result<Vec<RecordBatch>> {
        let input = |keys: ArrayRef| -> datafusion::common::Result<Arc<dyn ExecutionPlan>> {
            let rows = Arc::new(UInt32Array::from_iter_values(0..keys.len() as u32)) as ArrayRef;
            let batch = RecordBatch::try_from_iter([("key", keys), ("row", rows)])?;
            let schema = batch.schema();
            Ok(MemorySourceConfig::try_new_exec(&[vec![batch]], schema, None)?)
        };
        let key: Arc<dyn PhysicalExpr> = Arc::new(Column::new("key", 0));
        let join = HashJoinExec::try_new(
            input(old)?,
            input(new)?,
            vec![(key.clone(), key)],
            None,
            &JoinType::Full,
            Some(vec![1, 3]),
            PartitionMode::CollectLeft,
            NullEquality::NullEqualsNothing,
            false,
        )?;
        Handle::current().block_on(collect(Arc::new(join), self.0.clone()))
    }
}

impl OuterJoin for HashJoin {
    fn join(&self, old: ArrayRef, new: ArrayRef) -> Result<Joined> {
        let mut joined = Joined::default();
        for batch in self.row_numbers(old, new).map_err(Error::bug)? {
            let [old, new] = [0, 1].map(|side| batch.column(side).as_primitive::<UInt32Type>());
            for pair in old.iter().zip(new) {
                match pair {
                    (Some(old), Some(new)) => joined.both.push((old, new)),
                    (old, new) => {
                        joined.old_only.extend(old);
                        joined.new_only.extend(new);
                    }
                }
            }
        }
        Ok(joined)
    }
}
