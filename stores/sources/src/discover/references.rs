//! Finds columns that are named after another table, and hold nothing but that table's keys.

use lockstep_diff::values::common_type;
use lockstep_plan::{Reference, Result};

use super::{ProfiledTable, letters_and_digits, singular_names};

/// `tables` holds every table with its key, the child among them.
pub fn find_references(
    child: &ProfiledTable,
    tables: &[(&ProfiledTable, &[String])],
) -> Result<Vec<Reference>> {
    let mut references = Vec::new();
    for (at, (column, _)) in child.columns().into_iter().enumerate() {
        let mut named: Vec<_> = (tables.iter())
            .filter_map(|(parent, key)| {
                let [key] = key else { return None };
                let is_itself = parent.name == child.name && *key == column;
                let fit = name_overlap(&column, &parent.name, key).filter(|_| !is_itself)?;
                Some((fit, *parent, key))
            })
            .collect();
        named.sort_by_key(|(fit, ..)| std::cmp::Reverse(*fit));
        // `order_line_id` is named after `order_line`, not after `line`, even if it is its own key.
        let own =
            tables.iter().find(|(table, key)| table.name == child.name && *key == [column.clone()]);
        let own_fit = own.and_then(|_| name_overlap(&column, &child.name, &column));
        if let Some((_, parent, key)) = named.first().filter(|(fit, ..)| Some(*fit) > own_fit)
            && is_subset(child, at, parent, key)?
        {
            let (columns, parent) = (vec![column], parent.name.clone());
            references.push(Reference { columns, parent, ..Reference::default() });
        }
    }
    Ok(references)
}

/// How much of the column's name is the parent's, as in `city`, `city_id` or `home_city_id`.
fn name_overlap(column: &str, parent: &str, key: &str) -> Option<usize> {
    let (column, key) = (letters_and_digits(column), letters_and_digits(key));
    let fit = |row: String| {
        let with_key = if key.starts_with(&row) { key.clone() } else { format!("{row}{key}") };
        (column == row || column.ends_with(&with_key)).then_some(row.len())
    };
    singular_names(parent).into_iter().filter_map(fit).max()
}

/// Whether the column has values, and all of them are the parent's.
fn is_subset(
    child: &ProfiledTable,
    column: usize,
    parent: &ProfiledTable,
    key: &str,
) -> Result<bool> {
    let theirs = parent.columns();
    let Some(key) = theirs.iter().position(|(name, _)| name == key) else { return Ok(false) };
    let common = common_type(&child.columns()[column].1, &theirs[key].1);
    let (passes, mut has_values) = (child.passes().max(parent.passes()), false);
    for pass in 0..passes {
        let (keys, _) = parent.hashes(&[key], Some(&common), (pass, passes))?;
        let (values, _) = child.hashes(&[column], Some(&common), (pass, passes))?;
        if values.iter().any(|value| keys.binary_search(value).is_err()) {
            return Ok(false);
        }
        has_values |= !values.is_empty();
    }
    Ok(has_values)
}
