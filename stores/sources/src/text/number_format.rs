//! Decides whether the point or the comma is the decimal mark in a column of numbers.
//!
//! `1.050` is a fraction or a thousand. A column is read under both marks at once, and its values
//! usually rule one out. Where they do not, the rest of the file and the last load decide.

use lockstep_plan::{DecimalMark, ReadOptions};
use serde::{Deserialize, Serialize};

use super::formatted::{Formatted, Grouping, Minus, approximate_number};
use super::number::{Number, parse_float};

/// A column's values, read with one decimal mark. The other mark may stand between thousands.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct NumberStats {
    /// Some value is no number.
    pub ruled_out: bool,
    /// Some value is a number only as a float, such as `NaN`.
    pub needs_float: bool,
    has_mark: bool,
    /// The other mark stands between thousands.
    has_thousands: bool,
    /// A bit for each number of marks between thousands that some value has, none included.
    mark_counts: u32,
    pub is_formatted: bool,
    has_plain: bool,
    has_parentheses: bool,
    /// Some value has spaces between thousands or a trailing minus, as phone numbers and codes do.
    pub is_loose: bool,
    /// Some fraction ends in a zero that is not its only digit.
    pub has_padded_fraction: bool,
    /// Not all values have the same number of decimals.
    pub has_other_scales: bool,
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
        self.has_mark |= text.contains(&mark.byte());
        let mut number = Number::parse(text, mark.byte(), false);
        let formatted = number.is_none().then(|| Formatted::parse(text, mark)).flatten();
        let is_first = self.mark_counts == 0;
        self.mark_counts |= 1 << formatted.as_ref().map_or(0, |it| it.marks.min(31));
        if let Some(Formatted { plain, grouping, minus, .. }) = &formatted {
            number = Number::parse(plain, mark.byte(), false);
            self.is_formatted = true;
            self.has_thousands |= *grouping == Some(Grouping::OtherMark);
            self.has_parentheses |= *minus == Some(Minus::Parentheses);
            self.is_loose |= *minus == Some(Minus::Trailing) || *grouping == Some(Grouping::Space);
        } else {
            self.has_plain = true;
        }
        let Some(number) = number else {
            self.needs_float = true;
            self.ruled_out |= parse_float::<f64>(text, mark.byte(), false).is_none();
            return;
        };
        self.has_padded_fraction |= number.scale > 1 && text.ends_with(b"0");
        self.has_other_scales |= !is_first && number.scale != self.written_scale;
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
        let have_values = self.mark_counts != 0 && other.mark_counts != 0;
        self.has_other_scales |= have_values && self.written_scale != other.written_scale;
        self.mark_counts |= other.mark_counts;
        greatest!(ruled_out, needs_float, has_mark, has_thousands, past_64_bits, is_formatted);
        greatest!(has_plain, has_parentheses, is_loose, has_padded_fraction, has_other_scales);
        greatest!(whole_digits, written_scale, needed_scale);
        self.range = (self.range.0.min(other.range.0), self.range.1.max(other.range.1));
    }
}

/// What the settings `decimal` and `thousands` say.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct NumberMarks {
    pub decimal: Option<DecimalMark>,
    /// Whether thousands have marks between them, if a setting says.
    are_grouped: Option<bool>,
}

impl NumberMarks {
    pub fn new(options: &ReadOptions) -> Self {
        let between = options.thousands.map(|it| it.0);
        let implied = DecimalMark::ALL.iter().find(|it| between == Some(Some(it.other().byte())));
        Self {
            decimal: options.decimal.or(implied.copied()),
            are_grouped: between.map(|it| it.is_some()),
        }
    }

    /// The delimiter that values are judged by. A comma speaks against decimal commas, unless a
    /// setting speaks for them.
    pub fn delimiter(self, own: Option<u8>) -> Option<u8> {
        let is_overruled = own == Some(b',') && self.decimal == Some(DecimalMark::Comma);
        if is_overruled { Some(b';') } else { own }
    }
}

/// What is known of a column's decimal mark from outside its own values.
#[derive(Clone, Copy, Debug, Default)]
pub struct NumberHints {
    pub given: NumberMarks,
    /// The file is comma-separated, and yet seems to have decimal commas.
    pub file_has_quoted_fractions: bool,
    /// The last load found spaces between thousands, or a trailing minus, in this column.
    pub was_loose: bool,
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
    in_comma_file: bool,
    /// Some value of a comma-separated file is digits around a comma that parts no thousands.
    pub has_quoted_fraction: bool,
}

