//! Arrays with one contiguous row for each example. They may fill most of the memory, so they are
//! modified in place.

use crate::InputError;
use kernels::nn::run_vectorized;
use ndarray::{Array1, Array2, ArrayD, Axis, Slice};

/// Flattens each example of a nonempty array into a row.
pub(super) fn flatten_examples<T: Clone>(array: ArrayD<T>) -> Array2<T> {
    let row_count = array.shape()[0];
    let shape = (row_count, array.len() / row_count);
    let array = if array.is_standard_layout() {
        array
    } else {
        array.as_standard_layout().into_owned()
    };
    array.into_shape_with_order(shape).expect("the sizes agree")
}

/// Returns the values of all rows.
pub(super) fn get_values<T>(rows: &Array2<T>) -> &[T] {
    rows.as_slice().expect("rows are contiguous")
}

/// Returns the values of all rows.
pub(super) fn get_values_mut<T>(rows: &mut Array2<T>) -> &mut [T] {
    rows.as_slice_mut().expect("rows are contiguous")
}

/// Returns the values of the row `index`.
pub(super) fn get_row<T>(rows: &Array2<T>, index: usize) -> &[T] {
    &get_values(rows)[index * rows.ncols()..][..rows.ncols()]
}

/// Gives equal values equal bits: negative zero becomes zero, and all NaNs become one NaN.
/// Returns whether all values are finite.
pub(super) fn canonicalize_values(rows: &mut Array2<f32>) -> bool {
    let values = get_values_mut(rows);
    run_vectorized(
        #[inline(always)]
        || {
            let mut is_finite = true;
            for value in values {
                is_finite &= value.is_finite();
                *value = if value.is_nan() {
                    f32::NAN
                } else {
                    *value + 0.0
                };
            }
            is_finite
        },
    )
}

/// Refuses the first value of the array `name` that is not finite as a float32, unless it is NaN
/// and `is_nan_missing` is set.
pub(super) fn check_finite<T: Copy + Into<f64>>(
    name: &str,
    rows: &Array2<T>,
    is_nan_missing: bool,
) -> Result<(), InputError> {
    let is_invalid = |&value: &T| {
        let value = value.into() as f32;
        value.is_infinite() | value.is_nan() & !is_nan_missing
    };
    // A fold is vectorized, and a search is not.
    let values = get_values(rows);
    let has_invalid = values
        .iter()
        .fold(false, |any, value| any | is_invalid(value));
    match has_invalid
        .then(|| values.iter().position(is_invalid))
        .flatten()
    {
        None => Ok(()),
        Some(index) => Err(InputError(format!(
            "{name}[{}, {}] is NaN, infinite or too large for float32; replace the value or remove that example",
            index / rows.ncols(),
            index % rows.ncols()
        ))),
    }
}

/// Keeps the rows `indices`, which are in increasing order.
pub(super) fn retain_rows<T: Copy>(rows: &mut Array2<T>, indices: &[usize]) {
    let width = rows.ncols();
    let values = get_values_mut(rows);
    for (new_index, &index) in indices.iter().enumerate() {
        values.copy_within(index * width..(index + 1) * width, new_index * width);
    }
    rows.slice_axis_inplace(Axis(0), Slice::from(..indices.len()));
}

/// A part of a permutation's cycle that is being followed.
#[derive(Clone, Copy)]
struct Chain {
    /// The index that is written next. Its old row has been moved or saved.
    destination: usize,
    /// The index of the row that belongs there.
    source: usize,
}

/// Moves the row `order[i]` to index `i`, for each `i`.
///
/// Each step along a cycle waits for memory, so several chains of steps are interleaved. A chain
/// starts by saving the first row that has not been moved, and ends at a saved row.
pub(super) fn permute_rows<T: Copy>(rows: &mut Array2<T>, mut order: Vec<u32>) {
    const MAX_CHAIN_COUNT: usize = 64;
    const VACATED: u32 = u32::MAX;
    let width = rows.ncols();
    if width == 1 {
        // A copy of one column is smaller than the arrays that splitting has just freed.
        let values = get_values(rows);
        let permuted: Array1<T> = order.iter().map(|&index| values[index as usize]).collect();
        *rows = permuted.insert_axis(Axis(1));
        return;
    }
    let values = get_values_mut(rows);
    let get_range = |row: usize| row * width..(row + 1) * width;
    // Long rows are streamed by the prefetcher, and their copies would add to the peak memory.
    let chain_count = ((16 << 10) / (width * size_of::<T>())).clamp(1, MAX_CHAIN_COUNT);
    let mut chains: Vec<Chain> = Vec::new();
    let mut saved_rows: Vec<(usize, Vec<T>)> = Vec::new();
    // All rows before it have been moved or saved.
    let mut next_start = 0;
    loop {
        while chains.len() < chain_count && next_start < order.len() {
            let source = std::mem::replace(&mut order[next_start], VACATED);
            if source != VACATED {
                saved_rows.push((next_start, values[get_range(next_start)].to_vec()));
                chains.push(Chain {
                    destination: next_start,
                    source: source as usize,
                });
            }
            next_start += 1;
        }
        if chains.is_empty() {
            return;
        }
        // In a short loop, the cache misses of all chains overlap.
        for &Chain { source, .. } in &chains {
            let row = &values[get_range(source)];
            std::hint::black_box((order[source], row[0], row[width - 1]));
        }
        chains.retain_mut(
            |Chain {
                 destination,
                 source,
             }| {
                if *source < next_start {
                    let slot = saved_rows.iter().position(|(index, _)| index == source);
                    let (_, row) = saved_rows.swap_remove(slot.expect("each row is a source once"));
                    values[get_range(*destination)].copy_from_slice(&row);
                    return false;
                }
                values.copy_within(get_range(*source), *destination * width);
                *destination = *source;
                *source = std::mem::replace(&mut order[*source], VACATED) as usize;
                true
            },
        );
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use rand::seq::SliceRandom;

    #[test]
    fn permute_rows_and_retain_rows_match_ndarray_select() {
        for row_count in 1..60 {
            let original = Array2::from_shape_fn((row_count, 1 + row_count % 3), |index| index);
            let mut indices: Vec<usize> = (0..row_count).collect();
            indices.shuffle(&mut crate::rng::create_rng("test", &[row_count as u64]));
            let mut rows = original.clone();
            permute_rows(
                &mut rows,
                indices.iter().map(|&index| index as u32).collect(),
            );
            assert_eq!(rows, original.select(Axis(0), &indices));

            indices.truncate(row_count / 2);
            indices.sort();
            let mut rows = original.clone();
            retain_rows(&mut rows, &indices);
            assert_eq!(rows, original.select(Axis(0), &indices));
        }
    }
}
