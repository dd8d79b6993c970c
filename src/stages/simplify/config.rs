//! The configuration of a simplification.

use super::shrinking::estimate_child_flops;
use crate::error::{Result, check_range};
use crate::execution::estimate_flops;
use crate::tuning::RATE_TRIAL_COUNT;
use dsl::Program;
use dsl::transform::prune;
use proxy_tasks::spec::Suite;
use proxy_tasks::training::Task;
use serde::{Deserialize, Serialize};
use std::sync::Arc;

/// The maximum loss of fitness on the proxy tasks, however noisy the measurement.
pub(super) const PROXY_TOLERANCE: f64 = 0.01;
/// The same on the larger tasks.
pub(super) const CONFIRMATION_TOLERANCE: f64 = 0.02;

/// The sizes of a simplification.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct SimplifyConfig {
    /// The number of shared seeds that each change is measured on. With 0, `discover` skips the stage.
    #[serde(rename = "seeds")]
    pub seed_count: usize,
    /// The number of children of the evolution without insertion.
    #[serde(rename = "programs")]
    pub child_count: usize,
    /// The tasks on which the result is confirmed.
    #[serde(rename = "larger")]
    pub confirmation_suite: Suite,
    /// The number of fresh seeds in one round of confirmation.
    #[serde(rename = "larger_seeds")]
    pub confirmation_seed_count: usize,
}

impl Default for SimplifyConfig {
    fn default() -> Self {
        SimplifyConfig {
            seed_count: 8,
            child_count: 400,
            confirmation_suite: Suite::get_builtin("funnel-10x"),
            confirmation_seed_count: 6,
        }
    }
}

impl SimplifyConfig {
    /// Whether `discover` validates its program as the funnel left it.
    pub fn is_skipped(&self) -> bool {
        self.seed_count == 0
    }

    /// Checks that every value is in its range, and that the suite is not held out.
    pub fn check(&self) -> Result<()> {
        self.confirmation_suite.check_selectable()?;
        if !self.is_skipped() {
            check_range("seeds", self.seed_count, 2..=10_000)?;
        }
        check_range("programs", self.child_count, 0..=100_000_000)?;
        check_range("larger_seeds", self.confirmation_seed_count, 2..=10_000)
    }

    /// Estimates the operations of simplifying `program`. The number of changes is not yet known.
    pub fn estimate_flops(
        &self,
        program: &Program,
        tasks: &[Arc<Task>],
        confirmation_tasks: &[Arc<Task>],
    ) -> f64 {
        let proxy_run_count =
            2 * RATE_TRIAL_COUNT + prune(program).call_count() * (3 + 2 * self.seed_count);
        let confirmation_run_count = RATE_TRIAL_COUNT + 4 * self.confirmation_seed_count;
        proxy_run_count as f64 * estimate_flops(program, tasks)
            + self.child_count as f64 * estimate_child_flops(program, tasks)
            + confirmation_run_count as f64 * estimate_flops(program, confirmation_tasks)
    }
}
