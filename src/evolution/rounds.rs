//! The sizes that grow during a search. Later gains are smaller, so later rounds are longer and
//! end with more seeds.

use super::config::EvolutionConfig;
use crate::statistics::{SeedPurpose, derive_seeds};

/// Every this many rounds, a round grows by the size of the first, and gets one more seed.
const GROWTH_INTERVAL: u64 = 10;
const MIN_SEED_COUNT: usize = 4;
const MAX_SEED_COUNT: usize = 12;

/// The sizes of one round, and of the reevaluation that ends it.
#[derive(Clone, Copy, Debug)]
pub struct RoundSize {
    /// The number of jobs, on all islands together.
    pub job_count: u64,
    /// The number of each island's children that are reevaluated.
    pub elite_count: usize,
    /// The number of seeds of the reevaluation.
    pub seed_count: usize,
}

/// Returns the size of the round with the zero-based `round_index`, or `None` without rounds.
pub fn compute_round_size(config: &EvolutionConfig, round_index: u64) -> Option<RoundSize> {
    let jobs_per_island =
        config.first_round_size? * (GROWTH_INTERVAL + round_index) / GROWTH_INTERVAL;
    Some(RoundSize {
        job_count: jobs_per_island * config.island_count as u64,
        elite_count: (jobs_per_island / 10)
            .min((2 * jobs_per_island).isqrt())
            .max(1) as usize,
        seed_count: (MIN_SEED_COUNT + (round_index / GROWTH_INTERVAL) as usize).min(MAX_SEED_COUNT),
    })
}

/// Returns the limit on pending jobs. It rises gradually, because a short search would otherwise
/// exceed its time budget while it waits for them at the end.
pub fn compute_max_pending_job_count(config: &EvolutionConfig, applied_job_count: u64) -> usize {
    config
        .max_pending_job_count
        .min(64 * config.island_count + applied_job_count as usize / 8)
}

/// Returns `count` consecutive seeds. The last is the training seed of the round `round_index`.
pub(super) fn derive_round_seeds(
    config: &EvolutionConfig,
    round_index: u64,
    count: usize,
) -> Vec<u64> {
    let end = round_index as usize + MAX_SEED_COUNT;
    derive_seeds(config.seed, SeedPurpose::Evolution, end - count..end)
}
