//! Vertices become nodes. A load is several, and freshness decides what an extract and a slice are.

use std::collections::{HashMap, HashSet};

use lockstep_plan::{
    Apply, CompareOptions, Edge, Error, Metric, Node, Operator, Plan, Result, RowLimit, Settings,
};

use super::graph::{Effect, ModelGraph, Vertex};
use super::inputs::Input;
use super::texts::{called, place};
use super::trace::trace_of;
use crate::conceptual::Container;
use crate::conceptual::annotation::Annotation;
use crate::conceptual::vocabulary::{EXTRACT, LOAD, table_name};
use crate::yaml::node;
use crate::yaml::reader::Reader;
use crate::yaml::table::{self, PlanNames};
use crate::yaml::tree::{self, Position, Value};

/// With a freshness under this many seconds, a view cannot wait for a table to be read.
const PUSHED_BELOW: f64 = 60.0;
/// From this freshness on, there is time to write a staging table.
const STAGED_FROM: f64 = 3600.0;
const START: Position = Position { line: 1, column: 1 };

#[derive(Default)]
pub struct NodeNames {
    taken: HashSet<String>,
    repeats: HashMap<String, usize>,
}

impl NodeNames {
    pub fn reserve(&mut self, name: &str) {
        self.taken.insert(name.to_owned());
    }

    /// Returns `label`, with a number after it if it is taken.
    pub fn fresh(&mut self, label: &str) -> String {
        let mut name = label.to_owned();
        while !self.taken.insert(name.clone()) {
            let number = self.repeats.entry(label.to_owned()).or_insert(1);
            *number += 1;
            name = format!("{label} {number}");
        }
        name
    }
}

struct NodeBuilder {
    context: PlanNames,
    /// The tightest freshness anywhere, since one run loads the whole plan.
    freshness: Option<f64>,
}

/// The nodes of one vertex, with the edges between them.
struct Subplan {
    plan: Plan,
    /// The node that carries the annotation. Rows enter the first node, and leave the last.
    main: usize,
}

pub fn add_nodes(
    graph: &ModelGraph,
    inputs: &[Vec<Input>],
    flows: &HashMap<Container, String>,
    source: Option<String>,
    plan: &mut Plan,
) -> Result<()> {
    let abouts = plan.flows.iter().map(|flow| &flow.about).chain([&plan.about]);
    let abouts = abouts.chain(graph.vertices.iter().map(|vertex| &vertex.annotation.about));
    let objectives = abouts.flat_map(|about| &about.objectives);
    let freshness = objectives.filter(|it| it.metric == Metric::Freshness);
    let freshness = freshness.filter_map(|it| it.amount().ok()?).min_by(f64::total_cmp);
    let builder = NodeBuilder { context: PlanNames { source, ..PlanNames::default() }, freshness };

    let (mut names, mut seen, mut ends) = (NodeNames::default(), HashSet::new(), HashMap::new());
    let nodes = || graph.vertices.iter().enumerate().filter(|(_, vertex)| vertex.op().is_some());
    nodes().filter_map(|(_, it)| it.annotation.fields.get("node")).for_each(|it| names.reserve(it));
    for (at, vertex) in nodes() {
        let Vertex { step, annotation, .. } = vertex;
        let label = if step.name.is_empty() { vertex.op().unwrap_or_default() } else { &step.name };
        let name = annotation.fields.get("node").cloned().unwrap_or_else(|| names.fresh(label));
        let place = place(graph.file, step.line, &called(step));
        let Subplan { plan: mut subplan, main } = Reader::run(&place, graph.around, |reader| {
            builder.subplan(reader, name, vertex, !inputs[at].is_empty())
        })?;
        let main = &mut subplan.nodes[main];
        (main.schemata, main.about) = (annotation.schemata.clone(), annotation.about.clone());
        main.about.trace = trace_of(vertex);
        let bounds =
            ["x", "y", "width", "height"].into_iter().zip(step.bounds.into_iter().flatten());
        main.about.layout.extend(bounds.map(|(name, it)| (name.into(), it.round().to_string())));
        for node in &mut subplan.nodes {
            (node.flow, node.file_line) =
                (flows.get(&step.scope).cloned(), graph.file_line(step.line));
            if !seen.insert(node.name.clone()) {
                let error = Error::input("another node has the same name");
                return Err(node.blame(error.hint("change one's label, `node:` or `table:`")));
            }
        }
        ends.insert(at, [0, subplan.nodes.len() - 1].map(|end| subplan.nodes[end].name.clone()));
        plan.nodes.extend(subplan.nodes);
        plan.edges.extend(subplan.edges);
    }
    for (at, _) in nodes() {
        plan.edges.extend(inputs[at].iter().map(|Input { from, edge, .. }| Edge {
            from: ends[from][1].clone(),
            to: ends[&at][0].clone(),
            ..edge.clone()
        }));
    }
    Ok(())
}

