//! A folder seen as tables: each file, folder of parts or Delta table in it is one.

use itertools::Itertools;
use lockstep_plan::{Error, Result, closest_name, same_name};

use super::delta;
use super::formats::split_name;
use super::parts::is_hidden;
use lockstep_storage::Location;

/// Where the table of this name is, whatever its extension or case.
pub fn find(folder: &str, name: &str) -> Result<String> {
    let mut found = entries(&Location::parse(folder)?)?;
    found.retain(|entry| same_name(split_name(entry.name()).0, name) || entry.name() == name);
    if found.len() > 1 {
        // A file's own spelling, and an extension that means data, break a tie.
        found = prefer(found, |entry| Ok(table_name(entry)?.is_some()))?;
        found = prefer(found, |entry| Ok(split_name(entry.name()).0 == name))?;
    }
    match found.as_slice() {
        [only] => Ok(only.to_string()),
        [] => {
            let tables = list(folder)?;
            let hint = match closest_name(name, tables.iter().map(String::as_str)) {
                Some(table) => format!("did you mean `{table}`?"),
                None if tables.is_empty() => "check the path: no table is there".to_owned(),
                None => format!("it holds {}; `from:` names another file", tables.join(", ")),
            };
            Err(Error::input(format!("{folder} has no file or folder named `{name}`")).hint(hint))
        }
        several => {
            let names = several.iter().map(Location::name).join(" or ");
            Err(Error::input(format!("in {folder}, `{name}` could be {names}"))
                .hint("remove one, or name the right one with `from:`"))
        }
    }
}

/// The names of the folder's tables, in order.
pub fn list(folder: &str) -> Result<Vec<String>> {
    let names: Vec<_> = entries(&Location::parse(folder)?)?.iter().map(table_name).try_collect()?;
    Ok(names.into_iter().flatten().sorted().dedup().collect())
}

fn entries(folder: &Location) -> Result<Vec<Location>> {
    let mut entries = folder.children()?;
    entries.retain(|entry| !is_hidden(entry.name()));
    Ok(entries)
}

fn prefer(all: Vec<Location>, test: impl Fn(&Location) -> Result<bool>) -> Result<Vec<Location>> {
    let mut preferred = Vec::new();
    for entry in &all {
        if test(entry)? {
            preferred.push(entry.clone());
        }
    }
    Ok(if preferred.is_empty() { all } else { preferred })
}

fn table_name(entry: &Location) -> Result<Option<String>> {
    if let (stem, Some(_)) = split_name(entry.name()) {
        return Ok(Some(stem.to_owned()));
    }
    Ok((delta::is_table(entry)? || holds_parts(entry)?).then(|| entry.name().to_owned()))
}

/// Parts lie directly in the folder or in partitions, so a warehouse or a project is no table.
fn holds_parts(folder: &Location) -> Result<bool> {
    for entry in entries(folder)? {
        let name = entry.name();
        if split_name(name).1.is_some() || (name.contains('=') && holds_parts(&entry)?) {
            return Ok(true);
        }
    }
    Ok(false)
}
