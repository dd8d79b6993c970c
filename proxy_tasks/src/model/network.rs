//! A model's layers together with its loss function.

use super::builder::{Initializer, ModelSize, NetworkBuilder};
use super::layer::{BackwardContext, Layer, Sequential};
use super::loss::Loss;
use crate::data::Batch;
use crate::error::InputError;
use crate::require;
use dsl::{Layout, TensorRole, Tensors, TensorsMut};
use kernels::{Matrix, Shape, nn, softmax, view_as_matrix};
use ndarray::ArrayView2;
use rand::{Rng, RngExt};
use std::ops::Range;

const MAX_PARAMETER_COUNT: usize = 100_000_000;
const MAX_ACTIVATION_COUNT: f64 = 250e6;

/// A network with the buffers for its forward and backward passes. The caller owns the weights and
/// their gradients.
///
/// A batch passes through the layers in micro-batches, whose gradients are summed.
pub struct Network {
    layers: Sequential,
    layout: Layout,
    initializers: Vec<Initializer>,
    step_flops: f64,
    example_activation_count: usize,
    micro_batch_size: usize,
    loss: Loss,
    outputs: Matrix,
    one_hot_labels: Matrix,
    scratch: Matrix,
}

/// Means over a set of examples.
pub struct Metrics {
    /// The loss.
    pub loss: f64,
    /// The fraction whose label has the strictly highest output, if the task is classification.
    pub accuracy: Option<f64>,
}

/// Consecutive examples of a batch.
struct MicroBatch<'a> {
    batch: &'a Batch,
    examples: Range<usize>,
}

impl<'a> MicroBatch<'a> {
    /// Splits `batch` into parts of `size`. The last part has between half and 1.5 times that size.
    fn split_batch(batch: &'a Batch, size: usize) -> impl Iterator<Item = MicroBatch<'a>> {
        let example_count = batch.inputs.row_count();
        let last_index = example_count.saturating_sub(size / 2 + 1) / size;
        (0..=last_index).map(move |index| {
            let end = if index == last_index {
                example_count
            } else {
                (index + 1) * size
            };
            MicroBatch {
                batch,
                examples: index * size..end,
            }
        })
    }

    /// Returns this micro-batch's part of `values`, which hold equally many for each example.
    fn select_values<T>(&self, values: &'a [T]) -> &'a [T] {
        let count = values.len() / self.batch.inputs.row_count();
        &values[self.examples.start * count..self.examples.end * count]
    }

    /// Returns the inputs, with one column for each example.
    fn view_inputs(&self) -> ArrayView2<'a, f32> {
        let shape = Shape::new(self.examples.len(), self.batch.inputs.column_count());
        view_as_matrix(self.select_values(&self.batch.inputs), shape).reversed_axes()
    }
}

impl Network {
    pub(super) fn new(
        builder: NetworkBuilder,
        layers: Sequential,
        loss: Loss,
        micro_batch_size: usize,
    ) -> Result<Network, InputError> {
        let parameter_count = builder.layout.parameter_count();
        require!(
            parameter_count <= MAX_PARAMETER_COUNT,
            "the model has {parameter_count} parameters; the limit is {MAX_PARAMETER_COUNT}"
        );
        let activation_count = builder.activation_count;
        require!(
            activation_count <= MAX_ACTIVATION_COUNT,
            "one batch has {activation_count} activations; the limit is {MAX_ACTIVATION_COUNT}; \
             use a smaller batch"
        );
        Ok(Network {
            layers,
            layout: builder.layout,
            initializers: builder.initializers,
            step_flops: builder.step_flops,
            example_activation_count: activation_count as usize / builder.batch_size,
            micro_batch_size,
            loss,
            outputs: Matrix::default(),
            one_hot_labels: Matrix::default(),
            scratch: Matrix::default(),
        })
    }

    /// Returns the shapes and roles of the trainable tensors.
    pub fn layout(&self) -> &Layout {
        &self.layout
    }

    /// Returns the tensors, the operations and the activations.
    pub fn get_size(&self) -> ModelSize {
        ModelSize {
            layout: self.layout.clone(),
            step_flops: self.step_flops,
            example_activation_count: self.example_activation_count,
        }
    }

    /// Counts the activations that are stored at a time for a batch of `batch_size` examples.
    pub fn count_activations(&self, batch_size: usize) -> usize {
        self.example_activation_count * batch_size.min(self.micro_batch_size * 3 / 2)
    }

