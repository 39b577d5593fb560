//! The rows next to a header that are no data: more names, dashes, units and an opening balance.

use itertools::Itertools;
use lockstep_plan::{ColumnType, fold_name};

use super::cells::{Row, type_for};
use super::units::has_units;
use super::{Clues, Doubt, Head};

const MOST_ROWS: usize = 4;

/// Moves the start of the data past such rows.
pub(super) fn skip(head: &mut Head, rows: &[Row], clues: &Clues) -> Result<(), Doubt> {
    let header = head.first_data - 1;
    if head.is_named_by_file
        && let Some(above) = header.checked_sub(1).map(|at| &rows[at])
    {
        let repeats = head.names.iter().filter(|it| !it.is_empty()).duplicates().next().is_some();
        let spans = above.width() == rows[header].width() && above.filled_count() > 1;
        if spans && !rows[header].follows_blank && (repeats || fills_gaps(above, &head.names, head))
        {
            head.names = joined(&above.cells, &head.names);
            head.notes.pop();
        }
    }
    for row in rows[head.first_data..].iter().take(MOST_ROWS) {
        let misfits = misfits(row, head, clues);
        let is_wordy = row.width() == head.names.len() && !row.has_values() && !misfits.is_empty();
        let what = match row.total_label(&head.kinds) {
            _ if row.is_dashes() => "the line",
            Some(label) if misfits.contains(&label) => "the total",
            _ if !is_wordy => break,
            _ if has_units(row) => "the units",
            _ if head.is_named_by_file && names_gaps(row, &head.names) => {
                head.names = joined(&head.names, &row.cells);
                head.first_data += 1;
                continue;
            }
            // One word among the numbers makes its column text, as it does in any other row.
            _ if misfits.len() < head.kinds.iter().flatten().count().max(2) => {
                // Unless the row is the header, and the one above is a title.
                let may_head = !head.is_confirmed
                    && misfits == [0]
                    && rows.len() > head.first_data + 3
                    && head.kinds.iter().flatten().count() == 1;
                if may_head { return Err(doubt(head, rows, 0, clues)) } else { break }
            }
            _ if misfits.iter().any(|&at| clues.declared(&head.names, at).is_some()) => "the row",
            _ => return Err(doubt(head, rows, misfits[0], clues)),
        };
        head.notes.push(clues.skipped(what, row));
        head.first_data += 1;
    }
    Ok(())
}

/// The row's text among values, but for the columns that are declared as text.
fn misfits(row: &Row, head: &Head, clues: &Clues) -> Vec<usize> {
    let mut misfits = row.misfits(&head.kinds);
    let is_text = |at: &usize| clues.declared(&head.names, *at) == Some(ColumnType::Text);
    if !row.is_dashes() && !has_units(row) {
        misfits.retain(|at| !is_text(at));
    }
    misfits
}

/// The doubt about the first row that is not yet skipped, which has a word in this column.
fn doubt(head: &Head, rows: &[Row], column: usize, clues: &Clues) -> Doubt {
    let (row, name) = (&rows[head.first_data], clues.column_name(&head.names, column));
    let kind = type_for(&rows[head.first_data..].iter().collect_vec(), column);
    let units = match head.kinds.iter().flatten().count() {
        1 => String::new(),
        _ => format!("if it is no data, declare a column's type, as in --type '{name}={kind}'; "),
    };
    Doubt::new(
        row,
        format!("{} has words where the other rows have values", clues.describe("the row", row)),
        format!(
            "if it is the header, say --header {}; {units}if it is data, say --type '{name}=text'",
            row.line
        ),
    )
}

/// Whether `above` names a column of values that the header leaves nameless.
fn fills_gaps(above: &Row, names: &[String], head: &Head) -> bool {
    let is_gap =
        |at: usize| names.get(at).is_some_and(String::is_empty) && head.kinds[at].is_some();
    !above.has_values() && above.filled().any(|(at, _)| is_gap(at))
}

/// Whether `row` is the lower half of a header with merged cells: it names the nameless columns,
/// and leaves a named one empty.
fn names_gaps(row: &Row, names: &[String]) -> bool {
    let pairs = || names.iter().zip(&row.cells);
    pairs().any(|(upper, lower)| upper.is_empty() && !lower.is_empty())
        && pairs().any(|(upper, lower)| !upper.is_empty() && lower.is_empty())
}

/// The names of a header of two rows. A merged cell's name stands only in its first column, and goes
/// in front of the lower names that would otherwise repeat.
fn joined(upper: &[String], lower: &[String]) -> Vec<String> {
    let (counts, mut group) = (lower.iter().map(|it| fold_name(it)).counts(), "");
    let name = |(at, lower): (usize, &String)| {
        let upper = upper.get(at).map_or("", String::as_str);
        group = if upper.is_empty() { group } else { upper };
        match counts[&fold_name(lower)] {
            _ if lower.is_empty() => upper.to_owned(),
            1 => lower.clone(),
            _ => format!("{group} {lower}").trim().to_owned(),
        }
    };
    lower.iter().enumerate().map(name).collect()
}
