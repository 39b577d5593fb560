//! A flow's recovery points, and each stage's partitions, order of operators and join method.

use std::collections::{BTreeSet, HashMap};

use itertools::Itertools;
use lockstep_plan::{FlowStage, JoinMethod, Metric, NodeFacts, Port, Shape};

use super::draft::StagePlanner;
use super::report::{size_text, time_text};
use super::{CostItem, Goal, StagePolicy, bytes_item, model, rows_item};
use crate::flows::partitions_for;

const MIB: f64 = (1 << 20) as f64;
/// Estimates are rough, so a stage is planned to use only this share of its time to recover.
const PLANNED_SHARE: f64 = 0.8;
/// The memory of a hash join for each byte of its build side.
const HASH_BYTES_PER_BYTE: f64 = 3.0;
/// A larger side is cheaper to shuffle than to send to every worker.
const MOST_BROADCAST_BYTES: f64 = 256.0 * MIB;
/// Operators that spill still hold several batches of rows on each core, and no less than this.
const ROWS_HELD: f64 = 8.0 * 8192.0;
const LEAST_BYTES_HELD: f64 = 16.0 * MIB;
/// A filter that keeps more than this saves nothing by going first.
const MOST_KEPT: f64 = 0.95;

/// The work that a failure would cost, from the last cuts up to a port.
#[derive(Clone, Copy)]
struct RedoCost<'a> {
    seconds: f64,
    /// The tightest `mttr` on any of this work, with its goal.
    limit: Option<(f64, &'a Goal)>,
}

impl<'a> RedoCost<'a> {
    fn with(self, other: Self) -> Self {
        let limit = self.limit.into_iter().chain(other.limit).min_by(|a, b| a.0.total_cmp(&b.0));
        Self { seconds: self.seconds + other.seconds, limit }
    }
}

/// A node's own time, and that of writing its rows and of reading them back.
struct Times {
    compute: CostItem,
    save: CostItem,
    restore: CostItem,
}

impl<'a> StagePlanner<'a> {
    fn rows_in(&self, node: &NodeFacts) -> u64 {
        let inputs = node.inputs.iter().map(|port| self.nodes[&*port.node].rows);
        inputs.fold(0, u64::saturating_add).max(node.rows)
    }

    fn times(&self, node: &NodeFacts, joins: JoinMethod, cores: u32) -> Times {
        let name = |variant: &str| format!("node {}{variant}", node.name);
        Times {
            compute: self.item(name(""), model::node(node, self.rows_in(node), joins, cores)),
            save: self.item(name("\tsave"), model::save(node, cores)),
            restore: self.item(name("\trestore"), model::restore(node, cores)),
        }
    }

    fn start(&self, node: &str, cores: u32, spread: bool) -> CostItem {
        let seconds = self.overhead(spread) + model::PARTITION * f64::from(cores);
        self.item(format!("node {node}\tstart"), seconds)
    }

    /// Walks down the flows, and cuts an input wherever the work since the last cuts would take too
    /// long to redo. No cut goes where reading it back would take as long.
    pub fn recovery_points(&mut self) -> Vec<Port> {
        let (facts, goals) = (&self.input.inspection.flows, self.input.goals);
        if !self.strategy.recovers || !goals.mention(Metric::Mttr) {
            return Vec::new();
        }
        // Each node's times, what ending a stage there adds, and its bound.
        let nodes = facts.nodes.iter().map(|node| {
            let over = self.goals_over([&node.name]);
            let (cores, spread) = self.cores_for(&over, partitions_for(self.rows_in(node)));
            let times = self.times(node, JoinMethod::default(), cores);
            let ending = times.save.seconds + self.start(&node.name, cores, spread).seconds;
            (node.name.as_str(), (times, ending, goals.ceiling(&over, Metric::Mttr)))
        });
        let nodes: HashMap<_, _> = nodes.collect();
        let restore = |port: &Port| nodes[&*port.node].0.restore.seconds;
        // No stage is shorter than its slowest node, so cuts that aim below that are wasted.
        let mut floors = HashMap::<&str, f64>::new();
        for node in &facts.nodes {
            let (times, ending, Some((_, goal))) = &nodes[&*node.name] else { continue };
            let alone =
                times.compute.seconds + ending + node.inputs.iter().map(restore).sum::<f64>();
            let floor = floors.entry(&goal.scope).or_default();
            *floor = floor.max(alone);
        }

        let needed: BTreeSet<_> = facts.needed_cuts(facts.ends()).into_iter().collect();
        let (mut points, mut redo_costs) = (Vec::new(), HashMap::<&str, RedoCost>::new());
        for node in &facts.nodes {
            let (times, ending, limit) = &nodes[&*node.name];
            let limit =
                limit.map(|(most, goal)| ((most * PLANNED_SHARE).max(floors[&*goal.scope]), goal));
            let own = RedoCost { seconds: times.compute.seconds, limit };
            loop {
                let is_cut = |port: &Port| needed.contains(port) || points.contains(port);
                let behind = |port: &Port| match is_cut(port) {
                    true => RedoCost { seconds: restore(port), limit: None },
                    false => redo_costs[&*port.node],
                };
                let whole = node.inputs.iter().map(behind).fold(own, RedoCost::with);
                let gain = |port: &&Port| behind(port).seconds - restore(port);
                let worth = node.inputs.iter().filter(|port| gain(port) > restore(port));
                let best = worth.max_by(|a, b| gain(a).total_cmp(&gain(b)));
                let broken = whole.limit.filter(|(most, _)| whole.seconds + ending > *most);
                let Some((port, (most, goal))) = best.zip(broken) else {
                    redo_costs.insert(&node.name, whole);
                    break;
                };
                let (saved, lost) = (&nodes[&*port.node], time_text(whole.seconds + ending));
                let planned = time_text(most);
                let price = time_text(saved.1 + restore(port));
                let why = format!(
                    "{goal}: a failure in {} would cost {lost}, and {planned} is planned for",
                    node.name
                );
                let seconds = behind(port).seconds + saved.1;
                let decision = format!("its rows are saved, which adds {price}");
                self.choose("recovery point", &port.to_string(), [decision, why], seconds);
                points.push(port.clone());
            }
        }
        points
    }

