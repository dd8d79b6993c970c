//! Runs compiled programs on a model's tensors.

mod executable;
mod layout;
mod memory_map;
mod optimizer;
mod scalars;
mod variant_cache;

pub use layout::{Layout, Tensors, TensorsMut};
pub use optimizer::Optimizer;
