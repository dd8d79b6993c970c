//! The loss functions.

use serde::{Deserialize, Serialize};

/// What a network minimizes.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Loss {
    /// The cross-entropy of the softmax of the outputs.
    CrossEntropy,
    /// The mean squared error over all outputs. Classes are one-hot.
    SquaredError,
    /// The mean squared error against the input, which makes the network an autoencoder.
    Reconstruction,
}
