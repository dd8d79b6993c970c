//! A 3x3 convolution with zero padding and ReLU.
//!
//! The rows of an input or output are ordered by channel, then by pixel, so the last output is already
//! flattened for the dense layers that follow. A batch that does not fill a vector is computed as a
//! dense layer over patches, whose pixels fill the lanes.

use super::activation::Activation;
use super::builder::NetworkBuilder;
use super::dense::Dense;
use super::layer::{BackwardContext, Layer, as_elements};
use super::patches::Patches;
use crate::error::InputError;
use dsl::{Tensors, TensorsMut};
use kernels::convolution::{ConvolutionKernel, Geometry, ImageShape};
use kernels::{Matrix, Shape, nn, transpose_into, view_as_matrix};
use ndarray::ArrayView2;

/// Interprets the shape of one example as that of an image.
pub(super) fn convert_to_image_shape(shape: &[usize]) -> Result<ImageShape, InputError> {
    let [channel_count, height, width] = match *shape {
        [width] => [1, 1, width],
        [height, width] | [height, width, 1] => [1, height, width],
        [channel_count, height, width] => [channel_count, height, width],
        _ => {
            return Err(InputError(format!(
                "a Cnn or a Vit requires examples with 1 to 3 dimensions, got shape {shape:?}; \
                 reshape them to (channels, height, width)"
            )));
        }
    };
    Ok(ImageShape {
        channel_count,
        height,
        width,
    })
}

pub(super) struct Convolution {
    dense: Dense,
    geometry: Geometry,
    /// These two are built by the first pass that needs them, after the model's size was checked.
    kernel: Option<ConvolutionKernel>,
    patches: Option<Patches>,
    patch_matrix: Matrix,
    patch_gradient: Matrix,
    /// The transposed data. Only the first layer uses it: its input has one row for each example.
    transposed_input: Matrix,
}

impl Convolution {
    pub fn new(builder: &mut NetworkBuilder, geometry: Geometry) -> Convolution {
        let output_shape = geometry.compute_output_shape();
        let batch_size = builder.column_count;
        // The dense layer sees one column for each patch. This layer, not the dense one, applies
        // the derivative of the previous activation.
        builder.column_count = batch_size * output_shape.count_pixels();
        builder.last_activation = None;
        builder.add_output(
            geometry.input.channel_count * geometry.count_kernel_elements(),
            50,
        );
        let dense = Dense::new_hidden(builder, output_shape.channel_count, Some(Activation::Relu));
        builder.feature_count = output_shape.count_features();
        builder.column_count = batch_size;
        Convolution {
            dense,
            geometry,
            kernel: None,
            patches: None,
            patch_matrix: Matrix::default(),
            patch_gradient: Matrix::default(),
            transposed_input: Matrix::default(),
        }
    }

    fn backpropagate_patches(
        &mut self,
        weights: Tensors,
        gradients: &mut TensorsMut,
        context: BackwardContext,
    ) {
        let shape = Shape::new(
            self.geometry.output_channel_count,
            self.patch_matrix.column_count(),
        );
        let dense_context = BackwardContext {
            input: self.patch_matrix.view(),
            output_gradient: view_as_matrix(as_elements(context.output_gradient), shape),
            input_gradient: context
                .input_gradient
                .is_some()
                .then_some(&mut self.patch_gradient),
            is_first_micro_batch: context.is_first_micro_batch,
        };
        self.dense.backward(weights, gradients, dense_context);
        if let Some(input_gradient) = context.input_gradient {
            let patches = self.patches.as_ref().expect("`forward` has run");
            patches.scatter_gradient(
                &self.patch_gradient,
                as_elements(context.input),
                input_gradient,
            );
        }
    }
}

impl Layer for Convolution {
    fn forward(&mut self, weights: Tensors, input: ArrayView2<f32>, output: &mut Matrix) {
        let (feature_count, batch_size) = input.dim();
        let input = input.to_slice().unwrap_or_else(|| {
            transpose_into(
                as_elements(input.t()),
                feature_count,
                &mut self.transposed_input,
            );
            &self.transposed_input
        });
        let output_count = self.geometry.compute_output_shape().count_features();
        if batch_size < ConvolutionKernel::get_min_batch_size() {
            let patches = self
                .patches
                .get_or_insert_with(|| Patches::new(self.geometry));
            patches.gather_matrix(input, &mut self.patch_matrix);
            self.dense
                .forward(weights, self.patch_matrix.view(), output);
            return output.reshape(output_count, batch_size);
        }
        output.reshape(output_count, batch_size);
        let kernel = self
            .kernel
            .get_or_insert_with(|| ConvolutionKernel::new(self.geometry));
        kernel.forward(
            &weights[self.dense.weight_index],
            &weights[self.dense.bias_index],
            input,
            output,
        );
    }

    fn backward(
        &mut self,
        weights: Tensors,
        gradients: &mut TensorsMut,
        mut context: BackwardContext,
    ) {
        let (feature_count, batch_size) = context.input.dim();
        if let Some(input_gradient) = &mut context.input_gradient {
            input_gradient.reshape(feature_count, batch_size);
        }
        if batch_size < ConvolutionKernel::get_min_batch_size() {
            return self.backpropagate_patches(weights, gradients, context);
        }
        let kernel = self.kernel.as_ref().expect("`forward` has run");
        let input = context.input.to_slice().unwrap_or(&self.transposed_input);
        let output_gradient = as_elements(context.output_gradient);
        let weight_gradient = &mut gradients[self.dense.weight_index];
        if context.is_first_micro_batch {
            weight_gradient.fill(0.0);
        }
        kernel.add_weight_gradient(input, output_gradient, weight_gradient);
        nn::add_row_sums(output_gradient, &mut gradients[self.dense.bias_index]);
        // Only a convolution can precede this layer, so the input's activation function is ReLU.
        if let Some(input_gradient) = context.input_gradient {
            let weight = &weights[self.dense.weight_index];
            kernel.compute_input_gradient(weight, input, output_gradient, input_gradient);
        }
    }
}
