//! Formats numbers for tables.

use crate::stages::validate::Bound;
use crate::statistics::Interval;
use std::borrow::Borrow;

/// The cell of a value that does not exist.
pub const MISSING: &str = "-";

/// Formats a fitness, where `None` is a divergence.
pub fn format_fitness(fitness: Option<f64>) -> String {
    fitness.map_or("diverged".into(), |fitness| format!("{fitness:.4}"))
}

/// Formats an interval of a difference in fitness.
pub fn format_interval(interval: Option<Interval>) -> String {
    match interval {
        Some(Interval { mean, low, high }) => format!("{mean:+.4} [{low:+.4}, {high:+.4}]"),
        None => MISSING.into(),
    }
}

/// Formats a count with commas between its thousands.
pub fn format_count(count: u64) -> String {
    match count {
        ..1000 => count.to_string(),
        _ => format!("{},{:03}", format_count(count / 1000), count % 1000),
    }
}

/// Joins `items` as in `a, b and c`.
pub fn format_enumeration(items: &[impl Borrow<str>]) -> String {
    match items.split_last() {
        Some((last, others @ [_, ..])) => format!("{} and {}", others.join(", "), last.borrow()),
        _ => items.concat(),
    }
}

/// Formats a loss with at least four significant digits.
pub fn format_loss(loss: f64) -> String {
    if loss == 0.0 {
        return "0".into();
    }
    if !(1e-3..1e6).contains(&loss) {
        return format!("{loss:.3e}");
    }
    let decimal_count = (3.0 - loss.log10().floor()).max(0.0) as usize;
    format!("{loss:.decimal_count$}")
}

/// Formats a difference in log loss as percentages.
pub fn format_difference(Interval { mean, low, high }: Interval) -> String {
    let [mean, low, high] =
        [mean, low, high].map(|log_ratio| format!("{:+.1}%", 100.0 * log_ratio.exp_m1()));
    format!("{mean} [{low}, {high}]")
}

/// Formats a speed-up, which may be a bound, with its interval.
pub fn format_speedup(
    speedup: Option<f64>,
    bound: Option<Bound>,
    interval: Option<Interval>,
) -> String {
    let Some(speedup) = speedup else {
        return MISSING.into();
    };
    let prefix = match bound {
        None => "",
        Some(Bound::AtLeast) => "> ",
        Some(Bound::AtMost) => "< ",
        Some(Bound::Unknown) => return "unknown".into(),
    };
    match interval {
        // The interval of a bound has only one end.
        Some(Interval { low, high, .. }) if low < high => match bound {
            Some(Bound::AtLeast) => format!("{prefix}{speedup:.2}x [{low:.2}, -]"),
            Some(_) => format!("{prefix}{speedup:.2}x [-, {high:.2}]"),
            None => format!("{speedup:.2}x [{low:.2}, {high:.2}]"),
        },
        _ => format!("{prefix}{speedup:.2}x"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn losses_keep_four_significant_digits() {
        assert_eq!(
            [2.30289, 0.012345678, 0.0000123456, 0.0, 1234.56, 2e9].map(format_loss),
            ["2.303", "0.01235", "1.235e-5", "0", "1235", "2.000e9"]
        );
    }
}
