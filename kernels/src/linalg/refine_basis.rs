//! The language's `refine_basis`: one step of orthogonal iteration.
//!
//! The Q of a QR decomposition does not change if a column is multiplied by a positive number, so
//! `a` and each column of `q` are scaled freely.

use super::block_gram_schmidt::BlockGramSchmidt;
use super::columns::{load_block, locate_block, store_block, view_as_block};
use super::gram_schmidt::orthonormalize_strips;
use super::householder::ReflectorSequence;
use super::matrix_vector::multiply_vector;
use super::normalize::{
    NonFiniteError, SymmetricPart, flush_small_elements, flush_small_lanes, rescale_columns,
};
use super::panels::{PANEL_STRIP_COUNT, PANEL_WIDTH, PanelRow, multiply_panels};
use super::qr::decompose_strip;
use super::strips::{Row, STRIP_WIDTH, multiply_strips, view_buffer};
use crate::buffer::{Matrix, Shape};
use crate::isa;
use crate::matrix_arguments::{MatrixOperand, Scratch};
use fearless_simd::{dispatch, prelude::*};

/// The multiple of the identity that is added to `normalize(a)`.
const SHIFT: f64 = 0.01;
/// From this side on, panels are faster than strips.
const MIN_PANEL_SIDE: usize = 64;
/// Below this [`Factors::measure_alignment`], Gram-Schmidt has to repeat so many projections that
/// Householder's method is faster.
const MIN_ALIGNMENT: f64 = 6e-3;

/// Grows `scratch` for [`refine_basis`].
pub(crate) fn reserve_basis_scratch(side: usize, scratch: &mut Scratch) {
    StripWorkspace::new(side, scratch);
    if side >= MIN_PANEL_SIDE {
        PanelWorkspace::new(side, scratch);
    }
}

/// Sets `output` to the Q of the QR decomposition of `(normalize(a) + SHIFT I) q`. All matrices
/// have `side` rows and columns.
pub(crate) fn refine_basis(
    q: &[f32],
    a: &[f32],
    side: usize,
    output: &mut [f32],
    scratch: &mut Scratch,
) {
    assert!(
        [q.len(), a.len(), output.len()] == [side * side; 3],
        "`q`, `a` and `output` must be {side} x {side}"
    );
    let result =
        dispatch!(isa::simd_level(), simd => try_refine_basis(simd, q, a, side, output, scratch));
    if result.is_err() {
        output.fill(f32::NAN);
    }
}

#[inline(always)]
fn try_refine_basis<S: Simd>(
    simd: S,
    q: &[f32],
    a: &[f32],
    side: usize,
    output: &mut [f32],
    scratch: &mut Scratch,
) -> Result<(), NonFiniteError> {
    let factors = Factors {
        simd,
        a: SymmetricPart::new(simd, a, side)?,
        q: q.iter().any(|&element| element != 0.0).then_some(q),
    };
    // Gram-Schmidt takes a quarter fewer operations, but fails on nearly dependent columns.
    if side >= MIN_PANEL_SIDE
        && factors.measure_alignment(side, &mut scratch.0[0]) >= MIN_ALIGNMENT
        && PanelWorkspace::new(side, scratch).run_gram_schmidt(&factors, output)?
    {
        return Ok(());
    }
    let mut workspace = StripWorkspace::new(side, scratch);
    factors.load_shifted(
        view_as_block(workspace.shifted),
        view_as_block(workspace.buffer),
    );
    workspace.compute_product(&factors)?;
    if side >= MIN_PANEL_SIDE || !workspace.run_gram_schmidt(simd, output) {
        workspace.run_householder(simd, output);
    }
    Ok(())
}

/// The factors of the matrix that is decomposed.
struct Factors<'a, S: Simd> {
    simd: S,
    a: SymmetricPart<'a, S>,
    /// `None` for a basis of zeros, which counts as the identity.
    q: Option<&'a [f32]>,
}

impl<S: Simd> Factors<'_, S> {
    /// Estimates the squared cosine between the last column of `q` and that of the product, which is
    /// 1 for an eigenvector. It may be NaN for extreme magnitudes.
    fn measure_alignment(&self, side: usize, buffer: &mut Matrix) -> f64 {
        // The first basis is the identity, which can be aligned by chance but is no eigenbasis.
        let Some(q) = self.q.filter(|q| q.last() != Some(&1.0)) else {
            return 0.0;
        };
        let (column, product) = view_buffer(buffer, 2 * side).split_at_mut(side);
        for (element, row) in column.iter_mut().zip(q.chunks_exact(side)) {
            *element = row[side - 1];
        }
        let a = MatrixOperand {
            elements: self.a.matrix,
            shape: Shape::new(side, side),
            is_transposed: true,
        };
        multiply_vector(a, column, product);
        let shift = SHIFT * self.a.mean_eigenvalue / self.a.scale;
        let [mut xx, mut xy, mut yy] = [0.0; 3];
        for (&x, &y) in column.iter().zip(&*product) {
            let [x, y] = [f64::from(x), f64::from(y) + shift * f64::from(x)];
            [xx, xy, yy] = [xx + x * x, xy + x * y, yy + y * y];
        }
        xy * xy / (xx * yy)
    }

    /// Sets `blocks` to a positive multiple of `normalize(a) + SHIFT I`. Overwrites `buffer`, which
    /// has the size of one block.
    #[inline(always)]
    fn load_shifted<const COUNT: usize>(
        &self,
        blocks: &mut [[Row; COUNT]],
        buffer: &mut [[Row; COUNT]],
    ) {
        let side = buffer.len();
        for (index, block) in blocks.chunks_exact_mut(side).enumerate() {
            let shift = if self.a.mean_eigenvalue > 0.0 {
                self.a.load_block(block, index, buffer);
                (SHIFT * self.a.mean_eigenvalue) as f32
            } else {
                block.fill([Row::default(); COUNT]);
                1.0
            };
            for (column, row) in block[locate_block::<COUNT>(side, index)]
                .iter_mut()
                .enumerate()
            {
                row.as_flattened_mut()[column] += shift;
            }
        }
    }
}

