//! What a column's values have in common, and the narrowest type that follows from it.
//!
//! A type is chosen only if [`convert`](super::convert) accepts every value that was observed.

use arrow::datatypes::DataType::{self, *};
use arrow::datatypes::TimeUnit;
use lockstep_diff::values::common_type;
use lockstep_plan::{DecimalMark, NullMarkers};
use serde::{Deserialize, Serialize};

use super::moment::{DateOrder, ParsedTime, SECONDS_PER_DAY};
use super::number::{is_null_word, parse_boolean, parse_flag};
use super::number_format::{NumberFormat, NumberHints, NumberProfile, NumberStats};

/// How one side writes a column's values.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Spelling {
    pub decimal: DecimalMark,
    /// The other mark may stand between thousands.
    pub thousands: bool,
    /// Some numbers have spaces, marks between thousands, or a minus in an unusual place.
    pub formatted: bool,
    pub date_order: DateOrder,
    /// The user named the type, so `007` is a number.
    pub declared: bool,
    /// The column is known to be boolean, so `t` and `1` are true.
    pub flags: bool,
    /// A number that its float would round does not fit.
    pub exact_floats: bool,
    /// A value fits only if it is spelled as Lockstep itself would write it.
    pub canonical: bool,
    /// Texts that stand for NULL in this column alone.
    pub null: NullMarkers,
}

/// A way to read a value, as a bit of [`Profile::ruled_out`].
#[derive(Clone, Copy)]
enum Candidate {
    Boolean,
    Flag,
    PlainDate,
    DayFirst,
    MonthFirst,
    Pattern,
    Time,
    Json,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Profile {
    ruled_out: u16,
    has_value: bool,
    has_empty_text: bool,
    /// Some value is `\N` or `NULL`, which no type but text reads as a value.
    has_null_word: bool,
    numbers: NumberProfile,
    /// [`Profile::resolve`] sets this and `usual_order`.
    format: NumberFormat,
    /// The order of day and month to take where the values allow both.
    usual_order: Option<DateOrder>,
    has_time: bool,
    past_midnight: bool,
    has_zone: bool,
    /// How many digits the fractions of a second need: 0, 3, 6 or 9.
    second_digits: u32,
    past_nanosecond_range: bool,
    /// A date that could have its day or its month first.
    ambiguous: Option<String>,
    /// The format marks these values as text, as JSON does its strings.
    quoted: bool,
    /// The delimiter of the values' file, if it is CSV.
    delimiter: Option<u8>,
}

impl Profile {
    pub fn new(quoted: bool, delimiter: Option<u8>) -> Self {
        Self { quoted, delimiter, ..Self::default() }
    }

    fn allows(&self, candidate: Candidate) -> bool {
        self.ruled_out & 1 << candidate as u16 == 0
    }

    /// Rules out `candidate` unless it gives something.
    fn attempt<T>(&mut self, candidate: Candidate, read: impl FnOnce() -> Option<T>) -> Option<T> {
        let value = self.allows(candidate).then(read).flatten();
        self.ruled_out |= u16::from(value.is_none()) << candidate as u16;
        value
    }

    pub fn observe(&mut self, text: &[u8], pattern: Option<&DateOrder>) {
        self.has_empty_text |= text.is_empty();
        if text.is_empty() || is_null_word(text) {
            self.has_null_word |= !text.is_empty();
            return;
        }
        self.has_value = true;
        self.numbers.observe(text, self.delimiter);
        if self.ruled_out == (2 << Candidate::Json as u16) - 1 {
            return;
        }
        self.attempt(Candidate::Boolean, || parse_boolean(text));
        self.attempt(Candidate::Flag, || parse_flag(text));
        self.attempt(Candidate::Json, || matches!(text[0], b'[' | b'{').then_some(()));

        let plain =
            self.attempt(Candidate::PlainDate, || ParsedTime::parse(text, &DateOrder::Plain));
        let mut read = |candidate, order| {
            self.attempt(candidate, || plain.or_else(|| ParsedTime::parse(text, order?)))
        };
        let given = read(Candidate::Pattern, pattern);
        let day_first = read(Candidate::DayFirst, Some(&DateOrder::DayFirst));
        let month_first = read(Candidate::MonthFirst, Some(&DateOrder::MonthFirst));
        if day_first.zip(month_first).is_some_and(|(a, b)| a != b) && self.ambiguous.is_none() {
            self.ambiguous = Some(String::from_utf8_lossy(text).into_owned());
        }
        let time = self.attempt(Candidate::Time, || ParsedTime::parse_time(text));
        if let Some(moment) = given.or(day_first).or(month_first).or(time) {
            self.observe_moment(moment);
        }
    }

