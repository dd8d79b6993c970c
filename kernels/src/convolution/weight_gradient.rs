//! The gradient of a convolution's weight. Each of its elements is a dot product over pixels and
//! examples. The examples map to the vector lanes, which are summed last, so nothing is transposed.

use super::geometry::{Connection, Geometry};
use crate::isa;
use crate::load_store::load_lanes;
use fearless_simd::{dispatch, prelude::*};
use std::array::from_fn;
use std::ops::Range;

/// The elements of each channel that are summed at a time. A tile's channels then fit the L1 cache.
const MAX_CHUNK_SIZE: usize = 768;

/// An image for each example of a batch.
#[derive(Clone, Copy)]
struct Images<'a> {
    elements: &'a [f32],
    channel_count: usize,
    channel_size: usize,
}

impl Images<'_> {
    /// Returns the starts of `COUNT` channels. Beyond the last channel, it repeats that one.
    #[inline(always)]
    fn get_channels<const COUNT: usize>(self, first_channel: usize) -> [*const f32; COUNT] {
        from_fn(|index| {
            let channel = (first_channel + index).min(self.channel_count - 1);
            self.elements[channel * self.channel_size..].as_ptr()
        })
    }
}

/// A part of the sums of one kernel element.
struct Chunk<'a> {
    input: Images<'a>,
    output_gradient: Images<'a>,
    batch_size: usize,
    kernel_size: usize,
    connections: &'a [Connection],
    /// Whole vectors of examples.
    examples: Range<usize>,
    /// The first lanes, whose examples belong to another chunk.
    skipped_lane_count: usize,
}

/// Adds to `weight_gradient`. `connections` must be those of `geometry`.
pub(super) fn add_weight_gradient(
    geometry: Geometry,
    connections: &[Vec<Connection>],
    input: &[f32],
    output_gradient: &[f32],
    weight_gradient: &mut [f32],
) {
    let output = geometry.compute_output_shape();
    let batch_size = input.len() / geometry.input.count_features();
    let lane_count = isa::count_lanes();
    assert!(batch_size >= lane_count);
    assert_eq!(output_gradient.len(), output.count_features() * batch_size);
    let [input, output_gradient] =
        [(input, geometry.input), (output_gradient, output)].map(|(elements, shape)| Images {
            elements,
            channel_count: shape.channel_count,
            channel_size: shape.count_pixels() * batch_size,
        });
    let remainder = batch_size % lane_count;
    for (kernel_element, element_connections) in connections.iter().enumerate() {
        let chunk_count = (element_connections.len() * batch_size).div_ceil(MAX_CHUNK_SIZE);
        let chunk_length = element_connections.len().div_ceil(chunk_count.max(1));
        let sums = &mut weight_gradient[kernel_element..];
        for chunk_connections in element_connections.chunks(chunk_length.max(1)) {
            let mut chunk = Chunk {
                input,
                output_gradient,
                batch_size,
                kernel_size: connections.len(),
                connections: chunk_connections,
                examples: 0..batch_size - remainder,
                skipped_lane_count: 0,
            };
            chunk.add_sums(sums);
            if remainder > 0 {
                chunk.examples = batch_size - lane_count..batch_size;
                chunk.skipped_lane_count = lane_count - remainder;
                chunk.add_sums(sums);
            }
        }
    }
}

impl Chunk<'_> {
    #[inline(never)]
    fn add_sums(&self, weight_gradient: &mut [f32]) {
        dispatch!(isa::simd_level(), simd => if self.input.channel_count <= 2 {
            self.add_tiles::<_, 1, 8>(simd, weight_gradient)
        } else if matches!(self.output_gradient.channel_count, 1 | 2 | 4 | 8 | 10 | 16) {
            // Tiles of three channels would compute at least an eighth more.
            self.add_tiles::<_, 4, 2>(simd, weight_gradient)
        } else {
            self.add_tiles::<_, 4, 3>(simd, weight_gradient)
        })
    }

    /// Adds the sums in tiles of `INPUT_COUNT` input channels and `OUTPUT_COUNT` output channels.
    #[inline(always)]
    fn add_tiles<S: Simd, const INPUT_COUNT: usize, const OUTPUT_COUNT: usize>(
        &self,
        simd: S,
        weight_gradient: &mut [f32],
    ) {
        let input_count = self.input.channel_count;
        let output_count = self.output_gradient.channel_count;
        let zero = S::f32s::splat(simd, 0.0);
        let is_skipped =
            S::f32s::from_fn(simd, |lane| lane as f32).simd_lt(self.skipped_lane_count as f32);
        for first_input in (0..input_count).step_by(INPUT_COUNT) {
            let inputs = self.input.get_channels(first_input);
            for first_output in (0..output_count).step_by(OUTPUT_COUNT) {
                let outputs = self.output_gradient.get_channels(first_output);
                let sums =
                    self.multiply_tile::<S, INPUT_COUNT, OUTPUT_COUNT>(simd, inputs, outputs);
                for (output, output_sums) in (first_output..output_count).zip(sums) {
                    for (input, sum) in (first_input..input_count).zip(output_sums) {
                        weight_gradient[(output * input_count + input) * self.kernel_size] +=
                            is_skipped.select(zero, sum).reduce_sum();
                    }
                }
            }
        }
    }

    #[inline(always)]
    fn multiply_tile<S: Simd, const INPUT_COUNT: usize, const OUTPUT_COUNT: usize>(
        &self,
        simd: S,
        inputs: [*const f32; INPUT_COUNT],
        outputs: [*const f32; OUTPUT_COUNT],
    ) -> [[S::f32s; INPUT_COUNT]; OUTPUT_COUNT] {
        let zero = S::f32s::splat(simd, 0.0);
        let mut sums = [[zero; INPUT_COUNT]; OUTPUT_COUNT];
        for connection in self.connections {
            let mut input_offset = connection.input_pixel * self.batch_size + self.examples.start;
            let mut output_offset = connection.output_pixel * self.batch_size + self.examples.start;
            for _ in 0..self.examples.len() / S::f32s::LEN {
                // SAFETY: the pointers are starts of channels, the pixels are inside their images, and
                // `examples` consists of whole vectors inside the batch.
                let load = |channel: *const f32, offset| unsafe {
                    load_lanes(simd, channel.add(offset), S::f32s::LEN)
                };
                let mut gradients = [zero; OUTPUT_COUNT];
                for output in 0..OUTPUT_COUNT {
                    gradients[output] = load(outputs[output], output_offset);
                }
                for input in 0..INPUT_COUNT {
                    let x = load(inputs[input], input_offset);
                    for output in 0..OUTPUT_COUNT {
                        sums[output][input] = x.mul_add(gradients[output], sums[output][input]);
                    }
                }
                input_offset += S::f32s::LEN;
                output_offset += S::f32s::LEN;
            }
        }
        sums
    }
}
