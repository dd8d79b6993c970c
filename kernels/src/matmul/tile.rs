//! The microkernel, which accumulates a tile of a few rows by a few vectors in registers.
//!
//! If the width is not a multiple of the lane count, the last vector is shifted left to overlap the
//! previous one. Only a result narrower than one vector needs partial loads and stores.

use super::options::{Epilogue, InitialValue, MatmulOptions};
use crate::load_store::{compute_before_later_loads, load_lanes, store_lanes};
use fearless_simd::prelude::*;
use std::ops::Range;

/// The maximum inner dimension of a depth block. A packed panel of this depth fits the L1 cache.
pub(crate) const MAX_DEPTH: usize = 256;

/// The operands of `c = a b`, whose inner dimension is `depth`.
#[derive(Clone, Copy)]
pub(crate) struct Operands<'a> {
    pub a: *const f32,
    /// Either this or `a_column_stride` is 1.
    pub a_row_stride: usize,
    pub a_column_stride: usize,
    /// Points to the first column of the current panel.
    pub b: *const f32,
    pub b_row_stride: usize,
    pub c: *mut f32,
    pub c_row_stride: usize,
    pub depth: usize,
    pub options: &'a MatmulOptions<'a>,
}

/// One term of a product's sums: a column of `a` times a row of `b`.
#[derive(Clone, Copy)]
pub(crate) struct Term {
    /// The offset of the column's element in each row of `a`.
    pub a_offset: usize,
    pub b_row: usize,
}

/// Returns the width of the next panel: two vectors, or all remaining columns if they fit in three.
/// A last panel of a single vector would not saturate the multiply-add units.
#[inline(always)]
pub(crate) fn choose_panel_width<S: Simd>(remaining_column_count: usize) -> usize {
    if remaining_column_count <= 3 * S::f32s::LEN {
        remaining_column_count
    } else {
        2 * S::f32s::LEN
    }
}

/// Computes the given `rows` and `columns` of the result. `columns` spans at most three vectors.
///
/// # Safety
/// `rows` and `columns` must be inside `operands.c`. Each row of `operands.b` must have at least
/// `columns.len()` elements, and at least one whole vector.
#[inline(never)] // All callers share one instantiation of the tiles.
pub(crate) unsafe fn multiply_panel<S: Simd>(
    simd: S,
    operands: &Operands,
    rows: Range<usize>,
    columns: Range<usize>,
) {
    simd.vectorize(
        #[inline(always)]
        // SAFETY: the caller gives the same guarantees.
        || unsafe { multiply_panel_terms(simd, operands, None, rows, columns) },
    )
}

/// Like [`multiply_panel`], but with `terms`, sums those instead of all `operands.depth` terms.
///
/// # Safety
/// The same as for [`multiply_panel`], and each of `terms` must be inside the operands.
#[inline(always)]
pub(crate) unsafe fn multiply_panel_terms<S: Simd>(
    simd: S,
    operands: &Operands,
    terms: Option<&[Term]>,
    rows: Range<usize>,
    columns: Range<usize>,
) {
    // With local copies, the compiler knows that stores to `c` do not alias the operands.
    let options = *operands.options;
    let operands = &Operands {
        options: &options,
        ..*operands
    };
    let mut row = rows.start;
    let column = columns.start;
    let width = columns.len();
    // Splits `rows` into tiles of nearly equal height. A tile higher than `$max_height`
    // would exceed AVX2's registers.
    macro_rules! multiply_tiles {
        (vectors: $vectors:literal, heights: $max_height:literal $($height:literal)*) => {
            for tile_count in (1..=rows.len().div_ceil($max_height)).rev() {
                let remaining_count = rows.end - row;
                let height = if tile_count == 1 {
                    remaining_count
                } else {
                    let fits_lower = remaining_count <= tile_count * ($max_height - 1);
                    $max_height - usize::from(fits_lower)
                };
                // SAFETY: `row..row + height` is a subrange of `rows`.
                unsafe {
                    match height {
                        $($height => multiply_tile::<S, $height, $vectors>(
                            simd, operands, terms, row, column, width,
                        ),)*
                        _ => multiply_tile::<S, $max_height, $vectors>(
                            simd, operands, terms, row, column, width,
                        ),
                    }
                }
                row += height;
            }
        };
    }
    match width.div_ceil(S::f32s::LEN) {
        1 => multiply_tiles!(vectors: 1, heights: 8 7 6 5 4 3 2 1),
        2 => multiply_tiles!(vectors: 2, heights: 6 5 4 3 2 1),
        _ => multiply_tiles!(vectors: 3, heights: 3 2 1),
    }
}

