//! Five Newton-Schulz iterations `X = X p(G)`, where `G = XᵀX`. This dominates the run time of most
//! searches.
//!
//! All square factors are symmetric and commute, so only the upper triangle of each product is
//! computed. Several iterations run on `G` alone, as `G = p(G) G p(G)`, and the product of their
//! factors is applied to `X` once. Each amplifies the rounding error of `G` by a factor of 12, so
//! `G` is recomputed from `X` after the third.

use crate::buffer::{Matrix, Shape};
use crate::linalg::PaddedLayout;
use crate::matmul::InitialValue;
use crate::matrix_arguments::Scratch;
use crate::{isa, slice_ops};
use fearless_simd::{dispatch, prelude::*};
use std::mem::swap;

/// Muon's polynomial is `p(G) = 3.4445 - 4.775 G + 2.0315 G²`. `X` is stored divided by this scale,
/// the fourth root of `1 / 2.0315`, which makes the quadratic coefficient 1.
const STORAGE_SCALE: f32 = 0.837_617_5;
const CONSTANT_COEFFICIENT: f32 = 3.4445;
const LINEAR_COEFFICIENT: f32 = -4.775 * STORAGE_SCALE * STORAGE_SCALE;
/// The lower bound on the Frobenius norm by which the input is divided.
const MIN_NORM: f32 = 1e-7;
/// Elements below this fraction of the norm are set to 0. They would be lost to rounding anyway,
/// and their products would be subnormal.
const MIN_RELATIVE_MAGNITUDE: f32 = 1e-15;
/// Below this side, a nearly square matrix is faster with one iteration at a time.
const MIN_GROUPED_SQUARE_SIDE: usize = 96;

/// Two iterations multiply `X` by `p(G) p(G p(G)²)`, which has degree 12. Four products evaluate it,
/// where the iterations take five. With `B = G - I` and these quadratics `qᵢ(B)`, lowest degree first:
///
/// ```text
/// R = q₀ + B³        S = q₁ + R²        factor = q₃ + (q₂ + S - 2 R) S
/// ```
const QUADRATICS: [[f32; 3]; 4] = [
    [1.234_254_6, 0.683_914_7, -1.187_694_3],
    [-0.147_185_95, -0.118_330_89, -0.649_062_06],
    [0.845_298_7, 0.554_420_8, -0.797_062_7],
    [1.288_306_7, 0.013_317_997, 1.032_144],
];

/// Muon's orthogonalization of `input`, scaled so that the elements have a magnitude of about 1.
pub(super) fn orthogonalize(
    input: &[f32],
    shape: Shape,
    output: &mut [f32],
    scratch: &mut Scratch,
) {
    assert!(input.len() == shape.element_count() && output.len() == input.len());
    let Shape {
        row_count,
        column_count,
    } = shape;
    dispatch!(isa::simd_level(), simd => {
        let height = row_count.max(column_count);
        let width = row_count.min(column_count);
        let norm = slice_ops::dot(simd, input, input).sqrt();
        let inverse_norm = libm::fmaximumf(norm, MIN_NORM).recip();
        let output_scale = (height as f32).sqrt();
        let scale_or_flush = |value: f32, factor: f32| {
            if (value * inverse_norm).abs() < MIN_RELATIVE_MAGNITUDE { 0.0 } else { value * factor }
        };
        if width == 1 {
            return output.iter_mut().zip(input).for_each(|(element, &value)| {
                *element = scale_or_flush(value, inverse_norm * output_scale)
            });
        }
        // `X` is transposed if necessary, so that `height >= width`.
        let layout = PaddedLayout::new(simd, height, width);
        let is_wide = row_count < column_count;
        reshape_buffers(layout, scratch);
        let [x, next_x, square_buffers @ ..] = &mut scratch.0;
        layout.load_input(input, is_wide, x);
        x.iter_mut().for_each(|element| {
            *element = scale_or_flush(*element, inverse_norm / STORAGE_SCALE)
        });

        // Only references are swapped, because other kernels have reserved each buffer's capacity.
        let [mut x, mut next_x] = [x, next_x];
        let is_grouped = 2 * height >= 3 * width || width >= MIN_GROUPED_SQUARE_SIDE;
        let group_sizes: &[usize] = if is_grouped { &[3, 2] } else { &[1; 5] };
        for (group_index, &iteration_count) in group_sizes.iter().enumerate() {
            layout.compute_gram(&mut square_buffers[0], x);
            let factor = compute_factor(layout, iteration_count, square_buffers, next_x);
            if group_index + 1 == group_sizes.len() {
                factor.iter_mut().for_each(|element| *element *= STORAGE_SCALE * output_scale);
            }
            layout.apply_factor(next_x, x, factor);
            swap(&mut x, &mut next_x);
        }
        layout.store_output(x, is_wide, output);
    })
}

