//! Rows between a table's rows that are no data: subtotals, and the lines of a page break.
//!
//! Only the ends of a file are searched, so such a row is refused and never skipped.

use itertools::Itertools;
use lockstep_plan::DecimalMark;

use super::cells::{CellKind, Row, is_sum, type_for};
use super::{Clues, Doubt, Head};

/// `rows` follow each other in the file, and `typical` show what its data looks like.
pub(super) fn refuse(
    head: &Head,
    rows: &[Row],
    typical: &[&Row],
    clues: &Clues,
) -> Result<(), Doubt> {
    let Head { names, kinds, .. } = head;
    let rows =
        rows.iter().filter(|row| row.width() == names.len() && names.len() > 1).collect_vec();
    // A word among values would turn its column into text. In a table that has types, those refuse it.
    let has_types = !clues.expected.columns.is_empty();
    for (at, row) in rows.iter().enumerate() {
        let is_misplaced = |column: &usize| !has_types && kinds[*column].is_some();
        let total = row.total_word().filter(|column| match kinds[*column] {
            Some(_) => !has_types,
            None => has_gap(row, typical) && adds_up(row, &rows[..at]),
        });
        let note = || row.lone_remark().filter(is_misplaced).map(|column| (column, "a note"));
        let Some((column, what)) = total.map(|column| (column, "a total")).or_else(note) else {
            continue;
        };
        if clues.declared(names, column).is_some() {
            continue;
        }
        let name = clues.column_name(names, column);
        let way_out = match kinds[column] {
            Some(_) => format!(
                "a load can also set them aside, with --type '{name}={}' and --bad-rows to=TABLE,max=10%",
                type_for(typical, column)
            ),
            None => "a flow can also read them as data, and filter them out".to_owned(),
        };
        return Err(Doubt::new(
            row,
            format!("{} seems to be {what} between the rows", clues.describe("the row", row)),
            format!(
                "export it without such rows; {way_out}; if it is data, say --type '{name}=text'"
            ),
        ));
    }
    Ok(())
}

/// Whether the row leaves a column empty that the others fill.
fn has_gap(row: &Row, typical: &[&Row]) -> bool {
    let others = || typical.iter().filter(|other| other.start != row.start);
    let mut empty = row.cells.iter().positions(String::is_empty);
    empty.any(|column| others().all(|other| !other.cells[column].is_empty()))
}

/// Whether one of the row's numbers is the sum of those just `above` it, under either decimal mark.
fn adds_up(row: &Row, above: &[&Row]) -> bool {
    let columns = row.kinds.iter().positions(|kind| *kind == CellKind::Number);
    columns.cartesian_product(DecimalMark::ALL.iter().copied()).any(|(column, mark)| {
        let mut sum = 0.0;
        above.iter().rev().filter_map(|it| it.number(column, mark)).any(|number| {
            sum += number;
            row.number(column, mark).is_some_and(|own| is_sum(own, sum))
        })
    })
}
