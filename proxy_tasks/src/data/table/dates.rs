//! Parses dates and times, as seconds since 1970 or since midnight.

use super::notation::Readings;
use crate::data::names::write_lowercase;
use jiff::Timestamp;
use jiff::civil::{self, DateTime, Time};
use jiff::fmt::strtime::BrokenDownTime;
use std::ops::RangeInclusive;

const EPOCH: DateTime = civil::datetime(1970, 1, 1, 0, 0, 0, 0);
const TIME_FORMATS: [&str; 4] = ["%H:%M:%S%.f", "%H:%M", "%I:%M:%S %p", "%I:%M %p"];

/// Parses a date, a date with a time, or a time of day.
pub(super) fn parse_date(text: &str) -> Option<Readings> {
    // The start of the text selects the formats, so that other text is rejected quickly.
    let digit_count = text.bytes().take_while(u8::is_ascii_digit).count();
    let rest = &text[digit_count..];
    let seconds = match (digit_count, rest.as_bytes()) {
        _ if !(4..=48).contains(&text.len()) => None,
        (4, [b'-', ..]) => {
            parse_iso_date(text).or_else(|| parse_with_formats(text, &["%Y-%m-%d", "%Y-%m"]))
        }
        (4, [b'/' | b'.', ..]) => parse_with_formats(text, &["%Y/%m/%d", "%Y.%m.%d"]),
        (1 | 2, [b':', _, _, ..]) => parse_time(text),
        (1 | 2, [b'.', b'0'..=b'9', ..]) if text.len() >= 8 => {
            parse_with_formats(text, &["%d.%m.%Y"])
        }
        (1 | 2, [b'/' | b'-', b'0'..=b'9', ..]) if text.len() >= 6 => {
            return Readings::from_options(
                parse_with_formats(text, &["%m/%d/%Y", "%m-%d-%Y"]),
                parse_with_formats(text, &["%d/%m/%Y", "%d-%m-%Y"]),
            );
        }
        (1 | 2, [b' ' | b'-', ..]) if starts_with_month(&rest[1..]) => {
            parse_with_formats(text, &["%d %B %Y", "%d %b %Y", "%d-%b-%Y"])
        }
        (0, _) if starts_with_month(text) => {
            parse_with_formats(text, &["%B %d, %Y", "%b %d, %Y", "%B %d %Y", "%b %d %Y"])
        }
        _ => None,
    };
    seconds.map(Readings::new)
}

/// Parses the most frequent forms that have only digits and punctuation. It is a fast path for
/// `parse_date`, and may return `None` for any text.
#[inline(always)]
pub(super) fn parse_numeric_date(text: &[u8]) -> Option<Readings> {
    let mut rest = text;
    let first = take_digits(&mut rest, 1..=4)?;
    let is_iso = text.len() - rest.len() == 4;
    let separator = *rest.split_off_first()?;
    let (date, swapped_date) = match separator {
        b'-' if is_iso => {
            let month = take_digits(&mut rest, 2..=2)?;
            rest = rest.strip_prefix(b"-")?;
            let day = take_digits(&mut rest, 2..=2)?;
            if rest.len() > " 00:00:00".len() {
                if !text.last()?.is_ascii_alphanumeric() {
                    return None;
                }
                let text = str::from_utf8(text).ok()?;
                return parse_iso_date(text).map(Readings::new);
            }
            (count_seconds(first, month, day), None)
        }
        b'-' | b'/' | b'.' if text.len() - rest.len() <= 3 => {
            let second = take_digits(&mut rest, 1..=2)?;
            rest = rest.strip_prefix(&[separator])?;
            let year = take_digits(&mut rest, 4..=4)?;
            let day_first = count_seconds(year, second, first);
            match separator {
                b'.' => (day_first, None),
                _ => (count_seconds(year, first, second), Some(day_first)),
            }
        }
        _ => return None,
    };
    let time = match rest {
        [] => 0.0,
        [b' ' | b'T', time @ ..] => parse_numeric_time(time)?,
        _ => return None,
    };
    let add_time = |date: Option<f64>| Some(date? + time);
    Readings::from_options(add_time(date), add_time(swapped_date.unwrap_or(date)))
}

/// Parses `H:MM` or `H:MM:SS`.
#[inline(always)]
fn parse_numeric_time(mut text: &[u8]) -> Option<f64> {
    let hour = take_digits(&mut text, 1..=2)?;
    text = text.strip_prefix(b":")?;
    let minute = take_digits(&mut text, 2..=2)?;
    let mut second = 0;
    if let Some(rest) = text.strip_prefix(b":") {
        text = rest;
        second = take_digits(&mut text, 2..=2)?;
    }
    let is_valid = text.is_empty() && hour < 24 && minute < 60 && second < 60;
    is_valid.then(|| 3600.0 * f64::from(hour) + f64::from(60 * minute + second))
}

