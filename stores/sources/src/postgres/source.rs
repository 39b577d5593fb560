//! PostgreSQL as a source.

use itertools::Itertools;
use lockstep_plan::{Error, Result, ServerUrl};

use super::catalog::{Catalog, Relation};
use super::connection::{BYPASS_POLICIES, Connection};
use super::extract::{Rows, Selection, Snapshot};
use crate::databases::{CatalogTable, Request, no_such_table, without_semicolon};
use crate::source::Source;
use lockstep_storage::Location;

pub fn list_tables(url: &ServerUrl) -> Result<Vec<CatalogTable>> {
    let catalog = Catalog::read(&Connection::open(url)?)?;
    let listed =
        catalog.relations.iter().filter(|it| it.is_table() && it.is_listed && it.root == it.oid);
    let describe = |table: &Relation| CatalogTable {
        name: table.shown.clone(),
        key: catalog.key(table.oid),
        references: catalog.references(table.oid),
    };
    Ok(listed.map(describe).collect())
}

pub fn key_of(url: &ServerUrl, table: &str) -> Result<Vec<String>> {
    let catalog = Catalog::read(&Connection::open(url)?)?;
    Ok(catalog.key(find(&catalog, url, table)?.oid))
}

fn find<'a>(catalog: &'a Catalog, url: &ServerUrl, name: &str) -> Result<&'a Relation> {
    let known = catalog.relations.iter().map(|relation| relation.shown.as_str());
    catalog.find(name).ok_or_else(|| no_such_table(url, name, known))
}

pub fn extract_requests(
    url: &ServerUrl,
    requests: &[Request],
    scratch: &Location,
) -> Result<Vec<Source>> {
    let connection = Connection::open(url)?;
    let catalog = Catalog::read(&connection)?;
    let select = |request: &Request| -> Result<_> {
        let rows = match request {
            Request::Query { sql, .. } => Rows::Query(without_semicolon(sql).to_owned()),
            Request::Table(name) => Rows::whole(find(&catalog, url, name)?),
        };
        Ok(Selection { name: request.name().to_owned(), rows })
    };
    let selections: Vec<_> = requests.iter().map(select).try_collect()?;
    let extracts =
        Snapshot::read(url, &connection, &selections, scratch).map_err(offer_policies)?;
    extracts.into_iter().map(|extract| extract.into_source(&[])).collect()
}

/// Unlike a warehouse's, a source's policies may be meant to choose the rows.
fn offer_policies(error: Error) -> Error {
    if error.hint.as_deref() != Some(BYPASS_POLICIES) {
        return error;
    }
    error.hint(format!(
        "{BYPASS_POLICIES}; to load only the rows that the policy shows, \
         give the URL the parameter options=-crow_security=on"
    ))
}
