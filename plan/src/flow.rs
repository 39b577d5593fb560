//! The physical side of flows: what inspection finds of each node, and the stages that compute them.
//!
//! A stage writes the rows of some ports to scratch, so every cut between stages is a recovery
//! point. Where the cuts go changes the time that a run takes, and never its result.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::fmt;

use serde::{Deserialize, Serialize};

use crate::options::words;
use crate::{Edge, Handle};

/// Nodes of one stage nest on the stack, so a longer chain is cut.
const DEEPEST_STAGE: u32 = 24;
/// The most times that one stage may compute a node, for all who read it.
const MOST_REPEATS: u32 = 4;

/// One output of a node.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Port {
    pub node: String,
    pub outlet: Option<String>,
}

impl Port {
    pub fn main(node: impl Into<String>) -> Self {
        Self { node: node.into(), outlet: None }
    }
}

impl From<&Edge> for Port {
    fn from(edge: &Edge) -> Self {
        Self { node: edge.from.clone(), outlet: edge.outlet.clone() }
    }
}

impl fmt::Display for Port {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.node)?;
        self.outlet.iter().try_for_each(|outlet| write!(f, ".{outlet}"))
    }
}

/// What inspection found of a plan's flows. It is empty for a plan of plain tables.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct FlowFacts {
    pub pin: Option<Handle>,
    /// Each node comes after its inputs. Some stand for a table that an operator names, or its members.
    pub nodes: Vec<NodeFacts>,
    /// The tables that flows feed, each with the port that its load needs.
    pub feeds: Vec<(String, Port)>,
    /// The ports that go to files, or end in a check of their rows. The commit needs them.
    pub files: Vec<Port>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct NodeFacts {
    pub name: String,
    pub op: String,
    pub shape: Shape,
    pub inputs: Vec<Port>,
    /// The table that must be loaded first, since the node reads its rows after this run commits.
    pub awaits: Option<String>,
    /// The names and types of the columns of the node's main output.
    pub columns: Vec<(String, String)>,
    /// `rows` and the decoded `bytes` are estimates of the main output.
    pub rows: u64,
    pub bytes: u64,
    /// The columns that the node's settings read.
    pub uses: Vec<String>,
    /// The columns that the node adds or replaces.
    pub makes: Vec<String>,
    /// How many of the nodes before a filter, along first inputs, it may be moved ahead of.
    pub may_pass: u32,
    /// The node may give other rows each time, so it is computed once and its rows are written.
    pub volatile: bool,
}

words! {
    /// How a node treats its rows.
    #[derive(Default)]
    Shape, "shape" {
        #[default]
        Source = "source",
        /// Keeps or drops each row as it comes.
        Filter = "filter",
        /// Changes each row as it comes.
        Map = "map",
        /// Holds one input, and streams the other past it.
        Join = "join",
        /// Needs all its input before it gives a row.
        Blocking = "blocking",
    }
}

words! {
    /// How a stage's joins and lookups find their matches.
    #[derive(Default)]
    JoinMethod, "join method" {
        /// Every worker hashes the whole of the smaller side.
        #[default]
        Broadcast = "broadcast",
        /// Both sides are shuffled by key, and each worker hashes its share.
        Partitioned = "partitioned",
        /// Both sides are sorted, on disk if need be. The other methods fall back to this one.
        Merge = "merge",
    }
}

