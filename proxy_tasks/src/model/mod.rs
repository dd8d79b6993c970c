//! Model architectures, built from layers that each implement their own backward pass.
//!
//! A layer's input and output have one row for each feature and one column for each example.

mod activation;
mod architecture;
mod attention;
mod builder;
mod construction;
mod convolution;
mod dense;
mod embedding;
mod layer;
mod loss;
mod network;
mod normalization;
mod patches;
mod rotary;

pub use activation::Activation;
pub use architecture::{Model, Positions};
pub use builder::ModelSize;
pub use construction::ExampleShape;
pub use loss::Loss;
pub use network::{Metrics, Network};
pub use normalization::Norm;
