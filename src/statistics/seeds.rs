//! Training seeds, in disjoint ranges for different purposes.

use proxy_tasks::rng::create_rng;
use rand::RngExt;
use std::ops::Range;

/// What a seed is used for. The discriminants determine the seeds, so they must never change.
#[derive(Clone, Copy, Debug)]
pub enum SeedPurpose {
    /// Training the children of a search.
    Evolution = 1,
    /// Tuning constants.
    Tuning = 2,
    /// Choosing among the best programs of a search.
    Selection = 3,
    /// Scores that are reported. Nothing is ever selected on these.
    Reporting = 4,
    /// Comparing programs in the funnel.
    Funnel = 5,
    /// Measuring the changes of a simplification.
    Simplification = 6,
    /// Confirming a simplified program on larger tasks.
    Confirmation = 7,
    /// Tuning on the proxy tasks that precedes a comparison.
    Retuning = 8,
}

/// Returns the seeds with `indices` in the sequence for `run_seed` and `purpose`.
///
/// They are far above the seeds that people type, and exact in any JSON reader.
pub fn derive_seeds(run_seed: u64, purpose: SeedPurpose, indices: Range<usize>) -> Vec<u64> {
    let range_start = (purpose as u64) << 48;
    let offset = create_rng("seeds", &[run_seed, range_start]).random_range(0..1u64 << 47);
    indices
        .map(|index| range_start + offset + index as u64)
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn seeds_are_those_of_format_1() {
        assert_eq!(
            derive_seeds(0, SeedPurpose::Reporting, 1..3),
            [1136758373222867, 1136758373222868]
        );
        let purposes = [
            SeedPurpose::Evolution,
            SeedPurpose::Tuning,
            SeedPurpose::Selection,
            SeedPurpose::Reporting,
            SeedPurpose::Funnel,
            SeedPurpose::Simplification,
            SeedPurpose::Confirmation,
        ];
        let range_indices = purposes.map(|purpose| derive_seeds(0, purpose, 0..1)[0] >> 48);
        assert_eq!(range_indices, [1, 2, 3, 4, 5, 6, 7]);
    }
}
