//! Tables as operators, and back: each is a read, a diff and an apply in a row.

use std::collections::{HashMap, HashSet};

use crate::{
    Edge, Error, Node, Objectives, Operator, Plan, Result, TableLoad, closest_name, find_cycle,
    fold_name,
};

pub const MAX_TABLES: usize = 10_000;

impl Plan {
    pub fn from_tables(name: String, warehouse: Option<String>, tables: Vec<TableLoad>) -> Self {
        let (nodes, edges) = (Vec::new(), Vec::new());
        let mut plan = Self { name, warehouse, objectives: Objectives::default(), nodes, edges };
        tables.into_iter().for_each(|table| plan.add_table(table));
        plan
    }

    /// Adds the nodes `TABLE.read`, `TABLE.diff` and `TABLE.apply`.
    pub fn add_table(&mut self, TableLoad { read, compare, apply }: TableLoad) {
        let names = ["read", "diff", "apply"].map(|step| format!("{}.{step}", apply.table));
        for pair in names.windows(2) {
            self.edges.push(Edge { from: pair[0].clone(), to: pair[1].clone() });
        }
        let operators = [Operator::Read(read), Operator::Diff(compare), Operator::Apply(apply)];
        self.nodes.extend(
            names.into_iter().zip(operators).map(|(name, operator)| Node { name, operator }),
        );
    }

    /// Checks the whole graph, and fuses it into one load for each apply.
    pub fn tables(&self) -> Result<Vec<TableLoad>> {
        if self.nodes.len() > 3 * MAX_TABLES {
            return Err(too_many_tables());
        }
        let edges = self.numbered_edges()?;
        if let Some(cycle) = find_cycle(self.nodes.len(), &edges) {
            let names = cycle.iter().chain(&cycle[..1]).map(|&at| self.nodes[at].name.as_str());
            let path = names.collect::<Vec<_>>().join(" -> ");
            return Err(Error::input(format!("rows flow in a cycle: {path}"))
                .hint("remove one of these edges"));
        }
        let mut inputs = vec![Vec::new(); self.nodes.len()];
        edges.iter().for_each(|&(from, to)| inputs[to].push(from));

        let (mut tables, mut seen) = (Vec::new(), HashSet::new());
        for (node, inputs_here) in self.nodes.iter().zip(&inputs) {
            let misfit = |rule| Error::input(format!("node `{}`: {rule}", node.name));
            let only_input = |of: &[usize]| match of {
                [input] => Some((*input, &self.nodes[*input].operator)),
                _ => None,
            };
            match (&node.operator, only_input(inputs_here)) {
                (Operator::Read(_), _) if inputs_here.is_empty() => {}
                (Operator::Read(_), _) => return Err(misfit("a read takes no input")),
                (Operator::Diff(_), Some((_, Operator::Read(_)))) => {}
                (Operator::Diff(_), _) => return Err(misfit("a diff takes one input, a read")),
                (Operator::Apply(apply), Some((diff, Operator::Diff(compare)))) => {
                    // A diff with another input is refused in its own turn.
                    if let Some((_, Operator::Read(read))) = only_input(&inputs[diff]) {
                        let (read, compare) = (read.clone(), compare.clone());
                        tables.push(TableLoad { read, compare, apply: apply.clone() });
                    }
                    if !seen.insert(fold_name(&apply.table)) {
                        return Err(misfit("another node loads the same table"));
                    }
                }
                (Operator::Apply(_), _) => return Err(misfit("an apply takes one input, a diff")),
            }
        }
        for table in &tables {
            if let Some(mistake) = table.mistakes().into_iter().next() {
                return Err(mistake.error.within(format_args!("table {}", table.apply.table)));
            }
        }
        Ok(tables)
    }

    /// The warehouse and every source.
    pub fn locations_mut(&mut self) -> impl Iterator<Item = &mut String> {
        let sources = self.nodes.iter_mut().filter_map(|node| match &mut node.operator {
            Operator::Read(read) => Some(read.origin.location_mut()),
            _ => None,
        });
        self.warehouse.iter_mut().chain(sources)
    }

    fn numbered_edges(&self) -> Result<Vec<(usize, usize)>> {
        let mut numbers = HashMap::new();
        for (number, Node { name, .. }) in self.nodes.iter().enumerate() {
            if numbers.insert(name.as_str(), number).is_some() {
                return Err(Error::input(format!("two nodes are named `{name}`"))
                    .hint("give each node and each table its own name"));
            }
        }
        let number = |name: &str| {
            numbers.get(name).copied().ok_or_else(|| {
                let error = Error::input(format!("an edge names `{name}`, which is no node"));
                match closest_name(name, self.nodes.iter().map(|node| node.name.as_str())) {
                    Some(known) => error.hint(format!("did you mean `{known}`?")),
                    None => error,
                }
            })
        };
        self.edges.iter().map(|edge| Ok((number(&edge.from)?, number(&edge.to)?))).collect()
    }
}

pub fn too_many_tables() -> Error {
    Error::input(format!("a plan may hold at most {MAX_TABLES} tables")).hint("split the plan")
}
