//! Decides whether the point or the comma is the decimal mark in a column of numbers.
//!
//! `1.050` is a fraction or a thousand. A column is read under both marks at once, and its values
//! usually rule one out. Where they do not, the rest of the file and the last load decide.

use serde::{Deserialize, Serialize};

use super::number::{DecimalMark, Number, parse_float, without_thousands};

/// A column's values, read with one decimal mark. The other mark may stand between thousands.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct NumberStats {
    /// Some value is no number.
    pub ruled_out: bool,
    /// Some value is a number only as a float, such as `NaN`.
    pub needs_float: bool,
    has_mark: bool,
    has_thousands: bool,
    pub whole_digits: u32,
    pub written_scale: u32,
    /// The scale without trailing zeros.
    pub needed_scale: u32,
    /// The least and greatest whole part, which stop at the ends of 64 bits.
    pub range: (i64, i64),
    pub past_64_bits: bool,
}

impl NumberStats {
    fn observe(&mut self, text: &[u8], mark: DecimalMark) {
        let plain = without_thousands(text, mark);
        self.has_thousands |= plain.is_some();
        self.has_mark |= text.contains(&mark.byte());
        let text = plain.as_deref().unwrap_or(text);
        let Some(number) = Number::parse(text, mark.byte(), false) else {
            self.needs_float = true;
            self.ruled_out |= parse_float::<f64>(text, mark.byte(), false).is_none();
            return;
        };
        self.whole_digits = self.whole_digits.max(number.whole_digits());
        self.written_scale = self.written_scale.max(number.scale);
        while self.needed_scale < number.scale && number.at_scale(self.needed_scale).is_none() {
            self.needed_scale += 1;
        }
        if self.needed_scale == 0 {
            match number.at_scale(0).and_then(|whole| i64::try_from(whole).ok()) {
                Some(whole) => self.range = (self.range.0.min(whole), self.range.1.max(whole)),
                None => self.past_64_bits = true,
            }
        }
    }

    fn merge(&mut self, other: &Self) {
        macro_rules! greatest {
            ($($field:ident),*) => { $(self.$field = self.$field.max(other.$field);)* };
        }
        greatest!(ruled_out, needs_float, has_mark, has_thousands, past_64_bits);
        greatest!(whole_digits, written_scale, needed_scale);
        self.range = (self.range.0.min(other.range.0), self.range.1.max(other.range.1));
    }
}

/// What is known of a column's decimal mark from outside its own values.
#[derive(Clone, Copy, Debug, Default)]
pub struct NumberHints {
    /// The mark that the file's other columns prove.
    pub file: Option<DecimalMark>,
    /// The file's columns prove both marks, so that `file` is `None`.
    pub file_is_mixed: bool,
    /// The mark that the last load found in the file.
    pub last_file: Option<DecimalMark>,
    /// The mark that the last load found in this column.
    pub last_column: Option<DecimalMark>,
    /// The digits after the mark in the column's stored or declared type, if that is a number.
    pub scale: Option<u32>,
    pub is_declared: bool,
}

/// How a column's numbers are to be read.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum NumberFormat {
    /// Numbers have this decimal mark, and no mark between thousands.
    Decimal(DecimalMark),
    /// Numbers have this decimal mark, and the other one between thousands.
    Thousands(DecimalMark),
    /// This mark may be either, and nothing tells which.
    Ambiguous(DecimalMark),
    NoNumbers,
}

impl Default for NumberFormat {
    fn default() -> Self {
        Self::Decimal(DecimalMark::Point)
    }
}

/// A column's values under each decimal mark.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct NumberProfile {
    under: [NumberStats; 2],
    /// Files are separated by semicolons mostly where the comma is the decimal mark.
    in_semicolon_file: bool,
    /// Some value, a number or not, has a comma that can only be a decimal mark.
    has_decimal_comma: bool,
    has_point: bool,
}

impl NumberProfile {
    pub fn under(&self, mark: DecimalMark) -> &NumberStats {
        &self.under[mark as usize]
    }