impl NumberProfile {
    pub fn under(&self, mark: DecimalMark) -> &NumberStats {
        &self.under[mark as usize]
    }

    /// `delimiter` is that of the value's file, if it is CSV.
    pub fn observe(&mut self, text: &[u8], delimiter: Option<u8>) {
        self.in_semicolon_file |= delimiter == Some(b';');
        self.in_comma_file |= delimiter == Some(b',');
        let has_thousands =
            || Formatted::parse(text, DecimalMark::Point).is_some_and(|it| it.marks > 0);
        if !self.has_point && delimiter != Some(b',') {
            self.has_point = text.contains(&b'.');
            self.has_decimal_comma |=
                text.contains(&b',') && (self.in_semicolon_file || !has_thousands());
        }
        let [point, comma] = &mut self.under;
        if !comma.ruled_out {
            // Other formats than CSV write their own numbers with points.
            let has_points = delimiter.map_or(!text.contains(&b','), |it| it == b',');
            comma.ruled_out = has_points && text.contains(&b'.')
                || delimiter == Some(b',') && text.contains(&b',');
            comma.observe(text, DecimalMark::Comma);
        }
        if !point.ruled_out {
            point.observe(text, DecimalMark::Point);
            self.has_quoted_fraction = point.ruled_out
                && self.in_comma_file
                && approximate_number(text, DecimalMark::Comma).is_some()
                && text.contains(&b',');
        }
    }

    pub fn merge(&mut self, other: &Self) {
        self.in_semicolon_file |= other.in_semicolon_file;
        self.has_decimal_comma |= other.has_decimal_comma;
        self.has_point |= other.has_point;
        self.in_comma_file |= other.in_comma_file;
        self.has_quoted_fraction |= other.has_quoted_fraction;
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
        let format = self.resolve_marks(hints);
        let (NumberFormat::Decimal(mark) | NumberFormat::Thousands(mark)) = format else {
            return format;
        };
        // `(2)`, `12345-` and `555 123 456` may be codes, unless something shows an amount.
        let numbers = self.under(mark);
        let is_amount = numbers.has_mark
            || numbers.has_thousands
            || hints.is_declared
            || hints.was_loose
            || hints.given.are_grouped == Some(true)
            || hints.scale.is_some_and(|scale| scale > 0);
        let is_code = numbers.is_loose
            || numbers.has_parentheses && !numbers.has_plain && hints.scale.is_none();
        if is_code && !is_amount { NumberFormat::NoNumbers } else { format }
    }

    fn resolve_marks(&self, hints: &NumberHints) -> NumberFormat {
        let allows = |mark: DecimalMark| {
            let numbers = self.under(mark);
            !(numbers.ruled_out || numbers.has_thousands && hints.given.are_grouped == Some(false))
        };
        let given = hints.given.decimal.filter(|mark| allows(*mark));
        let only = match (given, [DecimalMark::Point, DecimalMark::Comma].map(allows)) {
            (Some(given), _) => given,
            (_, [false, false]) => return NumberFormat::NoNumbers,
            (_, [true, false]) => DecimalMark::Point,
            (_, [false, true]) => DecimalMark::Comma,
            (_, [true, true]) => return self.resolve_by_hints(hints),
        };
        let numbers = self.under(only);
        if !numbers.has_thousands {
            return NumberFormat::Decimal(only);
        }
        let is_known = given.is_some()
            || numbers.has_mark
            || hints.scale.is_some() && hints.last_column == Some(only)
            || hints.is_declared && hints.scale == Some(0);
        // Addresses and lists look like thousands too, but all of a column's have as many parts.
        let may_be_list = numbers.mark_counts.count_ones() == 1 && hints.scale.is_none();
        let has_millions = numbers.mark_counts >> 2 != 0;
        let is_usual = hints.file == Some(only) || self.in_comma_file && only == DecimalMark::Point;
        match (may_be_list, has_millions) {
            _ if is_known => NumberFormat::Thousands(only),
            (true, true) => NumberFormat::NoNumbers,
            (false, true) => NumberFormat::Thousands(only),
            _ if is_usual && !hints.file_has_quoted_fractions => NumberFormat::Thousands(only),
            _ => NumberFormat::Ambiguous(only.other()),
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
            None if is_whole && last_column == Some(seen.other()) => thousands,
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