/// The memory for small matrices, and for Householder's method.
struct StripWorkspace<'a> {
    /// The strips of `normalize(a) + SHIFT I`, and then those of Gram-Schmidt's result.
    shifted: &'a mut [Row],
    /// The vectors start as the matrix that is decomposed.
    reflectors: ReflectorSequence<'a>,
    /// One strip.
    buffer: &'a mut [Row],
}

impl<'a> StripWorkspace<'a> {
    #[inline(always)]
    fn new(side: usize, scratch: &'a mut Scratch) -> Self {
        let [shifted, vectors, couplings, buffer, ..] = &mut scratch.0;
        StripWorkspace {
            shifted: view_buffer(shifted, side.div_ceil(STRIP_WIDTH) * side),
            reflectors: ReflectorSequence::new(vectors, couplings, side),
            buffer: view_buffer(buffer, side),
        }
    }

    /// Sets `reflectors.vectors` to `shifted q`, with each column scaled.
    #[inline(always)]
    fn compute_product<S: Simd>(&mut self, factors: &Factors<S>) -> Result<(), NonFiniteError> {
        let shifted_strips = self.shifted.chunks_exact(self.buffer.len());
        for (index, shifted) in shifted_strips.clone().enumerate() {
            let product = self.reflectors.vectors.strip_mut(index);
            let Some(q) = factors.q else {
                product.copy_from_slice(shifted);
                continue;
            };
            load_block(view_as_block(self.buffer), index, q);
            rescale_columns(factors.simd, view_as_block(self.buffer))?;
            for (tile, shifted) in product.chunks_mut(STRIP_WIDTH).zip(shifted_strips.clone()) {
                let sums = multiply_strips(factors.simd, shifted, self.buffer);
                for (row, sum) in tile.iter_mut().zip(sums) {
                    flush_small_lanes(sum).store_array(row);
                }
            }
        }
        Ok(())
    }

    /// Sets `output` to the Q of the product. Returns `false` if its columns are nearly dependent.
    #[inline(always)]
    fn run_gram_schmidt<S: Simd>(&mut self, simd: S, output: &mut [f32]) -> bool {
        let side = self.buffer.len();
        for (index, strip) in self.shifted.chunks_exact_mut(side).enumerate() {
            strip.copy_from_slice(self.reflectors.vectors.strip(index));
        }
        let is_orthonormal = orthonormalize_strips(simd, self.shifted, side, self.buffer);
        if is_orthonormal {
            for (index, strip) in self.shifted.chunks_exact_mut(side).enumerate() {
                store_block(view_as_block(strip), index, output);
            }
        }
        is_orthonormal
    }

    /// Sets `output` to the Q of the product.
    #[inline(always)]
    fn run_householder<S: Simd>(&mut self, simd: S, output: &mut [f32]) {
        for index in 0..self.reflectors.vectors.strip_count {
            let signs = decompose_strip(simd, &mut self.reflectors, index);
            self.reflectors.form_strip(simd, index, &signs, self.buffer);
            store_block(view_as_block(self.buffer), index, output);
        }
    }
}

/// The memory for large matrices.
struct PanelWorkspace<'a> {
    /// The panels of `normalize(a) + SHIFT I`.
    shifted: &'a mut [PanelRow],
    /// One panel.
    buffer: &'a mut [PanelRow],
    basis: BlockGramSchmidt<'a>,
}

impl<'a> PanelWorkspace<'a> {
    fn new(side: usize, scratch: &'a mut Scratch) -> Self {
        let [shifted, basis_buffers @ .., buffer] = &mut scratch.0;
        PanelWorkspace {
            shifted: view_buffer(shifted, side.div_ceil(PANEL_WIDTH) * side),
            buffer: view_buffer(buffer, side),
            basis: BlockGramSchmidt::new(side, basis_buffers),
        }
    }

    /// Sets `output` to the Q of the product of `factors`. Returns `false` if its columns are nearly
    /// dependent.
    #[inline(always)]
    fn run_gram_schmidt<S: Simd>(
        mut self,
        factors: &Factors<S>,
        output: &mut [f32],
    ) -> Result<bool, NonFiniteError> {
        let (simd, side) = (factors.simd, self.buffer.len());
        factors.load_shifted(self.shifted, self.buffer);
        let shifted_panels = self.shifted.chunks_exact(side);
        for (index, shifted) in shifted_panels.clone().enumerate() {
            let product = self.basis.panel_mut(index);
            if let Some(q) = factors.q {
                load_block(self.buffer, index, q);
                rescale_columns(simd, self.buffer)?;
                let width = locate_block::<PANEL_STRIP_COUNT>(side, index).len();
                if width < PANEL_WIDTH {
                    product.fill(PanelRow::default());
                }
                for (rows, shifted) in product.chunks_mut(PANEL_WIDTH).zip(shifted_panels.clone()) {
                    multiply_panels(simd, shifted, self.buffer, width, rows);
                    flush_small_elements(simd, bytemuck::cast_slice_mut(rows));
                }
            } else {
                product.copy_from_slice(shifted);
            }
            if !self.basis.orthonormalize_panel(simd, index) {
                return Ok(false);
            }
            store_block(self.basis.panel_mut(index), index, output);
        }
        Ok(true)
    }
}
