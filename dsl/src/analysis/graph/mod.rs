//! The canonical dataflow graph of a program, which is what is hashed and what is compiled.
//!
//! The compiler sees only the graph, so programs with equal hashes give bit-identical updates.

mod canonical;
mod encoding;
mod node;
mod state_order;
mod value_numbering;

pub use canonical::{Graph, ProgramHash, compute_structure_hash};
pub(crate) use node::{Node, NodeId};
