//! Rotary position embeddings (Su et al. 2021), applied to the input of attention.
//!
//! In each head's query and key, feature `i` of the first half and feature `i` of the second half
//! form a pair. At position `p`, it is rotated by the angle `p * BASE^(-i / pair_count)`.

use super::builder::NetworkBuilder;
use super::layer::{BackwardContext, Layer, as_elements};
use crate::data::TEXT_WINDOW_LENGTH;
use dsl::{Tensors, TensorsMut};
use kernels::{Matrix, nn};
use ndarray::ArrayView2;

const BASE: f64 = 10_000.0;

/// One value for each token of an example.
type Window = [f32; TEXT_WINDOW_LENGTH];

/// The rotation of one pair of features.
struct Rotation {
    cosines: Window,
    sines: Window,
}

pub(super) struct Rotary {
    rotations: Vec<Rotation>,
}

impl Rotary {
    pub fn new(builder: &mut NetworkBuilder, head_size: usize, sequence_length: usize) -> Rotary {
        builder.add_output(builder.feature_count, 25);
        let pair_count = head_size / 2;
        let create_rotation = |pair: usize| {
            let frequency = libm::pow(BASE, -(pair as f64) / pair_count as f64);
            let compute_angle = |token: usize| (token % sequence_length) as f64 * frequency;
            Rotation {
                cosines: std::array::from_fn(|token| libm::cos(compute_angle(token)) as f32),
                sines: std::array::from_fn(|token| libm::sin(compute_angle(token)) as f32),
            }
        };
        Rotary {
            rotations: (0..pair_count).map(create_rotation).collect(),
        }
    }

    /// Sets `output` to `input` with its queries and keys rotated by `direction` times their angles.
    fn rotate_heads(&self, input: ArrayView2<f32>, direction: f32, output: &mut Matrix) {
        let (row_count, token_count) = input.dim();
        output.reshape(row_count, token_count);
        output.copy_from_slice(as_elements(input));
        let window_count = token_count / TEXT_WINDOW_LENGTH;
        let half_head_length = self.rotations.len() * window_count;
        let (windows, _) = output[..row_count / 3 * 2 * token_count].as_chunks_mut();
        nn::run_vectorized(
            #[inline(always)]
            || {
                for head in windows.chunks_exact_mut(2 * half_head_length) {
                    let (first_half, second_half) = head.split_at_mut(half_head_length);
                    let rows = first_half
                        .chunks_exact_mut(window_count)
                        .zip(second_half.chunks_exact_mut(window_count));
                    for ((first_row, second_row), rotation) in rows.zip(&self.rotations) {
                        for (x, y) in first_row.iter_mut().zip(second_row) {
                            rotation.rotate_pairs(direction, x, y);
                        }
                    }
                }
            },
        )
    }
}

impl Rotation {
    #[inline(always)]
    fn rotate_pairs(&self, direction: f32, x: &mut Window, y: &mut Window) {
        for token in 0..TEXT_WINDOW_LENGTH {
            let cosine = self.cosines[token];
            let sine = direction * self.sines[token];
            let rotated_x = x[token] * cosine - y[token] * sine;
            y[token] = x[token] * sine + y[token] * cosine;
            x[token] = rotated_x;
        }
    }
}

impl Layer for Rotary {
    fn forward(&mut self, _: Tensors, input: ArrayView2<f32>, output: &mut Matrix) {
        self.rotate_heads(input, 1.0, output);
    }

    fn backward(&mut self, _: Tensors, _: &mut TensorsMut, context: BackwardContext) {
        let input_gradient = context
            .input_gradient
            .expect("a rotation is never the first layer");
        self.rotate_heads(context.output_gradient, -1.0, input_gradient);
    }
}
