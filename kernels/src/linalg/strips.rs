//! The memory layout of the decompositions: a square matrix as vertical strips of 8 columns.
//!
//! A strip is contiguous, so it stays in the L1 cache while others stream past it, and each of its
//! rows is one vector. A transformation from the left then needs no horizontal sums.

use super::precision::{Precision, splat};
use crate::buffer::{Matrix, Shape};
use crate::transpose::{Strided, transpose_strided};
use fearless_simd::{f32x8, f64x4, mask32x8, prelude::*, u8x16, u8x32};

/// The number of columns in a strip.
pub(super) const STRIP_WIDTH: usize = 8;

/// One row of a strip.
pub(super) type Row<T = f32> = [T; STRIP_WIDTH];

/// A square part of a strip.
pub(super) type Tile<T = f32> = [Row<T>; STRIP_WIDTH];

/// Loads `row` into a vector.
#[inline(always)]
pub(super) fn load_row<S: Simd, T: Precision>(simd: S, row: &Row<T>) -> T::Vector<S> {
    T::Vector::<S>::load_array_ref(simd, row)
}

/// Returns the vector whose lanes are 0, 1, 2 and so on.
#[inline(always)]
fn get_lane_indices<S: Simd, T: Precision>(simd: S) -> T::Vector<S> {
    load_row::<S, T>(
        simd,
        &[0f32, 1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0].map(Into::into),
    )
}

/// Sets the lanes up to and including `lane` to 0.
#[inline(always)]
pub(super) fn keep_lanes_after<S: Simd, T: Precision>(
    simd: S,
    vector: T::Vector<S>,
    lane: usize,
) -> T::Vector<S> {
    let is_kept =
        get_lane_indices::<S, T>(simd).simd_gt(splat::<S, T>(simd, f32::from(lane as u8).into()));
    is_kept.select(vector, splat(simd, T::zero()))
}

/// Sets `lane` to `value` without a scalar store, which would stall the next vector load.
#[inline(always)]
pub(super) fn replace_lane<S: Simd>(
    simd: S,
    vector: f32x8<S>,
    lane: usize,
    value: f32,
) -> f32x8<S> {
    let is_replaced = get_lane_indices::<S, f32>(simd).simd_eq(f32::from(lane as u8));
    is_replaced.select(f32x8::splat(simd, value), vector)
}

/// Resizes `buffer` to `count` items, and returns them with unspecified contents.
#[inline(always)]
pub(super) fn view_buffer<T: bytemuck::Pod>(buffer: &mut Matrix, count: usize) -> &mut [T] {
    buffer.reshape(count, size_of::<T>() / size_of::<f32>());
    bytemuck::cast_slice_mut(buffer)
}

/// Returns the rows of `xᵀy` for two strips, which have the same length.
///
/// The sums run from the last row to the first. A reflector's first element is its largest, and
/// adding it last reduces the rounding error.
#[inline(always)]
pub(super) fn multiply_strips<S: Simd>(simd: S, x: &[Row], y: &[Row]) -> [f32x8<S>; STRIP_WIDTH] {
    // Broadcasting single elements would take more loads than multiply-adds. So a pair of elements
    // is broadcast, and multiplied by the row of `y` both as it is and with its pairs swapped.
    let mut sums = [f32x8::splat(simd, 0.0); STRIP_WIDTH];
    for (x_row, y_row) in x.iter().zip(y).rev() {
        let y_row = load_row(simd, y_row);
        let swapped_row = swap_pairs(simd, y_row);
        for ([straight, crossed], &pair) in sums
            .as_chunks_mut()
            .0
            .iter_mut()
            .zip(x_row.as_chunks::<2>().0)
        {
            let pairs: f32x8<S> = f64x4::splat(simd, bytemuck::cast(pair)).bitcast();
            *straight = y_row.mul_add(pairs, *straight);
            *crossed = swapped_row.mul_add(pairs, *crossed);
        }
    }
    let is_even = mask32x8::from_slice(simd, &[-1, 0, -1, 0, -1, 0, -1, 0]);
    for [even_row, odd_row] in sums.as_chunks_mut().0 {
        let [straight, crossed] = [*even_row, swap_pairs(simd, *odd_row)];
        *even_row = is_even.select(straight, crossed);
        *odd_row = is_even.select(crossed, straight);
    }
    sums
}

