//! Parsing and checks that the options of several commands share.

use crate::error::{Error, Result, check_range};
use proxy_tasks::error::{format_command, format_option};
use proxy_tasks::require;
use serde::de::Error as _;
use serde::{Deserialize, Deserializer};
use std::ops::RangeInclusive;
use std::time::Duration;

/// An interval needs at least two seeds.
pub(super) const SEED_COUNT_RANGE: RangeInclusive<usize> = 2..=10_000;
pub(super) const TRIAL_COUNT_RANGE: RangeInclusive<usize> = 1..=10_000;

/// Returns the `value` of the option `name`, after checking that it is in `range` if it is given.
pub(super) fn check_option(
    name: &str,
    value: Option<usize>,
    range: RangeInclusive<usize>,
) -> Result<Option<usize>> {
    if let Some(value) = value {
        check_range(&format_option(name), value, range)?;
    }
    Ok(value)
}

/// Checks the options `programs` and `time`, and returns whether either is given.
pub(super) fn check_budget_options(
    program_count: Option<u64>,
    time: Option<Duration>,
) -> Result<bool> {
    require!(
        program_count != Some(0),
        "{} is 0; use 1 or more",
        format_option("programs")
    );
    require!(
        time != Some(Duration::ZERO),
        "{} is 0; use a time above zero",
        format_option("time")
    );
    Ok(program_count.is_some() || time.is_some())
}

/// Parses a number of seconds, or a time with units such as `90s`, `10m` or `8h`.
pub fn parse_duration(text: &str) -> Result<Duration> {
    let duration = match text.parse::<f64>() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
        Err(_) => humantime::parse_duration(text).ok(),
    };
    duration
        .filter(|duration| !duration.is_zero())
        .ok_or_else(|| {
            Error::invalid_input(format!(
                "`{text}` is not a time above zero; write it like 90s, 10m or 8h"
            ))
        })
}

fn deserialize_with_parser<'de, D: Deserializer<'de>, T>(
    deserializer: D,
    parse: fn(&str) -> Result<T>,
) -> std::result::Result<Option<T>, D::Error> {
    let text = Option::<String>::deserialize(deserializer)?;
    text.map(|text| parse(&text).map_err(D::Error::custom))
        .transpose()
}

/// Deserializes the text that [`parse_duration`] takes.
pub(super) fn deserialize_duration<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> std::result::Result<Option<Duration>, D::Error> {
    deserialize_with_parser(deserializer, parse_duration)
}

/// Parses a fraction of the loss, such as `1%` or `0.01`.
pub fn parse_precision(text: &str) -> Result<f64> {
    let (number, divisor) = match text.trim().strip_suffix('%') {
        Some(percentage) => (percentage.trim_end(), 100.0),
        None => (text.trim(), 1.0),
    };
    let value: f64 = number.parse().map_err(|_| {
        Error::invalid_input(format!(
            "`{text}` is not a fraction of the loss; write it like 1%, 0.5% or 0.01"
        ))
    })?;
    Ok(value / divisor)
}

/// Deserializes the text that [`parse_precision`] takes.
pub(super) fn deserialize_precision<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> std::result::Result<Option<f64>, D::Error> {
    deserialize_with_parser(deserializer, parse_precision)
}

/// Returns the error of a command that needs a finite fitness for the program `name`.
pub(super) fn create_divergence_error(name: &str) -> Error {
    Error::invalid_input(format!(
        "{name} diverges on these tasks, also with its step size tuned; {} shows on which tasks, and \
         {} shows the lines that can leave their domain",
        format_command("eval"),
        format_command("inspect")
    ))
}
