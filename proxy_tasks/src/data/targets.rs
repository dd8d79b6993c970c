//! The targets of a data set, and the choice between classification and regression.

use super::limits::MAX_CLASS_COUNT;
use super::names::{is_listed, split_words};
use super::rows::get_values;
use super::scaling::standardize_rows;
use crate::error::{format_option, format_option_value};
use crate::{InputError, require};
use ndarray::{Array2, ArrayView1};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

/// The last word of a target's name that is in one of these lists decides its kind.
const CLASS_WORDS: &str = "label labels class classes category cluster digit type species code id";
const QUANTITY_WORDS: &str = "age count counts cnt total amount quantity qty price cost salary income \
    sales revenue visits clicks views days hours minutes seconds years duration length weight height \
    distance temperature percent";
/// Words of a name that say nothing about the kind.
const GENERIC_WORDS: &str = "y target targets output train";
/// Up to this many distinct whole numbers are classes, unless they are distributed like a count.
const MAX_SMALL_CLASS_COUNT: usize = 10;
/// More distinct whole numbers than this are classes only if the user says so.
const MAX_INFERRED_CLASS_COUNT: usize = 1000;

/// What a model predicts for each example.
#[derive(Debug, Serialize, Deserialize)]
pub enum Targets {
    /// One of `count` classes for each example.
    Classes {
        /// The class of each example.
        labels: Vec<u32>,
        /// The number of classes.
        count: usize,
    },
    /// One row of standardized numbers for each example.
    Numbers(Array2<f32>),
    /// For each input token, the next one, out of `count` tokens.
    NextToken {
        /// The next token at each position of each example.
        labels: Vec<u32>,
        /// The number of different tokens.
        count: usize,
    },
}

/// Whether the targets are classes or numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum TargetKind {
    /// The targets are classes.
    Classification,
    /// The targets are numbers.
    Regression,
}

/// What the targets are in the file.
pub(super) enum TargetOrigin {
    /// Numbers, in a column or an array called `name`.
    Numbers { name: String },
    /// Dates or times, which the reader converted to seconds.
    Dates,
    /// Text, which the reader converted to class indices.
    Labels,
}

/// A distinct target and its number of occurrences.
struct ValueCount {
    value: f64,
    count: usize,
}

impl Targets {
    /// Creates the targets from one row of `values` for each example. `kind` overrides the
    /// inferred kind. Numbers are standardized over the first `train_count` rows.
    pub(super) fn create(
        values: Array2<f64>,
        train_count: usize,
        origin: &TargetOrigin,
        kind: Option<TargetKind>,
    ) -> Result<Targets, InputError> {
        let task_option = format_option("task");
        require!(
            values.rows().into_iter().any(|row| row != values.row(0)),
            "all examples have the same target; check it, or choose another with {}",
            format_option("target")
        );
        require!(
            !matches!(origin, TargetOrigin::Labels) || kind != Some(TargetKind::Regression),
            "the targets are text, so regression is impossible; omit {task_option}"
        );
        let classes = match kind {
            Some(TargetKind::Regression) => None,
            _ if values.ncols() > 1 => decode_one_hot(&values),
            _ => decode_labels(get_values(&values), origin, kind)?,
        };
        if let Some(classes) = classes {
            return Ok(classes);
        }
        require!(
            kind != Some(TargetKind::Classification),
            "the targets are not one of up to {MAX_CLASS_COUNT} classes each; omit {task_option}"
        );
        let width = values.ncols();
        let mut numbers = Array2::from_shape_fn(values.dim(), |(row, column)| {
            (values[(row, column)] - values[(0, column)]) as f32
        });
        standardize_rows(&mut numbers, train_count, &[width], None);
        Ok(Targets::Numbers(numbers))
    }

    /// Returns the number of outputs that a model needs.
    pub fn count_outputs(&self) -> usize {
        match self {
            Targets::Classes { count, .. } | Targets::NextToken { count, .. } => *count,
            Targets::Numbers(numbers) => numbers.ncols(),
        }
    }
}

/// Returns the classes if every row is one-hot.
fn decode_one_hot(values: &Array2<f64>) -> Option<Targets> {
    let find_index = |row: ArrayView1<f64>| {
        let index = row.iter().position(|&value| value == 1.0)?;
        (row.iter().filter(|&&value| value != 0.0).count() == 1).then_some(index as f64)
    };
    let indices: Vec<f64> = values
        .rows()
        .into_iter()
        .map(find_index)
        .collect::<Option<_>>()?;
    Some(create_classes(&indices, &count_values(&indices)?))
}

