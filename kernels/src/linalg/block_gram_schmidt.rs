//! The Q of a square matrix by block Gram-Schmidt, on panels of a few strips.
//!
//! Cancellation makes a new panel lose orthogonality to some earlier panels, usually to few. So each
//! finished panel has a few probe vectors, which are sums of its columns with random signs. A new
//! panel is reorthogonalized only against the panels to whose probes it is not orthogonal.

use super::columns::locate_block;
use super::gram_schmidt::orthonormalize_strips;
use super::panels::{
    PANEL_STRIP_COUNT, PANEL_WIDTH, PanelRow, add_panel_product, multiply_by_panel, multiply_panels,
};
use super::strips::{Row, STRIP_WIDTH, load_row, view_buffer};
use crate::buffer::Matrix;
use fearless_simd::{f32x8, prelude::*};

/// The probes of each panel. Errors can cancel in one probe, but rarely do in all.
const PROBE_COUNT: usize = 3;
/// The sign of each column in each probe.
const PROBE_SIGNS: [PanelRow; PROBE_COUNT] = {
    const RANDOM_BITS: u128 = 0x243f_6a88_85a3_08d3_1319_8a2e_0370_7344;
    let mut signs = [[[1.0; STRIP_WIDTH]; PANEL_STRIP_COUNT]; PROBE_COUNT];
    let mut index = 0;
    while index < PROBE_COUNT * PANEL_WIDTH {
        if RANDOM_BITS >> index & 1 == 1 {
            signs.as_flattened_mut().as_flattened_mut()[index] = -1.0;
        }
        index += 1;
    }
    signs
};
/// The largest accepted dot product of a column and a probe.
const MAX_PROBE_ERROR: f32 = 1.5e-6;
/// Removing a dot product below this from orthonormal columns leaves them orthonormal.
const MAX_CORRECTION: f32 = 5e-5;
/// The limit on how often a panel is orthonormalized.
const MAX_PASS_COUNT: usize = 3;

/// The memory for orthonormalizing a square matrix.
pub(super) struct BlockGramSchmidt<'a> {
    side: usize,
    /// Each panel has `side` rows. The last one is padded with zero columns.
    panels: &'a mut [PanelRow],
    /// Each probe has `side` elements.
    probes: &'a mut [f32],
    /// The current panel, in strips.
    strips: &'a mut [Row],
    /// One more strip.
    buffer: &'a mut [Row],
    /// The dot products of the current panel with an earlier one.
    coefficients: &'a mut [PanelRow],
    /// The dot products of the current panel with the probes.
    errors: &'a mut [PanelRow],
}

impl<'a> BlockGramSchmidt<'a> {
    /// Creates the memory for a matrix of `side`.
    pub fn new(side: usize, buffers: &'a mut [Matrix; 4]) -> Self {
        let panel_count = side.div_ceil(PANEL_WIDTH);
        let probe_count = panel_count * PROBE_COUNT;
        let [panels, probes, strips, products] = buffers;
        let (buffer, strips) =
            view_buffer(strips, (1 + PANEL_STRIP_COUNT) * side).split_at_mut(side);
        let (coefficients, errors) =
            view_buffer(products, PANEL_WIDTH + probe_count).split_at_mut(PANEL_WIDTH);
        BlockGramSchmidt {
            side,
            panels: view_buffer(panels, panel_count * side),
            probes: view_buffer(probes, probe_count * side),
            strips,
            buffer,
            coefficients,
            errors,
        }
    }

    /// Returns panel `index`, which the caller fills before orthonormalizing it.
    #[inline(always)]
    pub fn panel_mut(&mut self, index: usize) -> &mut [PanelRow] {
        &mut self.panels[index * self.side..][..self.side]
    }

    fn count_columns(&self, index: usize) -> usize {
        locate_block::<PANEL_STRIP_COUNT>(self.side, index).len()
    }

