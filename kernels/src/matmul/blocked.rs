//! Validates the operands, and splits a multiplication into depth blocks and panels.

use super::options::{Epilogue, InitialValue, MatmulOptions};
use super::tile::{MAX_DEPTH, Operands, choose_panel_width, multiply_panel};
use super::vector;
use crate::buffer::Shape;
use crate::isa;
use crate::load_store::{copy_short, load_lanes, store_lanes};
use crate::transpose::{Strided, transpose_strided};
use fearless_simd::{dispatch, prelude::*};
use ndarray::{ArrayView2, ArrayViewMut2};
use std::cell::UnsafeCell;
use std::ops::Range;

/// Three vectors of the widest instruction set.
const MAX_PANEL_WIDTH: usize = 48;
/// An unpacked panel that spans more elements than this evicts itself from the L1 cache.
const MAX_UNPACKED_SPAN: usize = 8192;
/// The elements of the left operand that stay in the L2 cache while each panel is multiplied.
const MAX_BLOCK_SIZE: usize = 48 * 1024;
/// The rows of a tile in a panel of two vectors.
const TILE_HEIGHT: usize = 6;

#[repr(align(64))]
struct PackBuffer(UnsafeCell<[f32; MAX_DEPTH * MAX_PANEL_WIDTH]>);

thread_local! {
    // A buffer on the stack would need stack probes, which take as long as a small multiplication.
    static PACK_BUFFER: PackBuffer =
        const { PackBuffer(UnsafeCell::new([0.0; MAX_DEPTH * MAX_PANEL_WIDTH])) };
}

/// Computes `c = epilogue(initial_value + a b)`.
///
/// # Panics
/// If the shapes do not match or are empty, if the rows of `c` are not contiguous, or if neither
/// the rows nor the columns of `a` or of `b` are contiguous.
pub fn matmul(
    c: ArrayViewMut2<f32>,
    a: ArrayView2<f32>,
    b: ArrayView2<f32>,
    options: MatmulOptions,
) {
    multiply_views(c, a, b, options, true)
}

/// Computes `c = a b`, each element as the multiply-add chain in ascending order.
pub(crate) fn multiply_tiled(c: ArrayViewMut2<f32>, a: ArrayView2<f32>, b: ArrayView2<f32>) {
    multiply_views(c, a, b, MatmulOptions::default(), false)
}

/// The implementation of [`matmul`]. The paths for vectors sum in a different order than the tiles.
fn multiply_views(
    mut c: ArrayViewMut2<f32>,
    a: ArrayView2<f32>,
    b: ArrayView2<f32>,
    options: MatmulOptions,
    allows_vector_paths: bool,
) {
    let (m, n) = c.dim();
    let k = a.ncols();
    assert!(
        a.nrows() == m && b.dim() == (k, n) && m * n * k > 0,
        "`a`, `b` and `c` must have the nonempty shapes (m, k), (k, n) and (m, n)"
    );
    let convert_strides = |strides: &[isize]| {
        [0, 1].map(|axis| usize::try_from(strides[axis]).expect("strides must not be negative"))
    };
    let [c_row_stride, c_column_stride] = convert_strides(c.strides());
    let [b_row_stride, b_column_stride] = convert_strides(b.strides());
    // The stride of an axis of length 1 is arbitrary.
    let b_column_stride = if n == 1 { 1 } else { b_column_stride };
    assert!(c_column_stride == 1 || n == 1);
    assert!(b_column_stride == 1 || b_row_stride == 1 || k == 1);
    let [a_row_stride, a_column_stride] = match convert_strides(a.strides()) {
        [_, column_stride] if m == 1 => [1, column_stride],
        [row_stride, _] if k == 1 => [row_stride, 1],
        strides => strides,
    };
    assert!(a_row_stride == 1 || a_column_stride == 1);
    if let InitialValue::Bias(biases) = options.initial_value {
        assert_eq!(biases.len(), m);
    }
    if let Epilogue::LeakyReluGradient { activations, .. } = options.epilogue {
        assert!(activations.len() >= (m - 1) * c_row_stride + n);
    }
    if allows_vector_paths
        && (n == 1 || k == 1)
        && let Some(c) = c.as_slice_mut()
        && let Some(a_elements) = a.as_slice_memory_order()
        && let Some(b) = b.as_slice()
    {
        if n == 1 {
            return vector::multiply_matrix_vector(
                c,
                a_elements,
                a.is_standard_layout(),
                b,
                options,
            );
        }
        if let InitialValue::Zero = options.initial_value
            && let Epilogue::Identity = options.epilogue
        {
            return vector::compute_outer_product(c, a_elements, b);
        }
    }
    let operands = Operands {
        a: a.as_ptr(),
        a_row_stride,
        a_column_stride,
        b: b.as_ptr(),
        b_row_stride,
        c: c.as_mut_ptr(),
        c_row_stride,
        depth: k,
        options: &options,
    };
    // SAFETY: the pointers and strides come from live views whose shapes were checked above.
    dispatch!(isa::simd_level(), simd => unsafe {
        multiply_operands(simd, &operands, b_column_stride, Shape::new(m, n))
    })
}

