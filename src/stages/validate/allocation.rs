//! Decides which programs get further tunings and seeds on which tasks.
//!
//! Each round allocates what narrows the unresolved comparisons most for its cost. A comparison stops
//! at a radius of its interval, beyond `MAX_REFINED_DIFFERENCE`, or at the budget. A verdict stops it
//! only below `MAX_PRIMARY_RADIUS`, which limits the bias of optional stopping. The tests in
//! `simulation` measure that bias.

use super::difference::{TaskDifference, estimate_difference, estimate_example_error};
use super::verdict::{MARGIN, Verdict, compute_verdict};
use crate::statistics::{CONFIDENCE, Estimate, compute_mean};

pub(super) const MAX_TUNING_COUNT: usize = 1000;
// Without a requested precision, the radii at which a comparison stops, with and without a verdict.
const DECIDED_RADIUS: f64 = 0.01;
const UNCLEAR_RADIUS: f64 = 0.005;
/// A primary comparison with a larger radius, 1.5% of the loss, has priority and may exceed the budget.
const MAX_PRIMARY_RADIUS: f64 = 0.0148;
/// Only a comparison with a smaller radius may exceed the budget, so that noisy tasks never do.
const MAX_OVERRUN_RADIUS: f64 = MARGIN;
/// A comparison stops if the test examples alone cause this fraction of its variance, and of the
/// radius at which it would stop.
const MAX_EXAMPLE_ERROR_FRACTION: f64 = 0.8;
/// A narrow interval is trusted once the variance between tunings has these degrees of freedom.
const MIN_DEGREES_OF_FREEDOM: usize = 10;
/// The weight, in degrees of freedom, with which the other tasks predict a task's tuning variance.
const POOLING_WEIGHT: f64 = 2.0;
/// A tuning's variance is predicted to exceed its estimate by this fraction of a seed block's.
const TUNING_VARIANCE_MARGIN: f64 = 0.1;
/// A comparison whose interval lies beyond this difference gets no further tunings or seeds.
const MAX_REFINED_DIFFERENCE: f64 = 3.0 * MARGIN;
/// A test that is repeated in every round is stricter than a verdict.
const SEQUENTIAL_CONFIDENCE: f64 = 0.99;
/// The weight of a comparison whose verdict is certain, relative to one at the margin.
const MIN_WEIGHT: f64 = 0.05;
/// A round costs about this fraction of all earlier rounds.
const ROUND_FRACTION: f64 = 0.2;

/// What is known about one candidate against one baseline.
pub(super) struct ComparisonState {
    pub entry_indices: [usize; 2],
    pub differences: Vec<TaskDifference>,
    /// Whether it is one of the headline's comparisons, to which a precision always applies.
    pub is_headline: bool,
    /// Whether the baseline is Muon or the start of a search, which a discovery must beat.
    pub is_primary: bool,
}

impl ComparisonState {
    fn compute_weight(&self, radius: f64) -> f64 {
        match (self.is_primary, self.is_headline) {
            (true, _) if radius > MAX_PRIMARY_RADIUS => 3.0,
            (true, _) => 1.0,
            (false, true) => 0.3,
            (false, false) => 0.12,
        }
    }
}

/// When to stop.
#[derive(Clone, Copy)]
pub(super) enum StoppingRule {
    /// At this radius of the intervals, in log loss.
    Radius(f64),
    /// At the default radii, or before a limit on the cost.
    Budget(Budget),
}

#[derive(Clone, Copy)]
pub(super) struct Budget {
    /// The limit on the cost of all further rounds.
    pub cost: f64,
    /// The factor by which a primary comparison that is nearly resolved may exceed it.
    pub overrun_factor: f64,
    /// Multiplies the radii at which a comparison stops.
    pub radius_factor: f64,
}

/// The size of one entry's experiment on one task.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct SampleSize {
    pub tuning_count: usize,
    /// The seeds of each tuning, in blocks of its initial number.
    pub block_count: usize,
}

