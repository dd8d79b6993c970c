//! Parses decimal numbers eight digits at a time. It is a fast path for `numbers`, and gives the
//! same readings.

use super::notation::Readings;

/// The number of bytes, from the start of a cell, that the parser may load.
pub(super) const WINDOW_BYTES: usize = 48;
/// `u64` holds every integer with this many digits.
const MAX_DIGIT_COUNT: usize = 19;
const BYTE_ONES: u64 = u64::MAX / 0xff;
const ZEROS: u64 = b'0' as u64 * BYTE_ONES;
const SIGN_BIT: u64 = 1 << 63;

const POWERS_OF_TEN: [u64; MAX_DIGIT_COUNT + 1] = {
    let mut powers = [1; _];
    let mut exponent = 1;
    while exponent < powers.len() {
        powers[exponent] = 10 * powers[exponent - 1];
        exponent += 1;
    }
    powers
};

/// For each power of ten, the 64 leading bits of its reciprocal, rounded down.
const RECIPROCALS: [u64; MAX_DIGIT_COUNT + 1] = {
    let mut reciprocals = [0; _];
    let mut exponent = 0;
    while exponent < reciprocals.len() {
        let power = POWERS_OF_TEN[exponent];
        reciprocals[exponent] = ((u128::MAX >> (64 - power.ilog2())) / power as u128) as u64;
        exponent += 1;
    }
    reciprocals
};

/// The maximum length of a short number, without its sign.
pub(super) const MAX_SHORT_LENGTH: usize = 8;

/// The start of a cell, which `parse` reads without branches, so that a loop over cells is vectorized.
#[derive(Clone, Copy, Default)]
pub(super) struct ShortDecimal {
    /// The 8 bytes after the minus sign, if there is one.
    bytes: u64,
    /// The length without the sign, with the sign in the highest bit.
    signed_length: u64,
}

impl ShortDecimal {
    /// Loads the cell that consists of the first `length` bytes of `window`.
    #[inline(always)]
    pub fn load(window: &[u8; WINDOW_BYTES], length: usize) -> ShortDecimal {
        let sign_length = usize::from(window[0] == b'-');
        ShortDecimal {
            bytes: load_word(&window[sign_length..]),
            signed_length: (length as u64).wrapping_add(sign_length as u64 * (SIGN_BIT - 1)),
        }
    }

    /// Returns the value of each character, with the last in the highest byte, if there are 1 to 8.
    #[inline(always)]
    fn align_digits(self) -> u64 {
        (self.bytes ^ ZEROS) << (self.signed_length.wrapping_neg() % 8 * 8)
    }

    /// Whether the cell is an optional minus sign and 1 to 8 digits.
    #[inline(always)]
    pub fn is_integer(self) -> bool {
        ((self.signed_length & !SIGN_BIT).wrapping_sub(1) < 8)
            & (flag_non_digits(self.align_digits()) == 0)
    }

    /// Returns `parse` of a cell for which `is_integer` is true, with fewer instructions.
    #[inline(always)]
    pub fn parse_integer(self) -> Readings {
        let magnitude = convert_digits(self.align_digits());
        Readings::new(f64::from_bits(
            magnitude.to_bits() | self.signed_length & SIGN_BIT,
        ))
    }

    /// Returns `Readings::NONE` unless the cell is an optional minus sign and up to 8 characters:
    /// digits, and at most one point or comma.
    #[inline(always)]
    pub fn parse(self) -> Readings {
        let length = self.signed_length & !SIGN_BIT;
        let sign = self.signed_length & SIGN_BIT;
        let word = self.align_digits();
        let flags = flag_non_digits(word);
        let is_valid = (length.wrapping_sub(1) < 8)
            & (flags & flags.wrapping_sub(1) == 0)
            & ((length > 1) | (flags == 0));
        let unit = flags >> 7;
        let separator_mask = (flags << 1).wrapping_sub(unit);
        let whole_mask = if flags == 0 { 0 } else { unit.wrapping_sub(1) };
        let merged = (word & whole_mask) << 8 | word & !(whole_mask | separator_mask);
        let digits = f64::from_bits(convert_digits(merged).to_bits() | sign);
        let select_factor = |mask: u64, factor: f64| if flags & mask == 0 { 1.0 } else { factor };
        // Each mask has the bytes for which one bit is set in the number of digits that follow.
        let divisor = select_factor(0x00ff_00ff_00ff_00ff, 1e1)
            * select_factor(0x0000_ffff_0000_ffff, 1e2)
            * select_factor(0x0000_0000_ffff_ffff, 1e4);
        let value = digits / divisor;
        let allows = |separator: u8| {
            is_valid & ((word ^ ZEROS ^ (u64::from(separator) * BYTE_ONES)) & separator_mask == 0)
        };
        // In `12.345` the separator may also be one between thousands.
        let is_ambiguous = (allows(b'.') | allows(b','))
            & (unit == 1 << 32)
            & (length.wrapping_sub(5) < 3)
            & (self.bytes & 0xff != u64::from(b'0'));
        let grouped = if is_ambiguous { digits } else { f64::NAN };
        Readings {
            primary: if allows(b'.') { value } else { grouped },
            alternative: if allows(b',') { value } else { grouped },
        }
    }
}

