//! Names and values as they stand in a statement. Nothing reaches SQL except through these.

use itertools::Itertools;

pub fn quoted(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

/// Every session has `standard_conforming_strings` on, so a backslash is itself.
pub fn literal(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}

/// A table without those that inherit from it. Partitions hold the table's own rows, so they stay.
pub fn only(table: &str, is_partitioned: bool) -> String {
    if is_partitioned { table.to_owned() } else { format!("only {table}") }
}

/// `"a", "b"`
pub fn names(columns: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    columns.into_iter().map(|column| quoted(column.as_ref())).join(", ")
}

/// `t."a", t."b"`
pub fn names_of(alias: &str, columns: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    columns.into_iter().map(|column| format!("{alias}.{}", quoted(column.as_ref()))).join(", ")
}