/// One query. It computes `outputs` from sources, and from what the stages that it needs gave.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FlowStage {
    pub pin: Handle,
    pub outputs: Vec<Port>,
    /// The nodes that the stage computes, each after its inputs.
    pub nodes: Vec<String>,
    /// How many cores the stage uses over all workers, if there are so many.
    pub partitions: u32,
    pub joins: JoinMethod,
    /// Filters, each with how many nodes it goes ahead of: at most [`NodeFacts::may_pass`].
    pub hoisted: Vec<(String, u32)>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Flowed {
    pub outputs: Vec<Written>,
    /// The rows and bytes that passed each port that the stage computed.
    pub traffic: Vec<Traffic>,
    /// The workers that wrote rows.
    pub workers: Vec<String>,
    /// The join method that the stage ended with.
    pub joins: JoinMethod,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Written {
    pub port: Port,
    pub rows: u64,
    /// The size on disk.
    pub bytes: u64,
    pub files: Handle,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Traffic {
    pub port: Port,
    pub rows: u64,
    /// The size in memory of the columns that later nodes use.
    pub bytes: u64,
}

/// The nodes that some ports depend on, back to the sources and the nearest cuts.
#[derive(Debug, Default)]
pub struct Segment<'a> {
    /// Each node comes after its inputs.
    pub nodes: Vec<&'a NodeFacts>,
    /// The cuts that the segment reads.
    pub cuts: BTreeSet<&'a Port>,
    /// The tables that must be loaded first.
    pub tables: BTreeSet<&'a str>,
}

impl FlowFacts {
    /// Returns the ports that loads and the commit need.
    pub fn ends(&self) -> impl Iterator<Item = &Port> {
        self.feeds.iter().map(|(_, port)| port).chain(&self.files)
    }

    /// Returns the ports that must be written: `ends`, and those that are too costly, too deep or
    /// too volatile to compute for each reader. Each comes after all that it depends on.
    pub fn needed_cuts<'a>(&self, ends: impl IntoIterator<Item = &'a Port>) -> Vec<Port> {
        let ends: HashSet<_> = ends.into_iter().collect();
        let mut readers = HashMap::<&str, BTreeMap<&Port, u32>>::new();
        for &port in &ends {
            readers.entry(&port.node).or_default().insert(port, 1);
        }
        for node in self.nodes.iter().rev() {
            // Each of a node's ports reads its inputs anew.
            let ports = readers.get(&*node.name).map_or(0, BTreeMap::len) as u32;
            for input in node.inputs.iter().filter(|_| ports > 0) {
                *readers.entry(&input.node).or_default().entry(input).or_default() += ports;
            }
        }
        let (mut cuts, mut uncut) = (Vec::new(), HashMap::<&Port, Backlog>::new());
        for node in &self.nodes {
            let inputs = node.inputs.iter().filter_map(|port| uncut.get(port));
            let before = inputs.fold(Backlog::default(), |a, b| a.with(*b));
            let costly = before.costly || matches!(node.shape, Shape::Join | Shape::Blocking);
            for (&port, &count) in readers.get(&*node.name).into_iter().flatten() {
                let (depth, repeats) = (before.depth + 1, before.repeats.max(1) * count);
                let is_shared = count > 1 && (costly || repeats > MOST_REPEATS);
                if ends.contains(port) || node.volatile {
                    cuts.push(port.clone());
                } else if node.shape == Shape::Source {
                    uncut.insert(port, Backlog::default());
                } else if is_shared || depth >= DEEPEST_STAGE {
                    cuts.push(port.clone());
                } else {
                    uncut.insert(port, Backlog { depth, repeats, costly });
                }
            }
        }
        cuts
    }

    /// Returns what a stage that writes `outputs` computes and needs, when other stages write `cuts`.
    pub fn segment(&self, outputs: &[Port], cuts: &[Port]) -> Segment<'_> {
        let mut wanted: HashSet<_> = outputs.iter().map(|port| port.node.as_str()).collect();
        let mut segment = Segment::default();
        for node in self.nodes.iter().rev() {
            if !wanted.contains(&*node.name) {
                continue;
            }
            for port in &node.inputs {
                match cuts.contains(port) && !outputs.contains(port) {
                    true => segment.cuts.insert(port),
                    false => wanted.insert(&port.node),
                };
            }
            segment.tables.extend(node.awaits.as_deref());
            segment.nodes.push(node);
        }
        segment.nodes.reverse();
        segment
    }
}

/// The work between a port and the cuts before it.
#[derive(Clone, Copy, Default)]
struct Backlog {
    depth: u32,
    repeats: u32,
    costly: bool,
}

impl Backlog {
    fn with(self, other: Self) -> Self {
        Self {
            depth: self.depth.max(other.depth),
            repeats: self.repeats.max(other.repeats),
            costly: self.costly || other.costly,
        }
    }
}
