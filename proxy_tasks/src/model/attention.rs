//! Causal multi-head attention. The rows of its input are the queries, then the keys, then the
//! values.

use super::builder::NetworkBuilder;
use super::layer::{BackwardContext, Layer, as_elements};
use dsl::{Tensors, TensorsMut};
use kernels::Matrix;
use kernels::attention::AttentionKernel;
use ndarray::ArrayView2;

pub(super) struct Attention(AttentionKernel);

impl Attention {
    pub fn new(
        builder: &mut NetworkBuilder,
        head_count: usize,
        sequence_length: usize,
    ) -> Attention {
        Attention::add_outputs(builder, head_count, sequence_length);
        Attention(AttentionKernel::new(
            head_count,
            builder.feature_count / head_count,
            sequence_length,
        ))
    }

    /// Records the size of the attention weights and of the output.
    pub fn add_outputs(builder: &mut NetworkBuilder, head_count: usize, sequence_length: usize) {
        let width = builder.feature_count / 3;
        builder.add_output(head_count * sequence_length, 100);
        builder.add_output(width, 12 * sequence_length);
    }
}

impl Layer for Attention {
    fn forward(&mut self, _: Tensors, input: ArrayView2<f32>, output: &mut Matrix) {
        output.reshape(input.nrows() / 3, input.ncols());
        self.0.forward(as_elements(input), output);
    }

    fn backward(&mut self, _: Tensors, _: &mut TensorsMut, context: BackwardContext) {
        let input_gradient = context
            .input_gradient
            .expect("attention is never the first layer");
        input_gradient.reshape(context.input.nrows(), context.input.ncols());
        let output_gradient = as_elements(context.output_gradient);
        self.0
            .backward(as_elements(context.input), output_gradient, input_gradient);
    }
}
