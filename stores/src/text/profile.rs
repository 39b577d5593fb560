//! What a column's values have in common, and the narrowest type that follows from it.
//!
//! A type is chosen only if [`convert`](super::convert) accepts every value that was observed.

use arrow::datatypes::DataType::{self, *};
use arrow::datatypes::TimeUnit;
use lockstep_diff::values::common_type;
use serde::{Deserialize, Serialize};

use super::moment::{DateOrder, Moment, SECONDS_PER_DAY};
use super::number::{Number, parse_boolean, parse_flag, parse_float};

/// How one side writes a column's values.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Spelling {
    pub decimal_comma: bool,
    pub date_order: DateOrder,
    /// The user named the type, so `007` is a number.
    pub declared: bool,
    /// The column is known to be boolean, so `t` and `1` are true.
    pub flags: bool,
}

/// A way to read a value, as a bit of [`Profile::ruled_out`].
#[derive(Clone, Copy)]
enum Reading {
    Boolean,
    Flag,
    Exact,
    Float,
    PlainDate,
    DayFirst,
    MonthFirst,
    Pattern,
    Time,
    Json,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Profile {
    ruled_out: u16,
    has_value: bool,
    has_empty_text: bool,
    has_point: bool,
    has_comma: bool,
    /// Some comma cannot be one between thousands, as that of `12,000` can.
    has_decimal_comma: bool,
    whole_digits: u32,
    written_scale: u32,
    /// The scale without trailing zeros.
    needed_scale: u32,
    /// The least and greatest whole part, which stop at the ends of 64 bits.
    range: (i64, i64),
    past_64_bits: bool,
    has_time: bool,
    past_midnight: bool,
    has_zone: bool,
    /// 0, 3, 6 or 9.
    second_digits: u32,
    past_nanosecond_range: bool,
    /// A date that could have its day or its month first.
    ambiguous: Option<String>,
    /// The format marks these values as text, as JSON does its strings.
    quoted: bool,
    /// What separates the fields of its file.
    delimiter: Option<u8>,
}

impl Profile {
    pub fn new(quoted: bool, delimiter: Option<u8>) -> Self {
        Self { quoted, delimiter, ..Self::default() }
    }

    fn allows(&self, reading: Reading) -> bool {
        self.ruled_out & 1 << reading as u16 == 0
    }

    /// Rules out `reading` unless it gives something.
    fn attempt<T>(&mut self, reading: Reading, read: impl FnOnce() -> Option<T>) -> Option<T> {
        let value = self.allows(reading).then(read).flatten();
        self.ruled_out |= u16::from(value.is_none()) << reading as u16;
        value
    }

    pub fn observe(&mut self, text: &[u8], pattern: Option<&DateOrder>) {
        self.has_empty_text |= text.is_empty();
        self.has_value |= !text.is_empty();
        if text.is_empty() || self.ruled_out == (2 << Reading::Json as u16) - 1 {
            return;
        }
        self.attempt(Reading::Boolean, || parse_boolean(text));
        self.attempt(Reading::Flag, || parse_flag(text));
        self.attempt(Reading::Json, || matches!(text[0], b'[' | b'{').then_some(()));

        let comma = self.delimiter != Some(b',') && text.contains(&b',');
        let mark = if comma { b',' } else { b'.' };
        self.has_comma |= comma;
        // Files are separated by semicolons just where the comma is the decimal mark.
        self.has_decimal_comma |=
            comma && (self.delimiter == Some(b';') || !may_be_thousands(text));
        self.has_point |= text.contains(&b'.');
        let exact = self.attempt(Reading::Exact, || Number::parse(text, mark, false));
        match exact {
            Some(number) => self.observe_number(number),
            None => drop(self.attempt(Reading::Float, || parse_float::<f64>(text, mark, false))),
        }

        let plain = self.attempt(Reading::PlainDate, || Moment::parse(text, &DateOrder::Plain));
        let mut read = |reading, order| {
            self.attempt(reading, || plain.or_else(|| Moment::parse(text, order?)))
        };
        let given = read(Reading::Pattern, pattern);
        let day_first = read(Reading::DayFirst, Some(&DateOrder::DayFirst));
        let month_first = read(Reading::MonthFirst, Some(&DateOrder::MonthFirst));
        if day_first.zip(month_first).is_some_and(|(a, b)| a != b) && self.ambiguous.is_none() {
            self.ambiguous = Some(String::from_utf8_lossy(text).into_owned());
        }
        let time = self.attempt(Reading::Time, || Moment::parse_time(text));
        if let Some(moment) = given.or(day_first).or(month_first).or(time) {
            self.observe_moment(moment);
        }
    }

