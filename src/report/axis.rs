//! The axes of a chart, and their ticks.

use plotters::coord::ranged1d::{DefaultFormatting, KeyPointHint, Ranged};
use plotters::coord::types::RangedCoordf64;
use std::ops::Range;

const MAX_TICK_COUNT: usize = 6;

#[derive(Clone, Copy, PartialEq)]
enum Scale {
    Linear,
    /// Linear, with ticks only at integers.
    Count,
    Logarithmic,
}

#[derive(Clone, Copy)]
pub struct Axis {
    pub label: &'static str,
    scale: Scale,
}

impl Axis {
    pub fn linear(label: &'static str) -> Axis {
        Axis {
            label,
            scale: Scale::Linear,
        }
    }

    pub fn count(label: &'static str) -> Axis {
        Axis {
            label,
            scale: Scale::Count,
        }
    }

    pub fn logarithmic(label: &'static str) -> Axis {
        Axis {
            label,
            scale: Scale::Logarithmic,
        }
    }

    pub fn to_coordinate(self, value: f64) -> f64 {
        if self.scale == Scale::Logarithmic {
            value.log10()
        } else {
            value
        }
    }

    pub fn format_tick(self, coordinate: f64) -> String {
        let value = if self.scale == Scale::Logarithmic {
            10f64.powf(coordinate)
        } else {
            coordinate
        };
        match dsl::round_to_significant_digits(value, 6) {
            _ if self.scale != Scale::Logarithmic && value.abs() < 1e-12 => "0".into(),
            rounded if (1e-4..1e7).contains(&rounded.abs()) => rounded.to_string(),
            rounded => format!("{rounded:e}"),
        }
    }

    /// Returns the range of `coordinates` with a margin, or `None` if there are none.
    pub fn fit_range(self, coordinates: &[f64]) -> Option<AxisRange> {
        let low = coordinates.iter().copied().reduce(f64::min)?;
        let high = coordinates.iter().copied().reduce(f64::max)?;
        let padding = if high - low > 1e-9 {
            0.06 * (high - low)
        } else {
            0.5
        };
        let range = low - padding..high + padding;
        let list_even_ticks =
            |range: Range<f64>| RangedCoordf64::from(range).key_points(MAX_TICK_COUNT);
        let ticks = match self.scale {
            Scale::Linear => list_even_ticks(range.clone()),
            Scale::Count if range.end - range.start < MAX_TICK_COUNT as f64 => {
                (range.start.ceil() as i64..=range.end.floor() as i64)
                    .map(|tick| tick as f64)
                    .collect()
            }
            Scale::Count => list_even_ticks(range.clone())
                .into_iter()
                .map(f64::round)
                .collect(),
            Scale::Logarithmic if range.end - range.start < 1.0 => {
                let values = list_even_ticks(10f64.powf(range.start)..10f64.powf(range.end));
                values.into_iter().map(f64::log10).collect()
            }
            Scale::Logarithmic => list_logarithmic_ticks(&range),
        };
        Some(AxisRange { range, ticks })
    }
}

/// Returns the logs of round numbers, for a range of at least one decade.
fn list_logarithmic_ticks(range: &Range<f64>) -> Vec<f64> {
    let mantissas: &[f64] = match range.end - range.start {
        ..2.2 => &[1.0, 2.0, 5.0],
        ..3.2 => &[1.0, 3.0],
        _ => &[1.0],
    };
    let stride = ((range.end - range.start) / MAX_TICK_COUNT as f64).ceil() as usize;
    let exponents = (range.start.floor() as i32..=range.end.floor() as i32).step_by(stride);
    let ticks = exponents.flat_map(|exponent| {
        mantissas
            .iter()
            .map(move |mantissa| f64::from(exponent) + mantissa.log10())
    });
    ticks.filter(|tick| range.contains(tick)).collect()
}

/// The coordinates that an axis shows.
pub struct AxisRange {
    range: Range<f64>,
    ticks: Vec<f64>,
}

impl Ranged for AxisRange {
    type FormatOption = DefaultFormatting;
    type ValueType = f64;

    fn map(&self, value: &f64, limit: (i32, i32)) -> i32 {
        RangedCoordf64::from(self.range()).map(value, limit)
    }

    fn key_points<Hint: KeyPointHint>(&self, hint: Hint) -> Vec<f64> {
        if hint.weight().allow_light_points() {
            Vec::new()
        } else {
            self.ticks.clone()
        }
    }

    fn range(&self) -> Range<f64> {
        self.range.clone()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn format_ticks(axis: Axis, values: [f64; 2]) -> Vec<String> {
        let range = axis
            .fit_range(&values.map(|value| axis.to_coordinate(value)))
            .unwrap();
        range
            .ticks
            .into_iter()
            .map(|tick| axis.format_tick(tick))
            .collect()
    }

    #[test]
    fn ticks_are_integers_for_counts_and_round_on_a_logarithmic_axis() {
        assert_eq!(format_ticks(Axis::count(""), [0.0, 1.0]), ["0", "1"]);
        assert_eq!(format_ticks(Axis::count(""), [9.0, 9.0]), ["9"]);
        assert_eq!(
            format_ticks(Axis::logarithmic(""), [0.1, 10.0]),
            ["0.1", "0.3", "1", "3", "10"]
        );
        for high in 1..200 {
            let ticks = format_ticks(Axis::count(""), [0.0, high.into()]);
            assert!(
                ticks.len() >= 2 && ticks.iter().all(|tick| tick.parse::<u32>().is_ok()),
                "{ticks:?}"
            );
        }
    }
}
