//! A convolution with ReLU that does not copy its input, and skips the zero padding.
//!
//! The rows of an input or output are ordered by channel, then by pixel, and each row holds the whole
//! batch. The weight has one row for each output channel, ordered by input channel, then by kernel
//! element.

mod geometry;
mod pixel_products;
mod weight_gradient;

pub use geometry::{Connection, Geometry, ImageShape};

use crate::isa;
use crate::matmul::{Epilogue, InitialValue, MatmulOptions};
use pixel_products::{PixelProducts, Side};

/// The convolution kernel. The batch maps to the vector lanes.
pub struct ConvolutionKernel {
    geometry: Geometry,
    /// The connections of each kernel element.
    connections: Vec<Vec<Connection>>,
    output_products: PixelProducts,
    input_gradient_products: PixelProducts,
}

impl ConvolutionKernel {
    /// Returns the smallest batch size that the kernel accepts: one vector.
    pub fn get_min_batch_size() -> usize {
        isa::count_lanes()
    }

    /// Prepares the index lists for `geometry`.
    pub fn new(geometry: Geometry) -> Self {
        let connections = geometry.list_connections();
        ConvolutionKernel {
            geometry,
            output_products: PixelProducts::new(geometry, &connections, Side::Output),
            input_gradient_products: PixelProducts::new(geometry, &connections, Side::Input),
            connections,
        }
    }

    /// Computes `output`, including the ReLU.
    pub fn forward(&self, weight: &[f32], biases: &[f32], input: &[f32], output: &mut [f32]) {
        let options = MatmulOptions {
            initial_value: InitialValue::Bias(biases),
            epilogue: Epilogue::LeakyRelu { slope: 0.0 },
        };
        self.output_products
            .compute_result(weight, input, output, options);
    }

    /// Computes `input_gradient`, including the derivative of the ReLU that produced `input`.
    pub fn compute_input_gradient(
        &self,
        weight: &[f32],
        input: &[f32],
        output_gradient: &[f32],
        input_gradient: &mut [f32],
    ) {
        let options = MatmulOptions {
            initial_value: InitialValue::Zero,
            epilogue: Epilogue::LeakyReluGradient {
                slope: 0.0,
                activations: input,
            },
        };
        self.input_gradient_products.compute_result(
            weight,
            output_gradient,
            input_gradient,
            options,
        );
    }

    /// Adds the gradient of the weight to `weight_gradient`.
    pub fn add_weight_gradient(
        &self,
        input: &[f32],
        output_gradient: &[f32],
        weight_gradient: &mut [f32],
    ) {
        weight_gradient::add_weight_gradient(
            self.geometry,
            &self.connections,
            input,
            output_gradient,
            weight_gradient,
        );
    }
}
