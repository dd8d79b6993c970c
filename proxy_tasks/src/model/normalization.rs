//! Normalization layers, with a gain for each feature.

use super::builder::{Initializer, NetworkBuilder};
use super::layer::{BackwardContext, Layer, as_elements};
use dsl::{TensorRole, TensorSpec, Tensors, TensorsMut};
use kernels::normalization::{Normalization, STATISTIC_COUNT};
use kernels::{Matrix, nn};
use ndarray::ArrayView2;
use serde::{Deserialize, Serialize};
use std::ops::Range;

/// How the features of a token are normalized.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Norm {
    /// Layer normalization, with a gain and a bias.
    #[default]
    Layer,
    /// Division by the root mean square, with a gain.
    Rms,
}

/// Rows that are normalized together.
struct RowGroup {
    rows: Range<usize>,
    gain_index: usize,
    bias_index: Option<usize>,
    statistics: Matrix,
}

impl RowGroup {
    fn get_kernel<'a>(&self, weights: &'a Tensors) -> Normalization<'a> {
        Normalization {
            gains: &weights[self.gain_index],
            biases: self.bias_index.map(|index| &weights[index]),
        }
    }

    fn get_element_range(&self, column_count: usize) -> Range<usize> {
        self.rows.start * column_count..self.rows.end * column_count
    }
}

/// Normalizes consecutive groups of rows, and copies the rows after the last group.
pub(super) struct NormLayer {
    groups: Vec<RowGroup>,
}

fn add_constant_vector(
    builder: &mut NetworkBuilder,
    kind: &'static str,
    length: usize,
    value: f32,
) -> usize {
    let vector = TensorSpec {
        row_count: length,
        column_count: 1,
        role: TensorRole::Vector,
    };
    let initializer = Initializer {
        mean: value,
        half_width: 0.0,
    };
    builder.add_tensor(kind, vector, initializer)
}

impl NormLayer {
    /// Creates a layer that normalizes all features together.
    pub fn new(builder: &mut NetworkBuilder, norm: Norm) -> NormLayer {
        assert!(
            builder.last_activation.is_none(),
            "only a dense layer or a convolution can follow an activation function"
        );
        let width = builder.feature_count;
        builder.add_output(width, 100);
        let group = RowGroup {
            rows: 0..width,
            gain_index: add_constant_vector(builder, "norm gain", width, 1.0),
            bias_index: (norm == Norm::Layer)
                .then(|| add_constant_vector(builder, "norm bias", width, 0.0)),
            statistics: Matrix::default(),
        };
        NormLayer {
            groups: vec![group],
        }
    }

    /// Creates the QK norm for the input of attention: RMS normalization of each head's query and
    /// key. The heads share one gain for queries and one for keys.
    pub fn new_qk_norm(builder: &mut NetworkBuilder, head_count: usize) -> NormLayer {
        let head_size = builder.feature_count / 3 / head_count;
        builder.add_output(builder.feature_count, 100);
        let gain_indices = ["query gain", "key gain"]
            .map(|kind| add_constant_vector(builder, kind, head_size, 1.0));
        let create_group = |index: usize| RowGroup {
            rows: index * head_size..(index + 1) * head_size,
            gain_index: gain_indices[index / head_count],
            bias_index: None,
            statistics: Matrix::default(),
        };
        NormLayer {
            groups: (0..2 * head_count).map(create_group).collect(),
        }
    }

    fn copy_remaining_rows(&self, source: &[f32], destination: &mut Matrix) {
        let row_count = self.groups.last().map_or(0, |group| group.rows.end);
        let offset = row_count * destination.column_count();
        destination[offset..].copy_from_slice(&source[offset..]);
    }
}

impl Layer for NormLayer {
    fn forward(&mut self, weights: Tensors, input: ArrayView2<f32>, output: &mut Matrix) {
        let (row_count, column_count) = input.dim();
        let input = as_elements(input);
        output.reshape(row_count, column_count);
        for group in &mut self.groups {
            let range = group.get_element_range(column_count);
            group.statistics.reshape(STATISTIC_COUNT, column_count);
            group.get_kernel(&weights).forward(
                &input[range.clone()],
                &mut output[range],
                &mut group.statistics,
            );
        }
        self.copy_remaining_rows(input, output);
    }

    fn backward(&mut self, weights: Tensors, gradients: &mut TensorsMut, context: BackwardContext) {
        let (row_count, column_count) = context.input.dim();
        let input = as_elements(context.input);
        let output_gradient = as_elements(context.output_gradient);
        let input_gradient = context
            .input_gradient
            .expect("normalization is never the first layer");
        input_gradient.reshape(row_count, column_count);
        for group in &mut self.groups {
            let range = group.get_element_range(column_count);
            if let Some(bias_index) = group.bias_index {
                nn::add_row_sums(&output_gradient[range.clone()], &mut gradients[bias_index]);
            }
            group.get_kernel(&weights).backward(
                &input[range.clone()],
                &mut group.statistics,
                &output_gradient[range.clone()],
                &mut gradients[group.gain_index],
                &mut input_gradient[range],
            );
        }
        self.copy_remaining_rows(output_gradient, input_gradient);
    }
}
