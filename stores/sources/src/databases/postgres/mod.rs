//! Reads PostgreSQL over binary COPY. The PostgreSQL warehouse builds on the public modules.

pub mod catalog;
pub mod connection;
pub mod decode;
pub mod extract;
pub(super) mod helpers;
mod job;
mod rewrites;
mod settings;
pub mod sql;
mod tls;

use itertools::Itertools;
use lockstep_plan::{Error, Result, ServerUrl};
use lockstep_storage::Location;

use self::catalog::{Catalog, Relation};
use self::connection::{BYPASS_POLICIES, Connection};
use self::extract::{Extract, RowSource, Selection, SharedSnapshot};
use self::helpers::Peers;
use super::{CatalogTable, Database, Extraction, TableRequest, no_such_table, without_semicolon};
use crate::source::Source;

pub(super) struct Postgres<'a>(pub &'a ServerUrl);

impl Postgres<'_> {
    fn find<'a>(&self, catalog: &'a Catalog, name: &str) -> Result<&'a Relation> {
        let known = catalog.relations.iter().map(|relation| relation.shown.as_str());
        catalog.find(name).ok_or_else(|| no_such_table(self.0, name, known))
    }
}

impl Database for Postgres<'_> {
    fn tables(&self) -> Result<Vec<CatalogTable>> {
        let catalog = Catalog::read(&Connection::open(self.0)?)?;
        let is_listed = |it: &&Relation| it.is_table() && it.is_listed && it.root == it.oid;
        let describe = |table: &Relation| CatalogTable {
            name: table.shown.clone(),
            key: catalog.key(table.oid),
            references: catalog.references(table.oid),
        };
        Ok(catalog.relations.iter().filter(is_listed).map(describe).collect())
    }

    fn key_of(&self, table: &str) -> Result<Vec<String>> {
        let catalog = Catalog::read(&Connection::open(self.0)?)?;
        Ok(catalog.key(self.find(&catalog, table)?.oid))
    }

    fn extract(
        &self,
        requests: &[Extraction],
        peers: Option<Peers>,
        scratch: &Location,
    ) -> Result<Vec<Source>> {
        let connection = Connection::open(self.0)?;
        let catalog = Catalog::read(&connection)?;
        let select = |request: &Extraction| -> Result<_> {
            let rows = match &request.request {
                TableRequest::Query { sql, .. } => {
                    RowSource::Query(without_semicolon(sql).to_owned())
                }
                TableRequest::Table(name) => {
                    let relation = self.find(&catalog, name)?.clone();
                    let names = || {
                        let columns = catalog::columns(&connection, &relation.sql())?;
                        Ok(columns.into_iter().map(|column| column.name).collect())
                    };
                    let columns = request.select_list(names, sql::quoted)?.unwrap_or("*".into());
                    RowSource::Table { relation, columns, condition: "true".into() }
                }
            };
            Ok(Selection { name: request.name().to_owned(), rows })
        };
        let selections: Vec<_> = requests.iter().map(select).try_collect()?;
        let extracts = SharedSnapshot::read(self.0, &connection, &selections, peers, scratch);
        let into_source = |extract: Extract| {
            let untyped = extract.unfit.clone();
            extract.into_source(&untyped)
        };
        extracts.map_err(offer_policies)?.into_iter().map(into_source).collect()
    }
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
