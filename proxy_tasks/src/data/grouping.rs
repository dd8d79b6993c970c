//! Finds the examples that must stay in one split: copies, and those that share an identifier.

use super::rows::get_row;
use ndarray::Array2;
use rand::RngExt;
use rustc_hash::{FxBuildHasher, FxHashMap};
use std::hash::{BuildHasher, Hash};
use std::num::NonZeroU64;
use std::ops::Range;

/// Examples with equal features are independent if chance alone would produce this many of them,
/// or `MIN_CHANCE_FRACTION` of all examples.
const MIN_CHANCE_COUNT: f64 = 20.0;
const MIN_CHANCE_FRACTION: f64 = 1.0 / 32.0;
/// With this many distinct rows, a common factor of their multiplicities is not a coincidence.
const MIN_REPLICATED_ROW_COUNT: usize = 20;
/// The number of examples from which the frequencies of feature values are estimated.
const FREQUENCY_SAMPLE_SIZE: usize = 10_000;

/// The hash of an identifier's value.
pub(super) type GroupKey = NonZeroU64;

/// Returns the key for an identifier's `value`. A collision only merges two groups.
pub(super) fn create_group_key(value: impl Hash) -> GroupKey {
    GroupKey::new(FxBuildHasher.hash_one(value)).unwrap_or(GroupKey::MIN)
}

/// A column whose equal values keep examples in one split.
pub(super) struct GroupKeys {
    pub name: String,
    /// Whether the `group` option names the column. Otherwise it was detected.
    pub is_explicit: bool,
    /// A value that occurs more often than this is a category, and links no examples.
    pub max_group_size: usize,
    /// The key of each example, unless its value is missing.
    pub keys: Vec<Option<GroupKey>>,
}

/// A partition of the examples into groups, as a union-find forest.
pub(super) struct Groups {
    /// The parent of each example, which is never greater than its own index.
    parents: Vec<u32>,
    /// The number of examples that are copies of an earlier one.
    pub copy_count: usize,
    /// The number of examples that are equal to others by chance.
    pub chance_equal_count: usize,
    /// The columns that link at least two examples, without their keys.
    pub linking_columns: Vec<GroupKeys>,
}

impl Groups {
    /// Creates a group for each example.
    pub fn new(example_count: usize) -> Groups {
        Groups {
            parents: (0..example_count as u32).collect(),
            copy_count: 0,
            chance_equal_count: 0,
            linking_columns: Vec::new(),
        }
    }

    fn find_root(&mut self, mut example: usize) -> usize {
        while self.parents[example] as usize != example {
            self.parents[example] = self.parents[self.parents[example] as usize];
            example = self.parents[example] as usize;
        }
        example
    }

    fn link_examples(&mut self, entries: &[HashedExample]) {
        for entry in &entries[1..] {
            let first_root = self.find_root(entries[0].get_index());
            let root = self.find_root(entry.get_index());
            self.parents[root.max(first_root)] = root.min(first_root) as u32;
        }
    }

    fn link_copies(&mut self, entries: &[HashedExample]) {
        self.copy_count += entries.len() - 1;
        self.link_examples(entries);
    }

