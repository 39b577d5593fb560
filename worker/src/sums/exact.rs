//! Sums of floats and of their products, with no rounding until the end.
//!
//! Every finite float is an integer times a power of two, and so are their sums and products.

use std::ops::{Add, Mul, Sub};

use num_bigint::{BigInt, Sign};

/// `mantissa` times two to the power of `exponent`.
#[derive(Clone, Debug, Default)]
pub struct ExactNumber {
    mantissa: BigInt,
    exponent: i32,
}

impl ExactNumber {
    pub fn integer(value: i64) -> Self {
        Self { mantissa: value.into(), exponent: 0 }
    }

    pub fn sign(&self) -> Sign {
        self.mantissa.sign()
    }

    /// The nearest float to the quotient, or `None` if `divisor` is zero.
    pub fn over(&self, divisor: &Self) -> Option<f64> {
        if divisor.sign() == Sign::NoSign {
            return None;
        }
        let (above, below) = (self.mantissa.magnitude(), divisor.mantissa.magnitude());
        // The quotient gets 64 or 65 bits, of which the last says whether anything was left over.
        let shift = 64 + below.bits() as i32 - above.bits() as i32;
        let (above, below) = (above << shift.max(0), below << (-shift).max(0));
        let quotient = &above / &below;
        let bits = u128::try_from(&quotient).ok()? | u128::from(quotient * below != above);
        let size = scaled(bits as f64, self.exponent - divisor.exponent - shift);
        Some(if self.sign() * divisor.sign() == Sign::Minus { -size } else { size })
    }

    fn mantissa_at(&self, exponent: i32) -> BigInt {
        &self.mantissa << (self.exponent - exponent)
    }
}

impl Add for &ExactNumber {
    type Output = ExactNumber;

    fn add(self, other: Self) -> ExactNumber {
        let exponent = self.exponent.min(other.exponent);
        ExactNumber { mantissa: self.mantissa_at(exponent) + other.mantissa_at(exponent), exponent }
    }
}

impl Sub for &ExactNumber {
    type Output = ExactNumber;

    fn sub(self, other: Self) -> ExactNumber {
        let exponent = self.exponent.min(other.exponent);
        ExactNumber { mantissa: self.mantissa_at(exponent) - other.mantissa_at(exponent), exponent }
    }
}

impl Mul for &ExactNumber {
    type Output = ExactNumber;

    fn mul(self, other: Self) -> ExactNumber {
        let exponent = self.exponent + other.exponent;
        ExactNumber { mantissa: &self.mantissa * &other.mantissa, exponent }
    }
}

/// Multiplies by a power of two in two steps, since the power may lie beyond a float's range.
fn scaled(value: f64, exponent: i32) -> f64 {
    let power = |exponent: i32| f64::from_bits(((exponent + 1023) as u64) << 52);
    let exponent = exponent.clamp(-2000, 2000);
    value * power(exponent / 2) * power(exponent - exponent / 2)
}

/// A finite float's mantissa and exponent.
fn parts(value: f64) -> (i128, i32) {
    let (biased, fraction) = ((value.to_bits() >> 52 & 0x7FF) as i32, value.to_bits() << 12 >> 12);
    let whole = fraction | u64::from(biased > 0) << 52;
    let zeros = whole.trailing_zeros() % 64;
    let size = i128::from(whole >> zeros);
    (if value < 0.0 { -size } else { size }, biased.max(1) - 1075 + zeros as i32)
}

/// A running sum. Terms of like size, as most are, stay in 128 bits and need no allocation.
#[derive(Clone, Debug, Default)]
pub struct Sum {
    mantissa: i128,
    exponent: i32,
    rest: Option<Box<Rest>>,
}

#[derive(Clone, Debug, Default)]
struct Rest {
    overflow: ExactNumber,
    /// How many terms are NaN, infinity and minus infinity.
    not_finite: [i64; 3],
}

