//! Examples that are ready for training: shuffled, split, and scaled by the training split alone.

use super::grouping::Groups;
use super::limits::{MIN_EXAMPLE_COUNT, allocate_values, check_value_count};
use super::raw_examples::{RawExamples, describe_unlabeled_rows};
use super::rows::{
    canonicalize_values, check_finite, flatten_examples, get_row, get_values, permute_rows,
    retain_rows,
};
use super::scaling::standardize_rows;
use super::splitting::{Split, SplitLayout, split_groups};
use super::targets::{TargetKind, TargetOrigin, Targets};
use super::tokenizer::tokenize;
use crate::{InputError, require};
use kernels::{Matrix, copy_row, nn};
use ndarray::{Array2, ArrayD};
use serde::{Deserialize, Serialize};
use std::fmt;
use std::ops::Range;

/// The number of tokens in an example of text.
pub const TEXT_WINDOW_LENGTH: usize = 64;

/// The examples of a task, ordered by split. The examples of one group are adjacent.
#[derive(Debug, Serialize, Deserialize)]
pub struct Dataset {
    /// One row for each example.
    inputs: Array2<f32>,
    /// The shape of one example.
    pub shape: Vec<usize>,
    /// The target of each example.
    pub targets: Targets,
    layout: SplitLayout,
    /// A hash of the examples and their splits.
    pub fingerprint: [u8; 32],
    /// What was done to the file's contents, for the user to check.
    pub notes: Vec<String>,
}

/// Some examples of a data set.
#[derive(Default)]
pub struct Batch {
    /// One row for each example.
    pub inputs: Matrix,
    /// The class of each example, or the next token at each position of each example.
    pub labels: Vec<u32>,
    /// For regression, one row of targets for each example.
    pub numbers: Matrix,
}

impl Dataset {
    /// Creates a data set from arrays whose first axis indexes the examples.
    pub fn new(inputs: ArrayD<f32>, targets: ArrayD<f64>) -> Result<Dataset, InputError> {
        Dataset::from_raw(RawExamples::new(inputs, targets), None)
    }

    /// Groups, splits and standardizes what a reader found. `kind` overrides the inferred kind.
    pub(super) fn from_raw(
        mut raw: RawExamples,
        kind: Option<TargetKind>,
    ) -> Result<Dataset, InputError> {
        check_shapes(raw.inputs.shape(), raw.targets.shape())?;
        if matches!(*raw.inputs.shape(), [_, height, _, channels] if channels <= 4 && height > 4) {
            let channels_first = [0, 3, 1, 2].as_slice();
            raw.inputs = raw.inputs.permuted_axes(channels_first);
            raw.input_offsets = raw
                .input_offsets
                .map(|offsets| offsets.permuted_axes(channels_first));
        }
        let shape = raw.inputs.shape()[1..].to_vec();
        let mut inputs = flatten_examples(raw.inputs);
        let mut targets = flatten_examples(raw.targets);
        let mut notes = raw.notes;
        if !canonicalize_values(&mut inputs) {
            check_finite("x", &inputs, raw.is_nan_missing)?;
        }
        let has_text_labels = matches!(raw.target_origin, TargetOrigin::Labels);
        check_finite("y", &targets, raw.is_nan_missing || has_text_labels)?;

        if targets.iter().any(|target| target.is_nan()) {
            let is_labeled = |&index: &usize| {
                !get_row(&targets, index)
                    .iter()
                    .any(|target| target.is_nan())
            };
            let labeled: Vec<usize> = (0..targets.nrows()).filter(is_labeled).collect();
            notes.extend(describe_unlabeled_rows(targets.nrows() - labeled.len()));
            retain_rows(&mut inputs, &labeled);
            retain_rows(&mut targets, &labeled);
            for column in &mut raw.group_keys {
                column.keys = labeled.iter().map(|&index| column.keys[index]).collect();
            }
            check_example_count(labeled.len())?;
        }
        let is_sorted = targets.iter().is_sorted()
            || targets.iter().is_sorted_by(|first, second| first >= second);
        if targets.ncols() == 1 && is_sorted {
            notes.push("the examples were sorted by target, and have been shuffled".into());
        }

        let mut groups = Groups::new(inputs.nrows());
        groups.link_equal_inputs(&inputs, &targets);
        raw.group_keys
            .into_iter()
            .for_each(|column| groups.link_equal_keys(column));
        let partition = split_groups(groups)?;
        notes.extend(partition.notes);
        permute_rows(&mut inputs, partition.order.clone());
        permute_rows(&mut targets, partition.order);

        let train_count = partition.layout.get_range(Split::Train).len();
        let offsets = raw.input_offsets.map(flatten_examples);
        standardize_rows(
            &mut inputs,
            train_count,
            &shape,
            offsets.as_ref().map(get_values),
        );
        let targets = Targets::create(targets, train_count, &raw.target_origin, kind)?;
        Ok(Dataset::assemble(
            inputs,
            shape,
            targets,
            partition.layout,
            notes,
        ))
    }

