//! Which flow holds which nodes and flows.

use std::collections::HashMap;

use crate::{Error, Flow, Node, Plan, Result};

pub const MAX_FLOW_DEPTH: usize = 10;

impl Plan {
    /// Returns the nodes directly in a flow, or with `None` those in no flow.
    pub fn nodes_in(&self, flow: Option<&str>) -> impl Iterator<Item = &Node> {
        self.nodes.iter().filter(move |node| node.flow.as_deref() == flow)
    }

    pub fn flows_in(&self, flow: Option<&str>) -> impl Iterator<Item = &Flow> {
        self.flows.iter().filter(move |inner| inner.parent.as_deref() == flow)
    }

    /// Checks that the flows form a tree of bounded depth, which holds every node.
    pub fn check_flows(&self) -> Result<()> {
        let mut depths = HashMap::from([(None, 0)]);
        for Flow { name, parent, .. } in &self.flows {
            let refuse =
                |why: String, hint| Err(Error::input(format!("flow `{name}` {why}")).hint(hint));
            let Some(&depth) = depths.get(&parent.as_ref()) else {
                return refuse("lies in an unknown flow".into(), "list each flow after its parent");
            };
            if depth == MAX_FLOW_DEPTH {
                return refuse(
                    format!("is nested deeper than {MAX_FLOW_DEPTH} flows"),
                    "move it up",
                );
            }
            if depths.insert(Some(name), depth + 1).is_some() {
                return refuse("is given twice".into(), "give each flow its own name");
            }
        }
        match self.nodes.iter().find(|node| !depths.contains_key(&node.flow.as_ref())) {
            Some(node) => Err(node.blame(Error::input("its flow is unknown").hint("add the flow"))),
            None => Ok(()),
        }
    }
}