/// Parses the first `length` bytes of `window`, if they are an optional minus sign and 9 to 20
/// characters: digits, and at most one point or comma. It may return `None` for any text.
#[inline(always)]
pub(super) fn parse_long_decimal(window: &[u8; WINDOW_BYTES], length: usize) -> Option<Readings> {
    let sign_length = usize::from(window[0] == b'-');
    // A lookup avoids an unpredictable branch.
    let sign = [1.0, -1.0][sign_length];
    let text = &window[sign_length..];
    let length = length.wrapping_sub(sign_length);
    if !(MAX_SHORT_LENGTH + 1..=MAX_DIGIT_COUNT + 1).contains(&length) {
        return None;
    }
    let index = flag_non_digits(load_word(text) ^ ZEROS).trailing_zeros() as usize / 8;
    if index == 8 {
        if length > MAX_DIGIT_COUNT {
            return None;
        }
        let digits = append_digits(0, text, length)?;
        return Some(Readings::new(sign * digits as f64));
    }
    let [primary_sign, alternative_sign] = match text[index] {
        b'.' => [sign, f64::NAN],
        b',' => [f64::NAN, sign],
        _ => return None,
    };
    let scale = length - index - 1;
    let whole = combine_digits(load_digits(text, index));
    let value = divide_by_power_of_ten(append_digits(whole, &text[index + 1..], scale)?, scale)?;
    Some(Readings {
        primary: primary_sign * value,
        alternative: alternative_sign * value,
    })
}

#[inline(always)]
fn load_word(text: &[u8]) -> u64 {
    u64::from_le_bytes(*text.first_chunk().expect("the window is long enough"))
}

/// Returns the values of the first `count` characters, at most 8, in the high bytes of a word.
#[inline(always)]
fn load_digits(text: &[u8], count: usize) -> u64 {
    let half_shift = 32 - 4 * count;
    (load_word(text) ^ ZEROS) << half_shift << half_shift
}

/// Returns `combine_digits` as a float. Unlike a cast, the conversion is vectorized with AVX2.
#[inline(always)]
fn convert_digits(word: u64) -> f64 {
    const OFFSET: f64 = (1u64 << 52) as f64;
    f64::from_bits(OFFSET.to_bits() | combine_digits(word)) - OFFSET
}

/// Sets the high bit of each byte that exceeds 9, and possibly of bytes that follow such a byte.
#[inline(always)]
fn flag_non_digits(word: u64) -> u64 {
    (word.wrapping_add(0x76 * BYTE_ONES) | word) & (0x80 * BYTE_ONES)
}

/// Returns the number whose digits are the bytes of `word`, starting with the lowest.
#[inline(always)]
fn combine_digits(word: u64) -> u64 {
    let pairs = word.wrapping_mul(10 << 8 | 1) >> 8 & 0x00ff_00ff_00ff_00ff;
    let quadruples = pairs.wrapping_mul(100 << 16 | 1) >> 16 & 0x0000_ffff_0000_ffff;
    (quadruples & 0xffff) * 10_000 + (quadruples >> 32)
}

/// Appends the first `count` characters of `text` to the digits of `number`, if they are digits.
#[inline(always)]
fn append_digits(mut number: u64, text: &[u8], count: usize) -> Option<u64> {
    let mut flags = 0;
    for start in [0, 8, 16] {
        let word_length = count.saturating_sub(start).min(8);
        let word = load_digits(&text[start..], word_length);
        flags |= flag_non_digits(word);
        number = number
            .wrapping_mul(POWERS_OF_TEN[word_length])
            .wrapping_add(combine_digits(word));
    }
    (flags == 0).then_some(number)
}

/// Returns the nearest `f64` to `number / 10^exponent`, unless the quotient is too close to the
/// midpoint of two to decide. This is the first step of the Eisel-Lemire algorithm.
#[inline(always)]
fn divide_by_power_of_ten(number: u64, exponent: usize) -> Option<f64> {
    if number == 0 {
        return Some(0.0);
    }
    let shift = number.leading_zeros();
    // The exact product is in `product..product + 2`, and has 63 or 64 bits.
    let product = ((u128::from(number << shift) * u128::from(RECIPROCALS[exponent])) >> 64) as u64;
    let lower = product >> 2;
    let rounded = lower as i64 as f64;
    let is_decided = (lower - 1) as i64 as f64 == (lower + 2) as i64 as f64;
    let binary_exponent = 1023 + 2 - shift - POWERS_OF_TEN[exponent].ilog2();
    is_decided.then(|| rounded * f64::from_bits(u64::from(binary_exponent) << 52))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::data::table::numbers::parse_plain_number;
    use rand::RngExt;
    use rand::seq::IndexedRandom;

    #[test]
    fn short_and_long_decimals_match_parse_plain_number() {
        let mut rng = crate::rng::create_rng("test", &[]);
        let to_bits = |readings: Readings| {
            [readings.primary, readings.alternative]
                .map(|value| (!value.is_nan()).then_some(value.to_bits()))
        };
        let mut parsed_count = 0;
        for _ in 0..1_000_000 {
            let digits = [&b"0123456789"[..], b"09", b"05"]
                .choose(&mut rng)
                .copied()
                .unwrap();
            let mut window = std::array::from_fn(|_| *digits.choose(&mut rng).unwrap());
            for max_index in [1, 4, 40] {
                if rng.random() {
                    window[rng.random_range(0..max_index)] =
                        *b"--...,,+e /:\xff".choose(&mut rng).unwrap();
                }
            }
            let length = rng.random_range(0..24);
            let decimal = ShortDecimal::load(&window, length);
            if decimal.is_integer() {
                assert_eq!(to_bits(decimal.parse_integer()), to_bits(decimal.parse()));
            }
            let short = Some(decimal.parse());
            let short = short.filter(|readings| !readings.is_none());
            if let Some(readings) = short.or(parse_long_decimal(&window, length)) {
                let text = str::from_utf8(&window[..length]).unwrap();
                let expected = parse_plain_number(text.as_bytes()).map(to_bits);
                assert_eq!(Some(to_bits(readings)), expected, "{text}");
                parsed_count += 1;
            }
        }
        assert!(parsed_count > 300_000, "{parsed_count}");
    }
}