    pub fn tune_flow(
        &mut self,
        name: &str,
        flow: &mut FlowStage,
        reads: &[Port],
        policy: &mut StagePolicy,
    ) {
        let (over, usual) = (&policy.goals, flow.partitions);
        let time = |this: &Self, flow: &FlowStage| {
            this.flow_costs(flow, reads, over).iter().map(|item| item.seconds).sum::<f64>()
        };
        let mut decided = Vec::new();
        if let Some(goal) = self.speed_goal(over) {
            flow.hoisted = self.hoists(flow, reads);
            for (filter, steps) in &flow.hoisted {
                let passed =
                    self.before(filter).take(*steps as usize).map(|it| &it.name).join(", ");
                let why =
                    format!("{goal}: it keeps about {:.0}% of the rows", self.kept(filter) * 100.0);
                decided.push(("order", filter.clone(), [format!("goes ahead of {passed}"), why]));
            }
            let counts = [usual, self.input.basis.cores_each, self.most_cores(over)];
            let options = counts.into_iter().filter(|count| *count >= usual).map(|partitions| {
                (partitions, time(self, &FlowStage { partitions, ..flow.clone() }))
            });
            flow.partitions = options.min_by(|a, b| a.1.total_cmp(&b.1)).map_or(usual, |it| it.0);
            if flow.partitions != usual {
                let decision = format!("{} in place of {usual}", flow.partitions);
                let why = format!("{goal} needs more cores at work");
                decided.push(("partitions", name.to_owned(), [decision, why]));
            }
        }
        if let Some((budget, goal)) = self.limit(over, Metric::Memory) {
            let each = self.least_memory(flow);
            let fitting = ((budget / each) as u32).max(1);
            if fitting < flow.partitions.min(self.input.basis.cores_each) {
                let decision = format!("{fitting} in place of {}", flow.partitions);
                let why = format!("{goal}: each needs {}", size_text(each));
                decided.push(("partitions", name.to_owned(), [decision, why]));
                flow.partitions = fitting;
            }
            policy.least_memory = each as u64;
        }
        let (cores, spread) = self.cores_for(over, flow.partitions);
        if policy.is_capped && !spread {
            flow.partitions = cores;
        }
        let joins =
            flow.nodes.iter().map(|it| self.nodes[&**it]).filter(|it| it.shape == Shape::Join);
        let joins = joins.collect_vec();
        if let Some(held) = joins.iter().map(|join| self.held_bytes(join)).reduce(f64::max) {
            let (method, why) = self.join_method(held, over, spread);
            flow.joins = method;
            decided.push((
                "lookup",
                joins.iter().map(|it| &it.name).join(", "),
                [method.to_string(), why],
            ));
        }
        let seconds = time(self, flow);
        decided.into_iter().for_each(|(topic, it, words)| self.choose(topic, &it, words, seconds));
        policy.cost_items = self.flow_costs(flow, reads, over);
        (policy.cores, policy.spread) = (cores, spread);
    }

