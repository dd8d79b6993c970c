//! The language's `normalize`, and exact scaling that keeps intermediate values in the normal range.

use super::columns::{load_block, load_transposed_block};
use super::strips::{Row, STRIP_WIDTH, load_row};
use crate::load_store::copy_row;
use fearless_simd::{f32x8, i32x8, prelude::*};

/// In a matrix whose largest magnitude is about 1, smaller magnitudes than this are set to 0. They
/// would be lost to rounding anyway, and their products would be subnormal.
pub(super) const MIN_MAGNITUDE: f32 = 1e-15;

const MANTISSA_BIT_COUNT: u32 = f32::MANTISSA_DIGITS - 1;
/// The difference between the bits of `x` and those of `x / 2`.
const EXPONENT_UNIT: i32 = 1 << MANTISSA_BIT_COUNT;
const EXPONENT_MASK: i32 = f32::INFINITY.to_bits().cast_signed();

/// An argument has an infinite or NaN element.
pub(super) struct NonFiniteError;

/// Sets the lanes below [`MIN_MAGNITUDE`] to 0.
#[inline(always)]
pub(super) fn flush_small_lanes<S: Simd>(vector: f32x8<S>) -> f32x8<S> {
    // A `select` that is stored in place becomes a masked store, which is slow on AMD's CPUs.
    let bits = vector.bitcast::<i32x8<S>>();
    let is_kept = (-(bits & i32::MAX) + (MIN_MAGNITUDE.to_bits().cast_signed() - 1)) >> 31;
    (bits & is_kept).bitcast()
}

/// Sets the `elements` below [`MIN_MAGNITUDE`] to 0.
#[inline(always)]
pub(super) fn flush_small_elements<S: Simd>(simd: S, elements: &mut [f32]) {
    let (rows, remainder) = elements.as_chunks_mut::<STRIP_WIDTH>();
    for row in rows {
        flush_small_lanes(load_row(simd, row)).store_array(row);
    }
    for element in remainder {
        *element = flush_small_lanes(f32x8::splat(simd, *element))[0];
    }
}

/// Returns the exponent bits of each lane.
#[inline(always)]
fn extract_exponents<S: Simd>(vector: f32x8<S>) -> i32x8<S> {
    vector.bitcast::<i32x8<S>>() & EXPONENT_MASK
}

/// Returns the exponent bits of the largest magnitude in each column of `block`.
#[inline(always)]
fn find_max_exponents<S: Simd, const COUNT: usize>(
    simd: S,
    block: &[[Row; COUNT]],
) -> Result<[i32x8<S>; COUNT], NonFiniteError> {
    let mut max_exponents = [i32x8::splat(simd, 0); COUNT];
    for block_row in block {
        for (exponents, row) in max_exponents.iter_mut().zip(block_row) {
            *exponents = exponents.max(extract_exponents(load_row(simd, row)));
        }
    }
    for exponents in max_exponents {
        if exponents.simd_eq(EXPONENT_MASK).any_true() {
            return Err(NonFiniteError);
        }
    }
    Ok(max_exponents)
}

/// Returns the powers of two that take `max_exponents` closest to 1.
#[inline(always)]
fn compute_scales<S: Simd>(max_exponents: i32x8<S>) -> f32x8<S> {
    let reciprocals = -max_exponents + (EXPONENT_MASK - EXPONENT_UNIT);
    reciprocals.max(EXPONENT_UNIT).bitcast()
}

/// Multiplies `vector` by [`compute_scales`], and sets magnitudes below about [`MIN_MAGNITUDE`] to 0.
#[inline(always)]
fn rescale_lanes<S: Simd>(vector: f32x8<S>, max_exponents: i32x8<S>) -> f32x8<S> {
    // Comparing before multiplying avoids subnormal results.
    let min_bits = max_exponents - (1.0f32.to_bits() - MIN_MAGNITUDE.to_bits()).cast_signed();
    let is_small = vector.abs().bitcast::<i32x8<S>>().simd_lt(min_bits);
    is_small.select(f32x8::splat(vector.simd, 0.0), vector) * compute_scales(max_exponents)
}

/// Scales each column of `block` by a power of two, so that its largest magnitude is about 1.
#[inline(always)]
pub(super) fn rescale_columns<S: Simd, const COUNT: usize>(
    simd: S,
    block: &mut [[Row; COUNT]],
) -> Result<(), NonFiniteError> {
    let max_exponents = find_max_exponents(simd, block)?;
    for block_row in block {
        for (row, &exponents) in block_row.iter_mut().zip(&max_exponents) {
            rescale_lanes(load_row(simd, row), exponents).store_array(row);
        }
    }
    Ok(())
}

/// A multiple of the symmetric part of a square matrix, whose largest magnitude is at most 8.
pub(super) struct SymmetricPart<'a, S: Simd> {
    pub matrix: &'a [f32],
    max_exponents: i32x8<S>,
    /// The factor of the multiple.
    pub scale: f64,
    /// If this is positive, `normalize(matrix)` is the quotient of the multiple by it, which may
    /// exceed the range of `f32`.
    pub mean_eigenvalue: f64,
}

impl<'a, S: Simd> SymmetricPart<'a, S> {
    /// Chooses the multiple for the row-major `matrix`.
    #[inline(always)]
    pub fn new(simd: S, matrix: &'a [f32], side: usize) -> Result<Self, NonFiniteError> {
        let (rows, remainder) = matrix.as_chunks::<STRIP_WIDTH>();
        let mut last_row = Row::default();
        copy_row(&mut last_row[..remainder.len()], remainder);
        let [exponents] = find_max_exponents(simd, rows.as_chunks().0)?;
        let [last_exponents] = find_max_exponents(simd, &[[last_row]])?;
        let max_exponents = i32x8::splat(simd, exponents.max(last_exponents).reduce_max());
        let diagonal = matrix.iter().step_by(side + 1);
        let trace: f64 = diagonal.map(|&element| f64::from(element)).sum();
        let scale = 2.0 * f64::from(compute_scales(max_exponents)[0]);
        Ok(SymmetricPart {
            matrix,
            max_exponents,
            scale,
            mean_eigenvalue: scale * trace / side as f64,
        })
    }

    /// Sets `block` to block `index` of the columns. Overwrites `buffer`, which has the same size.
    #[inline(always)]
    pub fn load_block<const COUNT: usize>(
        &self,
        block: &mut [[Row; COUNT]],
        index: usize,
        buffer: &mut [[Row; COUNT]],
    ) {
        let SymmetricPart {
            matrix,
            max_exponents,
            ..
        } = *self;
        let simd = max_exponents.simd;
        load_block(block, index, matrix);
        load_transposed_block(simd, buffer, index, matrix);
        for (row, mirrored_row) in block
            .as_flattened_mut()
            .iter_mut()
            .zip(buffer.as_flattened())
        {
            let mirrored = rescale_lanes(load_row(simd, mirrored_row), max_exponents);
            (rescale_lanes(load_row(simd, row), max_exponents) + mirrored).store_array(row);
        }
    }
}
