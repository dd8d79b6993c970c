//! Assigns whole groups of examples to the training, validation and test splits.

use super::grouping::Groups;
use crate::InputError;
use crate::error::{format_option, format_option_value};
use rand::seq::SliceRandom;
use serde::{Deserialize, Serialize};
use std::ops::Range;

/// The validation and test splits each get a fifth of the examples, up to this many.
const MAX_SCORED_SPLIT_SIZE: usize = 10_000;
/// Data is refused if one group holds more than this fraction of the examples.
const MAX_GROUP_FRACTION: f64 = 0.9;

/// A part of a data set.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Split {
    /// Is trained on.
    Train,
    /// Scores searching, tuning and selection.
    #[default]
    Validation,
    /// Scores final verdicts, and nothing else.
    Test,
}

const SPLITS: [Split; 3] = [Split::Train, Split::Validation, Split::Test];

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
struct SplitExtent {
    examples: Range<usize>,
    group_count: usize,
}

/// The extent of each split in the reordered examples.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(super) struct SplitLayout([SplitExtent; 3]);

impl SplitLayout {
    /// Returns the indices of the examples in `split`.
    pub fn get_range(&self, split: Split) -> Range<usize> {
        self.0[split as usize].examples.clone()
    }

    /// Returns the number of groups in `split`.
    pub fn get_group_count(&self, split: Split) -> usize {
        self.0[split as usize].group_count
    }

    /// Whether each example is its own group, so that the number of examples determines the layout.
    pub fn is_ungrouped(&self) -> bool {
        self.0
            .iter()
            .all(|extent| extent.group_count == extent.examples.len())
    }
}

/// An order of the examples in which each split and each group is contiguous.
pub(super) struct Partition {
    /// The original index of the example at each new index.
    pub order: Vec<u32>,
    pub layout: SplitLayout,
    /// Descriptions of the groups.
    pub notes: Vec<String>,
}

/// Shuffles the groups, and fills the test and validation splits from the end of that order.
pub(super) fn split_groups(mut groups: Groups) -> Result<Partition, InputError> {
    let group_indices = groups.take_group_indices();
    let example_count = group_indices.len();
    let group_count = group_indices
        .iter()
        .max()
        .map_or(0, |&last| last as usize + 1);
    let mut sizes = vec![0u32; group_count];
    group_indices
        .iter()
        .for_each(|&group| sizes[group as usize] += 1);
    let max_size = sizes.iter().max().map_or(0, |&size| size as usize);
    if group_count < SPLITS.len() || max_size as f64 > MAX_GROUP_FRACTION * example_count as f64 {
        return Err(InputError(format!(
            "the {example_count} examples form {group_count} group(s), the largest of {max_size}, \
             which cannot fill separate training, validation and test splits: {}",
            explain_groups(&groups)
        )));
    }
    let mut notes = describe_groups(&groups, group_count);
    let mut divisible_count = example_count;
    if 2 * max_size > example_count {
        divisible_count -= max_size;
        notes.push(format!(
            "the largest group, of {max_size} examples, is in the training split"
        ));
    }

    let mut shuffled: Vec<u32> = (0..group_count as u32).collect();
    shuffled.shuffle(&mut crate::rng::create_rng("split", &[]));
    let scored_size = (divisible_count / 5).min(MAX_SCORED_SPLIT_SIZE);
    // In the order of `shuffled`.
    let mut assignments = vec![Split::Train; group_count];
    for split in [Split::Test, Split::Validation] {
        fill_split(split, scored_size, &shuffled, &sizes, &mut assignments);
    }

    let mut layout = SplitLayout::default();
    let mut next_indices = sizes;
    let mut end = 0;
    for (split, extent) in SPLITS.into_iter().zip(&mut layout.0) {
        let start = end;
        for (&group, _) in shuffled
            .iter()
            .zip(&assignments)
            .filter(|(_, assigned)| **assigned == split)
        {
            let size = std::mem::replace(&mut next_indices[group as usize], end as u32);
            end += size as usize;
            extent.group_count += 1;
        }
        extent.examples = start..end;
    }
    let mut order = shuffled;
    order.resize(example_count, 0);
    for (example, &group) in group_indices.iter().enumerate() {
        order[next_indices[group as usize] as usize] = example as u32;
        next_indices[group as usize] += 1;
    }
    Ok(Partition {
        order,
        layout,
        notes,
    })
}

/// Moves groups of about `example_count` examples from the training split to `split`: at least
/// one group, and at most a third of all groups.
fn fill_split(
    split: Split,
    example_count: usize,
    shuffled: &[u32],
    sizes: &[u32],
    assignments: &mut [Split],
) {
    let mut remaining_count = example_count;
    let mut group_count = 0;
    let get_size = |index: usize| sizes[shuffled[index] as usize] as usize;
    let indices = (0..shuffled.len()).rev();
    for index in indices.clone() {
        let size = get_size(index);
        // A group is taken if it brings the size of the split closer to `example_count`.
        if assignments[index] == Split::Train && size < 2 * remaining_count {
            assignments[index] = split;
            remaining_count = remaining_count.saturating_sub(size);
            group_count += 1;
            if remaining_count == 0 || group_count == sizes.len() / SPLITS.len() {
                return;
            }
        }
    }
    if group_count == 0 {
        let available = indices.filter(|&index| assignments[index] == Split::Train);
        let smallest = available.min_by_key(|&index| get_size(index));
        assignments[smallest.expect("there are at least three groups")] = split;
    }
}

/// Names what links the examples, and how to change that.
fn explain_groups(groups: &Groups) -> String {
    let mut causes = Vec::new();
    for column in &groups.linking_columns {
        let name = &column.name;
        let fix = if column.is_explicit {
            format!(
                "give {} a column with more distinct values",
                format_option("group")
            )
        } else {
            format!(
                "pass {} if they are independent",
                format_option_value("drop", name)
            )
        };
        causes.push(format!(
            "rows with the same {name:?} stay in one split ({fix})"
        ));
    }
    if groups.copy_count > 0 {
        causes.push(format!(
            "{} examples repeat the features of an earlier one, and stay in its split (remove the copies, or add distinct examples)",
            groups.copy_count
        ));
    }
    causes.join("; ")
}

fn describe_groups(groups: &Groups, group_count: usize) -> Vec<String> {
    let columns = groups.linking_columns.iter();
    let mut shared: Vec<String> = columns.map(|column| format!("{:?}", column.name)).collect();
    if groups.copy_count > 0 {
        shared.push(format!("features ({} repeats)", groups.copy_count));
    }
    let mut notes = Vec::new();
    if !shared.is_empty() {
        notes.push(format!(
            "examples with the same {} stay in one split, which gives {group_count} groups",
            shared.join(" or ")
        ));
    }
    if groups.chance_equal_count > 0 {
        notes.push(format!(
            "the features have few combinations, so {} examples with equal features are not treated as copies",
            groups.chance_equal_count
        ));
    }
    notes
}
