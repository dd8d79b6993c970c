//! Householder reflectors `H = I - τ v vᵀ`, applied in blocks of 8.

use super::normalize::MIN_MAGNITUDE;
use super::precision::Precision;
use super::strip_products::add_strip_product;
use super::strips::{Row, STRIP_WIDTH, Strips, Tile, multiply_strips, view_buffer};
use crate::buffer::Matrix;
use fearless_simd::prelude::*;

/// The reflector that maps a vector `x` to a multiple of the first unit vector. Its `v` is `x` with
/// the first element replaced by `head`.
#[derive(Clone, Copy, Default)]
pub(super) struct Reflector<T> {
    pub head: T,
    pub tau: T,
    /// The first element of `H x`.
    pub image: T,
}

impl<T: Precision> Reflector<T> {
    /// Creates the reflector for an `x` with this `first_element` and `squared_norm`. Returns
    /// `None` if `x` is negligible, in which case the caller sets `v` to zero.
    #[inline(always)]
    pub fn new(first_element: T, squared_norm: T) -> Option<Self> {
        if squared_norm < (MIN_MAGNITUDE * MIN_MAGNITUDE).into() {
            return None;
        }
        let signed_norm = squared_norm.sqrt().copysign(first_element);
        Some(Reflector {
            head: first_element + signed_norm,
            tau: (squared_norm + first_element * signed_norm).recip(),
            image: -signed_norm,
        })
    }
}

/// The orthogonal matrix `Q = H₀ H₁ ...`. Block `b` is the product of the reflectors in strip `b`.
pub(super) struct ReflectorSequence<'a> {
    /// Column `k` is the `v` of `Hₖ`. The tiles above the diagonal count as zero and are not read.
    pub vectors: Strips<'a>,
    /// For each block, `-τᵢ vᵢᵀvⱼ` at `[i][j]`, and `-τᵢ` on the diagonal.
    couplings: &'a mut [Tile],
}

impl<'a> ReflectorSequence<'a> {
    /// Creates a sequence with unspecified contents.
    #[inline(always)]
    pub fn new(
        vector_buffer: &'a mut Matrix,
        coupling_buffer: &'a mut Matrix,
        side: usize,
    ) -> Self {
        let vectors = Strips::new(vector_buffer, side);
        let couplings = view_buffer(coupling_buffer, vectors.strip_count);
        ReflectorSequence { vectors, couplings }
    }

    /// Prepares `block` for use, once its strip of `vectors` is final.
    #[inline(always)]
    pub fn finish_block<S: Simd>(&mut self, simd: S, block: usize) {
        let vectors = &self.vectors.strip(block)[block * STRIP_WIDTH..];
        let products = multiply_strips(simd, vectors, vectors);
        for (index, row) in self.couplings[block].iter_mut().enumerate() {
            let squared_norm = products[index][index];
            let negated_tau = if squared_norm > 0.0 {
                -2.0 / squared_norm
            } else {
                0.0
            };
            (products[index] * negated_tau).store_array(row);
            row[index] = negated_tau;
        }
    }

    /// Multiplies strip `index` of `vectors` by the transposes of the blocks before it.
    #[inline(always)]
    pub fn apply_previous_blocks<S: Simd>(&mut self, simd: S, index: usize) {
        for block in 0..index {
            let [vectors, strip] = self.vectors.strips_mut([block, index]);
            apply_block::<S, true>(simd, block, vectors, &self.couplings[block], strip);
        }
    }

    /// Multiplies `strip` by `Q`. Below its first `tile_count` tiles, `strip` must be zero.
    #[inline(always)]
    pub fn multiply_strip<S: Simd>(&self, simd: S, strip: &mut [Row], tile_count: usize) {
        for block in (0..tile_count).rev() {
            apply_block::<S, false>(
                simd,
                block,
                self.vectors.strip(block),
                &self.couplings[block],
                strip,
            );
        }
    }

    /// Sets `strip` to strip `index` of `Q`, with its columns multiplied by `scales`.
    #[inline(always)]
    pub fn form_strip<S: Simd>(&self, simd: S, index: usize, scales: &Row, strip: &mut [Row]) {
        strip.fill(Row::default());
        for (lane, (row, &scale)) in strip[index * STRIP_WIDTH..]
            .iter_mut()
            .zip(scales)
            .enumerate()
        {
            row[lane] = scale;
        }
        self.multiply_strip(simd, strip, index + 1);
    }
}

/// Multiplies `strip` by the block that has these `vectors` and `coupling`, or by its transpose.
#[inline(always)]
fn apply_block<S: Simd, const IS_TRANSPOSED: bool>(
    simd: S,
    block: usize,
    vectors: &[Row],
    coupling: &Tile,
    strip: &mut [Row],
) {
    let vectors = &vectors[block * STRIP_WIDTH..];
    let strip = &mut strip[block * STRIP_WIDTH..];
    // A triangular solve gives the multiple of each `v` that its reflector adds to each column.
    let mut multiples = multiply_strips(simd, vectors, strip);
    let get_index = |step: usize| {
        if IS_TRANSPOSED {
            step
        } else {
            STRIP_WIDTH - 1 - step
        }
    };
    for step in 0..STRIP_WIDTH {
        let index = get_index(step);
        let mut multiple = multiples[index] * coupling[index][index];
        for earlier_index in (0..step).map(get_index) {
            multiple = multiples[earlier_index].mul_add(coupling[index][earlier_index], multiple);
        }
        multiples[index] = multiple;
    }
    add_strip_product(simd, strip, vectors, &multiples);
}