/// Removes the leading digits of `text`, and returns their value if their number is in `counts`.
#[inline(always)]
fn take_digits(text: &mut &[u8], counts: RangeInclusive<usize>) -> Option<i16> {
    let mut value = 0i16;
    for count in 0..*counts.end() {
        let [digit @ b'0'..=b'9', rest @ ..] = text else {
            return counts.contains(&count).then_some(value);
        };
        value = 10 * value + i16::from(digit - b'0');
        *text = rest;
    }
    Some(value)
}

/// Returns the seconds from 1970 to a valid date whose year has four significant digits.
#[inline(always)]
fn count_seconds(year: i16, month: i16, day: i16) -> Option<f64> {
    let date = civil::Date::new(year, month as i8, day as i8).ok()?;
    (year >= 1000).then(|| date.duration_since(EPOCH.date()).as_secs() as f64)
}

/// Whether `text` ends in two or four digits.
fn has_year_suffix(text: &str) -> bool {
    matches!(
        text.bytes().rev().take_while(u8::is_ascii_digit).count(),
        2 | 4
    )
}

fn starts_with_month(text: &str) -> bool {
    let prefix = text.as_bytes().get(..3).unwrap_or_default();
    matches!(
        write_lowercase(prefix, &mut [0; 8]),
        b"jan"
            | b"feb"
            | b"mar"
            | b"apr"
            | b"may"
            | b"jun"
            | b"jul"
            | b"aug"
            | b"sep"
            | b"oct"
            | b"nov"
            | b"dec"
    )
}

fn parse_iso_date(text: &str) -> Option<f64> {
    let time = text.get("2000-01-01".len()..)?;
    let duration = if time.contains(['Z', '+', '-']) {
        text.parse::<Timestamp>().ok()?.as_duration()
    } else {
        text.parse::<DateTime>().ok()?.duration_since(EPOCH)
    };
    Some(duration.as_secs_f64())
}

/// Parses a date in the first of `formats` that matches, which a time may follow.
fn parse_with_formats(text: &str, formats: &[&str]) -> Option<f64> {
    formats.iter().find_map(|format| {
        let (fields, length) = BrokenDownTime::parse_prefix(format, text).ok()?;
        let (date_text, time_text) = text.split_at_checked(length)?;
        let (day, is_complete) = match fields.day() {
            Some(day) => (day, !format.ends_with("%Y") || has_year_suffix(date_text)),
            None => (1, text.len() == "2000-01".len()),
        };
        // Two-digit years follow POSIX.
        let year = match fields.year()? {
            _ if !is_complete => return None,
            year @ 0..69 => year + 2000,
            year @ 69..100 => year + 1900,
            year => year,
        };
        let date = civil::Date::new(year, fields.month()?, day).ok()?;
        let time = match time_text
            .trim_start_matches([' ', ',', 'T'])
            .trim_end_matches(" UTC")
        {
            "" => 0.0,
            time_text => parse_time(time_text)?,
        };
        Some(date.duration_since(EPOCH.date()).as_secs_f64() + time)
    })
}

fn parse_time(text: &str) -> Option<f64> {
    let time = TIME_FORMATS
        .iter()
        .find_map(|format| Time::strptime(format, text).ok())?;
    Some(time.duration_since(Time::midnight()).as_secs_f64())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::data::table::cell::{Cell, CellKind};
    use rand::RngExt;
    use rand::seq::IndexedRandom;

    #[test]
    fn parse_numeric_date_matches_cell_parse() {
        let mut rng = crate::rng::create_rng("test", &[]);
        let to_bits =
            |readings: Readings| [readings.primary, readings.alternative].map(f64::to_bits);
        let dates = [
            "2020-02-29",
            "1961-12-30",
            "1/2/2020",
            "13/11/1999",
            "01-02-2020",
            "3.12.2020",
        ];
        let times = [
            "",
            " 1:30",
            " 23:59:59",
            "T12:00:50",
            " 01:02:03.25",
            "T01:02:03+01:00",
        ];
        let mut parsed_count = 0;
        for _ in 0..200_000 {
            let parts = [dates, times].map(|parts| *parts.choose(&mut rng).unwrap());
            let mut text = parts.concat().into_bytes();
            for _ in 0..rng.random_range(0..4) {
                let index = rng.random_range(0..text.len());
                let replacement = b"0001234569-/.: TZ".choose(&mut rng).copied();
                let replacement = replacement.filter(|_| rng.random_bool(0.8));
                text.splice(index..index + rng.random_range(0..2), replacement);
            }
            if let Some(readings) = parse_numeric_date(&text) {
                let text = str::from_utf8(&text).unwrap();
                let cell = Cell::parse(text);
                assert_eq!(
                    (text, CellKind::Date, to_bits(readings)),
                    (cell.text, cell.kind, to_bits(cell.readings))
                );
                parsed_count += 1;
            }
        }
        assert!(parsed_count > 40_000, "{parsed_count}");
    }
}