    /// Cuts `text` into windows of tokens that do not overlap. Each byte that occurs is a token.
    /// With `vocabulary_size`, so are the most frequent words.
    pub fn from_text(text: &[u8], vocabulary_size: Option<usize>) -> Result<Dataset, InputError> {
        let tokens = tokenize(text, vocabulary_size)?;
        let (windows, _) = tokens.ids.as_chunks::<{ TEXT_WINDOW_LENGTH + 1 }>();
        require!(
            windows.len() >= MIN_EXAMPLE_COUNT,
            "the text has {} {}; at least {} are needed",
            tokens.ids.len(),
            vocabulary_size.map_or("bytes", |_| "tokens"),
            MIN_EXAMPLE_COUNT * (TEXT_WINDOW_LENGTH + 1)
        );
        let mut groups = Groups::new(windows.len());
        groups
            .link_equal_bytes(|index| bytemuck::cast_slice(&windows[index][..TEXT_WINDOW_LENGTH]));
        let partition = split_groups(groups)?;

        let mut inputs = allocate_values(windows.len() * TEXT_WINDOW_LENGTH)?;
        let mut labels = allocate_values(windows.len() * TEXT_WINDOW_LENGTH)?;
        for &index in &partition.order {
            let window = &windows[index as usize];
            inputs.extend(window[..TEXT_WINDOW_LENGTH].iter().map(|&id| f32::from(id)));
            labels.extend(window[1..].iter().map(|&id| u32::from(id)));
        }
        let inputs = Array2::from_shape_vec((windows.len(), TEXT_WINDOW_LENGTH), inputs)
            .expect("the sizes agree");
        let targets = Targets::NextToken {
            labels,
            count: tokens.vocabulary_size,
        };
        Ok(Dataset::assemble(
            inputs,
            vec![TEXT_WINDOW_LENGTH],
            targets,
            partition.layout,
            partition.notes,
        ))
    }

    fn assemble(
        inputs: Array2<f32>,
        shape: Vec<usize>,
        targets: Targets,
        layout: SplitLayout,
        notes: Vec<String>,
    ) -> Dataset {
        let mut hasher = blake3::Hasher::new();
        hasher.update(format!("{} {shape:?}", inputs.nrows()).as_bytes());
        hasher.update(bytemuck::cast_slice(get_values(&inputs)));
        hasher.update(match &targets {
            Targets::Classes { labels, .. } | Targets::NextToken { labels, .. } => {
                bytemuck::cast_slice(labels)
            }
            Targets::Numbers(numbers) => bytemuck::cast_slice(get_values(numbers)),
        });
        if !layout.is_ungrouped() {
            let validation = layout.get_range(Split::Validation);
            hasher.update(format!("{} {}", validation.start, validation.end).as_bytes());
        }
        Dataset {
            inputs,
            shape,
            targets,
            layout,
            fingerprint: hasher.finalize().into(),
            notes,
        }
    }

    /// Returns the fingerprint in hexadecimal.
    pub fn format_fingerprint(&self) -> String {
        blake3::Hash::from(self.fingerprint).to_string()
    }

    /// Returns the number of input values in an example.
    pub fn count_features(&self) -> usize {
        self.inputs.ncols()
    }

    /// Returns the inputs of all examples, one example after another.
    pub fn get_inputs(&self) -> &[f32] {
        get_values(&self.inputs)
    }

    /// Returns the indices of the examples in `split`.
    pub fn get_split_range(&self, split: Split) -> Range<usize> {
        self.layout.get_range(split)
    }

    /// Returns the number of independent units in `split`. Copies of an example count once, and so
    /// do examples that share an identifier or a value of the `group` column.
    pub fn count_independent_examples(&self, split: Split) -> usize {
        self.layout.get_group_count(split)
    }

    /// Copies the inputs and targets of the examples at `indices` into `batch`.
    pub fn gather_batch(&self, indices: &[u32], batch: &mut Batch) {
        gather_rows(&self.inputs, indices, &mut batch.inputs);
        batch.labels.clear();
        match &self.targets {
            Targets::Classes { labels, .. } => {
                batch
                    .labels
                    .extend(indices.iter().map(|&index| labels[index as usize]));
            }
            Targets::NextToken { labels, .. } => {
                for &index in indices {
                    batch.labels.extend(
                        &labels[index as usize * TEXT_WINDOW_LENGTH..][..TEXT_WINDOW_LENGTH],
                    );
                }
            }
            Targets::Numbers(numbers) => gather_rows(numbers, indices, &mut batch.numbers),
        }
    }
}

impl fmt::Display for Dataset {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(
            formatter,
            "{} examples of {} features, ",
            self.inputs.nrows(),
            self.count_features()
        )?;
        let output_count = self.targets.count_outputs();
        match &self.targets {
            Targets::Classes { .. } => {
                write!(formatter, "classification into {output_count} classes")
            }
            Targets::NextToken { .. } => {
                write!(formatter, "text with {output_count} different tokens")
            }
            Targets::Numbers(_) => write!(formatter, "regression on {output_count} target(s)"),
        }
    }
}

fn check_shapes(input_shape: &[usize], target_shape: &[usize]) -> Result<(), InputError> {
    let example_count = input_shape.first().copied().unwrap_or(0);
    let target_count = target_shape.first().copied().unwrap_or(0);
    require!(
        example_count == target_count,
        "x has {example_count} examples but y has {target_count}; the first axis of both must index the examples"
    );
    check_example_count(example_count)?;
    require!(
        check_value_count(input_shape)? > 0 && check_value_count(target_shape)? > 0,
        "the examples are empty: x has shape {input_shape:?} and y has shape {target_shape:?}"
    );
    Ok(())
}

fn check_example_count(example_count: usize) -> Result<(), InputError> {
    require!(
        example_count >= MIN_EXAMPLE_COUNT,
        "there are {example_count} examples; at least {MIN_EXAMPLE_COUNT} are needed"
    );
    Ok(())
}

fn gather_rows(rows: &Array2<f32>, indices: &[u32], output: &mut Matrix) {
    let width = rows.ncols();
    let values = get_values(rows);
    output.reshape(indices.len(), width);
    nn::run_vectorized(
        #[inline(always)]
        || {
            for (row, &index) in output.chunks_exact_mut(width).zip(indices) {
                copy_row(row, &values[index as usize * width..][..width]);
            }
        },
    )
}
