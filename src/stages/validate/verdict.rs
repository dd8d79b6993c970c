//! The rule by which a program is called better or worse than a baseline.

use crate::statistics::Interval;
use serde::{Deserialize, Serialize};

/// The smallest difference in mean log loss that counts: about 2% of the loss.
pub const MARGIN: f64 = 0.02;
/// A test split with fewer independent predictions supports no verdict, whatever the interval.
pub const MIN_TEST_SIZE: usize = 100;

/// Where the interval of a difference lies, relative to the margin.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    /// Entirely below `-MARGIN`.
    Better,
    /// Entirely above `MARGIN`.
    Worse,
    /// Entirely within `±MARGIN`.
    Equivalent,
    /// None of the others.
    Unclear,
}

pub(super) fn compute_verdict(interval: Interval) -> Verdict {
    if interval.high < -MARGIN {
        Verdict::Better
    } else if interval.low > MARGIN {
        Verdict::Worse
    } else if interval.low >= -MARGIN && interval.high <= MARGIN {
        Verdict::Equivalent
    } else {
        Verdict::Unclear
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn verdict_depends_on_the_whole_interval() {
        for (mean, radius, expected) in [
            (-0.05, 0.029, Verdict::Better),
            (-0.05, 0.031, Verdict::Unclear),
            (0.06, 0.035, Verdict::Worse),
            (0.015, 0.004, Verdict::Equivalent),
            (0.015, 0.006, Verdict::Unclear),
            (0.0, 0.035, Verdict::Unclear),
        ] {
            assert_eq!(
                compute_verdict(Interval::from_radius(mean, radius)),
                expected
            );
        }
    }
}
