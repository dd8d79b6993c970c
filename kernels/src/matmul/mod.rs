//! Matrix multiplication with a fused bias and activation.
//!
//! Elements of the left operand are broadcast, so it is never copied. Rows of the right operand
//! map to vector lanes. A panel of the right operand is packed only if it is transposed, narrower
//! than a vector, or spans too much memory for the L1 cache.

mod blocked;
mod options;
mod submatrix;
pub(crate) mod tile;
mod vector;

pub use blocked::matmul;
pub(crate) use blocked::multiply_tiled;
pub use options::{Epilogue, InitialValue, MatmulOptions};
pub(crate) use submatrix::{Submatrix, multiply_submatrices};
