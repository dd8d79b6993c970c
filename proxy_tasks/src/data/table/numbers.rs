//! Parses numbers as programs and spreadsheets write them.

use super::notation::Readings;
use crate::data::names::write_lowercase;

/// A longer cell is not a formatted number.
const MAX_LENGTH: usize = 64;
/// A currency code has the most letters.
const MAX_LETTER_COUNT: usize = 3;
const CURRENCY_CODES: [&str; 22] = [
    "USD", "EUR", "GBP", "INR", "JPY", "CHF", "CNY", "CAD", "AUD", "BRL", "SEK", "NOK", "DKK",
    "PLN", "US$", "R$", "A$", "C$", "Rs.", "Rs", "kr", "zł",
];

/// Parses a number in the syntax of programming languages, with a point or a comma.
pub(super) fn parse_plain_number(bytes: &[u8]) -> Option<Readings> {
    if !matches!(bytes.first()?, b'0'..=b'9' | b'-' | b'+' | b'.' | b',') {
        return None;
    }
    let Some(index) = bytes.iter().position(|byte| matches!(byte, b'.' | b',')) else {
        return parse_float(bytes).map(Readings::new);
    };
    let has_comma = bytes[index] == b',';
    let value = if has_comma {
        let mut buffer = [0; MAX_LENGTH];
        let copy = buffer.get_mut(..bytes.len())?;
        copy.copy_from_slice(bytes);
        copy[index] = b'.';
        parse_float(copy)?
    } else {
        parse_float(bytes)?
    };
    // In `12.345` the separator may also be one between thousands.
    let is_ambiguous = index + 4 == bytes.len() && {
        let sign_length = usize::from(matches!(bytes[0], b'-' | b'+'));
        is_leading_group(&bytes[sign_length..index])
            && bytes[index + 1..].iter().all(u8::is_ascii_digit)
    };
    let grouped = if is_ambiguous {
        (1000.0 * value).round()
    } else {
        f64::NAN
    };
    Some(if has_comma {
        Readings {
            primary: grouped,
            alternative: value,
        }
    } else {
        Readings {
            primary: value,
            alternative: grouped,
        }
    })
}

#[inline(always)]
fn parse_float(bytes: &[u8]) -> Option<f64> {
    fast_float2::parse(bytes)
        .ok()
        .filter(|value: &f64| !value.is_nan())
}

/// Parses a Boolean or an infinity.
#[inline]
pub(super) fn parse_numeric_word(text: &str) -> Option<Readings> {
    let value = match write_lowercase(text.as_bytes(), &mut [0; 8]) {
        b"false" => 0.0,
        b"true" => 1.0,
        b"inf" | b"infinity" => f64::INFINITY,
        _ => return None,
    };
    Some(Readings::new(value))
}

/// Parses a number that may have separators, a currency, a percent sign or parentheses.
pub(super) fn parse_formatted_number(text: &str) -> Option<Readings> {
    if let Some(readings) = parse_plain_number(text.as_bytes()) {
        return Some(readings);
    }
    let letter_count = text.bytes().filter(u8::is_ascii_alphabetic).count();
    if text.len() > MAX_LENGTH || letter_count > MAX_LETTER_COUNT {
        return None;
    }
    // Accounts write a negative number in parentheses, or with the minus sign last.
    let parenthesized = text
        .strip_prefix('(')
        .and_then(|text| text.strip_suffix(')'));
    let negated = parenthesized.or_else(|| text.strip_suffix('-'));
    let sign = if negated.is_some() { -1.0 } else { 1.0 };
    let text = negated.unwrap_or(text);
    let divisor = if text.ends_with('%') { 100.0 } else { 1.0 };
    let digits = remove_symbols(text.strip_suffix('%').unwrap_or(text))?;
    let parse =
        |decimal, grouping| Some(sign * parse_grouped(&digits, decimal, grouping)? / divisor);
    Readings::from_options(parse('.', ','), parse(',', '.'))
}

/// Removes a currency, and the spaces or apostrophes between thousands. Fails on other text.
fn remove_symbols(text: &str) -> Option<String> {
    let is_letter = |character: char| character.is_alphabetic();
    let prefix = text
        .split(|character: char| character.is_ascii_digit() || " +-".contains(character))
        .next()?;
    let suffix = &text[text.trim_end_matches(is_letter).len()..];
    let text =
        match [prefix, suffix].map(|affix| affix.len() > 1 && CURRENCY_CODES.contains(&affix)) {
            [true, _] => &text[prefix.len()..],
            [_, true] => &text[..text.len() - suffix.len()],
            _ => text,
        };
    let mut digits = String::new();
    for (index, character) in text.char_indices() {
        match character {
            '0'..='9' | '.' | ',' | '+' | '-' => digits.push(character),
            'e' | 'E' if !digits.is_empty() => digits.push(character),
            '−' => digits.push('-'),
            '$' | '¢'..='¥' | '֏' | '฿' | '\u{20a0}'..='\u{20cf}' | '￡' | '￥' => {}
            _ if character.is_whitespace() || matches!(character, '\'' | '’') => {
                let following = text[index + character.len_utf8()..].bytes();
                let digit_count = following.take_while(u8::is_ascii_digit).count();
                let follows_digit = digits.ends_with(|last: char| last.is_ascii_digit());
                if follows_digit && !matches!(digit_count, 0 | 3) {
                    return None;
                }
            }
            _ => return None,
        }
    }
    Some(digits)
}

/// Parses `text` with the given decimal and thousands separators.
fn parse_grouped(text: &str, decimal: char, grouping: char) -> Option<f64> {
    let (whole, fraction) = text.split_once(decimal).unwrap_or((text, ""));
    if let Some((leading, rest)) = whole.trim_start_matches(['-', '+']).split_once(grouping) {
        let mut lengths = rest.rsplit(grouping).map(str::len);
        // The Indian system has groups of two digits before the last group.
        let is_valid = is_leading_group(leading.as_bytes())
            && lengths.next() == Some(3)
            && lengths.all(|length| length == 3 || length == 2 && grouping == ',');
        if !is_valid {
            return None;
        }
    }
    let mut plain = whole.replace(grouping, "");
    if text.contains(decimal) {
        plain.extend([".", fraction]);
    }
    parse_float(plain.as_bytes())
}

fn is_leading_group(digits: &[u8]) -> bool {
    matches!(digits, [b'1'..=b'9', ..]) && digits.len() <= 3
}

/// Whether `text` is a number followed by a short unit, such as `12.5 kg`.
pub(super) fn has_unit_suffix(text: &str) -> bool {
    let number = text.trim_end_matches(|character: char| {
        character.is_alphabetic() || matches!(character, '°' | '/' | '²' | '³')
    });
    (1..=6).contains(&(text.len() - number.len()))
        && parse_formatted_number(number.trim_end()).is_some()
}