impl Sum {
    /// `times` is 1 to add the value, and -1 to take it out again.
    pub fn add(&mut self, value: f64, times: i64) {
        if value.is_finite() {
            let (mantissa, exponent) = parts(value);
            self.add_parts(if times < 0 { -mantissa } else { mantissa }, exponent);
        } else {
            let kind = if value.is_nan() { 0 } else { 1 + usize::from(value < 0.0) };
            self.rest.get_or_insert_default().not_finite[kind] += times;
        }
    }

    /// Leaves out a product that is not finite, since the sums of its factors show that.
    pub fn add_product(&mut self, a: f64, b: f64, times: i64) {
        if a.is_finite() && b.is_finite() {
            let (a, b) = (parts(a), parts(b));
            self.add_parts(a.0 * b.0 * i128::from(times), a.1 + b.1);
        }
    }

    fn add_parts(&mut self, mantissa: i128, exponent: i32) {
        if mantissa == 0 {
            return;
        }
        if self.mantissa != 0 {
            let low = self.exponent.min(exponent);
            let at_low = |mantissa: i128, exponent: i32| {
                let shift = exponent.abs_diff(low);
                (shift < mantissa.unsigned_abs().leading_zeros()).then(|| mantissa << shift)
            };
            let both = at_low(self.mantissa, self.exponent).zip(at_low(mantissa, exponent));
            if let Some(sum) = both.and_then(|(a, b)| a.checked_add(b)) {
                (self.mantissa, self.exponent) = (sum, low);
                return;
            }
            self.rest.get_or_insert_default().overflow = self.exact();
        }
        (self.mantissa, self.exponent) = (mantissa, exponent);
    }

    /// The sum of the finite terms.
    pub fn exact(&self) -> ExactNumber {
        let recent = ExactNumber { mantissa: self.mantissa.into(), exponent: self.exponent };
        match &self.rest {
            Some(rest) => &rest.overflow + &recent,
            None => recent,
        }
    }

    pub fn is_finite(&self) -> bool {
        self.rest.as_ref().is_none_or(|rest| rest.not_finite == [0; 3])
    }

    /// The nearest float.
    pub fn rounded(&self) -> f64 {
        match self.rest.as_ref().map(|rest| rest.not_finite) {
            None => scaled(self.mantissa as f64, self.exponent),
            Some([0, 0, 0]) => self.exact().over(&ExactNumber::integer(1)).unwrap_or(f64::NAN),
            Some([0, _, 0]) => f64::INFINITY,
            Some([0, 0, _]) => f64::NEG_INFINITY,
            Some(_) => f64::NAN,
        }
    }

    /// Encodes the sum for another core or worker of this build. It is never stored.
    pub fn encode(&self, bytes: &mut Vec<u8>) {
        bytes.extend(self.mantissa.to_le_bytes());
        bytes.extend(self.exponent.to_le_bytes());
        bytes.push(u8::from(self.rest.is_some()));
        if let Some(Rest { overflow, not_finite }) = self.rest.as_deref() {
            let digits = overflow.mantissa.to_signed_bytes_le();
            bytes.extend(not_finite.iter().flat_map(|count| count.to_le_bytes()));
            bytes.extend(overflow.exponent.to_le_bytes());
            bytes.extend((digits.len() as u32).to_le_bytes());
            bytes.extend(digits);
        }
    }

    /// Adds the encoded sum at the start of `bytes`, and moves past it.
    pub fn merge(&mut self, bytes: &mut &[u8]) -> Option<()> {
        self.add_parts(i128::from_le_bytes(take(bytes)?), i32::from_le_bytes(take(bytes)?));
        if take(bytes)? == [1] {
            let rest = self.rest.get_or_insert_default();
            for count in &mut rest.not_finite {
                *count += i64::from_le_bytes(take(bytes)?);
            }
            let exponent = i32::from_le_bytes(take(bytes)?);
            let length = u32::from_le_bytes(take(bytes)?) as usize;
            let mantissa = BigInt::from_signed_bytes_le(bytes.split_off(..length)?);
            rest.overflow = &rest.overflow + &ExactNumber { mantissa, exponent };
        }
        Some(())
    }
}

pub fn take<const N: usize>(bytes: &mut &[u8]) -> Option<[u8; N]> {
    bytes.split_off(..N)?.try_into().ok()
}
