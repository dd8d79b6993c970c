//! The softmax of each column of a matrix, and the cross-entropy.

use crate::buffer::{BLOCK_SIZE, Block, Matrix, Shape};
use crate::column_groups::for_each_column_group;
use crate::{isa, math};
use fearless_simd::{dispatch, prelude::*};

/// The lower clamp on a logit minus its column's maximum. Probabilities below `exp(-40)` do not
/// affect any sum, and subnormal ones would slow down every multiplication.
const MIN_SHIFTED_LOGIT: f32 = -40.0;
/// The rows that are processed at a time, so that a large vocabulary is read from the L1 cache.
/// For any column count, they fill whole blocks.
const STRIP_ROW_COUNT: usize = BLOCK_SIZE;

/// The first half of a softmax: replaces each element `x` of a matrix of `shape` with
/// `exp(scale * (x - maximum))`, where `maximum` is that of its column.
///
/// `maxima` receives each column's maximum, and `sums` its sum of exponentials.
#[inline(always)]
pub(crate) fn exponentiate_columns<S: Simd>(
    simd: S,
    blocks: &mut [Block],
    shape: Shape,
    scale: f32,
    maxima: &mut [f32],
    sums: &mut [f32],
) {
    let column_count = shape.column_count;
    let strip_size = STRIP_ROW_COUNT * column_count;
    maxima.fill(f32::NEG_INFINITY);
    sums.fill(0.0);
    for strip in Block::flatten(blocks)[..shape.element_count()].chunks(strip_size) {
        for_each_column_group!(simd, column_count, |Vector, load, store| {
            let mut maximum = load!(maxima);
            for row in strip.chunks_exact(column_count) {
                maximum = maximum.max(load!(row));
            }
            store!(maxima, maximum);
        });
    }
    for (strip_index, strip_blocks) in blocks.chunks_mut(strip_size / BLOCK_SIZE).enumerate() {
        let element_count = strip_size.min(shape.element_count() - strip_index * strip_size);
        let strip = &mut Block::flatten_mut(strip_blocks)[..element_count];
        for_each_column_group!(simd, column_count, |Vector, load, store| {
            let maximum = load!(maxima);
            let minimum = Vector::splat(simd, MIN_SHIFTED_LOGIT);
            for row in strip.chunks_exact_mut(column_count) {
                // With this order of operands, `max` propagates NaN on both x86 and Arm.
                store!(row, minimum.max((load!(row) - maximum) * scale));
            }
        });
        math::apply_exp_without_range_check(strip_blocks);
        let strip = &Block::flatten(strip_blocks)[..element_count];
        for_each_column_group!(simd, column_count, |Vector, load, store| {
            let mut sum = load!(sums);
            for row in strip.chunks_exact(column_count) {
                sum += load!(row);
            }
            store!(sums, sum);
        });
    }
}

/// The second half of a softmax: multiplies each column of `exponentials` by `scale / sum`, and sets
/// results below `min_value` to 0.
#[inline(always)]
pub(crate) fn normalize_columns<S: Simd>(
    simd: S,
    exponentials: &mut [f32],
    sums: &[f32],
    scale: f32,
    min_value: f32,
) {
    let column_count = sums.len();
    for strip in exponentials.chunks_mut(STRIP_ROW_COUNT * column_count) {
        for_each_column_group!(simd, column_count, |Vector, load, store| {
            let factor = Vector::splat(simd, scale) / load!(sums);
            let zero = Vector::splat(simd, 0.0);
            for row in strip.chunks_exact_mut(column_count) {
                let value = load!(row) * factor;
                store!(row, value.simd_lt(min_value).select(zero, value));
            }
        });
    }
}

/// Returns the cross-entropy of `logits`, summed over the examples, and overwrites `logits`. With
/// `gradient_scale`, they become the gradient of that sum times the scale.
pub fn compute_cross_entropy(
    logits: &mut Matrix,
    labels: &[u32],
    gradient_scale: Option<f32>,
    scratch: &mut Matrix,
) -> f32 {
    let example_count = logits.column_count();
    let shape = Shape::new(logits.row_count(), example_count);
    scratch.reshape(3, example_count);
    let (label_logits, statistics) = scratch.split_at_mut(example_count);
    let (maxima, sums) = statistics.split_at_mut(example_count);
    gather_label_logits(logits, labels, label_logits);
    dispatch!(isa::simd_level(), simd => {
        exponentiate_columns(simd, logits.blocks_mut(), shape, 1.0, maxima, sums);
        if let Some(scale) = gradient_scale {
            let gradient = &mut logits[..];
            normalize_columns(simd, gradient, sums, scale, 0.0);
            for (example, &label) in labels.iter().enumerate() {
                gradient[label as usize * example_count + example] -= scale;
            }
        }
    });
    let pairs = maxima.iter().zip(label_logits);
    let margin_sum: f32 = pairs.map(|(maximum, logit)| maximum - *logit).sum();
    // One logarithm covers 32 sums. Each sum is at most the class count, so the product is finite.
    let compute_log_product =
        |sums: &[f32]| libm::log(sums.iter().map(|&sum| f64::from(sum)).product());
    margin_sum + sums.chunks(32).map(compute_log_product).sum::<f64>() as f32
}

/// Counts the examples whose label has the strictly highest of `logits`.
pub fn count_correct_predictions(logits: &Matrix, labels: &[u32], scratch: &mut Matrix) -> usize {
    let example_count = logits.column_count();
    scratch.reshape(2, example_count);
    // An example's rank is the number of classes whose logit is at least its label's.
    let (label_logits, ranks) = scratch.split_at_mut(example_count);
    gather_label_logits(logits, labels, label_logits);
    ranks.fill(0.0);
    dispatch!(isa::simd_level(), _simd => {
        for row in logits.chunks_exact(example_count) {
            for ((rank, logit), label_logit) in ranks.iter_mut().zip(row).zip(&*label_logits) {
                *rank += if logit >= label_logit { 1.0 } else { 0.0 };
            }
        }
    });
    ranks.iter().filter(|&&rank| rank == 1.0).count()
}

fn gather_label_logits(logits: &[f32], labels: &[u32], label_logits: &mut [f32]) {
    assert_eq!(labels.len(), label_logits.len());
    for (example, (logit, &label)) in label_logits.iter_mut().zip(labels).enumerate() {
        *logit = logits[label as usize * labels.len() + example];
    }
}