/// Returns the classes, unless `values` are numbers for regression.
fn decode_labels(
    values: &[f64],
    origin: &TargetOrigin,
    kind: Option<TargetKind>,
) -> Result<Option<Targets>, InputError> {
    let Some(distinct) = count_values(values) else {
        return Ok(None);
    };
    let kind = match (kind, origin) {
        (Some(kind), _) => kind,
        (None, TargetOrigin::Labels) => TargetKind::Classification,
        (None, TargetOrigin::Dates) => TargetKind::Regression,
        (None, TargetOrigin::Numbers { name }) => infer_kind(name, &distinct, values.len()).ok_or_else(|| {
            InputError(format!(
                "the target {name:?} has {} distinct whole numbers from {} to {}, which may be classes or a quantity; pass {} or {}",
                distinct.len(),
                distinct[0].value,
                distinct[distinct.len() - 1].value,
                format_option_value("task", "classification"),
                format_option_value("task", "regression")
            ))
        })?,
    };
    Ok((kind == TargetKind::Classification).then(|| create_classes(values, &distinct)))
}

fn create_classes(values: &[f64], distinct: &[ValueCount]) -> Targets {
    let find_class = |&value: &f64| distinct.partition_point(|class| class.value < value) as u32;
    Targets::Classes {
        labels: values.iter().map(find_class).collect(),
        count: distinct.len(),
    }
}

/// Returns the distinct values in increasing order, unless there are more than `MAX_CLASS_COUNT`.
fn count_values(values: &[f64]) -> Option<Vec<ValueCount>> {
    let mut counts: FxHashMap<u64, usize> = FxHashMap::default();
    for value in values {
        // Adding zero turns negative zero into zero. The hasher needs the low bytes to vary.
        *counts
            .entry((value + 0.0).to_bits().swap_bytes())
            .or_default() += 1;
        if counts.len() > MAX_CLASS_COUNT {
            return None;
        }
    }
    let to_entry = |(bits, count): (u64, usize)| ValueCount {
        value: f64::from_bits(bits.swap_bytes()),
        count,
    };
    let mut distinct: Vec<ValueCount> = counts.into_iter().map(to_entry).collect();
    distinct.sort_by(|first, second| first.value.total_cmp(&second.value));
    Some(distinct)
}

/// Infers the kind of the numeric target `name`. Returns `None` if it is ambiguous.
fn infer_kind(name: &str, distinct: &[ValueCount], example_count: usize) -> Option<TargetKind> {
    let distinct_count = distinct.len();
    if distinct.iter().any(|entry| entry.value.fract() != 0.0) {
        return Some(TargetKind::Regression);
    }
    if distinct_count == 2 {
        return Some(TargetKind::Classification);
    }
    let words = split_words(name);
    let named_kind = words.iter().rev().find_map(|word| {
        let class_kind = is_listed(word, CLASS_WORDS).then_some(TargetKind::Classification);
        class_kind.or(is_listed(word, QUANTITY_WORDS).then_some(TargetKind::Regression))
    });
    let is_small = distinct_count <= MAX_SMALL_CLASS_COUNT;
    let is_repeated = is_small || 10 * distinct_count <= example_count;
    let min = distinct[0].value;
    let density = distinct_count as f64 / (distinct[distinct_count - 1].value - min + 1.0);
    let is_index_range = (min == 0.0 || min == 1.0) && density >= 0.8;
    let is_generic = words.iter().all(|word| is_listed(word, GENERIC_WORDS));
    match named_kind {
        Some(TargetKind::Regression) => named_kind,
        _ if !is_repeated && 2 * distinct_count > example_count => Some(TargetKind::Regression),
        Some(TargetKind::Classification) if is_repeated || is_index_range => named_kind,
        Some(TargetKind::Classification) => None,
        None if !is_repeated || distinct_count > 2 * MAX_SMALL_CLASS_COUNT && density < 0.5 => {
            Some(TargetKind::Regression)
        }
        None if is_distributed_like_count(distinct) => None,
        None if is_small => Some(TargetKind::Classification),
        None => {
            let max_count = if is_generic {
                MAX_INFERRED_CLASS_COUNT
            } else {
                2 * MAX_SMALL_CLASS_COUNT
            };
            (is_index_range && distinct_count <= max_count).then_some(TargetKind::Classification)
        }
    }
}

/// Whether the frequencies fall from one peak to a thin tail, apart from sampling noise.
fn is_distributed_like_count(distinct: &[ValueCount]) -> bool {
    const MIN_DISTINCT_COUNT: usize = 6;
    const MIN_PEAK_TO_TAIL_RATIO: usize = 8;
    let counts: Vec<usize> = distinct.iter().map(|entry| entry.count).collect();
    let peak = (0..counts.len())
        .max_by_key(|&index| counts[index])
        .unwrap_or(0);
    let is_not_greater = |&first: &usize, &second: &usize| {
        first as f64 <= second as f64 + 4.0 * ((first + second) as f64).sqrt()
    };
    let tail_count = counts[0].min(counts[counts.len() - 1]);
    counts.len() >= MIN_DISTINCT_COUNT
        && counts[peak] >= MIN_PEAK_TO_TAIL_RATIO * tail_count
        && counts[..=peak].is_sorted_by(is_not_greater)
        && counts[peak..].is_sorted_by(|first, second| is_not_greater(second, first))
}
