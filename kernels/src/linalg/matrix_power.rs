//! The language's `matrix_power`.
//!
//! The matrix is reduced to `Q T Qᵀ` with a tridiagonal `T`. If no eigenvalue needs clamping and
//! the exponent is in `[-1, 1]`, a rational approximation gives the power of `T` in quadratic time.
//! Otherwise `T` is diagonalized, which takes longer.

use super::columns::{load_block, store_block, view_as_block};
use super::diagonal::fill_diagonal_matrix;
use super::eigen::{EigenBuffers, diagonalize};
use super::householder::ReflectorSequence;
use super::normalize::{MIN_MAGNITUDE, NonFiniteError, SymmetricPart};
use super::padded::PaddedLayout;
use super::quadrature::PartialFractions;
use super::reduction::{ReductionBuffers, tridiagonalize};
use super::resolvent::{FactorRow, ResolventBuffers, evaluate_upper_half};
use super::strips::{Row, STRIP_WIDTH, Strips, load_row, view_buffer};
use super::tridiagonal::Tridiagonal;
use crate::buffer::{Matrix, Shape};
use crate::isa;
use crate::matrix_arguments::Scratch;
use crate::transpose::{Strided, transpose_strided};
use fearless_simd::{dispatch, prelude::*};

const MIN_DAMPING: f32 = 1e-6;
// The following constants are multiples of the damping, because an error in an eigenvalue changes
// the result in proportion to its quotient by the damping.

/// Negative eigenvalues above minus this are not worth clamping. Rounding a singular matrix to
/// single precision gives such eigenvalues.
const CLAMPING_TOLERANCE: f64 = 2e-3;
/// The largest root mean square of eigenvalues that is reduced in single precision.
const MAX_SINGLE_PRECISION_RMS: f64 = 1e3;
/// The tolerance of the eigendecomposition.
const EIGENVALUE_TOLERANCE: f64 = 1e-6;

/// The function `(max(x, 0) + damping)^exponent`.
#[derive(Clone, Copy)]
struct DampedPower {
    exponent: f64,
    damping: f64,
}

/// The roles of the buffers of a [`Scratch`].
struct PowerBuffers<'a> {
    vectors: &'a mut Matrix,
    result: &'a mut Matrix,
    couplings: &'a mut Matrix,
    tridiagonal: &'a mut Matrix,
    /// Each phase uses these for its own vectors.
    temporaries: &'a mut [Matrix; 2],
}

impl<'a> PowerBuffers<'a> {
    fn new(scratch: &'a mut Scratch) -> Self {
        let [vectors, result, couplings, tridiagonal, temporaries @ ..] = &mut scratch.0;
        PowerBuffers {
            vectors,
            result,
            couplings,
            tridiagonal,
            temporaries,
        }
    }
}

/// Grows `scratch` for [`compute_power`].
pub(crate) fn reserve_power_scratch(side: usize, scratch: &mut Scratch) {
    let buffers = PowerBuffers::new(scratch);
    let [first_temporary, second_temporary] = buffers.temporaries;
    ReflectorSequence::new(buffers.vectors, buffers.couplings, side);
    Tridiagonal::new(buffers.tridiagonal, side);
    ReductionBuffers {
        matrix: buffers.result,
        vectors: first_temporary,
    }
    .reserve(side);
    view_buffer::<FactorRow>(first_temporary, side);
    view_buffer::<f64>(second_temporary, side);
    EigenBuffers::new(first_temporary, second_temporary, side);
    dispatch!(isa::simd_level(), simd => {
        let layout = PaddedLayout::new(simd, side, side);
        layout.reshape_square(buffers.vectors);
        layout.reshape_square(buffers.result);
    })
}

/// Sets `output` to `matrix_power(a, exponent, damping)`. Both have `side` rows and columns.
pub(crate) fn compute_power(
    a: &[f32],
    side: usize,
    exponent: f32,
    damping: f32,
    output: &mut [f32],
    scratch: &mut Scratch,
) {
    assert!(
        [a.len(), output.len()] == [side * side; 2],
        "`a` and `output` must be {side} x {side}"
    );
    let power = DampedPower {
        exponent: exponent.into(),
        damping: damping.abs().max(MIN_DAMPING).into(),
    };
    let is_finite = exponent.is_finite()
        && damping.is_finite()
        && dispatch!(isa::simd_level(), simd => try_compute_power(simd, a, side, power, output, scratch)).is_ok();
    if !is_finite {
        output.fill(f32::NAN);
    }
}