impl SampleSize {
    /// Returns the part that two experiments share.
    pub fn intersect(self, other: SampleSize) -> SampleSize {
        SampleSize {
            tuning_count: self.tuning_count.min(other.tuning_count),
            block_count: self.block_count.min(other.block_count),
        }
    }

    fn union(self, other: SampleSize) -> SampleSize {
        SampleSize {
            tuning_count: self.tuning_count.max(other.tuning_count),
            block_count: self.block_count.max(other.block_count),
        }
    }
}

/// The costs of one entry's experiment on one task.
#[derive(Clone, Copy)]
pub(super) struct SampleCost {
    pub tuning: f64,
    pub seed_block: f64,
}

impl SampleCost {
    pub fn compute_total(self, size: SampleSize) -> f64 {
        size.tuning_count as f64 * (self.tuning + size.block_count as f64 * self.seed_block)
    }
}

/// The variances that one tuning and one block of seeds add to the mean over tasks.
#[derive(Clone, Copy)]
struct TaskVariance {
    tuning: f64,
    seed_block: f64,
}

impl TaskVariance {
    fn compute_total(self, size: SampleSize) -> f64 {
        (self.tuning + self.seed_block / size.block_count as f64) / size.tuning_count as f64
    }
}

/// A comparison stops at the first of these that it reaches.
struct Limits {
    max_radius: f64,
    /// The cost of all further rounds together.
    max_extra_cost: f64,
}

/// A comparison that needs a narrower interval.
struct UnresolvedComparison {
    entry_indices: [usize; 2],
    weight: f64,
    task_variances: Vec<TaskVariance>,
    /// The predicted variance at which the interval would be narrow enough.
    target_variance: f64,
    max_extra_cost: f64,
}

/// A larger size for both entries of a comparison on one task.
struct Increment {
    entry_indices: [usize; 2],
    task_index: usize,
    size: SampleSize,
    cost: f64,
    /// The weighted relative reduction of the variance.
    gain: f64,
}

/// The sizes of all experiments. Each table is indexed by entry, and then by task.
pub(super) struct Allocation {
    pub sizes: Vec<Vec<SampleSize>>,
    costs: Vec<Vec<SampleCost>>,
    max_block_count: usize,
    pub initial_cost: f64,
    extra_cost: f64,
    rule: StoppingRule,
}

impl Allocation {
    pub fn new(
        costs: Vec<Vec<SampleCost>>,
        tuning_count: usize,
        max_block_count: usize,
        rule: StoppingRule,
    ) -> Allocation {
        let size = SampleSize {
            tuning_count,
            block_count: 1,
        };
        Allocation {
            sizes: costs.iter().map(|row| vec![size; row.len()]).collect(),
            initial_cost: costs
                .iter()
                .flatten()
                .map(|cost| cost.compute_total(size))
                .sum(),
            extra_cost: 0.0,
            costs,
            max_block_count,
            rule,
        }
    }

    /// Raises `sizes` for the next round, and returns its cost. That is 0 at the end.
    pub fn plan_round(&mut self, comparisons: &[ComparisonState]) -> f64 {
        match self.add_increments(comparisons, false) {
            0.0 => self.add_increments(comparisons, true),
            cost => cost,
        }
    }

    fn add_increments(&mut self, comparisons: &[ComparisonState], is_budget_used: bool) -> f64 {
        let unresolved: Vec<UnresolvedComparison> = comparisons
            .iter()
            .filter_map(|state| self.assess_comparison(state, is_budget_used))
            .collect();
        let max_round_cost = ROUND_FRACTION * (self.initial_cost + self.extra_cost);
        let mut round_cost = 0.0;
        while round_cost < max_round_cost {
            let increments = unresolved
                .iter()
                .flat_map(|comparison| self.list_increments(comparison));
            let Some(best) =
                increments.max_by(|a, b| (a.gain / a.cost).total_cmp(&(b.gain / b.cost)))
            else {
                break;
            };
            for entry_index in best.entry_indices {
                let size = &mut self.sizes[entry_index][best.task_index];
                *size = size.union(best.size);
            }
            round_cost += best.cost;
            self.extra_cost += best.cost;
        }
        round_cost
    }

