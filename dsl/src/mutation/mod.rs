//! Random changes to programs.
//!
//! A run is reproducible from its seed, so the number and order of random draws in this module must
//! not change.

pub(crate) mod block;
pub(crate) mod crossover;
mod graft;
mod kind;
mod mutant;
mod mutator;
mod random;
mod sampling;
mod search_space;
mod targeted;

pub use kind::Mutation;
pub use mutant::{Mutant, ScaleParameter, ScaleTarget};
pub use mutator::Mutator;
pub use search_space::{EVALUATION_WEIGHTS, SearchSpace};