    fn observe_moment(&mut self, moment: ParsedTime) {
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
        greatest!(has_value, has_empty_text, has_time, past_midnight, has_zone, second_digits);
        greatest!(past_nanosecond_range, quoted, has_null_word);
        self.ruled_out |= other.ruled_out;
        self.numbers.merge(&other.numbers);
        self.ambiguous = self.ambiguous.take().or(other.ambiguous.clone());
    }

    /// Decides what the values alone leave open. Types and spellings follow from the result.
    pub fn resolve(&mut self, hints: &NumberHints, usual_order: Option<&DateOrder>) {
        (self.format, self.usual_order) = (self.numbers.resolve(hints), usual_order.cloned());
    }

    pub fn is_quoted(&self) -> bool {
        self.quoted
    }

    pub fn number_format(&self) -> NumberFormat {
        self.format
    }

    /// The decimal mark that the values show beyond doubt.
    pub fn proven_mark(&self) -> Option<DecimalMark> {
        self.numbers.proven()
    }

    /// The decimal mark, if the values have points or commas and are numbers.
    pub fn mark_in_use(&self) -> Option<DecimalMark> {
        self.decimal_mark().filter(|_| self.numbers.has_marks())
    }

    /// Whether some value of a comma-separated file looks like a fraction with a decimal comma.
    pub fn has_quoted_fraction(&self) -> bool {
        self.numbers.has_quoted_fraction
    }

    /// Whether the numbers are written in a way that a code might be too, as `12345-` is.
    pub fn is_loosely_formatted(&self) -> bool {
        self.numbers().is_some_and(|numbers| numbers.is_loose)
    }

    /// The most decimals that a value has, if values such as `1.1` and `1.10` would be one number.
    pub fn scale_of_codes(&self) -> Option<u32> {
        let numbers = self.numbers().filter(|it| it.has_padded_fraction && it.has_other_scales);
        numbers.map(|numbers| numbers.written_scale)
    }

    /// Whether some time has more digits of a second than a warehouse keeps.
    pub fn is_finer_than_microseconds(&self) -> bool {
        self.second_digits > 6 && self.is_date()
    }

    fn decimal_mark(&self) -> Option<DecimalMark> {
        match self.format {
            NumberFormat::Decimal(mark) | NumberFormat::Thousands(mark) => Some(mark),
            NumberFormat::Ambiguous(_) | NumberFormat::NoNumbers => None,
        }
    }

    fn numbers(&self) -> Option<&NumberStats> {
        self.decimal_mark().map(|mark| self.numbers.under(mark))
    }

    fn is_date(&self) -> bool {
        [Candidate::Pattern, Candidate::DayFirst, Candidate::MonthFirst]
            .iter()
            .any(|r| self.allows(*r))
    }

    /// Whether the dates need an order of day and month, and no value shows which.
    pub fn date_order_is_open(&self) -> bool {
        let both = self.allows(Candidate::DayFirst) && self.allows(Candidate::MonthFirst);
        both && !self.allows(Candidate::Pattern) && self.usual_order.is_none()
    }

    /// The order of day and month that some value shows.
    pub fn proven_order(&self) -> Option<DateOrder> {
        match [Candidate::DayFirst, Candidate::MonthFirst].map(|order| self.allows(order)) {
            [true, false] => Some(DateOrder::DayFirst),
            [false, true] => Some(DateOrder::MonthFirst),
            _ => None,
        }
    }

