//! Sampling of example indices without replacement.

use rand::RngExt;
use rand_xoshiro::Xoshiro256PlusPlus;

/// Draws examples in epochs, by an incremental Fisher-Yates shuffle.
pub(super) struct Sampler {
    pool: Vec<u32>,
    next_index: usize,
    rng: Xoshiro256PlusPlus,
}

impl Sampler {
    /// Creates a sampler over a random subset of at most `max_count` of `examples`.
    pub fn new(
        examples: impl Iterator<Item = usize>,
        max_count: usize,
        rng: Xoshiro256PlusPlus,
    ) -> Sampler {
        let mut sampler = Sampler {
            pool: examples.map(|example| example as u32).collect(),
            next_index: 0,
            rng,
        };
        if max_count < sampler.pool.len() {
            for _ in 0..max_count {
                sampler.draw_example();
            }
            sampler.pool.truncate(max_count);
        }
        sampler
    }

    #[inline]
    pub fn draw_example(&mut self) -> u32 {
        if self.next_index == self.pool.len() {
            self.next_index = 0;
        }
        let remaining = self.next_index as u32..self.pool.len() as u32;
        let chosen_index = self.rng.random_range(remaining);
        self.pool.swap(self.next_index, chosen_index as usize);
        self.next_index += 1;
        self.pool[self.next_index - 1]
    }

    /// Returns the subset.
    pub fn into_examples(self) -> Vec<u32> {
        self.pool
    }
}