    fn flow_costs(&self, flow: &FlowStage, reads: &[Port], over: &[usize]) -> Vec<CostItem> {
        let (cores, spread) = self.cores_for(over, flow.partitions);
        let times = |node: &str| self.times(self.nodes[node], flow.joins, cores);
        let mut shares = HashMap::<&str, f64>::new();
        for (filter, steps) in &flow.hoisted {
            for passed in self.before(filter).take(*steps as usize) {
                *shares.entry(&passed.name).or_insert(1.0) *= self.kept(filter);
            }
        }
        let computing = flow.nodes.iter().map(|node| {
            let item = times(node).compute;
            CostItem { seconds: item.seconds * shares.get(&**node).unwrap_or(&1.0), ..item }
        });
        let last = &flow.outputs[0].node;
        let restoring = reads.iter().map(|port| times(&port.node).restore);
        computing
            .chain(restoring)
            .chain([times(last).save, self.start(last, cores, spread)])
            .collect()
    }

    /// The nodes before one, along first inputs.
    fn before(&self, node: &str) -> impl Iterator<Item = &'a NodeFacts> {
        let input = |node: &NodeFacts| node.inputs.first().map(|port| self.nodes[&*port.node]);
        std::iter::successors(input(self.nodes[node]), move |node| input(node))
    }

    /// An estimate, as earlier runs have corrected it.
    fn corrected(&self, estimate: u64, item: &str) -> f64 {
        estimate as f64 * self.input.basis.costs.factor(item).unwrap_or(1.0)
    }

    /// The share of its rows that a filter keeps.
    fn kept(&self, filter: &str) -> f64 {
        let rows = |node: &NodeFacts| self.corrected(node.rows, &rows_item(&node.name)).max(1.0);
        let input = self.before(filter).next();
        input.map_or(1.0, |input| (rows(self.nodes[filter]) / rows(input)).min(1.0))
    }

    /// Each filter goes as far ahead as it may, within its stage.
    fn hoists(&self, flow: &FlowStage, reads: &[Port]) -> Vec<(String, u32)> {
        let is_inside = |node: &&NodeFacts| {
            let mut cuts = reads.iter().chain(&flow.outputs);
            !cuts.any(|port| port.node == node.name)
        };
        let hoists = flow.nodes.iter().filter_map(|name| {
            let may_pass = self.nodes[&**name].may_pass as usize;
            let steps = self.before(name).take(may_pass).take_while(is_inside).count() as u32;
            let is_measured = self.input.basis.costs.factor(&rows_item(name)).is_some();
            let helps = steps > 0 && (!is_measured || self.kept(name) <= MOST_KEPT);
            helps.then(|| (name.clone(), steps))
        });
        hoists.collect()
    }

    /// The least memory that each core of a flow stage needs.
    fn least_memory(&self, flow: &FlowStage) -> f64 {
        let held = flow.nodes.iter().map(|name| {
            let node = self.nodes[&**name];
            let rows = self.corrected(node.rows, &rows_item(name));
            self.corrected(node.bytes, &bytes_item(name)) * (ROWS_HELD / rows).min(1.0)
        });
        (held.fold(LEAST_BYTES_HELD, f64::max) / MIB).ceil() * MIB
    }

    fn held_bytes(&self, join: &NodeFacts) -> f64 {
        let sides = join.inputs.iter().map(|port| self.nodes[&*port.node]);
        sides
            .map(|it| self.corrected(it.bytes, &bytes_item(&it.name)))
            .reduce(f64::min)
            .unwrap_or_default()
    }

    fn join_method(&self, held: f64, over: &[usize], spread: bool) -> (JoinMethod, String) {
        let basis = self.input.basis;
        let limit = self.limit(over, Metric::Memory).filter(|it| it.0 < basis.memory_each as f64);
        let (room, bound) = limit.map_or_else(
            || (basis.memory_each as f64, "a worker's memory".to_owned()),
            |(room, goal)| (room, goal.to_string()),
        );
        let (needed, workers) =
            (held * HASH_BYTES_PER_BYTE, if spread { basis.workers } else { 1 });
        let (method, verdict) = if needed <= room && (workers <= 1 || held <= MOST_BROADCAST_BYTES)
        {
            (JoinMethod::Broadcast, "fits")
        } else if needed <= room * f64::from(workers) {
            (JoinMethod::Partitioned, "is best split over the workers, for")
        } else {
            (JoinMethod::Merge, "does not fit")
        };
        (method, format!("a hash table of {} {verdict} {bound}", size_text(needed)))
    }
}