    /// Links the examples for which `get_bytes` returns equal bytes.
    pub fn link_equal_bytes<'a>(&mut self, get_bytes: impl Fn(usize) -> &'a [u8]) {
        let sorted = SortedExamples::new(self.parents.len(), get_bytes);
        sorted.iter_runs().for_each(|run| self.link_copies(run));
    }

    /// Links the examples that have equal `inputs`, whatever their targets. The exception is a
    /// combination of discrete features that independent examples would often share.
    pub fn link_equal_inputs(&mut self, inputs: &Array2<f32>, targets: &Array2<f64>) {
        let example_count = inputs.nrows() as f64;
        let sorted = SortedExamples::new(inputs.nrows(), |index| {
            bytemuck::cast_slice(get_row(inputs, index))
        });
        let min_chance_count = MIN_CHANCE_COUNT.min(MIN_CHANCE_FRACTION * example_count);
        let mut candidates = Vec::new();
        for run in sorted.iter_runs().filter(|run| run.len() > 1) {
            // A much shorter run is very unlikely to have an expected length above the minimum.
            if 4.0 * run.len() as f64 >= min_chance_count {
                candidates.push(ChanceCandidate {
                    run,
                    expected_count: example_count,
                });
            } else {
                self.link_copies(run);
            }
        }
        let has_unique_inputs = sorted.entries.len() < inputs.nrows();
        if !candidates.is_empty()
            && (has_unique_inputs || !is_replicated(sorted.iter_runs(), targets))
        {
            let sample = sample_rows(inputs);
            let mut next_column = 0;
            while next_column < inputs.ncols() && !candidates.is_empty() {
                let columns = find_variable_columns(&sample, next_column);
                next_column = columns.end;
                update_expected_counts(&mut candidates, inputs, &sample, columns);
                for rare in candidates
                    .extract_if(.., |candidate| candidate.expected_count < min_chance_count)
                {
                    self.link_copies(rare.run);
                }
            }
            self.chance_equal_count = candidates.drain(..).map(|common| common.run.len()).sum();
        }
        candidates
            .iter()
            .for_each(|candidate| self.link_copies(candidate.run));
    }

    /// Links the examples that have equal keys in `column`.
    pub fn link_equal_keys(&mut self, mut column: GroupKeys) {
        let keys = std::mem::take(&mut column.keys);
        let sorted = SortedExamples::new(keys.len(), |index| bytemuck::bytes_of(&keys[index]));
        let mut has_links = false;
        for run in sorted.iter_runs() {
            if (2..=column.max_group_size).contains(&run.len())
                && keys[run[0].get_index()].is_some()
            {
                self.link_examples(run);
                has_links = true;
            }
        }
        if has_links {
            self.linking_columns.push(column);
        }
    }

    /// Removes the forest, and returns each example's group index, in order of first appearance.
    pub fn take_group_indices(&mut self) -> Vec<u32> {
        let mut indices = std::mem::take(&mut self.parents);
        let mut group_count = 0;
        for example in 0..indices.len() {
            let parent = indices[example] as usize;
            if parent == example {
                indices[example] = group_count;
                group_count += 1;
            } else {
                indices[example] = indices[parent];
            }
        }
        indices
    }
}

#[derive(Clone, Copy)]
struct HashedExample {
    hash: u32,
    index: u32,
}

impl HashedExample {
    fn get_index(&self) -> usize {
        self.index as usize
    }
}

/// The examples in an order in which those with equal bytes are adjacent. Most examples whose bytes
/// are unique are omitted.
struct SortedExamples<F> {
    entries: Vec<HashedExample>,
    get_bytes: F,
}

impl<'a, F: Fn(usize) -> &'a [u8]> SortedExamples<F> {
    fn new(example_count: usize, get_bytes: F) -> Self {
        let hash_example = |index: usize| HashedExample {
            hash: hash_center(get_bytes(index)),
            index: index as u32,
        };
        let mut entries: Vec<_> = (0..example_count).map(hash_example).collect();
        remove_unique_hashes(&mut entries);
        entries.sort_unstable_by_key(|entry| entry.hash);
        for collisions in entries.chunk_by_mut(|first, second| first.hash == second.hash) {
            collisions.sort_unstable_by_key(|entry| get_bytes(entry.get_index()));
        }
        SortedExamples { entries, get_bytes }
    }

    /// Returns each run of examples with equal bytes.
    fn iter_runs(&self) -> impl Iterator<Item = &[HashedExample]> {
        self.entries.chunk_by(|first, second| {
            first.hash == second.hash
                && (self.get_bytes)(first.get_index()) == (self.get_bytes)(second.get_index())
        })
    }
}