#[inline(always)]
fn try_compute_power<S: Simd>(
    simd: S,
    a: &[f32],
    side: usize,
    power: DampedPower,
    output: &mut [f32],
    scratch: &mut Scratch,
) -> Result<(), NonFiniteError> {
    let PowerBuffers {
        vectors,
        result,
        couplings,
        tridiagonal,
        temporaries: [first_temporary, second_temporary],
    } = PowerBuffers::new(scratch);
    let symmetric_part = SymmetricPart::new(simd, a, side)?;
    let mean_eigenvalue = symmetric_part.mean_eigenvalue;
    if mean_eigenvalue <= 0.0 {
        let value = libm::pow(power.damping, power.exponent) as f32;
        fill_diagonal_matrix(output, Shape::new(side, side), value);
        return Ok(());
    }
    let mut reflectors = ReflectorSequence::new(vectors, couplings, side);
    for index in 0..reflectors.vectors.strip_count {
        let strip = view_as_block(reflectors.vectors.strip_mut(index));
        symmetric_part.load_block(strip, index, view_buffer(first_temporary, side));
    }
    let mut tridiagonal = Tridiagonal::new(tridiagonal, side);
    let max_rms = MAX_SINGLE_PRECISION_RMS * power.damping * mean_eigenvalue;
    let buffers = ReductionBuffers {
        matrix: result,
        vectors: first_temporary,
    };
    tridiagonalize(simd, &mut reflectors, max_rms, buffers, &mut tridiagonal);
    tridiagonal.scale(mean_eigenvalue.recip());

    let tolerance = CLAMPING_TOLERANCE * power.damping;
    if power.exponent.abs() <= 1.0 && tridiagonal.is_positive_definite(tolerance) {
        let max_eigenvalue = tridiagonal.compute_norm() + power.damping;
        shift_and_scale(&mut tridiagonal, power.damping, max_eigenvalue.recip());
        let min_argument = (power.damping - tolerance) / max_eigenvalue;
        let function = PartialFractions::approximate_power(power.exponent, min_argument);
        let buffers = ResolventBuffers {
            factors: view_buffer(first_temporary, side),
            diagonal: view_buffer(second_temporary, side),
        };
        let mut half = Strips::new(result, side);
        evaluate_upper_half(simd, &function, &tridiagonal, buffers, &mut half);
        let scale = libm::pow(max_eigenvalue, power.exponent) as f32;
        store_transformed(simd, &reflectors, half, scale, output);
    } else {
        let tolerance = EIGENVALUE_TOLERANCE * power.damping;
        let buffers = EigenBuffers::new(first_temporary, second_temporary, side);
        let bases = [&mut *output, view_buffer(result, side * side)];
        diagonalize(simd, &mut tridiagonal, tolerance, bases, buffers);
        let factor_buffers = [&mut *result, first_temporary];
        let layout = form_factor(
            simd,
            &reflectors,
            power,
            tridiagonal.diagonal,
            output,
            factor_buffers,
        );
        layout.store_gram(result, vectors, output);
    }
    Ok(())
}

/// Computes `matrix = (matrix + shift I) factor`, and sets negligible off-diagonal elements to 0.
#[inline(always)]
fn shift_and_scale(matrix: &mut Tridiagonal, shift: f64, factor: f64) {
    matrix
        .diagonal
        .iter_mut()
        .for_each(|element| *element += shift);
    matrix.scale(factor);
    for element in matrix.off_diagonal.iter_mut() {
        *element = if element.abs() < MIN_MAGNITUDE.into() {
            0.0
        } else {
            *element
        };
    }
}

/// Sets `output` to `scale Q (half + halfᵀ) Qᵀ`, for an upper triangular `half`.
#[inline(always)]
fn store_transformed<S: Simd>(
    simd: S,
    reflectors: &ReflectorSequence,
    mut half: Strips,
    scale: f32,
    output: &mut [f32],
) {
    let strip_count = half.strip_count;
    for index in 0..strip_count {
        reflectors.multiply_strip(simd, half.strip_mut(index), index + 1);
    }
    half.transpose(simd);
    for index in 0..strip_count {
        reflectors.multiply_strip(simd, half.strip_mut(index), strip_count);
    }
    half.combine_with_transpose(
        simd,
        #[inline(always)]
        |element, mirrored| (element + mirrored) * scale,
    );
    for index in 0..strip_count {
        store_block(view_as_block(half.strip_mut(index)), index, output);
    }
}

/// Sets `factor` to the `X` for which `XᵀX` is the result, and returns its layout. The columns of
/// `eigenvectors` are those of the tridiagonal matrix.
#[inline(always)]
fn form_factor<S: Simd>(
    simd: S,
    reflectors: &ReflectorSequence,
    power: DampedPower,
    eigenvalues: &[f64],
    eigenvectors: &[f32],
    [factor, strip_buffer]: [&mut Matrix; 2],
) -> PaddedLayout<S> {
    let side = eigenvalues.len();
    let layout = PaddedLayout::new(simd, side, side);
    layout.reshape_rectangular(factor);
    factor.fill(0.0);
    let strip = view_buffer(strip_buffer, side);
    let row_groups = factor.chunks_mut(STRIP_WIDTH * layout.row_stride);
    for (index, (rows, eigenvalues)) in row_groups.zip(eigenvalues.chunks(STRIP_WIDTH)).enumerate()
    {
        load_block(view_as_block(strip), index, eigenvectors);
        reflectors.multiply_strip(simd, strip, reflectors.vectors.strip_count);
        let mut roots = Row::default();
        for (root, eigenvalue) in roots.iter_mut().zip(eigenvalues) {
            let value = libm::pow(eigenvalue.max(0.0) + power.damping, 0.5 * power.exponent) as f32;
            *root = if value < f32::MIN_POSITIVE.sqrt() {
                0.0
            } else {
                value
            };
        }
        for row in strip.iter_mut() {
            (load_row(simd, row) * load_row(simd, &roots)).store_array(row);
        }
        let source = Strided::new(strip.as_ptr().cast(), STRIP_WIDTH);
        let destination = Strided::new(rows.as_mut_ptr(), layout.row_stride);
        // SAFETY: `strip` has `side` rows, and `rows` has a row of at least `side` elements for each
        // of `eigenvalues`.
        unsafe {
            transpose_strided(
                simd,
                source,
                destination,
                Shape::new(side, eigenvalues.len()),
            )
        };
    }
    layout
}
