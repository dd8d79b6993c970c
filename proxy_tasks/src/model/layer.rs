//! The interface of a layer, and the layers that contain other layers.

use dsl::{Tensors, TensorsMut};
use kernels::{Matrix, nn};
use ndarray::ArrayView2;

/// A differentiable function of one matrix and some trainable tensors.
pub(super) trait Layer {
    /// Computes `output`, reshaping it as needed.
    fn forward(&mut self, weights: Tensors, input: ArrayView2<f32>, output: &mut Matrix);

    /// Adds to the gradients of the layer's tensors, and computes `context.input_gradient` if it is
    /// `Some`.
    ///
    /// Gradients between layers are with respect to pre-activations: a layer applies the derivative
    /// of the previous layer's activation function.
    fn backward(&mut self, weights: Tensors, gradients: &mut TensorsMut, context: BackwardContext);
}

/// The values that flow into and out of a layer's backward pass.
pub(super) struct BackwardContext<'a> {
    /// The input of the last forward pass.
    pub input: ArrayView2<'a, f32>,
    pub output_gradient: ArrayView2<'a, f32>,
    /// `None` for the first layer, whose input is the data.
    pub input_gradient: Option<&'a mut Matrix>,
    /// Whether a dense layer overwrites its weight's gradient, which is too large to clear first.
    pub is_first_micro_batch: bool,
}

/// Returns the elements of a layer's input or output, which is row-major and contiguous.
pub(super) fn as_elements<'a>(matrix: ArrayView2<'a, f32>) -> &'a [f32] {
    matrix
        .to_slice()
        .expect("matrices between layers are contiguous")
}

/// Computes `sums[i] += terms[i]` over the shorter of the two slices.
#[inline(always)]
pub(super) fn add_in_place(sums: &mut [f32], terms: &[f32]) {
    sums.iter_mut()
        .zip(terms)
        .for_each(|(sum, term)| *sum += term);
}

/// A sequence of layers, each of which takes the previous one's output.
#[derive(Default)]
pub(super) struct Sequential {
    layers: Vec<Box<dyn Layer>>,
    /// The output of each layer except the last.
    hidden_outputs: Vec<Matrix>,
    /// The gradient of each of `hidden_outputs`.
    hidden_gradients: Vec<Matrix>,
}

impl Sequential {
    pub fn push(&mut self, layer: impl Layer + 'static) {
        let hidden_count = self.layers.len();
        self.hidden_outputs
            .resize_with(hidden_count, Matrix::default);
        self.hidden_gradients
            .resize_with(hidden_count, Matrix::default);
        self.layers.push(Box::new(layer));
    }
}

impl Layer for Sequential {
    fn forward(&mut self, weights: Tensors, input: ArrayView2<f32>, output: &mut Matrix) {
        for (index, layer) in self.layers.iter_mut().enumerate() {
            let (before, after) = self.hidden_outputs.split_at_mut(index);
            let layer_input = before.last().map_or(input.view(), Matrix::view);
            layer.forward(weights, layer_input, after.first_mut().unwrap_or(output));
        }
    }

    fn backward(
        &mut self,
        weights: Tensors,
        gradients: &mut TensorsMut,
        mut context: BackwardContext,
    ) {
        for (index, layer) in self.layers.iter_mut().enumerate().rev() {
            let (before, after) = self.hidden_gradients.split_at_mut(index);
            let layer_context = BackwardContext {
                input: self.hidden_outputs[..index]
                    .last()
                    .map_or(context.input.view(), Matrix::view),
                output_gradient: after
                    .first()
                    .map_or(context.output_gradient.view(), Matrix::view),
                input_gradient: before.last_mut().or(context.input_gradient.as_deref_mut()),
                is_first_micro_batch: context.is_first_micro_batch,
            };
            layer.backward(weights, gradients, layer_context);
        }
    }
}

/// Computes `input + branch(input)`.
pub(super) struct Residual {
    pub branch: Sequential,
}

impl Layer for Residual {
    fn forward(&mut self, weights: Tensors, input: ArrayView2<f32>, output: &mut Matrix) {
        self.branch.forward(weights, input, output);
        nn::run_vectorized(|| add_in_place(output, as_elements(input)));
    }

    fn backward(&mut self, weights: Tensors, gradients: &mut TensorsMut, context: BackwardContext) {
        let input_gradient = context
            .input_gradient
            .expect("a residual block is never the first layer");
        let branch_context = BackwardContext {
            input: context.input.view(),
            output_gradient: context.output_gradient.view(),
            input_gradient: Some(input_gradient),
            is_first_micro_batch: context.is_first_micro_batch,
        };
        self.branch.backward(weights, gradients, branch_context);
        nn::run_vectorized(|| add_in_place(input_gradient, as_elements(context.output_gradient)));
    }
}