impl NodeBuilder {
    fn subplan(&self, reader: &mut Reader, name: String, vertex: &Vertex, fed: bool) -> Subplan {
        let mut annotation = vertex.annotation.clone();
        let operator = match (&vertex.role, vertex.op().unwrap_or_default()) {
            (Effect::Made(operator), _) => Operator::clone(operator),
            (_, LOAD) => return self.load(reader, name, annotation, fed),
            (_, "slice") => return self.slice(reader, name, annotation),
            (_, EXTRACT) => self.extract(reader, &name, &mut annotation),
            (_, op) => self.operator(reader, &name, op, &annotation),
        };
        Subplan::of(name, operator)
    }

    fn operator(
        &self,
        reader: &mut Reader,
        name: &str,
        op: &str,
        annotation: &Annotation,
    ) -> Operator {
        let own = tree::Node::new(START, Value::Map(annotation.settings.clone()));
        node::operator(reader, &self.context, (name, &own), op.to_owned(), &own)
    }

    /// An event that has both a table and a stream is pushed only where freshness demands it.
    fn extract(&self, reader: &mut Reader, name: &str, annotation: &mut Annotation) -> Operator {
        let stream = annotation.take("stream").and_then(|node| reader.text(&node));
        let has_table = !annotation.settings.is_empty();
        let urgent = self.freshness.is_some_and(|seconds| seconds < PUSHED_BELOW);
        let Some(stream) = stream.filter(|_| urgent || !has_table) else {
            return self.operator(reader, name, "read", annotation);
        };
        let output = annotation.schemata.output.iter();
        let columns = output.map(|column| Some((&column.name, column.kind?.to_string())));
        let columns = columns.collect::<Option<Settings>>().filter(|it| !it.0.is_empty());
        if columns.is_none() {
            let error = Error::input("a pushed event needs the type of each column");
            reader.refuse(START, error.hint("list them, as in `out [id: integer, sold: date]`"));
        }
        Operator::activity(
            "events",
            Settings::default().with("stream", stream).with("columns", columns),
        )
    }

    /// A slice with a `key` is a hypercube. If there is time, it is kept in a staging table.
    fn slice(&self, reader: &mut Reader, name: String, mut annotation: Annotation) -> Subplan {
        let key = annotation.take("key").and_then(|node| reader.names(&node));
        let table = annotation.take("table").and_then(|node| reader.text(&node));

        let mut subplan =
            Subplan::of(name.clone(), self.operator(reader, &name, "slice", &annotation));
        let has_time = self.freshness.is_some_and(|seconds| seconds >= STAGED_FROM);
        if let Some(key) = key.filter(|_| has_time) {
            let table = table.unwrap_or_else(|| format!("staging_{}", table_name(&name)));
            let read = Operator::activity("warehouse", Settings::default().with("table", &*table));
            // It holds a copy of the source, so the guard against deletes is left to the views.
            let apply =
                Apply { table, max_deletes: Some(RowLimit::Percent(100.0)), ..Apply::default() };
            let compare = CompareOptions { key, ..CompareOptions::default() };
            subplan.plan.add_target(Edge::new(&name, ""), compare, apply);
            let mut staged = Node::new(format!("{name} staged"), read);
            staged.about.trace.push(format!("task: {name}"));
            subplan.plan.nodes.push(staged);
        }
        subplan
    }

    /// With no rows flowing to it, a load reads its own source.
    fn load(
        &self,
        reader: &mut Reader,
        name: String,
        mut annotation: Annotation,
        fed: bool,
    ) -> Subplan {
        let name = annotation.take("table").and_then(|node| reader.text(&node)).unwrap_or(name);
        let own = tree::Node::new(START, Value::Map(annotation.settings));
        let fields = reader.fields(&own, &table::settings(), "key: [id]");
        let table = table::read(reader, &self.context, name, &own, &fields, !fed);
        let mut plan = Plan::default();
        if fed {
            for node in table::read_settings().iter().filter_map(|setting| fields.get(setting)) {
                let error =
                    Error::input("rows flow to this load, so it reads no source of its own");
                reader.refuse(node.place, error.hint("move this setting to the task that reads"));
            }
            plan.add_target(Edge::default(), table.compare, table.apply);
            plan.edges.remove(0);
        } else {
            plan.add_table(table);
        }
        Subplan { main: plan.nodes.len() - 1, plan }
    }
}

impl Subplan {
    fn of(name: String, operator: Operator) -> Self {
        Self { plan: Plan { nodes: vec![Node::new(name, operator)], ..Plan::default() }, main: 0 }
    }
}
