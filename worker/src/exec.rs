//! Makes a DataFusion `ExecutionPlan` of an operator that has at most one input.

use std::fmt;
use std::sync::Arc;

use datafusion::common::stats::Precision;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{Result, Statistics};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::{EquivalenceProperties, Partitioning, PhysicalExpr};
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType};
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties, StatisticsArgs,
};

pub(crate) type SharedPlan = Arc<dyn ExecutionPlan>;

pub(crate) trait PhysicalOperator: Clone + fmt::Debug + Send + Sync + 'static {
    const NAME: &str;
    const EMISSION: EmissionType = EmissionType::Incremental;

    /// The columns and the order of the output, and its number of partitions.
    fn output(&self, input: Option<&SharedPlan>) -> Result<(EquivalenceProperties, usize)>;

    fn estimated_rows(&self) -> Precision<usize> {
        Precision::Absent
    }

    fn execute(
        exec: &Exec<Self>,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream>;
}

#[derive(Debug)]
pub(crate) struct Exec<O> {
    pub operator: O,
    pub input: Option<SharedPlan>,
    properties: Arc<PlanProperties>,
}

impl<O: PhysicalOperator> Exec<O> {
    pub fn shared(operator: O, input: Option<SharedPlan>) -> Result<SharedPlan> {
        let (columns, partitions) = operator.output(input.as_ref())?;
        let partitions = Partitioning::UnknownPartitioning(partitions);
        let properties =
            PlanProperties::new(columns, partitions, O::EMISSION, Boundedness::Bounded);
        Ok(Arc::new(Self { operator, input, properties: properties.into() }))
    }
}

impl<O: PhysicalOperator> DisplayAs for Exec<O> {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(O::NAME)
    }
}

impl<O: PhysicalOperator> ExecutionPlan for Exec<O> {
    fn name(&self) -> &str {
        O::NAME
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&SharedPlan> {
        self.input.iter().collect()
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(self: Arc<Self>, mut children: Vec<SharedPlan>) -> Result<SharedPlan> {
        Self::shared(self.operator.clone(), children.pop())
    }

    fn statistics_from_inputs(
        &self,
        _: &[Arc<Statistics>],
        _: &StatisticsArgs,
    ) -> Result<Arc<Statistics>> {
        let rows = self.operator.estimated_rows();
        Ok(Statistics::new_unknown(&self.schema()).with_num_rows(rows).into())
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        O::execute(self, partition, context)
    }
}
