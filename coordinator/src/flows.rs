//! Turns a plan's flows into stages: one for each node at which they are cut.

use lockstep_plan::{FlowFacts, FlowStage, JoinMethod, NodeFacts, Port, Shape};

/// Fewer rows are not worth a core of their own.
const ROWS_PER_PARTITION: u64 = 128 << 10;
const MAX_PARTITIONS: u64 = 1024;

/// A flow stage, and what must be done before it.
pub struct FlowCut {
    pub stage: FlowStage,
    /// The ports of other stages that it reads.
    pub reads: Vec<Port>,
    /// The tables whose loads it needs.
    pub awaits: Vec<String>,
    pub memory: u64,
}

pub fn partitions_for(rows: u64) -> u32 {
    rows.div_ceil(ROWS_PER_PARTITION).clamp(1, MAX_PARTITIONS) as u32
}

/// Cuts the flows at `recovery_points` and wherever else it must. Each stage follows its inputs.
pub fn cut(facts: &FlowFacts, recovery_points: &[Port]) -> Vec<FlowCut> {
    let Some(pin) = &facts.pin else { return Vec::new() };
    let cuts = facts.needed_cuts(facts.ends().chain(recovery_points));
    let cut = |outputs: &[Port]| {
        let segment = facts.segment(outputs, &cuts);
        let is_read = |node: &&NodeFacts| segment.cuts.iter().any(|port| port.node == node.name);
        let seen = || segment.nodes.iter().copied().chain(facts.nodes.iter().filter(is_read));
        let rows = seen().map(|node| node.rows).max().unwrap_or_default();
        let holds =
            segment.nodes.iter().any(|it| matches!(it.shape, Shape::Join | Shape::Blocking));
        let bytes = seen().map(|node| node.bytes).fold(0, u64::saturating_add);
        FlowCut {
            stage: FlowStage {
                pin: pin.clone(),
                outputs: outputs.to_vec(),
                nodes: segment.nodes.iter().map(|node| node.name.clone()).collect(),
                partitions: partitions_for(rows),
                joins: JoinMethod::default(),
                hoisted: Vec::new(),
            },
            reads: segment.cuts.iter().map(|&port| port.clone()).collect(),
            awaits: segment.tables.iter().map(|&table| table.to_owned()).collect(),
            memory: if holds { bytes.saturating_mul(2) } else { 0 },
        }
    };
    cuts.chunk_by(|a, b| a.node == b.node).map(cut).collect()
}
