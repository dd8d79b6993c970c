//! Activation functions.

use serde::{Deserialize, Serialize};

/// The activation function of a hidden layer.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Activation {
    /// `max(x, 0)`
    #[default]
    Relu,
    /// ReLU with a slope of 0.01 for negative inputs.
    LeakyRelu,
    /// The hyperbolic tangent.
    Tanh,
    /// The logistic function.
    Sigmoid,
    /// `max(x, 0)²`
    SquaredRelu,
}

impl Activation {
    /// Returns the slope for negative inputs if the activation is fused into `matmul`.
    pub(super) fn negative_slope(self) -> Option<f32> {
        match self {
            Activation::Relu => Some(0.0),
            Activation::LeakyRelu => Some(0.01),
            Activation::Tanh | Activation::Sigmoid | Activation::SquaredRelu => None,
        }
    }
}
