//! Products of panels: contiguous blocks of a few strips, for matrices that exceed the L1 cache.
//!
//! They run on the general microkernel, which has more accumulators than the strips' kernels and
//! uses the widest vectors.

use super::padded_product::PaddedProduct;
use super::strips::{Row, STRIP_WIDTH};
use crate::buffer::Shape;
use crate::matmul::InitialValue;
use bytemuck::{cast_slice, cast_slice_mut};
use fearless_simd::prelude::*;

/// The number of strips in a panel.
pub(super) const PANEL_STRIP_COUNT: usize = 4;
/// The number of columns in a panel.
pub(super) const PANEL_WIDTH: usize = PANEL_STRIP_COUNT * STRIP_WIDTH;
/// This many rows of two panels fit in the L1 cache.
const ROW_BLOCK_SIZE: usize = 96;

/// One row of a panel.
pub(super) type PanelRow = [Row; PANEL_STRIP_COUNT];

/// Sets `width` columns of `result` to the first rows of `xᵀy`.
#[inline(always)]
pub(super) fn multiply_panels<S: Simd>(
    simd: S,
    x: &[PanelRow],
    y: &[PanelRow],
    width: usize,
    result: &mut [PanelRow],
) {
    multiply_by_panel(simd, (cast_slice(x), [1, PANEL_WIDTH]), y, width, result);
}

/// Sets `width` columns of `result`, rounded up to whole strips, to `a panel`.
#[inline(always)]
pub(super) fn multiply_by_panel<S: Simd>(
    simd: S,
    (a, a_strides): (&[f32], [usize; 2]),
    panel: &[PanelRow],
    width: usize,
    result: &mut [PanelRow],
) {
    let block_size = panel.len().div_ceil(panel.len().div_ceil(ROW_BLOCK_SIZE));
    let mut initial_value = InitialValue::Zero;
    for (block_index, rows) in panel.chunks(block_size).enumerate() {
        PaddedProduct {
            a: &a[block_index * block_size * a_strides[1]..],
            a_strides,
            b: cast_slice(rows),
            row_stride: PANEL_WIDTH,
            shape: Shape::new(result.len(), width.next_multiple_of(STRIP_WIDTH)),
            depth: rows.len(),
        }
        .store_result(simd, initial_value, cast_slice_mut(result));
        initial_value = InitialValue::Existing;
    }
}

/// Computes `width` columns of `panel += factors multiples`, for a square `multiples`.
#[inline(always)]
pub(super) fn add_panel_product<S: Simd>(
    simd: S,
    panel: &mut [PanelRow],
    factors: &[PanelRow],
    multiples: &[PanelRow],
    width: usize,
) {
    for (rows, factor_rows) in panel
        .chunks_mut(ROW_BLOCK_SIZE)
        .zip(factors.chunks(ROW_BLOCK_SIZE))
    {
        PaddedProduct {
            a: cast_slice(factor_rows),
            a_strides: [PANEL_WIDTH, 1],
            b: cast_slice(multiples),
            row_stride: PANEL_WIDTH,
            shape: Shape::new(rows.len(), width),
            depth: PANEL_WIDTH,
        }
        .store_result(simd, InitialValue::Existing, cast_slice_mut(rows));
    }
}