    /// Makes panel `index` orthonormal, and orthogonal to the panels before it. Returns `false`, with
    /// unspecified contents, if the columns are nearly dependent.
    #[inline(always)]
    pub fn orthonormalize_panel<S: Simd>(&mut self, simd: S, index: usize) -> bool {
        if let Some(previous_index) = index.checked_sub(1) {
            self.compute_probes(simd, previous_index);
        }
        for earlier_index in 0..index {
            self.project_panel(simd, index, earlier_index);
        }
        for _ in 0..MAX_PASS_COUNT {
            if !self.orthonormalize_columns(simd, index) {
                return false;
            }
            if index == 0 {
                return true;
            }
            let width = self.count_columns(index);
            let panel = &self.panels[index * self.side..][..self.side];
            let probes = (&*self.probes, [self.side, 1]);
            multiply_by_panel(
                simd,
                probes,
                panel,
                width,
                &mut self.errors[..index * PROBE_COUNT],
            );
            let mut max_error = 0.0f32;
            for earlier_index in 0..index {
                let mut errors = f32x8::splat(simd, 0.0);
                for panel_row in &self.errors[earlier_index * PROBE_COUNT..][..PROBE_COUNT] {
                    for row in &panel_row[..width.div_ceil(STRIP_WIDTH)] {
                        errors = errors.max(load_row(simd, row).abs());
                    }
                }
                let error = errors.reduce_max();
                max_error = max_error.max(error);
                if error > MAX_PROBE_ERROR {
                    self.project_panel(simd, index, earlier_index);
                }
            }
            if max_error <= MAX_CORRECTION {
                return true;
            }
        }
        false
    }

    /// Makes the columns of panel `index` orthonormal.
    #[inline(always)]
    fn orthonormalize_columns<S: Simd>(&mut self, simd: S, index: usize) -> bool {
        let [side, width] = [self.side, self.count_columns(index)];
        let panel = &mut self.panels[index * side..][..side];
        let strips = &mut self.strips[..width.div_ceil(STRIP_WIDTH) * side];
        for (offset, strip) in strips.chunks_exact_mut(side).enumerate() {
            for (row, panel_row) in strip.iter_mut().zip(&*panel) {
                *row = panel_row[offset];
            }
        }
        if !orthonormalize_strips(simd, strips, width, self.buffer) {
            return false;
        }
        for (offset, strip) in strips.chunks_exact(side).enumerate() {
            for (row, panel_row) in strip.iter().zip(&mut *panel) {
                panel_row[offset] = *row;
            }
        }
        true
    }

    /// Sets the probes of the finished panel `index`.
    #[inline(always)]
    fn compute_probes<S: Simd>(&mut self, simd: S, index: usize) {
        let panel = &self.panels[index * self.side..][..self.side];
        let probes = self
            .probes
            .chunks_exact_mut(self.side)
            .skip(index * PROBE_COUNT);
        for (probe, signs) in probes.zip(&PROBE_SIGNS) {
            for (element, panel_row) in probe.iter_mut().zip(panel) {
                let mut sums = f32x8::splat(simd, 0.0);
                for (row, signs) in panel_row.iter().zip(signs) {
                    sums = load_row(simd, row).mul_add(load_row(simd, signs), sums);
                }
                *element = sums.reduce_sum();
            }
        }
    }

    /// Subtracts from panel `index` its projection on panel `earlier_index`.
    #[inline(always)]
    fn project_panel<S: Simd>(&mut self, simd: S, index: usize, earlier_index: usize) {
        let [side, width] = [self.side, self.count_columns(index)];
        let (earlier_panels, rest) = self.panels.split_at_mut(index * side);
        let earlier = &earlier_panels[earlier_index * side..][..side];
        let panel = &mut rest[..side];
        multiply_panels(simd, earlier, panel, width, self.coefficients);
        for coefficient in bytemuck::cast_slice_mut::<_, f32>(self.coefficients) {
            *coefficient = -*coefficient;
        }
        add_panel_product(simd, panel, earlier, self.coefficients, width);
    }
}