/// Grows `scratch` for an input of `shape`.
pub(super) fn reserve_scratch(shape: Shape, scratch: &mut Scratch) {
    let height = shape.row_count.max(shape.column_count);
    let width = shape.row_count.min(shape.column_count);
    dispatch!(isa::simd_level(), simd => reshape_buffers(PaddedLayout::new(simd, height, width), scratch))
}

fn reshape_buffers<S: Simd>(layout: PaddedLayout<S>, scratch: &mut Scratch) {
    let (x_buffers, square_buffers) = scratch.0.split_at_mut(2);
    square_buffers
        .iter_mut()
        .for_each(|buffer| layout.reshape_square(buffer));
    layout.reshape_rectangular(&mut x_buffers[0]);
    // This buffer also holds a square factor.
    x_buffers[1].reshape(
        layout.height.max(square_buffers[0].row_count()),
        layout.row_stride,
    );
}

/// Returns the matrix by which 1 to 3 iterations multiply `X`, given `G` in the first of `buffers`.
/// Three iterations overwrite `first_factor`.
#[inline(always)]
fn compute_factor<'a, S: Simd>(
    layout: PaddedLayout<S>,
    iteration_count: usize,
    buffers: &'a mut [Matrix; 4],
    first_factor: &mut Matrix,
) -> &'a mut Matrix {
    let [gram, temporary, ..] = buffers;
    if iteration_count == 1 {
        evaluate_polynomial(layout, temporary, gram);
        return &mut buffers[1];
    }
    if iteration_count == 3 {
        evaluate_polynomial(layout, first_factor, gram);
        layout.multiply_squares(temporary, first_factor, gram, InitialValue::Zero);
        layout.multiply_squares(gram, first_factor, temporary, InitialValue::Zero);
    }
    let [double_factor, product, ..] = compute_double_factor(layout, buffers);
    if iteration_count == 2 {
        return double_factor;
    }
    layout.multiply_squares(product, first_factor, double_factor, InitialValue::Zero);
    product
}

/// Computes `result = p(gram)`.
#[inline(always)]
fn evaluate_polynomial<S: Simd>(layout: PaddedLayout<S>, result: &mut Matrix, gram: &Matrix) {
    layout.combine_squares(
        result,
        None,
        [(LINEAR_COEFFICIENT, gram)],
        CONSTANT_COEFFICIENT,
    );
    layout.multiply_squares(result, gram, gram, InitialValue::Existing);
}

/// Replaces `G` in the first of `buffers` by the matrix by which two iterations multiply `X`.
#[inline(always)]
fn compute_double_factor<S: Simd>(
    layout: PaddedLayout<S>,
    buffers: &mut [Matrix; 4],
) -> &mut [Matrix; 4] {
    let [b, square, r, s] = buffers;
    let [q0, q1, q2, q3] = QUADRATICS;
    layout.add_identity(b, -1.0);
    layout.multiply_squares(square, b, b, InitialValue::Zero);
    layout.combine_squares(r, None, [(q0[1], b), (q0[2], square)], q0[0]);
    layout.multiply_squares(r, b, square, InitialValue::Existing);
    layout.combine_squares(s, None, [(q1[1], b), (q1[2], square)], q1[0]);
    layout.multiply_squares(s, r, r, InitialValue::Existing);
    layout.combine_squares(
        r,
        Some(-2.0),
        [(q2[1], b), (q2[2], square), (1.0, s)],
        q2[0],
    );
    layout.combine_squares(b, Some(q3[1]), [(q3[2], square)], q3[0]);
    layout.multiply_squares(b, r, s, InitialValue::Existing);
    buffers
}
