//! Recognises a row of units, such as `kg` or `[m/s]`.

use super::cells::{CellKind, Row};

const UNITS: &str = "mg g kg t lb lbs oz mm cm m km in ft mi ml l s ms sec min h d days pcs \
    w kw mw kwh mwh v pa hpa kpa bar ppm ppb deg degc percent eur usd gbp chf jpy utc \
    int integer float double number numeric decimal text string varchar date datetime boolean";

fn is_unit(cell: &str) -> bool {
    let is_bracketed = matches!(cell.as_bytes(), [b'[', .., b']'] | [b'(', .., b')']);
    let is_word = |word: &str| UNITS.split(' ').any(|unit| unit.eq_ignore_ascii_case(word));
    is_bracketed && !cell.contains(['"', ','])
        || cell.chars().count() <= 8 && cell.contains(['%', '°', '€', '$', '£', 'µ', '²', '³'])
        || cell.split('/').all(is_word)
}

/// Whether every cell of the row that says anything is a unit.
pub(super) fn has_units(row: &Row) -> bool {
    let mut said = row.filled().filter(|(column, _)| row.kinds[*column] != CellKind::Empty);
    row.width() > 1 && said.clone().next().is_some() && said.all(|(_, cell)| is_unit(cell))
}
