//! Lists a source's tables, and finds the keys that neither a flag nor a catalog gives.

use std::path::Path;

use lockstep_plan::{
    Apply, CompareOptions, Endpoint, Error, History, Origin, Read, ReadOptions, Result, TableLoad,
    did_you_mean, redact, same_name,
};
use lockstep_sources::databases::{self, TableRequest, is_database};
use lockstep_sources::discover::ProfiledTable;
use lockstep_sources::inputs;
use lockstep_storage::Location;

use crate::commands::setting_flags::SyncFlags;

const KEY_HELP: &str =
    "A table's key. May be repeated [default: the catalog's, or one checked on every row]";

#[derive(Clone, clap::Args)]
#[command(next_help_heading = "Tables", mut_arg("key", |key| key.help(KEY_HELP)))]
pub struct Choosing {
    /// Take only these tables
    #[arg(long, value_name = "TABLES", value_delimiter = ',')]
    only: Vec<String>,
    /// Leave these tables out
    #[arg(long, value_name = "TABLES", value_delimiter = ',')]
    except: Vec<String>,
    #[command(flatten)]
    compare: SyncFlags<CompareOptions>,
    #[command(flatten)]
    read: SyncFlags<ReadOptions>,
    /// Keep every version of every row
    #[arg(long)]
    history: bool,
}

/// Returns the name of the source's folder, file or database, without its extension.
pub fn plan_name(source: &str) -> String {
    let shown = redact(source);
    let path =
        if shown.contains("://") { shown.split('?').next().unwrap_or_default() } else { &shown };
    Path::new(path).file_stem().map_or("plan".into(), |stem| stem.to_string_lossy().into_owned())
}

impl Choosing {
    pub fn is_chosen(&self, table: &str) -> bool {
        let is_among = |names: &[String]| names.iter().any(|name| same_name(name, table));
        (self.only.is_empty() || is_among(&self.only)) && !is_among(&self.except)
    }

    /// Lists the chosen tables, each with the key and references that a flag or the catalog gives
    /// it. `loaded` names the warehouse's tables, which `--except` may name though the source lacks
    /// them.
    pub fn tables(&self, source: &str, loaded: &[String]) -> Result<Vec<TableLoad>> {
        let mut tables = self.all_tables(source)?;
        let names: Vec<_> = tables.iter().map(|table| table.apply.table.as_str()).collect();
        let excepted =
            self.except.iter().filter(|name| !loaded.iter().any(|it| same_name(it, name)));
        let named = self.only.iter().chain(excepted).map(String::as_str);
        let mut unknown = (named.filter(|name| !names.iter().any(|known| same_name(known, name))))
            .chain(self.compare.unknown_tables(&names))
            .chain(self.read.unknown_tables(&names));
        if let Some(unknown) = unknown.next() {
            let hint = did_you_mean(unknown, names.iter().copied());
            return Err(Error::input(format!("{} has no table `{unknown}`", redact(source)))
                .hint(hint.unwrap_or_else(|| format!("it has {}", names.join(", ")))));
        }
        tables.retain(|table| self.is_chosen(&table.apply.table));
        if tables.is_empty() {
            return Err(Error::input(format!("{} has no tables to load", redact(source))).hint(
                "give a folder of exports, or a database with tables that this user may read",
            ));
        }
        for TableLoad { read, compare, apply } in &mut tables {
            self.read.apply_to(&apply.table, &mut read.options)?;
            self.compare.apply_to(&apply.table, compare)?;
        }
        let keys: Vec<_> =
            tables.iter().map(|it| (it.apply.table.clone(), it.compare.key.clone())).collect();
        for table in &mut tables {
            table.apply.references.retain_mut(|reference| {
                let parent = keys.iter().find(|(name, _)| *name == reference.parent);
                if parent.is_some_and(|(_, key)| *key == reference.parent_columns) {
                    reference.parent_columns.clear();
                }
                parent.is_some()
            });
        }
        Ok(tables)
    }

    fn all_tables(&self, source: &str) -> Result<Vec<TableLoad>> {
        let named = |name: &str| {
            self.table(name, Origin::Named { source: source.to_owned(), name: name.to_owned() })
        };
        if is_database(source) {
            if Endpoint::parse(source)?.names_a_table() {
                return Err(Error::input(format!("{} is not a whole database", redact(source)))
                    .hint("leave out the `#`, and choose tables with --only"));
            }
            let listed = databases::catalog(source)?.into_iter().map(|found| {
                let mut table = named(&found.name);
                (table.compare.key, table.apply.references) = (found.key, found.references);
                table
            });
            return Ok(listed.collect());
        }
        if Location::parse(source)?.pin()?.is_some() {
            let name = plan_name(source);
            let name = name.split('.').next().unwrap_or_default();
            return Ok(vec![self.table(name, Origin::Files(source.to_owned()))]);
        }
        Ok(inputs::list(source)?.iter().map(|name| named(name)).collect())
    }

    fn table(&self, name: &str, origin: Origin) -> TableLoad {
        let history = if self.history { History::All } else { History::None };
        TableLoad {
            read: Read { origin, options: ReadOptions::default() },
            compare: CompareOptions::default(),
            apply: Apply { table: name.to_owned(), history, ..Apply::default() },
        }
    }
}

/// Reads the table, and gives it a key if it has none and one holds on every row.
pub fn examine(table: &mut TableLoad, scratch: &Location) -> Result<ProfiledTable> {
    let TableLoad { read: Read { origin, options }, compare, apply } = table;
    let mut read = || {
        let location = match &*origin {
            Origin::Named { source, name } if !is_database(source) => inputs::find(source, name)?,
            Origin::Files(location) => location.clone(),
            Origin::Named { source, .. } | Origin::Query { source, .. } => source.clone(),
        };
        let source = if is_database(&location) {
            let extracted = databases::extract(
                &location,
                &[TableRequest::Table(apply.table.clone())],
                scratch,
            )?;
            extracted.into_iter().next().ok_or_else(|| Error::bug("nothing was extracted"))?
        } else {
            inputs::open(&location, &compare.key, options, scratch)?
        };
        let examined = ProfiledTable::new(&apply.table, source, options)?;
        if compare.key.is_empty() {
            compare.key = examined.find_key()?;
        }
        Ok(examined)
    };
    read().map_err(|error: Error| error.within(format!("table {}", apply.table)))
}

pub fn keyless<'a>(tables: impl IntoIterator<Item = &'a TableLoad>) -> Option<String> {
    let keyless = tables.into_iter().filter(|table| table.compare.key.is_empty());
    let names: Vec<_> = keyless.map(|table| table.apply.table.as_str()).collect();
    (!names.is_empty()).then(|| format!("no key was found for {}", names.join(", ")))
}
