//! Fitness, confidence intervals and seeds. Nothing here trains.

mod estimate;
mod evaluation;
mod interval;
mod seeds;

pub use estimate::Estimate;
pub use evaluation::{Evaluation, Rank, Sample, ScoredProgram, are_saturated, compute_fitness};
pub use interval::{CONFIDENCE, Interval, compute_mean, compute_variance_of_mean, is_within_noise};
pub use seeds::{SeedPurpose, derive_seeds};