    /// Draws `weights` from the layers' initial distributions, with their widths multiplied by
    /// `scale`.
    pub fn initialize_weights(&self, weights: &mut TensorsMut, scale: f32, rng: &mut impl Rng) {
        for (tensor_index, Initializer { mean, half_width }) in self.initializers.iter().enumerate()
        {
            weights[tensor_index]
                .fill_with(|| mean + scale * half_width * (2.0 * rng.random::<f32>() - 1.0));
        }
    }

    /// Returns the mean loss over `batch`, and sets `gradients` to its gradients times
    /// `gradient_scale`.
    pub fn compute_gradients(
        &mut self,
        weights: Tensors,
        batch: &Batch,
        gradient_scale: f32,
        gradients: &mut TensorsMut,
    ) -> f32 {
        for (index, tensor) in self.layout.tensors().iter().enumerate() {
            if matches!(tensor.role, TensorRole::Vector | TensorRole::Embedding) {
                gradients[index].fill(0.0);
            }
        }
        let mut loss = 0.0;
        for micro_batch in MicroBatch::split_batch(batch, self.micro_batch_size) {
            let input = micro_batch.view_inputs();
            self.layers.forward(weights, input, &mut self.outputs);
            loss += self.compute_loss(&micro_batch, true);
            let output_gradient = &mut self.outputs;
            if gradient_scale != 1.0 {
                nn::run_vectorized(|| {
                    output_gradient
                        .iter_mut()
                        .for_each(|x| *x *= gradient_scale)
                });
            }
            let context = BackwardContext {
                input,
                output_gradient: output_gradient.view(),
                input_gradient: None,
                is_first_micro_batch: micro_batch.examples.start == 0,
            };
            self.layers.backward(weights, gradients, context);
        }
        loss
    }

    /// Runs only the forward pass on `batch`.
    pub fn compute_metrics(&mut self, weights: Tensors, batch: &Batch) -> Metrics {
        let is_classification = !batch.labels.is_empty() && self.loss != Loss::Reconstruction;
        let mut loss = 0.0;
        let mut correct_count = 0;
        for micro_batch in MicroBatch::split_batch(batch, self.micro_batch_size) {
            self.layers
                .forward(weights, micro_batch.view_inputs(), &mut self.outputs);
            if is_classification {
                let labels = micro_batch.select_values(&batch.labels);
                correct_count +=
                    softmax::count_correct_predictions(&self.outputs, labels, &mut self.scratch);
            }
            loss += f64::from(self.compute_loss(&micro_batch, false));
        }
        Metrics {
            loss,
            accuracy: is_classification.then(|| correct_count as f64 / batch.labels.len() as f64),
        }
    }

    /// Returns the term that `micro_batch` contributes to its batch's mean loss. Overwrites
    /// `self.outputs`: with the gradient of that term, if `needs_gradient`.
    fn compute_loss(&mut self, micro_batch: &MicroBatch, needs_gradient: bool) -> f32 {
        let batch = micro_batch.batch;
        let labels = micro_batch.select_values(&batch.labels);
        let output_count = self.outputs.row_count();
        let targets = match self.loss {
            Loss::CrossEntropy => {
                let weight = (batch.labels.len() as f32).recip();
                let gradient_scale = needs_gradient.then_some(weight);
                let logits = &mut self.outputs;
                return weight
                    * softmax::compute_cross_entropy(
                        logits,
                        labels,
                        gradient_scale,
                        &mut self.scratch,
                    );
            }
            Loss::Reconstruction => micro_batch.select_values(&batch.inputs),
            Loss::SquaredError if labels.is_empty() => micro_batch.select_values(&batch.numbers),
            Loss::SquaredError => {
                encode_one_hot(labels, output_count, &mut self.one_hot_labels);
                &self.one_hot_labels
            }
        };
        let weight = ((output_count * batch.inputs.row_count()) as f32).recip();
        nn::compute_squared_error(&mut self.outputs, targets, weight, &mut self.scratch)
    }
}

/// Sets `encoded` to a matrix with one one-hot row for each of `labels`.
fn encode_one_hot(labels: &[u32], class_count: usize, encoded: &mut Matrix) {
    encoded.reshape(labels.len(), class_count);
    encoded.fill(0.0);
    for (row, &label) in encoded.chunks_exact_mut(class_count).zip(labels) {
        row[label as usize] = 1.0;
    }
}