/// Multiplies `operands` block by block.
///
/// # Safety
/// `operands` and `b_column_stride` must describe a valid, nonempty multiplication whose result has
/// `c_shape`. Either `b_column_stride` or `operands.b_row_stride` must be 1, unless the depth is 1.
#[inline(always)]
pub(super) unsafe fn multiply_operands<S: Simd>(
    simd: S,
    operands: &Operands,
    b_column_stride: usize,
    c_shape: Shape,
) {
    let Operands { depth, options, .. } = *operands;
    let Shape {
        row_count,
        column_count,
    } = c_shape;
    if depth <= MAX_DEPTH && row_count * depth <= MAX_BLOCK_SIZE {
        // SAFETY: the block is the whole multiplication.
        return unsafe {
            multiply_block(simd, operands, b_column_stride, 0..row_count, column_count)
        };
    }
    let block_depth = depth.div_ceil(depth.div_ceil(MAX_DEPTH));
    let row_block_count = (row_count * block_depth).div_ceil(MAX_BLOCK_SIZE);
    let block_height = row_count
        .div_ceil(row_block_count)
        .next_multiple_of(TILE_HEIGHT);
    for depth_offset in (0..depth).step_by(block_depth) {
        let mut block_options = *options;
        if depth_offset > 0 {
            block_options.initial_value = InitialValue::Existing;
        }
        if depth_offset + block_depth < depth {
            block_options.epilogue = Epilogue::Identity;
        }
        let block = Operands {
            a: operands
                .a
                .wrapping_add(depth_offset * operands.a_column_stride),
            b: operands
                .b
                .wrapping_add(depth_offset * operands.b_row_stride),
            depth: block_depth.min(depth - depth_offset),
            options: &block_options,
            ..*operands
        };
        for row in (0..row_count).step_by(block_height) {
            let rows = row..row_count.min(row + block_height);
            // SAFETY: `block` and `rows` are inside the multiplication.
            unsafe { multiply_block(simd, &block, b_column_stride, rows, column_count) };
        }
    }
}

/// Computes the given `rows` of the result, panel by panel.
///
/// # Safety
/// The same as for [`multiply_operands`], with `operands.depth <= MAX_DEPTH`.
#[inline(never)] // All callers share one instantiation of the packing.
unsafe fn multiply_block<S: Simd>(
    simd: S,
    operands: &Operands,
    b_column_stride: usize,
    rows: Range<usize>,
    column_count: usize,
) {
    let lane_count = S::f32s::LEN;
    let pack_buffer = PACK_BUFFER.with(|buffer| buffer.0.get().cast::<f32>());
    simd.vectorize(
        #[inline(always)]
        || {
            let mut column = 0;
            while column < column_count {
                let width = choose_panel_width::<S>(column_count - column);
                // SAFETY: the panel consists of the columns `column..column + width`, which are
                // inside `b`, and this thread's `PACK_BUFFER` has no other user.
                unsafe {
                    let mut panel = Operands {
                        b: operands.b.add(column * b_column_stride),
                        ..*operands
                    };
                    if b_column_stride != 1
                        || width < lane_count
                        || panel.depth * panel.b_row_stride > MAX_UNPACKED_SPAN
                    {
                        let packed = Strided::new(pack_buffer, width.next_multiple_of(lane_count));
                        pack_panel(simd, &panel, b_column_stride, width, packed);
                        panel.b = packed.pointer;
                        panel.b_row_stride = packed.row_stride;
                    }
                    multiply_panel(simd, &panel, rows.clone(), column..column + width);
                }
                column += width;
            }
        },
    )
}

/// Copies a panel of `operands.b` to `packed`. A panel narrower than a vector is padded with zeros.
///
/// # Safety
/// `operands.b` must have `operands.depth` rows of `width` elements, and `packed` must be valid for
/// `operands.depth` rows.
#[inline(always)]
unsafe fn pack_panel<S: Simd>(
    simd: S,
    operands: &Operands,
    b_column_stride: usize,
    width: usize,
    packed: Strided<*mut f32>,
) {
    let lane_count = S::f32s::LEN;
    // SAFETY: all offsets are inside the panel and `packed`, which the caller guarantees are valid.
    unsafe {
        if width < lane_count {
            packed
                .pointer
                .write_bytes(0, operands.depth * packed.row_stride);
        }
        if b_column_stride != 1 {
            let source = Strided::new(operands.b, b_column_stride);
            return transpose_strided(simd, source, packed, Shape::new(width, operands.depth));
        }
        for row in 0..operands.depth {
            let source = operands.b.add(row * operands.b_row_stride);
            let destination = packed.pointer.add(row * packed.row_stride);
            match width.checked_sub(lane_count) {
                Some(last_offset) => {
                    for offset in [0, lane_count.min(last_offset), last_offset] {
                        let vector = load_lanes(simd, source.add(offset), lane_count);
                        store_lanes::<S>(vector, destination.add(offset), lane_count);
                    }
                }
                None => copy_short(source, destination, width),
            }
        }
    }
}
