//! An accumulator machine over blocks of 64 elements.
//!
//! The accumulator stays in vector registers while a whole tape runs over one block. A chain of
//! element-wise operations therefore reads and writes memory once, and the latency of divisions
//! overlaps with the other operations.

mod fusion;
mod instruction;
mod interpreter;
mod reduction;
mod registers;
mod tape;

pub use instruction::{Op, Operand, Slot};
pub use reduction::{flush_subnormals_and_check_finite, sum_block};
pub use tape::Tape;