/// Removes most of the entries whose hash occurs once, which is faster than sorting them.
fn remove_unique_hashes(entries: &mut Vec<HashedExample>) {
    // Two bits for each of four buckets per entry: whether it has one entry, and whether it has more.
    let mut buckets = vec![0u8; entries.len()];
    let byte_count = buckets.len() as u64;
    let locate = |entry: &HashedExample| {
        let index = (u64::from(entry.hash) * byte_count) >> u32::BITS;
        (index as usize, 1u8 << (entry.hash % 4))
    };
    for (index, bit) in entries.iter().map(locate) {
        buckets[index] |= (buckets[index] & bit) << 4 | bit;
    }
    let mut kept_count = 0;
    for entry_index in 0..entries.len() {
        // The write is unconditional, because a branch would be unpredictable.
        let (index, bit) = locate(&entries[entry_index]);
        entries[kept_count] = entries[entry_index];
        kept_count += usize::from(buckets[index] >> 4 & bit != 0);
    }
    entries.truncate(kept_count);
}

/// Hashes the center of a long row, where images differ most. Collisions are resolved by sorting.
fn hash_center(bytes: &[u8]) -> u32 {
    const MAX_HASHED_BYTES: usize = 512;
    let margin = bytes.len().saturating_sub(MAX_HASHED_BYTES) / 2;
    FxBuildHasher.hash_one(&bytes[margin..bytes.len() - margin]) as u32
}

/// Examples with equal inputs that may be independent.
struct ChanceCandidate<'a> {
    run: &'a [HashedExample],
    /// How many examples would match them on the variables seen so far, if those were independent.
    expected_count: f64,
}

/// Whether the whole data set was repeated: the multiplicities of all rows have a common factor.
fn is_replicated<'a>(
    runs: impl Iterator<Item = &'a [HashedExample]>,
    targets: &Array2<f64>,
) -> bool {
    let mut common_factor = 0;
    let mut distinct_count = 0;
    for run in runs {
        let mut multiplicities: FxHashMap<&[u8], usize> = FxHashMap::default();
        for entry in run {
            let target = bytemuck::cast_slice(get_row(targets, entry.get_index()));
            *multiplicities.entry(target).or_default() += 1;
        }
        common_factor = multiplicities
            .into_values()
            .fold(common_factor, num_integer::gcd);
        if common_factor == 1 {
            return false;
        }
        distinct_count += 1;
    }
    distinct_count >= MIN_REPLICATED_ROW_COUNT
}

fn sample_rows(inputs: &Array2<f32>) -> Vec<&[f32]> {
    let row_count = inputs.nrows();
    if row_count <= FREQUENCY_SAMPLE_SIZE {
        return (0..row_count).map(|index| get_row(inputs, index)).collect();
    }
    let mut rng = crate::rng::create_rng("frequency sample", &[]);
    (0..FREQUENCY_SAMPLE_SIZE)
        .map(|_| get_row(inputs, rng.random_range(0..row_count)))
        .collect()
}

/// Returns the columns of the variable that starts at `start`: one column, or a one-hot encoding.
fn find_variable_columns(sample: &[&[f32]], start: usize) -> Range<usize> {
    let mut is_set = vec![false; sample.len()];
    let mut end = start;
    while end < sample[0].len() {
        for (row, is_set) in sample.iter().zip(&mut is_set) {
            match row[end] {
                0.0 => {}
                1.0 if !*is_set => *is_set = true,
                _ => return start..end.max(start + 1),
            }
        }
        end += 1;
    }
    start..end
}

/// Multiplies each candidate's expected count by the frequency of its values in `columns`.
fn update_expected_counts(
    candidates: &mut [ChanceCandidate],
    inputs: &Array2<f32>,
    sample: &[&[f32]],
    columns: Range<usize>,
) {
    let mut counts: FxHashMap<&[u8], f64> = FxHashMap::default();
    for row in sample {
        *counts
            .entry(bytemuck::cast_slice(&row[columns.clone()]))
            .or_default() += 1.0;
    }
    for candidate in candidates {
        let values = &get_row(inputs, candidate.run[0].get_index())[columns.clone()];
        let count = counts
            .get(bytemuck::cast_slice::<f32, u8>(values))
            .unwrap_or(&0.0);
        candidate.expected_count *= count / sample.len() as f64;
    }
}
