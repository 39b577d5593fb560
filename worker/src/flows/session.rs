//! The DataFusion session in which flows are planned and run.

use std::sync::Arc;

use chrono::{DateTime, SubsecRound, Utc};
use datafusion::execution::{FunctionRegistry, SessionState, SessionStateBuilder};
use datafusion::prelude::SessionConfig;
use datafusion_distributed::DistributedExt;
use lockstep_plan::{JoinMethod, Result};

use super::codec::FlowCodec;
use super::expression::Microseconds;
use super::meter::Planner;
use super::write::WorkerName;
use crate::errors::from_datafusion;
use crate::sql::digests;
use crate::sql::functions::{self, Strict};

/// A source reads this many rows at once, which a core's cache holds.
const BATCH_ROWS: usize = 4096;

/// Applies the settings that the leader and its peers must share. They do not travel with a plan.
pub(super) fn configure_session(
    mut builder: SessionStateBuilder,
    worker: &str,
    memory: u64,
) -> SessionStateBuilder {
    builder
        .scalar_functions()
        .get_or_insert_default()
        .extend(functions::all().chain(digests::functions()).chain([super::erased::function()]));
    builder.aggregate_functions().get_or_insert_default().extend(crate::sums::functions());
    let config = builder.config().get_or_insert_default();
    *config = std::mem::take(config).with_batch_size(BATCH_ROWS);
    let reserve = &mut config.options_mut().execution.sort_spill_reservation_bytes;
    *reserve = (*reserve).min(memory as usize / 64);
    config.set_extension(Arc::new(WorkerName(worker.to_owned())));
    config.set_distributed_user_codec(FlowCodec);
    builder
}

pub(super) fn session_state(
    partitions: usize,
    joins: JoinMethod,
    as_of: DateTime<Utc>,
) -> Result<SessionState> {
    // DataFusion sorts and merges only over several partitions.
    let least = if joins == JoinMethod::Merge { 2 } else { 1 };
    let mut config = SessionConfig::new().with_target_partitions(partitions.max(least));
    let options = config.options_mut();
    options.sql_parser.parse_float_as_decimal = true;
    options.optimizer.prefer_hash_join = joins != JoinMethod::Merge;
    let broadcast = if joins == JoinMethod::Broadcast { usize::MAX } else { 0 };
    options.optimizer.hash_join_single_partition_threshold = broadcast;
    options.optimizer.hash_join_single_partition_threshold_rows = broadcast;
    // No source can use dynamic filters, and they could take rows away from a check.
    options.optimizer.enable_dynamic_filter_pushdown = false;
    options.optimizer.enable_join_dynamic_filter_pushdown = false;
    options.optimizer.enable_topk_dynamic_filter_pushdown = false;
    options.optimizer.enable_aggregate_dynamic_filter_pushdown = false;
    // Such a subquery cannot be sent to a peer.
    options.optimizer.enable_physical_uncorrelated_scalar_subquery = false;
    let builder = SessionStateBuilder::new_with_default_features()
        .with_config(config)
        .with_type_planner(Arc::new(Microseconds));
    let mut state =
        configure_session(builder, "", u64::MAX).with_query_planner(Arc::new(Planner)).build();
    state.register_function_rewrite(Arc::new(Strict)).map_err(from_datafusion)?;
    // This makes now() the same in every stage and every attempt.
    state.execution_props_mut().query_execution_start_time = Some(as_of.trunc_subsecs(6));
    Ok(state)
}