    fn observe_number(&mut self, number: Number) {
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

    fn observe_moment(&mut self, moment: Moment) {
        self.has_time |= moment.has_time;
        self.past_midnight |= moment.seconds % SECONDS_PER_DAY != 0 || moment.nanos != 0;
        self.has_zone |= moment.has_zone;
        while !moment.nanos.is_multiple_of(10_u32.pow(9 - self.second_digits)) {
            self.second_digits += 3;
        }
        self.past_nanosecond_range |= moment.in_units(1_000_000_000).is_none();
    }

    pub fn merge(&mut self, other: &Self) {
        macro_rules! greatest {
            ($($field:ident),*) => { $(self.$field = self.$field.max(other.$field);)* };
        }
        greatest!(has_value, has_empty_text, has_point, has_comma, whole_digits, written_scale);
        greatest!(needed_scale, past_64_bits, has_time, past_midnight, has_zone, second_digits);
        greatest!(past_nanosecond_range, has_decimal_comma, quoted);
        self.ruled_out |= other.ruled_out;
        self.range = (self.range.0.min(other.range.0), self.range.1.max(other.range.1));
        self.ambiguous = self.ambiguous.take().or(other.ambiguous.clone());
    }

    /// `1.234` beside `1,5` may be a thousand, so a column with both marks is no number.
    fn is_number(&self, reading: Reading) -> bool {
        self.allows(reading) && (!self.has_comma || self.has_decimal_comma && !self.has_point)
    }

    /// Its values are numbers only if a comma is a decimal mark, and none shows that it is.
    pub fn comma_is_open(&self) -> bool {
        self.allows(Reading::Exact) && self.has_comma && !self.has_decimal_comma && !self.has_point
    }

    fn is_date(&self) -> bool {
        [Reading::Pattern, Reading::DayFirst, Reading::MonthFirst].iter().any(|r| self.allows(*r))
    }

    /// Its dates need an order of day and month, and no value shows which.
    pub fn date_order_is_open(&self) -> bool {
        let both = self.allows(Reading::DayFirst) && self.allows(Reading::MonthFirst);
        both && !self.allows(Reading::Pattern)
    }

    /// A value that would be misread under the wrong order.
    pub fn ambiguous_date(&self) -> Option<&str> {
        self.ambiguous.as_deref().filter(|_| self.date_order_is_open())
    }

    pub fn spelling(&self, pattern: Option<&DateOrder>, declared: bool) -> Spelling {
        let date_order = match pattern {
            Some(pattern) if self.allows(Reading::Pattern) || !self.is_date() => pattern.clone(),
            _ if self.allows(Reading::PlainDate) => DateOrder::Plain,
            _ if self.allows(Reading::DayFirst) => DateOrder::DayFirst,
            _ if self.allows(Reading::MonthFirst) => DateOrder::MonthFirst,
            _ => DateOrder::Plain,
        };
        Spelling {
            decimal_comma: self.has_decimal_comma && !self.has_point,
            date_order,
            declared,
            flags: declared,
        }
    }

    /// The narrowest type that these values have on their own.
    pub fn own_type(&self) -> DataType {
        if !self.has_value {
            return if self.has_empty_text { Utf8 } else { Null };
        }
        let own = if self.is_date() && self.has_time {
            let unit =
                if self.second_digits > 6 { TimeUnit::Nanosecond } else { TimeUnit::Microsecond };
            Timestamp(unit, self.has_zone.then(|| "UTC".into()))
        } else if self.is_date() {
            Date32
        } else if self.quoted {
            Utf8
        } else if self.allows(Reading::Boolean) {
            Boolean
        } else if self.written_scale == 0 && !self.past_64_bits {
            Int64
        } else {
            let precision = if self.whole_digits + self.written_scale <= 18 { 18 } else { 38 };
            Decimal128(precision, self.written_scale as i8)
        };
        if self.fits(&own) { own } else { Utf8 }
    }

    fn fits(&self, data_type: &DataType) -> bool {
        let exact = self.is_number(Reading::Exact);
        let digits = |unit: &TimeUnit| 3 * *unit as u32;
        match data_type {
            Null => !self.has_value && !self.has_empty_text,
            _ if !self.has_value => true,
            Utf8 | Binary => true,
            Boolean => self.allows(Reading::Flag),
            Float32 | Float64 => self.is_number(Reading::Float),
            Decimal128(precision, scale) | Decimal256(precision, scale) => {
                let whole = i64::from(*precision).min(38) - i64::from(*scale);
                exact
                    && i64::from(self.needed_scale) <= (*scale).into()
                    && i64::from(self.whole_digits) <= whole
            }
            integer if integer.is_integer() => {
                let bits = 8 * integer.primitive_width().unwrap_or(8)
                    - usize::from(integer.is_signed_integer());
                let least = if integer.is_signed_integer() { -(1_i128 << bits) } else { 0 };
                let within = least <= self.range.0.into() && i128::from(self.range.1) < 1 << bits;
                exact && self.needed_scale == 0 && !self.past_64_bits && within
            }
            Date32 => self.is_date() && !self.past_midnight && !self.has_zone,
            Timestamp(unit, zone) => {
                let in_range = *unit != TimeUnit::Nanosecond || !self.past_nanosecond_range;
                self.is_date()
                    && self.second_digits <= digits(unit)
                    && in_range
                    && (zone.is_some() || !self.has_zone)
            }
            Time32(unit) | Time64(unit) => {
                self.allows(Reading::Time) && self.second_digits <= digits(unit)
            }
            other => other.is_nested() && self.allows(Reading::Json),
        }
    }
}

fn may_be_thousands(number: &[u8]) -> bool {
    let digits = number.strip_prefix(b"-").unwrap_or(number);
    matches!(digits, [b'1'..=b'9', .., b',', _, _, _] if digits.len() <= 7)
}

/// The type of a column that is `typed` where its files have types, and text elsewhere.
pub(crate) fn narrowest_type(typed: &DataType, texts: &[&Profile]) -> DataType {
    let all_fit = |data_type: &DataType| texts.iter().all(|text| text.fits(data_type));
    if all_fit(typed) {
        return typed.clone();
    }
    let own = texts.iter().filter(|text| text.has_value).map(|text| text.own_type());
    let mut widened = own.fold(typed.clone(), |a, b| common_type(&a, &b));
    if let (Null, Decimal128(_, scale)) = (typed, &widened) {
        let narrow = Decimal128(18, *scale);
        widened = if *scale <= 18 && all_fit(&narrow) { narrow } else { Decimal128(38, *scale) };
    }
    if all_fit(&widened) { widened } else { Utf8 }
}