/// Swaps each even lane with the next one.
#[inline(always)]
fn swap_pairs<S: Simd>(simd: S, vector: f32x8<S>) -> f32x8<S> {
    let byte_indices =
        u8x16::load_array(simd, [4, 5, 6, 7, 0, 1, 2, 3, 12, 13, 14, 15, 8, 9, 10, 11]);
    vector.swizzle_dyn_within_blocks(u8x32::block_splat(byte_indices))
}

/// Returns the transpose of `tile`.
#[inline(always)]
pub(super) fn transpose_tile<S: Simd>(simd: S, tile: &Tile) -> Tile {
    let mut result = Tile::default();
    let source = Strided::new(tile.as_ptr().cast(), STRIP_WIDTH);
    let destination = Strided::new(result.as_mut_ptr().cast(), STRIP_WIDTH);
    // SAFETY: `tile` and `result` are distinct arrays of this shape.
    unsafe {
        transpose_strided(
            simd,
            source,
            destination,
            Shape::new(STRIP_WIDTH, STRIP_WIDTH),
        )
    };
    result
}

/// A square matrix in strips, padded with zeros to whole tiles.
pub(super) struct Strips<'a, T = f32> {
    tiles: &'a mut [Tile<T>],
    pub side: usize,
    pub strip_count: usize,
}

impl<'a, T: Precision> Strips<'a, T> {
    /// Creates a matrix in `buffer`. The caller must fill every strip before it is read.
    #[inline(always)]
    pub fn new(buffer: &'a mut Matrix, side: usize) -> Self {
        let strip_count = side.div_ceil(STRIP_WIDTH);
        let tiles = view_buffer::<Tile<T>>(buffer, strip_count * strip_count);
        if !side.is_multiple_of(STRIP_WIDTH) {
            for strip in tiles.chunks_exact_mut(strip_count) {
                strip[strip_count - 1] = Tile::default();
            }
        }
        Strips {
            tiles,
            side,
            strip_count,
        }
    }

    /// Returns the rows of all strips, with the padding.
    #[inline(always)]
    pub fn rows_mut(&mut self) -> &mut [Row<T>] {
        self.tiles.as_flattened_mut()
    }

    /// Returns the `side` rows of strip `index`.
    #[inline(always)]
    pub fn strip(&self, index: usize) -> &[Row<T>] {
        &self.tiles[index * self.strip_count..].as_flattened()[..self.side]
    }

    /// The mutable form of [`Self::strip`].
    #[inline(always)]
    pub fn strip_mut(&mut self, index: usize) -> &mut [Row<T>] {
        &mut self.tiles[index * self.strip_count..].as_flattened_mut()[..self.side]
    }

    /// Returns the strips at `indices`, which must be distinct.
    #[inline(always)]
    pub fn strips_mut<const COUNT: usize>(
        &mut self,
        indices: [usize; COUNT],
    ) -> [&mut [Row<T>]; COUNT] {
        let padded_side = self.strip_count * STRIP_WIDTH;
        let ranges = indices.map(|index| index * padded_side..index * padded_side + self.side);
        self.rows_mut()
            .get_disjoint_mut(ranges)
            .expect("`indices` must be distinct and in bounds")
    }
}

impl Strips<'_> {
    /// Transposes the matrix.
    #[inline(always)]
    pub fn transpose<S: Simd>(&mut self, simd: S) {
        self.combine_with_transpose(
            simd,
            #[inline(always)]
            |_, mirrored| mirrored,
        );
    }

    /// Sets each element to `combine(element, the element at the transposed position)`.
    #[inline(always)]
    pub fn combine_with_transpose<S: Simd>(
        &mut self,
        simd: S,
        combine: impl Fn(f32x8<S>, f32x8<S>) -> f32x8<S>,
    ) {
        for strip in 0..self.strip_count {
            for tile in 0..=strip {
                let upper_index = strip * self.strip_count + tile;
                let lower_index = tile * self.strip_count + strip;
                let mut lower = transpose_tile(simd, &self.tiles[upper_index]);
                let mut upper = transpose_tile(simd, &self.tiles[lower_index]);
                for (mirrored, index) in [(&mut upper, upper_index), (&mut lower, lower_index)] {
                    for (result, row) in mirrored.iter_mut().zip(&self.tiles[index]) {
                        combine(load_row(simd, row), load_row(simd, result)).store_array(result);
                    }
                }
                self.tiles[upper_index] = upper;
                self.tiles[lower_index] = lower;
            }
        }
    }
}
