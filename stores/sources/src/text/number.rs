//! Parses numbers and booleans as people write them.

const MAX_DIGITS: u32 = 38;

/// Exactly `mantissa / 10^scale`, with as many decimals as were written.
#[derive(Clone, Copy)]
pub(super) struct Number {
    pub mantissa: i128,
    pub scale: u32,
}

impl Number {
    /// `mark` is the decimal point. Unless `declared`, what may be a code is no number: `007`,
    /// `+4930` and `12E3`.
    #[inline]
    pub fn parse(text: &[u8], mark: u8, declared: bool) -> Option<Self> {
        let (negative, digits) = unsigned(text, declared)?;
        let Self { mantissa, scale } =
            Self::short(digits, mark).or_else(|| Self::long(digits, mark, declared))?;
        Some(Self { mantissa: if negative { -mantissa } else { mantissa }, scale })
    }

    /// Parses plain digits that fit 64 bits, which nearly all do.
    #[inline]
    fn short(digits: &[u8], mark: u8) -> Option<Self> {
        if digits.is_empty() || digits.len() > 19 {
            return None;
        }
        let (mut mantissa, mut scale) = (0_u64, 0);
        for (index, &byte) in digits.iter().enumerate() {
            if byte.is_ascii_digit() {
                mantissa = mantissa * 10 + u64::from(byte - b'0');
            } else if byte == mark && scale == 0 && index + 1 < digits.len() {
                scale = digits.len() - index - 1;
            } else {
                return None;
            }
        }
        Some(Self { mantissa: mantissa.into(), scale: scale as u32 })
    }

    fn long(text: &[u8], mark: u8, declared: bool) -> Option<Self> {
        let text = str::from_utf8(text).ok()?;
        let (digits, exponent) = match text.split_once(['e', 'E']) {
            Some((digits, power)) if declared || power.starts_with(['+', '-']) => {
                (digits, power.parse::<i16>().ok()?)
            }
            _ => (text, 0),
        };
        let (whole, decimals) = digits.split_once(char::from(mark)).unwrap_or((digits, ""));
        if !digits.ends_with(|last: char| last.is_ascii_digit()) {
            return None;
        }
        let mantissa = whole.chars().chain(decimals.chars()).try_fold(0_i128, |sum, digit| {
            sum.checked_mul(10)?.checked_add(digit.to_digit(10)?.into())
        })?;
        let scale = i32::try_from(decimals.len()).ok()? - i32::from(exponent);
        let mantissa = mantissa.checked_mul(10_i128.checked_pow(scale.min(0).unsigned_abs())?)?;
        let scale = scale.max(0).unsigned_abs();
        (mantissa < 10_i128.pow(MAX_DIGITS) && scale <= MAX_DIGITS)
            .then_some(Self { mantissa, scale })
    }

    /// The value times `10^scale`, if that is whole.
    #[inline]
    pub fn at_scale(self, scale: u32) -> Option<i128> {
        if scale == self.scale {
            return Some(self.mantissa);
        }
        let factor = 10_i128.checked_pow(scale.abs_diff(self.scale))?;
        if scale > self.scale {
            self.mantissa.checked_mul(factor)
        } else {
            (self.mantissa % factor == 0).then(|| self.mantissa / factor)
        }
    }

    /// The number of digits before the decimal mark.
    pub fn whole_digits(self) -> u32 {
        let digits = self.mantissa.unsigned_abs().checked_ilog10().map_or(0, |log| log + 1);
        digits.saturating_sub(self.scale)
    }
}

/// Parses the commonest number, of up to 16 digits and no leading zero, eight digits at a time.
#[inline]
pub(super) fn parse_digits(text: &[u8]) -> Option<i64> {
    let (first, rest) = match text {
        [b'1'..=b'9', ..] if text.len() <= 16 => text.split_at(text.len() % 8),
        _ => return None,
    };
    let digit =
        |sum: u64, byte: &u8| byte.is_ascii_digit().then(|| sum * 10 + u64::from(byte - b'0'));
    let mut sum = first.iter().try_fold(0, digit)?;
    for eight in rest.as_chunks().0 {
        let digits = u64::from_le_bytes(*eight) ^ 0x3030_3030_3030_3030;
        if (digits | digits.wrapping_add(0x0606_0606_0606_0606)) & 0xF0F0_F0F0_F0F0_F0F0 != 0 {
            return None;
        }
        let pairs = (digits * 10 + (digits >> 8)) & 0x00FF_00FF_00FF_00FF;
        let fours = (pairs * 100 + (pairs >> 16)) & 0x0000_FFFF_0000_FFFF;
        sum = sum * 100_000_000 + (fours & 0xFFFF) * 10_000 + (fours >> 32);
    }
    Some(sum as i64)
}

#[inline]
fn unsigned(text: &[u8], declared: bool) -> Option<(bool, &[u8])> {
    let (negative, digits) = match if declared { text.trim_ascii() } else { text } {
        [b'-', rest @ ..] => (true, rest),
        [b'+', rest @ ..] if declared => (false, rest),
        other => (false, other),
    };
    (declared || !matches!(digits, [b'0', b'0'..=b'9', ..])).then_some((negative, digits))
}

/// Parses a float, and also reads `NaN`, `inf` and exponents.
pub(super) fn parse_float<F: std::str::FromStr>(
    text: &[u8],
    mark: u8,
    declared: bool,
) -> Option<F> {
    let (_, digits) = unsigned(text, declared)?;
    let text = str::from_utf8(if declared { text.trim_ascii() } else { text }).ok()?;
    match mark {
        _ if digits.starts_with(b"+") => None,
        b'.' => text.parse().ok(),
        _ if text.contains('.') => None,
        _ => text.replacen(char::from(mark), ".", 1).parse().ok(),
    }
}

/// Whether `text` is a way to write `float`: its shortest spelling, or its true value rounded to as
/// many digits as `text` has. If not, reading `text` as that float has lost digits.
pub(super) fn spells(text: &[u8], float: impl std::fmt::LowerExp) -> bool {
    let digits = |text: &[u8]| {
        let mantissa = text.iter().take_while(|byte| !byte.eq_ignore_ascii_case(&b'e'));
        let digits: String = mantissa.filter(|b| b.is_ascii_digit()).map(|b| *b as char).collect();
        digits.trim_matches('0').to_owned()
    };
    let written = digits(text);
    written == digits(format!("{float:e}").as_bytes())
        || written == digits(format!("{float:.*e}", written.len().clamp(1, 800) - 1).as_bytes())
}

/// Parses `true` or `false`, in any case.
pub(super) fn parse_boolean(text: &[u8]) -> Option<bool> {
    one_of(text, &["false", "true"])
}

/// Parses a boolean in its short forms too, which alone do not show that a column is boolean.
pub(super) fn parse_flag(text: &[u8]) -> Option<bool> {
    one_of(text, &["false", "true", "f", "t", "0", "1", "no", "yes", "n", "y"])
}

fn one_of(text: &[u8], words: &[&str]) -> Option<bool> {
    words.iter().position(|word| text.eq_ignore_ascii_case(word.as_bytes())).map(|at| at % 2 == 1)
}

/// Whether this is how databases write NULL. In a column of text it is text all the same.
#[inline]
pub(crate) fn is_null_word(text: &[u8]) -> bool {
    text == b"\\N" || text.eq_ignore_ascii_case(b"null")
}
