//! Builds the logical plans of a stage's ports, from sources and from what earlier stages saved.

use std::collections::HashMap;

use datafusion::execution::SessionState;
use datafusion::logical_expr::{LogicalPlanBuilder, SortExpr, ident};
use itertools::Itertools;
use lockstep_plan::{Error, Port, Result, fold_name};
use lockstep_sources::source::{Source, TypedSource};
use serde::{Deserialize, Serialize};

use super::call::Call;
use super::column_list::NamedExpr;
use super::errors::planning_error;
use super::meter::meter;
use super::relation::{Relation, order_key};
use super::scan::{ROW, ScanTable};
use super::step::FlowStep;

/// A port's rows in scratch: the visible columns, and then the keys of their order.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SavedOutput {
    pub source: TypedSource,
    /// For each key: whether it ascends, and whether NULL comes first.
    pub order: Vec<(bool, bool)>,
    /// The staged tables that the rows depend on, and that the run repairs.
    pub repairs: Vec<lockstep_plan::Handle>,
}

impl SavedOutput {
    pub fn visible(&self) -> usize {
        self.source.schema().fields().len() - self.order.len()
    }

    pub fn into_snapshot(self) -> Source {
        let visible = self.visible();
        self.source.into_source(visible)
    }

    /// Reads the rows, as the table `table` of the plan.
    pub(super) fn rows(&self, table: &str) -> Result<Relation> {
        let mut rows = scan(table, &self.source)?;
        rows.columns.split_off(self.visible());
        let key = |(at, &(asc, nulls_first))| SortExpr::new(ident(order_key(at)), asc, nulls_first);
        rows.order = self.order.iter().enumerate().map(key).collect();
        as_input(rows)
    }
}

/// A source's rows, in the order of its files.
pub(super) fn scan(table: &str, source: &TypedSource) -> Result<Relation> {
    let provider = datafusion::datasource::provider_as_source(ScanTable::shared(source.clone()));
    let table = datafusion::common::TableReference::bare(table);
    let plan = LogicalPlanBuilder::scan(table, provider, None).and_then(LogicalPlanBuilder::build);
    let names = source.schema().fields().iter().map(|field| field.name());
    let columns = names.map(|name| NamedExpr::new(name, ident(fold_name(name)))).collect();
    let order = vec![ident(ROW).sort(true, false)];
    Ok(Relation::new(plan.map_err(planning_error)?, columns, order, source.rows))
}

/// Prepares a node's output to be the next node's input.
pub(super) fn as_input(mut rows: Relation) -> Result<Relation> {
    rows.columns.iter_mut().for_each(|column| column.is_computed = false);
    Relation { allows_pushdown: true, ..rows }.materialise()
}

/// Runs a step's operator. Its main output comes first.
pub(super) fn call<'a>(
    step: &'a FlowStep,
    state: &'a SessionState,
    mut inputs: Vec<Relation>,
) -> Result<(Call<'a>, Vec<(Port, Relation)>)> {
    if let Some(source) = &step.source {
        inputs.push(as_input(scan("source", source)?)?);
    }
    let call = Call::new(step, state, inputs);
    let main = (step.operator()?.build)(&call)?;
    let outlets = call.outlets.take().into_iter().map(|(outlet, rows)| (Some(outlet), rows));
    let outputs = [(None, main)].into_iter().chain(outlets);
    let port = |outlet| Port { node: step.name.clone(), outlet };
    let outputs = outputs.map(|(outlet, rows)| Ok((port(outlet), rows.finish()?)));
    Ok((call, outputs.collect::<Result<_>>()?))
}

/// Builds a relation for each of `outputs`. `steps` are those that they need, in running order.
pub(super) fn build(
    state: &SessionState,
    mut steps: Vec<FlowStep>,
    given: &[(Port, SavedOutput)],
    mut outputs: Vec<Port>,
    hoisted: &[(String, u32)],
) -> Result<Vec<Relation>> {
    let goal = |step: &FlowStep| {
        let (_, passes) = hoisted.iter().find(|(filter, _)| *filter == step.name)?;
        Some((step.name.clone(), furthest(&steps, &outputs, step, *passes)?))
    };
    // Later filters move first, so that each passes only filters and the nodes that it may.
    for (filter, goal) in steps.iter().rev().filter_map(goal).collect_vec() {
        hoist(&mut steps, &mut outputs, &filter, &goal);
    }
    let mut known = HashMap::new();
    for (port, saved) in given {
        known.insert(port.clone(), saved.rows("saved")?);
    }
    let find = |known: &HashMap<Port, Relation>, port: &Port| {
        known.get(port).cloned().ok_or_else(|| Error::bug(format!("no stage gave `{port}`")))
    };
    for step in &steps {
        let inputs = step.inputs.iter().map(|port| find(&known, port)).try_collect()?;
        for (port, rows) in call(step, state, inputs).map_err(|error| step.blame(error))?.1 {
            let mut rows = as_input(rows)?;
            rows.plan = meter(rows.plan, Some(port.clone()), &step.place, rows.estimate);
            known.entry(port).or_insert(rows);
        }
    }
    outputs.iter().map(|port| find(&known, port)).collect()
}

/// The earliest of the `passes` steps before a filter that lie in this stage.
fn furthest(
    steps: &[FlowStep],
    outputs: &[Port],
    filter: &FlowStep,
    passes: u32,
) -> Option<String> {
    let before = |step: &&FlowStep| {
        let input = step.inputs.first().filter(|input| !outputs.contains(input))?;
        steps.iter().find(|step| step.name == input.node && !step.inputs.is_empty())
    };
    let chain = std::iter::successors(before(&filter), before).take(passes as usize);
    chain.last().map(|step| step.name.clone())
}

/// Moves a filter to just before the step `goal`.
fn hoist(steps: &mut Vec<FlowStep>, outputs: &mut [Port], filter: &str, goal: &str) {
    let place = |name: &str| steps.iter().position(|step| step.name == name);
    let Some((from, to)) = place(filter).zip(place(goal)) else { return };
    let (port, mut filter) = (Port::main(filter), steps.remove(from));
    let readers = steps.iter_mut().flat_map(|step| &mut step.inputs).chain(outputs);
    readers.filter(|it| **it == port).for_each(|it| it.clone_from(&filter.inputs[0]));
    filter.inputs[0] = std::mem::replace(&mut steps[to].inputs[0], port);
    steps.insert(to, filter);
}