/// Computes `ROW_COUNT` rows and `width` columns of the result, from `first_row` and
/// `first_column`.
///
/// # Safety
/// The same as for [`multiply_panel_terms`], with those rows and columns.
#[inline(always)]
#[expect(
    clippy::needless_range_loop,
    reason = "constant indices keep `sums` in registers"
)]
unsafe fn multiply_tile<S: Simd, const ROW_COUNT: usize, const VECTOR_COUNT: usize>(
    simd: S,
    operands: &Operands,
    terms: Option<&[Term]>,
    first_row: usize,
    first_column: usize,
    width: usize,
) {
    let lane_count = S::f32s::LEN;
    let zero = S::f32s::splat(simd, 0.0);
    let active_lane_count = if VECTOR_COUNT == 1 { width } else { lane_count };
    let mut vector_offsets = [0; VECTOR_COUNT];
    for vector in 1..VECTOR_COUNT {
        vector_offsets[vector] = if vector + 1 < VECTOR_COUNT {
            vector * lane_count
        } else {
            width - lane_count
        };
    }
    let mut sums = [[zero; VECTOR_COUNT]; ROW_COUNT];
    let Operands {
        c, c_row_stride, ..
    } = *operands;
    // Runs `$body` for each accumulator, with its row in the tile and its offset in `c`.
    macro_rules! for_each_sum {
        (|$sum:ident, $row:ident, $offset:ident| $body:expr) => {
            for $row in 0..ROW_COUNT {
                for vector in 0..VECTOR_COUNT {
                    let $offset =
                        (first_row + $row) * c_row_stride + first_column + vector_offsets[vector];
                    let $sum = &mut sums[$row][vector];
                    $body;
                }
            }
        };
    }
    // SAFETY: the caller guarantees that the tile is in bounds, and `matmul` checked the lengths of
    // `biases` and `activations`.
    unsafe {
        match operands.options.initial_value {
            InitialValue::Zero => {}
            InitialValue::Bias(biases) => for_each_sum!(|sum, row, _offset| {
                *sum = S::f32s::splat(simd, *biases.get_unchecked(first_row + row))
            }),
            InitialValue::Existing => for_each_sum!(|sum, row, offset| {
                *sum = load_lanes(simd, c.add(offset), active_lane_count)
            }),
        }
        // Adds the product of the row of `b` at `$b` and the column of `a` that `$element` reads.
        macro_rules! accumulate_outer_product {
            ($b:expr, |$row:ident| $element:expr) => {{
                let mut b_vectors = [zero; VECTOR_COUNT];
                for vector in 0..VECTOR_COUNT {
                    b_vectors[vector] =
                        load_lanes(simd, $b.add(vector_offsets[vector]), lane_count);
                }
                for $row in 0..ROW_COUNT {
                    let a_vector = S::f32s::splat(simd, $element);
                    for vector in 0..VECTOR_COUNT {
                        sums[$row][vector] =
                            a_vector.mul_add(b_vectors[vector], sums[$row][vector]);
                        // Otherwise LLVM may issue all broadcasts first, and spill `sums` for them.
                        compute_before_later_loads::<S>(sums[$row][vector]);
                    }
                }
            }};
        }
        // Opaque pointers stay in registers. Otherwise each iteration derives them anew.
        let get_a_rows = || -> [_; ROW_COUNT] {
            std::array::from_fn(|row| {
                std::hint::black_box(operands.a.add((first_row + row) * operands.a_row_stride))
            })
        };
        let mut b = operands.b;
        if let Some(terms) = terms {
            let a_rows = get_a_rows();
            for &term in terms {
                let b_row = b.add(term.b_row * operands.b_row_stride);
                accumulate_outer_product!(b_row, |row| *a_rows[row].add(term.a_offset));
            }
        } else if operands.a_row_stride == 1 {
            let mut a_column = operands.a.add(first_row);
            for _ in 0..operands.depth {
                accumulate_outer_product!(b, |row| *a_column.add(row));
                a_column = a_column.wrapping_add(operands.a_column_stride);
                b = b.wrapping_add(operands.b_row_stride);
            }
        } else {
            let a_rows = get_a_rows();
            for index in 0..operands.depth {
                accumulate_outer_product!(b, |row| *a_rows[row].add(index));
                b = b.wrapping_add(operands.b_row_stride);
            }
        }
        match operands.options.epilogue {
            Epilogue::Identity => {}
            // With this order of operands, `max` propagates NaN on both x86 and Arm.
            Epilogue::LeakyRelu { slope: 0.0 } => {
                for_each_sum!(|sum, row, _offset| *sum = zero.max(*sum))
            }
            Epilogue::LeakyReluGradient {
                slope: 0.0,
                activations,
            } => for_each_sum!(|sum, row, offset| {
                let activation =
                    load_lanes(simd, activations.as_ptr().add(offset), active_lane_count);
                let mask = activation.simd_gt(zero).to_vector();
                let mask_bits = mask.bitcast::<<S::f32s as SimdFloat<S>>::Bits>();
                *sum = S::f32s::from_bits(sum.to_bits() & mask_bits)
            }),
            Epilogue::LeakyRelu { slope } => for_each_sum!(|sum, row, _offset| {
                *sum = sum.simd_lt(zero).select(*sum * slope, *sum)
            }),
            Epilogue::LeakyReluGradient { slope, activations } => {
                for_each_sum!(|sum, row, offset| {
                    let activation =
                        load_lanes(simd, activations.as_ptr().add(offset), active_lane_count);
                    *sum = activation.simd_gt(zero).select(*sum, *sum * slope)
                })
            }
        }
        for_each_sum!(|sum, row, offset| store_lanes::<S>(*sum, c.add(offset), active_lane_count));
    }
}