    /// A value that would be misread under the wrong order.
    pub fn ambiguous_date(&self) -> Option<&str> {
        self.ambiguous.as_deref().filter(|_| self.date_order_is_open())
    }

    pub fn spelling(&self, pattern: Option<&DateOrder>, declared: bool) -> Spelling {
        let date_order = match pattern {
            Some(pattern) if self.allows(Candidate::Pattern) || !self.is_date() => pattern.clone(),
            _ if self.allows(Candidate::PlainDate) || !self.is_date() => DateOrder::Plain,
            _ => self.proven_order().or(self.usual_order.clone()).unwrap_or(DateOrder::DayFirst),
        };
        // A declared number may be spelled in ways that rule an undeclared one out, such as `+1,5`.
        let lenient =
            || self.numbers.lone_mark().filter(|_| self.format == NumberFormat::NoNumbers);
        let decimal = self.decimal_mark().or_else(lenient).unwrap_or_default();
        let thousands = matches!(self.format, NumberFormat::Thousands(_));
        Spelling {
            decimal,
            thousands,
            formatted: thousands || self.numbers.under(decimal).is_formatted,
            date_order,
            declared,
            flags: declared,
            ..Spelling::default()
        }
    }

    /// The narrowest type that these values have on their own.
    pub fn own_type(&self) -> DataType {
        if !self.has_value {
            return if self.fits(&Null) { Null } else { Utf8 };
        }
        let own = if self.is_date() && self.has_time {
            let unit =
                if self.second_digits > 6 { TimeUnit::Nanosecond } else { TimeUnit::Microsecond };
            Timestamp(unit, self.has_zone.then(|| "UTC".into()))
        } else if self.is_date() {
            Date32
        } else if self.quoted {
            Utf8
        } else if self.allows(Candidate::Boolean) {
            Boolean
        } else {
            match self.numbers() {
                None => Utf8,
                Some(NumberStats { written_scale: 0, past_64_bits: false, .. }) => Int64,
                Some(&NumberStats { whole_digits, written_scale: scale, .. }) => {
                    Decimal128(if whole_digits + scale <= 18 { 18 } else { 38 }, scale as i8)
                }
            }
        };
        if self.fits(&own) { own } else { Utf8 }
    }

    fn fits(&self, data_type: &DataType) -> bool {
        let exact = self.numbers().filter(|numbers| !numbers.needs_float);
        let digits = |unit: &TimeUnit| 3 * *unit as u32;
        match data_type {
            Null => !(self.has_value || self.has_empty_text || self.quoted && self.has_null_word),
            _ if !self.has_value => true,
            Utf8 | Binary => true,
            Boolean => self.allows(Candidate::Flag),
            Float32 | Float64 => self.numbers().is_some(),
            Decimal128(precision, scale) | Decimal256(precision, scale) => {
                let whole = i64::from(*precision).min(38) - i64::from(*scale);
                exact.is_some_and(|numbers| {
                    i64::from(numbers.needed_scale) <= (*scale).into()
                        && i64::from(numbers.whole_digits) <= whole
                })
            }
            integer if integer.is_integer() => {
                let bits = 8 * integer.primitive_width().unwrap_or(8)
                    - usize::from(integer.is_signed_integer());
                let least = if integer.is_signed_integer() { -(1_i128 << bits) } else { 0 };
                exact.is_some_and(|&NumberStats { range, needed_scale, past_64_bits, .. }| {
                    let within = least <= range.0.into() && i128::from(range.1) < 1 << bits;
                    needed_scale == 0 && !past_64_bits && within
                })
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
                self.allows(Candidate::Time) && self.second_digits <= digits(unit)
            }
            other => other.is_nested() && self.allows(Candidate::Json),
        }
    }
}

/// The type of a column that is `typed` where its files have types, and text elsewhere.
pub fn narrowest_type(typed: &DataType, texts: &[&Profile]) -> DataType {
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
