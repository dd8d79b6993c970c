//! Collects a network's tensors and size while its layers are created.

use super::activation::Activation;
use dsl::{Layout, TensorSpec};
use std::collections::HashMap;

/// The uniform distribution on `[mean - half_width, mean + half_width]`.
#[derive(Clone, Copy)]
pub(super) struct Initializer {
    pub mean: f32,
    pub half_width: f32,
}

/// The size of a model on one task.
#[derive(Debug)]
pub struct ModelSize {
    /// The trainable tensors.
    pub layout: Layout,
    /// The estimated floating-point operations of one forward and backward pass.
    pub step_flops: f64,
    /// The number of activations of one example.
    pub example_activation_count: usize,
}

/// The state that each layer's constructor reads and updates.
pub(super) struct NetworkBuilder {
    pub layout: Layout,
    /// Indexed like the tensors of `layout`.
    pub initializers: Vec<Initializer>,
    pub batch_size: usize,
    /// The number of tensors of each kind.
    tensor_counts: HashMap<&'static str, usize>,
    /// The number of rows of the last layer's output.
    pub feature_count: usize,
    /// The number of columns of the last layer's output: examples, tokens or patches.
    pub column_count: usize,
    /// The last layer's activation function, whose derivative the next layer must apply.
    pub last_activation: Option<Activation>,
    /// The estimated floating-point operations of one forward and backward pass.
    pub step_flops: f64,
    /// The number of activations of one batch. It is a float so that it cannot overflow.
    pub activation_count: f64,
}

impl NetworkBuilder {
    pub fn new(feature_count: usize, batch_size: usize) -> NetworkBuilder {
        NetworkBuilder {
            layout: Layout::default(),
            initializers: Vec::new(),
            batch_size,
            tensor_counts: HashMap::new(),
            feature_count,
            column_count: batch_size,
            last_activation: None,
            step_flops: 0.0,
            activation_count: feature_count as f64 * batch_size as f64,
        }
    }

    /// Adds a trainable tensor, and returns its index. Its name is `kind` and its number among the
    /// tensors of that kind.
    pub fn add_tensor(
        &mut self,
        kind: &'static str,
        tensor: TensorSpec,
        initializer: Initializer,
    ) -> usize {
        self.initializers.push(initializer);
        let count = self.tensor_counts.entry(kind).or_default();
        *count += 1;
        self.layout.push(format!("{kind} {count}"), tensor)
    }

    /// Records a layer output with `feature_count` rows. `flops_per_element` covers both the
    /// forward and the backward pass.
    pub fn add_output(&mut self, feature_count: usize, flops_per_element: usize) {
        let element_count = feature_count as f64 * self.column_count as f64;
        self.feature_count = feature_count;
        self.activation_count += element_count;
        self.step_flops += element_count * flops_per_element as f64;
    }
}
