//! Traces the surrogate keys that `surrogate_key` and `id_resolve` add, and the times that pick
//! them, to the columns in which tables store them.

use std::collections::HashMap;

use itertools::Itertools;
use lockstep_plan::{Op, Port, REJECTED, Setting, fold_name, same_name};
use lockstep_warehouse::{Entry, VersionLink, has};

use super::graph::{FlowGraph, TargetTable};
use super::step::FlowStep;
use crate::sql::{Alias, Query, column_of, expression};

/// One node's surrogate key and time, by the names that they have at some later node.
#[derive(Clone)]
pub struct KeyTrail {
    table: String,
    keys: Vec<String>,
    times: Vec<String>,
    is_timed: bool,
    is_optional: bool,
}

impl KeyTrail {
    /// The links of a table that stores those `columns`.
    pub fn links(trails: &[Self], columns: &[String]) -> Vec<VersionLink> {
        let links = trails.iter().flat_map(|trail| {
            let at = trail.times.iter().find(|name| has(columns, name));
            trail.keys.iter().filter(|name| has(columns, name)).map(move |column| VersionLink {
                column: column.clone(),
                table: trail.table.clone(),
                at: at.cloned(),
                lacks_time: trail.is_timed && at.is_none(),
                is_optional: trail.is_optional,
            })
        });
        links.unique_by(|link| fold_name(&link.column)).collect()
    }

    fn rename(&mut self, aliases: &[Alias]) {
        for names in [&mut self.keys, &mut self.times] {
            let copies =
                aliases.iter().filter(|(_, of)| of.as_ref().is_some_and(|it| has(names, it)));
            let copies = copies.map(|(name, _)| name.clone()).collect_vec();
            names.retain(|name| !aliases.iter().any(|(alias, _)| same_name(alias, name)));
            names.extend(copies);
        }
    }

    fn keep(&mut self, is_kept: impl Fn(&String) -> bool) {
        self.keys.retain(&is_kept);
        self.times.retain(&is_kept);
    }
}

impl FlowGraph {
    /// The trails that reach each table, by its folded name. `head` knows the tables that other plans
    /// load.
    pub fn trace_keys(&self, head: Option<&Entry>) -> HashMap<String, Vec<KeyTrail>> {
        let mut trails = HashMap::<Port, Vec<KeyTrail>>::new();
        for step in &self.steps {
            let mut passed = Vec::new();
            for (at, port) in step.inputs.iter().enumerate() {
                for mut trail in trails.get(port).cloned().unwrap_or_default() {
                    pass(step, at, &mut trail);
                    passed.push(trail);
                }
            }
            let own = start(step, &self.tables, head);
            for trail in &mut passed {
                trail.keep(|name| !own.as_ref().is_some_and(|own| has(&own.keys, name)));
            }
            // Trails that meet again after a split would otherwise double at each meeting.
            let passed = passed.into_iter().filter(|trail| !trail.keys.is_empty());
            let mut passed = passed.unique_by(|trail| trail.keys.clone()).collect_vec();
            for outlet in step.wired.iter().filter(|it| own.is_none() || *it == REJECTED) {
                let port = Port { node: step.name.clone(), outlet: Some(outlet.clone()) };
                trails.insert(port, passed.clone());
            }
            passed.extend(own);
            trails.insert(Port::main(&step.name), passed);
        }
        let reached =
            |it: &TargetTable| Some((fold_name(&it.apply.table), trails.get(&it.input)?.clone()));
        self.tables.iter().filter_map(reached).collect()
    }
}

fn start(step: &FlowStep, tables: &[TargetTable], head: Option<&Entry>) -> Option<KeyTrail> {
    let is_lookup = matches!(Op::named(&step.op), Some(Op::SurrogateKey | Op::IdResolve));
    let table = step.table.clone().filter(|_| is_lookup)?;
    let own_name = || match tables.iter().find(|it| it.apply.table == table) {
        Some(planned) => planned.apply.surrogate_key.clone(),
        None => head?.table(&table)?.1.layout.surrogate_key.clone(),
    };
    let key = step.settings.text("as").map(str::to_owned).or_else(own_name)?;
    let times = Vec::from_iter(step.settings.text("at").map(str::to_owned));
    // YAML reads the word `null` as no value.
    let missing = step.settings.get("missing");
    let is_optional = missing.is_some_and(|it| it.as_text().is_none_or(|word| word == "null"));
    Some(KeyTrail { table, keys: vec![key], is_timed: !times.is_empty(), times, is_optional })
}

/// Takes a trail from one of a step's inputs to its output. A column that no setting names keeps
/// its name.
fn pass(step: &FlowStep, input: usize, trail: &mut KeyTrail) {
    let choose = |trail: &mut KeyTrail, chosen: Vec<Alias>| {
        trail.rename(&chosen);
        trail.keep(|name| chosen.is_empty() || chosen.iter().any(|(it, _)| same_name(it, name)));
    };
    match Op::named(&step.op) {
        Some(Op::Project) => {
            choose(trail, aliases(step, "columns"));
            let dropped = aliases(step, "drop").into_iter().map(|(name, _)| name).collect_vec();
            trail.keep(|name| !has(&dropped, name));
        }
        Some(Op::Lookup) if input > 0 => choose(trail, aliases(step, "take")),
        Some(Op::SurrogateKey | Op::IdResolve | Op::Currency) if input > 0 => trail.keep(|_| false),
        Some(Op::Function) => aliases(step, "set").chunks(1).for_each(|it| trail.rename(it)),
        Some(Op::Sql) => {
            let query = Query::parse(step.settings.text("query").unwrap_or_default());
            query.iter().flat_map(Query::aliases).for_each(|it| trail.rename(&it));
        }
        _ => trail.rename(&aliases(step, "set")),
    }
}

/// The names in a setting that is a list of columns, or a map from names to expressions.
fn aliases(step: &FlowStep, setting: &str) -> Vec<Alias> {
    let column = |value: &Setting| {
        let text = value.as_text()?;
        expression(text).map_or(Some(text.to_owned()), |it| column_of(&it.expr))
    };
    match step.settings.get(setting) {
        Some(Setting::Map(map)) => {
            map.0.iter().map(|(name, it)| (name.clone(), column(it))).collect()
        }
        list => {
            let names = list.into_iter().flat_map(Setting::items).filter_map(Setting::as_text);
            names.map(|name| (name.to_owned(), Some(name.to_owned()))).collect()
        }
    }
}