    fn get_shared_size(&self, [own, baseline]: [usize; 2], task_index: usize) -> SampleSize {
        self.sizes[own][task_index].intersect(self.sizes[baseline][task_index])
    }

    fn predict_variance(&self, entry_indices: [usize; 2], task_variances: &[TaskVariance]) -> f64 {
        let tasks = task_variances.iter().enumerate();
        tasks
            .map(|(index, task)| task.compute_total(self.get_shared_size(entry_indices, index)))
            .sum()
    }

    fn select_limits(
        &self,
        state: &ComparisonState,
        estimate: Estimate,
        is_budget_used: bool,
    ) -> Limits {
        let Budget {
            cost,
            overrun_factor,
            radius_factor,
        } = match self.rule {
            StoppingRule::Budget(budget) => budget,
            StoppingRule::Radius(max_radius) => {
                return Limits {
                    max_radius,
                    max_extra_cost: f64::INFINITY,
                };
            }
        };
        let radius = estimate.compute_interval(CONFIDENCE).compute_radius();
        let is_unclear =
            |confidence| compute_verdict(estimate.compute_interval(confidence)) == Verdict::Unclear;
        let has_unproven_difference =
            estimate.mean.abs() > MARGIN && is_unclear(SEQUENTIAL_CONFIDENCE);
        let may_overrun = state.is_primary && radius < MAX_OVERRUN_RADIUS && is_budget_used;
        let (max_radius, cost_factor) = if may_overrun && has_unproven_difference {
            (UNCLEAR_RADIUS, overrun_factor)
        } else if may_overrun && radius > MAX_PRIMARY_RADIUS {
            (MAX_PRIMARY_RADIUS, overrun_factor)
        } else if is_unclear(CONFIDENCE) {
            (UNCLEAR_RADIUS * radius_factor, 1.0)
        } else {
            (DECIDED_RADIUS * radius_factor, 1.0)
        };
        Limits {
            max_radius,
            max_extra_cost: cost * cost_factor,
        }
    }

    /// Returns `None` if the comparison needs nothing further.
    fn assess_comparison(
        &self,
        state: &ComparisonState,
        is_budget_used: bool,
    ) -> Option<UnresolvedComparison> {
        let estimate = estimate_difference(&state.differences);
        let radius = estimate.compute_interval(CONFIDENCE).compute_radius();
        let Limits {
            max_radius,
            max_extra_cost,
        } = self.select_limits(state, estimate, is_budget_used);
        let is_required = state.is_headline && matches!(self.rule, StoppingRule::Radius(_));
        let tuning_counts = state
            .differences
            .iter()
            .map(|task| task.by_replicate.len() - 1);
        let degrees_of_freedom: usize = tuning_counts.sum();
        let is_variance_known = degrees_of_freedom >= MIN_DEGREES_OF_FREEDOM;
        // A few tunings that agree by chance understate the variance. An assumed one does not.
        let is_variance_assumed = state
            .differences
            .iter()
            .any(|task| task.by_replicate.len() == 1);
        let is_beyond_threshold = (is_variance_assumed
            || degrees_of_freedom >= MIN_DEGREES_OF_FREEDOM / 2)
            && estimate.mean.abs()
                - estimate
                    .compute_interval(SEQUENTIAL_CONFIDENCE)
                    .compute_radius()
                > MAX_REFINED_DIFFERENCE;
        // No training reduces the error of a small test split.
        let example_error = estimate_example_error(&state.differences);
        let is_limited_by_examples = example_error.compute_interval(CONFIDENCE).high
            > MAX_EXAMPLE_ERROR_FRACTION * max_radius
            && example_error.variance > MAX_EXAMPLE_ERROR_FRACTION * estimate.variance;
        if (radius <= max_radius && is_variance_known)
            || (is_beyond_threshold && !is_required)
            || is_limited_by_examples
            || radius == 0.0
        {
            return None;
        }
        let distance = (estimate.mean.abs() - MARGIN).max(0.0);
        let margin_weight = libm::exp(-0.5 * distance.powi(2) / estimate.variance).max(MIN_WEIGHT);
        let task_variances = self.estimate_task_variances(state);
        let variance = self.predict_variance(state.entry_indices, &task_variances);
        Some(UnresolvedComparison {
            entry_indices: state.entry_indices,
            weight: margin_weight * state.compute_weight(radius),
            task_variances,
            target_variance: if is_variance_known {
                variance * (max_radius / radius).powi(2)
            } else {
                0.0
            },
            max_extra_cost,
        })
    }

