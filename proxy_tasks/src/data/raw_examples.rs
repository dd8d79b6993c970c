//! The output of a reader: examples in the order of the file, not yet standardized.

use super::grouping::GroupKeys;
use super::targets::TargetOrigin;
use ndarray::ArrayD;

/// Examples as a reader found them. The first axis of each array indexes the examples.
pub(super) struct RawExamples {
    /// The input values minus `input_offsets`.
    pub inputs: ArrayD<f32>,
    /// What was subtracted from each feature before it was rounded to float32, with a first axis
    /// of length 1. `None` stands for zeros.
    pub input_offsets: Option<ArrayD<f64>>,
    /// Numbers, or the class indices of text labels.
    pub targets: ArrayD<f64>,
    pub target_origin: TargetOrigin,
    /// Whether NaN marks a missing value. Otherwise it is an error.
    pub is_nan_missing: bool,
    /// The columns whose equal values keep examples in one split.
    pub group_keys: Vec<GroupKeys>,
    /// What the reader did to the file's contents.
    pub notes: Vec<String>,
}

impl RawExamples {
    /// Creates examples with unnamed numeric targets, no missing values and no groups.
    pub fn new(inputs: ArrayD<f32>, targets: ArrayD<f64>) -> RawExamples {
        RawExamples {
            inputs,
            input_offsets: None,
            targets,
            target_origin: TargetOrigin::Numbers { name: "y".into() },
            is_nan_missing: false,
            group_keys: Vec::new(),
            notes: Vec::new(),
        }
    }
}

/// Describes the rows that were dropped because their target is missing.
pub(super) fn describe_unlabeled_rows(row_count: usize) -> Option<String> {
    (row_count > 0).then(|| format!("dropped {row_count} row(s) with no target"))
}
