//! Numbers as reports print them: with marks between thousands, and a minus in an unusual place.

use lockstep_plan::DecimalMark;

use super::number::{Number, parse_float};

/// What stands between a number's thousands.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Grouping {
    /// The point or the comma, whichever is not the decimal mark.
    OtherMark,
    Space,
    Apostrophe,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Minus {
    /// `(20.00)`
    Parentheses,
    /// `7.25-`
    Trailing,
}

pub(super) struct Formatted {
    /// The number with nothing but a leading minus, digits and the decimal mark.
    pub plain: Vec<u8>,
    pub grouping: Option<Grouping>,
    /// How many marks stand between its thousands.
    pub marks: u32,
    pub minus: Option<Minus>,
}

impl Formatted {
    /// `None` unless the text is a formatted number, with every mark in its place.
    pub fn parse(original: &[u8], decimal: DecimalMark) -> Option<Self> {
        let (is_negative, minus, text) = match original.trim_ascii() {
            [b'(', inner @ .., b')'] => (true, Some(Minus::Parentheses), inner),
            [b'-', rest @ ..] | [0xe2, 0x88, 0x92, rest @ ..] => (true, None, rest),
            [rest @ .., b'-'] => (true, Some(Minus::Trailing), rest),
            other => (false, None, other),
        };
        let text = str::from_utf8(text).ok().filter(|it| it.starts_with(is_digit))?;
        let (whole, fraction) =
            text.split_at(text.find(char::from(decimal.byte())).unwrap_or(text.len()));
        let between = whole.chars().find(|it| !is_digit(*it));
        let grouping = match between {
            None => None,
            Some(' ' | '\u{a0}' | '\u{202f}') => Some(Grouping::Space),
            Some('\'' | '’') => Some(Grouping::Apostrophe),
            Some(mark) if mark == char::from(decimal.other().byte()) => Some(Grouping::OtherMark),
            Some(_) => return None,
        };
        let groups: Vec<_> = whole.split(|it| Some(it) == between).collect();
        if !fraction.chars().skip(1).all(is_digit) || !are_thousands(&groups, between) {
            return None;
        }
        let sign = if is_negative { "-" } else { "" };
        let plain = [sign, &groups.concat(), fraction].concat().into_bytes();
        let marks = groups.len() as u32 - 1;
        (plain != original).then_some(Self { plain, grouping, marks, minus })
    }
}

fn is_digit(character: char) -> bool {
    character.is_ascii_digit()
}

/// Groups have three digits, or two before the last as India writes them.
fn are_thousands(groups: &[&str], between: Option<char>) -> bool {
    let [first, middle @ .., last] = groups else { return true };
    let have = |digits: usize| first.len() <= digits && middle.iter().all(|it| it.len() == digits);
    groups.iter().all(|group| group.chars().all(is_digit))
        && !first.starts_with('0')
        && last.len() == 3
        && (have(3) || between == Some(',') && have(2))
}

/// The value under this decimal mark, near enough to add up a column.
pub fn approximate_number(text: &[u8], decimal: DecimalMark) -> Option<f64> {
    let formatted = Formatted::parse(text, decimal);
    parse_float(formatted.as_ref().map_or(text, |it| &it.plain), decimal.byte(), true)
}

/// Whether the text is a number under some decimal mark, leading zeros and all.
pub fn is_number(text: &[u8]) -> bool {
    DecimalMark::ALL.iter().any(|&mark| {
        Number::parse(text, mark.byte(), true).is_some() || Formatted::parse(text, mark).is_some()
    })
}