    /// A task with few tunings is predicted partly from the others, so that a low estimate does
    /// not exclude it.
    fn estimate_task_variances(&self, state: &ComparisonState) -> Vec<TaskVariance> {
        let scale = (state.differences.len() as f64).powi(-2);
        let estimates = state
            .differences
            .iter()
            .filter(|task| task.by_replicate.len() > 1);
        let pooled = compute_mean(&Vec::from_iter(
            estimates.map(TaskDifference::estimate_tuning_variance),
        ));
        let estimate_task = |(task_index, task): (usize, &TaskDifference)| {
            let size = self.get_shared_size(state.entry_indices, task_index);
            let seed_block =
                task.estimate_over_seeds().variance * (size.tuning_count * size.block_count) as f64;
            let mut tuning = task.estimate_tuning_variance();
            if size.tuning_count > 1 {
                let own_weight = (size.tuning_count - 1) as f64;
                tuning = (tuning * own_weight + pooled * POOLING_WEIGHT)
                    / (own_weight + POOLING_WEIGHT)
                    + TUNING_VARIANCE_MARGIN * seed_block;
            }
            TaskVariance {
                tuning: scale * tuning,
                seed_block: scale * seed_block,
            }
        };
        state
            .differences
            .iter()
            .enumerate()
            .map(estimate_task)
            .collect()
    }

    /// Lists, for each task, one more tuning and one more block of seeds for each tuning.
    fn list_increments(&self, comparison: &UnresolvedComparison) -> Vec<Increment> {
        let entry_indices = comparison.entry_indices;
        let variance = self.predict_variance(entry_indices, &comparison.task_variances);
        let mut increments = Vec::new();
        if variance <= comparison.target_variance {
            return increments;
        }
        for (task_index, task) in comparison.task_variances.iter().enumerate() {
            let shared = self.get_shared_size(entry_indices, task_index);
            let more_tunings = SampleSize {
                tuning_count: shared.tuning_count + 1,
                ..shared
            };
            let more_seeds = SampleSize {
                block_count: shared.block_count + 1,
                ..shared
            };
            for size in [more_tunings, more_seeds] {
                let compute_cost = |entry_index: usize| {
                    let cost = self.costs[entry_index][task_index];
                    let current = self.sizes[entry_index][task_index];
                    cost.compute_total(current.union(size)) - cost.compute_total(current)
                };
                let cost: f64 = entry_indices.into_iter().map(compute_cost).sum();
                let is_within_budget = self.extra_cost + cost <= comparison.max_extra_cost;
                let is_within_limits = (2..=MAX_TUNING_COUNT).contains(&size.tuning_count)
                    && size.block_count <= self.max_block_count;
                let gain = comparison.weight
                    * (task.compute_total(shared) - task.compute_total(size))
                    / variance;
                if is_within_budget && is_within_limits && gain > 0.0 {
                    increments.push(Increment {
                        entry_indices,
                        task_index,
                        size,
                        cost,
                        gain,
                    });
                }
            }
        }
        increments
    }
}
