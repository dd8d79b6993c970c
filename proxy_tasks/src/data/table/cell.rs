//! The contents of one cell of a table.

use super::dates::parse_date;
use super::notation::Readings;
use super::numbers::{parse_formatted_number, parse_numeric_word, parse_plain_number};
use super::placeholders::is_placeholder;
use crate::data::grouping::{GroupKey, create_group_key};

/// From here on, `f64` does not represent every integer.
pub(super) const MAX_EXACT_INTEGER: f64 = (1u64 << f64::MANTISSA_DIGITS) as f64;

/// The meaning of a cell.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) enum CellKind {
    /// An empty cell or a null.
    #[default]
    Missing,
    /// Text such as `NA`. It is missing among numbers, and may be a category among other text.
    Placeholder,
    Number,
    /// A date or a time, in seconds.
    Date,
    Text,
}

impl CellKind {
    /// Returns the kind's bit in a set of kinds.
    #[inline(always)]
    pub fn to_bit(self) -> u8 {
        1 << self as u8
    }
}

/// A cell. Its `text` is empty if the file stores a binary number.
#[derive(Clone, Copy)]
pub(super) struct Cell<'a> {
    pub text: &'a str,
    pub kind: CellKind,
    /// `Readings::NONE` unless the cell is a number or a date.
    pub readings: Readings,
}

impl<'a> Cell<'a> {
    /// Parses `text`, without the whitespace around it.
    pub fn parse(text: &'a str) -> Cell<'a> {
        let text = text.trim();
        let (kind, readings) = if text.is_empty() {
            (CellKind::Missing, Readings::NONE)
        } else if let Some(readings) = parse_plain_number(text.as_bytes()) {
            (CellKind::Number, readings)
        } else if is_placeholder(text) {
            (CellKind::Placeholder, Readings::NONE)
        } else if let Some(readings) = parse_numeric_word(text) {
            (CellKind::Number, readings)
        } else if !text.bytes().any(|byte| byte.is_ascii_digit()) && !text.starts_with(['-', '+']) {
            (CellKind::Text, Readings::NONE)
        } else if let Some(readings) = parse_formatted_number(text) {
            (CellKind::Number, readings)
        } else if let Some(readings) = parse_date(text) {
            (CellKind::Date, readings)
        } else {
            (CellKind::Text, Readings::NONE)
        };
        Cell {
            text,
            kind,
            readings,
        }
    }

    /// Returns the readings of a number or a date.
    #[inline]
    pub fn get_readings(&self) -> Option<Readings> {
        matches!(self.kind, CellKind::Number | CellKind::Date).then_some(self.readings)
    }

    /// Returns the key of the cell as an identifier, unless it is missing.
    pub fn to_group_key(self) -> Option<GroupKey> {
        match self.get_readings().map(|readings| readings.get_any()) {
            Some(number) if self.text.is_empty() || number.abs() < MAX_EXACT_INTEGER => {
                Some(create_number_key(number))
            }
            _ if self.text.is_empty() => None,
            _ if self.text.contains(char::is_uppercase) => {
                Some(create_group_key(self.text.to_lowercase()))
            }
            _ => Some(create_group_key(self.text)),
        }
    }
}

/// Returns the key of `number` as an identifier.
#[inline]
pub(super) fn create_number_key(number: f64) -> GroupKey {
    create_group_key((number + 0.0).to_bits())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::data::table::notation::Notation;

    fn get_readings(text: &str) -> [Option<f64>; 2] {
        let readings = Cell::parse(text).get_readings();
        [Notation::Primary, Notation::Alternative].map(|notation| readings?.get(notation))
    }

    #[test]
    fn numbers_have_a_reading_for_each_valid_decimal_separator() {
        for (text, with_point, with_comma) in [
            ("12", Some(12.0), Some(12.0)),
            (" -1.5e3 ", Some(-1500.0), None),
            ("0.125", Some(0.125), None),
            ("-2.581", Some(-2.581), Some(-2581.0)),
            ("2,581", Some(2581.0), Some(2.581)),
            ("2,58", None, Some(2.58)),
            ("1234.567", Some(1234.567), None),
            ("1.234.567,5", None, Some(1234567.5)),
            ("₹12,34,567", Some(1234567.0), None),
            ("($1,234.50)", Some(-1234.5), None),
            ("1\u{202f}234,5 €", None, Some(1234.5)),
            ("CHF 1'234.5", Some(1234.5), None),
            ("−12.5%", Some(-0.125), None),
            ("0.5-", Some(-0.5), None),
            ("R$ 2,5", None, Some(2.5)),
            ("TRUE", Some(1.0), Some(1.0)),
            ("1 2", None, None),
            ("192.168.1.100", None, None),
            ("1.2.3", None, None),
            ("nan", None, None),
        ] {
            assert_eq!(get_readings(text), [with_point, with_comma], "{text}");
        }
    }

    #[test]
    fn dates_have_a_reading_for_each_valid_order() {
        // 2020-02-03T00:00:00Z and 2020-03-02T00:00:00Z.
        let february_3 = 1_580_688_000.0;
        let march_2 = 1_583_107_200.0;
        for (text, seconds) in [
            ("2020-02-03", 0.0),
            ("2020/2/3", 0.0),
            ("03.02.2020", 0.0),
            ("3 Feb 2020", 0.0),
            ("03-Feb-20", 0.0),
            ("February 3, 2020", 0.0),
            ("2020-02-03 01:00:00.5", 3600.5),
            ("2020-02-03T02:00:00+01:00", 3600.0),
            ("2020-02-03T01:00:00Z", 3600.0),
            ("Feb 3, 2020 1:00 PM", 46800.0),
        ] {
            assert_eq!(
                get_readings(text),
                [Some(february_3 + seconds); 2],
                "{text}"
            );
        }
        assert_eq!(get_readings("2/3/20"), [Some(february_3), Some(march_2)]);
        assert_eq!(
            get_readings("13/02/2020"),
            [None, Some(february_3 + 864_000.0)]
        );
        assert_eq!(get_readings("01:30"), [Some(5400.0); 2]);
        assert_eq!(get_readings("2020-02-30"), [None; 2]);
    }
}
