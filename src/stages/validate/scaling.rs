//! How a candidate's lead changes along a ladder of model sizes.

use super::speedup::{Bound, Speedup};
use crate::statistics::{CONFIDENCE, Interval};
use serde::{Deserialize, Serialize};

/// What happens to the speed-up over the strongest baseline, from the first rung to the last.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Trend {
    /// It is above 1 on the last rung, and higher than on the first.
    Grows,
    /// It is above 1 on the last rung, and not measurably different from that on the first.
    Holds,
    /// It is above 1 on the last rung, and lower than on the first.
    Shrinks,
    /// It is above 1 on an earlier rung. On the last it is measurably lower, and not above 1.
    Vanishes,
    /// It is above 1 on no rung.
    NoLead,
    /// The intervals allow both a lead that holds and one that vanishes.
    Unclear,
}

/// A candidate on one rung.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RungResult {
    /// The task's name.
    #[serde(rename = "task")]
    pub task_name: String,
    /// The baseline against which the candidate does worst on this rung.
    #[serde(rename = "strongest")]
    pub strongest_name: String,
    /// The difference in log loss from that baseline.
    pub difference: Interval,
    /// That baseline's steps over the candidate's. `None` if the horizon is fixed.
    pub speedup: Option<Interval>,
    /// Set if `speedup` is only a bound.
    pub speedup_bound: Option<Bound>,
}

/// One candidate along a ladder.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Scaling {
    /// The candidate's name.
    #[serde(rename = "program")]
    pub program_name: String,
    /// From the smallest model to the largest.
    pub rungs: Vec<RungResult>,
    /// `None` with fewer than two rungs.
    pub trend: Option<Trend>,
}

/// Classifies the speed-ups of all rungs. Each statement needs its 95% interval.
pub(super) fn classify_trend(speedups: &[Speedup]) -> Option<Trend> {
    let [first, .., last] = speedups else {
        return None;
    };
    let is_lower_bound = |speedup: &Speedup| matches!(speedup.bound, None | Some(Bound::AtLeast));
    let is_upper_bound = |speedup: &Speedup| matches!(speedup.bound, None | Some(Bound::AtMost));
    let has_lead =
        |speedup: &Speedup| is_lower_bound(speedup) && speedup.compute_interval().low > 1.0;
    let exceeds = |higher: &Speedup, lower: &Speedup| {
        let difference = higher.log_ratio + lower.log_ratio * -1.0;
        is_lower_bound(higher)
            && is_upper_bound(lower)
            && difference.compute_interval(CONFIDENCE).low > 0.0
    };
    let mut leads = speedups
        .iter()
        .filter(|speedup| has_lead(speedup))
        .peekable();
    Some(if has_lead(last) {
        match (exceeds(last, first), exceeds(first, last)) {
            (true, _) => Trend::Grows,
            (_, true) => Trend::Shrinks,
            _ => Trend::Holds,
        }
    } else if leads.peek().is_none() {
        Trend::NoLead
    } else if leads.any(|lead| exceeds(lead, last)) {
        Trend::Vanishes
    } else {
        Trend::Unclear
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::statistics::Estimate;

    /// A speed-up whose interval is about `ratio` times or over `1 + radius`.
    fn create_speedup((ratio, radius): (f64, f64)) -> Speedup {
        Speedup {
            log_ratio: Estimate::new(ratio.ln(), (radius / 2.0).powi(2), 100.0),
            bound: None,
        }
    }

    #[test]
    fn trend_follows_from_the_intervals() {
        for (rungs, expected) in [
            (&[(1.2, 0.05)][..], None),
            (&[(1.2, 0.05), (1.5, 0.05)], Some(Trend::Grows)),
            (&[(1.0, 0.05), (1.2, 0.05)], Some(Trend::Grows)),
            (
                &[(1.2, 0.05), (1.0, 0.05), (1.22, 0.05)],
                Some(Trend::Holds),
            ),
            (&[(1.5, 0.05), (1.2, 0.05)], Some(Trend::Shrinks)),
            (&[(1.3, 0.05), (1.0, 0.05)], Some(Trend::Vanishes)),
            (
                &[(1.0, 0.05), (1.3, 0.05), (0.8, 0.05)],
                Some(Trend::Vanishes),
            ),
            (&[(1.3, 0.05), (1.2, 0.5)], Some(Trend::Unclear)),
            (&[(1.02, 0.05), (0.7, 0.05)], Some(Trend::NoLead)),
        ] {
            let speedups = Vec::from_iter(rungs.iter().copied().map(create_speedup));
            assert_eq!(classify_trend(&speedups), expected, "{rungs:?}");
        }
    }

    #[test]
    fn lower_bound_on_the_first_rung_cannot_show_growth() {
        let [mut first, last] = [(1.2, 0.05), (1.5, 0.05)].map(create_speedup);
        first.bound = Some(Bound::AtLeast);
        assert_eq!(classify_trend(&[first, last]), Some(Trend::Holds));
    }
}