    /// `delimiter` is that of the value's file, if it is CSV.
    pub fn observe(&mut self, text: &[u8], delimiter: Option<u8>) {
        self.in_semicolon_file |= delimiter == Some(b';');
        if !self.has_point && delimiter != Some(b',') {
            self.has_point = text.contains(&b'.');
            self.has_decimal_comma |= text.contains(&b',')
                && (self.in_semicolon_file
                    || without_thousands(text, DecimalMark::Point).is_none());
        }
        let [point, comma] = &mut self.under;
        if !comma.ruled_out {
            // Other formats than CSV write their own numbers with points.
            let has_points = matches!(delimiter, None | Some(b','));
            comma.ruled_out = has_points && text.contains(&b'.')
                || delimiter == Some(b',') && text.contains(&b',');
            comma.observe(text, DecimalMark::Comma);
        }
        if !point.ruled_out {
            point.observe(text, DecimalMark::Point);
        }
    }

    pub fn merge(&mut self, other: &Self) {
        self.in_semicolon_file |= other.in_semicolon_file;
        self.has_decimal_comma |= other.has_decimal_comma;
        self.has_point |= other.has_point;
        self.under.iter_mut().zip(&other.under).for_each(|(own, other)| own.merge(other));
    }

    /// The decimal mark that these values show beyond doubt.
    pub fn proven(&self) -> Option<DecimalMark> {
        [DecimalMark::Point, DecimalMark::Comma].into_iter().find(|&mark| {
            let (own, other) = (self.under(mark), self.under(mark.other()));
            own.has_mark && !own.ruled_out && other.ruled_out
        })
    }

    /// The decimal mark of a column that is declared a number, if it is not the point.
    pub fn lone_mark(&self) -> Option<DecimalMark> {
        (self.has_decimal_comma && !self.has_point).then_some(DecimalMark::Comma)
    }

    pub fn has_marks(&self) -> bool {
        self.under.iter().any(|numbers| numbers.has_mark)
    }

    pub fn resolve(&self, hints: &NumberHints) -> NumberFormat {
        let only = match self.under.map(|numbers| numbers.ruled_out) {
            [true, true] => return NumberFormat::NoNumbers,
            [false, true] => DecimalMark::Point,
            [true, false] => DecimalMark::Comma,
            [false, false] => return self.resolve_by_hints(hints),
        };
        // Addresses and lists look like thousands too, so only a known number may have them.
        let is_backed = self.proven().is_some()
            || hints.file == Some(only)
            || hints.is_declared && hints.scale == Some(0);
        match self.under(only).has_thousands {
            false => NumberFormat::Decimal(only),
            true if hints.scale.is_some() && is_backed => NumberFormat::Thousands(only),
            true => NumberFormat::NoNumbers,
        }
    }

    /// Decides for values that are numbers under either mark.
    fn resolve_by_hints(&self, hints: &NumberHints) -> NumberFormat {
        let habit = self.in_semicolon_file.then_some(DecimalMark::Comma);
        let Some(seen) =
            [DecimalMark::Point, DecimalMark::Comma].into_iter().find(|&m| self.under(m).has_mark)
        else {
            // Should a value outside the sample have the other mark, it then fails to read.
            let expected = hints.file.or(hints.last_column).or(hints.last_file).or(habit);
            return NumberFormat::Decimal(expected.unwrap_or_default());
        };
        let (fraction, thousands) =
            (NumberFormat::Decimal(seen), NumberFormat::Thousands(seen.other()));
        let is_whole = hints.scale == Some(0);
        let has_three_decimals = hints.scale.is_some_and(|scale| scale >= 3);
        let file_has_switched = hints.file.zip(hints.last_file).is_some_and(|(a, b)| a != b);
        let last_column = hints.last_column.filter(|_| !file_has_switched);
        let expects_other =
            hints.file_is_mixed || [last_column, hints.last_file].contains(&Some(seen.other()));
        match hints.file {
            _ if hints.is_declared && is_whole && self.under(seen).needed_scale > 0 => thousands,
            _ if last_column == Some(seen) => fraction,
            _ if has_three_decimals
                && hints.last_column.is_none()
                && (seen == DecimalMark::Point || hints.is_declared) =>
            {
                fraction
            }
            Some(file) if file == seen => fraction,
            Some(_) => thousands,
            None if hints.is_declared && has_three_decimals => fraction,
            None if hints.is_declared && is_whole && expects_other => thousands,
            None if expects_other => NumberFormat::Ambiguous(seen),
            None if hints.last_file == Some(seen) || habit == Some(seen) => fraction,
            None if seen == DecimalMark::Comma => NumberFormat::Ambiguous(seen),
            None if is_whole && habit.is_some() && !hints.is_declared => {
                NumberFormat::Ambiguous(seen)
            }
            None => fraction,
        }
    }
}
