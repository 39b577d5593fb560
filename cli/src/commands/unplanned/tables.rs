//! Lists a source's tables, and finds the keys that neither a flag nor a catalog gives.

use std::path::Path;

use lockstep_plan::{
    Apply, ColumnType, CompareOptions, Endpoint, Error, History, Origin, Read, ReadOptions, Result,
    TableLoad, closest_name, redact, same_name,
};
use lockstep_sources::databases::{self, TableRequest, is_database};
use lockstep_sources::discover::ProfiledTable;
use lockstep_sources::inputs;
use lockstep_storage::Location;

#[derive(Clone, clap::Args)]
#[command(next_help_heading = "Tables")]
pub struct Choosing {
    /// Take only these tables
    #[arg(long, value_name = "TABLES", value_delimiter = ',')]
    only: Vec<String>,
    /// Leave these tables out
    #[arg(long, value_name = "TABLES", value_delimiter = ',')]
    except: Vec<String>,
    /// A table's key. May be repeated [default: the catalog's, or one checked on every row]
    #[arg(long = "key", value_name = "TABLE=COLUMNS", value_parser = key)]
    keys: Vec<(String, Vec<String>)>,
    /// A column's type, such as item.price=decimal(12,2). May be repeated. A stored column is converted
    #[arg(long = "type", value_name = "TABLE.COLUMN=TYPE", value_parser = column_type)]
    types: Vec<(String, ColumnType)>,
    /// Keep every version of every row
    #[arg(long)]
    history: bool,
    /// The encoding of text with no byte-order mark, such as windows-1252 [default: UTF-8]
    #[arg(long, value_name = "NAME")]
    encoding: Option<String>,
    /// Text that stands for NULL, beside the empty field
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    null: Option<String>,
    /// How dates are spelled, such as %d/%m/%Y
    #[arg(long, value_name = "PATTERN")]
    date_format: Option<String>,
}

fn key(text: &str) -> Result<(String, Vec<String>), &'static str> {
    let (table, columns) =
        text.split_once('=').ok_or("write TABLE=COLUMNS, as in stock=shop,item")?;
    Ok((table.to_owned(), columns.split(',').map(str::to_owned).collect()))
}

fn column_type(text: &str) -> Result<(String, ColumnType), String> {
    let parts = text.rsplit_once('=').filter(|(column, _)| column.contains('.'));
    let (column, kind) = parts.ok_or("write TABLE.COLUMN=TYPE, as in item.zip=text")?;
    let explain = |error: Error| format!("{error}; {}", error.hint.as_deref().unwrap_or_default());
    Ok((column.to_owned(), kind.parse().map_err(explain)?))
}

/// The column, if `path` is `TABLE.COLUMN` for this table. Either name may hold dots.
fn column_of<'a>(table: &str, path: &'a str) -> Option<&'a str> {
    let (dot, _) = path.match_indices('.').find(|(dot, _)| same_name(&path[..*dot], table))?;
    Some(&path[dot + 1..])
}

/// The name of the source's folder, file or database, without its extension.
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

    /// Each with the key and references that a flag or the source's catalog gives it. `loaded` names
    /// the warehouse's tables, which may be left out although the source no longer has them.
    pub fn tables(&self, source: &str, loaded: &[String]) -> Result<Vec<TableLoad>> {
        let mut tables = self.all_tables(source)?;
        let names = || tables.iter().map(|table| table.apply.table.as_str());
        let excepted =
            self.except.iter().filter(|name| !loaded.iter().any(|it| same_name(it, name)));
        let typed = self
            .types
            .iter()
            .filter(|(path, _)| !names().any(|table| column_of(table, path).is_some()));
        let typed = typed.filter_map(|(path, _)| Some(path.split_once('.')?.0));
        let named = self.only.iter().chain(excepted).chain(self.keys.iter().map(|it| &it.0));
        let mut named = named.map(String::as_str).chain(typed);
        if let Some(unknown) = named.find(|name| !names().any(|known| same_name(known, name))) {
            let error = Error::input(format!("{} has no table `{unknown}`", redact(source)));
            return Err(match closest_name(unknown, names()) {
                Some(near) => error.hint(format!("did you mean `{near}`?")),
                None => error.hint(format!("it has {}", names().collect::<Vec<_>>().join(", "))),
            });
        }
        tables.retain(|table| self.is_chosen(&table.apply.table));
        if tables.is_empty() {
            return Err(Error::input(format!("{} has no tables to load", redact(source))).hint(
                "give a folder of exports, or a database with tables that this user may read",
            ));
        }
        let keys: Vec<_> =
            tables.iter().map(|it| (it.apply.table.clone(), self.key_of(it))).collect();
        for (table, (_, key)) in tables.iter_mut().zip(&keys) {
            table.compare.key.clone_from(key);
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

    fn key_of(&self, table: &TableLoad) -> Vec<String> {
        let given = self.keys.iter().rfind(|(name, _)| same_name(name, &table.apply.table));
        given.map_or(&table.compare.key, |(_, key)| key).clone()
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
        let declared =
            |(path, kind): &(String, ColumnType)| Some((column_of(name, path)?.to_owned(), *kind));
        let options = ReadOptions {
            types: self.types.iter().filter_map(declared).collect(),
            encoding: self.encoding.clone(),
            null: self.null.clone(),
            date_format: self.date_format.clone(),
            ..ReadOptions::default()
        };
        let history = if self.history { History::All } else { History::None };
        TableLoad {
            read: Read { origin, options },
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
