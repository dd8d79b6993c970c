//! The left-looking blocked Householder QR decomposition. Of R, only the diagonal's signs are kept.

use super::householder::{Reflector, ReflectorSequence};
use super::strips::{Row, STRIP_WIDTH, keep_lanes_after, load_row, replace_lane};
use fearless_simd::{f32x8, prelude::*};

/// Replaces strip `index` of `reflectors.vectors`, which holds that strip of the matrix, by its
/// reflectors. The strips before it must be decomposed. Returns the signs of R's diagonal.
#[inline(always)]
pub(super) fn decompose_strip<S: Simd>(
    simd: S,
    reflectors: &mut ReflectorSequence,
    index: usize,
) -> Row {
    reflectors.apply_previous_blocks(simd, index);
    let panel = &mut reflectors.vectors.strip_mut(index)[index * STRIP_WIDTH..];
    let zero = f32x8::splat(simd, 0.0);
    let mut signs = [1.0; STRIP_WIDTH];
    // The dot products of the current column with all columns, over the remaining rows.
    let mut dots = update_rows(simd, panel, 0, zero);
    for lane in 0..STRIP_WIDTH.min(panel.len()) {
        let (pivot_row, lower_rows) = panel[lane..]
            .split_first_mut()
            .expect("`lane` is in bounds");
        let pivot = load_row(simd, pivot_row);
        let (head, multiples) = match Reflector::new(pivot_row[lane], dots[lane]) {
            Some(Reflector { head, tau, image }) => {
                signs[lane] = image.signum();
                // These are `-τ vᵀy` for each later column `y`.
                (
                    head,
                    keep_lanes_after::<S, f32>(simd, pivot.mul_add(image, -dots), lane) * tau,
                )
            }
            None => {
                lower_rows.iter_mut().for_each(|row| row[lane] = 0.0);
                (0.0, zero)
            }
        };
        let earlier_lanes = pivot - keep_lanes_after::<S, f32>(simd, pivot, lane);
        replace_lane(simd, earlier_lanes, lane, head).store_array(pivot_row);
        if lane + 1 < STRIP_WIDTH {
            dots = update_rows(simd, lower_rows, lane + 1, multiples);
        }
    }
    reflectors.finish_block(simd, index);
    signs
}

/// Adds `multiples` of the column before `lane` to the columns of `rows`, and returns the dot
/// products of the new column `lane` with all new columns.
#[inline(always)]
fn update_rows<S: Simd>(simd: S, rows: &mut [Row], lane: usize, multiples: f32x8<S>) -> f32x8<S> {
    let previous_lane = lane.saturating_sub(1);
    let lane_multiple = f32x8::splat(simd, multiples[lane]);
    // Independent accumulators hide the latency of the additions.
    let mut sums = [f32x8::splat(simd, 0.0); 4];
    let (groups, remainder) = rows.as_chunks_mut::<4>();
    macro_rules! update_group {
        ($rows:expr) => {
            for (row, sum) in $rows.iter_mut().zip(&mut sums) {
                let factor = f32x8::splat(simd, row[previous_lane]);
                // Recomputing this lane is faster than broadcasting it from `updated`.
                let element = lane_multiple.mul_add(factor, row[lane]);
                let updated = multiples.mul_add(factor, load_row(simd, row));
                updated.store_array(row);
                *sum = updated.mul_add(element, *sum);
            }
        };
    }
    update_group!(remainder);
    for group in groups {
        update_group!(group);
    }
    (sums[0] + sums[1]) + (sums[2] + sums[3])
}
