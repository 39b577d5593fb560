//! The date in a file's name, in UTC.

use std::ops::Range;

use chrono::{DateTime, NaiveDate, Utc};
use itertools::Itertools;
use lockstep_plan::{Error, Result};

/// A date such as `01-02-2031` has two readings. Most have one, or the same one twice.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct NameDate {
    day_first: Option<DateTime<Utc>>,
    month_first: Option<DateTime<Utc>>,
}

impl NameDate {
    /// The date that `text` starts with, as in `2031-01-31`, `20310131T0600` or `31.01.2031`, and
    /// its length.
    pub(super) fn leading(text: &str) -> Option<(Self, usize)> {
        const MARKS: &[u8] = b"-_.";
        let read = |counts: [usize; 3]| {
            let mut digits = Digits { text: text.as_bytes(), at: 0 };
            let first = digits.next(counts[0], b"")?;
            Some(([first, digits.next(counts[1], MARKS)?, digits.next(counts[2], MARKS)?], digits))
        };
        let year_first = || {
            let ([year, month, day], rest) = read([4, 2, 2])?;
            rest.on(year, month, day).map(|it| [Some(it); 2])
        };
        let year_last = || {
            let ([first, second, year], rest) = read([2, 2, 4])?;
            // Points put the day first.
            let is_dotted = text.as_bytes()[2] == b'.';
            let (day_first, swapped) = (rest.on(year, second, first), rest.on(year, first, second));
            Some([day_first, day_first.filter(|_| is_dotted).or(swapped)])
        };
        let readings = year_first().or_else(year_last)?;
        let (_, length) = readings.into_iter().flatten().next()?;
        let [day_first, month_first] = readings.map(|it| it.map(|(time, _)| time));
        Some((Self { day_first, month_first }, length))
    }

    /// The first date in a name, and where it stands.
    pub fn find(name: &str) -> Option<(Self, Range<usize>)> {
        let mut starts = name.char_indices().filter(|&(at, it)| {
            it.is_ascii_digit() && !name[..at].ends_with(|before: char| before.is_ascii_digit())
        });
        starts.find_map(|(at, _)| {
            Self::leading(&name[at..]).map(|(date, length)| (date, at..at + length))
        })
    }

    /// The date of `file`, in this order of day and month if it has two readings.
    pub fn settle(self, file: &str, is_day_first: Option<bool>) -> Result<DateTime<Utc>> {
        let readings = [self.day_first, self.month_first].into_iter().flatten().dedup();
        let by_order =
            is_day_first.and_then(|it| if it { self.day_first } else { self.month_first });
        readings.exactly_one().ok().or(by_order).ok_or_else(|| {
            Error::input(format!(
                "{file}: the date in its name may have the day or the month first"
            ))
            .hint(
                "say which, with --date-format '%d/%m/%Y' or '%m/%d/%Y'; if that disagrees with \
                 another file's name, write the names' dates as 2031-01-31",
            )
        })
    }

    /// Whether the day comes first, by a table's `date_format` and by those of its `dates` that have
    /// one reading. It is unknown where they disagree.
    pub fn is_day_first(
        date_format: Option<&str>,
        dates: impl Iterator<Item = Self>,
    ) -> Option<bool> {
        let places = date_format.filter(|it| !it.starts_with("%Y")).and_then(|pattern| {
            let place = |fields: &[&str]| fields.iter().find_map(|field| pattern.find(field));
            place(&["%d", "%-d", "%e"]).zip(place(&["%m", "%-m"]))
        });
        let telling = dates.filter(|it| it.day_first.is_some() != it.month_first.is_some());
        let said = places.map(|(day, month)| day < month);
        telling.map(|it| it.day_first.is_some()).chain(said).all_equal_value().ok()
    }
}

#[derive(Clone, Copy)]
struct Digits<'a> {
    text: &'a [u8],
    at: usize,
}

impl Digits<'_> {
    /// Reads a number of `count` digits, which may follow one of `separators`.
    fn next(&mut self, count: usize, separators: &[u8]) -> Option<u32> {
        let start = self.at + usize::from(separators.contains(self.text.get(self.at)?));
        let digits = self.text.get(start..start + count)?;
        let value =
            digits.iter().try_fold(0, |sum, it| Some(sum * 10 + char::from(*it).to_digit(10)?))?;
        self.at = start + count;
        Some(value)
    }

    fn is_at_end(&self) -> bool {
        !self.text.get(self.at).is_some_and(u8::is_ascii_digit)
    }

    /// That day, at the time that follows if one does, and where it ends.
    fn on(self, year: u32, month: u32, day: u32) -> Option<(DateTime<Utc>, usize)> {
        let date = NaiveDate::from_ymd_opt(year as i32, month, day)
            .filter(|_| (1970..2200).contains(&year))?;
        let mut clock = self;
        let time = (|| {
            let (hour, minute) = (clock.next(2, b"T_- ")?, clock.next(2, b"-_.:")?);
            let time = date.and_hms_opt(hour, minute, clock.next(2, b"-_.:").unwrap_or(0))?;
            clock.at += usize::from(clock.text.get(clock.at) == Some(&b'Z'));
            clock.is_at_end().then_some((time, clock.at))
        })();
        let (time, length) = time.or(self.is_at_end().then(|| (date.into(), self.at)))?;
        Some((time.and_utc(), length))
    }
}
