//! Finds a run's snapshots. Each database is extracted once, so its tables agree with each other.

use std::collections::BTreeMap;

use lockstep_plan::{Origin, Reference, Result, redact, same_name};
use lockstep_sources::databases::{self, CatalogTable, TableRequest, is_database};
use lockstep_sources::inputs;
use lockstep_sources::source::Source;
use lockstep_storage::Location;

/// A snapshot to find.
pub struct SourceRequest<'a> {
    pub origin: &'a Origin,
    /// Of the table or node that it is for.
    pub name: &'a String,
    /// What errors call that.
    pub place: String,
}

pub enum Input {
    /// OpenedTable later, once the key is known that tells which line is the header.
    Files(String),
    Extracted {
        label: String,
        source: Box<Source>,
        /// From the database's catalog, like `references`.
        key: Vec<String>,
        /// Those whose parent the run loads, under its name in the plan.
        references: Vec<Reference>,
    },
}

enum ResolvedOrigin {
    Files(String),
    Database(String, TableRequest),
}

fn place(table: &SourceRequest) -> Result<ResolvedOrigin> {
    Ok(match table.origin {
        Origin::Files(location) if is_database(location) => {
            let (url, request) = databases::request_in(location)?;
            ResolvedOrigin::Database(url.reveal(), request)
        }
        Origin::Files(location) => ResolvedOrigin::Files(location.clone()),
        Origin::Named { source, name } if is_database(source) => {
            ResolvedOrigin::Database(source.clone(), TableRequest::Table(name.clone()))
        }
        Origin::Named { source, name } => ResolvedOrigin::Files(inputs::find(source, name)?),
        Origin::Query { source, sql } => {
            let request = TableRequest::Query { name: table.name.clone(), sql: sql.clone() };
            ResolvedOrigin::Database(source.clone(), request)
        }
    })
}

/// One input for each, in order.
pub fn locate(tables: &[SourceRequest], scratch: &Location) -> Result<Vec<Input>> {
    let mut inputs = BTreeMap::new();
    let mut wanted = BTreeMap::<String, (Vec<usize>, Vec<TableRequest>)>::new();
    for (index, table) in tables.iter().enumerate() {
        match place(table).map_err(|error| error.within(&table.place))? {
            ResolvedOrigin::Files(location) => drop(inputs.insert(index, Input::Files(location))),
            ResolvedOrigin::Database(url, request) => {
                let (indexes, requests) = wanted.entry(url).or_default();
                indexes.push(index);
                requests.push(request);
            }
        }
    }
    for (url, (indexes, requests)) in wanted {
        let catalog = databases::catalog(&url)?;
        let listed: Vec<_> = requests.iter().map(|request| listing(&catalog, request)).collect();
        let in_plan = |reference: &Reference| {
            let parent =
                listed.iter().position(|t| t.is_some_and(|t| t.name == reference.parent))?;
            let parent = tables[indexes[parent]].name.clone();
            Some(Reference { parent, ..reference.clone() })
        };
        for (place, source) in databases::extract(&url, &requests, scratch)?.into_iter().enumerate()
        {
            let label = match &requests[place] {
                TableRequest::Table(name) => format!("{}#{name}", redact(&url)),
                TableRequest::Query { .. } => format!("a query of {}", redact(&url)),
            };
            let key = listed[place].map(|table| table.key.clone()).unwrap_or_default();
            let references = listed[place].iter().flat_map(|t| &t.references).filter_map(in_plan);
            let (source, references) = (Box::new(source), references.collect());
            inputs.insert(indexes[place], Input::Extracted { label, source, key, references });
        }
    }
    Ok(inputs.into_values().collect())
}

fn listing<'a>(catalog: &'a [CatalogTable], request: &TableRequest) -> Option<&'a CatalogTable> {
    let TableRequest::Table(name) = request else { return None };
    let exact = catalog.iter().find(|table| table.name == *name);
    exact.or_else(|| catalog.iter().find(|table| same_name(&table.name, name)))
}
