//! Deterministic random number generators.

use rand::SeedableRng;
use rand_xoshiro::Xoshiro256PlusPlus;

/// Creates a generator that depends only on `label` and `keys`, on every platform.
///
/// The label is part of every result that is derived from the generator, so it must never change.
pub fn create_rng(label: &str, keys: &[u64]) -> Xoshiro256PlusPlus {
    let mut hasher = blake3::Hasher::new();
    for key in keys {
        hasher.update(&key.to_le_bytes());
    }
    hasher.update(label.as_bytes());
    Xoshiro256PlusPlus::from_seed(hasher.finalize().into())
}

#[cfg(test)]
mod tests {
    use super::*;
    use rand::Rng;

    #[test]
    fn label_and_keys_select_independent_sequences() {
        let draw = |label, keys: &[u64]| create_rng(label, keys).next_u64();
        assert_eq!(draw("a", &[1, 2]), draw("a", &[1, 2]));
        assert_ne!(draw("a", &[1, 2]), draw("b", &[1, 2]));
        assert_ne!(draw("a", &[1, 2]), draw("a", &[2, 1]));
    }
}
