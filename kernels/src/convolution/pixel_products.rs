//! The output, or the input's gradient, as one matrix product for each of its pixels.

use super::geometry::{Connection, Geometry, ImageShape};
use crate::isa;
use crate::matmul::tile::{Operands, Term, choose_panel_width, multiply_panel_terms};
use crate::matmul::{Epilogue, InitialValue, MatmulOptions};
use fearless_simd::dispatch;
use std::collections::BTreeMap;

/// The side of the convolution whose pixels are computed from those of the other side.
#[derive(Clone, Copy)]
pub(super) enum Side {
    Input,
    Output,
}

/// The product for one pixel of the result.
struct PixelProduct {
    term_list_index: usize,
    /// The row of the source that the terms' rows are relative to.
    first_source_row: usize,
}

pub(super) struct PixelProducts {
    source: ImageShape,
    result: ImageShape,
    weight_size: usize,
    /// The distance between the weights of two channels of the result.
    weight_stride: usize,
    /// Pixels with the same position relative to the borders and the stride share a list.
    term_lists: Vec<Vec<Term>>,
    pixels: Vec<PixelProduct>,
}

/// A kernel element, and the pixel of the source that it multiplies.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Tap {
    kernel_element: usize,
    source_pixel: usize,
}

impl PixelProducts {
    pub fn new(geometry: Geometry, connections: &[Vec<Connection>], side: Side) -> Self {
        let output = geometry.compute_output_shape();
        let kernel_size = connections.len();
        let patch_size = geometry.input.channel_count * kernel_size;
        let (source, source_weight_stride, result, weight_stride) = match side {
            Side::Output => (geometry.input, kernel_size, output, patch_size),
            Side::Input => (output, patch_size, geometry.input, kernel_size),
        };
        let mut pixel_taps = vec![Vec::with_capacity(kernel_size); result.count_pixels()];
        for (kernel_element, element_connections) in connections.iter().enumerate() {
            for connection in element_connections {
                let (source_pixel, result_pixel) = match side {
                    Side::Output => (connection.input_pixel, connection.output_pixel),
                    Side::Input => (connection.output_pixel, connection.input_pixel),
                };
                pixel_taps[result_pixel].push(Tap {
                    kernel_element,
                    source_pixel,
                });
            }
        }
        let mut term_lists = Vec::new();
        let mut list_indices = BTreeMap::new();
        let mut pixels = Vec::new();
        for mut taps in pixel_taps {
            let first_source_row = taps.iter().map(|tap| tap.source_pixel).min().unwrap_or(0);
            taps.iter_mut()
                .for_each(|tap| tap.source_pixel -= first_source_row);
            let term_list_index = *list_indices.entry(taps).or_insert_with_key(|taps| {
                let terms = (0..source.channel_count).flat_map(|channel| {
                    taps.iter().map(move |tap| Term {
                        a_offset: channel * source_weight_stride + tap.kernel_element,
                        b_row: channel * source.count_pixels() + tap.source_pixel,
                    })
                });
                term_lists.push(terms.collect());
                term_lists.len() - 1
            });
            pixels.push(PixelProduct {
                term_list_index,
                first_source_row,
            });
        }
        PixelProducts {
            source,
            result,
            weight_size: output.channel_count * patch_size,
            weight_stride,
            term_lists,
            pixels,
        }
    }

    /// Computes `result` from `source`. A bias belongs to a channel.
    pub fn compute_result(
        &self,
        weight: &[f32],
        source: &[f32],
        result: &mut [f32],
        options: MatmulOptions,
    ) {
        let batch_size = source.len() / self.source.count_features();
        assert!(batch_size >= isa::count_lanes() && weight.len() == self.weight_size);
        assert_eq!(result.len(), self.result.count_features() * batch_size);
        if let InitialValue::Bias(biases) = options.initial_value {
            assert_eq!(biases.len(), self.result.channel_count);
        }
        if let Epilogue::LeakyReluGradient { activations, .. } = options.epilogue {
            assert_eq!(activations.len(), result.len());
        }
        // The result is a matrix with one row for each channel, in which a pixel has `batch_size` columns.
        let operands = Operands {
            a: weight.as_ptr(),
            a_row_stride: self.weight_stride,
            a_column_stride: 1,
            b: source.as_ptr(),
            b_row_stride: batch_size,
            c: result.as_mut_ptr(),
            c_row_stride: self.pixels.len() * batch_size,
            depth: 0,
            options: &options,
        };
        dispatch!(isa::simd_level(), simd => self.multiply_pixels(simd, &operands))
    }

    #[inline(always)]
    fn multiply_pixels<S: fearless_simd::Simd>(&self, simd: S, operands: &Operands) {
        let batch_size = operands.b_row_stride;
        for (pixel_index, pixel) in self.pixels.iter().enumerate() {
            let terms = &self.term_lists[pixel.term_list_index];
            let mut example = 0;
            while example < batch_size {
                let width = choose_panel_width::<S>(batch_size - example);
                let column = pixel_index * batch_size + example;
                // SAFETY: `new` built the terms inside the weight and the source, whose lengths
                // `compute_result` checked. `batch_size`, and so `width`, is at least one vector.
                unsafe {
                    let panel = Operands {
                        b: operands
                            .b
                            .add(pixel.first_source_row * batch_size + example),
                        ..*operands
                    };
                    let rows = 0..self.result.channel_count;
                    multiply_panel_terms(simd, &panel, Some(terms), rows, column..column + width);
                }
                example += width;
            }
        }
    }
}
