//! Tests of the optimizer language through the crate's public API.

mod algebra;
mod annotations;
mod difference;
mod encoding;
mod hashing;
mod helpers;
mod hyperparameters;
mod model;
mod mutation;
mod properties;
mod recombination;
mod reduction;
mod reference;
mod resources;
mod shapes;
mod syntax;
mod training_options;
