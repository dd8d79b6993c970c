//! Copies between a square row-major matrix and a contiguous block of its columns.
//!
//! A block is `COUNT` strips wide, and has all rows. The last one is padded with zero columns.

use super::strips::{Row, STRIP_WIDTH};
use crate::buffer::Shape;
use crate::load_store::copy_row;
use crate::transpose::{Strided, transpose_strided};
use fearless_simd::prelude::*;
use std::ops::Range;

/// Returns the columns of block `index` in a matrix of `side`.
#[inline(always)]
pub(super) fn locate_block<const COUNT: usize>(side: usize, index: usize) -> Range<usize> {
    index * COUNT * STRIP_WIDTH..side.min((index + 1) * COUNT * STRIP_WIDTH)
}

/// Views `strip` as a block.
#[inline(always)]
pub(super) fn view_as_block(strip: &mut [Row]) -> &mut [[Row; 1]] {
    strip.as_chunks_mut().0
}

/// Copies block `index` of `matrix` to `block`.
#[inline(always)]
pub(super) fn load_block<const COUNT: usize>(
    block: &mut [[Row; COUNT]],
    index: usize,
    matrix: &[f32],
) {
    let side = block.len();
    let columns = locate_block::<COUNT>(side, index);
    let rows = block.iter_mut().zip(matrix.chunks_exact(side));
    if columns.len() == COUNT * STRIP_WIDTH {
        for (block_row, row) in rows {
            block_row.copy_from_slice(&row[columns.clone()].as_chunks().0[..COUNT]);
        }
    } else {
        for (block_row, row) in rows {
            *block_row = [Row::default(); COUNT];
            copy_row(
                &mut block_row.as_flattened_mut()[..columns.len()],
                &row[columns.clone()],
            );
        }
    }
}

/// Copies block `index` of the transpose of `matrix` to `block`.
#[inline(always)]
pub(super) fn load_transposed_block<S: Simd, const COUNT: usize>(
    simd: S,
    block: &mut [[Row; COUNT]],
    index: usize,
    matrix: &[f32],
) {
    let side = block.len();
    let rows = locate_block::<COUNT>(side, index);
    if rows.len() < COUNT * STRIP_WIDTH {
        block.fill([Row::default(); COUNT]);
    }
    let source = Strided::new(matrix[rows.start * side..rows.end * side].as_ptr(), side);
    let destination = Strided::new(block.as_mut_ptr().cast(), COUNT * STRIP_WIDTH);
    // SAFETY: `source` is a slice of this shape, and `block` has `side` rows that are wide enough.
    unsafe { transpose_strided(simd, source, destination, Shape::new(rows.len(), side)) }
}

/// Copies `block` to block `index` of `matrix`.
#[inline(always)]
pub(super) fn store_block<const COUNT: usize>(
    block: &[[Row; COUNT]],
    index: usize,
    matrix: &mut [f32],
) {
    let side = block.len();
    let columns = locate_block::<COUNT>(side, index);
    let rows = block.iter().zip(matrix.chunks_exact_mut(side));
    if columns.len() == COUNT * STRIP_WIDTH {
        for (block_row, row) in rows {
            row[columns.clone()].as_chunks_mut().0[..COUNT].copy_from_slice(block_row);
        }
    } else {
        for (block_row, row) in rows {
            copy_row(
                &mut row[columns.clone()],
                &block_row.as_flattened()[..columns.len()],
            );
        }
    }
}
